"""Operators that draw random numbers."""

from dalilite.operators.random.distributions import coin_flip, normal, uniform
