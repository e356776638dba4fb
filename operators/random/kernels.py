"""The kernels that draw. Element i of a sample depends only on the row's key and on i.

Each job has that `key`, and writes the elements from `start` to `stop` of its `target`. A kernel
returns `INVALID` for parameters outside its distribution's domain, also if it draws nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.sampling.seeds import draw, unit
from dalilite._jit import (
    ADDRESS,
    LANES,
    JobRecord,
    Pointer,
    Thread,
    Value,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.convert import convert, put
from dalilite._jit.functions import logarithm, polynomial
from dalilite._jit.machine import copy, pointer
from dalilite._jit.vector import counting, interleave, intrinsic, load_first, store_first

INVALID = 1
GRAIN = 4096
"""A job's `start` must be a multiple of this, since `normal` draws vectors of pairs."""

_COMMON = ("key", "u8"), ("target", ADDRESS), ("start", "i8"), ("stop", "i8")
_NORMALS_AT_ONCE = 2 * LANES
_COUNTERS_PER_VARIATE = 256
"""The stretch of the random stream that one variate may use up in rejection sampling."""


class Drawing(NamedTuple):
    """The kernels' variant: the target's type, and whether there is a source of that type."""

    dtype: np.dtype[Any]
    has_source: bool = False


@fragment
def _as_stored(value: Value, dtype: np.dtype[Any]) -> Value:
    """A float64 after a round trip through `dtype`, if that is a float."""
    return convert(convert(value, dtype), np.float64) if dtype.kind == "f" else value


@pool_kernel(*_COMMON, low="f8", high="f8")
def uniform(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Draw from ``[low, high)``."""
    low, high = job.low, job.high
    if not -math.inf < low < high < math.inf:
        return INVALID
    target = pointer(job.target, variant.dtype)
    key = job.key
    for index in range(job.start, job.stop):
        value = low + (high - low) * unit(key, index)
        rounds_up_to_high = _as_stored(value, variant.dtype) >= high
        put(target + index, low if rounds_up_to_high else value)
    return 0


@pool_kernel(*_COMMON, values=ADDRESS, value_count="i8")
def one_of(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Draw from a list of float64 `values`, all alike."""
    if job.value_count < 1:
        return INVALID
    target = pointer(job.target, variant.dtype)
    values = pointer(job.values, np.float64)
    for index in range(job.start, job.stop):
        put(target + index, values[int(unit(job.key, index) * job.value_count)])
    return 0


@pool_kernel(*_COMMON, probability="f8")
def bernoulli(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Draw a 1 with some `probability`, and else a 0."""
    probability = job.probability
    if not 0 <= probability <= 1:
        return INVALID
    target = pointer(job.target, variant.dtype)
    key = job.key
    for index in range(job.start, job.stop):
        put(target + index, 1.0 if unit(key, index) < probability else 0.0)
    return 0


def _standard_normals(key: Value, index: Value) -> Value:
    """`_NORMALS_AT_ONCE` float32 variates from the even `index` on, by the Box-Muller transform.

    Each pair takes 64 random bits. The upper 32 give the radius, the next 30 an angle in the first
    quadrant, and the last two the signs of the cosine and of the sine.
    """
    bits = draw(key.broadcast(LANES), counting(np.uint64, LANES) + (index >> 1))
    upper = (bits >> 32).astype(np.uint32)
    lower = bits.astype(np.uint32)
    open_unit = (upper.astype(np.float32) + 0.5) * 2.0**-32
    radius = intrinsic("sqrt", logarithm(open_unit) * -2)
    angle = (lower >> 2).astype(np.int32).astype(np.float32) * (math.pi / 2**31)

    # Taylor series in the angle's square. The sine's still lacks one factor of the angle.
    cosine_terms = [(-1) ** n / math.factorial(2 * n) for n in range(7)]
    sine_terms = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]
    x = polynomial(angle * angle, cosine_terms) * radius
    y = polynomial(angle * angle, sine_terms) * (radius * angle)
    signed_x = (x.view(np.uint32) ^ (lower << 31)).view(np.float32)
    signed_y = (y.view(np.uint32) ^ ((lower >> 1) << 31)).view(np.float32)
    return interleave([signed_x, signed_y])


@fragment
def _put_normals(
    target: Pointer,
    source: Pointer,
    key: Value,
    index: Value,
    count: Value,
    mean: Value,
    stddev: Value,
    variant: Drawing,
) -> None:
    """Write `_NORMALS_AT_ONCE` elements from `index` on, or `count` if that is fewer."""
    fits_single = variant.dtype.itemsize < 4 or variant.dtype == np.float32
    working = np.float32 if fits_single else np.float64
    values = _standard_normals(key, index).astype(working) * stddev + mean
    if variant.has_source:
        values += convert(load_first(source + index, count, _NORMALS_AT_ONCE), working)
    stored = convert(values, variant.dtype)
    if variant.dtype.kind == "b":
        stored = stored.astype(np.uint8)  # A masked store would pack booleans into bits.
    store_first((target + index).view(stored.dtype), stored, count)


@pool_kernel(*_COMMON, source=ADDRESS, mean="f8", stddev="f8")
def normal(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Draw from a normal distribution, and add the `source` if the variant has one."""
    target = pointer(job.target, variant.dtype)
    source = pointer(job.source, variant.dtype)
    key = job.key
    stop = job.stop
    mean, stddev = job.mean, job.stddev
    for index in range(job.start, stop, _NORMALS_AT_ONCE):
        _put_normals(target, source, key, index, stop - index, mean, stddev, variant)
    return 0


@inlined
def _positive_unit(key: np.uint64, counter: int) -> float:
    """A uniform number in ``(0, 1]``, whose logarithm is finite."""
    return 1 - unit(key, counter)


@kernel
def _gamma_variate(key: np.uint64, counter: int, shape: float) -> tuple[float, float]:
    """A Gamma(shape, 1) variate, as a factor and the logarithm of another, which may underflow.

    By Marsaglia and Tsang's rejection method (2000). It needs a shape of at least 1; below that,
    Gamma(shape) is Gamma(shape + 1) times a uniform number to the power of ``1 / shape``.
    """
    log_boost = 0.0
    if shape < 1:
        log_boost = math.log(_positive_unit(key, counter)) / shape
        shape += 1
    scale = shape - 1 / 3
    # Each attempt takes three uniform numbers: two for a normal variate, and one for the test.
    for attempt in range(counter + 1, counter + _COUNTERS_PER_VARIATE - 6, 3):
        radius = math.sqrt(-2 * math.log(_positive_unit(key, attempt)))
        gaussian = radius * math.cos(2 * math.pi * unit(key, attempt + 1))
        cube = (1 + gaussian / math.sqrt(9 * scale)) ** 3
        if cube <= 0:
            continue
        height = _positive_unit(key, attempt + 2)
        # The squeeze accepts most attempts that the exact test would, without its logarithms.
        is_accepted = height < 1 - 0.0331 * gaussian**4
        if not is_accepted:
            is_accepted = math.log(height) < gaussian**2 / 2 + scale * (1 - cube + math.log(cube))
        if is_accepted:
            return scale * cube, log_boost
    return scale, log_boost


@pool_kernel(*_COMMON, alpha="f8", beta="f8")
def beta(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Draw ``x / (x + y)``, where x is from Gamma(alpha) and y from Gamma(beta)."""
    if not (0 < job.alpha < math.inf and 0 < job.beta < math.inf):
        return INVALID
    target = pointer(job.target, variant.dtype)
    for index in range(job.start, job.stop):
        counter = 2 * _COUNTERS_PER_VARIATE * index
        x, x_log_boost = _gamma_variate(job.key, counter, job.alpha)
        y, y_log_boost = _gamma_variate(job.key, counter + _COUNTERS_PER_VARIATE, job.beta)
        put(target + index, 1 / (1 + y / x * math.exp(y_log_boost - x_log_boost)))
    return 0


_SMALLEST_REJECTION_MEAN = 16


@inlined
def _poisson_by_inversion(key: np.uint64, counter: int, mean: float) -> float:
    """Take the chances of 0, 1, 2 and so on from a uniform number, until it is used up."""
    remaining = unit(key, counter)
    chance = math.exp(-mean)
    count = 0.0
    while remaining > chance > 0:
        remaining -= chance
        count += 1
        chance *= mean / count
    return count


@inlined
def _poisson_by_rejection(key: np.uint64, counter: int, mean: float) -> float:
    """By Hörmann's transformed rejection with squeeze (PTRS, 1993), in that paper's letters."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = 0.02483 * b - 0.059
    for attempt in range(counter, counter + _COUNTERS_PER_VARIATE, 2):
        u = unit(key, attempt) - 0.5
        v = unit(key, attempt + 1)
        margin = 0.5 - abs(u)
        count = np.floor((2 * a / margin + b) * u + mean + 0.43)
        is_in_squeeze = margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2)
        if is_in_squeeze:
            return count
        if count >= 0 and (margin >= 0.013 or v <= margin):
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
            log_chance = count * math.log(mean) - mean - math.lgamma(count + 1)
            if math.log(height) <= log_chance:
                return count
    return mean


@fragment
def _as_double(source: Pointer) -> Value:
    return convert(source.load(), np.float64)


@pool_kernel(*_COMMON, source=ADDRESS, factor="f8")
def shot(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Turn each x of `source` into ``poisson(max(x / factor, 0)) * factor``, if factor is not 0."""
    source = pointer(job.source, variant.dtype)
    target = pointer(job.target, variant.dtype)
    factor = job.factor
    if factor == 0:
        copy(target + job.start, source + job.start, job.stop - job.start)
        return 0
    for index in range(job.start, job.stop):
        mean = max(_as_double(source + index) / factor, 0.0)
        counter = _COUNTERS_PER_VARIATE * index
        if mean >= _SMALLEST_REJECTION_MEAN:
            count = _poisson_by_rejection(job.key, counter, mean)
        else:
            count = _poisson_by_inversion(job.key, counter, mean)
        put(target + index, count * factor)
    return 0


@pool_kernel(
    key="u8",
    source=ADDRESS,
    target=ADDRESS,
    size="i8",
    channels="i8",
    channel_stride="i8",
    probability="f8",
    salt_share="f8",
    salt="f8",
    pepper="f8",
)
def salt_and_pepper(job: JobRecord, thread: Thread, variant: Drawing) -> int:
    """Copy a whole sample of `size` elements, and overwrite each pixel with some `probability`.

    A pixel is `channels` elements that lie `channel_stride` apart. The gaps between overwritten
    pixels are geometric variates, so the pixels between them cost no random number.
    """
    if not (0 <= job.probability <= 1 and 0 <= job.salt_share <= 1):
        return INVALID
    target = pointer(job.target, variant.dtype)
    copy(target, pointer(job.source, variant.dtype), job.size)
    if job.probability == 0:
        return 0
    channels = job.channels
    channel_stride = job.channel_stride
    pixel_count = job.size // max(channels, 1)
    log_miss_chance = math.log1p(-job.probability)
    pixel = -1.0  # A float, since a gap may exceed any integer.
    for counter in range(0, 2 * pixel_count, 2):
        pixel += 1 + np.floor(math.log(_positive_unit(job.key, counter)) / log_miss_chance)
        if pixel >= pixel_count:
            break
        outer, inner = divmod(int(pixel), channel_stride)
        value = job.salt if unit(job.key, counter + 1) < job.salt_share else job.pepper
        for channel in range(channels):
            put(target + (outer * channels + channel) * channel_stride + inner, value)
    return 0
