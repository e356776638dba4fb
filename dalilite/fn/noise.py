"""Operators that add noise."""

from dalilite.operators.random.noise import gaussian as gaussian
from dalilite.operators.random.noise import salt_and_pepper as salt_and_pepper
from dalilite.operators.random.noise import shot as shot
