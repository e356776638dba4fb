"""What a row set-up works on: cells of the frame, and samples that are known only by their type."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import PoolKernel

Extents = tuple[int | None, ...]
"""A shape as far as it is the same in every row; None for an axis that may vary."""


@dataclass(eq=False, slots=True)
class Timing:
    """In which pass some memory is used. It decides the pass of each instruction that uses it.

    Attributes:
        is_late: Whether a late instruction writes it, so that no early one may read it.
        is_read_late: Whether a late instruction reads it, so that no early one may overwrite it.
    """

    is_late: bool = False
    is_read_late: bool = False


@dataclass(eq=False, slots=True)
class Cells:
    """A number, a record or an array of either, at the same place in every row's frame.

    Attributes:
        offset: In bytes, from the frame's start.
        count: The length of an array; None for a single number or record.
        known: The values, if they are constant.
    """

    offset: int
    dtype: np.dtype[Any]
    count: int | None
    timing: Timing
    known: Array | None = None

    def __len__(self) -> int:
        return 1 if self.count is None else self.count

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> Cells:
        """One element, or a run of them."""
        known = None if self.known is None else self.known.reshape(-1)[index]
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            assert chosen.step == 1
            first, count = chosen.start, len(chosen)
        else:
            first, count = chosen, None
        offset = self.offset + first * self.dtype.itemsize
        return Cells(offset, self.dtype, count, self.timing, known)

    def field(self, name: str) -> Cells:
        """One field of a record."""
        assert self.dtype.fields is not None
        dtype, offset = self.dtype.fields[name][:2]
        count = math.prod(dtype.shape) if dtype.shape else None
        return Cells(self.offset + offset, dtype.base, count, self.timing)

    def as_bytes(self) -> Cells:
        """The same memory, as an array of uint8."""
        return Cells(self.offset, np.dtype(np.uint8), len(self) * self.dtype.itemsize, self.timing)

    @property
    def span(self) -> slice:
        """Its bytes in a frame."""
        return slice(self.offset, self.offset + len(self) * self.dtype.itemsize)

    def view(self, frames: Array) -> Array:
        """The values in one frame, or in a table of frames, given as uint8."""
        values = frames[..., self.span].view(self.dtype)
        return values[..., 0] if self.count is None else values


@dataclass(eq=False, slots=True, kw_only=True)
class Job(Cells):
    """The record that a kernel takes."""

    kernel: PoolKernel


@dataclass(eq=False)
class Storage:
    """The memory of a sample, and of any that has the same elements in another shape.

    Attributes:
        address: Where the row's sample starts.
        content: In which pass the elements are written and read.
        inline: For a small sample of a fixed size, its elements, which lie in the frame.
        guard: For memory that the program allocates, the rows that need it; otherwise None.
        is_allocated: Whether its ALLOCATE instruction has been emitted.
        is_shared: Whether more than one operator reads it, so that none may overwrite it.
        bases: For a view, the storages that it may point into.
        batch_total: The cell for the elements of its whole output batch, if a set-up asked for it.
        last_use: The number of the last late instruction that reads or writes it.
    """

    address: Cells
    content: Timing
    inline: Cells | None = None
    guard: Cells | None = None
    is_allocated: bool = False
    is_shared: bool = False
    bases: list[Storage] = field(default_factory=list)
    batch_total: Cells | None = None
    last_use: int = 0

    def owners(self) -> list[Storage]:
        """The storages that own its memory: a view's bases, or else itself."""
        return self.bases or [self]


class SampleSpec:
    """What is known of one sample in every row.

    Attributes:
        extents: Its shape, as far as that is constant.
        shape: Its shape, as int64 cells.
    """

    def __init__(self, dtype: np.dtype[Any], extents: Extents, layout: str, shape: Cells) -> None:
        if layout and len(layout) != len(extents):
            raise ValueError(f"layout {layout!r} does not fit samples of {len(extents)} axes")
        self.dtype = dtype
        self.extents = extents
        self.layout = layout
        self.shape = shape
        self.ndim = len(extents)

    @property
    def fixed_size(self) -> int | None:
        """The number of elements, if that is constant."""
        known = [extent for extent in self.extents if extent is not None]
        return math.prod(known) if len(known) == self.ndim else None


class Slot(SampleSpec):
    """A sample in memory, C-contiguous.

    Attributes:
        known: Its values, if they are constant.
    """

    known: Array | None = None

    def __init__(
        self, dtype: np.dtype[Any], extents: Extents, layout: str, shape: Cells, storage: Storage
    ) -> None:
        super().__init__(dtype, extents, layout, shape)
        self.storage = storage

    def with_layout(self, layout: str) -> Slot:
        """The same sample, with other letters for its axes."""
        slot = Slot(self.dtype, self.extents, layout, self.shape, self.storage)
        slot.known = self.known
        return slot
