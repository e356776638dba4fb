"""Random crop windows that follow boxes, or a region of interest."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, spread
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    first_given,
    or_default,
)
from dalilite._engine.stages.context import OpContext

from ..random.laws import RANGE, drawn
from ..tensor.slice import slice
from .corners import Corners, labels_for, plain_layout
from .search import MOST_ATTEMPTS, search


def _ranges(name: str, values: Sequence[float], lengths: tuple[int, ...]) -> Sequence[float]:
    pairs = zip(values[::2], values[1::2], strict=False)
    if len(values) not in lengths or not all(0 <= low <= high > 0 for low, high in pairs):
        raise ValueError(f"expected positive ranges [low, high], got {name}={values}")
    return values


@operator
def random_bbox_crop(
    boxes: DataNode,
    labels: DataNode | None = None,
    /,
    *,
    thresholds: Sequence[float] = (0.0,),
    threshold_type: Literal["iou", "overlap"] = "iou",
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    scaling: Sequence[float] | None = None,
    aspect_ratio: Sequence[float] | None = None,
    crop_shape: Wholes | None = None,
    input_shape: Wholes | None = None,
    shape_layout: str = "",
    bbox_layout: str | None = None,
    ltrb: bool | None = None,
    bbox_prune_threshold: float | None = None,
    num_attempts: int = 1,
    total_num_attempts: int = -1,
    quiet: bool = False,
    output_bbox_indices: bool = False,
    seed: int = -1,
) -> list[DataNode]:
    """Draw a window that overlaps the boxes enough and keeps at least one, as SSD does.

    Args:
        boxes: float32 of shape (count, 4), or (count, 6) in volumes, in fractions of the image.
        labels: One for each box.
        thresholds: The least overlap is drawn from these.
        threshold_type: The intersection over the union, or over the box's own area.
        all_boxes_above_threshold: Whether every box must reach it, and not just one.
        allow_no_crop: Whether the whole image is one more choice beside the thresholds.
        scaling: The range of the window's sides, in fractions of the image's; by default 1.
        aspect_ratio: The range of x over y, by default 1; or that, x over z and y over z.
        crop_shape: A fixed size in pixels, in place of those two.
        input_shape: The image's. With it, aspect ratios count pixels and not fractions.
        shape_layout: The letters of those two shapes; by default ``"WH"`` or ``"WHD"``.
        bbox_layout: Such as ``"xyWH"``; by default ``"xyXY"`` or ``"xyzXYZ"``.
        ltrb: The older way to choose between the first two.
        bbox_prune_threshold: A box stays if this share of it is inside; by default, its centre.
        num_attempts: Windows to try before another threshold is drawn.
        total_num_attempts: After so many, the best is taken. By default, a million is an error.
        quiet: Whether that happens without a warning.
        output_bbox_indices: Whether to return which boxes stayed.

    Returns:
        The window's anchor and shape for `slice`, from x on, in pixels if `crop_shape` is given.
        Then the boxes that stay, cut to the window and relative to it; their labels; their indices.
    """
    exclusive(crop_shape=crop_shape, scaling=scaling)
    exclusive(crop_shape=crop_shape, aspect_ratio=aspect_ratio)
    exclusive(bbox_layout=bbox_layout, ltrb=ltrb)
    if crop_shape is not None and input_shape is None:
        raise ValueError("crop_shape needs input_shape")
    shares = [*thresholds, bbox_prune_threshold or 0]
    if not (thresholds or allow_no_crop) or min(shares) < 0 or max(shares) > 1 or num_attempts < 1:
        raise ValueError("expected thresholds from 0 to 1, and at least one attempt")
    job = {
        "choices": len(thresholds),
        "by_union": threshold_type == "iou",
        "needs_all": all_boxes_above_threshold,
        "may_skip": allow_no_crop,
        "attempts": num_attempts,
        "total": total_num_attempts if total_num_attempts > 0 else MOST_ATTEMPTS,
        "prune": first_given(bbox_prune_threshold, -1),
        "scaling": _ranges("scaling", scaling or (1, 1), (2,)),
        "ratios": np.resize(_ranges("aspect_ratio", aspect_ratio or (1, 1), (2, 6)), 6),
    }
    options = {
        "job": job,
        "thresholds": np.array(thresholds, np.float32),
        "layout": bbox_layout if ltrb is None else plain_layout(ltrb),
        "crop_shape": crop_shape,
        "input_shape": input_shape,
        "letters": shape_layout,
        "on_failure": "raise" if total_num_attempts <= 0 else "" if quiet else "warn",
        "tells_indices": output_bbox_indices,
    }
    inputs = (boxes,) if labels is None else (boxes, labels)
    return Node(_crop, inputs, options, 2 + len(inputs) + output_bbox_indices, seed=seed).outputs()


def _from_x_on(context: OpContext, name: str, shape: Option, letters: str, ndim: int) -> Array:
    if shape is None:
        return np.ones((1, ndim))
    wanted, values = "WHD"[:ndim], coordinates(context, name, shape, ndim, np.int64)
    if sorted(letters or wanted) != sorted(wanted):
        raise ValueError(f"expected an order of {wanted}, got shape_layout={letters!r}")
    context.require(values > 0, lambda row: f"expected a positive {name}, got {values[row]}")
    return values[:, list(map((letters or wanted).index, wanted))]


def _crop(
    context: OpContext,
    boxes: Batch,
    labels: Batch | None = None,
    *,
    job: dict[str, Any],
    thresholds: Array,
    layout: str | None,
    crop_shape: Option,
    input_shape: Option,
    letters: str,
    on_failure: str,
    tells_indices: bool,
) -> SetUp[list[Batch]]:
    layout = layout or ("xyzXYZ" if boxes.ndim and 6 in boxes.shapes[:, -1] else "xyXY")
    start, end, counts = corners = Corners.of(context, boxes, layout)
    if not (is_valid := (start >= -1e-5) & (start <= end) & (end <= 1 + 1e-5)).all():
        context.take(spread(counts)[0]).require(
            is_valid.T,
            lambda at: f"expected a box within 0 to 1, got one from {start[:, at]} to {end[:, at]}",
        )
    (ndim, total), firsts = start.shape, counts.cumsum() - counts
    table, kept = corners.table("xyXY" if ndim == 2 else "xyzXYZ"), np.ones(total, np.bool_)
    extents = _from_x_on(context, "input_shape", input_shape, letters, ndim)
    jobs = search.jobs(
        len(context),
        key=context.random_keys(),
        boxes=address_of(table) + 8 * ndim * firsts,
        count=counts,
        ndim=ndim,
        kept=address_of(kept) + firsts,
        thresholds=address_of(thresholds),
        extents=extents,
        is_fixed=crop_shape is not None,
        shape=_from_x_on(context, "crop_shape", crop_shape, letters, ndim) / extents,
        **job,
    )
    call = KernelCall(search, jobs, holds=(table, kept, thresholds))
    yield (work := KernelWork(call, cost=counts, nanoseconds=3e3 * len(context)))
    complaint = f"found no window that meets a threshold in {job['total']} attempts"
    if on_failure == "raise":
        context.require(work.status == 0, lambda _: f"{complaint}; set total_num_attempts")
    elif on_failure and work.status.any():
        warnings.warn(f"{context.site}: {complaint}, and took the best", stacklevel=1)
    anchor, shape = jobs["anchor"][:, :ndim], jobs["shape"][:, :ndim]
    origin, size = corners.each(anchor), corners.each(shape)
    start, end = (np.minimum(np.maximum((one - origin) / size, 0), 1) for one in (start, end))
    tables = [Corners(start, end, counts).table(layout)]
    tables += [] if labels is None else [labels_for(context, labels, counts)]
    tables += [spread(counts)[1].astype(np.int32)] if tells_indices else []
    window = [one if crop_shape is None else np.rint(one * extents) for one in (anchor, shape)]
    return [Batch.of(one.astype(np.float32)) for one in window] + corners.kept(kept, *tables)


@operator
def ssd_random_crop(
    images: DataNode, boxes: DataNode, labels: DataNode, /, *, num_attempts: int = 1, seed: int = -1
) -> list[DataNode]:
    """`random_bbox_crop` with the settings of SSD, and `slice`. Returns all three, cropped."""
    anchor, shape, *kept = random_bbox_crop(
        boxes,
        labels,
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1],
        aspect_ratio=[0.5, 2],
        num_attempts=num_attempts,
        seed=seed,
    )
    return [slice(images, anchor, shape), *kept]


@operator
def roi_random_crop(
    data: DataNode | None = None,
    /,
    *,
    crop_shape: Wholes,
    roi_start: Wholes,
    roi_end: Wholes | None = None,
    roi_shape: Wholes | None = None,
    in_shape: Wholes | None = None,
    seed: int = -1,
) -> DataNode:
    """The int64 start of a random window that holds as much of a region as it can.

    Args:
        data: If given, the window stays inside it.
        crop_shape: The window's.
        roi_start: Where the region starts.
        roi_end: Where it ends.
        roi_shape: The same, as its size.
        in_shape: The shape of `data`, in its place.
    """
    exclusive(roi_end=roi_end, roi_shape=roi_shape)
    exclusive(**{"an input": data}, in_shape=in_shape)
    if (far := first_given(roi_end, roi_shape)) is None:
        raise ValueError("expected roi_end or roi_shape")
    options = {"size": crop_shape, "start": roi_start, "far": far, "is_end": roi_shape is None}
    return node(
        _around, absorbs=(), seed=seed, data=data, bounds=or_default(in_shape, None), **options
    )


def _around(
    context: OpContext,
    *,
    data: Batch | None,
    bounds: Option,
    size: Option,
    start: Option,
    far: Option,
    is_end: bool,
) -> SetUp[Batch]:
    ndim = (size := coordinates(context, "crop_shape", size, dtype=np.int64)).shape[1]
    start = coordinates(context, "roi_start", start, ndim, np.int64)
    end = coordinates(context, "the region's end", far, ndim, np.int64) + start * (not is_end)
    context.require(
        (start <= end) & (size >= 0),
        lambda row: f"expected no negative size, got {size[row]} and {(end - start)[row]}",
    )
    low, high = np.minimum(start, end - size), np.maximum(start, end - size)
    if (bounds := bounds if data is None else Batch.of(data.shapes)) is not None:
        extents = coordinates(context, "in_shape", bounds, ndim, np.int64)
        context.require(
            (start >= 0) & (end <= extents) & (size <= extents),
            lambda row: (
                f"a window of {size[row]} and a region from {start[row]} to {end[row]} do not both "
                f"fit a shape of {extents[row]}"
            ),
        )
        low, high = np.maximum(low, 0), np.minimum(high, extents - size)
    units = yield from drawn(context, RANGE, Batch.of(np.empty(size.shape)), np.array([[0, 1]]))
    return Batch.of(low + (units.array() * (high - low + 1)).astype(np.int64))
