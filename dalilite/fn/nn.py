"""Neural-network layers as stages that work on a whole batch."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "nn.stages": [
            "avg_pool2d",
            "batch_norm",
            "bias_add",
            "conv2d",
            "linear",
            "lrn",
            "max_pool2d",
            "relu",
            "relu6",
        ],
    },
)
