"""A compiled kernel, together with its jobs."""

from collections.abc import Hashable
from typing import NamedTuple

from dalilite._engine.batches.arrays import Array
from dalilite._jit import PoolKernel


class KernelCall(NamedTuple):
    """A compiled kernel, and what it runs on.

    Attributes:
        jobs: One for each row, or a single one that all rows share.
        scratch: The most bytes of scratch that any job needs.
        holds: The arrays and batches that the jobs point into. Jobs have bare addresses, and this
            is all that keeps their memory alive.
    """

    kernel: PoolKernel
    jobs: Array
    variant: Hashable = None
    scratch: int = 0
    holds: tuple[object, ...] = ()

    @property
    def job_stride(self) -> int:
        """The bytes from one row's job to the next row's."""
        return self.jobs.strides[0] if len(self.jobs) > 1 else 0

    def holding(self, *memory: object) -> "KernelCall":
        """The same call, for jobs that were pointed into further arrays or batches."""
        return KernelCall(self.kernel, self.jobs, self.variant, self.scratch, self.holds + memory)
