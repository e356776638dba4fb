"""Encoding baseline JPEG files without the GIL, byte for byte as Pillow does with it."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler, row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.fixed import WORDS
from dalilite._jit.machine import (
    address,
    clear,
    copy,
    local,
    pointer,
    record_at,
    take_scratch,
    unlikely,
)
from dalilite._jit.vector import as_bits, leading_zeros, swap_bytes

from .forward import forward_dct, split_colour
from .header import LARGEST_SIDE, read_header
from .huffman import MOST_BLOCK_BYTES, ZERO_RUN
from .idct import ZIGZAG
from .scan import BLOCK, stuff

_NO_ROOM = 1
_DC = 256
"""Where a component's codes for DC differences start, after those for AC symbols."""
_CODES = _DC + 16
_ALL_CODES = 3 * _CODES
_NATURAL = np.array([8 * y + x for y, x in ZIGZAG], np.uint8)
_ZIGZAG_BITS = (
    (np.arange(256, dtype=np.uint64)[:, None] >> np.arange(8, dtype=np.uint64) & 1)
    @ (np.uint64(1) << (63 - _NATURAL.argsort()).astype(np.uint64)).reshape(8, 8).T
).T.ravel()
"""For each row of a block and each set of its coefficients, their zigzag places as bits from the
top."""
_header_at = record_at(read_header.fields)

Bits = tuple[Any, int, int]
"""Where the next byte goes; the latest bits; and how many of those, up to 7, belong in it."""


@fragment
def _store(target: Pointer, word: Value, count: Value) -> None:
    target.view(np.int64).store(swap_bytes(word << (0 - count & 63)))


@fragment
def _nonzero(block: Pointer) -> Value:
    return as_bits(block.load(64).differs(0))


@inlined
def _put(bits: Bits, code: int) -> Bits:
    """`code` has its length in its lowest byte."""
    target, word, count = bits
    word, count = word << (code & 63) | code >> 8, count + (code & 63)
    _store(target, word, count)
    return target + (count >> 3), word, count & 7


@inlined
def _put_value(bits: Bits, codes: Any, value: int) -> Bits:
    size = 64 - leading_zeros(abs(value))
    return _put(bits, codes[size] | (value + (value >> 63) & (1 << size) - 1) << 8)


@inlined
def _put_block(bits: Bits, codes: Any, block: Any, change: int) -> Bits:
    bits, present, left = _put_value(bits, codes + _DC, change), _nonzero(block), 0
    for row in range(8):
        left |= pointer(_ZIGZAG_BITS, np.int64)[256 * row + (present >> 8 * row & 255)]
    left, done = left << 1, 0
    while left:
        run = leading_zeros(left)
        left, done = left << run << 1, done + run + 1
        while unlikely(run > 15):
            bits, run = _put(bits, codes[ZERO_RUN]), run - 16
        bits = _put_value(bits, codes + 16 * run, block[pointer(_NATURAL, np.uint8)[done]])
    return _put(bits, codes[0]) if done < 63 else bits


@kernel
def _list_codes(codes: Any, definition: Any) -> None:
    """For each symbol: its code, room for its value, and a byte with the length of both."""
    symbols, code = definition + 16, 0
    for length in range(1, 17):
        for _ in range(definition[length - 1]):
            size = symbols[0] & 15
            codes[symbols[0]] = code << size + 8 | length + size
            symbols, code = symbols + 1, code + 1
        code *= 2


@kernel
def _fill_planes(job: Any, top: int, planes: Any, stride: int, lines: Any, channels: int) -> None:
    """One row of MCUs: 16 rows of luma and 8 of chroma, or 8 of grey. The edges repeat."""
    source, length = pointer(job.source, np.uint8), job.width * channels
    for y in range(0, 16 if channels == 3 else 8, 2):
        for second in range(2):
            # Below the image, chroma repeats its own last row, which blends two of the image's.
            row = min(min(top + y, job.height - 1 & -2) + second, job.height - 1)
            line = lines + second * 3 * stride
            copy(line, source + row * length, length)
            for at in range(length, stride * channels):
                line[at] = line[at - channels]
            for x in range(stride if channels == 1 else 0):
                planes[(y + second) * stride + x] = line[x] - 128
        for x in range(0, stride if channels == 3 else 0, WORDS):
            chroma, pair = (
                planes + (16 + y // 2) * stride,
                (lines + 3 * x, lines + 3 * (stride + x)),
            )
            split_colour(planes + y * stride + x, chroma + x // 2, stride, pair)
    for y in range(job.height - top, 16 if channels == 3 else 8):
        copy(planes + y * stride, planes + (y - 1) * stride, stride)


@kernel
def _put_mcus(job: Any, top: int, bits: Bits, blocks: Any, stride: int, tables: Any) -> Bits:
    codes, predictions, components, side = tables
    for mcu in range(-(-job.width // (8 * side))):
        for index in range(side * side + components - 1):
            component = max(index - 3, 0)
            y, x = index >> 1, side * mcu + (index & 1)
            own = codes + component * _CODES
            if component:
                y, x = 2, mcu + (component - 1) * (stride >> 4)
            elif 8 * x >= job.width or top + 8 * y >= job.height:
                bits = _put(_put(bits, own[_DC]), own[0])  # It only completes its MCU.
                continue
            block = blocks + 8 * (y * stride + 8 * x)
            bits = _put_block(bits, own, block, block[0] - predictions[component])
            predictions[component] = block[0]
    return bits


@pool_kernel(header=ADDRESS, source=ADDRESS, height="i8", width="i8", target=ADDRESS, size="i8")
def _encode(job: Any, thread: Any, variant: None) -> int:
    # `header` is `read_header`'s job on a `_template`. `size` is the target's, and then the file's.
    header = _header_at(job.header)
    template, target = pointer(header.source, np.uint8), pointer(job.target, np.uint8)
    components, side, stride = header.components, header.across, job.width + 31 & -32
    codes, reciprocals = local(np.int64, _ALL_CODES), local(np.float32, 192)
    predictions = local(np.int64, 3)
    clear(predictions, 3)
    for component in range(components):
        _list_codes(codes + component * _CODES, template + header.ac[component])
        _list_codes(codes + component * _CODES + _DC, template + header.dc[component])
        for at in range(64):
            step = template[header.quantization[component] + at]
            reciprocals[64 * component + pointer(_NATURAL, np.uint8)[at]] = 1 / (8 * step)
    copy(target, template, header.scan)
    frame = target + header.frame
    frame[1], frame[2], frame[3], frame[4] = job.height >> 8, job.height, job.width >> 8, job.width

    planes, free = take_scratch(thread.scratch, np.int16, 24 * stride)
    blocks, free = take_scratch(free, np.int16, 24 * stride)
    lines, free = take_scratch(free, np.uint8, 6 * stride)
    raw, written = take_scratch(free, np.uint8, 0)[0], header.scan
    word = count = np.int64(0)
    for top in range(0, job.height, 8 * side):
        _fill_planes(job, top, planes, stride, lines, components)
        for y in range(components):
            for x in range(0, stride, WORDS):
                table = reciprocals + 64 * (0 if y < 2 else 1 if 2 * x < stride else 2)
                forward_dct(
                    blocks + 8 * (y * stride + x), planes + 8 * y * stride + x, stride, table
                )
        tables = codes, predictions, components, side
        bits = _put_mcus(job, top, (raw, word, count), blocks, stride, tables)
        if top + 8 * side >= job.height:
            bits = _put(bits, 0x7F << 8 | 7)  # Ones complete the last byte.
        end, word, count = bits
        size = address(end) - address(raw)
        if written + 2 * size + BLOCK > job.size:
            return _NO_ROOM
        written += stuff(raw, size, target + written)
    target[written], target[written + 1], job.size = 0xFF, 0xD9, written + 2
    return 0


@functools.cache
def _template(channels: int, quality: int) -> Array:
    """A blank file, which has the tables for that quality."""
    stream = io.BytesIO()
    Image.new("RGB" if channels == 3 else "L", (16, 16)).save(stream, "JPEG", quality=quality)
    return np.frombuffer(stream.getvalue(), np.uint8)


def encode(images: Batch, qualities: list[int], memory: Recycler) -> SetUp[Batch]:
    """The files of uint8 HWC images of 1 or 3 channels, with chroma at half the resolution."""
    heights, widths, channels = images.shapes.T
    if not ((images.shapes > 0) & (images.shapes <= LARGEST_SIDE)).all():
        raise ValueError(f"a JPEG file has sides of 1 to {LARGEST_SIDE:,} pixels")
    templates = Batch.borrow(list(map(_template, channels.tolist(), qualities)))
    headers = read_header.jobs(len(images), source=templates.addresses, size=templates.sizes)
    jobs = _encode.jobs(
        len(images),
        header=row_addresses(headers),
        source=images.addresses,
        height=heights,
        width=widths,
    )
    # An MCU of 256 pixels has 6 blocks.
    scratch = (widths.max(initial=0) + 31) * (102 + 6 * MOST_BLOCK_BYTES // 16) + 512
    reading = KernelCall(read_header, headers, holds=(templates,))
    encoding = KernelCall(_encode, jobs, scratch=scratch, holds=(templates, headers, images))
    rows, owners = np.arange(len(images)), []
    for most_block_bytes in 24, 2 * MOST_BLOCK_BYTES:
        mcus = (heights[rows] + 15) // 16 * ((widths[rows] + 15) // 16)
        owners.append(Batch.allocate(memory, (6 * most_block_bytes * mcus + 2048)[:, None], "u1"))
        jobs["target"][rows], jobs["size"][rows] = owners[-1].addresses, owners[-1].sizes
        calls = reading, encoding.holding(owners[-1])
        yield (table := KernelWork(*calls, cost=images.sizes, rows=rows, nanoseconds=images.total))
        if not len(rows := np.flatnonzero(table.status)):
            break
    return Batch(jobs["size"][:, None].copy(), np.uint8, "", jobs["target"].copy(), owners)
