"""`fn.audio_resample`, and the resampling that the audio decoder shares with it."""

import dataclasses
import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.demand import Demand
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, exclusive, output_dtype
from dalilite._jit import Record
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Doubles, Out, row_step

from ..tensor.scaled import rescale
from ..tensor.windows import Box, Windowed
from . import polyphase, sinc
from .planned import PlannedAudio
from .tables import table_for

MAX_VALUES = 1 << 30
"""The most values, over all channels, that one decoded or resampled clip may have."""
MAX_RATIO = 4096

_FLOAT = np.dtype(np.float32)
_NO_SUCH_LENGTH, _BAD_RATES, _TOO_LONG = 1, 2, 3


@operator
def audio_resample(
    audio: DataNode,
    /,
    *,
    in_rate: float | DataNode | None = None,
    out_rate: float | DataNode | None = None,
    scale: float | DataNode | None = None,
    out_length: int | DataNode | None = None,
    quality: float = 50.0,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Change the sampling rate. What lies above the new Nyquist frequency is filtered out.

    Args:
        audio: Signals of shape (time,) or (time, channels).
        in_rate: The old rate, in any unit.
        out_rate: The new rate.
        scale: In place of those, the new rate over the old. Lengths are rounded up.
        out_length: In place of those, the new length.
        quality: From 0 to 100, for 3 to 64 lobes of the sinc filter; 50 gives 16.
        dtype: The output's type, if not the input's. Full scale is 1 for floats and the largest
            value for integers. Unsigned silence is half of that, unless both types are unsigned.
    """
    exclusive(in_rate=in_rate, scale=scale, out_length=out_length)
    if (in_rate is None) != (out_rate is None) or in_rate is scale is out_length is None:
        raise ValueError("expected in_rate with out_rate, or scale, or out_length")
    return node(
        _set_up,
        audio,
        absorbs=(Windowed,),
        demand=Demand(_Resampled),
        old=1.0 if in_rate is None else in_rate,
        new=scale if in_rate is None else out_rate,
        length=out_length,
        lobes=lobes_for(quality),
        dtype=dtype,
    )


def lobes_for(quality: float) -> int:
    """DALI's curve: 3 lobes at quality 0, 16 at 50 and 64 at 100."""
    if not 0 <= quality <= 100:
        raise ValueError(f"expected a number from 0 to 100, got quality={quality}")
    return math.floor(0.007 * quality**2 - 0.09 * quality + 3.5)


@row_step
def _measure(
    shape: Ints,
    old_rate: np.float32,
    new_rate: np.float32,
    has_length: bool,
    length: int,
    rates: Out[Doubles],
    new_shape: Out[Ints],
) -> int:
    """Find the rates, as float64, and the new length."""
    old, new = np.float64(old_rate), np.float64(new_rate)
    if has_length and (length < 0 or (length > 0 and shape[0] == 0)):
        return _NO_SUCH_LENGTH
    if has_length and length > 0:
        old, new = np.float64(shape[0]), np.float64(length)
    rates[0], rates[1] = old, new
    if not (0 < old < math.inf and old <= new * MAX_RATIO and new <= old * MAX_RATIO):
        return _BAD_RATES
    new_shape[0] = length if has_length else math.ceil(shape[0] * new / old)
    channels = shape[1] if len(shape) > 1 else 1
    return _TOO_LONG if new_shape[0] * channels > MAX_VALUES else 0


@row_step
def _plan(
    rates: Doubles,
    source_shape: Ints,
    target_shape: Ints,
    is_source_cropped: bool,
    job: Out[Annotated[Record, sinc.resample.fields, 0]],
    matrix_key: Out[Ints],
    scratch: Out[Ints],
    values: Out[Ints],
) -> int:
    """Fill in a job that has its `lobes` and its `target_first`, and count the values it moves."""
    job.channels = source_shape[1] if len(source_shape) > 1 else 1
    job.start = job.target_first
    job.stop = job.start + target_shape[0]
    job.step = rates[0] / rates[1]
    matrix_key[0] = polyphase.plan(job, rates[0], rates[1])
    scratch[0] = polyphase.scratch_bytes(job) if matrix_key[0] else sinc.plan(job)
    source_stop = source_shape[0]
    if is_source_cropped:
        # The filter's table ends a fraction of a step past the reach, and positions are rounded.
        margin = job.reach + math.ceil(job.step) + 2
        source_stop = min(math.ceil(job.stop * job.step) + margin, source_stop)
        job.source_first = min(max(int(job.start * job.step) - margin, 0), source_stop)
    job.source_frames = source_stop - job.source_first
    values[0] = (job.source_frames + target_shape[0]) * job.channels
    return 0


class Resampling(NamedTuple):
    """A change of rate, by a filter with `lobes` zeros on each side. Signals are silent outside.

    Attributes:
        rates: The old one and the new one, as float64.
        shape: That of the whole result.
    """

    lobes: int
    rates: Cells
    shape: Cells

    @classmethod
    def of(cls, row: RowBuilder, audio: SampleSpec, lobes: int) -> "Resampling":
        """A resampling that keeps the signal's shape, until a row's `measure` step changes it."""
        return cls(lobes, row.cells(2, np.float64), row.copy_of(audio.shape))

    def measure(
        self,
        row: RowBuilder,
        audio: SampleSpec,
        old: Cells,
        new: Cells,
        length: Cells | None = None,
    ) -> None:
        """Set `rates` and `shape`: from two float32 rates, rounding up, or from a new `length`."""

        def complaint(at: Failure) -> str:
            if at.status == _NO_SUCH_LENGTH:
                assert length is not None
                return f"cannot resample {at(audio.shape[0])} audio samples to {at(length)}"
            if at.status == _TOO_LONG:
                return f"expected at most 2**30 values, got shape {at(self.shape)}"
            rates = "{:g} and {:g}".format(*at(self.rates))
            return f"expected positive rates, at most {MAX_RATIO} times apart, got {rates}"

        asked = old, new, length is not None, length or 0
        row.step(_measure, audio.shape, *asked, self.rates, self.shape, fails=complaint)

    def write(
        self,
        row: RowBuilder,
        output: Slot,
        first: Cells,
        audio: Slot | Windowed,
        *,
        is_centred: bool = True,
    ) -> None:
        """Fill a float32 sample with the result's frames from `first` on.

        Of planned `audio`, only the part that those need is computed. Integers are taken as
        `convert_full_scale` takes them.
        """
        prototype = sinc.prototype(self.lobes)
        row.holds.append(prototype)
        job = row.job(
            sinc.resample, lobes=self.lobes, target_first=first, weights=address_of(prototype)
        )
        matrix_key, scratch, values = row.cells(), row.cells(), row.cells()
        is_cropped = isinstance(audio, Windowed) and 0 in audio.window_axes
        shapes = audio.shape, output.shape
        row.step(_plan, self.rates, *shapes, is_cropped, job, matrix_key, scratch, values)
        if isinstance(audio, Windowed) and is_cropped:
            box = Box.along(row, audio, {0: None})
            row.assign(box.anchor, job.field("source_first"))
            row.assign(box.shape, job.field("source_frames"))
            audio = audio.cropped(row, box)
        source = row.computed(audio)
        if source.dtype != _FLOAT:
            convert_full_scale(row, floats := row.like(source, _FLOAT), source, is_centred)
            source = floats

        run = functools.partial(
            row.run,
            reads={"source": source},
            writes={"target": output},
            scratch=scratch,
            nanoseconds=0.05 * self.lobes,
            per=values,
            grain=sinc.FRAMES_IN_A_PART,
        )
        has_no_period = row.equals(matrix_key, 0)
        with row.on_demand(), row.when(has_no_period, 0):
            matrix = table_for(row, matrix_key, functools.partial(polyphase.matrix, self.lobes))
            row.assign(job.field("weights"), matrix)
            run(dataclasses.replace(job, kernel=polyphase.resample))
        with row.on_demand(), row.guarded(has_no_period):
            run(job)


def _require_convertible(dtype: np.dtype[Any]) -> None:
    if dtype != _FLOAT and (dtype.kind not in "iu" or dtype.itemsize > 4):
        raise TypeError(f"expected float32 or integers of up to 32 bits, got {dtype}")


def convert_full_scale(
    row: RowBuilder, target: Slot, source: Slot, is_centred: bool = True
) -> None:
    """Convert integers to float32 or back. If `is_centred`, unsigned silence lies halfway."""
    integers = target.dtype if source.dtype == _FLOAT else source.dtype
    largest = np.iinfo(integers).max
    if integers.kind == "u" and is_centred:
        rescale(row, target, source, largest / 2, bias=1)
    else:
        rescale(row, target, source, largest)


class _Resampled(PlannedAudio):
    def __init__(
        self, row: RowBuilder, audio: Slot | Windowed, resampling: Resampling, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(row, dtype, (None, *audio.extents[1:]), audio.layout, resampling.shape)
        self._audio = audio
        self._resampling = resampling

    def write(self, row: RowBuilder, output: Slot) -> None:
        is_centred = not self._audio.dtype.kind == output.dtype.kind == "u"
        floats = output if output.dtype == _FLOAT else row.like(output, _FLOAT)
        self._resampling.write(row, floats, self.first, self._audio, is_centred=is_centred)
        if floats is not output:
            convert_full_scale(row, output, floats, is_centred)


@by_row
def _set_up(
    row: RowBuilder,
    audio: Slot | Windowed,
    *,
    demand: Demand,
    old: Option,
    new: Option,
    length: Option,
    lobes: int,
    dtype: DALIDataType | None,
) -> Slot | _Resampled:
    if audio.ndim not in (1, 2):
        raise ValueError(f"expected shape (time,) or (time, channels), got {audio.ndim} axes")
    target = output_dtype(dtype, audio.dtype)
    _require_convertible(audio.dtype)
    _require_convertible(target)
    resampling = Resampling.of(row, audio, lobes)
    if length is None:
        resampling.measure(row, audio, number(row, "a rate", old), number(row, "a rate", new))
    else:
        one = row.constant(1, np.float32)
        new_length = number(row, "out_length", length, np.int64, bounded=True)
        resampling.measure(row, audio, one, one, new_length)
    resampled = _Resampled(row, audio, resampling, target)
    return resampled if demand.is_partial else row.computed(resampled)
