"""DALI's older place for `NumbaFunction`."""

from dalilite.plugin.numba import NumbaFunction

__all__ = ["NumbaFunction"]
