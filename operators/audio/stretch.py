"""What both resampling kernels work on: a stretch of a signal, and a stretch of its result.

Frames are numbered from the start of the whole signal, or of the whole result. So a frame has the
same value whichever stretch it is computed in, as long as the source has all that its filter reads.
"""

import numpy as np

from dalilite._jit import ADDRESS, FloatPtr, JobRecord, inlined
from dalilite._jit.machine import clear, copy, pointer

FIELDS = [
    ("source", ADDRESS),
    ("source_first", "i8"),
    ("source_frames", "i8"),
    ("target", ADDRESS),
    ("target_first", "i8"),
    ("channels", "i8"),
    ("start", "i8"),
    ("stop", "i8"),
    ("step", "f8"),
    ("lobes", "i8"),
    ("reach", "i8"),
    ("period_in", "i8"),
    ("period_out", "i8"),
    ("weights", ADDRESS),
]
"""The fields of a job that makes the result's frames `start` to `stop`.

Frame i of the result lies at ``i * step`` in the source, and reads `reach` frames on each side. The
float32 frames at `source` start with number `source_first`, and those at `target` with number
`target_first`. `weights` is the address of the kernel's own table.
"""


@inlined
def stage_channel(staged: FloatPtr, job: JobRecord, channel: int, first: int, count: int) -> None:
    """Copy `count` frames of one channel of the source, with silence for those that it lacks."""
    source, channels = pointer(job.source, np.float32), job.channels
    offset = first - job.source_first
    held_start = min(max(-offset, 0), count)
    held_stop = max(min(job.source_frames - offset, count), held_start)
    clear(staged, held_start)
    clear(staged + held_stop, count - held_stop)
    if channels == 1:
        copy(staged + held_start, source + offset + held_start, held_stop - held_start)
    else:
        for index in range(held_start, held_stop):
            staged[index] = source[(offset + index) * channels + channel]


@inlined
def target_at(job: JobRecord, frame: int) -> FloatPtr:
    """Where a frame of the result goes."""
    return pointer(job.target, np.float32) + (frame - job.target_first) * job.channels


@inlined
def write_channel(job: JobRecord, channel: int, first: int, values: FloatPtr, count: int) -> None:
    """Write one channel of `count` frames from `first` on, as far as they belong to the job."""
    target, channels = target_at(job, first) + channel, job.channels
    start = max(job.start - first, 0)
    stop = min(job.stop - first, count)
    if channels == 1:
        copy(target + start, values + start, stop - start)
    else:
        for index in range(start, stop):
            target[index * channels] = values[index]
