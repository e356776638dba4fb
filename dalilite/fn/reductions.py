"""Operators that reduce each sample over some of its axes."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "tensor.reductions": [
            "max",
            "mean",
            "mean_square",
            "min",
            "rms",
            "std_dev",
            "sum",
            "variance",
        ],
    },
)
