"""Operators that move samples within a batch, or mix them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling import seeds
from dalilite._engine.stages.arguments import Option, coordinates, layout_of
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.packing import copying

from ..expressions.expression import Expression, apply
from ..image.layouts import SEQUENCES_FIRST
from ..tensor.box import Box
from ..tensor.kernels.strided import box_copy
from ..tensor.one_hot import one_hot_batch
from .drawing import draw_beta

_FLOAT = np.dtype(np.float32)


@operator
def batch_permutation(
    *, allow_repetitions: bool = False, no_fixed_points: bool = False, seed: int = -1
) -> DataNode:
    """A random int32 index into the batch for each sample, for `permute_batch`.

    Args:
        allow_repetitions: Whether each is drawn on its own.
        no_fixed_points: Whether no sample of a batch of several gets its own index.
    """
    return node(_permutation, seed=seed, repeats=allow_repetitions, moves=no_fixed_points)


def _permutation(context: OpContext, *, repeats: bool, moves: bool) -> Batch:
    keys, own, moves = context.random_keys(), np.arange(len(context)), moves and len(context) > 1
    if repeats:
        steps = (keys % np.uint64(max(len(context) - moves, 1))).astype(np.int64)
        return Batch.of(((own + moves + steps) % len(context)).astype(np.int32))
    order = keys.argsort()
    while moves and (order == own).any():
        keys = seeds.draw(keys, np.zeros_like(keys))
        order = keys.argsort()
    return Batch.of(order.astype(np.int32))


@operator
def permute_batch(data: DataNode, /, *, indices: Wholes) -> DataNode:
    """Give each row the sample at its index.

    Args:
        indices: A node with an index for each row, or a list of them all.
    """
    return Node(_permute, (data,), {"indices": indices}, mixes=True).outputs()[0]


def _permute(context: OpContext, data: Batch, *, indices: Option) -> Batch:
    if not len(context):
        return data
    if isinstance(indices, Batch):
        order = coordinates(context, "indices", indices, 1, np.int64)[:, 0]
    elif len(order := np.array(indices, np.int64)) != len(context):
        raise ValueError(f"expected {len(context)} indices, one for each sample, got {len(order)}")
    context.require(
        (order >= 0) & (order < len(context)),
        lambda row: f"expected an index below the batch's {len(context)}, got {order[row]}",
    )
    context.reorder(order)
    return data.take(order)


def _mixing(
    combine: Callable[..., Any], inputs: tuple[DataNode, ...], seed: int, **options: Any
) -> list[DataNode]:
    return Node(_mix, inputs, options | {"combine": combine}, 2, seed=seed, mixes=True).outputs()


@operator
def mixup(
    data: DataNode,
    labels: DataNode,
    /,
    *,
    alpha: float = 1.0,
    num_classes: int | None = None,
    seed: int = -1,
) -> list[DataNode]:
    """Blend each sample, and its label, with the one before it in the batch (Zhang et al., 2018).

    Args:
        data: Samples of one shape.
        labels: A class for each, or a vector of probabilities.
        alpha: A sample keeps a share that is drawn once a batch, from Beta(alpha, alpha).
        num_classes: How many there are, if `labels` are classes.

    Returns:
        The samples in their own type, and float32 probabilities.
    """
    return _mixing(_blended, (data, labels), seed, alpha=alpha, classes=num_classes)


@operator
def cutmix(
    images: DataNode,
    labels: DataNode,
    /,
    *,
    alpha: float = 1.0,
    num_classes: int | None = None,
    seed: int = -1,
) -> list[DataNode]:
    """As `mixup`, but a box of the other image is pasted in (Yun et al., 2019).

    The box has the other image's share of the area, before the edges cut it. Labels follow what is
    left of it.
    """
    return _mixing(_patched, (images, labels), seed, alpha=alpha, classes=num_classes)


def _blended(
    context: OpContext, data: Batch, order: Array, kept: float
) -> SetUp[tuple[Expression, float]]:
    own, other = (Expression.of(context, one).converted(_FLOAT) for one in (data, data.take(order)))
    own = yield from apply(context, "mul", own, np.float32(kept))
    other = yield from apply(context, "mul", other, np.float32(1 - kept))
    return (yield from apply(context, "add", own, other)).converted(data.dtype), kept


def _patched(
    context: OpContext, images: Batch, order: Array, kept: float
) -> SetUp[tuple[Batch, float]]:
    axes = list(map(layout_of(images, ("HW", *SEQUENCES_FIRST)).index, "HW"))
    sides, box = images.shapes[0, axes], Box.whole(images.shapes)
    units = seeds.draw(~context.random_keys()[:1], np.arange(2, dtype=np.uint64)) * 2.0**-64
    halves = (np.sqrt(1 - kept) * sides / 2).astype(np.int64)
    box.anchor[:, axes], box.shape[:, axes] = (units * sides).astype(np.int64) - halves, 2 * halves
    box, output = (
        box.trimmed(images.shapes),
        context.allocate(images.shapes, images.dtype, images.layout),
    )
    patch = box_copy(box.shape, images.take(order), box.anchor, output, box.anchor)
    yield KernelWork(
        copying(images, output), patch, cost=images.sizes, nanoseconds=0.2 * images.total
    )
    return output, 1 - box.shape[0].prod() / max(images.largest, 1)


def _draw_share(row: RowBuilder, *, alpha: float) -> Slot:
    return draw_beta(row, row.sample(np.float64, ()), alpha=alpha, beta=alpha)


def _mix(
    context: OpContext,
    data: Batch,
    labels: Batch,
    *,
    combine: Any,
    alpha: float,
    classes: int | None,
) -> SetUp[tuple[Any, Expression]]:
    if classes is not None:
        context.require(
            labels.sizes == 1, lambda _: "expected one class a sample, with num_classes"
        )
        numbers = labels.flat()
        context.require(
            (numbers >= 0) & (numbers < classes),
            lambda row: f"expected a class below num_classes={classes}, got {numbers[row]}",
        )
        labels = yield from one_hot_batch(context, Batch.of(numbers), classes=classes)
    elif labels.dtype.kind != "f":
        raise TypeError(f"expected num_classes for labels of {labels.dtype}")
    if not len(context):
        return data, Expression.of(context, labels).converted(_FLOAT)
    data.require_uniform()
    labels.require_uniform()
    order = np.arange(-1, len(context) - 1)
    (shares,) = yield from run_by_row(context.take(np.arange(1)), _draw_share, alpha=alpha)
    mixed, kept = yield from combine(context, data, order, shares.flat()[0])
    return mixed, (yield from _blended(context, labels, order, kept))[0].converted(_FLOAT)
