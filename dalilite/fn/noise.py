"""Operators that add noise."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "random.noise": ["gaussian", "salt_and_pepper", "shot"],
    },
)
