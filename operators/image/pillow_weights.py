"""Pillow's resampling filters, and the fixed-point weights that they give each output position.

Every operation here is one that Pillow does, in float64 and in the same order, since a weight that
differs in its last bit changes some pixels by one level.
"""

import math

import numpy as np
import PIL

from dalilite._jit import Address, KernelArray, Ptr, Record, inlined, kernel
from dalilite._jit.machine import clear, take_scratch

NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING = range(6)
"""The numbers of `PIL.Image.Resampling`."""

_TORCH_NEAREST, _TORCH_NEAREST_EXACT = 6, 7
TORCH_FILTERS = {
    "nearest": _TORCH_NEAREST,
    "nearest-exact": _TORCH_NEAREST_EXACT,
    "bilinear": BILINEAR,
    "bicubic": BICUBIC,
    "lanczos": LANCZOS,
}
"""With antialiasing, PyTorch's filters are Pillow's. Its nearest neighbours are its own."""

WEIGHT_BITS = 22
"""The bits after the point. With 8 of a pixel and 2 for overshoot, a sum fits an int32."""

DIAMETERS = np.array([0, 6, 2, 4, 1, 2, 1, 1], np.float64)
"""How many source pixels each filter spans, before it is widened for shrinking."""

PILLOW_VERSION = np.array(PIL.__version__.split(".")[:2], np.int64)
TORCH_VERSION = np.array([11, 0])
"""PyTorch always resamples the width first, as this version of Pillow did."""

_HAMMING_CONSTANT, _HAMMING_COSINE = float(np.float32(0.54)), float(np.float32(0.46))


@inlined
def height_goes_first(height: Record, width: Record, version: KernelArray) -> bool:
    """Whether a version of Pillow resamples the height first, for the `AXIS` of whole images.

    Bytes are rounded between the passes, so the order shows in the result.
    """
    major, minor = version[0], version[1]
    if height.resized >= height.held:
        return False
    if major >= 13:
        return height.held - height.resized > 2 * (width.held - width.resized)
    return major == 12 and minor >= 2 and height.held > 100 * width.held


@inlined
def _sinc(x: float) -> float:
    return math.sin(x * math.pi) / (x * math.pi) if x else 1.0


@inlined
def _response(kind: int, x: float) -> float:
    distance = abs(x)
    if kind == BILINEAR:
        return max(1.0 - distance, 0.0)
    if kind == BICUBIC:  # Catmull-Rom.
        if distance < 1:
            return (1.5 * distance - 2.5) * distance * distance + 1
        return (((distance - 5) * distance + 8) * distance - 4) * -0.5 if distance < 2 else 0.0
    if kind == LANCZOS:
        return _sinc(x) * _sinc(x / 3) if -3 <= x < 3 else 0.0
    if kind == BOX:
        return 1.0 if -0.5 < x <= 0.5 else 0.0
    if distance >= 1 or distance == 0:
        return 1.0 if distance == 0 else 0.0
    return _sinc(distance) * (_HAMMING_CONSTANT + _HAMMING_COSINE * math.cos(distance * math.pi))


@inlined
def most_taps(axis: Record) -> int:
    """A bound on the source pixels of one output of an `AXIS`."""
    return min(int(axis.width) + 2, axis.held)


@inlined
def _resized_pixel(axis: Record, index: int) -> int:
    """Which pixel of the whole resized image an output is. Past its edge, that is the edge's."""
    return min(max(axis.first + axis.step * index, 0), axis.resized - 1)


@kernel
def _find_nearest(axis: Record, scale: float, starts: Ptr, weights: Ptr) -> None:
    # Pillow adds up the steps from the image's first pixel on, and the rounding decides near ties.
    position = axis.origin + scale * 0.5
    pixel = 0
    for count in range(axis.size):
        index = count if axis.step > 0 else axis.size - 1 - count
        while pixel < _resized_pixel(axis, index):
            position += scale
            pixel += 1
        starts[index] = min(max(int(position) - axis.held_from, 0), axis.held - 1)
        weights[index] = 1 << WEIGHT_BITS


@inlined
def _find_torchs_nearest(axis: Record, starts: Ptr, weights: Ptr) -> None:
    offset = np.float32(0.5 if axis.filter == _TORCH_NEAREST_EXACT else 0)
    for index in range(axis.size):
        position = axis.origin + (np.float32(_resized_pixel(axis, index)) + offset) * axis.scale
        starts[index] = min(max(int(position) - axis.held_from, 0), axis.held - 1)
        weights[index] = 1 << WEIGHT_BITS


@kernel
def weigh(axis: Record, free: Address) -> tuple[Ptr, Ptr, int, Address]:
    """Find the source pixels of each output of an `AXIS`.

    Takes at most ``size * (8 + 4 * taps) + 8 * taps + 192`` bytes of scratch, for `most_taps`.

    Returns:
        Each output's first source pixel, among those that are held; its int32 weights; how many
        each output has, with zeros to fill up; and the next free address.
    """
    scale = np.float64(axis.end - axis.origin) / axis.resized
    starts, free = take_scratch(free, np.int64, axis.size)
    if axis.filter == NEAREST or axis.filter >= _TORCH_NEAREST:
        weights, free = take_scratch(free, np.int32, axis.size)
        if axis.filter == NEAREST:
            _find_nearest(axis, scale, starts, weights)
        else:
            _find_torchs_nearest(axis, starts, weights)
        return starts, weights, 1, free

    widening = max(scale, 1.0)
    radius = DIAMETERS[axis.filter] / 2 * widening
    held_stop = axis.held_from + axis.held
    # The first loop finds the most taps of any output, and the second their weights.
    taps = 1
    for index in range(axis.size):
        centre = axis.origin + (_resized_pixel(axis, index) + 0.5) * scale
        first = max(int(centre - radius + 0.5), axis.held_from)
        taps = max(taps, min(int(centre + radius + 0.5), held_stop) - first)
    weights, free = take_scratch(free, np.int32, axis.size * taps)
    responses, free = take_scratch(free, np.float64, taps)
    clear(weights, axis.size * taps)

    narrowing = 1.0 / widening
    for index in range(axis.size):
        centre = axis.origin + (_resized_pixel(axis, index) + 0.5) * scale
        first = max(int(centre - radius + 0.5), axis.held_from)
        count = min(int(centre + radius + 0.5), held_stop) - first
        total = 0.0
        for tap in range(count):
            responses[tap] = _response(axis.filter, (tap + first - centre + 0.5) * narrowing)
            total += responses[tap]
        # All of an output's taps must be in memory, so near the end the zeros come first.
        starts[index] = min(first - axis.held_from, axis.held - taps)
        own_weights = weights + index * taps + (first - axis.held_from - starts[index])
        for tap in range(count):
            share = responses[tap] / total if total else responses[tap]
            own_weights[tap] = int(share * (1 << WEIGHT_BITS) + math.copysign(0.5, share))
    return starts, weights, taps, free
