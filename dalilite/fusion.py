"""Running one operator's kernel right after another's, on a sample that is still in the cache."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from dalilite.batch import Array, Batch, Deferred, Samples
from dalilite.jit import inlined
from dalilite.stage import Stage
from dalilite.work import Call, Steps, Table

HANDOVER = -(1 << 62)
"""In a job, this stands for the address of the running worker's handover area."""

SHORT = 1 << 19
"""A sample of up to this many elements need not be cut into chunks for several threads."""


@inlined
def resolve(address: int, worker: Any) -> int:
    """For kernels: the real address for one that may be counted from `HANDOVER`."""
    return address if address >= 0 else address - HANDOVER + int(worker.handover)


class Streamed(Deferred):
    """Samples that can be made one at a time, in the handover area, for the next kernel."""

    @property
    def addresses(self) -> Array:
        """Where the next kernel finds each sample."""
        return np.full(len(self), HANDOVER)

    @abstractmethod
    def feed(self, *calls: Call, cost: Array, nanoseconds: float) -> Steps[None]:
        """As `run_on`. If the last call is pointed at samples in memory, it must hold those."""


def in_memory(samples: Batch | Streamed) -> Batch | None:
    """What a call that writes `samples` holds.

    Streamed samples have no memory. They refer to their calls, and a cycle would delay recycling.
    """
    return samples if isinstance(samples, Batch) else None


def run_on(source: Batch | Streamed, *calls: Call, cost: Array, nanoseconds: float) -> Steps[None]:
    """Run a `Table`, the `source` field of whose last call points into `source.addresses`."""
    if isinstance(source, Streamed):
        yield from source.feed(*calls, cost=cost, nanoseconds=nanoseconds)
    else:
        yield Table(*calls, cost=cost, nanoseconds=nanoseconds)


class Staged(Streamed):
    """Samples that some calls will write, any `target` of theirs counted from `addresses`.

    Args:
        source: What the calls read. If that is staged too, its calls run first, and its samples
            get a part of the handover area to themselves.

    Attributes:
        calls: What writes the samples. An operator that works in place adds its own.
    """

    def __init__(
        self, stage: Stage, source: Samples, shapes: Array, dtype: np.dtype[Any], layout: str
    ) -> None:
        super().__init__(shapes, dtype, layout)
        self._stage, self._start, self._elements = stage, 0, 0
        self._earlier: list[Call] = []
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
        self.calls: list[Call] = []

    @property
    def addresses(self) -> Array:
        addresses = np.empty(len(self.shapes), np.int64)
        addresses.fill(HANDOVER + self._start)
        return addresses

    def written_by(self, call: Call) -> Self:
        """Add a call."""
        self.calls.append(call)
        return self

    def compute(self) -> Steps[Batch]:
        output = self._stage.allocate(self.shapes, self.dtype, self.layout)
        moves = output.addresses - (HANDOVER + self._start)
        calls = self._earlier.copy()
        for call in self.calls:
            if "target" in (call.jobs.dtype.names or ()):
                call.jobs["target"] += moves
                call = call.holding(output)
            calls.append(call)
        nanoseconds = 0.1 * (self._elements + self.total * len(self.calls))
        handover = self._earlier_handover
        yield Table(*calls, cost=self.sizes, nanoseconds=nanoseconds, handover=handover)
        return output

    def feed(self, *calls: Call, cost: Array, nanoseconds: float) -> Steps[None]:
        nanoseconds += 0.05 * (self._elements + self.total)
        every = *self._earlier, *self.calls, *calls
        yield Table(*every, cost=cost, nanoseconds=nanoseconds, handover=self._handover)
