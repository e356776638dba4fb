"""The files that a table is made of, whatever their format."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dalilite._engine.batches.arrays import Array

from ..io.file_list import FileList
from .pieces import Piece, Pieces, ResidentPieces

T = TypeVar("T")


class Blocks(NamedTuple):
    """How to shuffle a table that is read in blocks. The fields are those of `Dataset`."""

    block_starts: Array
    default_window: int | None
    most_open_blocks: int


class Reading(NamedTuple):
    """How far from ascending order the samples are asked for.

    Attributes:
        window: Among how many the order is random; 0 if it is not.
        open_blocks: How many blocks are read side by side.
        in_flight: How many are in the batches that are computed at once, and so in any order.
    """

    window: int
    open_blocks: int
    in_flight: int


class Shards(ABC):
    """Rows in shards, numbered from the first shard's first on.

    Attributes:
        files: Where the shards are; None for a table that the user gave in memory.
        schemas: Each shard's columns and their types.
        starts: Each shard's first row, and then the number of all rows.
        order: The rows that are samples, in their order, if the source itself chooses some.
        damaged: Why a shard cannot be read, by its number. It stands as one row, a bad sample.
        unreadable: Why a column cannot be read, by its name.
    """

    files: FileList | None
    schemas: Sequence[pa.Schema]
    starts: Array
    order: Array | None = None
    damaged: Mapping[int, str] = {}
    unreadable: Mapping[str, str] = {}

    def name(self, shard: int) -> str:
        """What errors call a shard."""
        return "the table" if self.files is None else self.files.name(shard)

    def first_sound(self) -> int:
        """The first shard that is not `damaged`. Raises if all are."""
        for shard in range(len(self.schemas)):
            if shard not in self.damaged:
                return shard
        raise ValueError(f"cannot read {self.name(0)}: {self.damaged[0]}")

    def line(self, shard: int, row: int) -> int | None:
        """The line of a text file on which one of its rows starts."""
        return None

    def each(self, function: Callable[[int], T]) -> Iterator[T]:
        """A function's result for each shard, in order."""
        return map(function, range(len(self.schemas)))

    @abstractmethod
    def scan(self, shard: int, names: list[str]) -> Iterator[pa.Table]:
        """All rows of some columns that a shard has, in parts of bounded size."""

    def chunks(self, shard: int, name: str) -> Iterator[pa.Array]:
        """All rows of a column that a shard has, as `pieces` gives them."""
        return (chunk for table in self.scan(shard, [name]) for chunk in table[name].chunks)

    @abstractmethod
    def digest(self) -> bytes | None:
        """What changes with the files, and not with their place; None if there are no files."""

    def keep_as_typed(self, names: Sequence[str]) -> None:  # noqa: B027
        """Have `pieces` give these columns of a text file as text, even if they hold numbers."""

    def blocks(self, names: Sequence[str], selection: Array | None) -> Blocks | None:
        """Plan the reading of some columns. None if rows are as cheap in any order."""
        return None

    @abstractmethod
    def pieces(self, name: str, selection: Array | None, reading: Reading) -> Pieces:
        """A top-level column, after `blocks`.

        Args:
            selection: Each sample's row, unless all rows are samples.
        """


class Loaded(NamedTuple):
    """One shard in memory.

    Attributes:
        content: Its file's digest.
        lines: In a text file, the line of each row.
    """

    table: pa.Table
    content: bytes | None = None
    lines: Array | None = None


class ResidentShards(Shards):
    """Shards that are in memory, or mapped into it.

    Args:
        as_typed: For CSV, each shard with all its cells still text.
    """

    def __init__(
        self,
        files: FileList | None,
        shards: Sequence[Loaded],
        as_typed: Sequence[pa.Table] | None = None,
    ) -> None:
        self.files = files
        self._shards = shards
        self._as_typed = as_typed
        self._tables = [shard.table for shard in shards]
        self.schemas = [table.schema for table in self._tables]
        self.starts = np.cumsum([0, *map(len, self._tables)])

    def line(self, shard: int, row: int) -> int | None:
        lines = self._shards[shard].lines
        return None if lines is None else int(lines[row])

    def scan(self, shard: int, names: list[str]) -> Iterator[pa.Table]:
        yield self._shards[shard].table.select(names)

    def chunks(self, shard: int, name: str) -> Iterator[pa.Array]:
        return iter(self._tables[shard][name].chunks)

    def digest(self) -> bytes | None:
        digests = [shard.content for shard in self._shards if shard.content]
        return hashlib.sha256(b"".join(digests)).digest() if digests else None

    def keep_as_typed(self, names: Sequence[str]) -> None:
        if self._as_typed is None:
            return
        for shard, text in enumerate(self._as_typed):
            table = self._tables[shard]
            for name in set(names) & set(table.column_names):
                table = table.set_column(table.schema.get_field_index(name), name, text[name])
            self._tables[shard] = table
        self.schemas = [table.schema for table in self._tables]
        self.unreadable = {name: why for name, why in self.unreadable.items() if name not in names}
        self._as_typed = None

    def pieces(self, name: str, selection: Array | None, reading: Reading) -> Pieces:
        pieces: list[Piece] = []
        lengths: list[int] = []
        for table in self._tables:
            if name in table.column_names:
                pieces += map(Piece, table[name].chunks)
                lengths += map(len, table[name].chunks)
            else:
                pieces.append(Piece(error=lacks_column(name)))
                lengths.append(len(table))
        return ResidentPieces(pieces, lengths, selection)


def lacks_column(name: str) -> str:
    """The error of a row whose shard does not have a column."""
    return f"this file has no column {name!r}"
