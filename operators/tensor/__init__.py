"""Operators on samples of any shape."""
