"""Parquet files: listed from their footers alone, and read a piece of a row group at a time.

PyArrow decodes a row group only from its start. So a large one is read by a cursor that stays open
from piece to piece, and is fast if its rows are asked for in roughly ascending order.

Threads: `_StreamedPieces._lock` guards the list of cursors, and is never held while reading. A
cursor has a lock of its own, held while it reads. One that is dropped from the list while a thread
uses it stays valid, and closes when that thread lets go of it.
"""

import hashlib
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import spread
from dalilite._engine.pool.lru import LruCache
from dalilite._engine.stages.faults import is_bad_data
from dalilite._jit import ceil_div

from ..io.file_list import FileList
from ..io.threads import map_in_threads
from .footers import Footers
from .pieces import Piece, Pieces
from .shards import Blocks, Reading, Shards, lacks_column

T = TypeVar("T")

WINDOW_BYTES = 256 << 20
"""The decoded rows that are shuffled together by default, and a table that is kept whole."""
PIECE_BYTES = 8 << 20
_MOST_WINDOW_ROWS = 1 << 18
_OPEN_BLOCKS_BYTES = 256 << 20
_MOST_OPEN_BLOCKS = 16
_DICTIONARY_COPIES = 3
"""A cursor holds its dictionary page as it was read, decompressed, and decoded."""
_BYTES_PER_CELL = 16
"""A cell's offset and record, which a footer's sizes leave out."""
_BYTES_PER_INDEX = 4
_MOST_DICTIONARY_ROWS = 1 << 20
_HASHED_WHOLE_BYTES = 64 << 20
_LOCAL_THREADS = 4
_REMOTE_THREADS = 32


class _Listed(NamedTuple):
    """What is kept of one file's footer.

    Attributes:
        rows: Those of each row group.
        sizes: The uncompressed bytes of each row group.
        shares: By top-level column, its share of the first row group's bytes.
        dictionary_bytes: The largest sum of dictionary pages in a row group of several pieces.
    """

    schema: pa.Schema
    rows: list[int]
    sizes: list[int]
    shares: dict[str, float]
    dictionary_bytes: int = 0
    error: str = ""


def _chunks(group: pq.RowGroupMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    return map(group.column, range(group.num_columns))


def _is_within(chunk: pq.ColumnChunkMetaData, name: str) -> bool:
    return f"{chunk.path_in_schema}.".startswith(f"{name}.")


def _dictionary_page_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    """Its size in the file."""
    return chunk.data_page_offset - chunk.dictionary_page_offset if chunk.has_dictionary_page else 0


def _is_all_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether byte strings are stored once each. Decoding them all could take any memory."""
    data_bytes = chunk.total_compressed_size - _dictionary_page_bytes(chunk)
    has_only_indices = data_bytes <= _BYTES_PER_INDEX * chunk.num_values + (1 << 14)
    return chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page and has_only_indices


def _listed(metadata: pq.FileMetaData) -> _Listed:
    # `metadata.schema` would make a cycle, and footers would pile up until Python collects it.
    schema = pq.ParquetSchema(metadata).to_arrow_schema().with_metadata(metadata.metadata)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    rows = [group.num_rows for group in groups]
    sizes = [group.total_byte_size for group in groups]
    if min(rows + sizes, default=0) < 0 or sum(rows) != metadata.num_rows:
        raise ValueError("its footer is damaged: the row groups do not add up")
    shares = dict.fromkeys(schema.names, 0.0)
    for chunk in _chunks(groups[0]) if groups else ():
        path = chunk.path_in_schema
        name = path if path in shares else path.partition(".")[0]
        shares[name] = shares.get(name, 0) + chunk.total_uncompressed_size / max(sizes[0], 1)
    large = (group for group in groups if group.total_byte_size > 2 * PIECE_BYTES)
    dictionaries = (sum(map(_dictionary_page_bytes, _chunks(group))) for group in large)
    return _Listed(schema, rows, sizes, shares, max(dictionaries, default=0))


class _Layout(NamedTuple):
    """The pieces of all row groups. A row group is a *block*, numbered over all shards.

    Attributes:
        first_pieces: Each block's first piece, and then the number of all pieces.
        row_starts: Each piece's first row, and then the number of all rows.
        starts: The same, counted in samples.
        keeps_all: Whether all samples fit in memory.
    """

    first_pieces: Array
    row_starts: Array
    starts: Array
    most_open_blocks: int
    keeps_all: bool


class ParquetShards(Shards):
    """Parquet files.

    Attributes:
        first_blocks: Each shard's first block, and then the number of all blocks.
    """

    files: FileList
    layout: _Layout

    def __init__(self, files: FileList) -> None:
        self.files = files
        self.footers = Footers(files)
        self._listed: list[_Listed] = []
        for listed in self.each(self._list):
            if self._listed and listed.schema.equals(self._listed[-1].schema):
                listed = listed._replace(schema=self._listed[-1].schema)  # To save memory.
            self._listed.append(listed)
        self.schemas = [one.schema for one in self._listed]
        self.damaged = {shard: one.error for shard, one in enumerate(self._listed) if one.error}
        self.starts = np.cumsum([0, *(sum(one.rows) for one in self._listed)])
        self.first_blocks = np.cumsum([0, *(len(one.rows) for one in self._listed)])

    def _list(self, shard: int) -> _Listed:
        try:
            return _listed(self.footers.read(shard))
        except (ValueError, pa.ArrowException) as error:
            return _Listed(pa.schema([]), [1], [0], {}, error=str(error))

    def each(self, function: Callable[[int], T]) -> Iterator[T]:
        threads = _REMOTE_THREADS if self.files.is_remote else _LOCAL_THREADS
        return map_in_threads(function, range(len(self.files)), threads)

    def _decoded_bytes(self, shard: int, names: Iterable[str]) -> Array:
        """A guess at the memory that some columns take, for each of a shard's row groups."""
        listed = self._listed[shard]
        shares = [listed.shares[name] for name in names if name in listed.shares]
        cells = np.array(listed.rows, float) * len(shares)
        return np.array(listed.sizes, float) * min(sum(shares), 1) + _BYTES_PER_CELL * cells

    def scan(self, shard: int, names: list[str]) -> Iterator[pa.Table]:
        rows = sum(self._listed[shard].rows)
        parts = 1 + int(self._decoded_bytes(shard, names).sum() // PIECE_BYTES)
        try:
            with self.footers.open(shard) as file:
                groups = range(file.num_row_groups)
                # Dictionaries within a struct or a list cannot span row groups.
                types = [file.schema_arrow.field(name).type for name in names]
                is_nested = any(map(pa.types.is_nested, types))
                for some in ([group] for group in groups) if is_nested else [list(groups)]:
                    size = max(rows // parts, 1)
                    for batch in file.iter_batches(size, some, names, use_threads=False):
                        yield pa.Table.from_batches([batch]).select(names)
        except (OSError, pa.ArrowException) as error:
            if not is_bad_data(error):
                raise
            raise ValueError(f"cannot read {self.name(shard)}: {error}") from None

    def digest(self) -> bytes:
        """That of the footers, whose sizes and statistics tell most changes; or of small files."""
        identities = [self.footers.identities[shard] for shard in range(len(self.files))]
        digest = hashlib.sha256(b"".join(identity.digest for identity in identities))
        if sum(identity.size for identity in identities) <= _HASHED_WHOLE_BYTES:
            read = self.files.storage.read_whole
            for content in self.each(lambda shard: read(self.files.path(shard))):
                digest.update(content)
        return digest.digest()

    def blocks(self, names: Sequence[str], selection: Array | None) -> Blocks:
        rows = np.array([count for one in self._listed for count in one.rows], np.int64)
        sizes = np.concatenate([self._decoded_bytes(at, names) for at in range(len(self.files))])
        # A block of up to two pieces' size is read at once, and so needs no cursor.
        piece_counts = np.where(sizes > 2 * PIECE_BYTES, sizes // PIECE_BYTES, 1).astype(np.int64)
        piece_rows = np.maximum(ceil_div(rows, piece_counts), 1)
        piece_counts = ceil_div(rows, piece_rows)
        blocks, places = spread(piece_counts)
        block_row_starts = np.append(0, rows.cumsum())
        row_starts = np.append(block_row_starts[blocks] + places * piece_rows[blocks], rows.sum())
        starts = row_starts if selection is None else selection.searchsorted(row_starts)
        first_pieces = np.append(0, piece_counts.cumsum())

        samples = np.diff(starts[first_pieces])
        sample_bytes = sizes / np.maximum(rows, 1)
        total_bytes = float(samples @ sample_bytes)
        keeps_all = total_bytes <= WINDOW_BYTES
        window = int(WINDOW_BYTES * starts[-1] / max(total_bytes, 1))
        dictionary_bytes = max(one.dictionary_bytes for one in self._listed)
        open_block_bytes = _DICTIONARY_COPIES * dictionary_bytes + 2 * PIECE_BYTES
        most_open = _OPEN_BLOCKS_BYTES // open_block_bytes
        if piece_counts.max() <= 1:
            # The window spans many such blocks anyway, and each open one adds two to it.
            most_open = int(WINDOW_BYTES / 4 / max(np.quantile(sizes, 0.9), 1))
        most_open = min(max(most_open, 1), _MOST_OPEN_BLOCKS)
        self.layout = _Layout(first_pieces, row_starts, starts, most_open, keeps_all)
        default_window = None if keeps_all else min(max(window, 1), _MOST_WINDOW_ROWS)
        return Blocks(np.unique(starts[first_pieces]), default_window, most_open)

    def pieces(self, name: str, selection: Array | None, reading: Reading) -> Pieces:
        return _StreamedPieces(self, name, selection, reading)

    def slices(self, block: int, name: str, rows: int) -> Iterator[pa.Array]:
        """One top-level column of a block, `rows` at a time."""
        shard = int(self.first_blocks.searchsorted(block, "right")) - 1
        if shard in self.damaged or name not in self.schemas[shard].names:
            raise ValueError(self.damaged.get(shard) or lacks_column(name))
        group = block - int(self.first_blocks[shard])
        chunks = _chunks(self.footers.metadata(shard).row_group(group))
        own = [chunk for chunk in chunks if _is_within(chunk, name)]
        dictionaries = [chunk.path_in_schema for chunk in own if _is_all_dictionary(chunk)]
        # PyArrow copies a dictionary for each batch. If it is all there is, one batch will do.
        others = (one for one in own if one.path_in_schema not in dictionaries)
        is_light = sum(chunk.total_uncompressed_size for chunk in others) <= PIECE_BYTES
        batch_rows = rows * max(_MOST_DICTIONARY_ROWS // rows, 1) if is_light else rows
        try:
            with self.footers.open(shard, dictionaries) as file:
                for batch in file.iter_batches(batch_rows, [group], [name], use_threads=False):
                    values = batch.column(name)
                    yield from (values.slice(at, rows) for at in range(0, len(values), rows))
        except (OSError, pa.ArrowException) as error:
            if not is_bad_data(error):
                raise
            self.footers.read(shard)  # This raises if the file was replaced.
            raise ValueError(f"column {name!r} is damaged here: {error}") from None


class _Cursor:
    """A place in one column of one block.

    Attributes:
        next_piece: The number of the piece that `slices` gives next.
        error: What ended it early, and so holds for all later pieces.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.slices: Iterator[pa.Array] | None = None
        self.next_piece = 0
        self.error = ""


class _StreamedPieces(Pieces):
    """Keeps the pieces of a window and of the batches in flight, and two for each open block."""

    def __init__(
        self, shards: ParquetShards, name: str, selection: Array | None, reading: Reading
    ) -> None:
        self._shards = shards
        self._layout = layout = shards.layout
        self._name = name
        self._selection = selection
        self._lengths = np.diff(layout.starts)
        window, open_blocks, in_flight = reading
        open_blocks = min(open_blocks, len(layout.first_pieces) - 1)
        two_pieces = 2 * int(np.quantile(self._lengths[self._lengths > 0], 0.9))
        most_samples = window + in_flight + open_blocks * two_pieces
        # A piece that a cursor passes is kept if it lies at most this far before the one asked for.
        self._reach = min(2 * window // open_blocks, window) + in_flight + two_pieces
        if layout.keeps_all:
            most_samples = self._reach = int(layout.starts[-1])
        self._most_cursors = open_blocks + 1
        self._lock = threading.Lock()
        self._kept = LruCache[Piece](most_samples)
        self._cursors = OrderedDict[int, _Cursor]()

    def find(self, indices: Array) -> tuple[Array, Array]:
        numbers = self._layout.starts.searchsorted(indices, "right") - 1
        return numbers, indices - self._layout.starts[numbers]

    def kept(self, number: int) -> Piece | None:
        return self._kept.get(number)

    def _block_of(self, number: int) -> int:
        return int(self._layout.first_pieces.searchsorted(number, "right")) - 1

    def jobs(self, numbers: Sequence[int]) -> Iterator[Sequence[int]]:
        return (list(some) for _, some in itertools.groupby(numbers, self._block_of))

    def load(self, numbers: Sequence[int]) -> list[Piece]:
        block = self._block_of(numbers[0])
        with self._lock:
            cursor = self._cursors.setdefault(block, _Cursor())
            self._cursors.move_to_end(block)
        with cursor.lock:
            try:
                return [self.kept(one) or self._read_up_to(one, block, cursor) for one in numbers]
            finally:
                self._put_back(block, cursor)

    def _put_back(self, block: int, cursor: _Cursor) -> None:
        """Close a cursor that has nothing left to give, and the oldest if too many are open."""
        if cursor.next_piece == self._layout.first_pieces[block + 1]:
            cursor.slices = None
        with self._lock:
            if cursor.slices is None:
                self._cursors.pop(block, None)
            idle = [number for number, one in self._cursors.items() if not one.lock.locked()]
            for oldest in idle[: max(len(idle) + 1 - self._most_cursors, 0)]:
                del self._cursors[oldest]

    def _read_up_to(self, wanted: int, block: int, cursor: _Cursor) -> Piece:
        first_pieces, row_starts, starts, *_ = self._layout
        if cursor.slices is None or cursor.next_piece > wanted:
            first = cursor.next_piece = int(first_pieces[block])
            rows = int(row_starts[first + 1] - row_starts[first])
            cursor.slices = self._shards.slices(block, self._name, rows)
            cursor.error = ""
        while True:
            number = cursor.next_piece
            values = self._next_values(cursor, int(row_starts[number + 1] - row_starts[number]))
            cursor.next_piece += 1
            is_near = starts[wanted] - starts[number + 1] < self._reach
            if self._lengths[number] and is_near:
                piece = Piece(error=cursor.error) if values is None else self._piece(number, values)
                self._kept.put(number, piece, int(self._lengths[number]))
            if number == wanted:
                return piece

    def _next_values(self, cursor: _Cursor, count: int) -> pa.Array | None:
        """None once the cursor has met damage."""
        assert cursor.slices is not None
        try:
            values = None if cursor.error else next(cursor.slices, None)
        except BaseException as error:
            if not is_bad_data(error):
                cursor.slices = None
                raise
            cursor.error = str(error)
            return None
        if values is None or len(values) != count:
            cursor.error = cursor.error or f"column {self._name!r} has fewer rows than it claims"
            return None
        return values

    def _piece(self, number: int, values: pa.Array) -> Piece:
        """The rows that are samples. They are copied, so that the others take no memory."""
        if self._selection is None or self._lengths[number] == len(values):
            return Piece(values)
        rows = self._selection[self._layout.starts[number] : self._layout.starts[number + 1]]
        return Piece(values.take(rows - self._layout.row_starts[number]))
