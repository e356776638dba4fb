"""`fn.erase`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import listed, number
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling.seeds import draw
from dalilite._engine.stages.arguments import (
    Option,
    exclusive,
    find_axes,
)
from dalilite._jit import ADDRESS, JobRecord, Thread, inlined, pool_kernel
from dalilite._jit.machine import address, call_kernel, copy, local, pointer, record_at

from ..tensor.kernels import window
from ..tensor.windows import fill_values, filling_job, scratch_for
from .kernels import Drawing, normal


# Saved states have always left out `seed`, which was only a hint here.
@operator(locating=["seed"])
def erase(
    data: DataNode,
    /,
    *,
    anchor: Sequence[float] | DataNode = (),
    shape: Sequence[float] | DataNode = (),
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    fill_value: Sequence[float] | DataNode = (0.0,),
    centered_anchor: bool = False,
    normalized: bool | None = None,
    normalized_anchor: bool | None = None,
    normalized_shape: bool | None = None,
    noise_stddev: Number | None = None,
    seed: int = -1,
) -> DataNode:
    """Overwrite boxes in each sample. Their starts and ends are truncated to whole elements.

    Args:
        data: Samples of any type.
        anchor: Where each box starts: a number for each of the axes, box after box.
        shape: The size of each box, likewise. A box spans all of every other axis.
        axes: The axes that the numbers refer to; by default, all but the channels.
        axis_names: The same, as letters of the layout. This wins over `axes`.
        fill_value: One value, or one for each channel.
        centered_anchor: Whether `anchor` is each box's centre.
        normalized: Sets both of the next two.
        normalized_anchor: Whether `anchor` is in fractions of the sample.
        normalized_shape: The same for `shape`.
        noise_stddev: If given, each erased element is drawn from a normal distribution of this
            standard deviation around its `fill_value`.
        seed: For that noise.
    """
    exclusive(normalized=normalized, normalized_anchor=normalized_anchor)
    exclusive(normalized=normalized, normalized_shape=normalized_shape)
    return node(
        _set_up,
        data,
        seed=None if noise_stddev is None else seed,
        stddev=noise_stddev,
        anchor=anchor,
        shape=shape,
        axes=axes,
        axis_names=axis_names,
        fill_value=fill_value,
        centered=centered_anchor,
        relative_anchor=bool(normalized or normalized_anchor),
        relative_shape=bool(normalized or normalized_shape),
    )


_UNEQUAL_COUNTS, _NOT_FINITE = 1, 2
_window_job_at = record_at(window.copy_or_fill.fields)
_WINDOW_JOB_WORDS = window.copy_or_fill.fields.itemsize // 8
_noise_job_at = record_at(normal.fields)
_NOISE_JOB_WORDS = normal.fields.itemsize // 8
_draw = inlined(draw)


@inlined
def _narrow(job: JobRecord, box: int, fill: JobRecord) -> bool:
    """Narrow a job that fills the whole sample to one box. False if the box is not finite.

    An empty box gets an extent of 0, and the window kernel then touches no memory.
    """
    for index in range(job.axis_count):
        axis = job.axes[index]
        extent = fill.shape[axis]
        at = box * job.axis_count + index
        start = pointer(job.starts, np.float32)[at] if job.start_count else np.float32(0)
        size = pointer(job.sizes, np.float32)[at]
        if job.relative_start:
            start *= np.float32(extent)
        if job.relative_size:
            size *= np.float32(extent)
        if job.centered:
            start -= size * np.float32(0.5)
        if not abs(start) + abs(size) < 2.0**60:
            return False
        first = min(max(int(start), 0), extent)
        fill.shape[axis] = max(min(int(start + size), extent) - first, 0)
        stride = fill.itemsize
        for inner in range(axis + 1, fill.ndim):
            stride *= fill.target_shape[inner]
        fill.target += first * stride
        if axis == fill.channel_axis:
            fill.fill += first * fill.itemsize
    return True


@inlined
def _add_noise(job: JobRecord, box: int, fill: JobRecord, thread: Thread) -> None:
    """Add noise to the box that `fill` has filled, one contiguous run of elements at a time."""
    # The runs take in each inner axis that the box spans, and then one more.
    outer_axes = fill.ndim - 1
    while outer_axes > 0 and fill.shape[outer_axes] == fill.target_shape[outer_axes]:
        outer_axes -= 1
    run_count = run_length = 1
    run_stride = fill.itemsize
    for axis in range(fill.ndim):
        if axis < outer_axes:
            run_count *= fill.shape[axis]
        else:
            run_length *= fill.shape[axis]
            run_stride *= fill.target_shape[axis]

    words = local(np.int64, _NOISE_JOB_WORDS)
    noise = _noise_job_at(words)
    noise.start, noise.stop = 0, run_length
    noise.mean, noise.stddev = 0, job.stddev
    box_key = _draw(job.key, np.uint64(box))
    for run in range(run_count if run_length else 0):
        place, rest, stride = fill.target, run, run_stride
        for axis in range(outer_axes - 1, -1, -1):
            rest, index = divmod(rest, fill.shape[axis])
            place += index * stride
            stride *= fill.target_shape[axis]
        noise.source = noise.target = place
        noise.key = _draw(box_key, np.uint64(run))
        call_kernel(job.noise_kernel, address(words), thread)


@pool_kernel(
    window_kernel="i8",
    noise_kernel="i8",
    key="u8",
    stddev="f8",
    whole=ADDRESS,
    target=ADDRESS,
    fill=ADDRESS,
    starts=ADDRESS,
    start_count="i8",
    sizes=ADDRESS,
    size_count="i8",
    axes=("i8", MAX_AXES),
    axis_count="i8",
    relative_start="?",
    relative_size="?",
    centered="?",
)
def _erase_boxes(job: JobRecord, thread: Thread, variant: None) -> int:
    # `whole` is a job of the window kernel for all of the sample. With no starts, all are 0.
    if job.start_count not in (0, job.size_count) or job.size_count % job.axis_count:
        return _UNEQUAL_COUNTS
    words = local(np.int64, _WINDOW_JOB_WORDS)
    fill = _window_job_at(words)
    for box in range(job.size_count // job.axis_count):
        copy(words, pointer(job.whole, np.int64), _WINDOW_JOB_WORDS)
        fill.target = job.target
        fill.fill = job.fill
        if not _narrow(job, box, fill):
            return _NOT_FINITE
        call_kernel(job.window_kernel, address(words), thread)
        if job.noise_kernel:
            _add_noise(job, box, fill, thread)
    return 0


@by_row
def _set_up(
    row: RowBuilder,
    data: Slot,
    *,
    stddev: Option,
    anchor: Option,
    shape: Option,
    axes: Sequence[int] | None,
    axis_names: str | None,
    fill_value: Option,
    centered: bool,
    relative_anchor: bool,
    relative_shape: bool,
) -> Slot:
    layout = data.layout or ("HWC" if data.ndim == 3 else "?" * data.ndim)
    spatial = [axis for axis, name in enumerate(layout) if name != "C"]
    chosen = find_axes(data, axes, axis_names) or spatial
    if not chosen:
        raise ValueError("expected an axis to erase along besides the channels; name it with axes")
    starts = listed(row, "anchor", anchor)
    sizes = listed(row, "shape", shape)
    counts = [
        row.size(one) if isinstance(one, Slot) else row.constant(len(one))
        for one in (starts, sizes)
    ]
    fill = fill_values(row, "fill_value", fill_value, data)
    job = row.job(
        _erase_boxes,
        window_kernel=window.copy_or_fill.address(),
        start_count=counts[0],
        size_count=counts[1],
        axes=chosen,
        axis_count=len(chosen),
        relative_start=relative_anchor,
        relative_size=relative_shape,
        centered=centered,
    )
    if stddev is not None:
        kernel = normal.address(Drawing(data.dtype, has_source=True))
        row.assign(job.field("noise_kernel"), row.constant(kernel))
        row.assign(job.field("key"), row.key())
        row.assign(job.field("stddev"), number(row, "noise_stddev", stddev, np.float64))

    def complaint(at: Failure) -> str:
        if at.status == _NOT_FINITE:
            return "expected finite boxes in anchor and shape"
        return (
            f"expected {len(chosen)} numbers a box in both anchor and shape, got {at(counts[0])} "
            f"and {at(counts[1])}; name the axes with axis_names"
        )

    output = row.writable(data)
    whole = filling_job(row, output, fill)
    row.run(
        job,
        reads={"whole": whole, "fill": fill.values, "starts": starts, "sizes": sizes},
        writes={"target": output},
        scratch=scratch_for(fill),
        nanoseconds=0.01,
        fails=complaint,
    )
    return output
