"""A kernel's work on a whole batch, planned once for each shape."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT, address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, in_sequence
from dalilite._engine.stages.context import Resources
from dalilite._jit import PoolKernel

Fields = dict[str, Any]
"""Values for some of a job's fields, by name. An array stands for its address."""


class Launch:
    """A kernel with its grid of jobs, as on a GPU.

    All jobs share one record. Each finds its own number in `thread.row`.

    Args:
        jobs: How many there are.
        nanoseconds: A rough guess at the time for all jobs on one thread.
        scratch: The bytes of each area that a job takes from its thread's scratch.
        fields: The part of the record that depends only on the shape.
    """

    def __init__(
        self,
        kernel: PoolKernel,
        variant: Hashable,
        *,
        jobs: int,
        nanoseconds: float,
        scratch: Sequence[int] = (),
        **fields: Any,
    ) -> None:
        record = np.zeros(1, kernel.fields)
        for name, value in fields.items():
            record[name] = address_of(value) if isinstance(value, np.ndarray) else value
        self.kernel = kernel
        self.scratch = sum(size + ALIGNMENT for size in scratch)
        self._variant = variant
        self._record = record.tobytes()
        self._address_words = {
            name: record.dtype.fields[name][1] // 8 for name in kernel.address_fields
        }
        self._tables = [value for value in fields.values() if isinstance(value, np.ndarray)]
        self._priorities = in_sequence(jobs)
        self._nanoseconds = nanoseconds

    def field(self, name: str) -> Any:
        """What the record holds in a field that depends only on the shape."""
        return np.frombuffer(self._record, self.kernel.fields)[0][name]

    def kernel_address(self) -> int:
        """Where the kernel's machine code is."""
        return self.kernel.address(self._variant)

    def call(self, **fields: Array | float | None) -> KernelCall:
        """The kernel, with its record for some arrays. A field that is None stays 0."""
        record = bytearray(self._record)
        job = np.frombuffer(record, self.kernel.fields)
        words = memoryview(record).cast("q")  # Much the fastest way to write an address.
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                words[self._address_words[name]] = address_of(value)
            elif value:
                job[name] = value
        holds = *self._tables, *fields.values()
        return KernelCall(self.kernel, job, self._variant, self.scratch, holds)

    def work(self, call: KernelCall) -> KernelWork:
        """All jobs of a `call`."""
        return KernelWork(
            call, cost=self._priorities, nanoseconds=self._nanoseconds, are_alike=True
        )

    def on(self, **fields: Array | float | None) -> KernelWork:
        """The work on some arrays. A field that is None stays 0."""
        return self.work(self.call(**fields))


def allocate(resources: Resources, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An uninitialized, aligned array from recycled memory."""
    return np.ndarray(shape, dtype, resources.memory.take(math.prod(shape) * dtype.itemsize))
