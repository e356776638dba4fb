"""Batch normalization, from sums and formulas over each channel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..kernels.channel_maps import map_channels, normalized, normalized_plus
from ..kernels.channel_sums import MOMENTS, PRODUCTS, channel_sums
from ..kernels.maps import Maps, parameter
from .gradients import Gradients, Wanted

_DOUBLE = np.dtype(np.float64)


class Factors(NamedTuple):
    """A normalization as ``(x - mean) * scale + bias``, with a value for each channel."""

    mean: Array
    inverse_deviation: Array
    scale: Array
    bias: Array


class BatchNorm(NamedTuple):
    """The options of ``(x - mean) / sqrt(variance + eps) * weight + bias``, in float64.

    Without a `mean` and a `variance`, it takes the batch's own.
    """

    mean: Array | None
    variance: Array | None
    weight: Array | None
    bias: Array | None
    eps: float

    @classmethod
    def of(
        cls,
        running_mean: ArrayLike | None,
        running_var: ArrayLike | None,
        weight: ArrayLike | None,
        bias: ArrayLike | None,
        training: bool,
        eps: float,
    ) -> "BatchNorm":
        """Check the options, and copy the arrays."""
        has_both = running_mean is not None and running_var is not None
        has_neither = running_mean is None and running_var is None
        if not (has_both or (has_neither and training)):
            raise ValueError(
                "expected running_mean and running_var; with training=True, or neither"
            )
        if not (eps > 0 or (eps == 0 and not training)):
            raise ValueError(f"expected a positive eps, got eps={eps}")
        given = {
            "running_mean": running_mean,
            "running_var": running_var,
            "weight": weight,
            "bias": bias,
        }
        arrays = {
            name: parameter(name, values, _DOUBLE).copy()
            for name, values in given.items()
            if values is not None
        }
        shapes = {name: array.shape for name, array in arrays.items()}
        if len(set(shapes.values())) > 1:
            raise ValueError(f"expected a value for each channel, got shapes {shapes}")
        return cls(
            mean=None if training else arrays["running_mean"],
            variance=None if training else arrays["running_var"],
            weight=arrays.get("weight"),
            bias=arrays.get("bias"),
            eps=eps,
        )

    def require_channels(self, channels: int) -> None:
        """Raise unless each array has a value for each channel."""
        for array in self.mean, self.variance, self.weight, self.bias:
            if array is not None and array.shape != (channels,):
                raise ValueError(
                    f"expected a value for each channel: an array of shape ({channels},), got "
                    f"{array.shape}"
                )

    def measured(self, x: Maps) -> SetUp["BatchNorm"]:
        """This normalization, with the statistics of `x` if it has none of its own."""
        shape = x.around_channels
        self.require_channels(shape.channels)
        if self.mean is not None:
            return self
        if shape.per_channel == 1:
            raise ValueError(
                f"training=True needs several values of each channel, got shape {x.array.shape}"
            )
        if not x.array.size:
            return self._replace(mean=np.zeros(shape.channels), variance=np.ones(shape.channels))
        # Moments around one of the channel's own values stay accurate when the mean is large.
        pivots = x.array.reshape(shape)[0, :, 0].astype(np.float64)
        first, second = (yield from channel_sums(x, MOMENTS, pivots)) / shape.per_channel
        with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
            variance = np.maximum(second - first * first, 0)
            return self._replace(mean=pivots + first, variance=variance)

    def update(self, running_mean: Array, running_var: Array, count: int, momentum: float) -> None:
        """Move running statistics toward those that were `measured` over `count` values."""
        unbiased = count / (count - 1)
        kept = 1 - momentum
        running_mean[...] = kept * running_mean + momentum * np.asarray(self.mean)
        running_var[...] = kept * running_var + momentum * unbiased * np.asarray(self.variance)

    def factors(self) -> Factors:
        """The factors, once the statistics are `measured`."""
        assert self.mean is not None
        assert self.variance is not None
        with np.errstate(invalid="ignore", divide="ignore"):
            inverse = 1 / np.sqrt(self.variance + self.eps)
            scale = inverse if self.weight is None else inverse * self.weight
        bias = np.zeros_like(scale) if self.bias is None else self.bias
        return Factors(self.mean, inverse, scale, bias)

    def affine(self, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """The scale and the shift that give the same as `forward`."""
        mean, _, scale, bias = self.factors()
        with np.errstate(invalid="ignore", over="ignore"):
            return scale.astype(dtype), (bias - mean * scale).astype(dtype)

    def forward(self, resources: Resources, x: Maps) -> SetUp[Maps]:
        """The output, once the statistics are `measured`."""
        mean, _, scale, bias = self.factors()
        return map_channels(resources, normalized, x, None, **_rounded(mean, scale, bias, x))

    def backward(
        self, resources: Resources, grad: ArrayLike, x: Maps, wanted: Wanted
    ) -> SetUp[Gradients]:
        """The gradients that are `wanted`, from `grad`, that of the output."""
        dtype = x.array.dtype
        dy = Maps(parameter("grad", grad, dtype, x.array.shape), x.planar)
        mean, inverse_deviation, scale, _ = (yield from self.measured(x)).factors()
        is_training = self.mean is None
        zeros = np.zeros_like(mean)
        # The sums of dy, and of dy * (x - mean).
        dy_sum = product_sum = zeros
        if is_training or wanted.weight or wanted.bias:
            dy_sum, product_sum = yield from channel_sums(x, PRODUCTS, mean, dy.array)

        dx = None
        if wanted.input and is_training:
            # Each x also moves the batch's statistics. With n values of a channel:
            # dx = scale * (dy - dy_sum / n - (x - mean) * product_sum / (n * deviation**2))
            per_value = -scale / max(x.around_channels.per_channel, 1)
            slope = per_value * product_sum * inverse_deviation**2
            parameters = _rounded(mean, slope, per_value * dy_sum, x)
            dx = yield from map_channels(
                resources, normalized_plus, x, dy.array, **parameters, y_scale=scale
            )
        elif wanted.input:
            dx = yield from map_channels(
                resources, normalized, dy, mean=zeros, scale=scale, shift=zeros
            )
        dw = (product_sum * inverse_deviation).astype(dtype) if wanted.weight else None
        db = dy_sum.astype(dtype) if wanted.bias else None
        return None if dx is None else dx.array, dw, db


def updatable(running: object, channels: int) -> Array:
    """A running statistic, which must be an array that can change in place."""
    if not (
        isinstance(running, np.ndarray) and running.dtype.kind == "f" and running.flags.writeable
    ):
        raise TypeError(
            "training=True updates the running statistics: expected writable NumPy arrays of floats"
        )
    parameter("running statistics", running, running.dtype, (channels,))
    return running


def _rounded(mean: Array, scale: Array, shift: Array, x: Maps) -> dict[str, Array]:
    """The parameters of `normalized`. What the mean loses in the type of `x` joins the shift."""
    rounded_mean = mean.astype(x.array.dtype)
    with np.errstate(invalid="ignore"):
        lost = np.nan_to_num((mean - rounded_mean) * scale, posinf=0, neginf=0)
        return {"mean": rounded_mean, "scale": scale, "shift": shift - lost}
