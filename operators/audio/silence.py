"""`fn.nonsilent_region`.

Sums of squares over blocks bound the energy of every window that ends in a block. Only the few
blocks that those bounds cannot rule out are scanned value by value.
"""

import operator as python_operator
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer
from dalilite._jit.vector import fold

from ..tensor.scaled import Scaled, unscaled
from .mono import require_mono

_BLOCK = 128


class _Form(NamedTuple):
    source: np.dtype[Any]


@fragment
def _energy(source: Pointer, count: int) -> Value:
    values = convert(source.load(count), np.float64)
    return fold(values * values, python_operator.add)


@inlined
def _bound(sums: Any, block: int, window: int) -> float:
    """No window that ends in `block` has more energy than this."""
    return sums[block + 1] - sums[max(block * _BLOCK - window, 0) // _BLOCK]


@kernel
def _scan(signal: Any, sums: Any, block: int, floor: float) -> tuple[float, int, int]:
    """Of the windows ending in `block`: the most energy, the first and last to reach `floor`."""
    source, length, window = signal
    start = block * _BLOCK
    oldest = max(start - window, 0)
    energy = sums[block] - sums[oldest // _BLOCK]
    for index in range(oldest - oldest % _BLOCK, oldest):
        energy -= _energy(source + index, 1)
    most, first, last = 0.0, -1, -1
    for index in range(start, min(start + _BLOCK, length)):
        leaving = _energy(source + index - window, 1) if index >= window else 0.0
        energy += _energy(source + index, 1) - leaving
        most = max(most, energy)
        if energy >= floor:
            first, last = index if first < 0 else first, index
    return most, first, last


@pool_kernel(
    source=ADDRESS, size="i8", window="i8", ratio="f8", reference="f8", begin="i8", length="i8"
)
def _find_sound(job: Any, thread: Any, variant: _Form) -> int:
    source, length, window = (
        pointer(job.source, variant.source),
        job.size,
        min(job.window, job.size),
    )
    signal, blocks = (source, length, window), -(-length // _BLOCK)
    sums = pointer(thread.scratch, np.float64)
    total = sums[0] = 0.0
    for block in range(length // _BLOCK):
        total = sums[block + 1] = total + _energy(source + block * _BLOCK, _BLOCK)
    for index in range(length - length % _BLOCK, length):
        total = sums[blocks] = total + _energy(source + index, 1)

    reference = job.reference * window
    if reference == 0:
        for block in range(blocks):  # Whole blocks inside a window give a bound from below.
            reference = max(reference, sums[block + 1] - sums[max(block + 1 - window // _BLOCK, 0)])
        for block in range(blocks):
            if _bound(sums, block, window) > reference:
                reference = max(reference, _scan(signal, sums, block, reference)[0])
    floor, first, last = reference * job.ratio, -1, -1
    for block in range(blocks):
        if _bound(sums, block, window) >= floor:
            first = _scan(signal, sums, block, floor)[1]
        if first >= 0:
            break
    for block in range(blocks - 1 if first >= 0 else -1, -1, -1):
        if _bound(sums, block, window) >= floor:
            last = _scan(signal, sums, block, floor)[2]
        if last >= 0:
            break
    if first >= 0:
        job.begin = max(first - window + 1, 0)
        job.length = last + 1 - job.begin
    return 0


@operator(hints=["reset_interval"])
def nonsilent_region(
    audio: DataNode,
    /,
    *,
    cutoff_db: float = -60.0,
    window_length: int = 2048,
    reference_power: float | None = None,
) -> list[DataNode]:
    """Find what is left of each signal without its leading and trailing silence.

    The region spans every window whose mean square is within `cutoff_db` of the reference. Without
    `reference_power`, a signal of nothing but zeros is therefore kept whole.

    Args:
        audio: Mono signals of any type.
        cutoff_db: The level of silence, relative to the reference.
        window_length: How many values each mean is taken over.
        reference_power: The reference; by default, the signal's loudest window.

    Returns:
        The region's first index and its length, as int32 scalars; both 0 if there is none.
    """
    if window_length < 1 or not (reference_power is None or reference_power > 0):
        raise ValueError("expected a positive window_length and reference_power")
    ratio = 10 ** min(cutoff_db / 10, 300)
    options = {"window": window_length, "ratio": ratio, "reference": reference_power or 0}
    return Node(_set_up, (audio,), options, num_outputs=2, absorbs=(Scaled,)).outputs()


def _set_up(context: OpContext, given: Batch | Scaled, **options: float) -> SetUp[list[Batch]]:
    audio, gain = unscaled(given)
    options["reference"] /= gain**2
    require_mono(context, audio)
    context.require(audio.sizes < 2**31, lambda _: "expected fewer than 2**31 values")
    jobs = _find_sound.jobs(len(context), source=audio.addresses, size=audio.sizes, **options)
    scratch = 8 * (audio.largest // _BLOCK + 2)
    call = KernelCall(_find_sound, jobs, _Form(audio.dtype), scratch, holds=(audio,))
    yield KernelWork(call, cost=audio.sizes, nanoseconds=0.2 * audio.total)
    return [Batch.of(jobs[name].astype(np.int32)) for name in ("begin", "length")]
