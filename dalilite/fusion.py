"""Running one operator's kernel right after another's, on a sample that is still in the cache."""

from abc import abstractmethod
from typing import Any

import numpy as np

from dalilite.batch import Array, Batch, Deferred
from dalilite.jit import inlined
from dalilite.stage import Stage
from dalilite.work import Call, Steps, Table

HANDOVER = -(1 << 62)
"""In a job, this stands for the address of the running worker's handover area."""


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
        """As `run_on`."""


def run_on(source: Batch | Streamed, *calls: Call, cost: Array, nanoseconds: float) -> Steps[None]:
    """Run a `Table`, the `source` field of whose last call points into `source.addresses`."""
    if isinstance(source, Streamed):
        yield from source.feed(*calls, cost=cost, nanoseconds=nanoseconds)
    else:
        yield Table(*calls, cost=cost, nanoseconds=nanoseconds)


class Staged(Streamed):
    """Samples that some calls will write, each call's `target` counted from `HANDOVER`.

    Attributes:
        calls: What writes them. An operator that works in place adds its own.
        needs: Whatever holds memory that the calls read.
    """

    def __init__(self, stage: Stage, shapes: Array, dtype: np.dtype[Any], layout: str) -> None:
        super().__init__(shapes, dtype, layout)
        self._stage = stage
        self.calls: list[Call] = []
        self.needs: list[object] = []

    def compute(self) -> Steps[Batch]:
        output = self._stage.allocate(self.shapes, self.dtype, self.layout)
        for call in self.calls:
            call.jobs["target"] += output.addresses - HANDOVER
        yield Table(*self.calls, cost=output.sizes, nanoseconds=0.1 * output.total)
        return output

    def feed(self, *calls: Call, cost: Array, nanoseconds: float) -> Steps[None]:
        yield Table(
            *self.calls,
            *calls,
            cost=cost,
            nanoseconds=nanoseconds + 0.05 * self.total,
            handover=self.largest * self.dtype.itemsize,
        )
