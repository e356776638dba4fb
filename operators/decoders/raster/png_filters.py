"""Undoing the filters of a PNG image (PNG, third edition, section 9).

A filter predicts each byte from the same byte of the pixels to the left, above, and in the corner
between those. So a row is one long chain, in which each pixel waits for the one before. But a row
need only be one pixel behind the row above. We therefore restore a *strip* of `_ROWS` rows as a
wavefront: each step restores one pixel of every row, along a diagonal.

In the vectors, each row has `_SLOTS` int16 lanes, whatever the size of a pixel.
"""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import address, local, pointer
from dalilite._jit.values import constant
from dalilite._jit.vector import counting, lane, maximum, minimum, shuffle, where, zeros

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)

_ROWS = 16
_SLOTS = 4
_LANES = _ROWS * _SLOTS
MOST_PIXEL_BYTES = _SLOTS


def _paeth(left: Value, above: Value, corner: Value) -> Value:
    """Whichever of the three is nearest to ``left + above - corner`` (section 9.4)."""
    gaps = above - corner, left - corner, (above - corner) + (left - corner)
    to_left, to_above, to_corner = (maximum(gap, 0 - gap) for gap in gaps)
    other = where(to_above <= to_corner, above, corner)
    return where(to_left <= minimum(to_above, to_corner), left, other)


def _predict(filters: Value, left: Value, above: Value, corner: Value) -> Value:
    """Each lane's prediction by its own filter (section 9.2)."""
    # Without Paeth, a prediction is the mean of two terms. `one` is left for Sub and Average, above
    # for Up, and 0 for None. The other term is above for Average, and otherwise `one` again.
    is_average = filters.equals(_AVERAGE)
    one = where(filters.equals(_SUB) | is_average, left, 0) | where(filters.equals(_UP), above, 0)
    mean = (one + where(is_average, above, one)) >> 1
    return where(filters.equals(_PAETH), _paeth(left, above, corner), mean)


@fragment
def _restore_diagonal(
    sources: Pointer, targets: Pointer, filters: Pointer, started: Value, neighbours: list[Value]
) -> Value:
    """Restore one pixel of each row, and return those pixels.

    Args:
        sources: For each row, the address of its filtered pixel.
        targets: For each row, where that pixel goes. All of its `_SLOTS` bytes are written.
        filters: Each lane's filter type.
        started: As `_started` gives it. To the left of the image, pixels count as zero.
        neighbours: The pixels to the left, above and in the corner.
    """
    words = [pointer(sources[row], np.int32).load(1) for row in range(_ROWS)]
    differences = shuffle(words, range(_ROWS)).view(np.uint8)
    pixels = (differences + _predict(filters.load(_LANES), *neighbours).astype(np.uint8)) & started
    for row in range(_ROWS):
        pointer(targets[row], np.int32).store(lane(pixels.view(np.int32), row))
    return pixels.astype(np.int16)


@fragment
def _moved_down(pixels: Value, first: Pointer) -> Value:
    """Give each row the pixel of the row above, and the first row the pixel at `first`."""
    new = shuffle([first.load(_SLOTS).astype(np.int16)], [*range(_SLOTS)] * _ROWS)
    return shuffle([new, pixels], range(_LANES - _SLOTS, 2 * _LANES - _SLOTS))


@fragment
def _started(step: Value) -> Value:
    """For each lane, 255 if its row has reached the image at this step, and otherwise 0."""
    is_reached = counting(np.int16, _LANES) < minimum(step + 1, _ROWS) * _SLOTS
    return where(is_reached, constant(255, np.uint8, _LANES), 0)


@fragment
def _list_addresses(
    addresses: Pointer,
    first: Value,
    skew: Value,
    step: Value,
    width: Value,
    rows: Value,
    spare: Value,
) -> None:
    """List the address of each row's pixel at this step, or `spare` if the row has none."""
    row = counting(np.int64, _ROWS)
    is_inside = (row <= minimum(step, rows - 1)) & (row > step - width)
    addresses.store(where(is_inside, row * skew + first, spare))


@pool_kernel(
    source=ADDRESS,
    source_stride="i8",
    source_pixel_bytes="i8",
    target=ADDRESS,
    target_stride="i8",
    target_pixel_bytes="i8",
    height="i8",
    width="i8",
)
def _unfilter(job: JobRecord, thread: Thread, variant: None) -> int:
    """The target has a row of zeros above it. Any row may be read `_SLOTS` bytes past its end."""
    sources = local(np.int64, _ROWS)
    targets = local(np.int64, _ROWS)
    filters = local(np.int16, _LANES)
    spare = address(local(np.uint8, _SLOTS))  # Stands in for the pixels outside the image.
    width = job.width
    source_pixel_bytes = job.source_pixel_bytes
    target_pixel_bytes = job.target_pixel_bytes
    for top in range(0, job.height, _ROWS):
        rows = min(_ROWS, job.height - top)
        source = job.source + top * job.source_stride
        target = job.target + top * job.target_stride
        for row in range(_ROWS):
            kind = pointer(source + min(row, rows - 1) * job.source_stride, np.uint8)[0]
            for slot in range(_SLOTS):
                filters[row * _SLOTS + slot] = kind
        # Going down a diagonal is going one row down, and one pixel to the left.
        source_skew = job.source_stride - source_pixel_bytes
        target_skew = job.target_stride - target_pixel_bytes
        row_above = pointer(target - job.target_stride, np.uint8)
        left = above = zeros(np.int16, _LANES)
        for step in range(width + rows - 1):
            first_source = source + 1 + step * source_pixel_bytes
            first_target = target + step * target_pixel_bytes
            _list_addresses(sources, first_source, source_skew, step, width, rows, spare)
            _list_addresses(targets, first_target, target_skew, step, width, rows, spare)
            # `left` is the last step's diagonal. One row down, its pixels are above this step's;
            # and what was above at the last step is now in the corner.
            corner = above
            above = _moved_down(left, row_above + min(step, width - 1) * target_pixel_bytes)
            left = _restore_diagonal(
                sources, targets, filters, _started(step), (left, above, corner)
            )
    return 0


def unfilter(rows: Array, pixel_bytes: int, width: int, kept_bytes: int) -> Array:
    """Restore the first `width` pixels of each row, as HWC with the first `kept_bytes` of each.

    Args:
        rows: A uint8 matrix of filtered rows, each of which starts with its filter's type.
        pixel_bytes: Up to `MOST_PIXEL_BYTES`. It is 1 for pixels of less than a byte.
        width: At least 1.
        kept_bytes: At most `pixel_bytes`.
    """
    if rows[:, 0].max() > _PAETH:
        raise ValueError("the file is damaged: a row has an unknown filter")
    height = len(rows)
    source = np.empty((height, 1 + width * pixel_bytes + _SLOTS), np.uint8)
    source[:, :-_SLOTS] = rows[:, : 1 + width * pixel_bytes]
    target = np.empty((1 + height, width * kept_bytes + _SLOTS), np.uint8)
    target[0] = 0
    job = _unfilter.jobs(
        1,
        source=address_of(source),
        source_stride=source.strides[0],
        source_pixel_bytes=pixel_bytes,
        target=address_of(target[1:]),
        target_stride=target.strides[0],
        target_pixel_bytes=kept_bytes,
        height=height,
        width=width,
    )
    call = KernelCall(_unfilter, job, holds=(source, target))
    KernelWork(call, cost=np.ones(1), nanoseconds=height * width).run_here()
    return target[1:, :-_SLOTS].reshape(height, width, kept_bytes)
