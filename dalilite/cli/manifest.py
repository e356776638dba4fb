"""``manifest.csv``, which has a row for each input."""

import csv
import io
import re
from collections.abc import Iterable

from dalilite.cli.folder import MANIFEST, Folder

Row = list[str]
"""The input, its status, the output, its shape, any columns of numbers or text, and the error.

The records in an output folder hold rows in this form.
"""

_OWN_COLUMNS = "input", "status", "output", "shape", "error"
_FORMULA = re.compile(r"\s*[-=+@']|[\t\r]")
"""Also an apostrophe, so that taking one off always gives the text back."""
_WORD = re.compile(r"[^\W\d_]+")
_WORD_IN_VALUE = re.compile(
    r"[etz]|[ap]m|true|false|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?",
    re.I,
)


def ok_row(name: str, output: str, shape: tuple[int, ...], numbers: list[str]) -> Row:
    """The row of an input that was written to `output`."""
    return [name, "ok", output, "x".join(map(str, shape)), *numbers, ""]


def failed_row(name: str, number_columns: int, error: str) -> Row:
    """The row of an input that failed."""
    return [name, "failed", "", "", *[""] * number_columns, error]


def failures_in(rows: Iterable[Row]) -> list[tuple[str, str]]:
    """The name and the error of each input that failed."""
    return [(name, error) for name, status, *_, error in rows if status != "ok"]


def _as_text(path: str) -> str:
    """A path in which a spreadsheet sees no formula, number or date, and that still leads there."""
    is_plain = re.match(r"[\w./]", path) and re.search(r"\.\w*[A-Za-z]|:", path)
    return path if is_plain or not path or path.startswith("/") else f"./{path}"


def text_cell(text: str) -> str:
    """Text, after an apostrophe if a spreadsheet would see a formula, a number or a date."""
    has_own_word = any(not _WORD_IN_VALUE.fullmatch(word) for word in _WORD.findall(text))
    return f"'{text}" if _FORMULA.match(text) or (text and not has_own_word) else text


def write_manifest(folder: Folder, number_columns: list[str], rows: Iterable[Row]) -> None:
    """Put the manifest in place."""
    with (
        folder.writing(MANIFEST) as file,
        io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="") as text,
    ):
        table = csv.writer(text)
        names = [f"output.{name}" if name in _OWN_COLUMNS else name for name in number_columns]
        table.writerow([*_OWN_COLUMNS[:-1], *map(text_cell, names), _OWN_COLUMNS[-1]])
        table.writerows(
            [_as_text(name), status, _as_text(output), *rest, text_cell(error)]
            for name, status, output, *rest, error in rows
        )
