"""The kernel for rank filters of 3x3 pixels. The image's edge repeats.

So small a window needs no padded copy and no second pass. The kernel reads the source where it
lies, and writes a *band* of lines at once, whose windows share most of their taps.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import CACHE_LINE, pointer, read_ahead
from dalilite._jit.target import HAS_WIDE_WORDS
from dalilite._jit.vector import maximum, minimum

from .median_kernel import medians_of_three

_BAND = 4
_BAND_SOURCES = _BAND + 2
_VECTOR_BYTES = 64 if HAS_WIDE_WORDS else 32

Filter = Callable[[list[list[Value]]], list[Value]]
"""From the three taps of each of ``n + 2`` lines, the results for `n` lines. `n` is even."""


class Variant(NamedTuple):
    """What `filter_lines` is compiled for."""

    dtype: np.dtype[Any]
    rank: Literal["smallest", "median", "largest"]

    @property
    def lanes(self) -> int:
        """The elements that are filtered at once."""
        return _VECTOR_BYTES // self.dtype.itemsize


def _extremes(choose: Callable[[Value, Value], Value], taps: list[list[Value]]) -> list[Value]:
    # Columns go first, as in `morphology_kernel`, so that the same NaNs win.
    windows = (zip(*taps[top : top + 3], strict=True) for top in range(len(taps) - 2))
    return [
        functools.reduce(choose, (functools.reduce(choose, column) for column in columns))
        for columns in windows
    ]


_FILTERS: dict[str, Filter] = {
    "smallest": functools.partial(_extremes, minimum),
    "median": medians_of_three,
    "largest": functools.partial(_extremes, maximum),
}


@fragment
def _lines(image: Pointer, first: Value, last: Value, length: Value, count: int) -> list[Pointer]:
    """`count` lines from `first` on, each limited to the range from 0 to `last`."""
    return [image + minimum(maximum(first + y, 0), last) * length for y in range(count)]


@fragment
def _filter(
    targets: list[Pointer], sources: list[Pointer], taps: list[Value], lanes: int, variant: Variant
) -> None:
    """Write `lanes` elements of each line of a band. `taps` are the left, own and right columns."""
    results = _FILTERS[variant.rank]([[(line + x).load(lanes) for x in taps] for line in sources])
    # In a short band, the last target repeats. Its own result is written last.
    for target, result in reversed(list(zip(targets, results, strict=True))):
        (target + taps[1]).store(result)


@fragment
def _prefetch_share(band: Pointer, x: Value) -> None:
    """Prefetch the share of a later band that matches the vector at column `x` of this one."""
    for offset in range(0, _BAND * _VECTOR_BYTES, CACHE_LINE):
        read_ahead((band + x * _BAND).view(np.uint8) + offset)


@pool_kernel(
    source=ADDRESS, target=ADDRESS, height="i8", width="i8", channels="i8", start="i8", stop="i8"
)
def filter_lines(job: JobRecord, thread: Thread, variant: Variant) -> int:
    """Write the output's lines from `start` to `stop`."""
    source = pointer(job.source, variant.dtype)
    target = pointer(job.target, variant.dtype)
    length = job.width * job.channels
    reach = job.channels if job.width > 1 else 0
    has_vectors = length - 2 * reach >= variant.lanes
    step = variant.lanes if has_vectors else 1
    edge = max(reach, step) if reach else 0
    # Each span is a range of columns, and how far its taps lie to the left and to the right. At an
    # edge, a whole vector takes its own column for the one outside. That is right only for the
    # outermost pixel, and the last span overwrites the others.
    spans = (
        (0, edge, 0, reach),
        (length - edge, length, reach, 0),
        (reach, length - reach, reach, reach),
    )
    for top in range(job.start, job.stop, _BAND):
        sources = _lines(source, top - 1, job.height - 1, length, _BAND_SOURCES)
        targets = _lines(target, top, job.stop - 1, length, _BAND)
        next_sources = source + (top + _BAND + 1) * length
        next_targets = target + (top + _BAND) * length
        for start, stop, left, right in spans:
            for column in range(start, stop, step):
                x = min(column, stop - step)  # The last vector overlaps the one before it.
                taps = x - left, x, x + right
                if has_vectors:
                    _prefetch_share(next_sources, x)
                    _prefetch_share(next_targets, x)
                    _filter(targets, sources, taps, variant.lanes, variant)
                else:
                    _filter(targets, sources, taps, 1, variant)
    return 0
