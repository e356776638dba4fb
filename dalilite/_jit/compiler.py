"""The decorators for kernels. Nothing is compiled until a pool kernel is first needed."""

import ctypes
import functools
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.fragments import StaticType
from dalilite._jit.linker import machine_code
from dalilite._jit.numba_internals import (
    COMPILER_LOCK,
    ONLY_FOR_KERNELS,
    OPTIONS,
    JobType,
    NumbaSignature,
)

THREAD_STATE = np.dtype(
    [
        ("scratch", "i8"),
        ("capacity", "i8"),
        ("row", "i8"),
        ("interrupted", "i8", (1,)),
        ("buffers", "i8"),
        ("buffer_count", "i8"),
        ("suspended", "i8"),
        ("share", "i8"),
    ]
)
"""What a pool kernel knows of the thread that runs it.

* `scratch` is the address of the kernel's own working memory, which has `capacity` bytes.
* `row` is the number of the job that the thread is running.
* `interrupted` is set by another thread, to ask this one to stop after its current job.
* `buffers` is the address of its `buffer_count` buffers for the samples inside a row program.
* `suspended` says that a row program has left the thread's `row` half done, to call Python.
* `share` says which part of evenly divided work the thread starts on.
"""

ADDRESS = np.dtype(np.int64, metadata={"is_address": True})
"""The type of a job's field that points into memory, which the job's `KernelCall` must hold."""


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function that pool kernels, row steps and other kernels call."""
    return numba.njit(**OPTIONS, **ONLY_FOR_KERNELS)(function)


def inlined(function: Callable[..., Any], suffix: object = "") -> Callable[..., Any]:
    """Declare a kernel that must be merged into its caller's loop.

    Machine code is found by its function's name. So closures of one function, which share that
    name, must each have their own `suffix`.
    """
    function.__qualname__ += str(suffix)
    return numba.njit(forceinline=True, **OPTIONS, **ONLY_FOR_KERNELS)(function)


class PoolKernel:
    """A kernel ``(job, thread, variant) -> status`` that does one job. Status 0 means done.

    `job` is a record of `fields`, and `thread` one of `THREAD_STATE`. `variant` is a named tuple of
    compile-time constants, such as dtypes, and each distinct variant is compiled separately.

    Attributes:
        fields: The dtype of a job.
        address_fields: The names of the fields that were declared as `ADDRESS`.
    """

    def __init__(self, function: Callable[..., int], fields: np.dtype[Any]) -> None:
        self.function = function
        self.fields = fields
        self.address_fields = [name for name in fields.names or () if fields[name].metadata]
        self._array_fields = {name for name in fields.names or () if fields[name].shape}
        self._addresses: dict[Hashable, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Addresses mean nothing in another process, and must not enter a fingerprint.
        return vars(self) | {"_addresses": {}}

    def jobs(self, count: int, /, **columns: Any) -> NDArray[Any]:
        """An array of `count` jobs, with the values of each named field.

        The values of an array field may be shorter than the field. All that is not given is zero.
        """
        jobs = np.zeros(count, self.fields)
        for name, values in columns.items():
            if name in self._array_fields:
                jobs[name][:, : np.shape(values)[-1]] = values
            else:
                jobs[name] = values
        return jobs

    def address(self, variant: Hashable = None) -> int:
        """The machine code for `variant`, compiled or read from the cache on first use."""
        if variant not in self._addresses:
            name = fingerprint(self, variant)
            with COMPILER_LOCK:
                self._addresses[variant] = machine_code(
                    name, lambda: (self.function, self._signature(variant))
                )
        return self._addresses[variant]

    def _signature(self, variant: Hashable) -> NumbaSignature:
        return numba.int64(
            JobType(self.fields), numba.from_dtype(THREAD_STATE), StaticType(variant)
        )


@functools.cache
def native(kernel: PoolKernel, releases_gil: bool = True) -> Callable[[int, int, int], int]:
    """Let Python call a pool kernel that has no variant.

    The arguments are the address of a job, the address of a `THREAD_STATE` record, and 0.
    """
    prototype = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE
    return prototype(ctypes.c_int64, *[ctypes.c_int64] * 3)(kernel.address())


def pool_kernel(
    *common: tuple[Any, ...], **fields: DTypeLike
) -> Callable[[Callable[..., int]], PoolKernel]:
    """Declare a `PoolKernel`, with the name and dtype of each field of its jobs.

    `common` fields, which several kernels share, are given as NumPy lists them.
    """
    return lambda function: PoolKernel(function, np.dtype([*common, *fields.items()], align=True))
