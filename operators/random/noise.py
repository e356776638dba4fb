"""`fn.noise`. Each keeps its input's shape and type; integers are rounded and saturate."""

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, first_given
from dalilite._engine.stages.context import OpContext

from .distributions import parameters
from .laws import NOISE, SHOT, SPECKS, drawn

_noise = operator(family="fn.noise")


@_noise
def gaussian(
    data: DataNode, /, *, mean: Number = 0.0, stddev: Number = 1.0, seed: int = -1
) -> DataNode:
    """Add normal noise of a `mean` and a standard deviation `stddev` to each element."""
    return node(_set_up, data, seed=seed, law=NOISE, mean=mean, stddev=stddev)


@operator(family="fn.noise", stored_defaults={"factor": 12.0})
def shot(data: DataNode, /, *, factor: Number = 20.0, seed: int = -1) -> DataNode:
    """Replace each element by ``poisson(max(x / factor, 0)) * factor``, unless `factor` is 0.

    The default is the one that DALI uses, although its manual says 20.
    """
    return node(_set_up, data, seed=seed, law=SHOT, factor=factor)


def _output(context: OpContext, data: Batch) -> Batch:
    if data.dtype.kind == "b":
        raise TypeError("expected numbers, got bool")
    return context.allocate(data.shapes, data.dtype, data.layout)


def _set_up(context: OpContext, data: Batch, *, law: int, **options: Option) -> SetUp[Batch]:
    given = parameters(context, **options)
    return drawn(context, law, _output(context, data), given, data)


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
    return node(_sprinkle, data, absorbs=(), seed=seed, apart=per_channel, **options)


def _sprinkle(
    context: OpContext,
    data: Batch,
    *,
    prob: Option,
    share: Option,
    salt: Option,
    pepper: Option,
    apart: bool,
) -> SetUp[Batch]:
    output, axis = _output(context, data), data.layout.find("C") if data.layout else data.ndim - 1
    limits = None if data.dtype.kind == "f" else np.iinfo(data.dtype)
    values = parameters(
        context,
        salt_val=first_given(salt, limits.max if limits else 1),
        pepper_val=first_given(pepper, limits.min if limits else -1),
    )
    whole = axis >= 0 and not apart
    return drawn(
        context,
        SPECKS,
        output,
        parameters(context, prob=prob, salt_vs_pepper=share),
        data,
        salt=values[:, 0],
        pepper=values[:, 1],
        channels=data.shapes[:, axis] if whole else 1,
        inner=data.shapes[:, axis + 1 :].prod(axis=1) if whole else 1,
    )
