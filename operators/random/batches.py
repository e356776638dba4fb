"""Operators that move samples within a batch, or mix them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.extents import shape_option
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling import seeds
from dalilite._engine.stages.arguments import Option, coordinates, layout_of
from dalilite._engine.stages.context import OpContext

from ..expressions.elementwise import Planned, apply, converted
from ..image.layouts import SEQUENCES_FIRST
from ..tensor.copying import View, copy_strided
from ..tensor.one_hot import encoded
from .drawing import draw_beta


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
    keys = context.random_keys()
    own = np.arange(len(context))
    moves = moves and len(context) > 1
    if repeats:
        # Each row steps forward around the batch: by at least 1 if it must move.
        steps = (keys % np.uint64(max(len(context) - moves, 1))).astype(np.int64)
        return Batch.of(((own + moves + steps) % len(context)).astype(np.int32))
    # Sorting random keys gives a random order. It is drawn again until no sample stays in place.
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
    else:
        order = np.array(indices, np.int64)
    if len(order) != len(context):
        raise ValueError(f"expected {len(context)} indices, one for each sample, got {len(order)}")
    context.require(
        (order >= 0) & (order < len(context)),
        lambda row: f"expected an index below the batch's {len(context)}, got {order[row]}",
    )
    context.reorder(order)
    return data.take(order)


_Combine = Callable[[OpContext, Batch, float], SetUp[tuple[Batch, float]]]


class _Way(NamedTuple):
    """One way to mix a batch, the `alpha` of its Beta distribution, and its probability."""

    combine: _Combine
    alpha: float
    chance: float


def _mixing(
    inputs: tuple[DataNode, ...], ways: list[_Way], classes: int | None, smoothing: float, seed: int
) -> list[DataNode]:
    options = {"ways": ways, "classes": classes, "smoothing": smoothing}
    return Node(_mix, inputs, options, 2, seed=seed, mixes=True).outputs()


def _require_shares(**options: float) -> None:
    for name, value in options.items():
        if not 0 <= value <= 1:
            raise ValueError(f"expected {name} from 0 to 1, got {value}")


@operator
def mixup(
    data: DataNode,
    labels: DataNode,
    /,
    *,
    alpha: float = 1.0,
    num_classes: int | None = None,
    label_smoothing: float = 0.0,
    prob: float = 1.0,
    cutmix_alpha: float | None = None,
    switch_prob: float | None = None,
    seed: int = -1,
) -> list[DataNode]:
    """Blend each sample, and its label, with the one before it in the batch (Zhang et al., 2018).

    Args:
        data: Samples of one shape.
        labels: A class for each, or a vector of probabilities.
        alpha: A sample keeps a share that is drawn once a batch, from Beta(alpha, alpha).
        num_classes: How many there are, if `labels` are classes.
        label_smoothing: The share of each label that is spread evenly over all classes.
        prob: The chance that a batch is mixed at all.
        cutmix_alpha: If given, some batches get `cutmix` instead, with this as its `alpha`.
        switch_prob: The chance of that, in a batch that is mixed; by default 0.5.

    Returns:
        The samples in their own type, and float32 probabilities.
    """
    if cutmix_alpha is None and switch_prob is not None:
        raise ValueError("expected cutmix_alpha with switch_prob")
    switch_prob = 0.5 if switch_prob is None else switch_prob
    _require_shares(label_smoothing=label_smoothing, prob=prob, switch_prob=switch_prob)
    ways = [_Way(_blended, alpha, prob)]
    if cutmix_alpha is not None:
        switched = prob * switch_prob
        ways = [_Way(_blended, alpha, prob - switched), _Way(_patched, cutmix_alpha, switched)]
    return _mixing((data, labels), ways, num_classes, label_smoothing, seed)


@operator
def cutmix(
    images: DataNode,
    labels: DataNode,
    /,
    *,
    alpha: float = 1.0,
    num_classes: int | None = None,
    label_smoothing: float = 0.0,
    prob: float = 1.0,
    seed: int = -1,
) -> list[DataNode]:
    """As `mixup`, but a box of the other image is pasted in (Yun et al., 2019).

    The box has the other image's share of the area, before the edges cut it. Labels follow what is
    left of it.
    """
    _require_shares(label_smoothing=label_smoothing, prob=prob)
    ways = [_Way(_patched, alpha, prob)]
    return _mixing((images, labels), ways, num_classes, label_smoothing, seed)


def _uniforms(context: OpContext) -> Array:
    """Three numbers from 0 to 1 for the batch: for a box's centre, and for the way to mix."""
    # The complement of the first row's key starts a stream apart from the one that draws the share.
    return seeds.draw(~context.random_keys()[:1], np.arange(3, dtype=np.uint64)) * 2.0**-64


def _with_partners(data: Batch) -> tuple[Batch, Batch]:
    """A batch, and for each of its rows the sample before it, or for the first the last."""
    return data, data.take(np.arange(-1, len(data) - 1))


def _for_all(context: OpContext, value: Array) -> Batch:
    return Batch.of(value[None].repeat(len(context), axis=0))


def _blend_pair(
    row: RowBuilder,
    own: Slot,
    other: Slot,
    own_share: Slot,
    other_share: Slot,
    *,
    dtype: np.dtype[Any],
) -> Planned:
    own_part = apply(row, "mul", converted(row, own, np.float32), own_share)
    other_part = apply(row, "mul", converted(row, other, np.float32), other_share)
    blend = converted(row, apply(row, "add", own_part, other_part), own.dtype)
    return converted(row, blend, dtype)


def _blend(context: OpContext, data: Batch, kept: float, dtype: np.dtype[Any]) -> SetUp[Batch]:
    """Mix the share `kept` of each sample with its partner, in their type; then cast that."""
    shares = [_for_all(context, np.array(share, np.float32)) for share in (kept, 1 - kept)]
    (output,) = yield from run_by_row(
        context, _blend_pair, *_with_partners(data), *shares, dtype=dtype
    )
    return output


def _blended(context: OpContext, data: Batch, kept: float) -> SetUp[tuple[Batch, float]]:
    """Mixup's samples, and the share that each has kept."""
    return (yield from _blend(context, data, kept, data.dtype)), kept


def _paste_box(row: RowBuilder, own: Slot, other: Slot, corner: Slot, shape: Slot) -> Slot:
    """`own`, with a box of `other`. Both have one shape, in which the box must lie."""
    output = row.writable(own)
    target = View.at(row, output, shape_option(row, "", corner))
    copy_strided(row, shape_option(row, "", shape), target._replace(slot=other), target)
    return output


def _patched(context: OpContext, images: Batch, kept: float) -> SetUp[tuple[Batch, float]]:
    """Cutmix's images, and the share that each has kept once the edges have cut the box."""
    axes = list(map(layout_of(images, ("HW", *SEQUENCES_FIRST)).index, "HW"))
    sides = images.shapes[0, axes]
    centre = (_uniforms(context)[:2] * sides).astype(np.int64)
    half_sides = (np.sqrt(1 - kept) * sides / 2).astype(np.int64)
    corner = np.zeros(images.ndim, np.int64)
    corner[axes] = np.maximum(centre - half_sides, 0)
    shape = images.shapes[0].copy()
    shape[axes] = np.minimum(centre + half_sides, sides) - corner[axes]
    box = _for_all(context, corner), _for_all(context, shape)
    (output,) = yield from run_by_row(context, _paste_box, *_with_partners(images), *box)
    return output, 1 - shape.prod() / max(images.largest, 1)


def _draw_share(row: RowBuilder, *, alpha: float) -> Slot:
    return draw_beta(row, row.sample(np.float64, ()), alpha=alpha, beta=alpha)


def _probabilities(context: OpContext, labels: Batch, classes: int | None) -> SetUp[Batch]:
    """Labels as vectors, which they are already unless there is a number of `classes`."""
    if classes is None:
        if labels.dtype.kind != "f":
            raise TypeError(f"expected num_classes for labels of {labels.dtype}")
        return labels
    context.require(labels.sizes == 1, lambda _: "expected one class a sample, with num_classes")
    numbers = labels.flat()
    context.require(
        (numbers >= 0) & (numbers < classes),
        lambda row: f"expected a class below num_classes={classes}, got {numbers[row]}",
    )
    (vectors,) = yield from run_by_row(context, encoded, Batch.of(numbers), classes=classes)
    return vectors


def _chosen(context: OpContext, ways: list[_Way]) -> _Way | None:
    """None for a batch that is not mixed."""
    remaining = _uniforms(context)[2]
    for way in ways:
        if remaining < way.chance:
            return way
        remaining -= way.chance
    return None


def _smoothed(row: RowBuilder, labels: Slot, *, smoothing: float) -> Planned:
    count = row.from_cells(row.size(labels), ())
    even = apply(row, "truediv", np.float32(smoothing), converted(row, count, np.float32))
    return apply(row, "add", apply(row, "mul", labels, np.float32(1 - smoothing)), even)


def _mix(
    context: OpContext,
    data: Batch,
    labels: Batch,
    *,
    ways: list[_Way],
    classes: int | None,
    smoothing: float,
) -> SetUp[tuple[Batch, Batch]]:
    labels = yield from _probabilities(context, labels, classes)
    kept = 1.0
    if len(context):
        data.require_uniform()
        labels.require_uniform()
        if way := _chosen(context, ways):
            first_row = context.take(np.arange(1))
            (share,) = yield from run_by_row(first_row, _draw_share, alpha=way.alpha)
            data, kept = yield from way.combine(context, data, share.flat()[0])
    labels = yield from _blend(context, labels, kept, np.dtype(np.float32))
    if smoothing:
        (labels,) = yield from run_by_row(context, _smoothed, labels, smoothing=smoothing)
    return data, labels
