"""CSV, TSV and JSON Lines, as people save them. PyArrow parses; this chooses how, and checks."""

import codecs
import csv
import hashlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

from dalilite._engine.batches.arrays import Array

from ...decoders.text import not_utf8
from .shards import Loaded

_DELIMITERS = ",;\t|"
_LARGEST_BLOCK = (1 << 31) - 1
_LINE_BREAK = r"\r\n|\r|\n"
_LEADING_BLANK_LINES = re.compile(rb"(?:[ \t,;]*(?:\r\n|\r|\n))*")
_FIRST_LINE = re.compile(rb'(?:[^"\r\n]+|"[^"]*")*')
_DELIMITER_LINE = re.compile(rb"sep=(.)\r?\n")
"""Excel's way to name the delimiter."""
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\\n]++|\\.)*+")|NaN|-?Infinity')
_ABOVE_THE_HEADER = "if that is a title or a comment, remove all lines above the header"


def _line_at(content: bytes, offset: int) -> int:
    return 1 + len(re.findall(_LINE_BREAK.encode(), content[:offset]))


def _utf8(content: bytes) -> bytes:
    """A file without its byte-order mark. Raises ValueError for another encoding."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError as error:
            raise ValueError(f"line {_line_at(content, error.start)}: {not_utf8(error)}") from None
    if b"\0" in content[:4]:
        raise ValueError("expected UTF-8, got UTF-16 or UTF-32; save it as UTF-8")
    return content


def _block_size(content: bytes) -> int:
    """One block for all, so that no line is too long, and PyArrow's errors count rows from 0."""
    return min(len(content) + 1, _LARGEST_BLOCK)


def _header(line: str, delimiters: str) -> tuple[str, list[str]]:
    """The delimiter that splits a header into the most names, and those names."""
    splits = {one: next(csv.reader([line], delimiter=one), []) for one in delimiters}
    delimiter = max(splits, key=lambda one: len(splits[one]))
    return delimiter, splits[delimiter]


def _stray_quote(content: bytes, delimiter: str) -> int | None:
    """Where a cell starts with a quote and does not end with one. PyArrow would read on."""
    inside = b"[^%b\r\n]" % re.escape(delimiter.encode())
    quoted_cell = b'(?<!%b)"(?:[^"]++|"")*+"(?! *+%b)' % (inside, inside)
    quote_in_cell = b'(?<=%b)"' % inside
    sound = re.match(b'(?:[^"]++|%b|%b)*+' % (quoted_cell, quote_in_cell), content)
    assert sound is not None
    return sound.end() if sound.end() < len(content) else None


class _Parsed(NamedTuple):
    """All rows as text, the header and empty lines too.

    Attributes:
        left_out: The numbers, from 0, of the rows that have only spaces or too few delimiters.
    """

    table: pa.Table
    left_out: list[int]


def _parsed(content: bytes, delimiter: str, width: int, *, quotes: bool, above: int) -> _Parsed:
    """Raises ValueError for a row of another width. `above` lines precede `content`."""
    misfits = []
    left_out = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t{delimiter}"):
            misfits.append(row)
            return "error"
        left_out.append(row.number - 1)
        return "skip"

    names = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=_block_size(content), column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quotes else False,
                newlines_in_values=quotes,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not misfits:
            raise
    else:
        return _Parsed(table, left_out)
    row = misfits[0]
    found = re.search(rb"[\r\n]%b(?![^\r\n])" % re.escape(row.text.encode()), content)
    line = above + (_line_at(content, found.start() + 1) if found else row.number)
    header = _first_line(content)
    if row.actual_columns < width:
        advice = "give every row all its cells, and remove notes and totals"
    elif width == 1:
        advice = _ABOVE_THE_HEADER
    else:
        advice = (
            f"quote cells that hold {delimiter!r}, such as a decimal comma; {_ABOVE_THE_HEADER}"
        )
    raise ValueError(
        f"line {line} has {row.actual_columns} cells, {row.text!r:.200}, and the header on line "
        f"{above + 1} has {width}, {header!r:.200}; {advice}"
    )


def _first_line(content: bytes) -> str:
    found = _FIRST_LINE.match(content)
    assert found is not None
    return found[0].decode()


def _rows(content: bytes, delimiter: str, width: int, above: int) -> _Parsed:
    """As `_parsed`, with quotes if they are meant as such. Many TSV files do not escape theirs."""

    def parse(quotes: bool) -> _Parsed:
        return _parsed(content, delimiter, width, quotes=quotes, above=above)

    if b'"' not in content:
        return parse(quotes=False)
    stray = _stray_quote(content, delimiter)
    if stray is not None and delimiter != "\t":
        raise ValueError(
            f"line {above + _line_at(content, stray)} has a cell that starts with a quote and does "
            'not end with one; enclose the whole cell in quotes, and write a quote inside it as ""'
        )
    if delimiter != "\t":
        return parse(quotes=True)
    try:
        literal = parse(quotes=False)
    except ValueError:
        if stray is not None:
            raise
        return parse(quotes=True)
    if stray is not None:
        return literal
    try:
        quoted = parse(quotes=True)
    except ValueError:
        return literal
    # Each line has all its cells, so quotes that would join lines are part of the text.
    return quoted if width == 1 or len(quoted.table) == len(literal.table) else literal


def _lines(cells: Sequence[pa.Array], left_out: list[int], above: int) -> Array:
    """The line on which each row starts."""
    breaks = sum(pc.count_substring(column, "\n").to_numpy().astype(np.int64) for column in cells)
    numbers = np.delete(np.arange(len(cells[0]) + len(left_out)), left_out)
    return above + 1 + numbers + np.cumsum(breaks) - breaks


def read_delimited(file: bytes, *, prefers_tabs: bool) -> tuple[Loaded, str]:
    """A CSV or TSV file with all its cells as text, and empty ones null; and its delimiter."""
    content = _utf8(file)
    delimiters = "\t" * prefers_tabs + _DELIMITERS
    start = 0
    if named := _DELIMITER_LINE.match(content):
        delimiters, start = named[1].decode(), named.end()
    blank_lines = _LEADING_BLANK_LINES.match(content, start)
    assert blank_lines is not None
    above = _line_at(content, blank_lines.end()) - 1
    content = content[blank_lines.end() :]
    header = _first_line(content)
    if not content.strip():
        raise ValueError("it is empty")
    delimiter, names = _header(header, "\t" if prefers_tabs and "\t" in header else delimiters)

    table, left_out = _rows(content, delimiter, max(len(names), 1), above)
    cells = [column.combine_chunks() for column in table.columns]
    if len(names) > 1 and all(name.startswith(" ") for name in names[1:]):
        cells = [pc.utf8_trim(column, " ") for column in cells]  # It was typed as "a, b, c".
    lines = _lines(cells, left_out, above)
    names = [column[0].as_py().strip() for column in cells]
    is_empty = np.array([pc.equal(pc.utf8_trim_whitespace(one), "") for one in cells], np.bool_)
    _require_header(names, is_empty, cells, lines)

    is_row = ~np.logical_and.reduce(is_empty)
    is_row[0] = False
    columns = {
        name: pc.if_else(pa.array(empty), None, column).filter(pa.array(is_row))
        for name, column, empty in zip(names, cells, is_empty, strict=True)
        if name
    }
    return Loaded(pa.table(columns), hashlib.sha256(file).digest(), lines[is_row]), delimiter


def _require_header(
    names: list[str], is_empty: Array, cells: Sequence[pa.Array], lines: Array
) -> None:
    """Raise unless the first row names the columns. pandas leaves its index, the first, unnamed."""
    for place, name in enumerate(names):
        if place and not name and not is_empty[place].all():
            raise ValueError(
                f"line {lines[0]}, {names!r:.200}, has no name for column {place + 1}; "
                f"{_ABOVE_THE_HEADER}"
            )
        if name and name in names[:place]:
            raise ValueError(f"the header on line {lines[0]} has the name {name!r} twice")
    is_header = np.logical_and.reduce([np.asarray(pc.equal(one, one[0])) for one in cells])
    if len(names) > 1 and is_header[1:].any():
        line = lines[1 + is_header[1:].argmax()]
        raise ValueError(f"line {line} repeats the header; give joined files as a list instead")


def _without_timestamps(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_timestamps(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_timestamps(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _require_objects(content: bytes) -> None:
    """Name the first line that is no JSON object, which PyArrow's errors do not always do."""
    for number, line in enumerate(content.split(b"\n"), 1):
        try:
            is_object = not line.strip() or isinstance(json.loads(line), dict)
        except (ValueError, RecursionError):
            is_object = False
        if not is_object:
            raise ValueError(f"expected a JSON object on line {number}, got {line.decode()!r:.200}")


def read_json_lines(file: bytes) -> Loaded:
    """A file with a JSON object on each line. Strings stay text, also if they look like dates."""
    content = _utf8(file)
    if not re.match(rb"\s*\{", content):
        raise ValueError(
            f"expected JSON Lines, with an object on each line, got {content[:40]!r}; from pandas, "
            "save with orient='records' and lines=True"
        )
    if b"NaN" in content or b"Infinity" in content:
        # Python writes these, though JSON has none. Some versions of PyArrow refuse the whole file.
        content = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", content)
    codes = np.frombuffer(content, np.uint8)
    line_starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    has_text = np.maximum.reduceat(codes, line_starts) > ord(" ")
    lines = np.flatnonzero(has_text) + 1

    def parse(schema: pa.Schema | None) -> pa.Table:
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=_block_size(content))
        try:
            return pyarrow.json.read_json(
                pa.BufferReader(content), reading, pyarrow.json.ParseOptions(explicit_schema=schema)
            )
        except pa.ArrowInvalid as error:
            _require_objects(content)
            found = re.fullmatch(r"(.*) in row (\d+)", str(error), re.S)
            if not found or int(found[2]) >= len(lines):
                raise
            raise ValueError(f"line {lines[int(found[2])]}: {found[1]}") from None

    table = parse(None)
    schema = pa.schema(_without_timestamps(pa.struct(table.schema)))
    if schema != table.schema:
        table = parse(schema)
    if len(table) == 1 and len(lines) > 1:
        raise ValueError("expected JSON Lines, with an object on each line, got a single object")
    return Loaded(table, hashlib.sha256(file).digest(), lines if len(lines) == len(table) else None)
