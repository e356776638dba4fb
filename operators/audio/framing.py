"""Cutting a signal into overlapping frames, `LANES` at a time."""

from typing import NamedTuple, Self

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.values import Cells
from dalilite._jit import ADDRESS, LANES, FloatPtr, IntPtr, JobRecord, inlined
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import address, pointer
from dalilite._jit.row_steps import Out, row_step

from ..tensor.kernels.window import CONSTANT, locate

FIELDS = [
    ("source", ADDRESS),
    ("size", "i8"),
    ("frames", "i8"),
    ("length", "i8"),
    ("step", "i8"),
    ("margin", "i8"),
    ("border", "i8"),
    ("start", "i8"),
    ("stop", "i8"),
]
"""The fields of a job on the frames `start` to `stop` of a float32 signal of `size` values."""

FRAMES_IN_A_PART = 32 * LANES


class Framing(NamedTuple):
    """Where a signal's frames lie.

    Attributes:
        length: The number of values in a frame.
        step: How far apart frames start.
        margin: How far the first frame starts before the signal.
        border: What lies outside the signal: one of `window.BORDERS`.
        surplus: A signal of `size` values has ``(size + surplus) // step`` frames.
        least_size: A shorter signal is a bad sample.
        least_used_size: A shorter signal has no frames.
    """

    length: int
    step: int
    margin: int
    border: int
    surplus: int
    least_size: int
    least_used_size: int = 0

    @classmethod
    def inside(cls, length: int, step: int) -> Self:
        """Frames that lie wholly inside the signal."""
        return cls(length, step, 0, CONSTANT, surplus=step - length, least_size=length)

    @classmethod
    def centred(cls, length: int, step: int, border: int) -> Self:
        """A frame around each multiple of the step, up to the signal's length."""
        return cls(length, step, length // 2, border, surplus=step, least_size=1)

    def count_frames(self, row: RowBuilder, size: Cells, frames: Cells) -> None:
        """Write the number of `frames` of a signal of `size` values."""

        def complaint(at: Failure) -> ValueError:
            return ValueError(f"expected at least {self.least_size} audio samples, got {at(size)}")

        rule = self.step, self.surplus, self.least_size, self.least_used_size
        row.step(_count_frames, size, *rule, frames, fails=complaint)

    def fields(self, size: Cells, frames: Cells) -> dict[str, Cells | int]:
        """The `FIELDS` of a job on all frames, but for `source`."""
        return {
            "size": size,
            "frames": frames,
            "stop": frames,
            "length": self.length,
            "step": self.step,
            "margin": self.margin,
            "border": self.border,
        }


@row_step
def _count_frames(
    size: int, step: int, surplus: int, least_size: int, least_used_size: int, frames: Out[Ints]
) -> int:
    frames[0] = (size + surplus) // step if size >= least_used_size else 0
    return int(size < least_size)


@inlined
def find_frames(starts: IntPtr, job: JobRecord, first: int, lanes: int, spare: FloatPtr) -> None:
    """Write the addresses of `lanes` frames from `first` on. Further lanes repeat the last one.

    `LANES` values can be read at each address, even of a shorter frame. A frame at an end of the
    signal is put together in `spare`, which must have room for `LANES` frames of that many values.
    """
    signal = pointer(job.source, np.float32)
    readable = max(job.length, LANES)
    for lane in range(lanes):
        begin = (first + lane) * job.step - job.margin
        frame = signal + begin
        if begin < 0 or begin + readable > job.size:
            frame = spare + lane * readable
            for index in range(job.length):
                found = locate(begin + index, job.size, job.border)
                frame[index] = signal[found] if found >= 0 else np.float32(0)
        starts[lane] = address(frame)
    for lane in range(lanes, LANES):
        starts[lane] = starts[lanes - 1]
