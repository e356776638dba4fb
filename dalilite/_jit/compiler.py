"""The JIT decorators. Nothing is compiled until an entry is first needed."""

import ctypes
import functools
import os
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import DTypeLike, NDArray

from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.fragments import JobType, StaticType
from dalilite._jit.linker import OPTIONS, machine_code

THREAD_STATE = np.dtype(
    [
        ("scratch", "i8"),
        ("handover", "i8"),
        ("capacity", "i8"),
        ("row", "i8"),
        ("interrupted", "i8", (1,)),
    ]
)
"""What an entry knows of the thread that runs it.

`scratch` is the address of the entry's own working memory. `handover` is the address of memory
that lasts from one entry to the next, where several run in a row on one sample. Both lie in one
block of `capacity` bytes, which starts at `handover`. `row` is the number of the table's row.
"""

ADDRESS = np.dtype(np.int64, metadata={"is_address": True})
"""The type of a job's field that points into memory, which the job's `work.Call` must hold."""

_HELPER = {**OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A child that inherited this lock from a compiling thread could never compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.__init__,
    )


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function that entries and other kernels call."""
    return numba.njit(**_HELPER)(function)


def inlined(function: Callable[..., Any], suffix: object = "") -> Callable[..., Any]:
    """Declare a kernel that must be merged into its caller's loop.

    Closures of one function must each name their `suffix`, since machine code is found by name.
    """
    function.__qualname__ += str(suffix)
    return numba.njit(forceinline=True, **_HELPER)(function)


class PoolKernel:
    """A kernel ``(job, worker, form) -> status`` that handles one row of a job table.

    `job` is a record of this entry's fields, and `worker` one of `THREAD_STATE`. `variant` is a
    named tuple of compile-time constants, such as dtypes: each distinct form is compiled
    separately. Status 0 means done.

    Attributes:
        address_fields: The names of the fields that were declared as `ADDRESS`.
    """

    def __init__(self, function: Callable[..., int], fields: np.dtype[Any]) -> None:
        self.function, self.fields = function, fields
        self._arrays = {name for name in fields.names or () if fields[name].shape}
        self.address_fields = [name for name in fields.names or () if fields[name].metadata]
        self._addresses: dict[Hashable, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Addresses mean nothing in another process, and must not enter a fingerprint.
        return vars(self) | {"_addresses": {}}

    def jobs(self, count: int, /, **columns: Any) -> NDArray[Any]:
        """A table of `count` jobs. Array fields take shorter rows; what is not given is zero."""
        table = np.zeros(count, self.fields)
        for name, values in columns.items():
            if name in self._arrays:
                table[name][:, : np.shape(values)[-1]] = values
            else:
                table[name] = values
        return table

    def address(self, variant: Hashable = None) -> int:
        """The machine code for `variant`, compiled or read from the cache on first use."""
        if variant not in self._addresses:
            name = fingerprint(self, variant)
            with global_compiler_lock:
                self._addresses[variant] = machine_code(
                    name, lambda: (self.function, self._signature(variant))
                )
        return self._addresses[variant]

    def _signature(self, variant: Hashable) -> Any:
        return numba.int64(
            JobType(self.fields), numba.from_dtype(THREAD_STATE), StaticType(variant)
        )


@functools.cache
def native(kernel: PoolKernel, releases_gil: bool = True) -> Callable[[int, int, int], int]:
    """Let Python call an entry without a form, on the addresses of a job and a worker, and 0."""
    prototype = ctypes.CFUNCTYPE if releases_gil else ctypes.PYFUNCTYPE
    return prototype(ctypes.c_int64, *[ctypes.c_int64] * 3)(kernel.address())


def pool_kernel(
    *common: tuple[Any, ...], **fields: DTypeLike
) -> Callable[[Callable[..., int]], PoolKernel]:
    """Declare an `PoolKernel`, with the name and dtype of each field of its jobs.

    `common` fields, which several entries share, are given as NumPy lists them.
    """
    return lambda function: PoolKernel(function, np.dtype([*common, *fields.items()], align=True))
