"""Operators that draw random numbers."""

from dalilite.operators.random.distributions import beta, choice, coin_flip, normal, uniform

__all__ = ["beta", "choice", "coin_flip", "normal", "uniform"]
