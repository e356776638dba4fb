"""The one inner loop of convolution and pooling: a product whose operands are found by tables.

    target[rows[m].second] = sum over k of source[rows[m].first + steps[k].first]
                                           * factors[steps[k].second]

Each table lists pairs of offsets. With pixels as rows and a filter's taps as steps, this is a
convolution. With the two tables exchanged, it is the gradient of the weights.
"""

from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, linked_kernel
from dalilite._jit.machine import barrier, pointer, prefetch, read_ahead, record_at
from dalilite._jit.target import IS_WIDE
from dalilite._jit.values import constant
from dalilite._jit.vector import clamp, load_first, multiply_add, store_first, where

from .tiles import Four, Vectors, dot

DENSE, LANEWISE, SUM, MAXIMUM = range(4)
"""How a step combines: a number of the source times vectors of factors; a vector of the source
times one of factors; or, with no factors, a vector of the source alone."""

FINISH = [
    ("target", ADDRESS),
    ("scale", ADDRESS),
    ("shift", ADDRESS),
    ("addend", ADDRESS),
    ("low", "f8"),
    ("high", "f8"),
]
"""The first fields of a job, which give ``clamp(sum * scale + shift + addend, low, high)``.

All but the limits are addresses, or 0. `addend` is laid out as `target`.
"""
finish_of = record_at(np.dtype(FINISH))

_WIDEST = 4 if IS_WIDE else 2
_DEPTH = 576
"""How many steps are done on all rows before the next, so that their factors stay in the cache."""


class Product(NamedTuple):
    """The form of a product.

    Attributes:
        kind: One of `DENSE` and the rest.
        height: How many rows are done at once. Tables of rows are padded to a multiple of it.
        widest: The most vectors of channels that are done at once.
    """

    dtype: np.dtype[Any]
    lanes: int
    kind: int
    height: int
    widest: int

    @classmethod
    def of(cls, dtype: np.dtype[Any], kind: int, channels: int = 1) -> "Product":
        """The form for groups of so many output channels. A narrow one has more rows."""
        lanes = Vectors.of(dtype).lanes
        wide = kind == DENSE and channels > lanes
        return cls(dtype, lanes, kind, 6 if wide else 9, _WIDEST if wide else 1)

    @property
    def vectors(self) -> Vectors:
        """The form for kernels that all kinds share."""
        return Vectors(self.dtype, self.lanes)


@inlined
def pad_rows(rows: Any, count: int, variant: Any) -> None:
    """Repeat the last of `count` rows, up to a multiple of the form's height."""
    for index in range(2 * count, 2 * (count + -count % variant.height)):
        rows[index] = rows[index - 2]


@inlined
def list_pixels(table: Any, size: tuple[int, int, int], first: Four, second: Four) -> int:
    """List the pixels of a box, by their offsets under two sets of strides. Returns how many."""
    count = 0
    for n in range(size[0]):
        for y in range(size[1]):
            for x in range(size[2]):
                table[2 * count] = dot((n, y, x, 0), first)
                table[2 * count + 1] = dot((n, y, x, 0), second)
                count += 1
    return count


def _width(sums: list[Value], places: list[Pointer]) -> int:
    return len(sums) // len(places)


def _load(place: Pointer, plane: Value, channels: Value, width: int, lanes: int) -> list[Value]:
    """`width` vectors, of which only the last can be short."""
    whole = [(place + plane * index).load(lanes) for index in range(width - 1)]
    return [*whole, load_first(place + plane * (width - 1), channels - (width - 1) * lanes, lanes)]


def combined(total: Value, value: Value, kind: int) -> Value:
    """One step of a `SUM`, or of a `MAXIMUM` in which NaN wins."""
    if kind == SUM:
        return total + value
    return where(value.differs(value), value, where(value > total, value, total))


@fragment
def _start(width: int, variant: Product) -> list[Value]:
    empty, width = -np.inf if variant.kind == MAXIMUM else 0, min(width, variant.widest)
    return [constant(empty, variant.dtype, variant.lanes)] * (variant.height * width)


@fragment
def _places(start: Pointer, rows: Pointer, variant: Product) -> list[Pointer]:
    return [start + rows[2 * index] for index in range(variant.height)]


@fragment
def _step(
    sums: list[Value], places: list[Pointer], offset: Value, factors: list[Any], variant: Product
) -> list[Value]:
    """`sums` has a few vectors for each of `places`. `factors` is a pointer and a plane's size."""
    if variant.kind in (SUM, MAXIMUM):
        pairs = zip(sums, [(place + offset).load(variant.lanes) for place in places], strict=True)
        return [combined(total, value, variant.kind) for total, value in pairs]
    start, plane = factors
    vectors = [(start + plane * index).load(variant.lanes) for index in range(_width(sums, places))]
    results: list[Value] = []
    for place in places:
        value = (place + offset).load(None if variant.kind == DENSE else variant.lanes)
        for vector in vectors:
            results.append(multiply_add(vector, value, sums[len(results)]))
        barrier(results[-len(vectors) :] if variant.kind == DENSE else [])
    return results


@fragment
def _added(
    sums: list[Value], places: list[Pointer], moved: Value, plane: Value, channels: Value
) -> list[Value]:
    """Add what lies `moved` bytes from the places."""
    width, lanes, values = _width(sums, places), sums[0].lanes or 1, []
    for place in places:
        values += _load(
            (place.view(np.uint8) + moved).view(place.dtype), plane, channels, width, lanes
        )
    return [total + value for total, value in zip(sums, values, strict=True)]


@fragment
def _by_channel(
    sums: list[Value], places: list[Pointer], values: Pointer, channels: Value, multiplies: int
) -> list[Value]:
    lanes = sums[0].lanes or 1
    vectors = _load(values, constant(lanes, np.int64), channels, _width(sums, places), lanes)
    pairs = zip(sums, vectors * len(places), strict=True)
    return [total * vector if multiplies else total + vector for total, vector in pairs]


@fragment
def _clamped(sums: list[Value], low: Value, high: Value) -> list[Value]:
    return [clamp(total, low, high) for total in sums]


@fragment
def store_sums(sums: list[Value], places: list[Pointer], plane: Value, channels: Value) -> None:
    """Write a few vectors at each place, from the last, so that the first of equal places wins."""
    width, lanes = _width(sums, places), sums[0].lanes or 1
    for index in reversed(range(len(sums))):
        target = places[index // width] + plane * (index % width)
        if index % width < width - 1:
            target.store(sums[index])
        else:
            store_first(target, sums[index], channels - (width - 1) * lanes)


@inlined
def finished(
    sums: Any, places: Any, plane: int, channel: int, channels: int, job: Any, variant: Any
) -> Any:
    """Apply a job's `FINISH` to the sums for `channels` channels from `channel` on."""
    if job.scale:
        sums = _by_channel(sums, places, pointer(job.scale, variant.dtype) + channel, channels, 1)
    if job.shift:
        sums = _by_channel(sums, places, pointer(job.shift, variant.dtype) + channel, channels, 0)
    if job.addend:
        sums = _added(sums, places, job.addend - job.target, plane, channels)
    if job.low < job.high:
        sums = _clamped(sums, job.low, job.high)
    return sums


@fragment
def _fetch_target(places: list[Pointer], plane: Value, width: int) -> None:
    for place in places:
        for index in range(width):
            prefetch(place + plane * index)


def _pass_of(width: int) -> Any:
    def run_pass(
        source: Any, factors: Any, target: Any, rows: Any, steps: Any, job: Any, variant: Any
    ) -> None:
        start, plane, channel, channels, adds = target
        table, depth = steps
        weights, weight_plane, weights_follow = factors
        for first in range(0, rows[1], variant.height):
            # Each step fetches one line: first of the factors that follow, then of the source.
            turn, size = first // variant.height, depth * variant.lanes
            ahead = weights + turn * weight_plane + (table[1] if depth else 0) + size
            if turn >= width * weights_follow:
                done = (turn - width * weights_follow) * size
                ahead = source[1] + done if done < source[2] else weights
            _fetch_target(_places(start, rows[0] + 2 * first + 1, variant), plane, width)
            places, sums = _places(source[0], rows[0] + 2 * first, variant), _start(width, variant)
            for index in range(depth):
                vectors = weights + table[2 * index + 1], weight_plane
                sums = _step(sums, places, table[2 * index], vectors, variant)
                if variant.kind == DENSE:
                    read_ahead(ahead + index * variant.lanes)
            places = _places(start, rows[0] + 2 * first + 1, variant)
            if adds:
                sums = _added(sums, places, 0, plane, channels)
            if channel >= 0:
                sums = finished(sums, places, plane, channel, channels, job, variant)
            store_sums(sums, places, plane, channels)

    return inlined(run_pass, suffix=width)


_pass1, _pass2, _pass3, _pass4 = map(_pass_of, range(1, 5))


@linked_kernel
def multiply(
    source: Any, factors: Any, target: Any, rows: Any, steps: Any, job: Any, variant: Any
) -> None:
    """Compute up to the form's `widest` vectors of channels.

    Args:
        source: A pointer; and a pointer and a count, of elements that are worth fetching meanwhile.
        factors: A pointer; the distance from one vector of channels to the next; and whether those
            that follow in memory come next, and are worth fetching.
        target: A pointer and such a distance; the first channel's number for the job's `FINISH`,
            or -1 to skip that; the number of channels; and whether to add to what is there.
        rows: A table and its length.
        steps: Likewise.
    """
    start, plane, channel, channels, adds = target
    table, depth = steps
    chunks = max(-(-depth // _DEPTH), 1) if variant.kind != MAXIMUM else 1
    size = -(-depth // chunks)
    for chunk in range(chunks):
        part = table + 2 * chunk * size, min(size, depth - chunk * size)
        into = start, plane, channel if chunk == chunks - 1 else -1, channels, adds or chunk > 0
        if variant.widest == 1 or channels <= variant.lanes:
            _pass1(source, factors, into, rows, part, job, variant)
        elif variant.widest == 2 or channels <= 2 * variant.lanes:
            _pass2(source, factors, into, rows, part, job, variant)
        elif channels <= 3 * variant.lanes:
            _pass3(source, factors, into, rows, part, job, variant)
        else:
            _pass4(source, factors, into, rows, part, job, variant)
