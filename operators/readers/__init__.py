"""Operators that list and read datasets."""
