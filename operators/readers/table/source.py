"""From the reader's `source` to its shards."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io import patterns
from ..io.file_list import FileList
from ..io.listing import Listing
from ..io.storage import Options, Storage
from ..io.table_formats import Format, compression_of, format_of
from .inference import Ambiguous, conversion_for
from .parquet import ParquetShards
from .shards import Loaded, ResidentShards, Shards
from .text_files import read_delimited, read_json_lines

_ARROW_FILE = b"ARROW1"
_END_OF_STREAM = bytes(4)
_FIRST_SHARDS = 8
"""How many Parquet shards may all be damaged before the table is refused."""


class Source:
    """What the user gave. The first shard is opened at once, since it names the reader's outputs.

    Attributes:
        name: What errors call it.
    """

    def __init__(self, source: Any, storage_options: Options) -> None:
        paths = [source] if isinstance(source, str | os.PathLike) else source
        self._storage_options = storage_options
        self._paths: list[str] | None = None
        self._table = None
        self._opened: Shards | None = None
        if isinstance(paths, list | tuple) and all(
            isinstance(one, str | os.PathLike) for one in paths
        ):
            self._paths = patterns.expanded(paths, Storage(storage_options))
            if not self._paths:
                raise ValueError("expected at least one file, got an empty list")
        else:
            self._table = source
        self.name = self._paths[0] if self._paths else "the table"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def first_schema(self) -> pa.Schema:
        """The schema of the first shard that can be read."""
        is_parquet = self._paths and format_of(self._paths[0]) is Format.PARQUET
        count = _FIRST_SHARDS if is_parquet else 1
        shards = self._open(self._paths and self._paths[:count])
        if self._paths is None or len(self._paths) <= count:
            self._opened = shards
        return shards.schemas[shards.first_sound()]

    def shards(self) -> Shards:
        """All shards, for one dataset to keep."""
        opened, self._opened = self._opened, None
        return opened or self._open(self._paths)

    def _open(self, paths: list[str] | None) -> Shards:
        if paths is None:
            return _in_memory(self._table)
        formats = {_format(path) for path in paths}
        if len(formats) > 1:
            raise ValueError(f"expected files of one format, got {paths!r:.300}")
        listing = Listing.of((os.fsencode(path), 0) for path in paths)
        files = FileList("", listing, Storage(self._storage_options))
        (format,) = formats
        return ParquetShards(files) if format is Format.PARQUET else _loaded(files, format)


def _format(path: str) -> Format:
    if format := format_of(path):
        return format
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path} is a folder; give a pattern such as '{path}/*.parquet'")
    advice = "; save it as CSV in UTF-8" if path.lower().endswith((".xlsx", ".xls", ".ods")) else ""
    raise ValueError(
        f"expected a file ending in .parquet, .arrow, .csv, .tsv or .jsonl, got {path}{advice}"
    )


def _content(files: FileList, shard: int) -> bytes:
    content = files.storage.read_whole(files.path(shard))
    compression = compression_of(files.name(shard))
    try:
        return (
            pa.input_stream(pa.py_buffer(content), compression).read() if compression else content
        )
    except OSError as error:
        raise ValueError(str(error)) from None


def _arrow_file(files: FileList, shard: int) -> pa.Table:
    """A local file is mapped, so that only the pages that are used are ever read."""
    if files.is_remote or compression_of(files.name(shard)):
        content = pa.py_buffer(_content(files, shard))
    else:
        with pa.memory_map(files.path(shard)) as file:
            content = file.read_buffer()
    try:
        if content[: len(_ARROW_FILE)].to_pybytes() == _ARROW_FILE:
            return pa.ipc.open_file(content).read_all()
        if content[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
            raise ValueError("it is cut off, or is no Arrow file")
        return pa.ipc.open_stream(content).read_all()
    except OSError as error:
        raise ValueError(str(error)) from None


def _loaded(files: FileList, format: Format) -> ResidentShards:
    shards = []
    delimiters = set()
    for number in range(len(files)):
        try:
            if format is Format.ARROW:
                shard = Loaded(_arrow_file(files, number))
            elif format is Format.JSON_LINES:
                shard = read_json_lines(_content(files, number))
            else:
                content = _content(files, number)
                shard, delimiter = read_delimited(content, prefers_tabs=format is Format.TSV)
                delimiters.add(delimiter)
        except ValueError as error:
            raise ValueError(f"cannot read {files.name(number)}: {error}") from None
        shards.append(shard)
    if not delimiters:
        return ResidentShards(files, shards)
    return _with_numbers(files, shards, has_semicolons=delimiters == {";"})


def _with_numbers(
    files: FileList, shards: Sequence[Loaded], *, has_semicolons: bool
) -> ResidentShards:
    """Make numbers of each column of text whose cells, in all shards, are numbers."""
    texts = [shard.table for shard in shards]
    conversions = {}
    unreadable = {}
    for name in {name for table in texts for name in table.column_names}:
        parts = {number: one[name] for number, one in enumerate(texts) if name in one.column_names}
        column = pa.chunked_array([chunk for part in parts.values() for chunk in part.chunks])
        try:
            conversions[name] = conversion_for(column, has_semicolons=has_semicolons)
        except Ambiguous as error:
            rows = {number: pc.index(part, error.cell).as_py() for number, part in parts.items()}
            number = next(number for number, row in rows.items() if row >= 0)
            lines = shards[number].lines
            assert lines is not None
            unreadable[name] = (
                f"line {lines[rows[number]]} of {files.name(number)} has {error.cell!r} in column "
                f"{name!r}, which {error}; write numbers as 1234.5, or give a DataFrame"
            )

    def converted(table: pa.Table) -> pa.Table:
        columns = zip(table.column_names, table.columns, strict=True)
        return pa.table(
            {
                name: convert(column) if (convert := conversions.get(name)) else column
                for name, column in columns
            }
        )

    typed = [shard._replace(table=converted(shard.table)) for shard in shards]
    resident = ResidentShards(files, typed, as_typed=texts)
    resident.unreadable = unreadable
    return resident


def _is_instance(value: Any, package: str, name: str) -> bool:
    """`isinstance` for a package that is not imported here."""
    classes = type(value).__mro__
    return any(
        (one.__module__.partition(".")[0], one.__name__) == (package, name) for one in classes
    )


def _in_memory(source: Any) -> ResidentShards:
    if _is_instance(source, "datasets", "Dataset"):
        return _from_hugging_face(source)
    if _is_instance(source, "pandas", "DataFrame"):
        return _from_pandas(source)
    if _is_instance(source, "datasets", "DatasetDict"):
        raise TypeError(f"expected one split of the DatasetDict, such as [{next(iter(source))!r}]")
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            "expected paths, a DataFrame, an Arrow table or a Hugging Face Dataset, got "
            f"{source!r:.80}; fn.readers.dataset takes anything with a length and an index"
        )
    return ResidentShards(
        None, [Loaded(source if isinstance(source, pa.Table) else pa.table(source))]
    )


def _from_hugging_face(dataset: Any) -> ResidentShards:
    if dataset.format["type"] == "custom":
        raise ValueError(
            "this dataset has a transform, which reading its table would leave out; give "
            "dataset.with_format(None), or use fn.readers.dataset"
        )
    schema = dataset.features.arrow_schema
    table = dataset.data.table.replace_schema_metadata(schema.metadata)
    shards = ResidentShards(None, [Loaded(table)])
    # `shuffle`, `select` and `filter` leave the table as it is, and list its rows here.
    if dataset._indices is not None:
        shards.order = dataset._indices.column(0).to_numpy().astype(np.int64)
    return shards


def _from_pandas(frame: Any) -> ResidentShards:
    """Column by column, so that one which Arrow cannot hold matters only if it is used."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = []
    columns = []
    unreadable = {}
    for name, series in frame.items():
        names.append(str(name))
        try:
            columns.append(pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            columns.append(pa.nulls(len(frame)))
            unreadable[str(name)] = f"Arrow cannot hold column {name!r}: {error!s:.200}"
    shards = ResidentShards(None, [Loaded(pa.Table.from_arrays(columns, names))])
    shards.unreadable = unreadable
    return shards
