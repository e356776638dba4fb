"""The epilogue: what a kernel does to its accumulators between the last sum and the store.

A *register tile* is a flat list of accumulators: for each of a few pixels, the same few vectors of
channels. Only a pixel's last vector can be partial.
"""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT
from dalilite._jit import ADDRESS, Pointer, Ptr, Record, Value, Variant, Vector, fragment, inlined
from dalilite._jit.machine import pointer, record_at
from dalilite._jit.values import constant
from dalilite._jit.vector import clamp, load_first, shuffle, store_first


class Epilogue(NamedTuple):
    """``clamp(sum * scale + shift + addend, low, high)``, without the parts that are None.

    Attributes:
        scale: A factor for each channel, as `shift` is a term for each.
        addend: An array that is laid out as the output.
        low: The lower limit. If it equals `high`, nothing is clamped.
    """

    scale: Array | None = None
    shift: Array | None = None
    addend: Array | None = None
    low: float = 0
    high: float = 0

    @property
    def clamps(self) -> bool:
        """Whether it has limits."""
        return self.low < self.high

    @property
    def is_bias_only(self) -> bool:
        """Whether it has nothing but, perhaps, a shift."""
        return self.scale is None and self.addend is None and not self.clamps


EPILOGUE_FIELDS = [
    ("target", ADDRESS),
    ("scale", ADDRESS),
    ("shift", ADDRESS),
    ("addend", ADDRESS),
    ("low", "f8"),
    ("high", "f8"),
    ("streams", "i8"),
]
"""The output, its `Epilogue` with 0 for None, and `should_stream`. They come first in a job."""

STREAMED_BYTES = 30 << 20
"""An output this large leaves the last cache before anything reads it. Streaming stores then save
reading each line before it is overwritten, which is a third of a copy's traffic."""

epilogue_of = record_at(np.dtype(EPILOGUE_FIELDS))
"""A job as a record of its `EPILOGUE_FIELDS` alone, so that all kinds of job share a kernel."""

Accumulators = tuple[Vector, ...]
"""A register tile, inside a kernel."""

Pointers = tuple[Ptr, ...]
"""For each pixel of a register tile, where its first vector is."""


def should_stream(output: Array, row_length: int) -> bool:
    """Whether to stream to an aligned output, which is written in rows of `row_length` elements."""
    return output.nbytes >= STREAMED_BYTES and row_length * output.itemsize % ALIGNMENT == 0


def _load_vectors(
    start: Pointer, plane: Value, channels: Value, count: int, lanes: int
) -> list[Value]:
    """`count` vectors that lie `plane` apart, and hold `channels` channels together."""
    full = [(start + plane * index).load(lanes) for index in range(count - 1)]
    last = load_first(start + plane * len(full), channels - len(full) * lanes, lanes)
    return [*full, last]


@fragment
def add_stored(
    sums: list[Value], pixels: list[Pointer], byte_offset: Value, plane: Value, channels: Value
) -> list[Value]:
    """Add the register tile that lies in memory, `byte_offset` from `pixels`."""
    count = len(sums) // len(pixels)
    lanes = sums[0].lanes or 1
    stored = []
    for pixel in pixels:
        moved = (pixel.view(np.uint8) + byte_offset).view(pixel.dtype)
        stored += _load_vectors(moved, plane, channels, count, lanes)
    return [total + value for total, value in zip(sums, stored, strict=True)]


def _with_channel_values(
    sums: list[Value], pixels: list[Pointer], values: Pointer, channels: Value
) -> list[tuple[Value, Value]]:
    """Pair each accumulator with its channels' part of `values`."""
    lanes = sums[0].lanes or 1
    count = len(sums) // len(pixels)
    vectors = _load_vectors(values, constant(lanes, np.int64), channels, count, lanes)
    return list(zip(sums, vectors * len(pixels), strict=True))


@fragment
def _scale(
    sums: list[Value], pixels: list[Pointer], factors: Pointer, channels: Value
) -> list[Value]:
    pairs = _with_channel_values(sums, pixels, factors, channels)
    return [total * factor for total, factor in pairs]


@fragment
def _shift(
    sums: list[Value], pixels: list[Pointer], terms: Pointer, channels: Value
) -> list[Value]:
    pairs = _with_channel_values(sums, pixels, terms, channels)
    return [total + term for total, term in pairs]


@fragment
def _clamp(sums: list[Value], low: Value, high: Value) -> list[Value]:
    return [clamp(total, low, high) for total in sums]


@inlined
def apply_epilogue(
    epilogue: Record,
    sums: Accumulators,
    pixels: Pointers,
    plane: int,
    first_channel: int,
    channels: int,
    variant: Variant,
) -> Accumulators:
    """The results for a register tile that is bound for `pixels`, in vectors `plane` apart."""
    if epilogue.scale:
        factors = pointer(epilogue.scale, variant.dtype) + first_channel
        sums = _scale(sums, pixels, factors, channels)
    if epilogue.shift:
        terms = pointer(epilogue.shift, variant.dtype) + first_channel
        sums = _shift(sums, pixels, terms, channels)
    if epilogue.addend:
        sums = add_stored(sums, pixels, epilogue.addend - epilogue.target, plane, channels)
    if epilogue.low < epilogue.high:
        sums = _clamp(sums, epilogue.low, epilogue.high)
    return sums


@fragment
def store_tile(sums: list[Value], pixels: list[Pointer], plane: Value, channels: Value) -> None:
    """Write a register tile, in vectors that lie `plane` apart.

    A tile that reaches past an edge points its spare pixels at earlier ones. The stores therefore
    go from the last pixel to the first, so that the real pixel's values stay.
    """
    count = len(sums) // len(pixels)
    lanes = sums[0].lanes or 1
    for index in reversed(range(len(sums))):
        pixel, vector = divmod(index, count)
        target = pixels[pixel] + plane * vector
        if vector < count - 1:
            target.store(sums[index])
        else:
            store_first(target, sums[index], channels - vector * lanes)


@fragment
def stream(target: Pointer, vector: Value) -> None:
    """Write a vector past the caches. It must be aligned to its size, or else to a cache line."""
    lanes = vector.lanes or 1
    line = min(ALIGNMENT // vector.dtype.itemsize, lanes)
    for first in range(0, lanes, line):
        (target + first).stream(shuffle([vector], range(first, first + line)))


@fragment
def stream_tile(sums: list[Value], pixels: list[Pointer], plane: Value) -> None:
    """As `store_tile`, past the caches. All vectors must be whole and aligned."""
    count = len(sums) // len(pixels)
    for index in reversed(range(len(sums))):
        pixel, vector = divmod(index, count)
        (pixels[pixel] + plane * vector).stream(sums[index])
