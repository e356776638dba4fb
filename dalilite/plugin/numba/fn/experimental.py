"""DALI's older place for `numba_function`."""

from dalilite.plugin.numba._operator import numba_function

__all__ = ["numba_function"]
