"""Turning decoded integers into the output's type, as libsndfile scales them."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import LANES, Pointer, Value, fragment, kernel
from dalilite._jit.vector import interleave, load, store, zeros


class Output(NamedTuple):
    """The output's type: float32, int16 or int32."""

    target: np.dtype[Any]


@fragment
def _scaled(values: Value, bits: Value, dtype: np.dtype[Any]) -> Value:
    full = values << 32 - bits
    if dtype == np.float32:
        return full.astype(dtype) * 2.0**-31
    return (full >> 32 - 8 * dtype.itemsize).astype(dtype)


@fragment
def _write_pair(target: Pointer, left: Pointer, right: Pointer, bits: Value) -> None:
    target.store(_scaled(interleave([left.load(LANES), right.load(LANES)]), bits, target.dtype))


@fragment
def _mixed(total: Value, row: Pointer, bits: Value) -> Value:
    return total + _scaled(row.load(total.lanes), bits, np.dtype(np.float32))


@fragment
def _write_mean(target: Pointer, total: Value, count: Value) -> None:
    if target.dtype == np.float32:
        target.store(total / count)


@kernel
def emit(target: Any, rows: Any, count: int, stream: Any, downmix: bool, variant: Any) -> None:
    """Write `count` frames. `rows` is the first channel's int32 values, and a stride to the next.

    `stream` is the number of channels and of bits. Only float32 can be mixed down.
    """
    (first, stride), (channels, bits) = rows, stream
    whole = count & -LANES if channels <= 2 or downmix else 0
    for index in range(0, whole, LANES):
        if channels == 1:
            store(target + index, _scaled(load(first + index, LANES), bits, variant.target))
        elif downmix:
            total = zeros(np.float32, LANES)
            for channel in range(channels):
                total = _mixed(total, first + channel * stride + index, bits)
            _write_mean(target + index, total, channels)
        else:
            _write_pair(target + 2 * index, first + index, first + stride + index, bits)
    for index in range(whole, count):
        single = zeros(np.float32, 1)
        for channel in range(channels):
            value = first + channel * stride + index
            single = _mixed(single, value, bits)
            if channels == 1 or not downmix:
                store(
                    target + index * channels + channel,
                    _scaled(load(value, 1), bits, variant.target),
                )
        if channels > 1 and downmix:
            _write_mean(target + index, single, channels)
