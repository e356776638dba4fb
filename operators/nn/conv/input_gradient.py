"""The gradient of a convolution's input, which is a transposed problem.

A network's first layer has a stride, and an input of so few channels that they would leave most
lanes empty. There, all phases of a cell share the lanes, as in a *sub-pixel convolution*.
That is a forward problem with a stride of 1, whose target has a pixel for each cell
and a channel for each channel of each phase. Its filters have zeros where a phase lacks a tap.
*Depth to space* then moves the phases to their pixels.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ADDRESS, JobRecord, Thread, pool_kernel
from dalilite._jit.machine import pointer

from ..kernels.epilogue import Epilogue
from ..kernels.launch import Launch, allocate
from ..kernels.maps import VIEW_FIELD, View
from ..kernels.microkernel import DENSE, MicroKernel
from ..kernels.tiles import (
    NHWC_FIELD,
    TILING_FIELD,
    Tiling,
    Vectors,
    nhwc,
    offset_at,
    pixel_tile,
    stretch_elements,
    tile_at,
)
from ..kernels.window import Axis, Window
from .algorithms import Filters, convolve
from .problem import AxisWalk, ConvProblem
from .winograd import NOT_FINITE


@pool_kernel(
    cells=ADDRESS,
    cell_strides=NHWC_FIELD,
    phases_h="i8",
    phases_w="i8",
    target=ADDRESS,
    target_view=VIEW_FIELD,
    tiling=TILING_FIELD,  # Of the target, in whole rows.
)
def _depth_to_space(job: JobRecord, thread: Thread, variant: Vectors) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    cell_strides = nhwc(job.cell_strides)
    strides = nhwc(job.target_view.strides)
    phases_w = job.phases_w
    is_finite = True
    for n in range(corner.n, corner.n + size.n):
        for y in range(corner.h, corner.h + size.h):
            cell_row, phase_y = divmod(y, job.phases_h)
            for phase_x in range(phases_w):
                first_channel = (phase_y * phases_w + phase_x) * size.c
                for channel in range(size.c):
                    source = pointer(job.cells, variant.dtype)
                    source += offset_at(cell_strides, n, cell_row, 0, first_channel + channel)
                    row = pointer(job.target, variant.dtype) + offset_at(strides, n, y, 0, channel)
                    for x in range(phase_x, size.w, phases_w):
                        value = source[0]
                        is_finite &= math.isfinite(value)
                        row[x * strides.w] = value
                        source += cell_strides.w
    return 0 if is_finite else NOT_FINITE


class _SubPixelPlan(NamedTuple):
    """A transposed problem as a sub-pixel convolution.

    Attributes:
        weight_indices: For each weight of `forward`, its index in the layer's flat weights; or -1.
    """

    forward: ConvProblem
    weight_indices: Array
    depth_to_space: Launch


def _tap_numbers(walk: AxisWalk) -> Array:
    """For each phase and each distance from the origin, the number of its tap; or -1."""
    numbers = np.full((len(walk.phases), walk.span), -1)
    for phase, taps in enumerate(walk.phases):
        for tap in taps:
            numbers[phase, tap.distance] = tap.number
    return numbers


def _weight_indices(problem: ConvProblem, h: AxisWalk, w: AxisWalk) -> Array:
    shape = problem.inputs, problem.outputs, problem.window.h.taps, problem.window.w.taps
    indices = np.arange(math.prod(shape)).reshape(shape)
    # Tap number -1 finds this last row or column.
    indices = np.pad(indices, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=-1)
    by_phase = indices.take(_tap_numbers(w), axis=3).take(_tap_numbers(h), axis=2)
    ordered = np.einsum("iopyqx->pqoiyx", by_phase)  # p and q are phases; y and x distances.
    return np.ascontiguousarray(ordered).reshape(-1, problem.inputs, h.span, w.span)


@functools.lru_cache(256)
def _plan_sub_pixel(problem: ConvProblem) -> _SubPixelPlan | None:
    """The plan, if the problem has few channels and several phases, which all have taps."""
    h = AxisWalk.of(problem.window.h, transposed=True, target_size=problem.target.shape.h)
    w = AxisWalk.of(problem.window.w, transposed=True, target_size=problem.target.shape.w)
    phases = len(h.phases) * len(w.phases)
    has_few_channels = problem.groups == 1 and 2 * problem.outputs <= problem.lanes
    has_no_gaps = all(axis.dilation == 1 and axis.taps >= axis.stride for axis in problem.window)
    if not (has_few_channels and has_no_gaps and phases > 1):
        return None

    dtype = problem.microkernel.dtype
    cells = View.of(problem.cells._replace(c=phases * problem.outputs), planar=False)
    # A problem takes its output's size from its target, so `after` has no part in it.
    axes = [Axis(walk.span, stride=1, dilation=1, before=-walk.origin, after=0) for walk in (h, w)]
    microkernel = MicroKernel.of(dtype, DENSE, cells.shape.c)
    forward = ConvProblem(microkernel, problem.source, cells, Window(*axes), 1, transposed=False)

    shape = problem.target.shape
    tile_pixels = max(stretch_elements(math.prod(shape)) // shape.c, shape.w)
    tiling = Tiling(shape, pixel_tile(shape, tile_pixels, shape.c))
    depth_to_space = Launch(
        _depth_to_space,
        problem.microkernel.vectors,
        jobs=tiling.tiles,
        nanoseconds=0.5 * math.prod(shape),
        cell_strides=cells.strides,
        phases_h=len(h.phases),
        phases_w=len(w.phases),
        target_view=problem.target,
        tiling=tiling,
    )
    return _SubPixelPlan(forward, _weight_indices(problem, h, w), depth_to_space)


def input_gradient(
    resources: Resources, problem: ConvProblem, dy: Array, weight: Array, dx: Array
) -> SetUp[None]:
    """Fill `dx`, the target of a transposed problem, which is not empty."""
    if plan := _plan_sub_pixel(problem):
        filters = Filters(np.append(weight, weight.dtype.type(0))[plan.weight_indices])
        cells = allocate(resources, plan.forward.target.shape, dx.dtype)
        yield from convolve(resources, plan.forward, dy, filters, cells, Epilogue())
        work = plan.depth_to_space.on(cells=cells, target=dx)
        yield work
        # The filters' zeros would spread NaN or infinity beyond the windows that see it.
        if not np.count_nonzero(work.status):
            return
    yield from convolve(resources, problem, dy, Filters(weight), dx, Epilogue())
