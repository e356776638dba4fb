"""Operators that add noise."""

from dalilite.operators.random.noise import gaussian, salt_and_pepper, shot

__all__ = ["gaussian", "salt_and_pepper", "shot"]
