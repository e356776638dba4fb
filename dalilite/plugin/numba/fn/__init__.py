"""The operator that runs a function which Numba compiles."""

from dalilite.plugin.numba._operator import numba_function
from dalilite.plugin.numba.fn import experimental

__all__ = ["experimental", "numba_function"]
