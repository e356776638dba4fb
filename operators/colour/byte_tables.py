"""For kernels: mapping each channel of uint8 pixels through a table of 256 uint8."""

import numpy as np

from dalilite._jit import BytePtr, Pointer, Value, fragment, inlined
from dalilite._jit.byte_vectors import BYTE_LANES, look_up_bytes
from dalilite._jit.machine import local
from dalilite._jit.target import PERMUTES_BYTES
from dalilite._jit.vector import load, store, where

TABLE_SIZE = 256
_RUN = 1 << 13
"""All channels of so many pixels are done together, while they are in the first cache."""

_MOST_VECTOR_CHANNELS = 8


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


look_up_channels = _by_vectors if PERMUTES_BYTES else _one_by_one
"""``(target, source, pixels, tables, channels)``. The tables lie end to end, a channel's each.

The target must not overlap the source.
"""
