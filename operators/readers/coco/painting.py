"""Polygons and run lengths as a label for each pixel. Edges fall as in the COCO API."""

import math
from typing import Any

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.machine import clear, pointer

from ...decoders.whole import MAX_PIXELS
from .annotations import Annotations

_FINE = 5
"""Outlines are walked on a grid of this many steps a pixel."""


@inlined
def _fine(coordinate: float) -> int:
    return int(_FINE * np.float64(coordinate) + 0.5)


@kernel
def _trace(start: Any, end: Any, toggles: Any, height: int, width: int) -> None:
    """Toggle the first pixel below each place where an edge crosses the middle of a column."""
    x, y, far_x, far_y = _fine(start[0]), _fine(start[1]), _fine(end[0]), _fine(end[1])
    is_flat = abs(far_x - x) >= abs(far_y - y)
    if x > far_x if is_flat else y > far_y:
        x, y, far_x, far_y = far_x, far_y, x, y
    steps = far_x - x if is_flat else far_y - y
    slope, last_u, last_v = (far_y - y if is_flat else far_x - x) / max(steps, 1), 0, 0
    for step in range(steps + 1):
        u = x + step if is_flat else int(x + slope * step + 0.5)
        v = int(y + slope * step + 0.5) if is_flat else y + step
        column, phase = divmod(min(u, last_u), _FINE)
        if step and u != last_u and phase == _FINE // 2 and 0 <= column < width:
            row = min(max(math.ceil((min(v, last_v) + 0.5) / _FINE - 0.5), 0), height)
            toggles[row * width + column] ^= 1
        last_u, last_v = u, v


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
def _paint(job: Any, thread: Any, variant: None) -> int:
    # Where objects overlap, the higher label wins.
    target, labels = pointer(job.target, np.int32), pointer(job.labels, np.int32)
    toggles, height, width = pointer(thread.scratch, np.uint8), job.height, job.width
    clear(target, height * width)
    clear(toggles, (height + 1) * width)
    for number in range(job.polygon_count):
        polygon = pointer(job.polygons, np.int32) + 3 * number
        points, count = pointer(job.vertices, np.float32) + 2 * polygon[1], polygon[2] - polygon[1]
        label, top, bottom = labels[polygon[0]], height, 0
        for at in range(count):
            _trace(points + 2 * at, points + 2 * ((at + 1) % count), toggles, height, width)
            top, bottom = (
                min(top, int(points[2 * at + 1]) - 1),
                max(bottom, int(points[2 * at + 1]) + 2),
            )
        bottom = min(bottom, height)
        for y in range(max(top, 0), bottom):
            inside, below, row = toggles + y * width, toggles + (y + 1) * width, target + y * width
            for x in range(width):
                row[x] = max(row[x], label) if inside[x] else row[x]
                below[x], inside[x] = below[x] ^ inside[x], 0
        clear(toggles + bottom * width, width)
    for number in range(job.coded_count):
        label, place = labels[pointer(job.coded, np.int32)[number]], 0
        runs = pointer(job.runs, np.uint32) + pointer(job.starts, np.int64)[number]
        for index in range(pointer(job.counts, np.int64)[number]):
            for at in range(place, min(place + runs[index], height * width) if index % 2 else 0):
                x, y = divmod(at, height)
                target[y * width + x] = max(target[y * width + x], label)
            place += runs[index]
    return 0


def painted(context: OpContext, annotations: Annotations) -> SetUp[Batch]:
    """An int32 HWC mask for each row."""
    images, runs = context.indices, annotations.runs
    sizes = annotations.sizes[images].astype(np.int64)
    context.require(
        sizes.prod(axis=1) <= MAX_PIXELS,
        lambda row: f"expected at most {MAX_PIXELS:,} pixels, got {sizes[row].tolist()}",
    )
    output = context.allocate(np.insert(sizes, 2, 1, axis=1), np.int32, "HWC")
    tables = "labels", "polygons", "vertices", "coded"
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
        **{name: getattr(annotations, name).batch(images).addresses for name in tables},
    )
    holds = output, *runs, *(getattr(annotations, name).values for name in tables)
    call = KernelCall(
        _paint, jobs, scratch=(output.sizes + sizes[:, 1]).max(initial=0), holds=holds
    )
    yield KernelWork(call, cost=output.sizes, nanoseconds=output.total)
    return output
