"""Operators that draw random numbers."""

from dalilite.operators.random.distributions import beta as beta
from dalilite.operators.random.distributions import choice as choice
from dalilite.operators.random.distributions import coin_flip as coin_flip
from dalilite.operators.random.distributions import normal as normal
from dalilite.operators.random.distributions import uniform as uniform
