"""Neural-network layers as stages that work on a whole batch."""

from dalilite.operators.nn.stages import (
    avg_pool2d,
    batch_norm,
    bias_add,
    conv2d,
    linear,
    lrn,
    max_pool2d,
    relu,
    relu6,
)

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "bias_add",
    "conv2d",
    "linear",
    "lrn",
    "max_pool2d",
    "relu",
    "relu6",
]
