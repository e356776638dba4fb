"""The second stage of `fn.random.choice`: from uniform numbers to items of an array."""

import numpy as np

from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import Extent, as_cell, is_tiny, new_sample, product, shape_of
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import ADDRESS, JobRecord, Ptr, Thread, inlined, pool_kernel
from dalilite._jit.machine import copy, local, pointer

from .drawing import as_doubles

_NO_ITEMS, _BAD_CHANCES = 1, 2
_ALL_ALIKE = -1
_SUM_TOLERANCE = 1e-3


@inlined
def _accumulate(chances: Ptr, count: int, cumulative: Ptr) -> bool:
    """Write the running sums of chances, scaled to end at 1. Returns whether they are valid."""
    total = 0.0
    for item in range(count):
        if not chances[item] >= 0:
            return False
        total += chances[item]
        cumulative[item] = total
    for item in range(count):
        cumulative[item] /= total
    return abs(total - 1) < _SUM_TOLERANCE


@inlined
def _first_above(cumulative: Ptr, count: int, uniform: float) -> int:
    """By bisection, the first item whose running sum exceeds `uniform`, or else the last."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > uniform:
            high = middle
        else:
            low = middle + 1
    return low


@pool_kernel(
    uniforms=ADDRESS,
    draws="i8",
    items=ADDRESS,
    item_count="i8",
    item_bytes="i8",
    gives_numbers="?",
    chances=ADDRESS,
    chance_count="i8",
    target=ADDRESS,
)
def _choose_items(job: JobRecord, thread: Thread, variant: None) -> int:
    """For each of `draws` float64 `uniforms`, copy one of the `items`; or its number, if so told.

    The float64 `chances` take as much scratch. Without them, `chance_count` is `_ALL_ALIKE`.
    """
    item_count = job.item_count
    item_bytes = job.item_bytes
    if item_count <= 0:
        return _NO_ITEMS
    is_weighted = job.chance_count != _ALL_ALIKE
    cumulative = pointer(thread.scratch, np.float64)
    if is_weighted:
        chances = pointer(job.chances, np.float64)
        if job.chance_count != item_count or not _accumulate(chances, item_count, cumulative):
            return _BAD_CHANCES

    chosen = local(np.int64, 1)
    for index in range(job.draws):
        uniform = pointer(job.uniforms, np.float64)[index]
        if is_weighted:
            chosen[0] = _first_above(cumulative, item_count, uniform)
        else:
            chosen[0] = int(uniform * item_count)
        if job.gives_numbers:
            source = pointer(chosen, np.uint8)  # The low bytes come first, and hold all of it.
        else:
            source = pointer(job.items, np.uint8) + chosen[0] * item_bytes
        copy(pointer(job.target, np.uint8) + index * item_bytes, source, item_bytes)
    return 0


@by_row
def choose(row: RowBuilder, options: Slot, uniforms: Slot, *, chances: Option) -> Slot:
    """An item of `options` for each of `uniforms`. A scalar stands for all numbers below it."""
    if not options.ndim and options.dtype.kind not in "iu":
        raise TypeError(f"expected an array, or a whole number, got a scalar of {options.dtype}")
    shape = shape_of(options)
    item_count = as_cell(row, shape[0]) if shape else number(row, "options", options, np.int64)
    # As in DALI, a single axis of draws takes the letter of the axis that they are drawn from.
    layout = {0: options.layout[1:], 1: options.layout}.get(uniforms.ndim, "")
    output = new_sample(row, options.dtype, [*shape_of(uniforms), *shape[1:]], layout)
    reads = {"uniforms": uniforms, "items": options}
    chance_count: Extent = _ALL_ALIKE
    scratch: Extent = 0
    if chances is not None:
        reads["chances"] = listed = as_doubles(row, chances)
        chance_count = row.size(listed)
        scratch = product(row, [*shape_of(listed), listed.dtype.itemsize])

    def complaint(at: Failure) -> str:
        if at.status == _NO_ITEMS:
            return "expected at least one item to choose from"
        expected = f"expected {at(item_count)} chances that add up to 1"
        if listed.known is not None:
            return f"{expected}, got p={listed.known}"
        return f"{expected}, got other values of p, in the shape {at(listed.shape)}"

    job = row.job(
        _choose_items,
        draws=row.size(uniforms),
        item_count=item_count,
        item_bytes=product(row, [*shape[1:], options.dtype.itemsize]),
        gives_numbers=not shape,
        chance_count=chance_count,
    )
    is_cheap = is_tiny(output) and (chances is None or is_tiny(listed))
    row.run(
        job,
        reads=reads,
        writes={"target": output},
        scratch=scratch,
        nanoseconds=5,
        per=row.size(uniforms),
        is_cheap=is_cheap,
        fails=complaint,
    )
    return output
