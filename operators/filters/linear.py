"""`fn.gaussian_blur`, `laplacian` and `filter`."""

from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Numbers, Wholes
from dalilite._engine.stages.arguments import Option, coordinates, first_given, reals, same_or_float
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged

from ..tensor.frames import planewise
from ..tensor.kernels import window
from .correlate import Weights, correlated, spatial_count

MAX_WINDOW = 1 << 14
_WIDEST = 23
Border = Literal["reflect_101", "reflect_1001", "wrap", "clamp", "constant"]


@operator
def gaussian_blur(
    data: DataNode,
    /,
    *,
    sigma: Numbers = (0.0,),
    window_size: Wholes = (0,),
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Blur along all axes but frames and channels. Borders are mirrored about the edge pixel.

    Args:
        data: Signals, images, volumes or sequences. Without a layout, there are no channels.
        sigma: For all axes, or for each. 0 takes ``0.3 * (radius - 1) + 0.8``.
        window_size: Odd, likewise. 0 takes a radius of ``ceil(3 * sigma)``.
        dtype: FLOAT, or by default the input's type.
    """
    return node(_blur, data, absorbs=(Staged,), sigma=sigma, size=window_size, dtype=dtype)


@planewise
def _blur(
    context: OpContext,
    data: Batch | Staged,
    *,
    sigma: Option,
    size: Option,
    dtype: DALIDataType | None,
) -> Staged:
    count, target = spatial_count(data), same_or_float(dtype, data.dtype)
    sigmas = coordinates(context, "sigma", sigma, count)
    given = coordinates(context, "window_size", size, count, np.int64)
    sizes = np.where(given, given, 2 * np.ceil(3 * sigmas) + 1)
    context.require(
        (sigmas >= 0)
        & (sigmas + given > 0)
        & (sizes % 2 == 1)
        & (sizes > 0)
        & (sizes < MAX_WINDOW),
        lambda row: (
            f"expected a positive sigma or an odd window_size, for a window below {MAX_WINDOW}; "
            f"got {sigmas[row].tolist()} and {given[row].tolist()}"
        ),
    )
    radii = sizes[..., None] // 2
    deviations = np.where(sigmas[..., None], sigmas[..., None], 0.3 * radii + 0.5)
    places = np.arange(-radii.max(initial=0), radii.max(initial=0) + 1)
    weights = np.exp(-0.5 * (places / deviations) ** 2) * (abs(places) <= radii)
    weights /= weights.sum(axis=2, keepdims=True)
    windows = [weights[:, axis, None] for axis in range(count)]
    if count == 3:
        # A pass of its own, or each row would blend as many as both windows have taps together.
        kept = np.ones((len(context), 1, 1))
        depthwise = Weights.separable([windows[0], kept, kept])
        data = correlated(context, data, depthwise, np.dtype(np.float32))
        windows[0] = kept
    return correlated(context, data, Weights.separable(windows), target)


def _binomials(start: list[int]) -> Array:
    """Row n has a window of n taps in its middle: `start`, smoothed as often as that takes."""
    table, taps = np.zeros((_WIDEST + 1, _WIDEST)), np.array(start)
    for size in range(len(start), _WIDEST + 1, 2):
        table[size], taps = np.pad(taps, (_WIDEST - size) // 2), np.convolve(taps, [1, 2, 1])
    return table


_DERIVING, _SMOOTHING = _binomials([1, -2, 1]), _binomials([1])


@operator
def laplacian(
    data: DataNode,
    /,
    *,
    window_size: Wholes = (3,),
    smoothing_size: Wholes | None = None,
    scale: Numbers | None = None,
    normalized_kernel: bool = False,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """The sum of the second derivatives along all axes but frames and channels.

    Args:
        data: As for `gaussian_blur`.
        window_size: Of the derivative along all axes, or along each: odd, from 3 to 23.
        smoothing_size: Of the binomial window along an axis while another is derived: odd, from 1
            to 23. By default, that derivative's `window_size`.
        scale: A factor for all derivatives, or for each.
        normalized_kernel: Whether to scale each derivative so that smoothing adds no gain.
        dtype: FLOAT, or by default the input's type.
    """
    if normalized_kernel and scale is not None:
        raise ValueError("expected only one of normalized_kernel and scale")
    scale = None if normalized_kernel else first_given(scale, 1.0)
    options = {"size": window_size, "smoothing": smoothing_size, "scale": scale, "dtype": dtype}
    return node(_laplacian, data, absorbs=(Staged,), seed=None, **options)


@planewise
def _laplacian(
    context: OpContext,
    data: Batch | Staged,
    *,
    size: Option,
    smoothing: Option,
    scale: Option,
    dtype: DALIDataType | None,
) -> Staged:
    count = spatial_count(data)
    own = np.eye(count, dtype=np.bool_)
    derived = smoothed = coordinates(context, "window_size", size, count, np.int64)[:, :, None]
    if smoothing is not None:
        smoothed = coordinates(context, "smoothing_size", smoothing, count, np.int64)[:, None]
    sizes = np.where(own, derived, smoothed)  # By sample, derivative and axis.
    context.require(
        (sizes % 2 == 1) & (sizes > own) & (sizes <= _WIDEST),
        lambda row: f"expected odd windows of 3 to 23 taps, or 1 to smooth, got {sizes[row]}",
    )
    weights = np.where(own[..., None], _DERIVING[sizes], _SMOOTHING[sizes])
    normalizing = 2.0 ** (count + 2 - sizes.sum(axis=2))
    factors = normalizing if scale is None else reals(context, "scale", scale, count)
    weights[:, :, 0] *= factors[..., None]
    unused = (_WIDEST - sizes.max(initial=1)) // 2
    windows = [weights[:, :, axis, unused : _WIDEST - unused] for axis in range(count)]
    return correlated(context, data, Weights.separable(windows), same_or_float(dtype, data.dtype))


@operator
def filter(
    data: DataNode,
    weights: DataNode,
    fill_value: DataNode | None = None,
    /,
    *,
    anchor: Wholes = (-1,),
    border: Border = "reflect_101",
    mode: Literal["same", "valid"] = "same",
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Correlate each channel with a filter, which is not flipped.

    Args:
        data: Images, volumes or sequences.
        weights: float32, with an axis for each that is filtered.
        fill_value: What a ``"constant"`` border holds; by default 0.
        anchor: The tap that lies on the output's position; -1 for ``extent // 2``.
        border: What lies outside; see `slice`.
        mode: ``"valid"`` gives only the positions where no tap lies outside.
        dtype: FLOAT, or by default the input's type.
    """
    options: dict[str, Any] = {"anchor": anchor, "is_valid": mode == "valid", "dtype": dtype}
    options |= {"fill": first_given(fill_value, 0.0), "border": window.BORDERS[border]}
    return node(_filter, data, absorbs=(Staged,), weights=weights, **options)


@planewise
def _filter(
    context: OpContext,
    data: Batch | Staged,
    *,
    weights: Batch,
    fill: Option,
    anchor: Option,
    border: int,
    is_valid: bool,
    dtype: DALIDataType | None,
) -> Staged:
    count, extents = weights.ndim, weights.shapes
    if not 1 <= count <= 3 or count != (
        spatial_count(data) if data.layout else min(count, data.ndim)
    ):
        raise ValueError(f"expected a filter with an axis for each that is filtered, got {count}")
    anchors = coordinates(context, "anchor", anchor, count, np.int64)
    anchors = np.where(anchors == -1, extents // 2, anchors) * (not is_valid)
    sizes = data.shapes[:, :count] - (extents - 1) * is_valid
    context.require(
        (anchors >= 0) & (anchors < extents) & (extents <= MAX_WINDOW) & (sizes >= is_valid),
        lambda row: (
            f"a filter of shape {extents[row]} at anchor {anchors[row]} does not fit a sample of "
            f"shape {data.shapes[row]}"
        ),
    )
    return correlated(
        context,
        data,
        Weights.dense(weights),
        same_or_float(dtype, data.dtype),
        anchor=anchors,
        sizes=sizes,
        border=border,
        fill=reals(context, "fill_value", fill, 1)[:, 0],
    )
