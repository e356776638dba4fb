"""Going through a depthwise sweep in *runs* of neighbouring cells, which share their loads.

Such sweeps do so little arithmetic that memory sets their pace. NHWC is therefore read in place,
a band of rows at a time, while the next band is fetched.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined
from dalilite._jit.machine import choose_pointer, local, pointer, read_ahead
from dalilite._jit.target import IS_WIDE
from dalilite._jit.vector import load_first

from ..kernels.blocks import fill_vector
from ..kernels.microkernel import DENSE
from ..kernels.tiles import Four, Vectors, dot, four, parts_of, share
from .filters import FilterLayout
from .problem import SOURCE, Sweep, read_source

RUNS = [*SOURCE, ("phases", "i8"), ("band", "i8"), ("steps", ADDRESS), ("weight_plane", "i8")]
"""The fields of a job that goes through runs.

`steps` holds where the table of each of the 1 or 2 `phases` down the rows starts, and the last one
ends. A table has each row's distance in the source, and the offset of its weights.
"""

_IN_PLACE, _COPIED, _BAND = 1 << 18, 3000, 1536
"""About how many vectors make a tile that is read in place, one that is copied, and a band."""


class RunVariant(NamedTuple):
    """How a run of `cells` cells is computed.

    Attributes:
        phases: As in the `Walk` along a row, whose `step` this has too.
        overhang: How many source pixels at either end may lie outside the row.
        ahead: How many lines of the source to fetch during one run.
    """

    dtype: np.dtype[Any]
    lanes: int
    kind: int
    cells: int
    step: int
    phases: tuple[tuple[tuple[int, int], ...], ...]
    overhang: int
    ahead: int

    @classmethod
    @functools.lru_cache(512)
    def of(cls, sweep: Sweep) -> "RunVariant | None":
        """The form for a sweep, or None if it is better left to the general algorithm."""
        (view, down, across), variant = sweep.walks(), sweep.variant
        usual = all(
            1 < axis.taps <= 7 and axis.stride <= 2 and axis.dilation == 1 for axis in sweep.window
        )
        count, cells = len(across.phases), parts_of(sweep.target.shape[2], len(across.phases))
        run = 7 if IS_WIDE or count == 1 else 4
        beyond = (cells - 1) * across.step + across.origin + across.span - view.shape[2]
        plain = variant.kind != DENSE and sweep.inputs == sweep.outputs == 1
        if not (
            usual and plain and cells >= run and max(-across.origin, beyond) <= across.span // 2
        ):
            return None
        ahead = parts_of(
            run * across.step * down.step * variant.lanes * variant.dtype.itemsize,
            64 * len(down.phases),
        )
        phases = tuple(map(tuple, across.phases))
        return cls(
            variant.dtype,
            variant.lanes,
            variant.kind,
            run,
            across.step,
            phases,
            across.span // 2,
            ahead,
        )

    @property
    def vectors(self) -> Vectors:
        """The form for kernels that all runs share."""
        return Vectors(self.dtype, self.lanes)

    @property
    def width(self) -> int:
        """The number of target pixels in a run."""
        return self.cells * len(self.phases)

    def pairs(self, row: list[Any], offset: Value) -> Iterator[tuple[Value, int, int]]:
        """Each source vector of a run, with a target pixel's number and the tap between them.

        `row` is a pointer, the stride between pixels, the number of the first, the number in the
        whole row, a pointer to padding, and the number of channels left.
        """
        start, stride, first, width, padding, channels = row
        uses = [
            (cell * self.step + distance, cell * len(self.phases) + phase, tap)
            for cell in range(self.cells)
            for phase, taps in enumerate(self.phases)
            for tap, distance in taps
        ]
        last = max(uses)[0]
        for index in range(last + 1):
            place = start + offset + stride * index
            if index < self.overhang:
                place = choose_pointer(first + index >= 0, place, padding)
            elif index > last - self.overhang:
                place = choose_pointer(first + index < width, place, padding)
            vector = load_first(place, channels, self.lanes)
            yield from ((vector, pixel, tap) for source, pixel, tap in uses if source == index)


@fragment
def _fetch(source: Pointer, target: Pointer, variant: RunVariant) -> tuple[Pointer, Pointer]:
    """Start fetching one run's share of both, and return where the next share starts."""
    line = 64 // variant.dtype.itemsize
    count = parts_of(variant.width * variant.lanes, line)
    for index in range(variant.ahead):
        read_ahead(source + index * line)
    for index in range(count):
        read_ahead(target + index * line)
    return source + variant.ahead * line, target + count * line


def traversal(visit: Callable[..., None]) -> Callable[..., None]:
    """Make a kernel that calls `visit` for each run of a tile, which has whole rows of cells.

    It takes the job; the tile's corner and extents; room for the source's blocks; where the tile's
    target is, its pitches, and its height and width; the weights; and the form.

    `visit` takes the job; a row for `RunVariant.pairs`; the rows, as `inside` takes them; the
    weights; where the run's target is, its stride, the pixels left in its row and the cells of it
    that the run before has done; the first channel's number; and the form.
    """

    def traverse(
        job: Any, cell: Four, cells: Four, blocks: Any, target: Any, weights: Any, variant: Any
    ) -> None:
        pitches, padding = four(job.pitches), local(variant.dtype, variant.lanes)
        fill_vector(padding, job.fill, variant)
        source = pointer(job.source, variant.dtype) + cell[0] * pitches[0] + cell[3]
        step, origin = job.step[0], (job.origin[0], job.origin[1])
        lowest, end, columns = 0, job.source_view.shape[1], job.source_view.shape[2]
        if job.planes:  # The blocks have their own padding.
            read_source(job, blocks, cell, cells, variant)
            lowest, end, columns = cell[1] * step + origin[0], 1 << 40, 1 << 40
            source = blocks - dot((0, lowest, origin[1], 0), pitches)
        (start, into, height, width), steps = target, pointer(job.steps, np.int64)
        halves, band = job.phases - 1, job.band
        for index in range(cells[0] * -(-height // band)):
            n, top = divmod(index, -(-height // band))
            top *= band
            bottom, image = min(top + band, height), source + n * pitches[0]
            coming = (cell[1] + (bottom - 1 >> halves)) * step + origin[0] + job.span[0]
            ahead = image + min(coming, end) * pitches[1], start + dot((n, bottom, 0, 0), into)
            for wanted in range(0, cells[2], variant.cells):
                left = min(wanted, cells[2] - variant.cells)
                x, first = left * (variant.width // variant.cells), left * variant.step + origin[1]
                seen = variant.overhang if job.planes else first
                for channel in range(0, cells[3], variant.lanes):
                    block, count = channel // variant.lanes, cells[3] - channel
                    column, number = image + dot((0, 0, first, block), pitches), cell[3] + channel
                    own = weights + number // variant.lanes * job.weight_plane
                    for y in range(top, bottom):
                        ahead = _fetch(ahead[0], ahead[1], variant)
                        begin = steps[y & halves]
                        table = steps + begin, (steps[(y & halves) + 1] - begin) // 2
                        rows = (
                            table,
                            (cell[1] + (y >> halves)) * step + origin[0],
                            lowest,
                            end,
                            pitches[1],
                        )
                        run = start + dot((n, y, x, block), into), into[2], width - x, wanted - left
                        if count >= variant.lanes:  # A constant count needs no masks.
                            row = column, pitches[2], seen, columns, padding, variant.lanes
                            visit(job, row, rows, own, run, number, variant)
                        else:
                            row = column, pitches[2], seen, columns, padding, count
                            visit(job, row, rows, own, run, number, variant)

    return inlined(traverse, suffix=visit.__name__)


@inlined
def inside(rows: Any, index: int) -> tuple[bool, int, int]:
    """Whether a row of taps is no padding, its offset in the source, and that of its weights.

    There are ``rows[0][1]`` rows.
    """
    (table, _), first, lowest, end, pitch = rows
    y = first + table[2 * index]
    return lowest <= y < end, y * pitch, table[2 * index + 1]


def run_tile(sweep: Sweep, whole: Four, threads: int) -> Four:
    """A tile of whole rows of cells. Where a side is NCHW, it has few channels and many rows."""
    (_, down, across), lanes = sweep.walks(), sweep.variant.lanes
    area = down.step * across.step * len(down.phases) * len(across.phases)
    if sweep.source.strides[3] == sweep.target.strides[3] == 1:
        channels, pixels = whole[3], _IN_PLACE // (area * parts_of(whole[3], lanes))
    else:
        planes = max(_COPIED // (area * whole[1] * whole[2]), 1)
        channels, pixels = (
            planes * lanes,
            _COPIED * 2 // area // min(planes, parts_of(whole[3], lanes)),
        )
    rows = max(pixels // whole[2], 2 * down.span)
    folded = share(
        (whole[0], whole[1], 1, whole[3]),
        rows,
        channels,
        (1, lanes),
        threads,
        channels < whole[3],
        2,
    )
    return folded[0], folded[1], whole[2], folded[3]


def run_fields(sweep: Sweep, tile: Four) -> dict[str, Any]:
    """The `RUNS` fields for a tile of cells."""
    layout, (_, down, across) = FilterLayout.of(sweep), sweep.walks()
    fields, phases = sweep.source_fields(tile, tile[3] // sweep.variant.lanes), len(down.phases)
    row_size = sweep.window.across.taps * layout.tap_step
    tables = [[value for tap, y in phase for value in (y, tap * row_size)] for phase in down.phases]
    ends = np.cumsum([phases + 1, *map(len, tables)]).tolist()
    area = down.step * across.step * phases * len(across.phases)
    vectors = area * tile[2] * parts_of(sweep.target.shape[3], sweep.variant.lanes)
    return (fields | sweep.in_place() if sweep.source.strides[3] == 1 else fields) | {
        "phases": phases,
        "band": phases * min(max(_BAND // vectors, 1), 8),
        "steps": np.array(ends + [value for table in tables for value in table], np.int64),
        "weight_plane": layout.pitches[3],
    }
