"""Operators that change each pixel's colour."""
