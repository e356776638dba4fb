"""Random crop windows that follow boxes, or a region of interest."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import channels_of
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.sampling.seeds import unit
from dalilite._engine.stages.arguments import Option, exclusive, first_given, or_default
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step

from ..tensor.slice import slice
from .corners import Selection, corners_of, plain_layout, require_labels
from .search import (
    BAD_BOX,
    BAD_CROP_SHAPE,
    BAD_INPUT_SHAPE,
    BY_CENTRE,
    MOST_ATTEMPTS,
    keep_boxes,
    search,
)

_NEGATIVE_SIZE, _OUTSIDE = 1, 2
_FEW_ATTEMPTS = 64


def _ranges(name: str, values: Sequence[float], lengths: tuple[int, ...]) -> Sequence[float]:
    pairs = zip(values[::2], values[1::2], strict=False)
    are_ranges = all(0 <= low <= high and high > 0 for low, high in pairs)
    if len(values) not in lengths or not are_ranges:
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
    settings = {
        "threshold_count": len(thresholds),
        "by_union": threshold_type == "iou",
        "needs_all": all_boxes_above_threshold,
        "may_keep_whole": allow_no_crop,
        "attempts_per_threshold": num_attempts,
        "total_attempts": total_num_attempts if total_num_attempts > 0 else MOST_ATTEMPTS,
        "must_find": total_num_attempts <= 0,
        "least_share": first_given(bbox_prune_threshold, BY_CENTRE),
        "scaling": _ranges("scaling", scaling or (1, 1), (2,)),
        "ratios": np.resize(_ranges("aspect_ratio", aspect_ratio or (1, 1), (2, 6)), 6),
    }
    options = {
        "settings": settings,
        "thresholds": np.array(thresholds, np.float32),
        "layout": bbox_layout if ltrb is None else plain_layout(ltrb),
        "crop_shape": crop_shape,
        "input_shape": input_shape,
        "shape_layout": shape_layout,
        "warns": total_num_attempts > 0 and not quiet,
        "tells_indices": output_bbox_indices,
    }
    inputs = (boxes,) if labels is None else (boxes, labels)
    return Node(_crop, inputs, options, 2 + len(inputs) + output_bbox_indices, seed=seed).outputs()


def _from_x_on(row: RowBuilder, name: str, shape: Option, layout: str, ndim: int) -> Cells:
    """A shape of some layout, as its width, height and depth; ones if it is None."""
    if shape is None:
        return row.constant([1] * ndim)
    values = numbers(row, name, shape, ndim, np.int64, bounded=True)
    wanted = "WHD"[:ndim]
    if sorted(layout or wanted) != sorted(wanted):
        raise ValueError(f"expected an order of {wanted}, got shape_layout={layout!r}")
    return row.joined([values[(layout or wanted).index(letter)] for letter in wanted])


@by_row
def _crop(
    row: RowBuilder,
    boxes: Slot,
    labels: Slot | None = None,
    *,
    settings: dict[str, Any],
    thresholds: Array,
    layout: str | None,
    crop_shape: Option,
    input_shape: Option,
    shape_layout: str,
    warns: bool,
    tells_indices: bool,
) -> list[Slot]:
    if not layout:
        layout = "xyzXYZ" if boxes.ndim and channels_of(boxes) == 6 else "xyXY"
    corners = corners_of(row, boxes, layout)
    ndim = len(layout) // 2
    if labels is not None:
        require_labels(row, labels, corners)
    job = row.job(
        search,
        count=corners.shape[0],
        ndim=ndim,
        key=row.key(),
        input_shape=_from_x_on(row, "input_shape", input_shape, shape_layout, ndim),
        crop_shape=_from_x_on(row, "crop_shape", crop_shape, shape_layout, ndim),
        has_crop_shape=crop_shape is not None,
        **settings,
    )
    not_found = f"found no window that meets a threshold in {settings['total_attempts']} attempts"

    def complaint(at: Failure) -> str:
        if at.status == BAD_BOX:
            box = at(job.field("bad_box"))
            start, end = (np.array(box[first : first + ndim], np.float32) for first in (0, ndim))
            return f"expected a box within 0 to 1, got one from {start} to {end}"
        if name := {BAD_INPUT_SHAPE: "input_shape", BAD_CROP_SHAPE: "crop_shape"}.get(at.status):
            return f"expected a positive {name}, got {at(job.field(name))[:ndim]}"
        return f"{not_found}; set total_num_attempts"

    # A search that soon ends may run early, so that the shape of a later slice is known in time.
    ends_soon = (
        settings["may_keep_whole"]
        and settings["needs_all"]
        and settings["attempts_per_threshold"] <= _FEW_ATTEMPTS
    )
    reads = {"corners": corners, "thresholds": row.fixed(thresholds)}
    once = row.constant(1)
    row.run(job, reads=reads, nanoseconds=2000, per=once, is_cheap=ends_soon, fails=complaint)
    # The second job starts as the first has ended, but for the address that `run` adds again.
    keeping = row.job(keep_boxes)
    row.assign(keeping.as_bytes(), job.as_bytes())
    row.assign(keeping.field("corners"), row.constant(0))
    kept = Selection.made_by(row, keeping, corners, nanoseconds=5)
    if warns:
        warning = f"{row.origin.site}: {not_found}, and took the best"
        with row.when(job.field("is_found"), 0):
            row.python(lambda: warnings.warn(warning, stacklevel=1))

    outputs = [row.from_cells(job.field(name)[:ndim], (ndim,)) for name in ("anchor", "shape")]
    outputs.append(kept.boxes(row, layout))
    if labels is not None:
        outputs.append(kept.labels(row, labels))
    return [*outputs, kept.indices] if tells_indices else outputs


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
    return node(_around, seed=seed, data=data, bounds=or_default(in_shape, None), **options)


@row_step
def _draw_start(
    key: np.uint64,
    size: Ints,
    start: Ints,
    far: Ints,
    is_end: bool,
    bounds: Ints,
    end: Out[Ints],
    anchor: Out[Ints],
) -> int:
    """`far` is the region's end or else its size, and `bounds` the input's shape or else empty."""
    for axis in range(len(size)):
        end[axis] = far[axis] if is_end else start[axis] + far[axis]
    for axis in range(len(size)):
        if end[axis] < start[axis] or size[axis] < 0:
            return _NEGATIVE_SIZE
        # The window holds the region, or lies inside it, for all anchors between these two.
        low = min(start[axis], end[axis] - size[axis])
        high = max(start[axis], end[axis] - size[axis])
        if len(bounds):
            if start[axis] < 0 or max(end[axis], size[axis]) > bounds[axis]:
                return _OUTSIDE
            low = max(low, 0)
            high = min(high, bounds[axis] - size[axis])
        anchor[axis] = low + int(unit(key, axis) * (high - low + 1))
    return 0


@by_row
def _around(
    row: RowBuilder,
    *,
    data: Slot | None,
    bounds: Option,
    size: Option,
    start: Option,
    far: Option,
    is_end: bool,
) -> Slot:
    size = numbers(row, "crop_shape", size, dtype=np.int64, bounded=True)
    ndim = len(size)
    start = numbers(row, "roi_start", start, ndim, np.int64, bounded=True)
    far = numbers(row, "the region's end", far, ndim, np.int64, bounded=True)
    if data is not None:
        bounds = row.from_cells(data.shape, (data.ndim,))
    if bounds is not None:
        bounds = numbers(row, "in_shape", bounds, ndim, np.int64, bounded=True)
    end, anchor = row.cells(ndim), row.cells(ndim)

    def complaint(at: Failure) -> str:
        region = f"a region from {at(start)} to {at(end)}"
        if at.status == _NEGATIVE_SIZE:
            return f"expected no negative size, got a window of {at(size)} and {region}"
        return f"a window of {at(size)} and {region} do not both fit a shape of {at(bounds)}"

    arguments = size, start, far, is_end, bounds or ()
    row.step(_draw_start, row.key(), *arguments, end, anchor, fails=complaint)
    return row.from_cells(anchor, (ndim,))
