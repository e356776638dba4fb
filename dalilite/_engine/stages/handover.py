"""The handover area, where one kernel leaves a sample for the next."""

from abc import abstractmethod
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.deferred import Deferred
from dalilite._jit import inlined

HANDOVER = -(1 << 62)
"""In a job, this stands for the address of the running thread's handover area."""


@inlined
def resolve(address: int, thread: Any) -> int:
    """For kernels: the real address for one that may be counted from `HANDOVER`."""
    return address if address >= 0 else address - HANDOVER + int(thread.handover)


class Streamed(Deferred):
    """Samples that can be made one at a time, in the handover area, for the next kernel."""

    @property
    def addresses(self) -> Array:
        """Where the next kernel finds each sample."""
        return np.full(len(self), HANDOVER)

    @abstractmethod
    def feed(self, *calls: KernelCall, cost: Array, nanoseconds: float) -> SetUp[None]:
        """As `run_on`. If the last call is pointed at samples in memory, it must hold those."""


def in_memory(samples: Batch | Streamed) -> Batch | None:
    """What a call that writes `samples` holds.

    Streamed samples have no memory. They refer to their calls, and a cycle would delay recycling.
    """
    return samples if isinstance(samples, Batch) else None
