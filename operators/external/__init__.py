"""Operators that call the user's own code."""
