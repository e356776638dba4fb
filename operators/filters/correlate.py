"""The kernel for filters that are a sum of separable terms. Each row of a dense one is a term."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Value, batch_helper, fragment, inlined, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import address, pointer, take_scratch
from dalilite._jit.vector import load, load_first, multiply_add, store, store_first, zeros

from ..tensor.kernels.window import REFLECT_101, locate

_BLOCK = 64


class _Form(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]


@fragment
def _add(total: Value, values: Value, weight: Value) -> Value:
    return multiply_add(convert(values, np.float32), weight, total)


@inlined
def _combine(target: Any, into: Any, taps: Any, kind: Any, count: int, base: float) -> None:
    """Write `base` plus a weighted sum of rows. `taps` are their addresses, weights and number."""
    rows, weights, used = taps
    whole = count & -_BLOCK
    for at in range(0, whole, _BLOCK):
        total = zeros(np.float32, _BLOCK) + base
        for tap in range(used):
            total = _add(total, load(pointer(rows[tap], kind) + at, _BLOCK), weights[tap])
        store(target + at, convert(total, into))
    for at in range(whole, count, LANES):
        rest = zeros(np.float32, LANES) + base
        for tap in range(used):
            values = load_first(pointer(rows[tap], kind) + at, count - at, LANES)
            rest = _add(rest, values, weights[tap])
        store_first(target + at, convert(rest, into), count - at)


@inlined
def _extend(line: Any, job: Any, fill: float) -> None:
    """Add the pixels that the taps reach on either side of a line."""
    width, channels = job.extent[2], job.channels
    for step in range(job.size[2] + job.taps[2] - 1 - width):
        x = step - job.anchor[2] + (width if step >= job.anchor[2] else 0)
        found = locate(x, width, job.border)
        for channel in range(channels):
            line[x * channels + channel] = line[found * channels + channel] if found >= 0 else fill


_AXES = ("i8", 3)


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    extent=_AXES,
    size=_AXES,
    anchor=_AXES,
    taps=_AXES,
    channels="i8",
    terms="i8",
    weights=ADDRESS,
    is_dense="?",
    border="i8",
    fill="f4",
)
def _correlate(job: Any, thread: Any, variant: _Form) -> int:
    # Each term's rows are first blended into a line. One sum over all lines' taps then follows.
    # A term's `weights` are those along the depth, the height and the width. In a dense filter, a
    # term reads a single row, and has only those along the width.
    source = pointer(resolve(job.source, thread), variant.source)
    target, channels = pointer(resolve(job.target, thread), variant.target), job.channels
    deep, tall, wide = job.taps[0], job.taps[1], job.taps[2]
    length, stride = job.extent[2] * channels, (job.extent[2] + wide) * channels + LANES & -LANES
    if length == 0:
        return 0
    lines, free = take_scratch(thread.scratch, np.float32, job.terms * stride)
    rows, free = take_scratch(free, np.int64, deep * tall)
    row_weights, free = take_scratch(free, np.float32, deep * tall)
    columns, free = take_scratch(free, np.int64, job.terms * wide)
    column_weights, free = take_scratch(free, np.float32, job.terms * wide)
    table, across = pointer(job.weights, np.float32), 0
    first_column = 0 if job.is_dense else deep + tall
    pitch = first_column + wide
    for term in range(job.terms):
        for tap in range(wide):
            columns[across] = address(lines + term * stride + tap * channels)
            column_weights[across] = table[term * pitch + first_column + tap]
            across += column_weights[across] != 0
    for place in range(job.size[0] * job.size[1]):
        z, y = divmod(place, job.size[1])
        for term in range(job.terms):
            weights, used = table + term * pitch, 0
            outside = everywhere = np.float32(0)
            first_dz, end_dz, first_dy, end_dy = 0, deep, 0, tall
            if job.is_dense:
                first_dz, first_dy = divmod(term, tall)
                end_dz, end_dy = first_dz + 1, first_dy + 1
            for dz in range(first_dz, end_dz):
                plane = locate(z + dz - job.anchor[0], job.extent[0], job.border)
                for dy in range(first_dy, end_dy):
                    weight = np.float32(1) if job.is_dense else weights[dz] * weights[deep + dy]
                    if weight:
                        row = locate(y + dy - job.anchor[1], job.extent[1], job.border)
                        rows[used] = address(source + (plane * job.extent[1] + row) * length)
                        row_weights[used], is_inside = weight, plane >= 0 and row >= 0
                        used += is_inside
                        everywhere += weight * job.fill
                        outside += np.float32(0) if is_inside else weight * job.fill
            line = lines + term * stride + job.anchor[2] * channels
            _combine(line, np.float32, (rows, row_weights, used), variant.source, length, outside)
            _extend(line, job, everywhere)
        count, taps = job.size[2] * channels, (columns, column_weights, across)
        _combine(target + place * count, variant.target, taps, np.float32, count, np.float32(0))
    return 0


def spatial_count(data: Batch | Staged) -> int:
    """The number of axes to filter along: all but the channels."""
    count = data.ndim - data.layout.endswith("C")
    if not 1 <= count <= 3 or "C" in data.layout[:-1]:
        raise ValueError(
            "expected 1 to 3 axes besides frames and channels, and the channels first or last; "
            f"got {data.ndim} with layout {data.layout!r}"
        )
    if data.dtype.kind == "b":
        raise TypeError("expected numbers, got bool")
    return count


class Weights(NamedTuple):
    """Each sample's filter, as `_correlate` reads it.

    Attributes:
        values: The float32 weights of its terms.
        taps: Its extent along each filtered axis.
        terms: Their number.
    """

    values: Batch
    taps: Array
    terms: Array | int
    is_dense: bool

    @classmethod
    def separable(cls, windows: list[Array]) -> "Weights":
        """From weights of shape (sample, term, tap) for each axis."""
        count, terms, _ = windows[0].shape
        missing = [np.ones((count, terms, 1))] * (3 - len(windows))
        values = np.concatenate(missing + windows, axis=2, dtype=np.float32)
        taps = np.array([[window.shape[2] for window in windows]])
        return cls(Batch.of(values), taps, terms, is_dense=False)

    @classmethod
    def dense(cls, filters: Batch) -> "Weights":
        """From a weight for each tap."""
        if filters.dtype != np.float32:
            filters = Batch.cut_from(filters.flat().astype(np.float32), filters.shapes)
        return cls(filters, filters.shapes, filters.shapes[:, :-1].prod(axis=1), is_dense=True)


def correlated(
    context: OpContext,
    data: Batch | Staged,
    weights: Weights,
    dtype: np.dtype[Any],
    *,
    anchor: Array | None = None,
    sizes: Array | None = None,
    border: int = REFLECT_101,
    fill: Array | float = 0,
) -> Staged:
    """Plan to filter along the first axes. The rest are channels.

    Args:
        anchor: The tap that lies on the output's own position; by default, the middle one.
        sizes: The output's extents, if they are smaller because no tap may lie outside.
    """
    count = weights.taps.shape[1]
    shapes = data.shapes if sizes is None else np.hstack([sizes, data.shapes[:, count:]])
    output = Staged(context, data, shapes, dtype, data.layout)
    jobs = _correlate.jobs(
        len(context),
        source=data.addresses,
        target=output.addresses,
        extent=[1, 1, 1],
        size=[1, 1, 1],
        taps=[1, 1, 1],
        channels=shapes[:, count:].prod(axis=1),
        terms=weights.terms,
        weights=weights.values.addresses,
        is_dense=weights.is_dense,
        border=border,
        fill=fill,
    )
    jobs["extent"][:, -count:], jobs["size"][:, -count:] = data.shapes[:, :count], shapes[:, :count]
    jobs["taps"][:, -count:] = weights.taps
    jobs["anchor"][:, -count:] = weights.taps // 2 if anchor is None else anchor
    variant = _Form(data.dtype, dtype)
    call = KernelCall(_correlate, jobs, variant, _scratch_bytes(jobs), holds=(data, weights.values))
    return output.written_by(call)


@batch_helper
def _scratch_bytes(jobs: Annotated[Array, _correlate.fields, 1]) -> int:
    """The most that `_correlate` carves for any of these jobs."""
    most = 0
    for job in jobs:
        deep, tall, wide = job.taps[0], job.taps[1], job.taps[2]
        line = (job.extent[2] + wide) * job.channels + LANES
        most = max(most, 4 * job.terms * line + 12 * (deep * tall + job.terms * wide))
    return most + 320
