"""Which columns of a CSV file hold numbers. A cell that would not survive as one stays text."""

from collections.abc import Callable
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

_WHOLE = r"[-+]?(0|[1-9]\d*)"
"""No leading zero, so that ``007`` is a name."""
_EXPONENT = r"([eE][-+]?\d+)?"
_DECIMAL = rf"({_WHOLE}(\.\d*)?|[-+]?\.\d+){_EXPONENT}"
_FRACTION = rf"{_WHOLE}\.\d+{_EXPONENT}"
_NOT_FINITE = r"[-+]?(?i:nan|inf|infinity)"
_SPREADSHEET_ERROR = r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
_MISSING = rf"(?i:na|n/a|null|none|-|\?)|{_SPREADSHEET_ERROR}"
_DECIMAL_COMMA = rf"{_WHOLE}(,\d+)?{_EXPONENT}"
_GROUPED = r"[-+]?[1-9]\d{0,2}([., ']\d{3})+([.,]\d+)?"
_THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_BOOLEAN = r"(?i:true|false)"
_FIRST_CELLS = 64

Cells: TypeAlias = pa.ChunkedArray
Conversion = Callable[[Cells], Cells]


class Ambiguous(ValueError):
    """A column looks like numbers, but one `cell` is none, or may be read in two ways."""

    def __init__(self, cell: str, doubt: str) -> None:
        super().__init__(doubt)
        self.cell = cell


def _plain(cells: Cells) -> Cells:
    """Without spaces around, and with typographic signs, spaces and digits in ASCII."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.utf8_trim_whitespace(cells)


def _fits(cells: Cells, *patterns: str) -> Cells:
    return pc.match_substring_regex(_plain(cells), f"^({'|'.join(patterns)})$")


def _all_fit(cells: Cells, *patterns: str) -> bool:
    """The first few cells settle this for most columns."""
    return all(pc.all(_fits(part, *patterns)).as_py() for part in (cells[:_FIRST_CELLS], cells))


def _others(cells: Cells, *patterns: str) -> Cells:
    return cells.filter(pc.invert(_fits(cells, *patterns)))


def _present(cells: Cells) -> Cells:
    """As Arrow's casts take them, with nulls for those that stand for none."""
    return pc.if_else(_fits(cells, _MISSING), None, pc.utf8_ltrim(_plain(cells), "+"))


def _to_integers(cells: Cells) -> Cells:
    return _present(cells).cast(pa.int64())


def _to_floats(cells: Cells) -> Cells:
    return pc.replace_substring(_present(cells), ",", ".").cast(pa.float64())


def _to_booleans(cells: Cells) -> Cells:
    return pc.equal(pc.utf8_lower(_plain(cells)), "true")


def conversion_for(column: Cells, *, has_semicolons: bool) -> Conversion | None:
    """What makes numbers of a column's cells in all shards, or None if it is text.

    Args:
        has_semicolons: Whether they separate the cells, as where a decimal comma is written.
    """
    cells = column.drop_null()
    if not len(cells):
        return None
    if _all_fit(cells, _WHOLE, _SPREADSHEET_ERROR):
        try:
            _to_integers(cells)
        except pa.ArrowInvalid:
            return None  # Identifiers beyond 64 bits.
        return _to_integers
    if _all_fit(cells, _BOOLEAN):
        return _to_booleans
    number_like = _DECIMAL, _NOT_FINITE, _MISSING, _DECIMAL_COMMA, _GROUPED
    if not _all_fit(cells, *number_like):
        if pc.mean(_fits(cells[:_FIRST_CELLS], _FRACTION)).as_py() > 0.5:
            raise Ambiguous(
                _others(cells, *number_like)[0].as_py(), "is no number, unlike the rest"
            )
        return None
    numbers = _others(cells, _MISSING, _NOT_FINITE)
    if not len(numbers) or _all_fit(numbers, _WHOLE):
        # Among whole numbers, ``NA`` may be a class. Among fractions, it stands for none.
        return _to_floats if len(numbers) and _all_fit(cells, _WHOLE, _NOT_FINITE) else None
    may_be_thousands = _all_fit(numbers, _WHOLE, _THOUSANDS_OR_DECIMALS)
    if _all_fit(numbers, _DECIMAL) and not (has_semicolons and may_be_thousands):
        return _to_floats
    if _all_fit(numbers, _DECIMAL_COMMA) and has_semicolons and not may_be_thousands:
        return _to_floats
    grouped = numbers.filter(_fits(numbers, _GROUPED))
    unclear = grouped if len(grouped) else _others(numbers, _DECIMAL)
    raise Ambiguous(unclear[0].as_py(), "may have a decimal comma or a thousands separator")
