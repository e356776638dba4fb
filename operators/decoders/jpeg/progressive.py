"""Decoding a window of a progressive file (T.81 annex G).

Each scan adds some bits of some coefficients to all blocks. A scan is decoded down to the window's
last row of MCUs, and only the window's coefficients are kept. They become pixels after the last
scan. If the scans leave any bit out, libjpeg smooths the blocks, so we decline such a file.
"""

from typing import TypeAlias

import numpy as np

from dalilite._jit import (
    Address,
    JobRecord,
    Ptr,
    Record,
    Thread,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import (
    address,
    choose,
    clear,
    copy,
    local,
    pointer,
    record_at,
    set_bytes,
    take_scratch,
)

from ..bits import big, peek, top
from . import markers
from .bands import IRREGULAR, band_mask, decode_first, decode_refinement
from .header import MOST_COMPONENTS, Header, header_at
from .huffman import (
    CODE_BYTES,
    DESTINATIONS,
    LONGEST_CODE,
    NO_CODE,
    code_at,
    decode_symbol,
    expand_code,
    note_definitions,
    value_after,
)
from .scan import SCAN_BYTES, Scan, interval_count, interval_mcus, is_cut_at, read_scan, scan_at
from .stuffing import (
    MOST_UNUSED_BITS,
    SCAN_DATA_BYTES,
    ScanData,
    interval_end,
    interval_start,
    scan_data_at,
    unstuff,
    unstuffed_bytes,
)
from .window import (
    CUT_OFF,
    DECLINED,
    DECODED,
    JOB_FIELDS,
    WINDOW_BYTES,
    DecoderVariant,
    Window,
    open_window,
    put_mcus,
    window_at,
    window_scratch_bytes,
)

_HIGHEST_LOW_BIT = 13
_NOT_CODED = 0xFF
_FILE_END = (markers.PREFIX << 8) | markers.EOI

Decoder: TypeAlias = Record
_DECODER = np.dtype(
    [
        ("spare_block", "i2", 64),
        ("codes", "u1", (MOST_COMPONENTS, CODE_BYTES)),
        ("low_bits", "u1", (MOST_COMPONENTS, 64)),
        ("predictions", "i8", MOST_COMPONENTS),
        *((name, "i8") for name in ("coefficients", "row_length", "histories", "mcu_rows")),
        *((name, "i8") for name in ("bits", "position", "end", "eob_run")),
    ]
)
"""What the scans have given so far, and how far the current scan is decoded.

Attributes:
    spare_block: Takes the coefficients of blocks that the window does not need.
    codes: The `CODE` of each of the scan's components.
    low_bits: For each component and coefficient, the lowest bit so far, or `_NOT_CODED`.
    predictions: The latest DC value of each of the scan's components.
    coefficients: The address of the window's MCUs, as `put_mcus` takes them.
    row_length: The coefficients in one row of those.
    histories: The address of each block's history. Components follow each other.
    mcu_rows: How many of the frame's rows of MCUs are decoded.
    bits: The address of the scan's data.
    position: The next bit of that.
    end: The bit at which the current restart interval ends.
    eob_run: How many more blocks the latest EOB symbol ends.
"""
_DECODER_BYTES = _DECODER.itemsize
_decoder_at = record_at(_DECODER)


@inlined
def _note_progression(decoder: Decoder, scan: Scan) -> bool:
    """Note which bits a scan brings. False unless they are next in turn (G.1.1.1)."""
    is_dc = scan.first_k == scan.last_k == 0
    is_ac = 0 < scan.first_k <= scan.last_k <= 63 and scan.component_count == 1
    is_first = scan.earlier_low_bit == 0
    adds_one_bit = scan.low_bit == scan.earlier_low_bit - 1
    if not ((is_dc or is_ac) and (is_first or adds_one_bit) and scan.low_bit <= _HIGHEST_LOW_BIT):
        return False
    for index in range(scan.component_count):
        low_bits = pointer(decoder.low_bits, np.uint8) + 64 * scan.components[index]
        for k in range(scan.first_k, scan.last_k + 1):
            if low_bits[k] != (_NOT_CODED if is_first else scan.earlier_low_bit):
                return False
            low_bits[k] = scan.low_bit
    return True


@inlined
def _is_complete(decoder: Decoder, header: Header) -> bool:
    """Whether the scans so far had every bit of every coefficient."""
    low_bits = pointer(decoder.low_bits, np.uint8)
    highest = 0
    for index in range(64 * header.components):
        highest = max(highest, low_bits[index])
    return highest == 0


BlockRow: TypeAlias = tuple[Address, int, int, int, int]
"""Where one row of a component's blocks is kept: the address of the first block that the window
needs; that block's column; how many it needs; log2 of `h_samp`; and the bytes of an MCU."""


@inlined
def _block_row(
    decoder: Decoder, header: Header, window: Window, component: int, y: int
) -> BlockRow:
    h_samp = header.h_samp[component]
    mcu_row, v = divmod(y, header.v_samp[component])
    is_needed = window.first_mcu_row <= mcu_row < window.stop_mcu_row
    columns = h_samp * (window.stop_mcu_column - window.first_mcu_column) if is_needed else 0
    first = (mcu_row - window.first_mcu_row) * decoder.row_length
    first += 64 * (header.first_block[component] + v * h_samp)
    first_column = h_samp * window.first_mcu_column
    return (
        decoder.coefficients + 2 * first,
        first_column,
        columns,
        h_samp - 1,
        128 * header.mcu_blocks,
    )


@inlined
def _block_at(decoder: Decoder, block_row: BlockRow, column: int) -> tuple[Ptr, bool]:
    """A block's coefficients, and whether the window needs them. If not, it is the spare block."""
    first, first_column, columns, h_shift, mcu_bytes = block_row
    x = column - first_column
    is_kept = (x >= 0) & (x < columns)
    # `h_samp` is 1 or 2, so `h_shift` is also the mask for a block's column within its MCU.
    kept = first + (x >> h_shift) * mcu_bytes + 128 * (x & h_shift)
    return pointer(choose(is_kept, kept, address(decoder.spare_block)), np.int16), is_kept


@kernel
def _decode_dc(
    decoder: Decoder, header: Header, scan: Scan, window: Window, row: int, first: int, stop: int
) -> None:
    """Decode MCUs `first` to `stop` of one row of a DC scan (G.1.2.1)."""
    bits = pointer(decoder.bits, np.uint8)
    position = decoder.position
    is_interleaved = scan.component_count > 1
    for mcu in range(first, stop):
        for index in range(scan.component_count):
            component = scan.components[index]
            code = code_at(pointer(decoder.codes, np.uint8) + index * CODE_BYTES)
            h_samp = header.h_samp[component] if is_interleaved else 1
            v_samp = header.v_samp[component] if is_interleaved else 1
            for y in range(row * v_samp, (row + 1) * v_samp):
                block_row = _block_row(decoder, header, window, component, y)
                for x in range(mcu * h_samp, (mcu + 1) * h_samp):
                    block, _ = _block_at(decoder, block_row, x)
                    next_bits = peek(bits, position)
                    if scan.earlier_low_bit:
                        block[0] |= top(next_bits, 1) << scan.low_bit
                        position += 1
                        continue
                    length, size = decode_symbol(code, next_bits)
                    if length == NO_CODE:
                        decoder.position = position + IRREGULAR
                        return
                    decoder.predictions[index] += value_after(next_bits, length, size)
                    block[0] = decoder.predictions[index] << scan.low_bit
                    position += length + size
        if position > decoder.end:
            break
    decoder.position = position


@kernel
def _decode_ac(
    decoder: Decoder, header: Header, scan: Scan, window: Window, row: int, first: int, stop: int
) -> None:
    """Decode blocks `first` to `stop` of one row of an AC scan."""
    component = scan.components[0]
    block_row = _block_row(decoder, header, window, component, row)
    earlier_blocks = header.first_block[component] * header.mcu_columns * decoder.mcu_rows
    histories = pointer(decoder.histories, np.int64) + earlier_blocks + row * scan.mcu_columns
    code = code_at(decoder.codes)
    bits = pointer(decoder.bits, np.uint8)
    position = decoder.position
    end = decoder.end
    eob_run = decoder.eob_run
    first_k, last_k, low_bit = scan.first_k, scan.last_k, scan.low_bit
    x = first
    if scan.earlier_low_bit == 0:
        x += eob_run  # Blocks in an EOB run have nothing in this scan.
        while x < stop and position <= end:
            block, _ = _block_at(decoder, block_row, x)
            position, arrived, eob_run = decode_first(
                code, bits, position, first_k, last_k, low_bit, block
            )
            histories[x] |= arrived
            x += 1 + eob_run
        eob_run = x - stop  # What is left of the last run goes on in the next call.
    else:
        band = band_mask(first_k, last_k)
        while x < stop and position <= end:
            block, is_kept = _block_at(decoder, block_row, x)
            position, arrived, eob_run = decode_refinement(
                code, bits, position, band, low_bit, histories[x], eob_run, block, is_kept
            )
            histories[x] |= arrived
            x += 1
    decoder.position = position
    decoder.eob_run = eob_run


@inlined
def _decode_scan(
    decoder: Decoder,
    header: Header,
    scan: Scan,
    scan_data: ScanData,
    window: Window,
    restart_interval: int,
) -> int:
    """Decode a scan down to the last row that is wanted. Returns a status."""
    length = interval_mcus(scan, restart_interval)
    if scan_data.intervals != interval_count(scan, restart_interval):
        ends_file = scan_data.marker in (markers.EOI, markers.NO_MARKER)
        return CUT_OFF if ends_file and is_cut_at(scan, scan_data.intervals * length) else DECLINED
    data = pointer(header.source, np.uint8)
    for index in range(scan.component_count):
        code = code_at(pointer(decoder.codes, np.uint8) + index * CODE_BYTES)
        if scan.first_k > 0:
            expand_code(code, data + scan.ac_definitions[index])
        elif scan.earlier_low_bit == 0:
            expand_code(code, data + scan.dc_definitions[index])

    rows = decoder.mcu_rows
    if scan.component_count == 1:
        rows = min(rows * header.v_samp[scan.components[0]], scan.mcu_rows)
    decoder.bits = scan_data.bits
    mcu = 0
    while mcu < rows * scan.mcu_columns:
        interval, done = divmod(mcu, length)
        if done == 0:
            decoder.position = interval_start(scan_data, interval)
            decoder.end = interval_end(scan_data, interval)
            decoder.eob_run = 0
            clear(pointer(decoder.predictions, np.int64), MOST_COMPONENTS)
        row, column = divmod(mcu, scan.mcu_columns)
        count = min(scan.mcu_columns - column, length - done)
        if scan.first_k == 0:
            _decode_dc(decoder, header, scan, window, row, column, column + count)
        else:
            _decode_ac(decoder, header, scan, window, row, column, column + count)
        if decoder.position > decoder.end:
            # A bad code within one code's length of the data's end is a cut too.
            ran_out = decoder.position % IRREGULAR + LONGEST_CODE > scan_data.end
            return CUT_OFF if ran_out and is_cut_at(scan, mcu) else DECLINED
        mcu += count
    return DECODED


@inlined
def _decode_scans(decoder: Decoder, header: Header, window: Window, free: Address) -> int:
    """Decode the file's scans, with the tables that are defined between them. Returns a status."""
    data = pointer(header.source, np.uint8)
    scan = scan_at(local(np.uint8, SCAN_BYTES))
    scan_data = scan_data_at(local(np.uint8, SCAN_DATA_BYTES))
    huffman = local(np.int64, DESTINATIONS)
    copy(huffman, pointer(header.huffman, np.int64), DESTINATIONS)
    restart_interval = header.restart_interval
    offset = header.first_scan
    while not _is_complete(decoder, header):
        marker, start, offset = markers.next_segment(data, header.size, offset)
        if marker == markers.SOS:
            is_regular = read_scan(scan, header, data + start, offset - start, huffman)
            if not (is_regular and _note_progression(decoder, scan)):
                return DECLINED
            intervals = interval_count(scan, restart_interval)
            unstuff(scan_data, data, header.size, offset, intervals, free)
            status = _decode_scan(decoder, header, scan, scan_data, window, restart_interval)
            if status != DECODED:
                return status
            offset = scan_data.marker_offset
        elif marker == markers.DRI and offset - start == 2:
            restart_interval = big(data + start, 2)
        elif marker != markers.DHT or not note_definitions(data, start, offset, huffman):
            return DECLINED

    if scan_data.marker == markers.NO_MARKER:
        # A download that was cut off may have been padded with zeros, which decode too.
        return DECODED if scan_data.end - decoder.position <= MOST_UNUSED_BITS else DECLINED
    return DECODED if scan_data.marker == markers.EOI else DECLINED


@kernel
def _decode_rows(
    decoder: Decoder, header: Header, window: Window, mcu_rows: int, free: Address
) -> int:
    """Decode the first `mcu_rows` of every scan, and keep the window's. Returns a status."""
    set_bytes(pointer(decoder.low_bits, np.uint8), _NOT_CODED, MOST_COMPONENTS * 64)
    decoder.mcu_rows = mcu_rows
    block_count = mcu_rows * header.mcu_columns * header.mcu_blocks
    histories, free = take_scratch(free, np.int64, block_count)
    clear(histories, block_count)
    decoder.histories = address(histories)

    columns = window.stop_mcu_column - window.first_mcu_column
    decoder.row_length = 64 * header.mcu_blocks * columns
    coefficient_count = (window.stop_mcu_row - window.first_mcu_row) * decoder.row_length
    coefficients, free = take_scratch(free, np.int16, coefficient_count)
    clear(coefficients, coefficient_count)
    decoder.coefficients = address(coefficients)
    return _decode_scans(decoder, header, window, free)


@pool_kernel(**JOB_FIELDS)
def decode_progressive(job: JobRecord, thread: Thread, variant: DecoderVariant) -> int:
    """Decode a window of a file whose header is `PROGRESSIVE`. See `JOB_FIELDS`."""
    header = header_at(job.header)
    window = window_at(local(np.uint8, WINDOW_BYTES))
    open_window(window, header, job, thread.scratch)
    free = thread.scratch + window_scratch_bytes(header)
    decoder = _decoder_at(local(np.uint8, _DECODER_BYTES))

    # Without an end marker, only all of its blocks can prove that the file is whole.
    has_end_marker = big(pointer(header.source + header.size - 2, np.uint8), 2) == _FILE_END
    mcu_rows = window.stop_mcu_row if has_end_marker else header.mcu_rows
    status = _decode_rows(decoder, header, window, mcu_rows, free)
    if status == DECLINED and mcu_rows < header.mcu_rows:
        # Pillow would not mind a cut, so look for one below the window too.
        status = _decode_rows(decoder, header, window, header.mcu_rows, free)
    if status != DECODED:
        return status

    column = window.first_mcu_column
    blocks = pointer(decoder.coefficients, np.int16)
    for row in range(window.first_mcu_row, window.stop_mcu_row):
        put_mcus(window, header, blocks, row, column, window.stop_mcu_column - column, variant)
        blocks += decoder.row_length
    return DECLINED if window.overflows else DECODED


@inlined
def progressive_scratch_bytes(header: Header) -> int:
    """The most scratch that `decode_progressive` takes for any window of a file."""
    blocks = header.mcu_rows * header.mcu_columns * header.mcu_blocks
    block_bytes = 64 * 2 + 8  # Its coefficients and its history.
    scan_bytes = unstuffed_bytes(header.size, blocks)
    return window_scratch_bytes(header) + blocks * block_bytes + 128 + scan_bytes
