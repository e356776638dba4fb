"""Treating the frames of sequences, and the planes of channel-first images, as samples."""

import functools
from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec, spread
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.packing import pack

SetUpFunction = Callable[..., Any]


def computed(result: Any) -> SetUp[Batch]:
    """What a set-up function returned, as a batch in memory."""
    if isinstance(result, GeneratorType):
        result = yield from result
    return (yield from result.compute()) if isinstance(result, Deferred) else result


def items(data: Batch, rows: Array, numbers: Array) -> Batch:
    """Some items along the first axis of some samples, without a copy. They must exist."""
    shapes = data.shapes[rows, 1:]
    addresses = data.addresses[rows] + numbers * shapes.prod(axis=1) * data.dtype.itemsize
    layout = "" if "*" in data.layout else data.layout[1:]
    return Batch(shapes, data.dtype, layout, addresses, data.owner)


def stacked(context: OpContext, parts: Batch, counts: Array, letter: str) -> SetUp[Batch]:
    """Samples of so many consecutive `parts` each, along a new first axis."""
    parts = yield from pack(parts, context.memory)
    shapes = np.zeros((len(counts), 1 + parts.ndim), np.int64)
    shapes[:, 0], (rows, _) = counts, spread(counts)
    shapes[rows, 1:] = parts.shapes
    context.take(rows).require(
        shapes[rows, 1:] == parts.shapes,
        lambda part: f"expected frames of one shape, got {parts.shapes[part]} among others",
    )
    return Batch.cut_from(parts.flat(), shapes, letter + (parts.layout or "*" * parts.ndim))


def _by_part(
    set_up: SetUpFunction,
    context: OpContext,
    lead: BatchSpec,
    inputs: tuple[Any, ...],
    options: dict[str, Any],
) -> SetUp[Batch]:
    letter, counts = lead.layout[0], lead.shapes[:, 0]
    rows, numbers = spread(counts)

    def split(value: Any) -> Any:
        if not isinstance(value, Batch) or not value.layout.startswith(letter):
            return value.take(rows) if isinstance(value, Batch) else value
        own = value.shapes[:, 0]
        context.require(
            (own == counts) | (own == 1),
            lambda row: f"expected 1 value or {counts[row]} along {letter}, got {own[row]}",
        )
        return items(value, rows, numbers % own[rows])

    whole = []
    for one in inputs:
        whole.append((yield from computed(one)))
    parts = set_up(
        context.take(rows),
        *map(split, whole),
        **{name: split(one) for name, one in options.items()},
    )
    return (yield from stacked(context, (yield from computed(parts)), counts, letter))


def framewise(set_up: SetUpFunction, letters: str = "F") -> SetUpFunction:
    """Let a set-up function see each frame as a sample, with its own options from `per_frame`."""

    @functools.wraps(set_up)
    def whole(context: OpContext, *inputs: Any, **options: Any) -> Any:
        for lead in inputs or options.values():
            if isinstance(lead, BatchSpec) and lead.layout.startswith(tuple(letters)):
                return _by_part(whole, context, lead, inputs, options)
        for lead in options.values():
            if isinstance(lead, BatchSpec) and lead.layout.startswith("F"):
                return _by_part(whole, context, lead, inputs, options)
        return set_up(context, *inputs, **options)

    return whole


def planewise(set_up: SetUpFunction) -> SetUpFunction:
    """As `framewise`; each plane of a channel-first image is a sample too."""
    return framewise(set_up, "FC")
