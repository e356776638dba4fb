"""The kernels that draw. Element i of a sample depends only on the sample's key and on i."""

import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.sampling.seeds import draw, unit
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.convert import convert, put
from dalilite._jit.functions import logarithm, polynomial
from dalilite._jit.machine import copy, pointer
from dalilite._jit.vector import counting, interleave, intrinsic, load_first, store_first

RANGE, CHOICE, COIN, NORMAL, BETA, NOISE, SHOT, SPECKS = range(8)
_VALID = {
    RANGE: "a finite range [low, high) with low < high",
    CHOICE: "at least one of values",
    COIN: "a probability from 0 to 1",
    BETA: "a positive and finite alpha and beta",
    SPECKS: "prob and salt_vs_pepper from 0 to 1",
}
_FIELDS = [("key", "u8"), ("source", ADDRESS), ("target", ADDRESS), ("count", "i8")]
_FIELDS += [("first", "f8"), ("second", "f8")]
_PAIRS = 2 * LANES


class _Form(NamedTuple):
    dtype: np.dtype[Any]
    law: int


@fragment
def _rounds_up_to(value: Value, limit: Value, dtype: np.dtype[Any]) -> Value:
    stored: Value = convert(convert(value, dtype if dtype.kind == "f" else np.float64), np.float64)
    return stored >= limit


@pool_kernel(*_FIELDS)
def _uniform(job: Any, thread: Any, variant: _Form) -> int:
    target, key, first, second = pointer(job.target, variant.dtype), job.key, job.first, job.second
    if variant.law == RANGE and -math.inf < first < second < math.inf:
        for index in range(job.count):
            value = first + (second - first) * unit(key, index)
            put(target + index, first if _rounds_up_to(value, second, variant.dtype) else value)
    elif variant.law == CHOICE and first >= 1:
        for index in range(job.count):
            put(target + index, pointer(job.source, np.float64)[int(unit(key, index) * first)])
    elif variant.law == COIN and 0 <= first <= 1:
        for index in range(job.count):
            put(target + index, 1.0 if unit(key, index) < first else 0.0)
    else:
        return 1
    return 0


@fragment
def _put_normal(
    places: list[Pointer], key: Value, index: Value, count: Value, law: list[Value], variant: _Form
) -> None:
    # The Box-Muller transform, in one quadrant, with two more bits for the signs.
    bits = draw(key.broadcast(LANES), counting(np.uint64, LANES) + (index >> 1))
    high, low = (bits >> 32).astype(np.uint32), bits.astype(np.uint32)
    radius = intrinsic("sqrt", logarithm((high.astype(np.float32) + 0.5) * 2.0**-32) * -2)
    angle, pair = (low >> 2).astype(np.int32).astype(np.float32) * (math.pi / 2**31), []
    for odd in 0, 1:
        terms = [(-1) ** n / math.factorial(2 * n + odd) for n in range(7)]
        value = polynomial(angle * angle, terms) * (radius * angle if odd else radius)
        pair.append((value.view(np.uint32) ^ (low >> odd) << 31).view(np.float32))
    working = (
        np.float32 if variant.dtype.itemsize < 4 or variant.dtype == np.float32 else np.float64
    )
    values = interleave(pair).astype(working) * law[1] + law[0]
    if variant.law == NOISE:
        values += convert(load_first(places[0] + index, count, _PAIRS), working)
    stored = convert(values, variant.dtype)
    stored = stored.astype(np.uint8) if variant.dtype.kind == "b" else stored
    store_first((places[1] + index).view(stored.dtype), stored, count)


@pool_kernel(*_FIELDS)
def _normal(job: Any, thread: Any, variant: _Form) -> int:
    places = pointer(job.source, variant.dtype), pointer(job.target, variant.dtype)
    key, count, law = job.key, job.count, (job.first, job.second)
    for index in range(0, count, _PAIRS):
        _put_normal(places, key, index, count - index, law, variant)
    return 0


@inlined
def _open_unit(key: np.uint64, counter: int) -> float:
    return 1 - unit(key, counter)


@kernel
def _log_gamma_variate(key: np.uint64, counter: int, shape: float) -> float:
    """By Marsaglia and Tsang's method. A small shape would underflow without the logarithm."""
    boost = math.log(_open_unit(key, counter)) / shape if shape < 1 else 0.0
    scale = shape + (shape < 1) - 1 / 3
    for at in range(counter + 1, counter + 250, 3):
        radius = math.sqrt(-2 * math.log(_open_unit(key, at)))
        normal = radius * math.cos(2 * math.pi * unit(key, at + 1))
        cube = (1 + normal / math.sqrt(9 * scale)) ** 3
        bound = normal**2 / 2 + scale * (1 - cube + math.log(cube)) if cube > 0 else -math.inf
        if math.log(_open_unit(key, at + 2)) < bound:
            return math.log(scale * cube) + boost
    return math.log(scale) + boost


@pool_kernel(*_FIELDS)
def _beta(job: Any, thread: Any, variant: _Form) -> int:
    if not (0 < job.first < math.inf and 0 < job.second < math.inf):
        return 1
    for index in range(job.count):
        first = _log_gamma_variate(job.key, 512 * index, job.first)
        second = _log_gamma_variate(job.key, 512 * index + 256, job.second)
        put(pointer(job.target, variant.dtype) + index, 1 / (1 + math.exp(second - first)))
    return 0


@inlined
def _poisson(key: np.uint64, counter: int, mean: float) -> float:
    """By inversion for a small mean, and else by Hörmann's transformed rejection."""
    if not mean >= 16:
        left, chance, count = unit(key, counter), math.exp(-mean), 0.0
        while left > chance > 0:
            left, count = left - chance, count + 1
            chance *= mean / count
        return count
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = 0.02483 * b - 0.059
    for at in range(counter, counter + 256, 2):
        u, v = unit(key, at) - 0.5, unit(key, at + 1)
        margin = 0.5 - abs(u)
        count = np.floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count >= 0 and (margin >= 0.013 or v <= margin):
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
            if math.log(height) <= count * math.log(mean) - mean - math.lgamma(count + 1):
                return count
    return mean


@fragment
def _real(source: Pointer) -> Value:
    return convert(source.load(), np.float64)


@pool_kernel(*_FIELDS)
def _shot(job: Any, thread: Any, variant: _Form) -> int:
    source, target = pointer(job.source, variant.dtype), pointer(job.target, variant.dtype)
    if job.first == 0:
        copy(target, source, job.count)
        return 0
    for index in range(job.count):
        mean = max(_real(source + index) / job.first, 0.0)
        put(target + index, _poisson(job.key, 256 * index, mean) * job.first)
    return 0


@pool_kernel(*_FIELDS, salt="f8", pepper="f8", channels="i8", inner="i8")
def _specks(job: Any, thread: Any, variant: _Form) -> int:
    # A pixel is `channels` elements that lie `inner` apart. The gaps between specks are geometric.
    target, channels, inner = pointer(job.target, variant.dtype), job.channels, job.inner
    if not (0 <= job.first <= 1 and 0 <= job.second <= 1):
        return 1
    copy(target, pointer(job.source, variant.dtype), job.count)
    rate, pixel, pixels = math.log1p(-job.first), -1.0, job.count // max(channels, 1)
    for counter in range(0, 2 * pixels if job.first else 0, 2):
        pixel += 1 + np.floor(math.log(_open_unit(job.key, counter)) / rate)
        if pixel >= pixels:
            break
        outer, at = divmod(int(pixel), inner)
        value = job.salt if unit(job.key, counter + 1) < job.second else job.pepper
        for channel in range(channels):
            put(target + (outer * channels + channel) * inner + at, value)
    return 0


_KERNELS = {NORMAL: _normal, NOISE: _normal, BETA: _beta, SHOT: _shot, SPECKS: _specks}


def drawn(
    context: OpContext,
    law: int,
    output: Batch,
    given: Array,
    source: Batch | None = None,
    **fields: Any,
) -> SetUp[Batch]:
    """Fill `output`. `given` has the law's one or two parameters for each sample.

    `source` has the samples that noise is added to, or the float64 values to choose from.
    """
    chosen = _KERNELS.get(law, _uniform)
    jobs = chosen.jobs(
        len(context),
        key=context.random_keys(),
        source=0 if source is None else source.addresses,
        target=output.addresses,
        count=output.sizes,
        first=given[:, 0],
        second=given[:, -1],
        **fields,
    )
    call = KernelCall(chosen, jobs, _Form(output.dtype, law), holds=(source, output))
    nanoseconds = {BETA: 100, SHOT: 30}.get(law, 2) * output.total
    yield (table := KernelWork(call, cost=output.sizes, nanoseconds=nanoseconds))
    context.require(
        table.status == 0, lambda row: f"expected {_VALID[law]}, got {given[row].tolist()}"
    )
    return output
