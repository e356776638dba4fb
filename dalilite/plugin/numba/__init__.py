"""Your own kernels, compiled by Numba: `fn.numba_function`, and its class."""

from dalilite.ops._classes import class_for
from dalilite.plugin.numba import fn

__all__ = ["NumbaFunction", "fn"]

NumbaFunction = class_for(fn.numba_function, "numba_function", __name__)
