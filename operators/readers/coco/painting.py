"""Polygons and run lengths as a label for each pixel. Edges fall as in the COCO API.

A polygon is filled by the even-odd rule, down each column: its edges mark the pixels at which
inside and outside swap, and a running XOR from the top row down turns those marks into the mask.
"""

import math

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._jit import (
    ADDRESS,
    BytePtr,
    FloatPtr,
    JobRecord,
    Ptr,
    Thread,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import clear, pointer

from ...decoders.whole import MAX_PIXELS
from .annotations import Annotations

_FINE = 5
"""Outlines are walked on a grid of this many steps a pixel."""


@inlined
def _fine(coordinate: float) -> int:
    return int(_FINE * np.float64(coordinate) + 0.5)


@kernel
def _trace(start: FloatPtr, end: FloatPtr, toggles: BytePtr, height: int, width: int) -> None:
    """Toggle the first pixel below each place where an edge crosses the middle of a column."""
    x0, y0 = _fine(start[0]), _fine(start[1])
    x1, y1 = _fine(end[0]), _fine(end[1])
    # Walk along the edge's longer axis, in the rising direction.
    is_flat = abs(x1 - x0) >= abs(y1 - y0)
    is_reversed = x0 > x1 if is_flat else y0 > y1
    if is_reversed:
        x0, x1 = x1, x0
        y0, y1 = y1, y0
    steps = x1 - x0 if is_flat else y1 - y0
    rise = y1 - y0 if is_flat else x1 - x0
    slope = rise / max(steps, 1)
    last_x = last_y = 0
    for step in range(steps + 1):
        x = x0 + step if is_flat else int(x0 + slope * step + 0.5)
        y = int(y0 + slope * step + 0.5) if is_flat else y0 + step
        column, phase = divmod(min(x, last_x), _FINE)
        crosses_middle = step > 0 and x != last_x and phase == _FINE // 2
        if crosses_middle and 0 <= column < width:
            row_below = math.ceil((min(y, last_y) + 0.5) / _FINE - 0.5)
            toggles[min(max(row_below, 0), height) * width + column] ^= 1
        last_x, last_y = x, y


@inlined
def _fill_polygon(
    job: JobRecord, points: FloatPtr, count: int, label: int, toggles: BytePtr, target: Ptr
) -> None:
    """`toggles` has one more row than the image. It must be all zeros, and is left so."""
    height, width = job.height, job.width
    top = height
    bottom = 0
    for vertex in range(count):
        following = (vertex + 1) % count
        _trace(points + 2 * vertex, points + 2 * following, toggles, height, width)
        vertex_y = int(points[2 * vertex + 1])
        top = min(top, vertex_y - 1)
        bottom = max(bottom, vertex_y + 2)
    bottom = min(bottom, height)
    for y in range(max(top, 0), bottom):
        inside = toggles + y * width
        below = inside + width
        row = target + y * width
        for x in range(width):
            row[x] = max(row[x], label) if inside[x] else row[x]
            below[x] ^= inside[x]
            inside[x] = 0
    clear(toggles + bottom * width, width)


@inlined
def _fill_runs(job: JobRecord, runs: Ptr, count: int, label: int, target: Ptr) -> None:
    """Runs go down the columns, and are in turn outside and inside the object."""
    height, width = job.height, job.width
    run_start = 0
    for index in range(count):
        if index % 2:
            for pixel in range(run_start, min(run_start + runs[index], height * width)):
                x, y = divmod(pixel, height)
                target[y * width + x] = max(target[y * width + x], label)
        run_start += runs[index]


@pool_kernel(
    target=ADDRESS,
    height="i8",
    width="i8",
    labels=ADDRESS,
    polygons=ADDRESS,
    polygon_count="i8",
    vertices=ADDRESS,
    coded=ADDRESS,
    coded_count="i8",
    runs=ADDRESS,
    starts=ADDRESS,
    counts=ADDRESS,
)
def _paint(job: JobRecord, thread: Thread, variant: None) -> int:
    """Paint one image's objects, given as in `Annotations`. The higher label wins an overlap."""
    target = pointer(job.target, np.int32)
    labels = pointer(job.labels, np.int32)
    toggles = pointer(thread.scratch, np.uint8)
    clear(target, job.height * job.width)
    clear(toggles, (job.height + 1) * job.width)
    for number in range(job.polygon_count):
        polygon = pointer(job.polygons, np.int32) + 3 * number
        owner, first_vertex, end_vertex = polygon[0], polygon[1], polygon[2]
        points = pointer(job.vertices, np.float32) + 2 * first_vertex
        _fill_polygon(job, points, end_vertex - first_vertex, labels[owner], toggles, target)
    for number in range(job.coded_count):
        owner = pointer(job.coded, np.int32)[number]
        runs = pointer(job.runs, np.uint32) + pointer(job.starts, np.int64)[number]
        _fill_runs(job, runs, pointer(job.counts, np.int64)[number], labels[owner], target)
    return 0


def painted(context: OpContext, annotations: Annotations) -> SetUp[Batch]:
    """An int32 HWC mask for each row."""
    images = context.indices
    runs = annotations.runs
    sizes = annotations.sizes[images].astype(np.int64)
    context.require(
        (sizes.min(axis=1) > 0) & (sizes.prod(axis=1) <= MAX_PIXELS),
        lambda row: f"expected 1 to {MAX_PIXELS:,} pixels, got a size of {sizes[row].tolist()}",
    )
    output = context.allocate(np.insert(sizes, 2, 1, axis=1), np.int32, "HWC")
    fields = "labels", "polygons", "vertices", "coded"
    jobs = _paint.jobs(
        len(context),
        target=output.addresses,
        height=sizes[:, 0],
        width=sizes[:, 1],
        polygon_count=annotations.polygons.counts[images],
        coded_count=annotations.coded.counts[images],
        runs=address_of(runs.values),
        starts=address_of(runs.starts) + 8 * annotations.coded.starts[images],
        counts=address_of(runs.counts) + 8 * annotations.coded.starts[images],
        **{name: getattr(annotations, name).batch(images).addresses for name in fields},
    )
    holds = output, *runs, *(getattr(annotations, name).values for name in fields)
    call = KernelCall(
        _paint, jobs, scratch=(output.sizes + sizes[:, 1]).max(initial=0), holds=holds
    )
    yield KernelWork(call, cost=output.sizes, nanoseconds=output.total)
    return output
