"""For plain set-ups: the frames of a batch of sequences as a batch of their own, and back.

Row set-ups go through frames with `frame_loops`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, spread
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.packing import pack


def items(data: Batch, rows: Array, numbers: Array) -> Batch:
    """Of sample ``rows[i]``, item ``numbers[i]`` along the first axis, without a copy.

    The items must exist.
    """
    shapes = data.shapes[rows, 1:]
    addresses = data.addresses[rows] + numbers * shapes.prod(axis=1) * data.dtype.itemsize
    layout = "" if "*" in data.layout else data.layout[1:]
    return Batch(shapes, data.dtype, layout, addresses, data.owner)


def stacked(context: OpContext, parts: Batch, counts: Array, letter: str) -> SetUp[Batch]:
    """Samples of `counts` consecutive `parts` each, along a new first axis named `letter`."""
    parts = yield from pack(parts, context.memory)
    rows, _ = spread(counts)
    shapes = np.zeros((len(counts), 1 + parts.ndim), np.int64)
    shapes[:, 0] = counts
    shapes[rows, 1:] = parts.shapes
    context.take(rows).require(
        shapes[rows, 1:] == parts.shapes,
        lambda part: f"expected frames of one shape, got {parts.shapes[part]} among others",
    )
    return Batch.cut_from(parts.flat(), shapes, letter + (parts.layout or "*" * parts.ndim))


def _has_frames(value: Any) -> bool:
    return isinstance(value, Batch) and value.layout.startswith("F")


def framewise(set_up: Callable[..., SetUp[Batch]]) -> Callable[..., SetUp[Batch]]:
    """Let a set-up see each frame as a sample, with its own options from `fn.per_frame`."""

    @functools.wraps(set_up)
    def by_frame(context: OpContext, *inputs: Batch, **options: Any) -> SetUp[Batch]:
        sequences = next(filter(_has_frames, [*inputs, *options.values()]), None)
        if sequences is None:
            return (yield from set_up(context, *inputs, **options))
        counts = sequences.shapes[:, 0]
        rows, numbers = spread(counts)

        def for_each_frame(value: Any) -> Any:
            if not _has_frames(value):
                return value.take(rows) if isinstance(value, Batch) else value
            own_counts = value.shapes[:, 0]
            context.require(
                (own_counts == counts) | (own_counts == 1),
                lambda row: f"expected 1 value or {counts[row]} along F, got {own_counts[row]}",
            )
            return items(value, rows, numbers % own_counts[rows])

        own_options = {name: for_each_frame(option) for name, option in options.items()}
        frames = yield from set_up(context.take(rows), *map(for_each_frame, inputs), **own_options)
        return (yield from stacked(context, frames, counts, "F"))

    return by_frame
