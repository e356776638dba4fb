"""Encoding baseline JPEG files without the GIL, byte for byte as Pillow does.

Pillow holds the GIL while it encodes to memory, and takes twice as long even to a file. The light
wheels that release the GIL round differently, which would change `fn.jpeg_compression_distortion`.
On two threads, that operator is 2.4 times as fast as with Pillow's encoder.

The segments before the scan come from a *template*, a blank file that Pillow wrote at the same
quality. Colour is stored as YCbCr, with chroma at half the resolution.
"""

import functools
import io

import numpy as np
from PIL import Image

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler, row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._jit import (
    ADDRESS,
    BytePtr,
    FloatPtr,
    IntPtr,
    JobRecord,
    Ptr,
    Thread,
    align_up,
    ceil_div,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import address, clear, copy, local, pointer, take_scratch

from . import markers
from .entropy import (
    CODE_WORDS,
    ROW_MAJOR,
    Writer,
    list_code_words,
    put_block,
    put_filler_block,
    put_padding,
)
from .forward import PIXELS, forward_dct, split_colour
from .header import LARGEST_SIDE, MOST_COMPONENTS, Header, header_at, read_header
from .huffman import FIRST_AC_DESTINATION, MOST_BLOCK_BYTES
from .stuffing import COPY_BYTES, stuff

_NO_ROOM = 1
_USUAL_BLOCK_BYTES = 24
_MOST_TEMPLATE_BYTES = 2048
_ALL_CODE_WORDS = MOST_COMPONENTS * CODE_WORDS
_ALL_RECIPROCALS = MOST_COMPONENTS * 64

_STRIP_ROWS = 24
"""A *strip* holds one row of MCUs as int16 samples: 16 rows of luma, and then 8 rows with blue
chroma in their left half and red in their right. A grey image uses only 8 rows."""
_FIRST_CHROMA_ROW = 16
_STRIDE_MULTIPLE = 2 * PIXELS


@inlined
def _copy_line(line: BytePtr, job: JobRecord, y: int, stride: int, channels: int) -> None:
    """Copy a row of the image, and repeat its last pixel up to `stride` pixels."""
    length = job.width * channels
    copy(line, pointer(job.source, np.uint8) + y * length, length)
    for at in range(length, stride * channels):
        line[at] = line[at - channels]


@kernel
def _fill_grey_strip(strip: Ptr, stride: int, job: JobRecord, top: int, line: BytePtr) -> None:
    for y in range(8):
        _copy_line(line, job, min(top + y, job.height - 1), stride, np.int64(1))
        for x in range(stride):
            strip[y * stride + x] = line[x] - 128


@kernel
def _fill_colour_strip(strip: Ptr, stride: int, job: JobRecord, top: int, lines: BytePtr) -> None:
    upper = lines
    lower = lines + 3 * stride
    last_even_row = (job.height - 1) // 2 * 2
    for y in range(0, 16, 2):
        # Below the image, chroma repeats its own last row, which blends two rows of the image.
        upper_y = min(top + y, last_even_row)
        _copy_line(upper, job, upper_y, stride, np.int64(3))
        _copy_line(lower, job, min(upper_y + 1, job.height - 1), stride, np.int64(3))
        luma = strip + y * stride
        chroma = strip + (_FIRST_CHROMA_ROW + y // 2) * stride
        for x in range(0, stride, PIXELS):
            split_colour(luma + x, chroma + x // 2, stride, (upper + 3 * x, lower + 3 * x))
    for y in range(job.height - top, 16):  # And luma repeats its own last row.
        copy(strip + y * stride, strip + (y - 1) * stride, stride)


@inlined
def _transform_strip(
    blocks: Ptr, strip: Ptr, stride: int, rows: int, reciprocals: FloatPtr
) -> None:
    """Turn the first `rows` of a strip into blocks, which lie in the same order."""
    for y in range(0, rows, 8):
        for x in range(0, stride, PIXELS):
            component = 0 if y < _FIRST_CHROMA_ROW else 1 if x < stride // 2 else 2
            target = blocks + y * stride + 8 * x
            forward_dct(target, strip + y * stride + x, stride, reciprocals + 64 * component)


@kernel
def _put_strip(
    writer: Writer,
    job: JobRecord,
    header: Header,
    top: int,
    blocks: Ptr,
    stride: int,
    words: IntPtr,
    predictions: IntPtr,
) -> Writer:
    """Write the blocks of the row of MCUs that starts at row `top` of the image."""
    mcu_side = 8 * header.h_samp[0]
    luma_blocks = header.h_samp[0] * header.v_samp[0]
    for mcu in range(ceil_div(job.width, mcu_side)):
        for index in range(header.mcu_blocks):
            if index < luma_blocks:
                component = 0
                y = 8 * (index // 2)
                x = mcu * mcu_side + 8 * (index % 2)
                if x >= job.width or top + y >= job.height:
                    writer = put_filler_block(writer, words)
                    continue
            else:
                component = index - luma_blocks + 1
                y = _FIRST_CHROMA_ROW
                x = 8 * mcu + (component - 1) * (stride // 2)
            block = blocks + y * stride + 8 * x
            dc_difference = block[0] - predictions[component]
            predictions[component] = block[0]
            writer = put_block(writer, words + component * CODE_WORDS, block, dc_difference)
    return writer


@inlined
def _read_tables(header: Header, words: IntPtr, reciprocals: FloatPtr) -> None:
    template = pointer(header.source, np.uint8)
    for component in range(header.components):
        number = min(component, 1)  # libjpeg gives luma the tables 0, and chroma the tables 1.
        dc_definition = template + header.huffman[number]
        ac_definition = template + header.huffman[FIRST_AC_DESTINATION + number]
        list_code_words(words + component * CODE_WORDS, dc_definition, ac_definition)
        for k in range(64):
            step = template[header.quantization[component] + k]
            reciprocals[64 * component + pointer(ROW_MAJOR, np.uint8)[k]] = 1 / (8 * step)


@inlined
def _copy_segments(target: BytePtr, header: Header, height: int, width: int) -> int:
    """Copy the template up to its scan's data, with another size. Returns the bytes written."""
    template = pointer(header.source, np.uint8)
    _, _, length = markers.next_segment(template, header.size, header.first_scan)
    copy(target, template, length)
    frame = target + header.frame
    frame[1], frame[2] = divmod(height, 256)
    frame[3], frame[4] = divmod(width, 256)
    return length


@pool_kernel(header=ADDRESS, source=ADDRESS, height="i8", width="i8", target=ADDRESS, size="i8")
def _encode(job: JobRecord, thread: Thread, variant: None) -> int:
    """`header` is that of the template. `size` is the target's, and afterwards the file's."""
    header = header_at(job.header)
    words = local(np.int64, _ALL_CODE_WORDS)
    reciprocals = local(np.float32, _ALL_RECIPROCALS)
    _read_tables(header, words, reciprocals)
    predictions = local(np.int64, MOST_COMPONENTS)
    clear(predictions, MOST_COMPONENTS)
    target = pointer(job.target, np.uint8)
    written = _copy_segments(target, header, job.height, job.width)

    stride = align_up(job.width, _STRIDE_MULTIPLE)
    strip, free = take_scratch(thread.scratch, np.int16, _STRIP_ROWS * stride)
    blocks, free = take_scratch(free, np.int16, _STRIP_ROWS * stride)
    lines, free = take_scratch(free, np.uint8, 2 * 3 * stride)
    unstuffed, _ = take_scratch(free, np.uint8, 0)  # All the rest.
    bits = bit_count = np.int64(0)
    mcu_height = 8 * header.v_samp[0]
    for top in range(0, job.height, mcu_height):
        if header.components == 1:
            _fill_grey_strip(strip, stride, job, top, lines)
        else:
            _fill_colour_strip(strip, stride, job, top, lines)
        _transform_strip(blocks, strip, stride, 8 * header.components, reciprocals)
        writer = unstuffed, bits, bit_count
        writer = _put_strip(writer, job, header, top, blocks, stride, words, predictions)
        if top + mcu_height >= job.height:
            writer = put_padding(writer)
        end, bits, bit_count = writer
        size = address(end) - address(unstuffed)
        if written + 2 * size + COPY_BYTES > job.size:
            return _NO_ROOM
        written += stuff(unstuffed, size, target + written)
    target[written], target[written + 1] = markers.PREFIX, markers.EOI
    job.size = written + 2
    return 0


def _scratch_bytes(width: int) -> int:
    stride = align_up(width, _STRIDE_MULTIPLE)
    strip_blocks = _STRIP_ROWS * stride // 64
    return strip_blocks * (2 * 128 + MOST_BLOCK_BYTES) + 2 * 3 * stride + 512


@functools.cache
def _template(channels: int, quality: int) -> Array:
    stream = io.BytesIO()
    Image.new("RGB" if channels == 3 else "L", (16, 16)).save(stream, "JPEG", quality=quality)
    return np.frombuffer(stream.getvalue(), np.uint8)


def encode(images: Batch, qualities: list[int], memory: Recycler) -> SetUp[Batch]:
    """The files of uint8 HWC images of 1 or 3 channels."""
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
    scratch = _scratch_bytes(int(widths.max(initial=0)))
    reading = KernelCall(read_header, headers, holds=(templates,))
    yield KernelWork(reading, cost=templates.sizes, nanoseconds=200 * len(images))
    encoding = KernelCall(_encode, jobs, scratch=scratch, holds=(templates, headers, images))
    blocks = 6 * ceil_div(heights, 16) * ceil_div(widths, 16)
    rows = np.arange(len(images))
    targets = []
    # The few files that do not fit their first target get one for the worst case, fully stuffed.
    for block_bytes in _USUAL_BLOCK_BYTES, 2 * MOST_BLOCK_BYTES:
        sizes = _MOST_TEMPLATE_BYTES + block_bytes * blocks[rows]
        targets.append(Batch.allocate(memory, sizes[:, None], np.uint8))
        jobs["target"][rows] = targets[-1].addresses
        jobs["size"][rows] = sizes
        call = encoding.holding(targets[-1])
        work = KernelWork(call, cost=images.sizes, rows=rows, nanoseconds=images.total)
        yield work
        rows = np.flatnonzero(work.status == _NO_ROOM)
        if not len(rows):
            break
    return Batch(jobs["size"][:, None].copy(), np.uint8, "", jobs["target"].copy(), targets)
