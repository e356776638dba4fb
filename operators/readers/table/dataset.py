"""A table's rows as a dataset: which rows are samples, and what each is called."""

import functools
import itertools
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.processes import ProcessOptions
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset, composed
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.splits import hashes_of, within
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from ..io import urls
from ..io.durations import DURATION, durations, seconds_of
from ..io.file_list import REMOTE_PREFETCH, FileList, PathName, fingerprint_of, lasting_names
from ..io.listing import Listing
from ..io.storage import Storage
from ..io.urls import URL
from . import scans
from .cells import Content, Mark
from .columns import Column, Role, chosen_columns
from .fetching import Fetcher, paths_in
from .kinds import Kinds
from .shards import Reading, Shards, lacks_column

_BATCHES_IN_FLIGHT = 4
_REMOTE_READERS = 16
_SCANNED_AT_ONCE = 1 << 16
_MOST_HASHED_BYTES = 1 << 30


class Table(Dataset):
    """The rows that `where` keeps. A *sample* is such a row, and has an index among them.

    Attributes:
        columns: The reader's outputs.
        label_column: The column that gives `labels` and `classes`, if there is one.
        fetcher: What reads the columns.
    """

    def __init__(
        self,
        shards: Shards,
        columns: Sequence[Column],
        file_root: PathName | None,
        where: Any,
        storage: Storage,
        sampling: Sampling,
    ) -> None:
        self.shards = shards
        self.columns = columns
        self._selection = scans.selected_rows(shards, where)
        if not len(self):
            rows = "no row for which where holds" if shards.starts[-1] else "no rows"
            raise ValueError(f"{shards.name(0)} has {rows}")
        shards.keep_as_typed([one.top for one in columns if one.role is not Role.VALUES])
        self._window = 0
        self._open_blocks = 1
        if blocks := shards.blocks([one.top for one in columns], self._selection):
            self.block_starts, self.default_window, self.most_open_blocks = blocks
            if sampling.draws and self.default_window:
                raise ValueError(
                    "sample_weights and class_balanced draw from all rows, and these Parquet files "
                    "are too large to keep in memory; choose fewer columns, or give the table as "
                    "Arrow files or a Hugging Face dataset"
                )

        self._storage = storage
        self._roots = self._file_roots(file_root)
        self.kinds = Kinds(shards)
        self._categories = {
            one: self._category_keys(one) for one in columns if self._is_renumbered(one)
        }
        self._name_column = next((one for one in columns if one.role is Role.PATHS), None)
        self.label_by(self._likely_labels())
        self.expect(samples_in_flight=0)

        self.lost_shards = {
            self._first_index_of(shard): f"cannot read {shards.name(shard)}: {why}"
            for shard, why in shards.damaged.items()
        }
        files = shards.files
        # Readers of other columns of one table are no twins, and so stay paired.
        paths = None if files is None else tuple(map(files.path, range(len(files))))
        self.home = paths, tuple(columns)
        self.has_own_names = self._name_column is not None and blocks is None
        streams_remotely = blocks is not None and files is not None and files.is_remote
        names_urls = any(map(URL.match, [*self._roots, self._first_path()]))
        self.extra_prefetch = REMOTE_PREFETCH if streams_remotely or names_urls else 0

    def label_by(self, column: Column | None) -> None:
        """Choose the `label_column`."""
        self.label_column = column
        names = None if column is None else self._categories.get(column) or column.stored_names
        self.classes = names and list(names)

    def require_distinct_categories(self, remedy: str) -> None:
        """Raise if two names that were found, and not given, are likely one class."""
        for column, keys in self._categories.items():
            if column.names is None:
                scans.require_distinct(keys, column, remedy)

    def start(self, options: ProcessOptions) -> None:
        self.expect(_BATCHES_IN_FLIGHT * options.batch_size + self.extra_prefetch)

    def expect_window(self, window: int, open_blocks: int) -> None:
        self._window = window
        self._open_blocks = open_blocks

    def expect(self, samples_in_flight: int) -> None:
        reading = Reading(self._window, self._open_blocks, samples_in_flight)
        files = self.shards.files
        is_remote = self.block_starts is not None and files is not None and files.is_remote
        tops = {one.top for one in self.columns}
        self.fetcher = Fetcher(
            {top: self.shards.pieces(top, self._selection, reading) for top in tops},
            self.kinds,
            {
                column: {key: number for number, key in enumerate(keys)}
                for column, keys in self._categories.items()
            },
            ThreadPoolExecutor(_REMOTE_READERS, "dalilite-table") if is_remote else None,
        )

    def _file_roots(self, file_root: PathName | None) -> list[str]:
        """The absolute folder or the URL that paths start at: one for all, or each shard's."""
        files = self.shards.files
        if file_root is not None or files is None:
            root = os.fspath(file_root or "")
            return [root if URL.match(root) else os.path.abspath(root)]
        roots = [urls.parent(files.path(shard)) for shard in range(len(files))]
        return roots[:1] if len(set(roots)) == 1 else roots

    def _first_path(self) -> str:
        return self.name(0) if self.has_own_names else ""

    @staticmethod
    def _is_renumbered(column: Column) -> bool:
        """A ``ClassLabel`` has its numbers already, unless the user gives others."""
        return column.role is Role.CATEGORIES and not (column.stored_names and not column.names)

    def _category_keys(self, column: Column) -> list[str]:
        _ = self.kinds[column]  # This raises if it cannot hold categories.
        if column.names is not None:
            return scans.given_keys(column)
        shards = self.shards

        def keys_of(shard: int) -> set[str]:
            if column.top not in shards.schemas[shard].names:
                return set()
            return scans.keys_in(shards.chunks(shard, column.top), column)

        keys: set[str] = set()
        for found in shards.each(keys_of):
            keys |= found
        return scans.in_sorted_order(keys)

    def _likely_labels(self) -> Column | None:
        """The first of the categories, or else a ``ClassLabel``, or else whole numbers so named."""
        candidates = [
            *(one for one in self.columns if one.role is Role.CATEGORIES),
            *(one for one in self.columns if one.stored_names),
        ]
        named = (one for one in self.columns if one.path == ("label",) and self.kinds.can_read(one))
        candidates += (one for one in named if self.kinds[one].is_whole_number)
        return min(candidates, key=lambda one: self.kinds[one].ndim > 0, default=None)

    def __len__(self) -> int:
        return int(self.shards.starts[-1]) if self._selection is None else len(self._selection)

    def _shards_of(self, indices: Array | int) -> tuple[Any, Any]:
        """Each sample's shard, and its row in that."""
        rows = indices if self._selection is None else self._selection[indices]
        shards = self.shards.starts.searchsorted(rows, "right") - 1
        return shards, rows - self.shards.starts[shards]

    def _first_index_of(self, shard: int) -> int:
        row = int(self.shards.starts[shard])
        return row if self._selection is None else int(self._selection.searchsorted(row))

    def _row_name(self, index: int) -> str:
        if self.shards.files is None:
            return f"row {self._shown_row(index)}"
        shard, row = self._shards_of(index)
        return f"{self.shards.name(shard)}:{row}"

    def _shown_row(self, index: int) -> int:
        """The number by which the user finds a row: ``dataset[7]`` follows the dataset's order."""
        row = self._shards_of(index)[1]
        order = self.shards.order
        if order is None:
            return row
        return index if order is self._selection else int(np.argmax(order == row))

    def path_in(self, column: Column | None, index: int) -> str | None:
        """The path in a sample's cell, if it holds one."""
        return None if column is None else self.fetcher.path_in(column, index)

    def name(self, index: int) -> str:
        return self.path_in(self._name_column, index) or self._row_name(index)

    def locate(self, index: int) -> str:
        shard, row = self._shards_of(index)
        if shard in self.shards.damaged:
            return self.shards.name(shard)
        line = self.shards.line(shard, row)
        path = self.path_in(self._name_column, index)
        details = ", ".join(filter(None, [f"line {line}" if line else None, path]))
        place = f"row {self._shown_row(index)} of {self.shards.name(shard)}"
        return f"{place} ({details})" if details else place

    def output_name(self, index: int) -> str:
        if path := self.path_in(self._name_column, index):
            return path.partition("://")[2] if URL.match(path) else path
        shard, row = self._shards_of(index)
        return f"{os.path.basename(self.shards.name(shard))}/{row}"

    @functools.cached_property
    def _shard_stamps(self) -> list[object]:
        files = self.shards.files
        if files is None or files.is_remote:
            return [self.fingerprint] * len(self.shards.schemas)
        return [files.stamp(shard) for shard in range(len(files))]

    def stamp(self, index: int) -> object:
        shard, row = self._shards_of(index)
        columns = (one for one in self.columns if one.role is Role.PATHS)
        paths = [path for one in columns if (path := self.path_in(one, index)) and "\0" not in path]
        stamps = [self.named_files([path], np.array([index])).stamp(0) for path in paths]
        return self._shard_stamps[shard], int(row), stamps, self._categories_digest

    @functools.cached_property
    def _categories_digest(self) -> str:
        return fingerprint_of(ascii(list(self._categories.values())).encode())

    def named_files(self, paths: Sequence[str], indices: Array) -> FileList:
        """The files that some samples name."""
        root = self._roots[0]
        if len(self._roots) > 1:
            shards = self._shards_of(indices)[0].tolist()
            pairs = zip(shards, paths, strict=True)
            root, paths = "", [urls.join(self._roots[shard], path) for shard, path in pairs]
        return FileList(root, Listing.of((os.fsencode(path), 0) for path in paths), self._storage)

    def in_parts(self, column: Column) -> Iterator[tuple[Batch, Array | None]]:
        """All samples of a column in their order, with their marks."""
        for start in range(0, len(self), _SCANNED_AT_ONCE):
            indices = np.arange(start, min(start + _SCANNED_AT_ONCE, len(self)))
            yield self.fetcher.cells_now(column, indices)

    def whole_column(self, column: Column, *, for_bad_cells: int = 0) -> Array:
        """The number in each sample's cell. Only this column is read."""
        if self.kinds[column].ndim:
            raise TypeError(f"expected one number in each row of {column}")
        parts = [
            batch.flat() if marks is None else np.where(marks, for_bad_cells, batch.flat())
            for batch, marks in self.in_parts(column)
        ]
        return np.concatenate(parts)

    def name_hashes(self) -> Array:
        """By the path in the first of `files`; or else by the shard's own name and the row."""
        if self._name_column is not None:
            parts = self.in_parts(self._name_column)
            paths = (path for batch, marks in parts for path in paths_in(batch, marks))
            return hashes_of(lasting_names(paths))
        hashes = [
            within(composed(os.path.basename(self.shards.name(shard))), np.arange(rows))
            for shard, rows in enumerate(np.diff(self.shards.starts))
        ]
        return self._of_samples(np.concatenate(hashes))

    def _of_samples(self, by_row: Array) -> Array:
        return by_row if self._selection is None else by_row[self._selection]

    def numbers(self, name: str) -> Array:
        shards = self.shards
        first = shards.first_sound()
        if name == DURATION and name not in shards.schemas[first].names:
            readable = filter(self.kinds.can_read, self.columns)
            columns = [one for one in readable if self.kinds[one].content is Content.FILES]
            measures = [functools.partial(self._seconds, one) for one in columns]
            return durations(measures, len(self), threads=1)  # Row groups are read in order.
        column, *others = chosen_columns(shards.schemas[first], [name], (), (), shards.name(first))
        if others or self.kinds[column].content is not Content.NUMBERS or self.kinds[column].ndim:
            raise ValueError(f"expected one number in each row of column {name!r}, for bucket_by")
        numbers = self._of_samples(scans.numbers_in(shards, column))
        for index in np.flatnonzero(np.isnan(numbers)).tolist():
            if index not in self.lost_shards:
                raise ValueError(
                    f"{column}, which bucket_by needs, is empty in {self.locate(index)}; leave "
                    f"such rows out with where=pyarrow.compute.field({name!r}).is_valid()"
                )
        return numbers

    def _seconds(self, column: Column, indices: Array) -> Array:
        """The durations of some samples' files."""
        batch, marks = self.fetcher.cells_now(column, indices)
        marks = np.full(len(batch), Mark.NONE) if marks is None else marks
        seconds = np.full(len(batch), np.nan)
        embedded = np.flatnonzero(marks == Mark.NONE)
        seconds[embedded] = seconds_of(batch.take(embedded), is_on_disk=False)
        paths = enumerate(paths_in(batch, marks))
        if named := {row: path for row, path in paths if path and "\0" not in path}:
            files = self.named_files(list(named.values()), indices[list(named)])
            seconds[list(named)] = files.seconds(np.arange(len(named)))
        return seconds

    @functools.cached_property
    def labels(self) -> Array | None:  # type: ignore[override]
        """Read when first asked for. A bad cell has the label -1."""
        column = self.label_column
        if column is None or self.kinds[column].ndim:
            return None
        return self.whole_column(column, for_bad_cells=-1)

    @functools.cached_property
    def fingerprint(self) -> str:
        if (digest := self.shards.digest()) is None:
            readable = filter(self.kinds.can_read, self.columns)
            return fingerprint_of(np.array(list(map(self._checksum, readable)), np.int64))
        return fingerprint_of(digest, b"" if self._selection is None else self._selection)

    def _checksum(self, column: Column) -> int:
        """A column's CRC. Files count by their sizes alone, so that mapped ones stay on disk."""
        checksum = 0
        hashed_bytes = 0
        for batch, marks in self.in_parts(column):
            rows = np.arange(len(batch)) if marks is None else np.flatnonzero(marks < Mark.NULL)
            checksum = zlib.crc32(np.column_stack([rows, batch.sizes[rows]]).data, checksum)
            if self.kinds[column].content is Content.FILES:
                rows = rows[:0] if marks is None else np.flatnonzero(marks == Mark.PATH)
            hashed = batch.take(rows)
            hashed_bytes += hashed.total * hashed.dtype.itemsize
            if hashed_bytes <= _MOST_HASHED_BYTES:
                checksum = zlib.crc32(hashed.flat().data, checksum)
        return checksum

    def used_columns(self, is_used: Sequence[bool]) -> list[Column]:
        """The columns to read, given which of the reader's outputs are used."""
        return list(itertools.compress(self.columns, is_used))

    def read_columns(self, context: OpContext) -> SetUp[dict[Column, Batch | Unread]]:
        """A batch of each column that the pipeline uses."""
        used = self.used_columns(context.used)
        outputs: dict[Column, Batch | Unread] = {}
        for column in used if context.resources.cache else ():
            if self.kinds[column].content is Content.FILES:
                outputs[column] = _UnreadColumn(self, context, column)
        rest = [column for column in used if column not in outputs]
        batches = yield from self.fetcher.batches(context, rest, self.named_files)
        return outputs | dict(zip(rest, batches, strict=True))

    def stored_values(
        self, indices: Array, types: Mapping[str, pa.DataType]
    ) -> SetUp[tuple[dict[str, pa.Array], dict[int, str]]]:
        """Some samples of top-level columns, as Arrow has them; and by row, why one is lost.

        A column that a shard lacks is null there.
        """
        found = yield from self.fetcher.fetch(indices, dict.fromkeys(types, ()))
        columns = {}
        errors: dict[int, str] = {}
        for top, kind in types.items():
            parts = []
            for rows, piece, offset in found[top].runs():
                if piece.values is not None:
                    parts.append(piece.values.slice(offset, len(rows)).cast(kind))
                    continue
                parts.append(pa.nulls(len(rows), kind))
                if piece.error != lacks_column(top):
                    errors |= dict.fromkeys(rows, piece.error)
            columns[top] = pa.concat_arrays(parts)
        return columns, errors


class _UnreadColumn(Unread):
    def __init__(self, table: Table, context: OpContext, column: Column) -> None:
        super().__init__(np.zeros((len(context), 1), np.int64), np.uint8)
        self._table = table
        self._context = context
        self._column = column

    def compute(self) -> SetUp[Batch]:
        return self.only(np.arange(len(self)))

    def only(self, rows: Array) -> SetUp[Batch]:
        table = self._table
        part = self._context.take(rows)
        (batch,) = yield from table.fetcher.batches(part, [self._column], table.named_files)
        return batch
