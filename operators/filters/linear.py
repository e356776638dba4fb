"""`fn.gaussian_blur`, `laplacian` and `filter`."""

import itertools
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Numbers, Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.folding import evaluated, folded
from dalilite._engine.rows.options import listed, number, numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, first_given, same_or_float
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, RowStep, row_step

from ..tensor.frame_loops import FRAMES_AND_PLANES, Frames
from ..tensor.kernels import window
from .correlate import AXES, MAX_WINDOW, correlate_dense, correlate_separable, misfit, on_three_axes

_WIDEST = 31
"""The most taps of a window of `laplacian`."""

Border = Literal["reflect_101", "reflect_1001", "wrap", "clamp", "constant"]


def _filtered_axes(data: SampleSpec) -> int:
    """How many axes to filter along: all but the channels."""
    count = data.ndim - data.layout.endswith("C")
    if not 1 <= count <= AXES or "C" in data.layout[:-1]:
        raise ValueError(
            "expected 1 to 3 axes besides frames and channels, and the channels first or last; "
            f"got {data.ndim} with layout {data.layout!r}"
        )
    if data.dtype.kind == "b":
        raise TypeError("expected numbers, got bool")
    return count


def _windows(row: RowBuilder, weigh: RowStep, taps: Cells, *arguments: Any, terms: int = 1) -> Slot:
    """The weights for `correlate_separable`, which ``weigh(taps, *arguments, weights)`` writes."""
    if taps.known is not None:
        weights = evaluated(weigh, taps, *arguments, count=terms * int(taps.known.sum()))
        if weights is not None:
            return row.fixed(weights)
    shape = row.shape((terms, None))
    for axis in range(AXES):
        row.add(shape[1], taps[axis])
    windows = row.sample(np.float32, (terms, None), shape=shape)
    row.step(weigh, taps, *arguments, windows)
    return windows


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
    return node(_blur, data, sigma=sigma, size=window_size, dtype=dtype)


@row_step
def _count_gaussian_taps(sigmas: Reals, sizes: Ints, taps: Out[Ints]) -> int:
    for axis in range(len(taps)):
        if sigmas[axis] < 0 or (sigmas[axis] == 0 and sizes[axis] == 0):
            return 1
        radius = np.int64(np.ceil(np.float32(3) * sigmas[axis]))
        taps[axis] = sizes[axis] if sizes[axis] else 2 * radius + 1
        if taps[axis] % 2 == 0 or not 0 < taps[axis] < MAX_WINDOW:
            return 1
    return 0


@row_step
def _weigh_gaussian(taps: Ints, sigmas: Reals, weights: Out[Reals]) -> int:
    first = 0
    for axis in range(AXES):
        radius = taps[axis] // 2
        sigma = np.float64(sigmas[axis]) if sigmas[axis] else 0.3 * radius + 0.5
        total = 1.0
        for distance in range(1, radius + 1):
            total += 2 * np.exp(-0.5 * (distance / sigma) ** 2)
        for distance in range(radius + 1):
            weight = np.exp(-0.5 * (distance / sigma) ** 2) / total
            weights[first + radius - distance] = weights[first + radius + distance] = weight
        first += taps[axis]
    return 0


@by_row
def _blur(
    row: RowBuilder, data: Slot, *, sigma: Option, size: Option, dtype: DALIDataType | None
) -> Slot:
    frames = Frames(row, [data], [sigma, size], FRAMES_AND_PLANES)
    ndim = _filtered_axes(frames.item(data))
    output = frames.stack(frames.item(data), same_or_float(dtype, data.dtype))

    def complaint(at: Failure) -> str:
        return (
            f"expected a positive sigma or an odd window_size, for a window below {MAX_WINDOW}; "
            f"got {at(sigmas)} and {at(sizes)}"
        )

    def blur(source: Slot, target: Slot, taps: Cells) -> None:
        windows = _windows(row, _weigh_gaussian, taps, on_three_axes(row, sigmas, 0))
        correlate_separable(row, source, target, ndim, windows, taps)

    with frames.each(output) as current:
        sigmas = numbers(row, "sigma", current(sigma), ndim, bounded=True)
        sizes = numbers(row, "window_size", current(size), ndim, np.int64, bounded=True)
        taps = folded(row, _count_gaussian_taps, sigmas, sizes, count=ndim, fails=complaint)
        source = current(data)
        if ndim == AXES:
            # The depth gets a pass of its own. In one pass, each line would blend as many source
            # lines as the product of two windows' lengths.
            blurred = row.like(source, np.float32)
            blur(source, blurred, row.joined([taps[0], row.constant([1, 1])]))
            source, taps = blurred, taps[1:]
        blur(source, current(output), on_three_axes(row, taps, 1))
    return output


def _binomials(shortest: list[int]) -> Array:
    """Row n has a window of n taps in its middle: `shortest`, smoothed as often as that takes."""
    table = np.zeros((_WIDEST + 1, _WIDEST))
    weights = np.array(shortest)
    for size in range(len(shortest), _WIDEST + 1, 2):
        table[size] = np.pad(weights, (_WIDEST - size) // 2)
        weights = np.convolve(weights, [1, 2, 1])
    return table


_DERIVING = _binomials([1, -2, 1])
_SMOOTHING = _binomials([1])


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
        window_size: Of the derivative along all axes, or along each: odd, from 3 to 31.
        smoothing_size: Of the binomial window along an axis while another is derived: odd, from 1
            to 31. By default, that derivative's `window_size`.
        scale: A factor for all derivatives, or for each.
        normalized_kernel: Whether to scale each derivative so that smoothing adds no gain.
        dtype: FLOAT, or by default the input's type.
    """
    if normalized_kernel and scale is not None:
        raise ValueError("expected only one of normalized_kernel and scale")
    scale = None if normalized_kernel else first_given(scale, 1.0)
    options: dict[str, Option] = {
        "size": window_size,
        "smoothing": smoothing_size,
        "scale": scale,
        "dtype": dtype,
    }
    return node(_laplacian, data, seed=None, **options)


@row_step
def _count_laplacian_taps(sizes: Ints, taps: Out[Ints]) -> int:
    """`sizes` has a row for each derivative, with its window's length on each axis."""
    ndim = len(taps)
    for derived in range(ndim):
        for axis in range(ndim):
            size = sizes[derived * ndim + axis]
            if size % 2 == 0 or not (3 if axis == derived else 1) <= size <= _WIDEST:
                return 1
            taps[axis] = max(taps[axis], size)
    return 0


@row_step
def _weigh_laplacian(taps: Ints, ndim: int, sizes: Ints, scales: Reals, weights: Out[Reals]) -> int:
    """A term for each derivative. Without `scales`, each is scaled so that it has no gain."""
    index = 0
    for derived in range(ndim):
        exponent = ndim + 2
        for axis in range(ndim):
            exponent -= sizes[derived * ndim + axis]
        scale = np.float64(scales[derived]) if len(scales) else 2.0**exponent
        for _ in range(AXES - ndim):
            weights[index] = 1
            index += 1
        for axis in range(ndim):
            size = sizes[derived * ndim + axis]
            margin = (_WIDEST - taps[AXES - ndim + axis]) // 2
            for tap in range(margin, _WIDEST - margin):
                weight = _DERIVING[size, tap] if axis == derived else _SMOOTHING[size, tap]
                weights[index] = weight * scale if axis == 0 else weight
                index += 1
    return 0


def _laplacian_sizes(row: RowBuilder, ndim: int, size: Option, smoothing: Option) -> Cells:
    """For each derivative, the length of its window along each axis."""
    deriving = numbers(row, "window_size", size, ndim, np.int64, bounded=True)
    pairs = list(itertools.product(range(ndim), repeat=2))
    if smoothing is None:
        return row.joined([deriving[derived] for derived, _ in pairs])
    smoothed = numbers(row, "smoothing_size", smoothing, ndim, np.int64, bounded=True)
    return row.joined(
        [(deriving if axis == derived else smoothed)[axis] for derived, axis in pairs]
    )


@by_row
def _laplacian(
    row: RowBuilder,
    data: Slot,
    *,
    size: Option,
    smoothing: Option,
    scale: Option,
    dtype: DALIDataType | None,
) -> Slot:
    frames = Frames(row, [data], [size, smoothing, scale], FRAMES_AND_PLANES)
    ndim = _filtered_axes(frames.item(data))
    output = frames.stack(frames.item(data), same_or_float(dtype, data.dtype))

    def complaint(at: Failure) -> str:
        table = np.reshape(at(sizes), (ndim, ndim)).tolist()
        return f"expected odd windows of 3 to {_WIDEST} taps, or 1 to smooth, got {table}"

    with frames.each(output) as current:
        sizes = _laplacian_sizes(row, ndim, current(size), current(smoothing))
        taps = folded(row, _count_laplacian_taps, sizes, count=ndim, fails=complaint)
        taps = on_three_axes(row, taps, 1)
        scales = () if scale is None else numbers(row, "scale", current(scale), ndim)
        windows = _windows(row, _weigh_laplacian, taps, ndim, sizes, scales, terms=ndim)
        correlate_separable(row, current(data), current(output), ndim, windows, taps, terms=ndim)
    return output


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
    return node(_filter, data, weights=weights, **options)


@row_step
def _shrink_to_valid(taps: Ints, shape: Out[Ints]) -> int:
    for axis in range(len(taps)):
        shape[axis] -= taps[axis] - 1
        if shape[axis] < 1 or taps[axis] < 1:
            return 1
    return 0


def _valid_part(row: RowBuilder, data: SampleSpec, taps: Cells) -> SampleSpec:
    """The positions at which no tap lies outside a sample."""
    ndim = len(taps)
    shape = row.copy_of(data.shape)
    row.step(
        _shrink_to_valid, taps, shape, fails=lambda at: misfit(at(taps), [0] * ndim, at(data.shape))
    )
    return SampleSpec(data.dtype, (None,) * ndim + data.extents[ndim:], data.layout, shape)


@by_row
def _filter(
    row: RowBuilder,
    data: Slot,
    *,
    weights: Slot,
    fill: Option,
    anchor: Option,
    border: int,
    is_valid: bool,
    dtype: DALIDataType | None,
) -> Slot:
    frames = Frames(row, [data], [weights, fill, anchor], FRAMES_AND_PLANES)
    item, taps = frames.item(data), frames.item(weights).shape
    ndim = len(taps)
    # Without a layout, the axes that the filter lacks are channels.
    fits = ndim == _filtered_axes(item) if item.layout else ndim <= item.ndim
    if not (fits and 1 <= ndim <= AXES):
        raise ValueError(f"expected a filter with an axis for each that is filtered, got {ndim}")
    target_type = same_or_float(dtype, data.dtype)
    output = frames.stack(_valid_part(row, item, taps) if is_valid else item, target_type)
    with frames.each(output) as current:
        anchors = numbers(row, "anchor", current(anchor), ndim, np.int64, bounded=True)
        correlate_dense(
            row,
            current(data),
            current(output),
            _as_float32(row, current(weights)),
            taps,
            anchor=row.constant([0] * ndim) if is_valid else anchors,
            border=border,
            fill=number(row, "fill_value", current(fill)),
        )
    return output


def _as_float32(row: RowBuilder, weights: Slot) -> Cells | Slot:
    if weights.known is not None:
        return row.fixed(weights.known.astype(np.float32))
    return weights if weights.dtype == np.float32 else listed(row, "weights", weights)
