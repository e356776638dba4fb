"""`fn.segmentation`."""

from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, spread, strides_of
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Number, Numbers, Whole, Wholes
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.sampling.seeds import unit
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    first_given,
    flags,
    ragged,
    reals,
    require_int32,
    saturated,
)
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import run_on
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, inlined, pool_kernel
from dalilite._jit.machine import pointer

from ..expressions.expression import apply
from .blobs import pick_object, scratch_bytes

_segmentation = operator(family="fn.segmentation")
_RUN = 1 << 12
_LONG = np.dtype(np.int64)


@inlined
def _count(marks: Any, size: int) -> int:
    count = np.uint16(0)
    for index in range(min(size, _RUN)):
        count = np.uint16(count + np.uint16(marks[index]))
    return int(count)


@pool_kernel(source=ADDRESS, size="i8", key="u8", chosen="i8")
def _pick_marked(job: Any, thread: Any, variant: None) -> int:
    marks, size, total = pointer(resolve(job.source, thread), np.uint8), job.size, 0
    for start in range(0, size, _RUN):
        total += _count(marks + start, size - start)
    rank, start = int(unit(job.key, 0) * total), 0
    if total:
        count = _count(marks, size)
        while count <= rank:
            rank, start = rank - count, start + _RUN
            count = _count(marks + start, size - start)
        while rank >= marks[start]:
            rank, start = rank - marks[start], start + 1
        job.chosen = start
    return 0


@_segmentation
def random_mask_pixel(
    masks: DataNode,
    /,
    *,
    foreground: Whole = 0,
    threshold: Number | None = None,
    value: Whole | None = None,
    seed: int = -1,
) -> DataNode:
    """The int64 coordinates of a random element.

    Args:
        foreground: Whether to draw only from the foreground, if the mask has any.
        threshold: The foreground is what lies above this; by default, above 0.
        value: Or else, what equals this.
    """
    exclusive(threshold=threshold, value=value)
    options = {"level": first_given(threshold, value, 0.0), "is_exact": value is not None}
    return node(_pixel, masks, absorbs=(), seed=seed, foreground=foreground, **options)


def _pixel(
    context: OpContext, masks: Batch, *, foreground: Option, level: Option, is_exact: bool
) -> SetUp[Batch]:
    context.require(masks.sizes > 0, lambda _: "an empty mask has no element to choose")
    keys = context.random_keys()
    chosen = (keys % masks.sizes.astype(np.uint64)).astype(np.int64)
    if len(rows := np.flatnonzero(flags(context, "foreground", foreground))):
        if is_exact:
            levels = coordinates(context, "value", level, 1, np.int32)
        else:
            levels = reals(context, "threshold", level, 1)
        comparison = "eq" if is_exact else "lt", Batch.of(levels[rows, 0]), masks.take(rows)
        marks = yield from (yield from apply(context.take(rows), *comparison)).staged()
        jobs = _pick_marked.jobs(
            len(rows), source=marks.addresses, size=marks.sizes, key=keys[rows], chosen=chosen[rows]
        )
        call = KernelCall(_pick_marked, jobs, holds=(marks,))
        yield from run_on(marks, call, cost=marks.sizes, nanoseconds=marks.total / 8)
        chosen[rows] = jobs["chosen"]
    return Batch.of(chosen[:, None] // strides_of(masks.shapes) % masks.shapes)


@operator(family="fn.segmentation", hints=["cache_objects"])
def random_object_bbox(
    masks: DataNode,
    /,
    *,
    foreground_prob: Number = 1.0,
    background: Whole | None = None,
    classes: Wholes | None = None,
    class_weights: Numbers | None = None,
    ignore_class: bool = False,
    threshold: Wholes | None = None,
    k_largest: int | None = None,
    format: Literal["anchor_shape", "start_end", "box"] = "anchor_shape",
    output_class: bool = False,
    seed: int = -1,
) -> DataNode | list[DataNode]:
    """The int32 box of a random object: elements of one label that touch along the axes.

    A class is drawn from those that have an object, and then one of its objects. Without any, the
    box is the whole mask.

    Args:
        masks: Integer labels.
        foreground_prob: The chance that an object is looked for at all.
        background: The label of no object; by default 0, or one that is not among `classes`.
        classes: The labels to draw from; by default, all others.
        class_weights: Their relative chances. Without `classes`, those count up from 0, past the
            background.
        ignore_class: Whether all objects are equally likely, whatever their class.
        threshold: The least extent of a box on each axis.
        k_largest: Draw only among so many objects, whose boxes are the largest.
        format: Two outputs, or one with the start and then the end.
        output_class: Whether a last output has the object's label, or else the background's.
    """
    if ignore_class and (output_class or first_given(classes, class_weights) is not None):
        raise ValueError("ignore_class excludes classes, class_weights and output_class")
    if k_largest is not None and k_largest < 1:
        raise ValueError(f"expected at least 1, got k_largest={k_largest}")
    options = {
        "chance": foreground_prob,
        "background": background,
        "classes": classes,
        "weights": class_weights,
        "threshold": first_given(threshold, 0),
        "job": {"by_class": not ignore_class, "largest": k_largest or 2**62},
        "format": format,
        "tells_class": output_class,
    }
    outputs = Node(
        _object, (masks,), options, 2 - (format == "box") + output_class, seed=seed
    ).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _classes(
    context: OpContext, background: Option, classes: Option, weights: Option
) -> tuple[Array, Array, Array, Array]:
    """Each sample's background, labels, their weights, and their number or -1."""
    ground = coordinates(context, "background", first_given(background, 0), 1, np.int64)
    shares, counts = ragged(context, first_given(weights, classes, ()), np.float64)
    if classes is None:
        numbers = np.arange(shares.shape[1])
        labels: Array = numbers + ((numbers >= ground) & (ground >= 0))
        return ground[:, 0], labels, shares, counts if weights is not None else counts - 1
    labels, lengths = ragged(context, classes, np.int64)
    clashes = ((labels == ground) & (np.arange(labels.shape[1]) < lengths[:, None])).any(axis=1)
    context.require(
        (lengths == counts) & (~clashes | (background is None)),
        lambda _: "expected a weight for each of classes, and the background not among them",
    )
    ground = np.where(clashes, labels.min(axis=1, initial=0) - 1, ground[:, 0])
    return ground, labels, np.ones(labels.shape) if weights is None else shares, counts


def _object(
    context: OpContext,
    masks: Batch,
    *,
    chance: Option,
    threshold: Option,
    job: dict[str, Any],
    format: str,
    tells_class: bool,
    **choice: Option,
) -> SetUp[list[Batch]]:
    if masks.dtype.kind not in "iub" or not masks.ndim:
        raise TypeError(f"expected integers with some axes, got {masks.dtype} with {masks.ndim}")
    (ground, labels, weights, counts), shapes = _classes(context, **choice), masks.shapes
    along = ((shapes > 1) * np.arange(masks.ndim)).max(axis=1)
    lines = masks.sizes // np.maximum(shapes[np.arange(len(context)), along], 1)
    jobs = pick_object.jobs(
        len(context),
        key=context.random_keys(),
        source=masks.addresses,
        ndim=masks.ndim,
        shape=shapes,
        along=along,
        lines=lines,
        room=np.minimum(4 * lines + 1024, masks.sizes),
        chance=reals(context, "foreground_prob", chance, 1)[:, 0],
        background=ground,
        classes=row_addresses(labels),
        weights=row_addresses(weights),
        class_count=counts,
        threshold=coordinates(context, "threshold", threshold, masks.ndim, np.int64),
        label=ground,
        box=np.hstack([shapes * 0, shapes]),
        **job,
    )
    rows = np.arange(len(context))
    while len(rows):
        call = KernelCall(
            pick_object, jobs, masks.dtype, scratch_bytes(jobs), holds=(masks, labels, weights)
        )
        yield (table := KernelWork(call, cost=masks.sizes, rows=rows, nanoseconds=masks.total / 2))
        rows = np.flatnonzero(table.status)
    if tells_class:
        require_int32(context, "a class", jobs["label"])
    box = jobs["box"][:, : 2 * masks.ndim].astype(np.int32)
    start, end = box[:, : masks.ndim], box[:, masks.ndim :]
    outputs = [box] if format == "box" else [start, end - start * (format == "anchor_shape")]
    return [
        Batch.of(one.copy()) for one in outputs + [jobs["label"].astype(np.int32)] * tells_class
    ]


@_segmentation
def select_masks(
    mask_ids: DataNode, polygons: DataNode, vertices: DataNode, /, *, reindex_masks: bool = False
) -> list[DataNode]:
    """The polygons and the vertices of some masks, in the order of `mask_ids`.

    Args:
        mask_ids: The masks to keep, each once.
        polygons: For each, its mask, its first vertex and one past its last, as `readers.coco` has.
        vertices: A row for each.
        reindex_masks: Whether a mask's number becomes its place in `mask_ids`.
    """
    return Node(_select, (mask_ids, polygons, vertices), {"renumbers": reindex_masks}, 2).outputs()


def _select(
    context: OpContext, ids: Batch, polygons: Batch, vertices: Batch, *, renumbers: bool
) -> list[Batch]:
    if polygons.ndim != 2 or (polygons.shapes[:, 1] != 3).any() or vertices.ndim != 2:
        raise ValueError("expected polygons of shape (count, 3), and vertices with two axes")
    if polygons.dtype.kind not in "iu":
        raise TypeError(f"expected polygons of integers, got {polygons.dtype}")
    table = saturated(polygons.flat(), _LONG).reshape(-1, 3)
    owners, _ = spread(polygons.shapes[:, 0])
    (asking, places), wanted = spread(ids.sizes), saturated(ids.flat(), _LONG)
    # A key is a row and a mask's number, which must leave the row's bits alone.
    require_int32(context.take(owners), "a mask's number", table[:, 0])
    require_int32(context.take(asking), "a mask's number", wanted)
    keys, sought = (owners << 32) + table[:, 0], (asking << 32) + wanted
    order = keys.argsort(kind="stable")
    firsts, lasts = (keys[order].searchsorted(sought, side) for side in ("left", "right"))
    context.take(asking).require(
        firsts < lasts, lambda at: f"there is no polygon of mask {wanted[at]}"
    )
    masks, numbers = spread(lasts - firsts)
    (_, starts, ends), rows = table[order[firsts[masks] + numbers]].T, asking[masks]
    context.take(rows).require(
        (starts >= 0) & (starts <= ends) & (ends <= vertices.shapes[rows, 0]),
        lambda at: f"there are no vertices {starts[at]} to {ends[at]}",
    )
    lengths, width = (ends - starts).astype(np.int64), vertices.shapes[rows, 1]
    shapes = np.column_stack([np.bincount(rows, lengths, len(context)), vertices.shapes[:, 1]])
    shapes = shapes.astype(np.int64)
    ends = lengths.cumsum() - (shapes[:, 0].cumsum() - shapes[:, 0])[rows]
    addresses = vertices.addresses[rows] + starts * width * vertices.dtype.itemsize
    parts = Batch((lengths * width)[:, None], vertices.dtype, "", addresses, vertices.owner)
    kept = np.column_stack([(places if renumbers else wanted)[masks], ends - lengths, ends])
    counts = np.column_stack([np.bincount(rows, minlength=len(context)), polygons.shapes[:, 1]])
    context.take(rows).require(
        kept <= np.iinfo(polygons.dtype).max,
        lambda at: f"polygons of {polygons.dtype} cannot hold {kept[at].tolist()}",
    )
    return [
        Batch.cut_from(kept.astype(polygons.dtype), counts),
        Batch.cut_from(parts.flat(), shapes),
    ]
