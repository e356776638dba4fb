"""Parsing the segments before a JPEG file's first scan."""

from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.machine import clear, local, pointer

from ..bits import big, number

UNKNOWN, SIZED, NATIVE = range(3)
"""What became of a header: nothing; its size and orientation are known; or it can be decoded."""

_SOF_BASELINE, _SOF_EXTENDED, _SOF_PROGRESSIVE, _DHT = 0xC0, 0xC1, 0xC2, 0xC4
_SOS, _DQT, _DRI, _COMMENT = 0xDA, 0xDB, 0xDD, 0xFE
_APP0, _APP1, _APP2, _APP13, _APP14, _APP15 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF
_JFIF, _EXIF, _ICC, _ADOBE, _RESOURCE = (
    int.from_bytes(name) for name in (b"JFIF", b"Exif", b"ICC_", b"Adob", b"8BIM")
)
_RGB_IDS = int.from_bytes(b"RGB")
_LITTLE_TIFF, _BIG_TIFF = int.from_bytes(b"II*\0"), int.from_bytes(b"MM\0*")
_ORIENTATION_TAG, _SHORT, _LONG = 0x112, 3, 4
LARGEST_SIDE = 65500
_DC, _AC, _QUANTIZATION = 0, 4, 8
"""Where each kind of table starts among the twelve that a file can define."""


@kernel
def _orientation(tiff: Any, size: int) -> int:
    """The orientation in an EXIF block, or 1 if it has none that can be read."""
    if size < 8 or big(tiff, 4) not in (_LITTLE_TIFF, _BIG_TIFF):
        return 1
    order = tiff[0] == _BIG_TIFF >> 24
    directory = number(tiff + 4, 4, order)
    if directory + 2 > size:
        return 1
    for index in range(min(number(tiff + directory, 2, order), (size - directory - 2) // 12)):
        field = tiff + directory + 2 + 12 * index
        kind = number(field + 2, 2, order)
        if number(field, 2, order) == _ORIENTATION_TAG and kind in (_SHORT, _LONG):
            value = number(field + 8, 2 if kind == _SHORT else 4, order)
            return value if 1 <= value <= 8 else 1
    return 1


@kernel
def _note_huffman_tables(data: Any, start: int, end: int, tables: Any) -> bool:
    """Note where each table of a DHT segment starts. False unless libjpeg accepts them all."""
    while start < end:
        if start + 17 > end or data[start] & ~0x13:
            return False
        is_ac, symbols, code = data[start] >> 4, 0, 0
        for length in range(1, 17):
            symbols += data[start + length]
            code = 2 * code + data[start + length]
            if code >= 1 << length:  # No code may consist of ones alone.
                return False
        if symbols > 256 or start + 17 + symbols > end:
            return False
        for index in range(0 if is_ac else symbols):
            if data[start + 17 + index] > 15:
                return False
        tables[(_AC if is_ac else _DC) + (data[start] & 3)] = start + 1
        start += 17 + symbols
    return True


@kernel
def _read_scan(job: Any, frame: Any, scan: Any, size: int, tables: Any) -> bool:
    """Match a scan's components with the frame's. False unless it is one whole baseline scan."""
    count = job.components
    if count == 4 or size != 4 + 2 * count or scan[0] != count:
        return False
    if big(scan + 1 + 2 * count, 3) != 63 << 8:  # All coefficients, at full precision.
        return False
    for index in range(count):
        component, choice = frame + 6 + 3 * index, scan[2 + 2 * index]
        across, down = component[1] >> 4, component[1] & 15
        if scan[1 + 2 * index] != component[0] or choice & ~0x33 or component[2] > 3:
            return False
        if index and (component[1] != 0x11 or component[0] == frame[6 + 3 * (index - 1)]):
            return False
        if not (1 <= across <= 2 and 1 <= down <= 2):
            return False
        job.dc[index], job.ac[index] = tables[_DC + (choice >> 4)], tables[_AC + (choice & 3)]
        job.quantization[index] = tables[_QUANTIZATION + component[2]]
        if not (job.dc[index] and job.ac[index] and job.quantization[index]):
            return False
    # A scan of one component has one block in each MCU, whatever the frame says.
    job.across, job.down = (frame[7] >> 4, frame[7] & 15) if count == 3 else (1, 1)
    # libjpeg upsamples the narrowest images by another method.
    return count == 1 or (frame[6] != frame[12] and (job.across == 1 or job.width > 4))


@pool_kernel(
    source=ADDRESS,
    size="i8",
    kind="i8",
    height="i8",
    width="i8",
    components="i8",
    orientation="i8",
    across="i8",
    down="i8",
    restart_interval="i8",
    frame="i8",
    scan="i8",
    quantization=("i8", 3),
    dc=("i8", 3),
    ac=("i8", 3),
)
def read_header(job: Any, thread: Any, variant: None) -> int:
    """Fill in the job from the `size` bytes at `source`.

    `across` and `down` count the luma blocks of an MCU. `frame`, `scan` and each component's tables
    are offsets into the file.
    """
    data, size = pointer(job.source, np.uint8), job.size
    if size < 4 or big(data, 3) != 0xFFD8FF:
        return 0
    tables = local(np.int64, 12)
    clear(tables, 12)
    frame, end, plain, jfif, adobe = 0, 2, True, False, -1
    while True:
        while end + 4 < size and data[end] == 0xFF and data[end + 1] == 0xFF:
            end += 1
        if end + 4 > size or data[end] != 0xFF:
            return 0
        marker, start = data[end + 1], end + 4
        end += 2 + big(data + end + 2, 2)
        length = end - start
        if length < 0 or end > size:
            return 0
        name = big(data + start, 4) if length >= 4 else 0
        if marker == _SOS:
            break
        if marker in (_SOF_BASELINE, _SOF_EXTENDED, _SOF_PROGRESSIVE):
            if frame or length < 6 or length != 6 + 3 * data[start + 5] or data[start] != 8:
                return 0
            frame = start
            plain &= marker != _SOF_PROGRESSIVE
        elif marker == _DHT:
            plain &= _note_huffman_tables(data, start, end, tables)
        elif marker == _DQT:
            plain &= length % 65 == 0
            for table in range(start, end - 64, 65):
                plain &= data[table] <= 3
                tables[_QUANTIZATION + (data[table] & 3)] = table + 1
        elif marker == _DRI:
            plain &= length == 2
            job.restart_interval = big(data + start, 2) if length == 2 else 0
        # Pillow refuses some of these segments when they are too short.
        elif marker == _APP0 and name == _JFIF:
            jfif = True
            plain &= length >= 14 and data[start + 4] == 0
        elif marker == _APP14 and name == _ADOBE:
            plain &= length >= 12 and data[start + 4] == ord("e")
            adobe = data[start + 11] if length >= 12 else 0
        elif marker == _APP2 and name == _ICC:
            plain &= length >= 14
        elif marker == _APP13 and length >= 6:
            plain &= big(data + end - 6, 4) != _RESOURCE
        elif marker == _APP1 and name == _EXIF:
            if length >= 6 and not job.orientation and big(data + start + 4, 2) == 0:
                job.orientation = _orientation(data + start + 6, length - 6)
        elif marker != _COMMENT and not _APP0 <= marker <= _APP15:
            return 0

    if not frame:
        return 0
    job.height, job.width = big(data + frame + 1, 2), big(data + frame + 3, 2)
    job.components, job.orientation = data[frame + 5], max(job.orientation, 1)
    job.frame, job.scan = frame, end
    if job.components not in (1, 3, 4) or min(job.height, job.width) == 0:
        return 0
    if job.components == 3 and not jfif:  # Is it YCbCr, by libjpeg's rules?
        identifiers = data[frame + 6] << 16 | data[frame + 9] << 8 | data[frame + 12]
        plain &= adobe == 1 if adobe >= 0 else identifiers != _RGB_IDS
    plain &= max(job.height, job.width) <= LARGEST_SIDE
    job.kind = (
        NATIVE if plain and _read_scan(job, data + frame, data + start, length, tables) else SIZED
    )
    return 0


@inlined
def least_bytes(header: Any) -> int:
    """The shortest file for a job of `read_header`: each block's DC code takes a bit."""
    blocks = header.height * header.width // 64
    return header.scan + blocks // 8
