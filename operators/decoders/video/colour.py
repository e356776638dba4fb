"""The kernel that turns a window of a frame's planes into upright, interleaved 8-bit pixels.

Each row is first brought to *fine* samples: int16 at full resolution, in sixteenths of an 8-bit
level. Chroma is interpolated linearly, from where its codec places it, and in an interlaced frame
within each field. A matrix then mixes the three planes. The arithmetic is that of swscale's most
accurate mode, which DALI uses.
"""

import numpy as np

from dalilite._jit import (
    ADDRESS,
    Address,
    BytePtr,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.fixed import WORDS, madd_pairs, narrow, zip_segments
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.vector import interleave, load_first, shuffle, zeros

from ..raster.orientation import COLUMNS_REVERSED, FIRST_TRANSPOSED, ROWS_REVERSED

FINE_STEPS = 16
WEIGHT_ONE = 1 << 13
"""A weight of the matrix is a multiple of one over this."""

_RESULT_SHIFT = (FINE_STEPS * WEIGHT_ONE).bit_length() - 1
_PIXELS = 2 * WORDS
_SLACK = 4 * _PIXELS
"""Rows in scratch are longer by so many samples, since whole vectors are written."""
_STRIP_ROWS = 16


def _samples(row: Pointer, x: Value, stop: Value) -> Value:
    return load_first(row + x, stop - x, WORDS).astype(np.uint16)


@fragment
def _blend_rows(
    target: Pointer, near: Pointer, far: Pointer, eighths: Value, x: Value, stop: Value
) -> None:
    """Write quarters of a level: `eighths` of the nearer row, and the rest of the farther."""
    total = _samples(near, x, stop) * eighths + _samples(far, x, stop) * (8 - eighths)
    (target + x).store((total + 1) >> 1)


@fragment
def _scale_row(target: Pointer, row: Pointer, x: Value, stop: Value, extra_bits: Value) -> None:
    (target + x).store((_samples(row, x, stop) * FINE_STEPS) >> extra_bits)


@fragment
def _double_width(target: Pointer, blended: Pointer, quarters: Value, extra_bits: Value) -> None:
    """The even pixel of a pair lies `quarters` / 4 of a chroma sample before that sample."""
    own = blended.load(WORDS)
    left = own * 4 + ((blended - 1).load(WORDS) - own) * quarters
    right = own * 4 + ((blended + 1).load(WORDS) - own) * (2 - quarters)
    target.store(interleave([left >> extra_bits, right >> extra_bits]))


@inlined
def _chroma_rows(job: JobRecord, y: int) -> tuple[int, int, int]:
    """The nearer and the farther row of chroma for row `y`, and the nearer's share in eighths."""
    if not job.halves_height:
        return y, y, 8
    last = (job.frame_height - 1) // 2
    if not job.is_interlaced:
        near = y // 2
        far = min(max(near + (1 if y % 2 else -1), 0), last)
        return near, far, 6
    # The rows of chroma belong to the two fields in turn, as those of luma do. In the top field,
    # each lies a quarter of the way from one row of luma to the next; in the bottom field, three.
    row_in_field, field = divmod(y, 2)
    last_in_field = (last - field) // 2
    near = min(row_in_field // 2, last_in_field)
    far = min(max(near + (1 if row_in_field % 2 else -1), 0), last_in_field)
    return 2 * near + field, 2 * far + field, 7 if row_in_field % 2 == field else 5


@inlined
def _refine(job: JobRecord, plane: int, dtype: np.dtype, y: int, fine: Ptr, blended: Ptr) -> None:
    """Write the window's part of row `y` of a plane, as fine samples, at its own columns."""
    address: Address = job.planes[plane]
    stride = job.strides[plane]
    stop = job.left + job.width
    if plane == 0 or not job.halves_width:
        row = pointer(address + y * stride, dtype)
        for x in range(job.left, stop, WORDS):
            _scale_row(fine, row, x, stop, job.extra_bits)
        return
    near, far, eighths = _chroma_rows(job, y)
    near_row = pointer(address + near * stride, dtype)
    far_row = pointer(address + far * stride, dtype)
    columns = (job.frame_width + 1) // 2
    first = job.left // 2
    last = (stop - 1) // 2
    blend_stop = min(last + 2, columns)
    for x in range(max(first - 1, 0), blend_stop, WORDS):
        _blend_rows(blended, near_row, far_row, eighths, x, blend_stop)
    blended[-1] = blended[0]
    blended[columns] = blended[columns - 1]
    for x in range(first, last + 1, WORDS):
        _double_width(fine + 2 * x, blended + x, job.is_chroma_centred, job.extra_bits)


def _mix(rows: list[Pointer], x: Value, weights: Pointer, biases: Pointer) -> list[Value]:
    """`WORDS` pixels, as an int16 vector for each channel."""
    first, second, third = ((row + x).load(WORDS).view(np.int16) for row in rows)
    pairs = zip_segments(first, second), zip_segments(third, zeros(np.int16, WORDS))
    channels = []
    for channel in range(3):
        # Each channel has four weights, of which the last is 0.
        low, high = (
            (weights.view(np.int32) + 2 * channel + at).load().broadcast(WORDS // 2).view(np.int16)
            for at in range(2)
        )
        sums = [
            madd_pairs(front, low) + madd_pairs(back, high) + (biases + channel).load()
            for front, back in zip(*pairs, strict=True)
        ]
        channels.append(narrow(*(total >> _RESULT_SHIFT for total in sums)))
    return channels


@fragment
def _store_pixels(
    target: Pointer, rows: list[Pointer], x: Value, weights: Pointer, biases: Pointer
) -> None:
    halves = (_mix(rows, x + start, weights, biases) for start in (0, WORDS))
    channels = []
    for left, right in zip(*halves, strict=True):
        eights = narrow(left, right).view(np.int64)
        lanes = eights.lanes or 1
        in_order = shuffle([eights], [*range(0, lanes, 2), *range(1, lanes, 2)])
        channels.append(in_order.view(np.uint8))
    target.store(interleave(channels))


@kernel
def _turn_strip(job: JobRecord, strip: BytePtr, first_row: int, rows: int) -> None:
    """Copy some converted rows of the window to their places in the upright one."""
    is_transposed = job.orientation >= FIRST_TRANSPOSED
    row_step = 3 if is_transposed else 3 * job.width
    column_step = 3 * job.height if is_transposed else 3
    target = pointer(job.target, np.uint8)
    if job.orientation in ROWS_REVERSED:
        target += (job.height - 1) * row_step
        row_step = -row_step
    if job.orientation in COLUMNS_REVERSED:
        target += (job.width - 1) * column_step
        column_step = -column_step
    target += first_row * row_step
    strip_stride = 3 * job.width
    for x in range(job.width):
        for y in range(rows):
            source = strip + y * strip_stride + 3 * x
            place = target + y * row_step + x * column_step
            pointer(place, np.uint16)[0] = pointer(source, np.uint16)[0]
            place[2] = source[2]


@pool_kernel(
    planes=("i8", 3),
    strides=("i8", 3),
    frame_height="i8",
    frame_width="i8",
    halves_height="i8",
    halves_width="i8",
    extra_bits="i8",
    is_chroma_centred="i8",
    is_interlaced="i8",
    weights=("i2", 12),
    biases=("i4", 4),
    top="i8",
    left="i8",
    height="i8",
    width="i8",
    orientation="i8",
    target=ADDRESS,
)
def convert_frame(job: JobRecord, thread: Thread, variant: None) -> int:
    """Convert a window, which is given in the stored frame and must lie inside that.

    The second and third of the `planes` may have half the width, and then half the height too.
    Samples have 8 bits and up to 4 `extra_bits`; with any, they are uint16. Strides count bytes.
    A frame that `is_interlaced` must have at least 3 rows, so that each field has some chroma.
    """
    row_length = job.frame_width + _SLACK
    first, free = take_scratch(thread.scratch, np.uint16, row_length)
    second, free = take_scratch(free, np.uint16, row_length)
    third, free = take_scratch(free, np.uint16, row_length)
    blended, free = take_scratch(free, np.uint16, row_length)
    strip, free = take_scratch(free, np.uint8, 3 * (_STRIP_ROWS * job.width + _PIXELS))
    rows = first, second, third
    weights, biases = pointer(job.weights, np.int16), pointer(job.biases, np.int32)
    left, width = job.left, job.width
    is_direct = job.orientation == 1 and width >= _PIXELS

    for y in range(job.height if width else 0):
        for plane in range(3):
            if job.extra_bits:
                _refine(job, plane, np.uint16, job.top + y, rows[plane], blended + 1)
            else:
                _refine(job, plane, np.uint8, job.top + y, rows[plane], blended + 1)
        strip_row = y % _STRIP_ROWS
        if is_direct:
            target = pointer(job.target, np.uint8) + 3 * y * width
        else:
            target = strip + 3 * strip_row * width
        for start in range(0, width, _PIXELS):
            x = max(min(start, width - _PIXELS), 0)  # The last pixels overlap the ones before.
            _store_pixels(target + 3 * x, rows, left + x, weights, biases)
        if not is_direct and (strip_row == _STRIP_ROWS - 1 or y == job.height - 1):
            _turn_strip(job, strip, y - strip_row, strip_row + 1)
    return 0


def scratch_bytes(frame_width: int) -> int:
    """The most that `convert_frame` takes."""
    return (4 * 2 + 3 * _STRIP_ROWS) * (frame_width + _SLACK) + 5 * 64
