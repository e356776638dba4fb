"""Dividing the target into *regions*, whose pixels all use the same taps. Each is one GEMM.

Every phase is a region of its own. A phase may also be *trimmed*: the cells near an edge then form
regions without the taps that would fall on padding. A 3x3 window with a padding of 1 has nine: the
inside with 9 taps, four edges with 6 and four corners with 4. That saves multiplications, and the
source needs no padded copy. But each region rounds its rows up to whole register tiles.
"""

import itertools
import math
from typing import NamedTuple

from dalilite._jit import align_up, ceil_div

from .problem import AxisWalk, ConvProblem, Phase

_MOST_TRIMMED_REGIONS = 49
_CELLS_OF_A_TILE = 384


class Stretch(NamedTuple):
    """Along one axis: one phase of the cells from `first` up to `end`, and its taps."""

    phase: int
    first: int
    end: int
    taps: Phase


class Region(NamedTuple):
    """A stretch along the height, and one along the width."""

    h: Stretch
    w: Stretch


def _whole_phases(walk: AxisWalk, target_size: int) -> list[Stretch]:
    return [
        Stretch(phase, 0, ceil_div(target_size - phase, len(walk.phases)), taps)
        for phase, taps in enumerate(walk.phases)
    ]


def _trimmed(whole: Stretch, walk: AxisWalk, source_size: int) -> list[Stretch]:
    # For each tap, the cells for which it lies inside the source.
    inside = {
        tap: range(
            ceil_div(-walk.origin - tap.distance, walk.step),
            ceil_div(source_size - walk.origin - tap.distance, walk.step),
        )
        for tap in whole.taps
    }
    changes = {cell for cells in inside.values() for cell in (cells.start, cells.stop)}
    cuts = sorted({0, whole.end} | {cell for cell in changes if 0 < cell < whole.end})
    return [
        Stretch(whole.phase, first, end, tuple(tap for tap in whole.taps if first in inside[tap]))
        for first, end in itertools.pairwise(cuts)
    ]


def _cost(problem: ConvProblem, regions: list[Region]) -> int:
    """About how many taps all rows of all register tiles go through."""
    images = problem.target.shape.n
    tiles = ceil_div(problem.cells.pixels, _CELLS_OF_A_TILE)
    total = 0
    for h, w in regions:
        pixels = images * (h.end - h.first) * (w.end - w.first)
        tiles_met = min(tiles, images * (h.end - h.first))
        rows = tiles_met * align_up(ceil_div(pixels, tiles_met), problem.microkernel.mr)
        total += rows * len(h.taps) * len(w.taps)
    return total


def regions_of(problem: ConvProblem, may_trim: bool) -> tuple[list[Region], bool]:
    """The regions, and whether they are trimmed. That depends on the problem alone."""
    source, h, w = problem.walk()
    rows = _whole_phases(h, problem.target.shape.h)
    columns = _whole_phases(w, problem.target.shape.w)
    whole = list(itertools.starmap(Region, itertools.product(rows, columns)))
    if not may_trim:
        return whole, False
    stretches = (
        [part for phase in rows for part in _trimmed(phase, h, source.shape.h)],
        [part for phase in columns for part in _trimmed(phase, w, source.shape.w)],
    )
    if math.prod(map(len, stretches)) > max(_MOST_TRIMMED_REGIONS, len(whole)):
        return whole, False
    trimmed = list(itertools.starmap(Region, itertools.product(*stretches)))
    if _cost(problem, trimmed) > _cost(problem, whole):
        return whole, False
    return trimmed, True
