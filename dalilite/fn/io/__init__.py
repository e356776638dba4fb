"""Operators that read what their input names."""

from dalilite.fn.io import file

__all__ = ["file"]
