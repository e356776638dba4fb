"""Decoding a window of a sequential file, which has one scan of all coefficients (T.81 F.2)."""

from typing import TypeAlias

import numpy as np

from dalilite._jit import (
    IntPtr,
    JobRecord,
    Ptr,
    Record,
    Thread,
    Variant,
    ceil_div,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import clear, local, pointer, record_at, take_scratch

from . import markers
from .header import MOST_COMPONENTS, Header, header_at
from .scan import SCAN_BYTES, interval_count, interval_mcus, is_cut_at, read_scan, scan_at
from .streams import (
    STREAMS,
    STREAMS_BYTES,
    STRETCH_BLOCKS,
    Streams,
    build_tables,
    has_leader,
    is_flawed,
    is_separator,
    next_run,
    position_of,
    start_streams,
    stop_streams,
    streams_at,
)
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

_SHORTEST_STRETCH = 256
_LONGEST_STRETCH = 1 << 20

Run: TypeAlias = tuple[Ptr, IntPtr, int, int]
"""Some blocks from `next_run`, their end states, their number, and the streams' `origin`."""

Progress: TypeAlias = Record
_PROGRESS = np.dtype(
    [
        *((name, "i8") for name in ("mcu", "position", "interval", "interval_mcus", "is_flawed")),
        ("predictions", "i8", MOST_COMPONENTS),
    ]
)
"""How far the scan is decoded: the next MCU, and the bit position at which it starts.

Each restart `interval` has `interval_mcus`. `predictions` has each component's latest DC
coefficient. `is_flawed` tells whether any block so far was flawed.
"""
_PROGRESS_BYTES = _PROGRESS.itemsize
_progress_at = record_at(_PROGRESS)


@inlined
def _enter_interval(progress: Progress, scan_data: ScanData, interval: int) -> None:
    """Go to the start of a restart interval (E.2.4)."""
    progress.interval = interval
    progress.mcu = interval * progress.interval_mcus
    progress.position = interval_start(scan_data, interval)
    clear(pointer(progress.predictions, np.int64), MOST_COMPONENTS)


@inlined
def _add_predictions(progress: Progress, header: Header, blocks: Ptr, mcus: int) -> None:
    """Turn the DC differences of some MCUs into DC coefficients (F.2.1.3.1)."""
    predictions = pointer(progress.predictions, np.int64)
    component_of = pointer(header.component_of, np.int64)
    mcu_blocks = header.mcu_blocks
    in_mcu = 0
    for block in range(mcus * mcu_blocks):
        prediction = predictions + component_of[in_mcu]
        prediction[0] += blocks[64 * block]
        blocks[64 * block] = prediction[0]
        in_mcu = in_mcu + 1 if in_mcu + 1 < mcu_blocks else 0


@inlined
def _any_is_flawed(ends: IntPtr, count: int) -> bool:
    found = False
    for block in range(count):
        found |= is_flawed(ends[block])
    return found


@inlined
def _stretch(progress: Progress, header: Header, scan_data: ScanData, stop: int) -> int:
    """How many bits each stream should decode next, if the MCUs up to `stop` are wanted."""
    mcus_left = header.mcu_columns * header.mcu_rows - progress.mcu
    bits_per_mcu = (scan_data.end - progress.position) / mcus_left
    wanted_mcus = stop - progress.mcu
    # Several equal turns of the streams, so that the last one is not too short to pay.
    turns = ceil_div(wanted_mcus * header.mcu_blocks, STREAMS * STRETCH_BLOCKS)
    stretch = int(bits_per_mcu * wanted_mcus / (turns * STREAMS))
    return min(max(stretch, _SHORTEST_STRETCH), _LONGEST_STRETCH)


@inlined
def _take_mcus(
    progress: Progress,
    header: Header,
    window: Window,
    run: Run,
    stop: int,
    end: int,
    variant: Variant,
) -> int:
    """Give a run's first MCUs to the window, up to the end of their row or to MCU `stop`.

    Returns:
        How many blocks that took; 0 if they reach past the bit position `end`.
    """
    blocks, ends, count, origin = run
    row, column = divmod(progress.mcu, header.mcu_columns)
    mcus = min(count // header.mcu_blocks, header.mcu_columns - column, stop - progress.mcu)
    # Bits that are no code end their MCU early, so a flawed run may end in less than an MCU.
    taken = mcus * header.mcu_blocks if mcus else count
    progress.is_flawed |= _any_is_flawed(ends, taken)
    progress.position = origin + position_of(ends[taken - 1])
    if progress.position > end:
        return 0
    _add_predictions(progress, header, blocks, mcus)
    put_mcus(window, header, blocks, row, column, mcus, variant)
    progress.mcu += mcus
    return taken


@inlined
def _decode_mcus(
    progress: Progress,
    header: Header,
    scan_data: ScanData,
    streams: Streams,
    window: Window,
    stop: int,
    variant: Variant,
) -> bool:
    """Decode up to MCU `stop`, and give the MCUs to the window.

    Returns:
        False if an interval's MCUs do not fit its bits. `progress.mcu` is then in that row of MCUs.
    """
    # Each turn of the loop does one of three things: it gets a run of blocks from the streams,
    # gives some of the run's MCUs to the window, or steps over a separator into the next interval.
    streams_cross_intervals = True
    count = 0  # The blocks of the latest run that are not taken yet.
    blocks = pointer(0, np.int16)
    ends = pointer(0, np.int64)
    while progress.mcu < stop:
        interval_stop = min((progress.interval + 1) * progress.interval_mcus, stop)
        if count == 0:
            # Once the streams have misread a separator, ask them for one interval at a time.
            goal = stop if streams_cross_intervals else max(interval_stop, progress.mcu + 1)
            if not has_leader(streams):
                stretch = _stretch(progress, header, scan_data, goal)
                start_streams(streams, scan_data.bits, progress.position, scan_data.end, stretch)
            blocks, ends, count = next_run(streams, (goal - progress.mcu) * header.mcu_blocks)
            continue

        if progress.mcu < interval_stop:
            run = blocks, ends, count, streams.origin
            end = interval_end(scan_data, progress.interval)
            taken = _take_mcus(progress, header, window, run, interval_stop, end, variant)
            if not taken:
                return False
        else:
            # The interval is complete, so the run's next block should be the separator.
            _enter_interval(progress, scan_data, progress.interval + 1)
            taken = 1
            if (
                not is_separator(ends[0])
                or streams.origin + position_of(ends[0]) != progress.position
            ):
                # The padding is not all ones, so the streams took it for symbols.
                streams_cross_intervals = False
                stop_streams(streams)
                taken = count
        blocks += 64 * taken
        ends += taken
        count -= taken
    return True


@pool_kernel(**JOB_FIELDS)
def decode_sequential(job: JobRecord, thread: Thread, variant: DecoderVariant) -> int:
    """Decode a window of a file whose header is `SEQUENTIAL`. See `JOB_FIELDS`."""
    header = header_at(job.header)
    data = pointer(header.source, np.uint8)
    scan = scan_at(local(np.uint8, SCAN_BYTES))
    _, start, end = markers.next_segment(data, header.size, header.first_scan)
    if not read_scan(scan, header, data + start, end - start, pointer(header.huffman, np.int64)):
        return DECLINED
    has_all_bits = scan.earlier_low_bit == 0 and scan.low_bit == 0
    has_all_coefficients = scan.first_k == 0 and scan.last_k == 63
    if not (has_all_bits and has_all_coefficients and scan.component_count == header.components):
        return DECLINED

    length = interval_mcus(scan, header.restart_interval)
    intervals = interval_count(scan, header.restart_interval)
    scan_data = scan_data_at(local(np.uint8, SCAN_DATA_BYTES))
    free = unstuff(scan_data, data, header.size, end, intervals, thread.scratch)
    has_end_marker = scan_data.marker == markers.EOI
    # Pillow refuses a file that ends within its scan, so there is no use in asking it.
    failure = CUT_OFF if scan_data.marker == markers.NO_MARKER else DECLINED
    if has_end_marker and is_cut_at(scan, scan_data.intervals * length):
        return CUT_OFF
    if scan_data.intervals != intervals or scan_data.marker not in (markers.EOI, markers.NO_MARKER):
        return failure

    memory, free = take_scratch(free, np.uint8, STREAMS_BYTES)
    streams = streams_at(memory)
    build_tables(streams, header, scan)
    stop_streams(streams)
    window = window_at(local(np.uint8, WINDOW_BYTES))
    open_window(window, header, job, free)

    first = window.first_mcu_row * header.mcu_columns + window.first_mcu_column
    stop = (window.stop_mcu_row - 1) * header.mcu_columns + window.stop_mcu_column
    if not has_end_marker:  # Only all of its blocks can prove that the file is whole.
        first = 0
        stop = header.mcu_columns * header.mcu_rows
    progress = _progress_at(local(np.uint8, _PROGRESS_BYTES))
    progress.is_flawed = False
    progress.interval_mcus = length
    _enter_interval(progress, scan_data, first // length)
    if not _decode_mcus(progress, header, scan_data, streams, window, stop, variant):
        return CUT_OFF if intervals == 1 and is_cut_at(scan, progress.mcu) else failure

    # A download that was cut off may have been padded with zeros, which decode too.
    if not has_end_marker and scan_data.end - progress.position > MOST_UNUSED_BITS:
        return CUT_OFF
    return failure if progress.is_flawed or window.overflows else DECODED


@inlined
def sequential_scratch_bytes(header: Header) -> int:
    """The most scratch that `decode_sequential` takes for any window of a file."""
    mcus = header.mcu_columns * header.mcu_rows
    intervals = ceil_div(mcus, header.restart_interval or mcus)
    scan_bytes = unstuffed_bytes(header.size, intervals)
    return scan_bytes + STREAMS_BYTES + 64 + window_scratch_bytes(header)
