"""Running one operator's kernel right after another's, on a sample that is still in the cache."""

from typing import Any, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.handover import HANDOVER, Streamed

SHORT = 1 << 19
"""A sample of up to this many elements need not be cut into chunks for several threads."""


def run_on(
    source: Batch | Streamed, *calls: KernelCall, cost: Array, nanoseconds: float
) -> SetUp[None]:
    """Run a `KernelWork`, the `source` field of whose last call points into `source.addresses`."""
    if isinstance(source, Streamed):
        yield from source.feed(*calls, cost=cost, nanoseconds=nanoseconds)
    else:
        yield KernelWork(*calls, cost=cost, nanoseconds=nanoseconds)


class Staged(Streamed):
    """Samples that some calls will write, any `target` of theirs counted from `addresses`.

    Args:
        source: What the calls read. If that is staged too, its calls run first, and its samples
            get a part of the handover area to themselves.

    Attributes:
        calls: What writes the samples. An operator that works in place adds its own.
    """

    def __init__(
        self,
        context: OpContext,
        source: BatchSpec,
        shapes: Array,
        dtype: np.dtype[Any],
        layout: str,
    ) -> None:
        super().__init__(shapes, dtype, layout)
        self._context, self._start, self._elements = context, 0, 0
        self._earlier: list[KernelCall] = []
        self._earlier_handover: int = 0
        size = (self.largest * dtype.itemsize + 63) & -64
        if isinstance(source, Staged):
            self._earlier = source._earlier + source.calls
            self._earlier_handover = source._handover
            self._elements = source._elements + source.total
            # Only the source is still needed, so a long chain reuses the room before it.
            self._start = 0 if size <= source._start else source._end
        self._end: int = self._start + size
        self._handover: int = max(self._earlier_handover, self._end)
        self.calls: list[KernelCall] = []

    @property
    def addresses(self) -> Array:
        addresses = np.empty(len(self.shapes), np.int64)
        addresses.fill(HANDOVER + self._start)
        return addresses

    def written_by(self, call: KernelCall) -> Self:
        """Add a call."""
        self.calls.append(call)
        return self

    def compute(self) -> SetUp[Batch]:
        output = self._context.allocate(self.shapes, self.dtype, self.layout)
        moves = output.addresses - (HANDOVER + self._start)
        calls = self._earlier.copy()
        for call in self.calls:
            if "target" in (call.jobs.dtype.names or ()):
                call.jobs["target"] += moves
                call = call.holding(output)
            calls.append(call)
        nanoseconds = 0.1 * (self._elements + self.total * len(self.calls))
        handover = self._earlier_handover
        yield KernelWork(*calls, cost=self.sizes, nanoseconds=nanoseconds, handover=handover)
        return output

    def feed(self, *calls: KernelCall, cost: Array, nanoseconds: float) -> SetUp[None]:
        nanoseconds += 0.05 * (self._elements + self.total)
        every = *self._earlier, *self.calls, *calls
        yield KernelWork(*every, cost=cost, nanoseconds=nanoseconds, handover=self._handover)
