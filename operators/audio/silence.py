"""`fn.nonsilent_region`.

A window's energy is the sum of the squares of its values. Running sums over blocks bound the energy
of every window that ends in a block. Only the few blocks that those bounds cannot rule out are
scanned value by value.
"""

import operator as python_operator
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    ceil_div,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.vector import fold

from ..tensor.scaled import Scaled, unscaled
from .mono import require_mono

_BLOCK = 128
_NONE = -1


class _Types(NamedTuple):
    source: np.dtype[Any]


@fragment
def _energy(values: Pointer, count: int) -> Value:
    wide = convert(values.load(count), np.float64)
    return fold(wide * wide, python_operator.add)


@inlined
def _upper_bound(sums: Ptr, block: int, window: int) -> float:
    """No window that ends in `block` has more energy than this."""
    return sums[block + 1] - sums[max(block * _BLOCK - window, 0) // _BLOCK]


@kernel
def _scan(
    signal: Ptr, size: int, window: int, sums: Ptr, block: int, threshold: float
) -> tuple[float, int, int]:
    """Slide a window's end through `block`.

    Returns:
        The most energy that it has; and its first and last end that reach `threshold`, or `_NONE`.
    """
    start = block * _BLOCK
    oldest = max(start - window, 0)
    energy = sums[block] - sums[oldest // _BLOCK]
    for index in range(oldest - oldest % _BLOCK, oldest):
        energy -= _energy(signal + index, 1)
    most = 0.0
    first = last = _NONE
    for index in range(start, min(start + _BLOCK, size)):
        leaving = _energy(signal + index - window, 1) if index >= window else 0.0
        energy += _energy(signal + index, 1) - leaving
        most = max(most, energy)
        if energy >= threshold:
            last = index
            if first == _NONE:
                first = index
    return most, first, last


@pool_kernel(
    source=ADDRESS, size="i8", window="i8", ratio="f8", reference="f8", begin="i4", length="i4"
)
def _find_sound(job: JobRecord, thread: Thread, variant: _Types) -> int:
    """Set `begin` and `length`. A `reference` power of 0 stands for the loudest window's."""
    signal, size = pointer(job.source, variant.source), job.size
    window = min(job.window, size)
    blocks = ceil_div(size, _BLOCK)
    sums = pointer(thread.scratch, np.float64)  # For each block, the energy of all before it.
    total = sums[0] = 0.0
    for block in range(size // _BLOCK):
        total += _energy(signal + block * _BLOCK, _BLOCK)
        sums[block + 1] = total
    for index in range(size - size % _BLOCK, size):
        total += _energy(signal + index, 1)
        sums[blocks] = total

    reference = job.reference * window
    if reference == 0:
        for block in range(blocks):  # The whole blocks inside a window bound it from below.
            lower_bound = sums[block + 1] - sums[max(block + 1 - window // _BLOCK, 0)]
            reference = max(reference, lower_bound)
        for block in range(blocks):
            if _upper_bound(sums, block, window) > reference:
                most, _, _ = _scan(signal, size, window, sums, block, reference)
                reference = max(reference, most)

    threshold = reference * job.ratio
    first = last = _NONE
    for block in range(blocks):
        if _upper_bound(sums, block, window) >= threshold:
            _, first, _ = _scan(signal, size, window, sums, block, threshold)
        if first != _NONE:
            break
    if first == _NONE:
        return 0
    for block in range(blocks - 1, -1, -1):
        if _upper_bound(sums, block, window) >= threshold:
            _, _, last = _scan(signal, size, window, sums, block, threshold)
        if last != _NONE:
            break
    job.begin = max(first - window + 1, 0)
    job.length = last + 1 - job.begin
    return 0


@row_step
def _reserve_sums(size: int, scratch: Out[Ints]) -> int:
    scratch[0] = 8 * (ceil_div(size, _BLOCK) + 1)
    return int(size >= 2**31)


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


@by_row
def _set_up(
    row: RowBuilder, given: Slot | Scaled, *, window: int, ratio: float, reference: float
) -> list[Slot]:
    audio, gain = unscaled(given)
    require_mono(row, audio)
    size, scratch = row.size(audio), row.cells()
    row.step(_reserve_sums, size, scratch, fails=lambda _: "expected fewer than 2**31 values")
    job = row.job(_find_sound, size=size, window=window, ratio=ratio, reference=reference / gain**2)
    row.run(job, _Types(audio.dtype), reads={"source": audio}, scratch=scratch, per=size)
    return [row.from_cells(job.field(name), ()) for name in ("begin", "length")]
