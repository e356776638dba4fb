"""`fn.noise`. Each keeps its input's shape and type; integers are rounded and saturate."""

from collections.abc import Callable

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import product, shape_of
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, first_given

from . import kernels
from .drawing import with_normal_noise, with_shot_noise

_noise = operator(family="fn.noise")


@_noise
def gaussian(
    data: DataNode, /, *, mean: Number = 0.0, stddev: Number = 1.0, seed: int = -1
) -> DataNode:
    """Add normal noise of a `mean` and a standard deviation `stddev` to each element."""
    return node(_set_up, data, seed=seed, add=with_normal_noise, mean=mean, stddev=stddev)


@_noise
def shot(data: DataNode, /, *, factor: Number = 12.0, seed: int = -1) -> DataNode:
    """Replace each element by ``poisson(max(x / factor, 0)) * factor``, unless `factor` is 0.

    The default is the one that DALI uses, although its manual says 20.
    """
    return node(_set_up, data, seed=seed, add=with_shot_noise, factor=factor)


def _require_numbers(data: Slot) -> None:
    if data.dtype.kind == "b":
        raise TypeError("expected numbers, got bool")


@by_row
def _set_up(row: RowBuilder, data: Slot, *, add: Callable[..., Slot], **options: Option) -> Slot:
    _require_numbers(data)
    return add(row, data, **options)


@_noise
def salt_and_pepper(
    data: DataNode,
    /,
    *,
    prob: Number = 0.05,
    salt_vs_pepper: Number = 0.5,
    salt_val: Number | None = None,
    pepper_val: Number | None = None,
    per_channel: bool = False,
    seed: int = -1,
) -> DataNode:
    """Overwrite random pixels with one of two values.

    Args:
        data: Numbers. Without a layout, the last axis holds the channels.
        prob: The chance that a pixel is overwritten.
        salt_vs_pepper: The chance that it then gets the first value.
        salt_val: The first; by default the type's largest, or 1 for floats.
        pepper_val: The second; by default the type's smallest, or -1 for floats.
        per_channel: Whether each channel is drawn apart.
    """
    options = {"prob": prob, "share": salt_vs_pepper, "salt": salt_val, "pepper": pepper_val}
    return node(_sprinkle, data, absorbs=(), seed=seed, per_channel=per_channel, **options)


@by_row
def _sprinkle(
    row: RowBuilder,
    data: Slot,
    *,
    prob: Option,
    share: Option,
    salt: Option,
    pepper: Option,
    per_channel: bool,
) -> Slot:
    _require_numbers(data)
    if data.dtype.kind == "f":
        lowest, highest = -1, 1
    else:
        lowest, highest = np.iinfo(data.dtype).min, np.iinfo(data.dtype).max
    shape = shape_of(data)
    channel_axis = data.layout.find("C") if data.layout else data.ndim - 1
    keeps_pixels_whole = channel_axis >= 0 and not per_channel
    job = row.job(
        kernels.salt_and_pepper,
        key=row.key(),
        size=row.size(data),
        channels=shape[channel_axis] if keeps_pixels_whole else 1,
        channel_stride=product(row, shape[channel_axis + 1 :]) if keeps_pixels_whole else 1,
        salt=number(row, "salt_val", first_given(salt, highest), np.float64),
        pepper=number(row, "pepper_val", first_given(pepper, lowest), np.float64),
        probability=number(row, "prob", prob, np.float64),
        salt_share=number(row, "salt_vs_pepper", share, np.float64),
    )

    def complaint(at: Failure) -> str:
        given = [at(job.field("probability")), at(job.field("salt_share"))]
        return f"expected prob and salt_vs_pepper from 0 to 1, got {given}"

    output = row.like(data)
    row.run(
        job,
        kernels.Drawing(data.dtype),
        reads={"source": data},
        writes={"target": output},
        nanoseconds=1,
        fails=complaint,
    )
    return output
