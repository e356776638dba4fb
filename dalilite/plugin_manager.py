"""Stands where DALI loads operators that are written in C++, to say what to use instead."""

from dalilite._unavailable import unavailable

__all__ = ["load_directory", "load_library"]

_ADVICE = "write the operator with plugin.numba's numba_function, or with fn.python_function"

load_directory = unavailable("load_directory", _ADVICE)
load_library = unavailable("load_library", _ADVICE)
