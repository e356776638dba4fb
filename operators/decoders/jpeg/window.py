"""From MCUs to the pixels of a window, one row of MCUs at a time.

The inverse DCT writes each component's samples to a *plane*, a ring that keeps the latest two rows
of MCUs. When a row of MCUs is complete, its rows of pixels are upsampled, converted and written.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dalilite._jit import (
    ADDRESS,
    Address,
    BytePtr,
    IntPtr,
    JobRecord,
    Ptr,
    Record,
    Variant,
    Vector,
    align_up,
    ceil_div,
    inlined,
    kernel,
    linked_kernel,
)
from dalilite._jit.fixed import WORDS
from dalilite._jit.machine import address, copy, local, pointer, prefetch, record_at, take_scratch
from dalilite._jit.vector import any_set, zeros

from ..raster.orientation import COLUMNS_REVERSED, FIRST_TRANSPOSED, ROWS_REVERSED, as_stored
from .colour import PIXELS, convert_row, upsample
from .header import MOST_COMPONENTS, Header
from .idct import GROUP, QUANTIZATION_ORDER, inverse_dct

JOB_FIELDS: dict[str, Any] = {
    "header": ADDRESS,
    "target": ADDRESS,
    "top": "i8",
    "left": "i8",
    "height": "i8",
    "width": "i8",
    "orientation": "i8",
    "channels": "i8",
    "reduction": "i8",
    "is_bgr": "?",
}
"""A decoder's job: write a window of the file with this `header` to `target`, as HWC pixels.

The image's sides are divided by `reduction`, which is 1, 2, 4 or 8, and rounded up. The window is
not empty, and lies inside that image as `orientation` turns it. `channels` is 3 for RGB or BGR, and
1 for luma.
"""


class DecoderVariant(NamedTuple):
    """Whether a job's `reduction` may be more than 1."""

    reduces: bool


DECODED, DECLINED, CUT_OFF = range(3)
"""A decoder's statuses: it is done; Pillow should try; or the file is certainly not whole."""

_PLANE_ROWS = 32
_COLUMNS_AHEAD = 16
_STAGING_ROWS = 17
"""The most rows of pixels that one row of MCUs completes: its own, and one that waited for it."""

Window: TypeAlias = Record
WINDOW = np.dtype(
    [
        ("quantization", "i2", (MOST_COMPONENTS, 64)),
        ("block_sides", "i8", MOST_COMPONENTS),
        *((name, "i8") for name in ("image_height", "image_width", "mcu_height", "mcu_width")),
        *((name, "i8") for name in ("top", "left", "height", "width")),
        *((name, "i8") for name in ("first_mcu_row", "stop_mcu_row")),
        *((name, "i8") for name in ("first_mcu_column", "stop_mcu_column")),
        *((name, "i8") for name in ("components", "h_ratio", "v_ratio", "channels", "is_bgr")),
        *((name, "i8") for name in ("origin", "row_step", "pixel_step")),
        *((name, "i8") for name in ("stride", "planes", "upsampled", "staging")),
        *((name, "i8") for name in ("is_smooth", "next_row", "overflows")),
    ]
)
"""A window, in the axes of the image as the file stores it.

Attributes:
    block_sides: For each component, how many samples a side of its blocks becomes.
    image_height: With the next three, sizes in pixels after the reduction.
    first_mcu_row: With the next three, the MCUs that its pixels depend on.
    components: How many of the file's components its pixels depend on.
    h_ratio: With `v_ratio`, how many luma samples there are for one of chroma.
    origin: The address of its top left pixel in the output. The steps from there are in bytes.
    stride: The distance between rows in the planes, which start at the first MCU column.
    upsampled: The address of one row of each chroma component, at full resolution.
    staging: The address of rows of pixels that cannot be written straight to the output.
    is_smooth: Whether chroma is upsampled by interpolating, and not by repeating.
    next_row: The first row of pixels that is not written yet.
    overflows: Whether libjpeg-turbo's inverse DCT might have given other samples than ours.
"""
WINDOW_BYTES = WINDOW.itemsize
window_at = record_at(WINDOW)
_as_stored = inlined(as_stored)


@inlined
def _stride(header: Header, mcu_columns: int) -> int:
    # An odd number of cache lines, so that the rows of a block do not compete for one cache set.
    return align_up(8 * header.h_samp[0] * mcu_columns + 4 * PIXELS, 64) | 64


@inlined
def window_scratch_bytes(header: Header) -> int:
    """The most scratch that `open_window` takes for any window of a file."""
    rows = MOST_COMPONENTS * _PLANE_ROWS + 2 + 3 * _STAGING_ROWS
    return rows * _stride(header, header.mcu_columns) + 64


@inlined
def _place_in_output(window: Window, job: JobRecord) -> None:
    """Find where the stored window's pixels go, so that the output is upright."""
    origin = job.target
    row_step = job.width * job.channels
    pixel_step = job.channels
    if job.orientation >= FIRST_TRANSPOSED:
        row_step, pixel_step = pixel_step, row_step
    if job.orientation in ROWS_REVERSED:
        origin += (window.height - 1) * row_step
        row_step = -row_step
    if job.orientation in COLUMNS_REVERSED:
        origin += (window.width - 1) * pixel_step
        pixel_step = -pixel_step
    window.origin = origin
    window.row_step = row_step
    window.pixel_step = pixel_step


@inlined
def _reduce(window: Window, header: Header, reduction: int) -> None:
    """Work out the sizes at a reduction, and how chroma reaches that of luma, as libjpeg does."""
    side = 8 // reduction
    window.image_height = ceil_div(header.height, reduction)
    window.image_width = ceil_div(header.width, reduction)
    window.mcu_height = side * header.v_samp[0]
    window.mcu_width = side * header.h_samp[0]
    window.h_ratio = header.h_samp[0] // header.h_samp[window.components - 1]
    window.v_ratio = header.v_samp[0] // header.v_samp[window.components - 1]
    chroma_side = side
    if reduction > 1 and window.h_ratio == window.v_ratio == 2:
        chroma_side = 2 * side  # Reducing chroma by less takes the place of upsampling it.
        window.h_ratio = window.v_ratio = 1
    window.block_sides[0] = side
    window.block_sides[1] = window.block_sides[2] = chroma_side
    is_too_narrow = window.h_ratio == 2 and window.image_width <= 4
    window.is_smooth = side > 1 and not is_too_narrow


@linked_kernel
def open_window(window: Window, header: Header, job: JobRecord, free: Address) -> None:
    """Fill in the window for a decoder's job, with buffers in the scratch from `free` on."""
    window.components = min(header.components, job.channels)
    _reduce(window, header, job.reduction)
    image_height, image_width = window.image_height, window.image_width
    upright = job.top, job.left, job.height, job.width
    top, left, height, width = _as_stored(upright, job.orientation, image_height, image_width)
    window.top, window.left, window.height, window.width = top, left, height, width
    _place_in_output(window, job)
    window.channels = job.channels
    window.is_bgr = job.is_bgr
    window.next_row = top
    window.overflows = False

    # Upsampling reads one chroma sample, which is two pixels, beyond the window.
    h_margin = 2 * (window.h_ratio - 1)
    v_margin = 2 * (window.v_ratio - 1)
    mcu_width = window.mcu_width
    mcu_height = window.mcu_height
    window.first_mcu_column = max(left - h_margin, 0) // mcu_width
    window.stop_mcu_column = ceil_div(min(left + width + h_margin, image_width), mcu_width)
    window.first_mcu_row = max(top - v_margin, 0) // mcu_height
    window.stop_mcu_row = ceil_div(min(top + height + v_margin, image_height), mcu_height)

    window.stride = _stride(header, window.stop_mcu_column - window.first_mcu_column)
    planes, free = take_scratch(free, np.uint8, MOST_COMPONENTS * _PLANE_ROWS * window.stride)
    upsampled, free = take_scratch(free, np.uint8, 2 * window.stride)
    staging, free = take_scratch(free, np.uint8, 3 * _STAGING_ROWS * window.stride)
    window.planes = address(planes)
    window.upsampled = address(upsampled)
    window.staging = address(staging)

    data = pointer(header.source, np.uint8)
    quantization = pointer(window.quantization, np.int16)
    for component in range(window.components):
        steps = data + header.quantization[component]
        for at in range(64):
            quantization[64 * component + at] = steps[QUANTIZATION_ORDER[at]]


@inlined
def _plane_row(window: Window, component: int, y: int) -> BytePtr:
    """Row `y` of a component's samples. It has `PIXELS` of slack on both sides."""
    row = component * _PLANE_ROWS + y % _PLANE_ROWS
    return pointer(window.planes, np.uint8) + row * window.stride + PIXELS


@inlined
def _transform_group(
    target: BytePtr, stride: int, addresses: IntPtr, quantization: Ptr, side: int
) -> Vector:
    """`inverse_dct`, for a `side` that is known only at run time."""
    if side == 8:
        return inverse_dct(target, stride, addresses, quantization, 8)
    if side == 4:
        return inverse_dct(target, stride, addresses, quantization, 4)
    if side == 2:
        return inverse_dct(target, stride, addresses, quantization, 2)
    return inverse_dct(target, stride, addresses, quantization, 1)


@inlined
def _transform(
    window: Window, header: Header, blocks: Ptr, row: int, column: int, mcus: int, variant: Variant
) -> None:
    """Turn MCUs of one row into samples in the planes. `column` counts from the window's first."""
    addresses = local(np.int64, GROUP)
    overflows = zeros(np.int16, WORDS)
    stride = window.stride
    mcu_length = 64 * header.mcu_blocks
    for component in range(window.components):
        h_samp = header.h_samp[component]
        v_samp = header.v_samp[component]
        h_shift = h_samp - 1  # To divide by `h_samp`, which is 1 or 2.
        quantization = pointer(window.quantization, np.int16) + 64 * component
        side = window.block_sides[component] if variant.reduces else 8
        block_count = h_samp * mcus
        for v in range(v_samp):
            first_block = blocks + 64 * (header.first_block[component] + v * h_samp)
            target = _plane_row(window, component, side * (row * v_samp + v))
            target += side * h_samp * column
            for group_start in range(0, block_count, GROUP):
                for index in range(GROUP):
                    # The last block fills up its group. Later MCUs overwrite the extra samples.
                    x = min(group_start + index, block_count - 1)
                    block = first_block + (x >> h_shift) * mcu_length + 64 * (x & h_shift)
                    addresses[index] = address(block)
                overflows |= _transform_group(target, stride, addresses, quantization, side)
                target += side * GROUP
    window.overflows |= any_set(overflows)


@inlined
def _chroma_row(window: Window, header: Header, component: int, y: int) -> BytePtr:
    """A chroma component's samples for row `y` of the pixels, from the first MCU column on."""
    near = far = _plane_row(window, component, y // window.v_ratio)
    if window.h_ratio == window.v_ratio == 1:
        return near
    first_x = window.mcu_width * window.first_mcu_column
    target = pointer(window.upsampled, np.uint8) + (component - 1) * window.stride
    count = ceil_div(window.left + window.width - first_x, window.h_ratio)
    if not window.is_smooth:
        for x in range(count * window.h_ratio):
            target[x] = near[x >> (window.h_ratio - 1)]
        return target
    if window.v_ratio == 2:
        far_y = y // 2 + (1 if y % 2 else -1)
        far = _plane_row(window, component, min(max(far_y, 0), (window.image_height - 1) // 2))
    if window.h_ratio == 2:
        # Repeat the samples at the image's edges. At another edge of the planes, nothing uses this.
        near[-1], far[-1] = near[0], far[0]
        if window.stop_mcu_column == header.mcu_columns:
            edge = ceil_div(window.image_width - first_x, 2)
            near[edge], far[edge] = near[edge - 1], far[edge - 1]
    upsample(target, near, far, count, window.h_ratio, window.v_ratio, y)
    return target


@inlined
def _gather_pixels(
    target: BytePtr, target_step: int, source: BytePtr, source_step: int, count: int
) -> None:
    """Copy `count` pixels that are neighbours in the target, where they may go either way."""
    channels = abs(target_step)
    if target_step < 0:
        target += (count - 1) * target_step
        source += (count - 1) * source_step
        source_step = -source_step
    if channels == 1:
        for x in range(count):
            target[x] = source[x * source_step]
        return
    for _ in range(count - 1):
        # The next pixel overwrites the fourth byte.
        pointer(target, np.int32)[0] = pointer(source, np.int32)[0]
        target += 3
        source += source_step
    copy(target, source, 3)


@kernel
def _unstage(window: Window, target: BytePtr, rows: int) -> None:
    """Move rows of pixels from the staging area to the output, which may turn or mirror them."""
    staging = pointer(window.staging, np.uint8)
    staged_step = 3 * window.stride
    row_step = window.row_step
    pixel_step = window.pixel_step
    channels = window.channels
    if abs(pixel_step) == channels:
        for y in range(rows):
            row = staging + y * staged_step
            _gather_pixels(target + y * row_step, pixel_step, row, channels, window.width)
        return
    for x in range(window.width):  # A column becomes a piece of a row.
        prefetch(target + (x + _COLUMNS_AHEAD) * pixel_step + (rows - 1) * row_step)
        column = staging + x * channels
        _gather_pixels(target + x * pixel_step, row_step, column, staged_step, rows)


@inlined
def _write_rows(window: Window, header: Header, stop: int) -> None:
    """Write the rows of pixels from `next_row` up to `stop`, whose samples are in the planes."""
    first = window.next_row
    output = pointer(window.origin + (first - window.top) * window.row_step, np.uint8)
    is_direct = window.pixel_step == window.channels and window.width >= PIXELS
    target = output if is_direct else pointer(window.staging, np.uint8)
    target_step = window.row_step if is_direct else 3 * window.stride
    x = window.left - window.mcu_width * window.first_mcu_column
    for y in range(first, stop):
        luma = blue = red = _plane_row(window, np.int64(0), y)
        if window.components == 3:
            blue = _chroma_row(window, header, np.int64(1), y)
            red = _chroma_row(window, header, np.int64(2), y)
        planes = luma + x, blue + x, red + x
        is_bgr = window.is_bgr != 0
        convert_row(target, planes, window.width, window.components, window.channels, is_bgr)
        target += target_step
    if not is_direct:
        _unstage(window, output, stop - first)
    window.next_row = stop


@linked_kernel
def put_mcus(
    window: Window, header: Header, blocks: Ptr, row: int, column: int, mcus: int, variant: Variant
) -> None:
    """Take some MCUs of one row, and pass over those that the window does not need.

    Each MCU that it needs must be given once, in the image's order. `blocks` has int16 coefficients
    in zigzag order, 64 to a block.
    """
    first = max(column, window.first_mcu_column)
    stop = min(column + mcus, window.stop_mcu_column)
    if first >= stop or not window.first_mcu_row <= row < window.stop_mcu_row:
        return
    blocks += 64 * header.mcu_blocks * (first - column)
    _transform(window, header, blocks, row, first - window.first_mcu_column, stop - first, variant)
    if stop < window.stop_mcu_column:
        return
    complete_rows = window.mcu_height * (row + 1)
    if window.v_ratio == 2 and complete_rows < window.image_height:
        complete_rows -= 1  # The last row waits for the chroma below it.
    complete_rows = min(complete_rows, window.top + window.height)
    if complete_rows > window.next_row:
        _write_rows(window, header, complete_rows)
