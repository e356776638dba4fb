"""Parsing the headers of WAV and FLAC files."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.machine import pointer

from ..bits import big, number
from .frames import crc16, frame_header

OTHER, WAV, FLAC = range(3)
"""What a file is: one for soundfile, or one for either of our decoders."""

MPEG_TAGS = 0x50, 0x55
"""The format tags of WAV files that hold MPEG frames."""

FLAC_LENGTH_OFFSET = 21
"""From a stream's marker to the five bytes whose last 36 bits are its length."""

_RIFF, _RIFX, _RF64, _WAVE, _FORMAT, _DATA, _SIZES, _FLAC, _PEAK, _CUE, _LOOPS, _ACID = (
    int.from_bytes(name)
    for name in b"RIFF,RIFX,RF64,WAVE,fmt ,data,ds64,fLaC,PEAK,cue ,smpl,acid".split(b",")
)
_ID3, _TAG, _TAG_SIZE = int.from_bytes(b"ID3"), int.from_bytes(b"TAG"), 128
_PCM, _EXTENSIBLE = 1, 0xFFFE
_GUID_MIDDLE, _GUID_END = 0x000000001000_80, 0x0000AA00389B71
_PADDING, _SEEK_TABLE, _COMMENTS = 1, 3, 4
_MOST_GUESSES = 64


def is_placeholder(size: int) -> bool:
    """Whether a 32-bit size is what a writer that cannot seek back leaves for "to the end"."""
    # sox leaves the first in AIFF files. The others are 2**31 or 2**32, less room for a header.
    is_from_sox = 0x7EFF0000 <= size <= 0x7F000008
    return is_from_sox or 0x7FFF0000 <= size <= 0x80000000 or 0xFFFF0000 <= size <= 0xFFFFFFFF


_is_placeholder = inlined(is_placeholder)


@inlined
def _is_chunk(data: Any, start: int, held: int, order: bool) -> bool:
    if start + 8 > held or start + 8 + number(data + start + 4, 4, order) > held:
        return False
    printable = True
    for index in range(4):
        printable &= 32 <= data[start + index] < 127
    return printable


@inlined
def _read_format(job: Any, chunk: Any, size: int) -> bool:
    """Read a little-endian ``fmt`` chunk. False unless it is plain integer PCM."""
    if size < 16:
        return False
    tag, job.channels = number(chunk, 2, False), number(chunk + 2, 2, False)
    job.rate, job.bits = number(chunk + 4, 4, False), number(chunk + 14, 2, False)
    if tag == _EXTENSIBLE and size >= 40 and number(chunk + 16, 2, False) >= 22:
        is_standard = big(chunk + 26, 7) == _GUID_MIDDLE and big(chunk + 33, 7) == _GUID_END
        tag = number(chunk + 24, 2, False) if is_standard else 0
    job.tag = tag
    fits = 1 <= job.channels <= 255 and 0 < job.rate < 2**31 and job.bits in (8, 16, 24, 32)
    return tag == _PCM and fits and number(chunk + 12, 2, False) * 8 == job.channels * job.bits


@inlined
def _counts_header(job: Any, data_size: int, riff_size: int) -> bool:
    """Whether a data size that reaches past the end only counts some of the header too.

    A cut leaves the RIFF size too large as well. Some of these writers count its own 8 bytes in it.
    """
    is_riff_right = riff_size == job.size - 8 or riff_size == job.size
    return is_riff_right and data_size <= job.size and job.start + data_size > riff_size + 8


@kernel
def _read_wav(job: Any, data: Any, held: int) -> int:
    order, start, formats, long_size = big(data, 4) == _RIFX, 12, 0, -1
    plain = big(data, 4) == _RIFF
    riff_size, long_size_field = number(data + 4, 4, order), 0
    # This stands unless the data chunk is found. libsndfile may find it where we lose our way.
    job.least_bytes = 0 if _is_placeholder(riff_size) else riff_size
    while start + 8 <= held:
        name, size = big(data + start, 4), number(data + start + 4, 4, order)
        if name == _DATA and not job.start:
            job.start, rest = start + 8, job.size - start - 8
            is_long = size == 0xFFFFFFFF and long_size >= 0
            size = long_size if is_long else size
            # A writer that cannot seek back may also leave 0.
            if size == 0 and rest and not _is_chunk(data, job.start, held, order):
                job.size_field, size = long_size_field if is_long else start + 4, rest
            elif size > rest and (_is_placeholder(size) or _counts_header(job, size, riff_size)):
                size = rest
            job.least_bytes = job.end = job.start + size
            if size > rest:
                return OTHER
            plain &= formats == 1
            job.frames = size * 8 // (job.channels * job.bits) if plain else 0
        elif not _is_chunk(data, start, held, order):
            return OTHER
        elif name == _FORMAT:
            formats += 1
            plain &= formats == 1 and _read_format(job, data + start + 8, size)
        elif name == _SIZES and size >= 16:
            long_size_field = start + 16
            long_size = number(data + start + 16, 7, False)
        # libsndfile refuses some files for what these hold.
        elif name in (_DATA, _RIFF, _RIFX, _PEAK, _CUE, _LOOPS, _ACID):
            plain = False
        start += 8 + size + (size & 1)
    return WAV if plain and job.start else OTHER


@inlined
def _comments_fit(block: Any, size: int) -> bool:
    end = 4 + number(block, 4, False) if size >= 4 else size
    count, end = number(block + end, 4, False) if end + 4 <= size else 1, end + 4
    while count and end + 4 <= size:
        end += 4 + number(block + end, 4, False)
        count -= 1
    return count == 0 and end == size


@kernel
def _count_frames(job: Any, data: Any) -> int:
    """The length of a FLAC stream, from its last frame; -1 if it does not end with a whole one."""
    guesses = 0
    for start in range(job.end - 1, job.start - 1, -1):
        body, first, count, _ = frame_header(job, data, start)
        if body and guesses < _MOST_GUESSES:
            guesses += 1
            if crc16(data + start, job.end - start) == 0:
                return first + count
    return -1 if job.end > job.start else 0


@kernel
def _read_flac(job: Any, data: Any, start: int, held: int) -> int:
    if start + 42 > held or big(data + start + 4, 4) & 0x7FFFFFFF != 34:
        return OTHER
    info = data + start + 8
    job.block, job.rate = big(info + 2, 2), big(info + 10, 3) >> 4
    job.channels, job.bits = (info[12] >> 1 & 7) + 1, (big(info + 12, 2) >> 4 & 31) + 1
    job.frames, job.fixed_blocks = big(info + 13, 5) & (1 << 36) - 1, big(info, 2) == job.block
    plain = job.rate > 0 and job.block >= 16 and 4 <= job.bits <= 24
    last, end = data[start + 4] >> 7, start + 42
    while not last:
        if end + 4 > held or end + 4 + big(data + end + 1, 3) > held:
            job.least_bytes = held + 1
            return OTHER
        last, kind, size = data[end] >> 7, data[end] & 127, big(data + end + 1, 3)
        harmless = kind == _PADDING or (kind == _SEEK_TABLE and size % 18 == 0)
        plain &= harmless or (kind == _COMMENTS and _comments_fit(data + end + 4, size))
        end += 4 + size
    tagged = held - _TAG_SIZE >= end and big(data + held - _TAG_SIZE, 3) == _TAG
    job.start, job.end = end, held - _TAG_SIZE * tagged
    if job.frames == 0 and held == job.size:
        job.frames = _count_frames(job, data)
        if job.frames < 0:
            return OTHER
    return FLAC if plain else OTHER


@pool_kernel(
    source=ADDRESS,
    held="i8",
    size="i8",
    kind="i8",
    frames="i8",
    channels="i8",
    rate="i8",
    bits="i8",
    start="i8",
    end="i8",
    block="i8",
    fixed_blocks="i8",
    size_field="i8",
    tag="i8",
    least_bytes="i8",
)
def read_header(job: Any, thread: Any, variant: None) -> int:
    """Fill in the job from the first `held` of a file's `size` bytes.

    The audio lies from byte `start` up to `end`, for FLAC in blocks of at most `block` frames.
    `least_bytes` is as in `whole.Claim`. For WAV, `tag` names the codec, and where the writer left
    the length out, `size_field` is its offset.
    """
    data, held, start = pointer(job.source, np.uint8), job.held, 0
    if held < 12:
        return 0
    if big(data, 4) in (_RIFF, _RIFX, _RF64) and big(data + 8, 4) == _WAVE:
        job.kind = _read_wav(job, data, held)
        return 0
    if big(data, 3) == _ID3:  # Its size has seven bits in each byte.
        start = 10 + (data[6] << 21 | data[7] << 14 | data[8] << 7 | data[9])
    if start + 4 <= held and big(data + start, 4) == _FLAC:
        job.kind = _read_flac(job, data, np.int64(start), held)
    return 0


def header_of(start: bytes | memoryview, size: int | None = None) -> Array:
    """Run `read_header` here, on a file or on the `start` of one of `size` bytes."""
    content = np.frombuffer(start, np.uint8)
    size = len(content) if size is None else size
    jobs = read_header.jobs(1, source=address_of(content), held=len(content), size=size)
    KernelWork(
        KernelCall(read_header, jobs, holds=(content,)), cost=np.ones(1), nanoseconds=200
    ).run_here()
    return jobs
