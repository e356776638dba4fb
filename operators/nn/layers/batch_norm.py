"""Batch normalization, from sums and formulas over each channel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..kernels.channelwise import GRADIENT, MOMENTS, NORMALIZE, PRODUCTS, channel_sums, map_channels
from ..kernels.maps import Maps, parameter
from .convolution import Gradients

_DOUBLE = np.dtype(np.float64)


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
        cls, running: tuple[Any, Any], weight: Any, bias: Any, training: bool, eps: float
    ) -> "BatchNorm":
        """Check the options, and copy the arrays."""
        if (running[0] is None) != (running[1] is None) or (running[0] is None and not training):
            raise ValueError(
                "expected running_mean and running_var; with training=True, or neither"
            )
        if not (eps > 0 or (eps == 0 and not training)):
            raise ValueError(f"expected a positive eps, got eps={eps}")
        named = {
            "running_mean": running[0],
            "running_var": running[1],
            "weight": weight,
            "bias": bias,
        }
        arrays = [
            None if one is None else parameter(name, one, _DOUBLE).copy()
            for name, one in named.items()
        ]
        if len({one.shape for one in arrays if one is not None}) > 1:
            shapes = {name: np.shape(one) for name, one in named.items() if one is not None}
            raise ValueError(f"expected a value for each channel, got shapes {shapes}")
        mean, variance = (None, None) if training else arrays[:2]
        return cls(mean, variance, arrays[2], arrays[3], eps)

    def require_channels(self, channels: int) -> None:
        """Raise unless there is a value for each."""
        for one in self[:4]:
            if one is not None:
                parameter("a value for each channel: an array", one, _DOUBLE, (channels,))

    def measured(self, x: Maps) -> SetUp["BatchNorm"]:
        """The same, with the batch's statistics if it has none."""
        outer, channels, inner = x.around_channels
        self.require_channels(channels)
        if self.mean is not None:
            return self
        if outer * inner == 1:
            raise ValueError(
                f"training=True needs several values of each channel, got shape {x.array.shape}"
            )
        if not x.array.size:
            return self._replace(mean=np.zeros(channels), variance=np.ones(channels))
        # Sums around one of the values stay accurate when the mean is large.
        pivots = x.array.reshape(outer, channels, inner)[0, :, 0].astype(np.float64)
        gap, square = (yield from channel_sums(x, MOMENTS, pivots)) / (outer * inner)
        with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
            return self._replace(mean=pivots + gap, variance=np.maximum(square - gap * gap, 0))

    def update(self, mean: Array, variance: Array, count: int, momentum: float) -> None:
        """Move running statistics toward those `measured` over `count` values."""
        for running, own, factor in (
            (mean, self.mean, 1),
            (variance, self.variance, count / (count - 1)),
        ):
            running[...] = (1 - momentum) * running + momentum * factor * np.asarray(own)

    def factors(self) -> tuple[Array, Array, Array, Array]:
        """The mean, one over the deviation, that times the weight, and the bias."""
        assert self.mean is not None and self.variance is not None  # noqa: PT018
        with np.errstate(invalid="ignore", divide="ignore"):
            inverse = 1 / np.sqrt(self.variance + self.eps)
            scale = inverse if self.weight is None else inverse * self.weight
        return self.mean, inverse, scale, np.zeros_like(scale) if self.bias is None else self.bias

    def affine(self) -> tuple[Array, Array]:
        """The scale and the shift that give the same as `forward`."""
        mean, _, scale, bias = self.factors()
        return scale, bias - mean * scale

    def forward(self, resources: Resources, x: Maps) -> SetUp[Maps]:
        """The output, once the statistics are `measured`."""
        mean, _, scale, bias = self.factors()
        return map_channels(resources, NORMALIZE, x, _centred(mean, scale, bias, x))

    def backward(
        self, resources: Resources, grad: Any, x: Maps, wanted: Sequence[int]
    ) -> SetUp[Gradients]:
        """The gradients of the input, the weight and the bias, or None where not `wanted`."""
        dtype, (outer, _, inner) = x.array.dtype, x.around_channels
        dy = Maps(parameter("grad", grad, dtype, x.array.shape), x.planar)
        mean, inverse, scale, _ = (yield from self.measured(x)).factors()
        training, dx = self.mean is None, None
        total = product = zeros = np.zeros_like(mean)
        if training or wanted[1] or wanted[2]:
            total, product = yield from channel_sums(x, PRODUCTS, mean, dy.array)
        if wanted[0] and training:
            share = -scale / max(outer * inner, 1)
            factors = _centred(mean, share * product * inverse**2, share * total, x)
            dx = (
                yield from map_channels(resources, GRADIENT, x, [*factors, scale], dy.array)
            ).array
        elif wanted[0]:
            dx = (yield from map_channels(resources, NORMALIZE, dy, [zeros, scale, zeros])).array
        dw = (product * inverse).astype(dtype) if wanted[1] else None
        return dx, dw, total.astype(dtype) if wanted[2] else None


def updatable(running: Any, channels: int) -> Array:
    """A running statistic, which must be an array that can change in place."""
    if not (
        isinstance(running, np.ndarray) and running.dtype.kind == "f" and running.flags.writeable
    ):
        raise TypeError(
            "training=True updates the running statistics: expected writable NumPy arrays of floats"
        )
    parameter("running statistics", running, running.dtype, (channels,))
    return running


def _centred(mean: Array, scale: Array, shift: Array, x: Maps) -> list[Array]:
    """The parameters of `NORMALIZE`. What the mean loses in the type of `x` goes into the shift."""
    centre = mean.astype(x.array.dtype)
    with np.errstate(invalid="ignore"):
        return [centre, scale, shift - np.nan_to_num((mean - centre) * scale, posinf=0, neginf=0)]
