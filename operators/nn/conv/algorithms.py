"""The choice of an algorithm for a problem, and the weights in the form that it needs."""

from collections.abc import Callable

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..kernels.epilogue import Epilogue
from ..kernels.launch import Launch
from . import winograd
from .depthwise import plan_runs
from .direct import plan_direct
from .filters import pack_filters
from .problem import ConvProblem
from .runs import RunVariant

_Packer = Callable[[Resources, ConvProblem, Array], SetUp[Array]]


class Filters:
    """Contiguous weights of PyTorch's shape, and each form that they were packed to.

    Attributes:
        reused: Whether later calls will use them too, so that packing costs next to nothing.
    """

    def __init__(self, weight: Array, *, reused: bool = False) -> None:
        self.weight = weight
        self.reused = reused
        self._packed: dict[object, Array] = {}

    def packed(self, resources: Resources, problem: ConvProblem, pack: _Packer) -> SetUp[Array]:
        """What `pack` makes of the weights."""
        key = pack, problem.microkernel
        if key not in self._packed:
            weight = self.weight.astype(problem.microkernel.dtype, copy=False)
            self._packed[key] = yield from pack(resources, problem, weight)
        return self._packed[key]


def plan_tap_by_tap(problem: ConvProblem, threads: int) -> Launch:
    """The work by the fastest algorithm that sums, or compares, the taps as they are."""
    plan = plan_runs if RunVariant.of(problem) else plan_direct
    return plan(problem, threads)


def convolve(
    resources: Resources,
    problem: ConvProblem,
    source: Array,
    filters: Filters,
    target: Array,
    epilogue: Epilogue,
) -> SetUp[None]:
    """Fill `target`, which is not empty."""
    arrays = {"source": source, "target": target, **epilogue._asdict()}
    if winograd.is_faster(problem, filters.reused):
        points = yield from filters.packed(resources, problem, winograd.transform_filters)
        work = winograd.plan_winograd(problem, resources.threads).on(weights=points, **arrays)
        yield work
        if not np.count_nonzero(work.status):
            return
        # A job met NaN or infinity, which must reach only the pixels whose windows see it.
    weights = yield from filters.packed(resources, problem, pack_filters)
    yield plan_tap_by_tap(problem, resources.threads).on(weights=weights, **arrays)
