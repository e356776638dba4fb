"""Integers that stand for fractions of a full scale, such as 16-bit audio in its files."""

from typing import Any, NamedTuple, Self

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer

from .slice import cut
from .windows import Box, Windowed

_VALUES_IN_A_PART = 1 << 16


class _Types(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]


@fragment
def _rescale_values(
    target: Pointer, source: Pointer, scale: Value, bias: Value, lanes: int
) -> None:
    values = convert(source.load(lanes), np.float32)
    if target.dtype == np.float32:
        target.store(values / scale - bias)
    else:
        target.store(convert((values + bias) * scale, target.dtype))


@pool_kernel(source=ADDRESS, target=ADDRESS, start="i8", stop="i8", scale="f4", bias="f4")
def _rescale(job: JobRecord, thread: Thread, variant: _Types) -> int:
    source = pointer(job.source, variant.source)
    target = pointer(job.target, variant.target)
    scale, bias = job.scale, job.bias
    vectors_stop = job.stop - (job.stop - job.start) % LANES
    for index in range(job.start, vectors_stop, LANES):
        _rescale_values(target + index, source + index, scale, bias, LANES)
    for index in range(vectors_stop, job.stop):
        _rescale_values(target + index, source + index, scale, bias, 1)
    return 0


def rescale(row: RowBuilder, target: Slot, source: Slot, scale: float, bias: float = 0) -> None:
    """Convert integers to float32 or back, where ``integer = (float + bias) * scale``."""
    job = row.job(_rescale, stop=row.size(source), scale=scale, bias=bias)
    row.run(
        job,
        _Types(source.dtype, target.dtype),
        reads={"source": source},
        writes={"target": target},
        grain=_VALUES_IN_A_PART,
    )


class Scaled(Windowed):
    """float32 `values` times `gain`, a power of two. Kernels that read those move less memory."""

    is_shareable = True
    window_axes = frozenset([0])

    def __init__(self, row: RowBuilder, values: Slot, gain: float) -> None:
        super().__init__(row, np.dtype(np.float32), values.extents, values.layout, values.shape)
        self.values = values
        self.gain = gain

    def cropped(self, row: RowBuilder, box: Box) -> Self:
        values = cut(row, self.values, box, "error", (), None, self.layout)
        return self.changed(row, values=values, extents=box.extents, shape=box.shape)

    def compute(self, row: RowBuilder) -> Slot:
        output = row.like(self)
        self.write(row, output)
        return output

    def write(self, row: RowBuilder, output: Slot) -> None:
        """Fill a float32 sample of this shape."""
        rescale(row, output, self.values, 1 / self.gain)


def unscaled(audio: Slot | Scaled) -> tuple[Slot, float]:
    """The values in memory, and what to multiply them by."""
    return (audio.values, audio.gain) if isinstance(audio, Scaled) else (audio, 1.0)
