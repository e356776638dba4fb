"""A scan's header (T.81 B.2.3), and the MCUs that the scan consists of (A.2)."""

from typing import TypeAlias

import numpy as np

from dalilite._jit import BytePtr, IntPtr, Record, ceil_div, inlined, kernel
from dalilite._jit.machine import record_at

from .header import MOST_COMPONENTS, Header
from .huffman import FIRST_AC_DESTINATION

Scan: TypeAlias = Record
SCAN = np.dtype(
    [
        ("component_count", "i8"),
        ("components", "i8", MOST_COMPONENTS),
        ("dc_definitions", "i8", MOST_COMPONENTS),
        ("ac_definitions", "i8", MOST_COMPONENTS),
        ("first_k", "i8"),
        ("last_k", "i8"),
        ("earlier_low_bit", "i8"),
        ("low_bit", "i8"),
        ("mcu_columns", "i8"),
        ("mcu_rows", "i8"),
    ]
)
"""The scan's components, by their place in the frame, and the offsets of their Huffman tables.

The scan has the coefficients `first_k` to `last_k` in zigzag order (Ss and Se), without their bits
below `low_bit` (Al). If `earlier_low_bit` (Ah) is not 0, an earlier scan had the bits down to that.
"""
SCAN_BYTES = SCAN.itemsize
scan_at = record_at(SCAN)


@kernel
def read_scan(
    scan: Scan, header: Header, parameters: BytePtr, length: int, huffman: IntPtr
) -> bool:
    """Read the parameters of an SOS segment. `huffman` has the definition of each destination.

    Returns:
        Whether the segment is regular, and each table that the scan needs is defined.
    """
    count = parameters[0] if length else 0
    if not 1 <= count <= header.components or length != 4 + 2 * count:
        return False
    scan.component_count = count
    scan.first_k = parameters[length - 3]
    scan.last_k = parameters[length - 2]
    scan.earlier_low_bit = parameters[length - 1] >> 4
    scan.low_bit = parameters[length - 1] & 15
    needs_dc_table = scan.first_k == 0 and scan.earlier_low_bit == 0
    needs_ac_table = scan.last_k > 0

    component = 0
    for index in range(count):
        identifier = parameters[1 + 2 * index]
        dc_number = parameters[2 + 2 * index] >> 4
        ac_number = parameters[2 + 2 * index] & 15
        # A scan has its components in the frame's order.
        while component < header.components and header.identifiers[component] != identifier:
            component += 1
        if component == header.components or max(dc_number, ac_number) > 3:
            return False
        dc_definition = huffman[dc_number]
        ac_definition = huffman[FIRST_AC_DESTINATION + ac_number]
        if (needs_dc_table and not dc_definition) or (needs_ac_table and not ac_definition):
            return False
        scan.components[index] = component
        scan.dc_definitions[index] = dc_definition
        scan.ac_definitions[index] = ac_definition
        component += 1

    scan.mcu_columns = header.mcu_columns
    scan.mcu_rows = header.mcu_rows
    if count == 1:  # Each block is an MCU, and blocks that lie outside the image are left out.
        only = scan.components[0]
        scan.mcu_columns = ceil_div(header.width * header.h_samp[only], 8 * header.h_samp[0])
        scan.mcu_rows = ceil_div(header.height * header.v_samp[only], 8 * header.v_samp[0])
    return True


@inlined
def interval_mcus(scan: Scan, restart_interval: int) -> int:
    """The MCUs in each interval of a scan's data but the last. Without restarts, there is one."""
    return restart_interval or scan.mcu_columns * scan.mcu_rows


@inlined
def is_cut_at(scan: Scan, mcu: int) -> bool:
    """Whether a scan whose data runs out at this MCU is cut off.

    libjpeg paints grey what a scan lacks. That passes only within the last row of MCUs, which some
    encoders leave unfinished. More is a cut, or a frame header that claims too much.
    """
    return mcu < scan.mcu_columns * (scan.mcu_rows - 1)


@inlined
def interval_count(scan: Scan, restart_interval: int) -> int:
    """How many intervals a whole scan has."""
    return ceil_div(scan.mcu_columns * scan.mcu_rows, interval_mcus(scan, restart_interval))
