"""Operators that reduce each sample over some of its axes."""

from dalilite.operators.tensor.reductions import (
    max,
    mean,
    mean_square,
    min,
    rms,
    std_dev,
    sum,
    variance,
)

__all__ = ["max", "mean", "mean_square", "min", "rms", "std_dev", "sum", "variance"]
