"""Operators that read datasets."""

from dalilite.operators.readers.file import file as file
