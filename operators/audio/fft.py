"""A real FFT of `LANES` frames at once, each in its own lane, so that no shuffle is needed.

A frame of N real values is taken as N / 2 complex ones, with the even values as their real parts.
Those are transformed in place by mixed-radix decimation in frequency (Gentleman and Sande), which
leaves the bins in digit-reversed order. A last step untangles the real frame's spectrum from them.
"""

import cmath
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import LANES, Address, FloatPtr, Pointer, Ptr, Value, fragment, inlined, kernel
from dalilite._jit.machine import address, copy, pointer
from dalilite._jit.vector import intrinsic, multiply_add, store, zeros

_LARGEST_FAST_SIZE = 8192
"""Beyond this size a strip leaves the cache, and NumPy's FFT is as fast."""

_RADICES = 8, 4, 2, 5, 3
"""Those whose butterflies are unrolled, in the order that they are tried."""

_ELEMENT = 2 * LANES
"""The floats in a complex element: a vector of real parts, and then one of imaginary parts."""

_CACHED_ELEMENTS = (32 << 10) // (4 * _ELEMENT)


class _Complex(NamedTuple):
    real: Value
    imag: Value

    @classmethod
    def at(cls, element: Pointer) -> "_Complex":
        return cls(element.load(LANES), (element + LANES).load(LANES))

    def plus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real - other.real, self.imag - other.imag)

    def times(self, real: Value | float, imag: Value | float) -> "_Complex":
        return _Complex(
            multiply_add(self.real, real, self.imag * imag * -1),
            multiply_add(self.real, imag, self.imag * real),
        )

    def times_minus_i(self) -> "_Complex":
        return _Complex(self.imag, self.real * -1)

    def plus_scaled(self, other: "_Complex", factor: float) -> "_Complex":
        return _Complex(
            multiply_add(other.real, factor, self.real), multiply_add(other.imag, factor, self.imag)
        )


def _dft(x: list[_Complex]) -> list[_Complex]:
    """A small transform, unrolled."""
    size = len(x)
    if size == 1:
        return x
    if size % 2:
        return _odd_dft(x)
    even, odd = _dft(x[::2]), _dft(x[1::2])
    for k in range(1, size // 2):
        root = cmath.exp(-2j * math.pi * k / size)
        odd[k] = odd[k].times_minus_i() if 4 * k == size else odd[k].times(root.real, root.imag)
    return [*map(_Complex.plus, even, odd), *map(_Complex.minus, even, odd)]


def _odd_dft(x: list[_Complex]) -> list[_Complex]:
    """Inputs j and -j share a cosine and a sine. Outputs k and -k share the sums over those."""
    size = len(x)
    pairs = range(1, size // 2 + 1)
    sums = [x[j].plus(x[-j]) for j in pairs]
    differences = [x[j].minus(x[-j]).times_minus_i() for j in pairs]
    result = [functools.reduce(_Complex.plus, sums, x[0])] * size
    for k in pairs:
        angles = [2 * math.pi * j * k / size for j in pairs]
        cosine_terms = x[0]
        for term, angle in zip(sums, angles, strict=True):
            cosine_terms = cosine_terms.plus_scaled(term, math.cos(angle))
        sine_terms = _Complex(*(part * math.sin(angles[0]) for part in differences[0]))
        for term, angle in zip(differences[1:], angles[1:], strict=True):
            sine_terms = sine_terms.plus_scaled(term, math.sin(angle))
        result[k] = cosine_terms.plus(sine_terms)
        result[-k] = cosine_terms.minus(sine_terms)
    return result


@fragment
def _butterfly(first: Pointer, stride: Value, twiddles: Pointer, radix: int, rotates: int) -> None:
    """Transform `radix` elements in place. If it `rotates`, all but the first get a twiddle."""
    elements = [first + stride * index for index in range(radix)]
    for index, result in enumerate(_dft([_Complex.at(element) for element in elements])):
        if rotates and index:
            result = result.times(twiddles[2 * index - 2], twiddles[2 * index - 1])
        elements[index].store(result.real)
        (elements[index] + LANES).store(result.imag)


def _pass_of(radix: int) -> Callable[..., None]:
    def run_pass(strip: FloatPtr, size: int, span: int, twiddles: FloatPtr) -> None:
        """Split each transform of `span` elements, among `size`, into `radix` shorter ones."""
        stride = span // radix * _ELEMENT
        for block in range(0, size * _ELEMENT, span * _ELEMENT):
            _butterfly(strip + block, stride, twiddles, radix, 0)  # Its twiddles are all 1.
            for index in range(1, span // radix):
                own_twiddles = twiddles + index * 2 * (radix - 1)
                _butterfly(strip + block + index * _ELEMENT, stride, own_twiddles, radix, 1)

    return inlined(run_pass, suffix=radix)


_pass8, _pass4, _pass2, _pass5, _pass3 = map(_pass_of, _RADICES)


@fragment
def _add_rotated(real: Value, imag: Value, element: Pointer, factor: Pointer) -> _Complex:
    return _Complex(real, imag).plus(_Complex.at(element).times(factor[0], factor[1]))


@kernel
def slow_passes(strip: FloatPtr, size: int, plan: Address, spare: FloatPtr) -> Address:
    """Do the passes that a `plan_for` starts with, whose prime radices have no butterfly.

    `spare` must have room for the strip. Returns the rest of the plan, for `spectrum`.
    """
    words = pointer(plan, np.int32) + 1
    half = span = size // 2
    for _ in range(pointer(plan, np.int32)[0]):
        radix = words[0]
        roots = pointer(words + 1, np.float32)  # All roots of unity of order `span`.
        shorter = span // radix
        copy(spare, strip, size * LANES)
        for element in range(half):
            block = element - element % span
            output, index = divmod(element % span, shorter)
            real = imag = zeros(np.float32, LANES)
            power = output * index  # One root serves as the DFT's factor and as the twiddle.
            for source in range(block + index, block + span, shorter):
                real, imag = _add_rotated(real, imag, spare + source * _ELEMENT, roots + 2 * power)
                power += output * shorter
                if power >= span:
                    power -= span
            store(strip + element * _ELEMENT, real)
            store(strip + element * _ELEMENT + LANES, imag)
        words += 1 + 2 * span
        span = shorter
    return address(words)


@fragment
def _untangle(low: Pointer, high: Pointer, pair: list[Pointer], root: Pointer) -> None:
    """Write the power of real bins k and N / 2 - k, from that `pair` of complex bins."""
    # For a = Z[k] and b = Z[N / 2 - k], twice the spectrum of the even values is E = a + conj(b),
    # and of the odd values O = -i (a - conj(b)). With the `root` w = exp(-2 pi i k / N), bin k is E
    # + w O, and bin N / 2 - k is the conjugate of E - w O.
    a, b = map(_Complex.at, pair)
    of_even_values = _Complex(a.real + b.real, a.imag - b.imag)
    of_odd_values = _Complex(a.imag + b.imag, b.real - a.real).times(root[0], root[1])
    bins = of_even_values.plus(of_odd_values), of_even_values.minus(of_odd_values)
    for target, (real, imag) in zip((low, high), bins, strict=True):
        target.store(multiply_add(real, real, imag * imag))


@fragment
def _take_square_root(values: Pointer) -> None:
    values.store(intrinsic("sqrt", values.load(LANES)))


@kernel
def _passes(strip: FloatPtr, size: int, span: int, longest: int, words: Ptr) -> tuple[int, Ptr]:
    """Split transforms down to at most `longest`. Returns their span, and the next words."""
    while span > longest:
        radix = words[0]
        twiddles = pointer(words + 1, np.float32)
        if radix == 8:
            _pass8(strip, size, span, twiddles)
        elif radix == 4:
            _pass4(strip, size, span, twiddles)
        elif radix == 2:
            _pass2(strip, size, span, twiddles)
        elif radix == 5:
            _pass5(strip, size, span, twiddles)
        else:
            _pass3(strip, size, span, twiddles)
        span //= radix
        words += 1 + 2 * (radix - 1) * span
    return span, words


@kernel
def spectrum(bins: FloatPtr, strip: FloatPtr, size: int, plan: Address, power: int) -> None:
    """Transform a strip of `size` real columns, destroying it, to ``size // 2 + 1`` bins.

    `plan` is a `fast_plan_for` that size, or what `slow_passes` left. Bins come out twice as large
    in magnitude as they should, which the caller makes up for by halving its window.
    """
    half = size // 2
    span = pointer(plan, np.int32)[0]
    words = pointer(plan, np.int32) + 1
    # Once the transforms fit the first cache, each gets all its other passes before the next one.
    span, words = _passes(strip, half, span, np.int64(_CACHED_ELEMENTS), words)
    # The plan's table of `places` follows its last pass, so it starts where `_passes` stops.
    places = words
    for first in range(0, half, span):
        _, places = _passes(strip + first * _ELEMENT, span, span, np.int64(1), words)
    roots = pointer(places + half + 1, np.float32)
    for k in range(half // 2 + 1):
        pair = strip + places[k] * _ELEMENT, strip + places[half - k] * _ELEMENT
        _untangle(bins + k * LANES, bins + (half - k) * LANES, pair, roots + 2 * k)
    if power == 1:
        for k in range(half + 1):
            _take_square_root(bins + k * LANES)


def _roots_as_words(angles: Array) -> Array:
    return np.exp(angles).astype(np.complex64).ravel().view(np.int32)


def _radices_of(count: int) -> tuple[list[int], list[int]]:
    """The factors of `count`: the primes that have no butterfly, and then `_RADICES`."""
    fast: list[int] = []
    while True:
        fitting = [radix for radix in _RADICES if count % radix == 0]
        if count % 32 == 16:
            fitting.remove(8)  # 16 is better done as 4 times 4 than as 8 times 2.
        if not fitting:
            break
        fast.append(fitting[0])
        count //= fitting[0]
    slow: list[int] = []
    for prime in range(7, math.isqrt(count) + 1):
        while count % prime == 0:
            slow.append(prime)
            count //= prime
    return [*slow, count] if count > 1 else slow, fast


def has_slow_passes(size: int) -> bool:
    """Whether an even size has a prime factor beyond 5."""
    slow, _ = _radices_of(size // 2)
    return bool(slow)


@functools.lru_cache(32)
def plan_for(size: int) -> Array:
    """The int32 words that drive `spectrum`, and before it any `slow_passes`, for an even size.

    In order, they are:

    * if it `has_slow_passes`, their number, and each one's radix and roots of unity;
    * the length of the transforms that those leave, and each fast pass's radix and twiddles;
    * the place where each complex bin ends up;
    * the roots of unity that untangle the bins.
    """
    half = span = size // 2
    slow, fast = _radices_of(half)
    parts = [np.array([len(slow)], np.int32)] if slow else []
    for radix in slow:
        parts += [
            np.array([radix], np.int32),
            _roots_as_words(-2j * np.pi * np.arange(span) / span),
        ]
        span //= radix
    parts.append(np.array([span], np.int32))
    for radix in fast:
        turns = np.arange(span // radix)[:, None] * np.arange(1, radix) / span
        parts += [np.array([radix], np.int32), _roots_as_words(-2j * np.pi * turns)]
        span //= radix

    # Bin k ends up at its digits, in the passes' radices, reversed. Bin `half` is bin 0 again.
    span, digits = half, np.arange(half + 1) % half
    places = np.zeros(half + 1, np.int32)
    for radix in slow + fast:
        span //= radix
        places += digits % radix * span
        digits //= radix
    untangling = _roots_as_words(-2j * np.pi * np.arange(half // 2 + 1) / size)
    return np.concatenate([*parts, places, untangling])


def fast_plan_for(size: int) -> Array | None:
    """The words for `spectrum` alone, or None for a size at which NumPy's FFT is the better one."""
    is_fast = size % 2 == 0 and size <= _LARGEST_FAST_SIZE and not has_slow_passes(size)
    return plan_for(size) if is_fast else None
