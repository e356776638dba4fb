"""The segments before a JPEG file's first scan (T.81 B.2)."""

from typing import TypeAlias

import numpy as np

from dalilite._jit import (
    ADDRESS,
    BytePtr,
    IntPtr,
    Record,
    Thread,
    ceil_div,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import clear, local, pointer, record_at

from ..bits import big, number
from . import markers
from .huffman import DESTINATIONS, note_definitions

Header: TypeAlias = Record
"""A job of `read_header`."""

UNKNOWN, SIZED, SEQUENTIAL, PROGRESSIVE = range(4)
"""The kinds of header. An `UNKNOWN` file is no JPEG that we can parse. Of a `SIZED` one, the size
and the orientation are known. The other two are worth giving to the decoder of that name."""

LARGEST_SIDE = 65500
"""libjpeg's limit."""

MOST_COMPONENTS = 3
MOST_MCU_BLOCKS = 10
"""The standard's limit on the blocks of a minimum coded unit (B.2.3)."""

_FILE_START = (markers.PREFIX << 16) | (markers.SOI << 8) | markers.PREFIX
_QUANTIZATION_TABLES = 4
_QUANTIZATION_BYTES = 1 + 64
"""In a DQT segment, a table of 8-bit values takes this much, with its destination."""

_JFIF, _EXIF, _ICC, _ADOBE, _PHOTOSHOP_RESOURCE = (
    int.from_bytes(name) for name in (b"JFIF", b"Exif", b"ICC_", b"Adob", b"8BIM")
)
_NO_TRANSFORM_GIVEN, _ADOBE_YCBCR = -1, 1
_RGB_IDENTIFIERS = int.from_bytes(b"RGB")
_LITTLE_TIFF, _BIG_TIFF = int.from_bytes(b"II*\0"), int.from_bytes(b"MM\0*")
_TIFF_FIELD_BYTES = 12
_ORIENTATION_TAG, _SHORT, _LONG = 0x112, 3, 4


@kernel
def _exif_orientation(tiff: BytePtr, size: int) -> int:
    """The orientation in an EXIF block, or 1 if it has none that can be read."""
    if size < 8 or big(tiff, 4) not in (_LITTLE_TIFF, _BIG_TIFF):
        return 1
    big_endian = tiff[0] == ord("M")
    directory = number(tiff + 4, 4, big_endian)
    if directory + 2 > size:
        return 1
    fitting_fields = (size - directory - 2) // _TIFF_FIELD_BYTES
    for index in range(min(number(tiff + directory, 2, big_endian), fitting_fields)):
        field = tiff + directory + 2 + _TIFF_FIELD_BYTES * index
        tag = number(field, 2, big_endian)
        field_type = number(field + 2, 2, big_endian)
        if tag == _ORIENTATION_TAG and field_type in (_SHORT, _LONG):
            value = number(field + 8, 2 if field_type == _SHORT else 4, big_endian)
            return value if 1 <= value <= 8 else 1
    return 1


@inlined
def _note_quantization(data: BytePtr, start: int, end: int, offsets: IntPtr) -> bool:
    """Note where each table of a DQT segment starts (B.2.4.1). False unless all have 8 bits."""
    for table in range(start, end, _QUANTIZATION_BYTES):
        destination = data[table]  # Its upper four bits would ask for 16-bit values.
        if destination >= _QUANTIZATION_TABLES or table + _QUANTIZATION_BYTES > end:
            return False
        offsets[destination] = table + 1
    return True


@inlined
def _read_components(header: Header, specifications: BytePtr, quantization: IntPtr) -> bool:
    """Read the components of the frame header (B.2.2). False unless we decode such a frame."""
    header.mcu_blocks = 0
    for component in range(header.components):
        identifier = specifications[3 * component]
        h_samp = specifications[3 * component + 1] >> 4
        v_samp = specifications[3 * component + 1] & 15
        destination = specifications[3 * component + 2]
        if not (1 <= h_samp <= 2 and 1 <= v_samp <= 2):
            return False
        if destination >= _QUANTIZATION_TABLES or not quantization[destination]:
            return False
        for earlier in range(component):
            if header.identifiers[earlier] == identifier:
                return False
        if header.components == 1:  # Its MCU is then one block, whatever the factors (A.2.2).
            h_samp = v_samp = 1
        header.identifiers[component] = identifier
        header.h_samp[component] = h_samp
        header.v_samp[component] = v_samp
        header.quantization[component] = quantization[destination]
        header.first_block[component] = header.mcu_blocks
        header.mcu_blocks += h_samp * v_samp
        if header.mcu_blocks > MOST_MCU_BLOCKS:
            return False
        for block in range(header.first_block[component], header.mcu_blocks):
            header.component_of[block] = component
    header.mcu_columns = ceil_div(header.width, 8 * header.h_samp[0])
    header.mcu_rows = ceil_div(header.height, 8 * header.v_samp[0])
    if header.components == 1:
        return True

    h_luma, h_blue, h_red = header.h_samp[0], header.h_samp[1], header.h_samp[2]
    v_luma, v_blue, v_red = header.v_samp[0], header.v_samp[1], header.v_samp[2]
    return h_luma >= h_blue == h_red and v_luma >= v_blue == v_red


@inlined
def _is_ycbcr(specifications: BytePtr, is_jfif: bool, adobe_transform: int) -> bool:
    """Whether libjpeg takes three components for YCbCr, and not for RGB."""
    if is_jfif:
        return True
    if adobe_transform != _NO_TRANSFORM_GIVEN:
        return adobe_transform == _ADOBE_YCBCR
    identifiers = (specifications[0] << 16) | (specifications[3] << 8) | specifications[6]
    return identifiers != _RGB_IDENTIFIERS


@pool_kernel(
    source=ADDRESS,
    size="i8",
    kind="i8",
    height="i8",
    width="i8",
    components="i8",
    orientation="i8",
    frame="i8",
    first_scan="i8",
    restart_interval="i8",
    mcu_columns="i8",
    mcu_rows="i8",
    mcu_blocks="i8",
    identifiers=("i8", MOST_COMPONENTS),
    h_samp=("i8", MOST_COMPONENTS),
    v_samp=("i8", MOST_COMPONENTS),
    first_block=("i8", MOST_COMPONENTS),
    component_of=("i8", MOST_MCU_BLOCKS),
    quantization=("i8", MOST_COMPONENTS),
    huffman=("i8", DESTINATIONS),
)
def read_header(header: Header, thread: Thread, variant: None) -> int:
    """Fill in a job of zeros from the `size` bytes at `source`.

    The first component is luma, and has the largest sampling factors. An MCU has `mcu_blocks`
    blocks. Each component has `v_samp` rows of `h_samp` of those, from its `first_block` on,
    and `component_of` tells the same by block.

    These are offsets into the file: the parameters of the `frame` header; the marker of the
    `first_scan`; each component's `quantization` table; and the `huffman` table of each
    destination, or 0 where it has none.
    """
    data = pointer(header.source, np.uint8)
    if header.size < 4 or big(data, 3) != _FILE_START:
        return 0
    quantization = local(np.int64, _QUANTIZATION_TABLES)
    clear(quantization, _QUANTIZATION_TABLES)
    kind = SIZED
    is_regular = True  # Whether libjpeg and Pillow take every segment as we do.
    is_jfif = False
    adobe_transform = _NO_TRANSFORM_GIVEN

    header.first_scan = 2
    marker, start, end = markers.next_segment(data, header.size, header.first_scan)
    while marker != markers.SOS:
        length = end - start
        name = big(data + start, 4) if length >= 4 else 0
        if marker in (markers.SOF0, markers.SOF1, markers.SOF2):
            is_whole = length >= 6 and length == 6 + 3 * data[start + 5]
            if header.frame or not is_whole or data[start] != 8:  # Samples must have 8 bits.
                return 0
            header.frame = start
            kind = PROGRESSIVE if marker == markers.SOF2 else SEQUENTIAL
        elif marker == markers.DHT:
            is_regular &= note_definitions(data, start, end, pointer(header.huffman, np.int64))
        elif marker == markers.DQT:
            is_regular &= _note_quantization(data, start, end, quantization)
        elif marker == markers.DRI:
            is_regular &= length == 2
            header.restart_interval = big(data + start, 2) if length == 2 else 0
        # Pillow refuses some applications' segments when they are too short.
        elif marker == markers.APP0 and name == _JFIF:
            is_regular &= length >= 14 and data[start + 4] == 0
            is_jfif = True
        elif marker == markers.APP14 and name == _ADOBE:
            is_regular &= length >= 12 and data[start + 4] == ord("e")
            adobe_transform = data[start + 11] if length >= 12 else 0
        elif marker == markers.APP2 and name == _ICC:
            is_regular &= length >= 14
        elif marker == markers.APP13 and length >= 6:
            is_regular &= big(data + end - 6, 4) != _PHOTOSHOP_RESOURCE
        elif marker == markers.APP1 and name == _EXIF:
            if length >= 6 and not header.orientation and big(data + start + 4, 2) == 0:
                header.orientation = _exif_orientation(data + start + 6, length - 6)
        elif marker != markers.COM and not markers.APP0 <= marker <= markers.APP15:
            return 0
        header.first_scan = end
        marker, start, end = markers.next_segment(data, header.size, end)

    if not header.frame:
        return 0
    frame = data + header.frame
    header.height = big(frame + 1, 2)
    header.width = big(frame + 3, 2)
    header.components = frame[5]
    header.orientation = max(header.orientation, 1)
    if header.components not in (1, 3, 4) or min(header.height, header.width) == 0:
        return 0
    is_grey_or_ycbcr = header.components == 1 or (
        header.components == 3 and _is_ycbcr(frame + 6, is_jfif, adobe_transform)
    )
    is_ours = is_regular and is_grey_or_ycbcr and max(header.height, header.width) <= LARGEST_SIDE
    header.kind = kind if is_ours and _read_components(header, frame + 6, quantization) else SIZED
    return 0


header_at = record_at(read_header.fields)


@inlined
def least_bytes(header: Header) -> int:
    """The shortest file that can have this header: each block's DC code takes a bit."""
    blocks = header.height * header.width // 64
    return header.first_scan + blocks // 8
