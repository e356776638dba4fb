"""The kernel that samples a source at computed places.

It goes through a run of output pixels in three loops: vectors of places become indices and shares,
plain loads and stores line up the pixels at those indices, and vectors blend them.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.arguments import saturated
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import address, barrier, copy, local, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import (
    clip,
    counting,
    deinterleave,
    first_true,
    floor,
    interleave,
    maximum,
    minimum,
    multiply_add,
    store_first,
    where,
)

from ..tensor.kernels import window

MAX_CHANNELS = 4
MAX_SIDE = 1 << 24
"""Places are float32, which counts whole pixels only this far."""

_VECTORS = 16
_RUN = _VECTORS * LANES
_SCRATCH = _RUN * (7 * 4 + 8 * 8 * MAX_CHANNELS) + 256
_NUMBERS, _WORDS = 12, 8

Mapping = Callable[[Pointer, Pointer, list[Value], list[Value]], list[Value]]
"""Emits the source's (x, y) or (x, y, z) for a vector of output pixels.

It gets the job's first twelve float32 numbers, all of those, the pixels' centres, and the first
pixel's indices. Places count from the corner of the first pixel.
"""
MAPPINGS: dict[str, Mapping] = {}


class _Form(NamedTuple):
    mapping: str
    source: np.dtype[Any]
    target: np.dtype[Any]
    ndim: int
    channels: int
    slot: int
    """The channels, rounded up to a power of two, which one load can move."""
    taps: int
    border: int


def _folded(index: Value, extent: Value, border: int) -> Value:
    """As `window.locate`, on whole floats. For a constant border, the nearest edge."""
    if border not in (window.CONSTANT, window.EDGE):
        mirrors, repeated = border != window.WRAP, border == window.REFLECT
        period = (extent - (0 if repeated else 1)) * 2 if mirrors else extent
        index = index - floor(index / period) * period
        index = where(index < extent, index, period - int(repeated) - index)
    return minimum(where(index > 0, index, 0), extent - 1)


@fragment
def _place(
    lists: list[Pointer], given: list[Pointer], words: Pointer, first: list[Value], variant: _Form
) -> Value:
    """Store where a vector of pixels lies, and return whether that is well inside the source.

    `lists` get the number of each one's first tap, and for each axis its index and the next tap's
    share. `words` start with the source's extents, from x on.
    """
    numbers, lows, shares = lists
    centres = [(one.astype(np.float32) + 0.5).broadcast(LANES) for one in first[: variant.ndim]]
    centres[0] += counting(np.int32, LANES).astype(np.float32)
    is_linear, insides, offsets, stride = variant.taps > 1, [], [], constant(1, np.int32)
    for axis, place in enumerate(MAPPINGS[variant.mapping](given[0], given[1], centres, first)):
        place = clip(place - 0.5 if is_linear else place, -2 * MAX_SIDE, 2 * MAX_SIDE)
        low, extent = floor(place), words[axis].astype(np.int32)
        (lows + axis * _RUN).store(low)
        (shares + axis * _RUN).store(place - low)
        # A load of a padded pixel reaches into the next.
        margin = is_linear + (axis == 0 and variant.slot > variant.channels)
        index = low.astype(np.int32)
        insides.append(index.view(np.uint32) < maximum(extent - margin, 0))
        offsets.append(index * stride)
        stride *= extent
    numbers.store(functools.reduce(operator.add, offsets))
    return first_true(functools.reduce(operator.and_, insides) ^ 1).equals(LANES)


def _move(target: Pointer, source: Pointer, count: int) -> None:
    size = count * source.dtype.itemsize
    unit, lanes = np.dtype(f"i{min(size, 8)}"), size // 8 if size > 8 else None
    target.view(unit).store(source.view(unit).load(lanes))


@fragment
def _line_up(
    pixels: Pointer, numbers: Pointer, source: Pointer, words: Pointer, variant: _Form
) -> None:
    """Fetch the taps of pixels that lie well inside, both of a line at once."""
    group, line = variant.slot * min(variant.taps, 2), words[0] * variant.channels
    starts = [source, source + line]
    starts += [start + line * words[1] for start in starts]
    for index in range(LANES):
        offset = numbers[index] * variant.channels
        for number, start in enumerate(starts[: max(variant.taps // 2, 1)]):
            _move(pixels + (number * _RUN + index) * group, start + offset, group)


@fragment
def _line_up_any(
    pixels: Pointer, lows: Pointer, addresses: Pointer, words: Pointer, variant: _Form
) -> None:
    """The same wherever they lie.

    `words` go on with the source's address, its last pixel's number, and the addresses of that
    pixel's padded copy and of the fill.
    """
    stride, axes, pair = constant(1, np.int32), [], min(variant.taps, 2)
    for axis in range(variant.ndim):
        low, extent = (lows + axis * _RUN).load(LANES), words[axis].astype(np.float32)
        taps = [(index, _folded(index, extent, variant.border)) for index in [low, low + 1][:pair]]
        axes.append(
            [(found.astype(np.int32) * stride, found.equals(index)) for index, found in taps]
        )
        stride *= words[axis].astype(np.int32)
    for tap, picked in enumerate(itertools.product(*reversed(axes))):
        offsets, insides = zip(*picked, strict=True)
        number = functools.reduce(operator.add, offsets)
        found = number.astype(np.int64) * (variant.channels * variant.source.itemsize) + words[3]
        if variant.slot > variant.channels:
            found = where(number.equals(words[4]), words[5].broadcast(LANES), found)
        if variant.border == window.CONSTANT:
            found = where(functools.reduce(operator.and_, insides), found, words[6])
        addresses.store(found)
        barrier([])  # Or the addresses would be picked out of their vector one by one.
        for index in range(LANES):
            slot = (
                tap // pair * _RUN + index
            ) * pair * variant.slot + tap % pair * variant.channels
            _move(pixels + slot, pointer(addresses[index], variant.source), variant.slot)


@fragment
def _blend(target: Pointer, pixels: Pointer, shares: Pointer, count: Value, variant: _Form) -> None:
    pair, results = min(variant.taps, 2), []
    group = pair * variant.slot
    lines = [
        (pixels + line * _RUN * group).load(LANES * group) for line in range(variant.taps // pair)
    ]
    fractions = [(shares + axis * _RUN).load(LANES) for axis in range(variant.ndim)]
    for channel in range(variant.channels):
        picks = range(channel, pair * variant.channels, variant.channels)
        values = [deinterleave(line, group)[pick] for line in lines for pick in picks]
        for share in fractions if variant.taps > 1 else []:
            values = [convert(value, np.float32) for value in values]
            pairs = zip(values[::2], values[1::2], strict=True)
            values = [multiply_add(high - low, share, low) for low, high in pairs]
        results.append(convert(values[0], variant.target))
    store_first(target, interleave(results), count * variant.channels)


@pool_kernel(
    source=ADDRESS, target=ADDRESS, extent=("i8", 3), size=("i8", 3), numbers=ADDRESS, fill=ADDRESS
)
def _warp(job: Any, thread: Any, variant: _Form) -> int:
    # `extent` and `size` start with the width. The source must not be empty unless the output is.
    source, width = pointer(resolve(job.source, thread), variant.source), job.size[0]
    target, channels = pointer(resolve(job.target, thread), variant.target), variant.channels
    if width * job.size[1] * job.size[2] == 0:
        return 0
    places, free = take_scratch(thread.scratch, np.int32, _RUN)
    lows, free = take_scratch(free, np.float32, 3 * _RUN)
    shares, free = take_scratch(free, np.float32, 3 * _RUN)
    pixels, free = take_scratch(free, variant.source, variant.taps * _RUN * variant.slot)
    addresses, insides = local(np.int64, LANES), local(np.int64, _VECTORS)
    group = variant.slot * min(variant.taps, 2)
    numbers, words = local(np.float32, _NUMBERS), local(np.int64, _WORDS)
    copy(numbers, pointer(job.numbers, np.float32), _NUMBERS)
    copy(words, pointer(job.extent, np.int64), 3)
    last, spare = words[0] * words[1] * words[2] - 1, local(variant.source, MAX_CHANNELS)
    copy(spare, source + last * channels, channels)
    words[3], words[4], words[5], words[6] = address(source), last, address(spare), job.fill
    given = numbers, pointer(job.numbers, np.float32)
    for line in range(job.size[1] * job.size[2]):
        z, y = divmod(line, job.size[1])
        for left in range(0, width, _RUN):
            count = min(_RUN, width - left)
            for at in range(0, count, LANES):
                lists = places + at, lows + at, shares + at
                insides[at // LANES] = _place(lists, given, words, (left + at, y, z), variant)
            for at in range(0, count, LANES):
                if insides[at // LANES]:
                    _line_up(pixels + at * group, places + at, source, words, variant)
                else:
                    _line_up_any(pixels + at * group, lows + at, addresses, words, variant)
            for at in range(0, count, LANES):
                _blend(
                    target + at * channels, pixels + at * group, shares + at, count - at, variant
                )
            target += count * channels
    return 0


class Sampling(NamedTuple):
    """How to read the source. `fill` has one value, or one a channel, for each sample."""

    is_linear: bool
    border: int
    fill: Array
    dtype: np.dtype[Any]


def warped(
    context: OpContext,
    data: Batch | Staged,
    mapping: str,
    numbers: Array,
    sizes: Array,
    how: Sampling,
) -> Staged:
    """Plan outputs of the spatial `sizes`, from samples of up to `MAX_CHANNELS` channels, last."""
    ndim = sizes.shape[1]
    extents, channels = data.shapes[:, :ndim], int(data.shapes[:, ndim:].max(initial=1))
    context.require(
        ((extents > 0).all(axis=1) | (sizes == 0).any(axis=1))
        & (np.maximum(extents, sizes) <= MAX_SIDE).all(axis=1)
        & (extents.prod(axis=1) < 2**31),
        lambda row: (
            "expected an image that is not empty, with sides up to 2**24 and fewer than 2**31 "
            f"pixels, got {extents[row]} for a size of {sizes[row]}"
        ),
    )
    output = Staged(
        context, data, np.hstack([sizes, data.shapes[:, ndim:]]), how.dtype, data.layout
    )
    table = np.zeros((len(context), max(numbers.shape[1], _NUMBERS)), np.float32)
    table[:, : numbers.shape[1]] = numbers
    fill = np.zeros((len(context), MAX_CHANNELS), data.dtype)
    fill[:, :channels] = saturated(how.fill, data.dtype)
    jobs = _warp.jobs(
        len(context),
        source=data.addresses,
        target=output.addresses,
        numbers=row_addresses(table),
        fill=row_addresses(fill),
    )
    jobs["extent"] = jobs["size"] = 1
    jobs["extent"][:, :ndim], jobs["size"][:, :ndim] = extents[:, ::-1], sizes[:, ::-1]
    slot, taps = channels + (channels == 3), 2**ndim if how.is_linear else 1
    variant = _Form(mapping, data.dtype, how.dtype, ndim, channels, slot, taps, how.border)
    return output.written_by(KernelCall(_warp, jobs, variant, _SCRATCH, holds=(data, table, fill)))
