"""The frames of a FLAC file that our decoder declined, counted one by one.

libsndfile stops at the length that the first header states, and libFLAC puts silence in place of
missing frames. Files that were joined or captured from a live stream have no such length, or their
frame numbers start again.
"""

import re
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import ADDRESS, JobRecord, Thread, pool_kernel
from dalilite._jit.machine import pointer

from .. import whole
from . import flac
from .emit import Output
from .flac_header import LENGTH_BITS, LENGTH_OFFSET, read_flac_header
from .frames import crc16, frame_header
from .header import header_of
from .record import recording_at
from .streams import Bytes, Stream

MARKER = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
"""A stream's first bytes, with the header of its STREAMINFO block."""

_LIBSNDFILE_DEPTHS = 8, 16, 24
_MOST_STRAY_HEADERS = 16


@pool_kernel(header=ADDRESS, frames="i8", restarts="?", has_gap="?", ends_whole="?", strays="i8")
def _walk(job: JobRecord, thread: Thread, variant: None) -> int:
    """Follow the frames of a stream that `read_flac_header` described.

    A header counts if the checksum of the frame before it matches. `frames` becomes the sum of
    their lengths, and `strays` the number of headers after the last that counted. `restarts` is
    whether the numbers do not simply run from 0, and `ends_whole` whether the last frame ends with
    the stream.
    """
    stream = recording_at(job.header)
    data = pointer(stream.source, np.uint8)
    header_size, first, count, _ = frame_header(
        stream, data + stream.start, stream.end - stream.start
    )
    if not header_size:
        return 0
    frame_start, expected = stream.start, first + count
    job.frames = count
    job.restarts = first != 0
    for position in range(stream.start + header_size, stream.end):
        if data[position] != 0xFF or job.strays > _MOST_STRAY_HEADERS:
            continue
        header_size, first, count, _ = frame_header(stream, data + position, stream.end - position)
        if not header_size:
            continue
        if crc16(data + frame_start, position - frame_start) != 0:
            job.strays += 1
            continue
        job.restarts |= first == 0
        job.has_gap |= first != 0 and first != expected
        job.frames += count
        job.strays = 0
        frame_start, expected = position, first + count
    job.ends_whole = crc16(data + frame_start, stream.end - frame_start) == 0
    return 0


def streams(file: Bytes, position: int) -> list[Stream]:
    """The streams from the marker at `position` on."""
    data = file[:]
    found = []
    while position < len(data):
        # Pictures and other metadata may hold any bytes, so the search starts at the frames.
        first_frame = position + int(
            header_of(read_flac_header, memoryview(data)[position:])["start"][0]
        )
        following = MARKER.search(data, max(first_frame, position + 1))
        end = following.start() if following else len(data)
        found.append(_stream(memoryview(data)[position:end], position))
        position = end
    return found


def _stream(data: memoryview, start: int) -> Stream:
    """Count the frames of the one stream in `data`, which lies at `start` in its file."""
    headers = header_of(read_flac_header, data)
    header = headers[0]
    whole.require(whole.Claim(least_bytes=int(header["least_bytes"])), len(data))
    if not header["start"]:
        raise whole.cut_off("it ends inside its FLAC header")
    if header["bits"] > 24:
        raise ValueError(
            f"cannot decode the audio: FLAC of {header['bits']} bits, and not up to 24"
        )
    jobs = _walk.jobs(1, header=address_of(headers))
    call = KernelCall(_walk, jobs, holds=(headers, np.frombuffer(data, np.uint8)))
    KernelWork(call, cost=np.ones(1), nanoseconds=2 * len(data)).run_here()
    walk = jobs[0]

    field = int.from_bytes(data[LENGTH_OFFSET : LENGTH_OFFSET + 5])
    stated = field % 2**LENGTH_BITS
    frames = int(walk["frames"])
    if stated and not frames:  # A numbering that the standard forbids. libFLAC knows some of those.
        return Stream(start, start + len(data))
    has_frames = header["end"] > header["start"]
    may_have_lost_end = has_frames and not walk["ends_whole"] and (walk["strays"] or not stated)
    if walk["has_gap"] or may_have_lost_end:
        raise whole.cut_off("FLAC frames are missing")
    whole.require_all(frames, stated, "audio frames")
    # libFLAC stops at the frame whose number reaches the length, and seeks by those numbers.
    length = 0 if walk["restarts"] else frames % 2**LENGTH_BITS
    # Put that length, where 0 is "unknown", into the header. The top four bits are not its own.
    patch = LENGTH_OFFSET, b"" if length == stated else (field - stated + length).to_bytes(5)
    return Stream(
        start,
        start + len(data),
        frames,
        patch,
        unseekable_frames=frames if walk["restarts"] else 0,
        has_odd_depth=header["bits"] not in _LIBSNDFILE_DEPTHS,
        has_doubtful_end=bool(frames and not walk["ends_whole"]),
    )


def decode_start(headers: Array, content: Array, frames: int, dtype: np.dtype[Any]) -> Array:
    """The first `frames` of a stream, through our own decoder, on this thread."""
    header = headers[0]
    values = np.empty((frames, header["channels"]), dtype)
    jobs = flac.decode.jobs(
        1, recording=address_of(headers), target=address_of(values), stop=frames
    )
    scratch = header["scratch"]
    call = KernelCall(flac.decode, jobs, Output(dtype), scratch, holds=(headers, content, values))
    work = KernelWork(call, cost=np.ones(1), nanoseconds=3 * values.size)
    work.run_here()
    if work.status[0]:
        raise whole.cut_off(f"its FLAC frames of {header['bits']} bits do not decode in order")
    return values
