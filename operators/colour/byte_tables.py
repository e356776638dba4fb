"""For kernels: mapping each channel of uint8 pixels through a table of 256 uint8."""

import functools
import operator

import numpy as np

from dalilite._jit import BytePtr, Pointer, Value, fragment, inlined, kernel
from dalilite._jit.byte_vectors import BYTE_LANES, look_up_bytes
from dalilite._jit.machine import local
from dalilite._jit.target import PERMUTES_BYTES, VECTOR_REGISTER
from dalilite._jit.values import call
from dalilite._jit.vector import deinterleave, interleave, load, shuffle, store, where

TABLE_SIZE = 256
_RUN = 1 << 13
"""All channels of so many pixels are done together, while they are in the first cache."""

_MOST_VECTOR_CHANNELS = 8
_AVX2_PIXELS = 32
_PIECE = 16
_HALF = TABLE_SIZE // 2
_RGB_TABLES = 3 * TABLE_SIZE


@inlined
def _one_by_one(
    target: BytePtr, source: BytePtr, pixels: int, tables: BytePtr, channels: int
) -> None:
    for start in range(0, pixels, _RUN):
        for channel in range(channels):
            table = tables + channel * TABLE_SIZE
            index = start * channels + channel
            for _ in range(min(_RUN, pixels - start)):
                target[index] = table[source[index]]
                index += channels


@fragment
def _with_channel(
    results: Value, keys: Value, tables: Pointer, lane_channels: Pointer, channel: Value
) -> Value:
    """`results`, with the lanes of one channel looked up."""
    values = look_up_bytes(tables + channel * TABLE_SIZE, keys)
    return where(lane_channels.load(BYTE_LANES).equals(channel), values, results)


@inlined
def _by_vectors(
    target: BytePtr, source: BytePtr, pixels: int, tables: BytePtr, channels: int
) -> None:
    # A vector goes through all tables, and each lane keeps what its own channel's gave.
    done = 0
    if 0 < channels <= _MOST_VECTOR_CHANNELS:
        lane_channels = local(np.uint8, BYTE_LANES)
        for lane in range(BYTE_LANES):
            lane_channels[lane] = 0
        for channel in range(1, channels):
            for lane in range(channel, BYTE_LANES, channels):
                lane_channels[lane] = channel
        # Each vector starts with a pixel. What it writes past its last whole one, the next repeats.
        step = BYTE_LANES // channels
        while (pixels - done) * channels >= BYTE_LANES:
            results = keys = load(source + done * channels, BYTE_LANES)
            for channel in range(channels):
                results = _with_channel(results, keys, tables, lane_channels, channel)
            store(target + done * channels, results)
            done += step
    offset = done * channels
    _one_by_one(target + offset, source + offset, pixels - done, tables, channels)


def _shuffled(piece: Value, keys: Value) -> Value:
    """AVX2's look-up among 16 bytes, by each key's lower four bits; 0 where its top bit is set."""
    both_halves = shuffle([piece], [*range(_PIECE)] * 2)
    return Value(call("llvm.x86.avx2.pshuf.b", keys.ir.type, both_halves.ir, keys.ir), np.uint8)


@fragment
def _difference_pieces(differences: Pointer, table: Pointer) -> None:
    """XOR each piece of a table with the piece before it, within each half of the table."""
    for start in range(0, TABLE_SIZE, _PIECE):
        piece = (table + start).load(_PIECE)
        if start % _HALF:
            piece ^= (table + start - _PIECE).load(_PIECE)
        (differences + start).store(piece)


def _looked_up(differences: Pointer, keys: Value) -> Value:
    # Subtracting a piece's start sets the top bit of the keys below it. So a key gets a value from
    # its own piece and from each earlier one, and those differences add up to its entry.
    halves = []
    for half in 0, _HALF:
        terms = (
            _shuffled((differences + half + start).load(_PIECE), (keys & (_HALF - 1)) - start)
            for start in range(0, _HALF, _PIECE)
        )
        halves.append(functools.reduce(operator.xor, terms))
    return where(keys < _HALF, *halves)


@fragment
def _map_pixels(target: Pointer, source: Pointer, differences: Pointer, channels: int) -> None:
    planes = deinterleave(source.load(_AVX2_PIXELS * channels), channels)
    tables = (differences + channel * TABLE_SIZE for channel in range(channels))
    target.store(interleave(list(map(_looked_up, tables, planes))))


@kernel
def _by_pieces(
    target: BytePtr, source: BytePtr, pixels: int, tables: BytePtr, channels: int
) -> None:
    if pixels < _AVX2_PIXELS or channels not in (1, 3):
        _one_by_one(target, source, pixels, tables, channels)
        return
    differences = local(np.uint8, _RGB_TABLES)
    for start in range(0, channels * TABLE_SIZE, TABLE_SIZE):
        _difference_pieces(differences + start, tables + start)
    for step in range(0, pixels, _AVX2_PIXELS):
        pixel = min(step, pixels - _AVX2_PIXELS)  # The last vector overlaps the one before it.
        if channels == 1:
            _map_pixels(target + pixel, source + pixel, differences, 1)
        else:
            _map_pixels(target + 3 * pixel, source + 3 * pixel, differences, 3)


look_up_channels = _by_vectors if PERMUTES_BYTES else _by_pieces if VECTOR_REGISTER else _one_by_one
"""``(target, source, pixels, tables, channels)``. The tables lie end to end, a channel's each.

The target must not overlap the source.
"""
