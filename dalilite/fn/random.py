"""Operators that draw random numbers."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "random.distributions": ["beta", "choice", "coin_flip", "normal", "uniform"],
    },
)
