"""The JIT decorators. Nothing is compiled until an entry is first needed."""

import functools
import os
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numpy.typing import DTypeLike, NDArray

from dalilite.jit import cache
from dalilite.jit.fragments import StaticType

_FEATURES = numba.config.CPU_FEATURES
LANES = 16 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 8
"""How many float32 values a kernel should work on at once."""

WORKER = np.dtype([("scratch", "i8"), ("handover", "i8"), ("interrupted", "i8", (1,))])
"""What an entry knows of the thread that runs it.

`scratch` is the address of the entry's own working memory. `handover` is the address of memory
that lasts from one entry to the next, where several run in a row on one sample.
"""

# Compiled code never allocates, and Python never calls a kernel directly.
OPTIONS = {"error_model": "numpy", "_nrt": False}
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


def inlined(function: Callable[..., Any], variant: object = "") -> Callable[..., Any]:
    """Declare a kernel that must be merged into its caller's loop.

    Closures of one function must each name their `variant`, since machine code is found by name.
    """
    function.__qualname__ += str(variant)
    return numba.njit(forceinline=True, **_HELPER)(function)


@functools.cache
def announce() -> None:
    """Tell a person at a terminal, once, why nothing happens for a few seconds."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"dalilite: compiling kernels, once, into {cache.folder()} ...", file=sys.stderr)


def cache_key(function: Callable[..., Any], form: Hashable = None) -> Hashable:
    """What a function's machine code depends on, besides the source code: above all the CPU."""
    target = cpu_target.target_context.codegen().magic_tuple()
    return function.__module__, function.__qualname__, form, target


class Entry:
    """A kernel ``(job, worker, form) -> status`` that handles one row of a job table.

    `job` is a record of this entry's fields, and `worker` one of `WORKER`. `form` is a named
    tuple of compile-time constants, such as dtypes: each distinct form is compiled separately.
    Status 0 means done.
    """

    def __init__(self, function: Callable[..., int], fields: np.dtype[Any]) -> None:
        self.function, self.fields = function, fields
        self._arrays = {name for name in fields.names or () if fields[name].shape}
        self._loaded: dict[Hashable, tuple[int, object]] = {}

    def jobs(self, count: int, /, **columns: Any) -> NDArray[Any]:
        """A table of `count` jobs. Array fields take shorter rows; what is not given is zero."""
        table = np.zeros(count, self.fields)
        for name, values in columns.items():
            if name in self._arrays:
                table[name][:, : np.shape(values)[-1]] = values
            else:
                table[name] = values
        return table

    def address(self, form: Hashable = None) -> int:
        """The machine code for `form`, compiled or read from the cache on first use."""
        if form not in self._loaded:
            with global_compiler_lock:
                if form not in self._loaded:
                    symbol, library = self._load(form)
                    self._loaded[form] = library.get_pointer_to_function(symbol), library
        return self._loaded[form][0]

    def _load(self, form: Hashable) -> tuple[str, Any]:
        function, codegen = self.function, cpu_target.target_context.codegen()
        key = cache_key(function, form)
        if cached := cache.load(key):
            return cached[0], codegen.unserialize_library(cached[1])
        announce()
        records = numba.from_dtype(self.fields), numba.from_dtype(WORKER)
        compiled = numba.cfunc(numba.int64(*records, StaticType(form)), **OPTIONS)(function)
        library = compiled._library
        cache.save(key, (compiled.native_name, library.serialize_using_object_code()))
        return compiled.native_name, library


def entry(**fields: DTypeLike) -> Callable[[Callable[..., int]], Entry]:
    """Declare an `Entry`, with the name and dtype of each field of its jobs."""
    return lambda function: Entry(function, np.dtype(list(fields.items()), align=True))
