"""Turning decoded integers into the output's type, as libsndfile scales them."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import LANES, Pointer, Ptr, Value, fragment, linked_kernel
from dalilite._jit.vector import interleave, zeros


class Output(NamedTuple):
    """A decoder's variant: the output's type, which is float32, int16 or int32."""

    target: np.dtype[Any]


def _scaled(values: Value, bits: Value, dtype: np.dtype[Any]) -> Value:
    full_scale = values << (32 - bits)
    if dtype == np.float32:
        return full_scale.astype(dtype) * 2.0**-31
    return (full_scale >> (32 - 8 * dtype.itemsize)).astype(dtype)


@fragment
def _write(target: Pointer, values: Pointer, bits: Value, lanes: int) -> None:
    target.store(_scaled(values.load(lanes), bits, target.dtype))


@fragment
def _write_pair(target: Pointer, left: Pointer, right: Pointer, bits: Value) -> None:
    target.store(_scaled(interleave([left.load(LANES), right.load(LANES)]), bits, target.dtype))


@fragment
def _add_channel(total: Value, values: Pointer, bits: Value) -> Value:
    return total + _scaled(values.load(total.lanes), bits, np.dtype(np.float32))


@fragment
def _write_mean(target: Pointer, total: Value, channels: Value) -> None:
    if target.dtype == np.float32:
        target.store(total / channels)


@linked_kernel
def emit(
    target: Ptr, planes: Ptr, stride: int, count: int, channels: int, bits: int, downmix: bool
) -> None:
    """Write `count` frames, from int32 `planes` of one channel each, which lie `stride` apart."""
    vectors_stop = count - count % LANES
    if channels == 1:
        for index in range(0, vectors_stop, LANES):
            _write(target + index, planes + index, bits, LANES)
        for index in range(vectors_stop, count):
            _write(target + index, planes + index, bits, 1)
    elif downmix:
        for index in range(0, vectors_stop, LANES):
            totals = zeros(np.float32, LANES)
            for channel in range(channels):
                totals = _add_channel(totals, planes + channel * stride + index, bits)
            _write_mean(target + index, totals, channels)
        for index in range(vectors_stop, count):
            total = zeros(np.float32, 1)
            for channel in range(channels):
                total = _add_channel(total, planes + channel * stride + index, bits)
            _write_mean(target + index, total, channels)
    else:
        pairs_stop = vectors_stop if channels == 2 else 0
        for index in range(0, pairs_stop, LANES):
            _write_pair(target + 2 * index, planes + index, planes + stride + index, bits)
        for index in range(pairs_stop, count):
            frame = target + index * channels
            for channel in range(channels):
                _write(frame + channel, planes + channel * stride + index, bits, 1)
