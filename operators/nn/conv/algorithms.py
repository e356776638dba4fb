"""The choice of an algorithm for a problem, and the weights in the form that it needs."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import align_up
from dalilite._jit.target import IS_WIDE

from ..kernels.epilogue import STREAMED_BYTES, Epilogue
from ..kernels.launch import Launch
from ..kernels.matmul import Matmul, matmul
from . import winograd
from .depthwise import plan_runs
from .direct import jobs_should_pack, plan_direct
from .filters import FilterLayout, pack_filters, unpacked
from .flat_grids import GridVariant
from .planar import plan_planar
from .problem import ConvProblem
from .runs import RunVariant

_Packer = Callable[[Resources, ConvProblem, Array], SetUp[Array]]

_TRANSPOSITION_COST = 18
"""Of one element, in the micro-kernel's multiplications of one element."""


class Filters:
    """Contiguous weights of PyTorch's shape, and each form that they were packed to.

    Attributes:
        reused: Whether later calls will use them too, so that packing costs next to nothing.
    """

    def __init__(self, weight: Array, *, reused: bool = False) -> None:
        self.weight = weight
        self.reused = reused
        self._packed: dict[object, Array] = {}

    def converted(self, dtype: np.dtype[Any]) -> Array:
        """The weights as they are, in the type of the input."""
        if dtype not in self._packed:
            self._packed[dtype] = self.weight.astype(dtype, copy=False)
        return self._packed[dtype]

    def packed(self, resources: Resources, problem: ConvProblem, pack: _Packer) -> SetUp[Array]:
        """What `pack` makes of the weights."""
        key = pack, problem.microkernel
        if key not in self._packed:
            weight = self.converted(problem.microkernel.dtype)
            self._packed[key] = yield from pack(resources, problem, weight)
        return self._packed[key]


def plan_tap_by_tap(problem: ConvProblem, threads: int, jobs_pack: bool = False) -> Launch:
    """The work by the fastest algorithm that sums, or compares, the taps as they are."""
    plan = plan_runs if RunVariant.of(problem) else plan_direct
    return plan(problem, threads, jobs_pack)


def streams_to(problem: ConvProblem) -> bool:
    """Whether an epilogue on channels should stream. A planar target's go to a buffer first."""
    # These kernels store a vector to each of many pixels in turn. Streamed halves of cache lines
    # would overflow the write-combining buffers, and be five times as slow as plain stores.
    stores_lines = problem.lanes * problem.itemsize >= ALIGNMENT
    has_aligned_rows = problem.section_channels * problem.itemsize % ALIGNMENT == 0
    is_in_place = not problem.target.is_planar
    return stores_lines and has_aligned_rows and is_in_place and _leaves_cache(problem)


def _leaves_cache(problem: ConvProblem) -> bool:
    return math.prod(problem.target.shape) * problem.itemsize >= STREAMED_BYTES


class _Plan(NamedTuple):
    """An algorithm's work on a problem.

    Attributes:
        pack: What brings the weights into the form that it needs; None if it takes them `unpacked`.
    """

    launch: Launch
    pack: _Packer | None
    streams: bool


@functools.lru_cache(1024)
def _plan_without_winograd(problem: ConvProblem, threads: int, reuses_filters: bool) -> _Plan:
    if GridVariant.of(problem):
        return _Plan(plan_planar(problem), None, _leaves_cache(problem))
    jobs_pack = not reuses_filters and (problem.is_depthwise or jobs_should_pack(problem, threads))
    launch = plan_tap_by_tap(problem, threads, jobs_pack)
    return _Plan(launch, None if jobs_pack else pack_filters, streams_to(problem))


@functools.lru_cache(1024)
def _plan(problem: ConvProblem, threads: int, reuses_filters: bool) -> _Plan:
    if winograd.is_faster(problem, reuses_filters):
        launch = winograd.plan_winograd(problem, threads)
        return _Plan(launch, winograd.transform_filters, streams_to(problem))
    return _plan_without_winograd(problem, threads, reuses_filters)


def pool(
    resources: Resources, problem: ConvProblem, source: Array, target: Array, scale: Array | None
) -> KernelWork:
    """The work that fills `target`, for a problem that has no weights."""
    launch, _, streams = _plan_without_winograd(problem, resources.threads, reuses_filters=True)
    return launch.on(source=source, target=target, scale=scale, streams=streams)


@functools.lru_cache(512)
def _as_matmul(problem: ConvProblem) -> Matmul | None:
    """A 1x1 problem in NCHW as a product with pixels in the lanes, if that is the faster way."""
    is_planar = all(
        view.is_planar or view.shape.c == 1 for view in (problem.source, problem.target)
    )
    if not (problem.is_pointwise and is_planar and problem.is_dense):
        return None
    images, height, width, _ = problem.target.shape
    pixels = height * width
    # In a small second cache, the product cuts long sums into blocks, which costs more than the
    # transpositions. The other way also packs the weights, and needs pixels to be worth that.
    has_long_sums = problem.inputs >= 256 and problem.outputs >= 64
    if has_long_sums and images * pixels >= 1024 and not IS_WIDE:
        return None
    # Each way's time, as a multiple of that for the multiplications that count.
    with_pixels_in_lanes = align_up(pixels, problem.lanes) / pixels
    with_channels_in_lanes = align_up(problem.outputs, problem.lanes) / problem.outputs
    with_channels_in_lanes += _TRANSPOSITION_COST * (1 / problem.inputs + 1 / problem.outputs)
    if with_pixels_in_lanes > with_channels_in_lanes:
        return None
    return Matmul(
        dtype=problem.microkernel.dtype,
        matrices=images * problem.groups,
        m=problem.outputs,
        k=problem.inputs,
        n=pixels,
        groups=problem.groups,
        a_plane_pitch=FilterLayout.of(problem).pitches.c if problem.transposed else 0,
    )


def convolve(
    resources: Resources,
    problem: ConvProblem,
    source: Array,
    filters: Filters,
    target: Array,
    epilogue: Epilogue,
) -> SetUp[None]:
    """Fill `target`, which is not empty."""
    if epilogue.is_bias_only and (shapes := _as_matmul(problem)):
        if problem.transposed:
            weights = yield from filters.packed(resources, problem, pack_filters)
        else:
            weights = filters.converted(source.dtype)
        yield matmul(resources, shapes, weights, source, target, epilogue.shift)
        return
    for plan_of in _plan, _plan_without_winograd:
        launch, pack, streams = plan_of(problem, resources.threads, filters.reused)
        if pack is None:
            weights = unpacked(problem, filters.converted(source.dtype))
        else:
            weights = yield from filters.packed(resources, problem, pack)
        work = launch.on(
            source=source, target=target, weights=weights, streams=streams, **epilogue._asdict()
        )
        yield work
        # Winograd's transforms would spread NaN or infinity beyond the windows that see it.
        if pack is not winograd.transform_filters or not np.count_nonzero(work.status):
            return
