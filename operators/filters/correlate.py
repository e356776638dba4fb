"""The kernel for filters that are a sum of separable terms, which any filter is."""

from typing import Any, NamedTuple

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.fusion import Staged, resolve
from dalilite.jit import ADDRESS, LANES, Value, entry, fragment, inlined
from dalilite.jit.convert import convert
from dalilite.jit.machine import address, carve, pointer
from dalilite.jit.vector import load, load_first, multiply_add, store, store_first, zeros
from dalilite.memory import row_addresses
from dalilite.stage import Stage
from dalilite.work import Call

from ..tensor.window import REFLECT_101, locate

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


@entry(
    source=ADDRESS,
    target=ADDRESS,
    extent=_AXES,
    size=_AXES,
    anchor=_AXES,
    taps=_AXES,
    channels="i8",
    terms="i8",
    weights=ADDRESS,
    border="i8",
    fill="f4",
)
def _correlate(job: Any, worker: Any, form: _Form) -> int:
    # Each term's rows are first blended into a line. One sum over all lines' taps then follows.
    source = pointer(resolve(job.source, worker), form.source)
    target, channels = pointer(resolve(job.target, worker), form.target), job.channels
    deep, tall, wide = job.taps[0], job.taps[1], job.taps[2]
    length, stride = job.extent[2] * channels, (job.extent[2] + wide) * channels + LANES & -LANES
    if length == 0:
        return 0
    lines, free = carve(worker.scratch, np.float32, job.terms * stride)
    rows, free = carve(free, np.int64, deep * tall)
    row_weights, free = carve(free, np.float32, deep * tall)
    columns, free = carve(free, np.int64, job.terms * wide)
    column_weights, free = carve(free, np.float32, job.terms * wide)
    table, across = pointer(job.weights, np.float32), 0
    for term in range(job.terms):
        for tap in range(wide):
            columns[across] = address(lines + term * stride + tap * channels)
            column_weights[across] = table[term * (deep + tall + wide) + deep + tall + tap]
            across += column_weights[across] != 0
    for place in range(job.size[0] * job.size[1]):
        z, y = divmod(place, job.size[1])
        for term in range(job.terms):
            weights, used = table + term * (deep + tall + wide), 0
            outside = everywhere = np.float32(0)
            for dz in range(deep):
                plane = locate(z + dz - job.anchor[0], job.extent[0], job.border)
                for dy in range(tall):
                    weight = weights[dz] * weights[deep + dy]
                    if weight:
                        row = locate(y + dy - job.anchor[1], job.extent[1], job.border)
                        rows[used] = address(source + (plane * job.extent[1] + row) * length)
                        row_weights[used], is_inside = weight, plane >= 0 and row >= 0
                        used += is_inside
                        everywhere += weight * job.fill
                        outside += np.float32(0) if is_inside else weight * job.fill
            line = lines + term * stride + job.anchor[2] * channels
            _combine(line, np.float32, (rows, row_weights, used), form.source, length, outside)
            _extend(line, job, everywhere)
        count, taps = job.size[2] * channels, (columns, column_weights, across)
        _combine(target + place * count, form.target, taps, np.float32, count, np.float32(0))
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


def correlated(
    stage: Stage,
    data: Batch | Staged,
    windows: list[Array],
    dtype: np.dtype[Any],
    *,
    anchor: Array | None = None,
    sizes: Array | None = None,
    border: int = REFLECT_101,
    fill: Array | float = 0,
) -> Staged:
    """Plan to filter along the first axes. The rest are channels.

    Args:
        windows: For each axis, weights of shape (sample, term, tap).
        anchor: The tap that lies on the output's own position; by default, the middle one.
        sizes: The output's extents, if they are smaller because no tap may lie outside.
    """
    count, terms = len(windows), windows[0].shape[1]
    shapes = data.shapes if sizes is None else np.hstack([sizes, data.shapes[:, count:]])
    output = Staged(stage, data, shapes, dtype, data.layout)
    windows = [np.ones((len(stage), terms, 1))] * (3 - count) + windows
    weights = np.concatenate(windows, axis=2, dtype=np.float32)
    deep, tall, wide = taps = [window.shape[2] for window in windows]
    jobs = _correlate.jobs(
        len(stage),
        source=data.addresses,
        target=output.addresses,
        extent=[1, 1, 1],
        size=[1, 1, 1],
        anchor=[tap // 2 for tap in taps],
        taps=taps,
        channels=shapes[:, count:].prod(axis=1),
        terms=terms,
        weights=row_addresses(weights),
        border=border,
        fill=fill,
    )
    jobs["extent"][:, -count:], jobs["size"][:, -count:] = data.shapes[:, :count], shapes[:, :count]
    if anchor is not None:
        jobs["anchor"][:, -count:] = anchor
    line = ((jobs["extent"][:, 2] + wide) * jobs["channels"]).max(initial=0) + LANES
    scratch = 4 * terms * line + 12 * (deep * tall + terms * wide) + 320
    form = _Form(data.dtype, dtype)
    return output.written_by(Call(_correlate, jobs, form, scratch, holds=(data, weights)))
