"""A top-level column in pieces, each a run of rows that is decoded, kept and dropped as one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dalilite._engine.batches.arrays import Array

from .cells import Cells
from .columns import Column


@dataclass
class Piece:
    """Some rows' values, or else why they cannot be read.

    Attributes:
        cells: Those of the columns within `values` that have been asked for, or why one has
            none. Two threads that race only compute the same ones twice.
    """

    values: pa.Array | None = None
    error: str = ""
    cells: dict[Column, Cells | str] = field(default_factory=dict)


class Pieces(ABC):
    """The numbered pieces of one top-level column. Any thread may call any method."""

    @abstractmethod
    def find(self, indices: Array) -> tuple[Array, Array]:
        """For each of the dataset's samples, the number of its piece and its row in that."""

    @abstractmethod
    def kept(self, number: int) -> Piece | None:
        """A piece, if it is in memory."""

    @abstractmethod
    def load(self, numbers: Sequence[int]) -> list[Piece]:
        """Some pieces that `jobs` has put together. It raises only what no file is to blame for."""

    def jobs(self, numbers: Sequence[int]) -> Iterator[Sequence[int]]:
        """Ascending pieces, in the groups that one thread should load together."""
        yield numbers


class ResidentPieces(Pieces):
    """The chunks of a column that is all in memory.

    Args:
        selection: Each sample's row, unless all rows are samples, in their order.
    """

    def __init__(self, pieces: list[Piece], lengths: list[int], selection: Array | None) -> None:
        self._pieces = pieces
        self._starts = np.cumsum([0, *lengths])
        self._selection = selection

    def find(self, indices: Array) -> tuple[Array, Array]:
        rows = indices if self._selection is None else self._selection[indices]
        numbers = self._starts.searchsorted(rows, "right") - 1
        return numbers, rows - self._starts[numbers]

    def kept(self, number: int) -> Piece:
        return self._pieces[number]

    def load(self, numbers: Sequence[int]) -> list[Piece]:
        return [self._pieces[number] for number in numbers]
