"""A real FFT of `LANES` frames at once, each in its own lane, so that no shuffle is needed.

A frame of N real values is taken as N / 2 complex ones, transformed in place by decimation in
frequency, and then untangled.
"""

import cmath
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import LANES, Pointer, Value, fragment, inlined, kernel
from dalilite._jit.machine import pointer
from dalilite._jit.vector import intrinsic, multiply_add

LARGEST = 8192
"""Beyond this size a strip leaves the cache, and NumPy's FFT is as fast."""

_RADICES = 8, 4, 2, 5, 3
_ELEMENT = 2 * LANES
"""A complex element is a vector of real parts, and then one of imaginary parts."""


class _Complex(NamedTuple):
    real: Value
    imag: Value

    @classmethod
    def at(cls, place: Pointer) -> "_Complex":
        return cls(place.load(LANES), (place + LANES).load(LANES))

    def plus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real - other.real, self.imag - other.imag)

    def times(self, real: Value | float, imag: Value | float) -> "_Complex":
        return _Complex(
            multiply_add(self.real, real, self.imag * imag * -1),
            multiply_add(self.real, imag, self.imag * real),
        )

    def turned(self) -> "_Complex":
        """Times -i."""
        return _Complex(self.imag, self.real * -1)


def _dft(x: list[_Complex]) -> list[_Complex]:
    """A small transform, unrolled."""
    size = len(x)
    if size == 1:
        return x
    if size % 2 == 0:
        even, odd = _dft(x[::2]), _dft(x[1::2])
        for k in range(1, size // 2):
            root = cmath.exp(-2j * math.pi * k / size)
            odd[k] = odd[k].turned() if 4 * k == size else odd[k].times(root.real, root.imag)
        return [*map(_Complex.plus, even, odd), *map(_Complex.minus, even, odd)]
    # For an odd size, inputs j and -j share a cosine, and outputs k and -k both sums.
    pairs = range(1, size // 2 + 1)
    sums, gaps = [x[j].plus(x[-j]) for j in pairs], [x[j].minus(x[-j]).turned() for j in pairs]
    result = [functools.reduce(_Complex.plus, sums, x[0])] * size
    for k in pairs:
        angles = [2 * math.pi * j * k / size for j in pairs]
        cosines, sines = x[0], _Complex(*(part * math.sin(angles[0]) for part in gaps[0]))
        for j, angle in enumerate(angles):
            cosines = _Complex(*map(multiply_add, sums[j], [math.cos(angle)] * 2, cosines))
            if j:
                sines = _Complex(*map(multiply_add, gaps[j], [math.sin(angle)] * 2, sines))
        result[k], result[-k] = cosines.plus(sines), cosines.minus(sines)
    return result


@fragment
def _butterfly(first: Pointer, step: Value, twiddles: Pointer, radix: int, twisted: int) -> None:
    places = [first + step * index for index in range(radix)]
    for index, result in enumerate(_dft([_Complex.at(place) for place in places])):
        if twisted and index:
            result = result.times(twiddles[2 * index - 2], twiddles[2 * index - 1])
        places[index].store(result.real)
        (places[index] + LANES).store(result.imag)


def _pass_of(radix: int) -> Any:
    def run_pass(strip: Any, size: int, span: int, twiddles: Any) -> None:
        step = span // radix * _ELEMENT
        for block in range(0, size * _ELEMENT, span * _ELEMENT):
            _butterfly(strip + block, step, twiddles, radix, 0)
            for index in range(1, span // radix):
                factors = twiddles + index * 2 * (radix - 1)
                _butterfly(strip + block + index * _ELEMENT, step, factors, radix, 1)

    return inlined(run_pass, suffix=radix)


_pass8, _pass4, _pass2, _pass5, _pass3 = map(_pass_of, _RADICES)


@fragment
def _untangle(low: Pointer, high: Pointer, pair: list[Pointer], root: Pointer) -> None:
    """Write the power of bins k and N / 2 - k from those complex elements."""
    a, b = map(_Complex.at, pair)
    even = _Complex(a.real + b.real, a.imag - b.imag)
    odd = _Complex(a.imag + b.imag, b.real - a.real).times(root[0], root[1])
    for target, (real, imag) in (low, even.plus(odd)), (high, even.minus(odd)):
        target.store(multiply_add(real, real, imag * imag))


@fragment
def _take_root(place: Pointer) -> None:
    place.store(intrinsic("sqrt", place.load(LANES)))


@kernel
def spectrum(target: Any, strip: Any, size: int, plan: int, power: int) -> None:
    """Transform a strip of `size` real columns, destroying it, to ``size // 2 + 1`` bins.

    `plan` is the address of `plan_for(size)`. Bins come out twice as large in magnitude as they
    should, which the caller's window makes up for.
    """
    words, half = pointer(plan, np.int32), size // 2
    span = half
    while span > 1:
        radix, twiddles = words[0], pointer(words + 1, np.float32)
        if radix == 8:
            _pass8(strip, half, span, twiddles)
        elif radix == 4:
            _pass4(strip, half, span, twiddles)
        elif radix == 2:
            _pass2(strip, half, span, twiddles)
        elif radix == 5:
            _pass5(strip, half, span, twiddles)
        else:
            _pass3(strip, half, span, twiddles)
        span //= radix
        words += 1 + 2 * (radix - 1) * span
    roots = pointer(words + half + 1, np.float32)
    for k in range(half // 2 + 1):
        pair = strip + words[k] * _ELEMENT, strip + words[half - k] * _ELEMENT
        _untangle(target + k * LANES, target + (half - k) * LANES, pair, roots + 2 * k)
    for k in range(half + 1 if power == 1 else 0):
        _take_root(target + k * LANES)


def _words(numbers: Array) -> Array:
    return numbers.astype(np.complex64).ravel().view(np.int32)


@functools.lru_cache(32)
def plan_for(size: int) -> Array | None:
    """The int32 words that drive `spectrum`, or None for a size that it does not take.

    They are each pass's radix and twiddle factors; where each complex bin ends up; and the roots
    of unity that untangle the bins.
    """
    if size % 2 or size > LARGEST:
        return None
    half = span = size // 2
    parts, places, rest = [], np.zeros(half + 1, np.int32), np.arange(half + 1) % half
    while span > 1:
        # 16 is better done as 4 times 4 than as 8 times 2.
        radix = next((r for r in _RADICES if span % r == 0 and (r, span % 32) != (8, 16)), None)
        if radix is None:
            return None
        turns = np.arange(span // radix)[:, None] * np.arange(1, radix) / span
        parts += [np.array([radix], np.int32), _words(np.exp(-2j * np.pi * turns))]
        span //= radix
        places += (rest % radix * span).astype(np.int32)
        rest //= radix
    roots = np.exp(-2j * np.pi * np.arange(half // 2 + 1) / size)
    return np.concatenate([*parts, places, _words(roots)])
