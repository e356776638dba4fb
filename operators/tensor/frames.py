"""Treating the frames of sequences, and the planes of channel-first images, as samples."""

import functools
from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np

from dalilite.batch import Array, Batch, Deferred, Samples, spread
from dalilite.packing import pack
from dalilite.stage import Stage
from dalilite.work import Steps

SetUp = Callable[..., Any]


def computed(result: Any) -> Steps[Batch]:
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


def stacked(stage: Stage, parts: Batch, counts: Array, letter: str) -> Steps[Batch]:
    """Samples of so many consecutive `parts` each, along a new first axis."""
    parts = yield from pack(parts, stage.memory)
    shapes = np.zeros((len(counts), 1 + parts.ndim), np.int64)
    shapes[:, 0], (rows, _) = counts, spread(counts)
    shapes[rows, 1:] = parts.shapes
    stage.take(rows).require(
        shapes[rows, 1:] == parts.shapes,
        lambda part: f"expected frames of one shape, got {parts.shapes[part]} among others",
    )
    return Batch.cut_from(parts.flat(), shapes, letter + (parts.layout or "*" * parts.ndim))


def _by_part(
    set_up: SetUp, stage: Stage, lead: Samples, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Steps[Batch]:
    letter, counts = lead.layout[0], lead.shapes[:, 0]
    rows, numbers = spread(counts)

    def split(value: Any) -> Any:
        if not isinstance(value, Batch) or not value.layout.startswith(letter):
            return value.take(rows) if isinstance(value, Batch) else value
        own = value.shapes[:, 0]
        stage.require(
            (own == counts) | (own == 1),
            lambda row: f"expected 1 value or {counts[row]} along {letter}, got {own[row]}",
        )
        return items(value, rows, numbers % own[rows])

    whole = []
    for one in inputs:
        whole.append((yield from computed(one)))
    parts = set_up(
        stage.take(rows), *map(split, whole), **{name: split(one) for name, one in options.items()}
    )
    return (yield from stacked(stage, (yield from computed(parts)), counts, letter))


def framewise(set_up: SetUp, letters: str = "F") -> SetUp:
    """Let a set-up function see each frame as a sample, with its own options from `per_frame`."""

    @functools.wraps(set_up)
    def whole(stage: Stage, *inputs: Any, **options: Any) -> Any:
        for lead in inputs or options.values():
            if isinstance(lead, Samples) and lead.layout.startswith(tuple(letters)):
                return _by_part(whole, stage, lead, inputs, options)
        for lead in options.values():
            if isinstance(lead, Samples) and lead.layout.startswith("F"):
                return _by_part(whole, stage, lead, inputs, options)
        return set_up(stage, *inputs, **options)

    return whole


def planewise(set_up: SetUp) -> SetUp:
    """As `framewise`; each plane of a channel-first image is a sample too."""
    return framewise(set_up, "FC")
