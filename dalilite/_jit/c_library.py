"""Calling the C library of any platform from kernels, without the GIL."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding

from dalilite._jit.fragments import fragment
from dalilite._jit.values import Value, call, llvm_type

IS_WINDOWS = os.name == "nt"

C_INT = np.dtype(np.int32)
C_INT64 = np.dtype(np.int64)
C_POINTER = np.dtype(np.int64)
"""A pointer is passed as its address."""


def c_function(
    name: str,
    windows_name: str,
    result: np.dtype[Any],
    *parameters: np.dtype[Any],
    windows_library: str = "ucrtbase",
) -> Callable[..., Any]:
    """Make a fragment that calls a function of the C library, and gives its result as int64."""
    library = ctypes.CDLL(windows_library if IS_WINDOWS else None)
    function = getattr(library, windows_name if IS_WINDOWS else name)
    # Code calls a symbol, not an address, so that it stays valid in the compile cache.
    symbol = f"dalilite_{name}"
    binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)

    @fragment
    def invoke(*arguments: Value) -> Value:
        converted = [
            argument.astype(dtype).ir for argument, dtype in zip(arguments, parameters, strict=True)
        ]
        return Value(call(symbol, llvm_type(result), *converted), result).astype(np.int64)

    return invoke
