"""Operators that turn the bytes of a file into samples."""
