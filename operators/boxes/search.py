"""The kernel that looks for a crop window which suits a sample's boxes, by rejection sampling.

Windows and boxes are in fractions of the image, with their axes from x on.
"""

import numpy as np

from dalilite._engine.sampling.seeds import unit
from dalilite._jit import ADDRESS, FloatPtr, JobRecord, Ptr, Thread, inlined, pool_kernel
from dalilite._jit.machine import copy, local, pointer

from .corners import SELECTING

MOST_ATTEMPTS = 1_000_000
NOT_FOUND, BAD_BOX, BAD_INPUT_SHAPE, BAD_CROP_SHAPE = 1, 2, 3, 4
BY_CENTRE = -1
"""As `least_share`: a box stays if its centre is inside the window."""

# Each attempt has its own draws in the row's random stream: one for the threshold, and then one for
# each axis of the shape and of the anchor.
_THRESHOLD_DRAW, _SHAPE_DRAWS, _ANCHOR_DRAWS, _DRAWS_PER_ATTEMPT = 0, 1, 4, 8
_MOST_AXES = 3
_WINDOW = 2 * _MOST_AXES
"""A window is its float64 anchor, and from `_MOST_AXES` on its shape."""

_LOWEST, _HIGHEST = np.float32(-1e-5), np.float32(1 + 1e-5)


@inlined
def _draw_shape(job: JobRecord, counter: int, shape: Ptr) -> bool:
    """Draw a window's shape, and return whether its aspect ratios are allowed."""
    ndim, extents = job.ndim, job.input_shape
    longest_drawn = 0.0
    for axis in range(ndim):
        side = job.scaling[0] + (job.scaling[1] - job.scaling[0]) * unit(job.key, counter + axis)
        longest_drawn = max(longest_drawn, side)
        shape[axis] = side * extents[axis]  # Aspect ratios count pixels.

    # The pairs of axes are (x, y), and in a volume also (x, z) and (y, z). A range that is a single
    # ratio could never be hit by chance, so it decides the second side.
    pairs = 1 if ndim == 2 else 3
    for pair in range(pairs):
        if job.ratios[2 * pair] == job.ratios[2 * pair + 1]:
            shape[min(pair + 1, 2)] = shape[pair // 2] / job.ratios[2 * pair]
    is_allowed = True
    for pair in range(pairs):
        ratio = shape[pair // 2] / shape[min(pair + 1, 2)]
        low, high = job.ratios[2 * pair], job.ratios[2 * pair + 1]
        is_allowed &= low * (1 - 1e-6) <= ratio <= high * (1 + 1e-6)

    # Back to fractions, with the longest side as long as it was drawn.
    longest = 0.0
    for axis in range(ndim):
        longest = max(longest, shape[axis] / extents[axis])
    for axis in range(ndim):
        shape[axis] *= longest_drawn / longest / extents[axis]
    return is_allowed


@inlined
def _draw_window(job: JobRecord, counter: int, anchor: Ptr, shape: Ptr) -> bool:
    """Draw one attempt's window, and return whether it is allowed."""
    if not job.has_crop_shape and not _draw_shape(job, counter + _SHAPE_DRAWS, shape):
        return False
    for axis in range(job.ndim):
        share = unit(job.key, counter + _ANCHOR_DRAWS + axis)
        if job.has_crop_shape:
            # The anchor is a whole pixel. A window larger than the image has negative room.
            extent = job.input_shape[axis]
            shape[axis] = job.crop_shape[axis] / extent
            room = np.rint((1 - shape[axis]) * extent)
            anchor[axis] = (min(room, 0.0) + np.floor(share * (abs(room) + 1))) / extent
        else:
            anchor[axis] = share * (1 - shape[axis])
    return True


@inlined
def _compare(job: JobRecord, box: FloatPtr, anchor: Ptr, shape: Ptr) -> tuple[float, bool]:
    """A box's overlap with a window, by the job's measure, and whether the box stays."""
    intersection = box_area = window_area = 1.0
    has_centre_inside = True
    for axis in range(job.ndim):
        start, end = box[axis], box[job.ndim + axis]
        window_end = anchor[axis] + shape[axis]
        intersection *= max(min(end, window_end) - max(start, anchor[axis]), 0.0)
        box_area *= end - start
        window_area *= shape[axis]
        has_centre_inside &= anchor[axis] <= (start + end) / 2 < window_end
    whole = box_area + window_area - intersection if job.by_union else box_area
    overlap = intersection / whole if intersection else 0.0
    if job.least_share == BY_CENTRE:
        return overlap, has_centre_inside
    return overlap, intersection > 0 and intersection >= job.least_share * box_area


@inlined
def _score(job: JobRecord, anchor: Ptr, shape: Ptr, least: float) -> tuple[float, bool]:
    """A window's overlap, which is the boxes' lowest or else their highest; and if it is good.

    A good window has an overlap of `least` or more, and keeps a box. Its overlap is only a bound,
    and so is that of a bad one if the job has no use for the best attempt.
    """
    score = 1.0 if job.needs_all else 0.0
    keeps_any = False
    for index in range(job.count):
        box = pointer(job.corners, np.float32) + 2 * job.ndim * index
        overlap, stays = _compare(job, box, anchor, shape)
        score = min(score, overlap) if job.needs_all else max(score, overlap)
        keeps_any |= stays
        may_fall_short = job.needs_all and least > 0
        if keeps_any and score >= least and not may_fall_short:
            break
        if job.needs_all and score < least and job.must_find:
            break
    return score, job.count == 0 or (keeps_any and score >= least)


@inlined
def _find_window(job: JobRecord, best: Ptr) -> bool:
    """Try windows until one is good, and say in `is_found` whether that happened.

    `best` gets the anchor and the shape of that window, or else of the best attempt. The result is
    False if the window is the whole image instead, by choice or for lack of any allowed attempt.
    """
    window = local(np.float64, _WINDOW)
    anchor, shape = window, window + _MOST_AXES
    best_overlap = -1.0
    threshold = 0.0
    for attempt in range(job.total_attempts):
        counter = _DRAWS_PER_ATTEMPT * attempt
        if attempt % job.attempts_per_threshold == 0:
            choices = job.threshold_count + job.may_keep_whole
            choice = int(unit(job.key, counter + _THRESHOLD_DRAW) * choices)
            if choice == job.threshold_count:
                job.is_found = True
                return False
            threshold = pointer(job.thresholds, np.float32)[choice]
        if not _draw_window(job, counter, anchor, shape):
            continue
        overlap, job.is_found = _score(job, anchor, shape, threshold - 1e-7)
        if job.is_found or overlap > best_overlap:
            best_overlap = overlap
            copy(best, window, _WINDOW)
        if job.is_found:
            break
    return best_overlap >= 0


@inlined
def _check(job: JobRecord) -> int:
    ndim = job.ndim
    for index in range(job.count):
        box = pointer(job.corners, np.float32) + 2 * ndim * index
        for axis in range(ndim):
            if not _LOWEST <= box[axis] <= box[ndim + axis] <= _HIGHEST:
                copy(pointer(job.bad_box, np.float32), box, 2 * ndim)
                return BAD_BOX
    for axis in range(ndim):
        if job.input_shape[axis] <= 0:
            return BAD_INPUT_SHAPE
        if job.has_crop_shape and job.crop_shape[axis] <= 0:
            return BAD_CROP_SHAPE
    return 0


@inlined
def _clamped(share: np.float32) -> np.float32:
    """Within 0 to 1. NaN stays."""
    raised = np.float32(0) if share < 0 else share
    return np.float32(1) if raised > 1 else raised


_FIELDS = (
    *SELECTING,
    ("ndim", "i8"),
    ("key", "u8"),
    ("thresholds", ADDRESS),
    ("threshold_count", "i8"),
    ("may_keep_whole", "?"),
    ("by_union", "?"),
    ("needs_all", "?"),
    ("has_crop_shape", "?"),
    ("must_find", "?"),
    ("attempts_per_threshold", "i8"),
    ("total_attempts", "i8"),
    ("least_share", "f8"),
    ("scaling", "f8", 2),
    ("ratios", "f8", 6),
    ("input_shape", "i8", _MOST_AXES),
    ("crop_shape", "i8", _MOST_AXES),
    # The results of `search`:
    ("is_found", "i8"),
    ("is_cropped", "?"),
    ("window", "f8", _WINDOW),
    ("anchor", "f4", _MOST_AXES),
    ("shape", "f4", _MOST_AXES),
    ("bad_box", "f4", 2 * _MOST_AXES),
)


@pool_kernel(*_FIELDS)
def search(job: JobRecord, thread: Thread, variant: None) -> int:
    """Choose a window. With a crop shape, the job's `anchor` and `shape` count pixels."""
    status = _check(job)
    if status:
        return status
    window = pointer(job.window, np.float64)
    anchor, shape = window, window + _MOST_AXES
    job.is_cropped = _find_window(job, window)
    if job.must_find and not job.is_found:
        return NOT_FOUND
    for axis in range(job.ndim):
        if not job.is_cropped:
            anchor[axis] = 0.0
            shape[axis] = 1.0
        if job.has_crop_shape:
            job.anchor[axis] = np.rint(anchor[axis] * job.input_shape[axis])
            job.shape[axis] = np.rint(shape[axis] * job.input_shape[axis])
        else:
            job.anchor[axis] = anchor[axis]
            job.shape[axis] = shape[axis]
    return 0


@pool_kernel(*_FIELDS)
def keep_boxes(job: JobRecord, thread: Thread, variant: None) -> int:
    """After `search`, keep the boxes that stay: cut to the window, and in fractions of it."""
    ndim = job.ndim
    anchor = pointer(job.window, np.float64)
    shape = anchor + _MOST_AXES
    kept = 0
    for index in range(job.count):
        box = pointer(job.corners, np.float32) + 2 * ndim * index
        if job.is_cropped and not _compare(job, box, anchor, shape)[1]:
            continue
        new_box = pointer(job.kept_corners, np.float32) + 2 * ndim * kept
        for axis in range(ndim):
            for column in axis, ndim + axis:
                moved = (box[column] - np.float32(anchor[axis])) / np.float32(shape[axis])
                new_box[column] = _clamped(moved)
        pointer(job.kept_indices, np.int32)[kept] = index
        kept += 1
    job.kept_count = kept
    return 0
