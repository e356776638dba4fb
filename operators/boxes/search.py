"""The kernel that looks for a crop window which suits a sample's boxes."""

from typing import Any

import numpy as np

from dalilite._engine.sampling.seeds import unit
from dalilite._jit import ADDRESS, inlined, pool_kernel
from dalilite._jit.machine import local, pointer

MOST_ATTEMPTS = 1_000_000
FAILED = 1
_DRAWS = 8
_AXES = ("f8", 3)


@inlined
def _draw_shape(job: Any, counter: int, shape: Any) -> bool:
    """In fractions of the image. False if it has no allowed aspect ratio."""
    longest = now = 0.0
    for axis in range(job.ndim):
        shape[axis] = job.scaling[0] + (job.scaling[1] - job.scaling[0]) * unit(
            job.key, counter + axis
        )
        longest = max(longest, shape[axis])
        shape[axis] *= job.extents[axis]
    fits = True
    for fixing in True, False:
        for pair in range(2 * job.ndim - 3):
            first, second = pair // 2, min(pair + 1, 2)
            low, high = job.ratios[2 * pair], job.ratios[2 * pair + 1]
            if fixing and low == high:
                shape[second] = shape[first] / low
            elif not fixing:
                fits &= low * (1 - 1e-6) <= shape[first] / shape[second] <= high * (1 + 1e-6)
    for axis in range(job.ndim):
        now = max(now, shape[axis] / job.extents[axis])
    for axis in range(job.ndim):
        shape[axis] *= longest / now / job.extents[axis]
    return fits


@inlined
def _judge(job: Any, anchor: Any, shape: Any, keeps: bool) -> tuple[float, int]:
    """A window's overlap with the boxes, and how many stay. With `keeps`, those are marked."""
    lowest, highest, staying = 1.0 * (job.count > 0), 0.0, 0
    for number in range(job.count):
        box = pointer(job.boxes, np.float32) + 2 * job.ndim * number
        shared, own, window, is_centred = 1.0, 1.0, 1.0, True
        for axis in range(job.ndim):
            start, end, far = box[axis], box[job.ndim + axis], anchor[axis] + shape[axis]
            shared *= max(min(end, far) - max(start, anchor[axis]), 0.0)
            own, window = own * (end - start), window * shape[axis]
            is_centred &= anchor[axis] <= (start + end) / 2 < far
        metric = shared and shared / (own + window - shared if job.by_union else own)
        lowest, highest = min(lowest, metric), max(highest, metric)
        stays = is_centred if job.prune < 0 else shared > 0 and shared >= job.prune * own
        staying += stays
        if keeps:
            pointer(job.kept, np.bool_)[number] = stays
    return lowest if job.needs_all else highest, staying


@pool_kernel(
    *((name, ADDRESS) for name in ("boxes", "kept", "thresholds")),
    *((name, "i8") for name in ("count", "ndim", "choices")),
    *((name, "?") for name in ("by_union", "needs_all", "may_skip", "is_fixed")),
    key="u8",
    attempts="i8",
    total="i8",
    prune="f8",
    scaling=("f8", 2),
    ratios=("f8", 6),
    extents=_AXES,
    anchor=_AXES,
    shape=_AXES,
)
def search(job: Any, thread: Any, variant: None) -> int:
    """Fill in `anchor` and `shape`, in fractions of the image, and mark the boxes that stay.

    If `is_fixed`, `shape` is given. After `total` attempts the best one counts, or else the whole
    image, and the status is `FAILED`.
    """
    anchor, shape, best, threshold = local(np.float64, 3), local(np.float64, 3), -1.0, 0.0
    status, wanted = FAILED, (job.shape[0], job.shape[1], job.shape[2])
    job.shape[0] = job.shape[1] = job.shape[2] = 1
    for attempt in range(job.total):
        counter = _DRAWS * attempt
        if attempt % job.attempts == 0:
            choice = int(unit(job.key, counter) * (job.choices + job.may_skip))
            if choice == job.choices:
                for axis in range(3):
                    job.anchor[axis], job.shape[axis] = 0, 1
                best, status = -1.0, 0
                break
            threshold = pointer(job.thresholds, np.float32)[choice]
        if not (job.is_fixed or _draw_shape(job, counter + 1, shape)):
            continue
        for axis in range(job.ndim):
            shape[axis] = wanted[axis] if job.is_fixed else shape[axis]
            anchor[axis] = unit(job.key, counter + 4 + axis) * (1 - shape[axis])
            if job.is_fixed:
                room = np.rint((1 - shape[axis]) * job.extents[axis])
                steps = np.floor(unit(job.key, counter + 4 + axis) * (abs(room) + 1))
                anchor[axis] = (min(room, 0.0) + steps) / job.extents[axis]
        metric, staying = _judge(job, anchor, shape, np.bool_(False))
        is_good = job.count == 0 or (metric >= threshold - 1e-7 and staying > 0)
        if is_good or metric > best:
            best = metric
            for axis in range(job.ndim):
                job.anchor[axis], job.shape[axis] = anchor[axis], shape[axis]
        if is_good:
            status = 0
            break
    if best >= 0:
        _judge(job, pointer(job.anchor, np.float64), pointer(job.shape, np.float64), np.bool_(True))
    return status
