"""Decoding a window, one row of MCUs at a time."""

from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.machine import address, clear, local, pointer, record_at, take_scratch
from dalilite._jit.vector import any_set, zeros

from ..raster.orientation import COLUMNS_REVERSED, FIRST_TRANSPOSED, ROWS_REVERSED, as_stored
from .colour import STEP, convert_row, upsample
from .header import read_header
from .huffman import INVALID, TABLE_WORDS, build_table
from .idct import GROUP, GROUP_SIZE, PLACES, ROW, inverse_dct
from .mcus import (
    AC,
    ACROSS,
    BLOCK_WORDS,
    COLUMN,
    COMPONENT,
    DC,
    READER,
    ROW_START,
    SLACK,
    WORTH_A_TAPE,
    advance,
    use_tape,
)
from .scan import ENDED, IRREGULAR, UNENDED, unstuff
from .tape import MOST_BITS, SCRATCH_BYTES, TAPE

DECLINED, CUT_OFF = 1, 2
"""Statuses of `decode`: let Pillow try, or the file is certainly incomplete."""

_PER_PIXEL = GROUP_SIZE // ROW
"""The elements of a row of coefficients for each pixel of its width."""
_RING = 32
"""Rows that each component's plane keeps: two rows of MCUs, since upsampling looks both ways."""

_WINDOW = np.dtype(
    [
        *((name, "i8") for name in ("top", "left", "height", "width", "first_mcu", "mcus")),
        *((name, "i8") for name in ("origin", "row_step", "pixel_step", "planes", "stride")),
        *((name, "i8") for name in ("chroma", "staging")),
    ]
)
"""The window as the file stores it, the MCU columns that it needs, where its pixels go, and the
buffers on their way there."""

_READER_WORDS, _WINDOW_WORDS = READER.itemsize // 8, _WINDOW.itemsize // 8
_TAPE_WORDS = TAPE.itemsize // 8
_as_stored = inlined(as_stored)
_header_at, _reader_at, _window_at = map(record_at, (read_header.fields, READER, _WINDOW))


@inlined
def _place_window(job: Any, header: Any, target: int, window: Any) -> None:
    """Translate the upright window to the file's own axes."""
    orientation, channels = job.orientation, job.channels
    wanted = job.top, job.left, job.height, job.width
    top, left, height, width = _as_stored(wanted, orientation, header.height, header.width)
    row_step, pixel_step = job.width * channels, channels
    if orientation >= FIRST_TRANSPOSED:
        row_step, pixel_step = pixel_step, row_step
    if orientation in ROWS_REVERSED:
        target += (height - 1) * row_step
        row_step = -row_step
    if orientation in COLUMNS_REVERSED:
        target += (width - 1) * pixel_step
        pixel_step = -pixel_step
    window.top, window.left, window.height, window.width = top, left, height, width
    window.origin, window.row_step, window.pixel_step = target, row_step, pixel_step
    # Upsampling reads one chroma value, which is two pixels, beyond the window.
    margin, mcu_width = 2 * (header.across - 1), 8 * header.across
    window.first_mcu = max(left - margin, 0) // mcu_width
    window.mcus = -(-min(left + width + margin, header.width) // mcu_width) - window.first_mcu


@inlined
def _plane_row(window: Any, component: int, y: int) -> Any:
    return pointer(window.planes, np.uint8) + (component * _RING + y % _RING) * window.stride + STEP


@kernel
def _write_rows(job: Any, header: Any, window: Any, first: int, stop: int) -> None:
    """Convert rows `first` to `stop` of the file's image, whose planes are in the ring."""
    across, down, channels, width = header.across, header.down, job.channels, window.width
    skipped = window.left - window.first_mcu * 8 * across
    edge, last_row = (header.width + 1) // 2 - window.first_mcu * 8, (header.height - 1) // down
    direct = window.pixel_step == channels and width >= STEP
    staging, staged = pointer(window.staging, np.uint8), 3 * window.stride
    rows = local(np.int64, 3)
    for y in range(first, stop):
        for component in range(1, header.components if channels == 3 else 1):
            near = far = _plane_row(window, component, y // down)
            if down == 2:
                far = _plane_row(window, component, min(max(y // 2 + y % 2 * 2 - 1, 0), last_row))
            if across == 2:
                near[-1], far[-1] = near[0], far[0]
                if edge <= 8 * window.mcus:
                    near[edge], far[edge] = near[edge - 1], far[edge - 1]
            if across * down > 1:
                full = pointer(window.chroma, np.uint8) + (component - 1) * window.stride
                upsample(full, near, far, (skipped + width + across - 1) // across, across, down, y)
                near = full
            rows[component] = address(near + skipped)
        planes = (
            _plane_row(window, 0, y) + skipped,
            pointer(rows[1], np.uint8),
            pointer(rows[2], np.uint8),
        )
        target = pointer(window.origin + (y - window.top) * window.row_step, np.uint8)
        target = target if direct else staging + (y - first) * staged
        convert_row(target, planes, width, header.components, channels, job.swap)
    # Going down the staged rows first keeps the writes of a rotated image together.
    origin, row_step, pixel_step = (
        pointer(window.origin, np.uint8),
        window.row_step,
        window.pixel_step,
    )
    for x in range(0 if direct else width):
        source, target = (
            staging + x * channels,
            origin + (first - window.top) * row_step + x * pixel_step,
        )
        for _ in range(stop - first):
            target[0] = source[0]
            if channels == 3:
                target[1], target[2] = source[1], source[2]
            source += staged
            target += row_step


@inlined
def _prepare_tables(header: Any, reader: Any, window: Any, free: int) -> tuple[Any, Any, Any, int]:
    """Build the tables, and describe an MCU's blocks.

    Returns:
        The Huffman tables; the quantization tables; the rows of coefficients, one for each block
        of an MCU at most; and the next free address.
    """
    data, places = pointer(header.source, np.uint8), pointer(PLACES, np.uint8)
    tables, free = take_scratch(free, np.int64, 7 * TABLE_WORDS)
    quantization, free = take_scratch(free, np.int16, 3 * GROUP_SIZE)
    coefficients, free = take_scratch(free, np.int16, 4 * _PER_PIXEL * window.stride)
    clear(coefficients, 4 * _PER_PIXEL * window.stride)
    block, row, count = pointer(reader.blocks, np.int64), coefficients, 0
    dc = ac = tables
    for index in range(6):
        tables[index * TABLE_WORDS + INVALID] = 0
    for component in range(header.components):
        # Both chroma components nearly always share their tables.
        if component == 0 or header.dc[component] != header.dc[component - 1]:
            dc = tables + 2 * component * TABLE_WORDS
            build_table(dc, data + header.dc[component], np.bool_(False), tables + 6 * TABLE_WORDS)
        if component == 0 or header.ac[component] != header.ac[component - 1]:
            ac = tables + (2 * component + 1) * TABLE_WORDS
            build_table(ac, data + header.ac[component], np.bool_(True), tables + 6 * TABLE_WORDS)
        for index in range(64):
            for copy in range(GROUP):
                place = component * GROUP_SIZE + places[index + 1] + 8 * copy
                quantization[place] = data[header.quantization[component] + index]
        across, down = (header.across, header.down) if component == 0 else (1, 1)
        for _ in range(down):
            for column in range(across):
                block[DC], block[AC], block[COMPONENT] = address(dc), address(ac), component
                block[ROW_START], block[ACROSS], block[COLUMN] = address(row), across, column
                block += BLOCK_WORDS
                count += 1
            row += _PER_PIXEL * window.stride
    reader.count = count
    return tables, quantization, coefficients, free


@kernel
def _transform_row(
    header: Any, window: Any, row: int, coefficients: Any, quantization: Any
) -> bool:
    """Turn a row of MCUs into pixels in the ring. False if the arithmetic could overflow."""
    overflow, stride = zeros(np.int16, ROW), window.stride
    for component in range(header.components):
        across, down = (header.across, header.down) if component == 0 else (1, 1)
        table = quantization + component * GROUP_SIZE
        for line in range(down):
            target = _plane_row(window, component, (row * down + line) * 8)
            for x in range(0, 8 * across * window.mcus, ROW):
                overflow |= inverse_dct(target + x, stride, coefficients + _PER_PIXEL * x, table)
            coefficients += _PER_PIXEL * stride
    return not any_set(overflow)


@pool_kernel(
    header=ADDRESS,
    target=ADDRESS,
    top="i8",
    left="i8",
    height="i8",
    width="i8",
    orientation="i8",
    channels="i8",
    swap="?",
)
def decode(job: Any, thread: Any, variant: None) -> int:
    """Decode a non-empty window, inside the image as `orientation` turns it, to HWC pixels.

    `header` is the address of a `NATIVE` job of `read_header`. `channels` is 3 for RGB, or for
    BGR with `swap`, and 1 for luma.
    """
    header = _header_at(job.header)
    reader = _reader_at(local(np.int64, _READER_WORDS))
    window = _window_at(local(np.int64, _WINDOW_WORDS))
    _place_window(job, header, job.target, window)
    mcu_height = 8 * header.down
    mcus_across = -(-header.width // (8 * header.across))
    total = mcus_across * -(-header.height // mcu_height)
    reader.interval = header.restart_interval if header.restart_interval else total
    intervals, size = -(-total // reader.interval), header.size - header.scan

    starts, free = take_scratch(thread.scratch, np.int64, min(intervals, size) + 2)
    bits, free = take_scratch(free, np.uint8, size + SLACK)
    scan = pointer(header.source, np.uint8) + header.scan
    ending, found = unstuff(scan, size, bits, starts, intervals)
    failure = CUT_OFF if ending == UNENDED else DECLINED
    # libjpeg paints grey what a scan lacks. That passes only within the last row of MCUs, which
    # some encoders leave unfinished; more is a cut, or a frame header that claims too much.
    last_row_start = total - mcus_across
    if ending == ENDED and found * reader.interval < last_row_start:
        return CUT_OFF
    if ending == IRREGULAR or found != intervals:
        return failure
    reader.bits, reader.starts, reader.mcu = address(bits), address(starts), 0

    # An odd number of cache lines, so that the rows of a block do not compete for one cache set.
    window.stride = (8 * header.across * window.mcus + 4 * STEP + 63) & -64 | 64
    tables, quantization, coefficients, free = _prepare_tables(header, reader, window, free)
    window.planes = address(take_scratch(free, np.uint8, 0)[0])
    window.chroma = window.planes + 3 * _RING * window.stride
    window.staging = window.chroma + 2 * window.stride

    margin, bottom = 2 * (header.down - 1), window.top + window.height
    written, jump = window.top, ending == ENDED
    first_row = max(window.top - margin, 0) // mcu_height
    rows = -(-min(bottom + margin, header.height) // mcu_height)
    # A tape pays where most blocks are passed over: above the window, and beside a narrow one.
    last = (rows if 3 * window.mcus < mcus_across else first_row) * mcus_across
    reader.tape, reader.total, reader.last = 0, total, last
    if (
        intervals == 1
        and jump
        and 8 * size * (last / total) >= WORTH_A_TAPE
        and size < MOST_BITS // 8
    ):
        use_tape(reader, local(np.int64, _TAPE_WORDS), window.staging + 3 * 17 * window.stride)
    for row in range(first_row, rows):
        row_start = row * mcus_across
        ran_out = CUT_OFF if intervals == 1 else failure
        if row_start == last_row_start:
            if intervals == 1 and not advance(reader, row_start, np.int64(-1), jump):
                return CUT_OFF
            ran_out = failure
        first = row_start + window.first_mcu
        if not advance(reader, first, np.int64(-1), jump):
            return ran_out
        if not advance(reader, first + window.mcus, np.int64(0), np.bool_(False)):
            return ran_out
        if not _transform_row(header, window, row, coefficients, quantization):
            return failure
        # The last row waits for the chroma below it, unless the image ends there.
        ready = (row + 1) * mcu_height
        ready = min(ready - (header.down - 1 if ready < header.height else 0), bottom)
        if ready > written:
            _write_rows(job, header, window, written, ready)
            written = ready

    # Without an end marker, the blocks must use up the data, but for a damaged marker's two
    # bytes. A download that was cut off may have been padded with zeros, which decode too.
    if ending == UNENDED:
        complete = advance(reader, total, np.int64(-1), jump)
        if not complete or starts[intervals] - reader.position >= 24:
            return CUT_OFF
    for index in range(6):
        if tables[index * TABLE_WORDS + INVALID]:
            return failure
    return 0


@inlined
def scratch_bytes(header: Any) -> int:
    """The most scratch that `decode` takes for any window of a file."""
    size = header.size * (9 if header.restart_interval else 1)
    stride = header.width + 4 * STEP + 144
    rows = 2 * 4 * _PER_PIXEL + 3 * _RING + 2 + 3 * 17
    fixed = SCRATCH_BYTES + SLACK + 8 * 7 * TABLE_WORDS + 6 * GROUP_SIZE + 1024
    return size + rows * stride + fixed
