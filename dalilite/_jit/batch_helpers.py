"""Compiled functions that Python calls on whole-batch arrays.

A NumPy call on a batch's shapes costs a microsecond or two, with the GIL held, and placing a
window takes dozens. With small samples that would outweigh the kernels, so busy set-ups do their
arithmetic in one batch helper.
"""

import functools
import typing
from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from dalilite._jit import cache
from dalilite._jit.fingerprint import fingerprint
from dalilite._jit.linker import announce_compiling, cache_key
from dalilite._jit.numba_internals import (
    COMPILER_LOCK,
    OPTIONS,
    Dispatcher,
    NumbaType,
    add_serialized_overload,
    serialize_overload,
)

P = ParamSpec("P")
R = TypeVar("R")

Ints = Annotated[NDArray[Any], np.int64, 1]
IntTable = Annotated[NDArray[Any], np.int64, 2]
Reals = Annotated[NDArray[Any], np.float32, 1]
Flags = Annotated[NDArray[Any], np.bool_, 1]


def _numba_type(annotation: Any) -> NumbaType:
    if typing.get_origin(annotation) is Annotated:
        dtype, ndim = annotation.__metadata__
        return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "A")
    return numba.from_dtype(np.dtype(annotation))


def _compile(function: Callable[..., Any]) -> Dispatcher:
    hints = typing.get_type_hints(function, include_extras=True)
    signature = tuple(_numba_type(kind) for name, kind in hints.items() if name != "return")
    dispatcher = numba.njit(boundscheck=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    key = cache_key(fingerprint(function))
    if cached := cache.load(key):
        add_serialized_overload(dispatcher, cached)
    else:
        announce_compiling()
        dispatcher.compile(signature)
        cache.save(key, serialize_overload(dispatcher, signature))
    dispatcher.disable_compile()
    return dispatcher


def batch_helper(function: Callable[P, R]) -> Callable[P, R]:
    """Declare a function that is compiled, on first use, for the types in its annotations.

    An array is annotated with its dtype and number of axes, and may have any strides. Indexing is
    checked. The function cannot allocate, so its caller passes in the arrays for its results.
    """
    compiled: list[Callable[P, R]] = []

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if not compiled:
            with COMPILER_LOCK:
                if not compiled:  # Another thread may have compiled it meanwhile.
                    compiled.append(_compile(function))
        return compiled[0](*arguments, **keywords)

    return call
