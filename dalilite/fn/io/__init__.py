"""Operators that read what their input names."""

from dalilite.fn.io import file as file
