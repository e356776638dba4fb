"""`fn.preemphasis_filter`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite.arguments import Option, output_dtype, reals
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.fusion import SHORT, Staged, resolve
from dalilite.graph import DataNode, node
from dalilite.jit import ADDRESS, LANES, Pointer, Value, entry, fragment
from dalilite.jit.convert import convert
from dalilite.jit.machine import pointer
from dalilite.stage import Stage
from dalilite.types import FLOAT, DALIDataType
from dalilite.work import Call, Steps, Table, equal_chunks, in_sequence

from ..tensor.scaled import Scaled, unscaled
from .mono import require_mono


class _Form(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]


@fragment
def _subtract(
    target: Pointer, now: Pointer, before: Pointer, factors: list[Value], lanes: int
) -> None:
    working = np.float64 if target.dtype == np.float64 else np.float32
    current, previous = (convert(source.load(lanes), working) for source in (now, before))
    target.store(convert((current - previous * factors[0]) * factors[1], target.dtype))


@entry(source=ADDRESS, target=ADDRESS, start="i8", count="i8", border="i8", coeff="f4", gain="f4")
def _emphasize(job: Any, worker: Any, form: _Form) -> int:
    # `border` is the index of the value that precedes the signal, or -1 for silence.
    source = pointer(job.source, form.source)
    target = pointer(resolve(job.target, worker), form.target)
    start, stop, factors = job.start, job.start + job.count, (job.coeff, job.gain)
    if start == 0:
        weight = job.coeff if job.border >= 0 else np.float32(0)
        _subtract(target, source, source + max(job.border, 0), (weight, job.gain), 1)
        start = 1
    whole = stop - (stop - start) % LANES
    for index in range(start, whole, LANES):
        _subtract(target + index, source + index, source + index - 1, factors, LANES)
    for index in range(whole, stop):
        _subtract(target + index, source + index, source + index - 1, factors, 1)
    return 0


@operator
def preemphasis_filter(
    audio: DataNode,
    /,
    *,
    preemph_coeff: float | DataNode = 0.97,
    border: Literal["clamp", "zero", "reflect"] = "clamp",
    dtype: DALIDataType = FLOAT,
) -> DataNode:
    """Boost high frequencies: ``y[t] = x[t] - preemph_coeff * x[t - 1]``.

    Args:
        audio: Mono signals of any type, with at most one axis longer than 1.
        preemph_coeff: Strength; 0 leaves the values unchanged.
        border: What precedes the signal: its first value, silence, or its second value.
        dtype: The output's type. Values are rounded and saturate, and are not rescaled.
    """
    return node(_set_up, audio, absorbs=(Scaled,), coeff=preemph_coeff, border=border, dtype=dtype)


def _set_up(
    stage: Stage, given: Batch | Scaled, *, coeff: Option, border: str, dtype: DALIDataType
) -> Steps[Batch | Staged]:
    audio, gain = unscaled(given)
    require_mono(stage, audio)
    # Short clips can go straight on to a spectrogram. Long ones are shared out in chunks.
    like = audio.shapes, output_dtype(dtype, np.float32), audio.layout
    if audio.largest <= SHORT and audio.sizes.all():
        output: Batch | Staged = Staged(stage, audio, *like)
    else:
        output = stage.allocate(*like)
    rows, starts, counts = equal_chunks(audio.sizes, SHORT)
    jobs = _emphasize.jobs(
        len(rows),
        source=audio.addresses[rows],
        target=output.addresses[rows],
        gain=gain,
        start=starts,
        count=counts,
        border=np.minimum(("zero", "clamp", "reflect").index(border), audio.sizes[rows]) - 1,
        coeff=reals(stage, "preemph_coeff", coeff, 1)[rows, 0],
    )
    call = Call(_emphasize, jobs, _Form(audio.dtype, output.dtype), holds=(audio,))
    if isinstance(output, Staged):
        output.calls.append(call)
    else:
        yield Table(
            call.holding(output), cost=in_sequence(len(rows)), nanoseconds=0.2 * audio.total
        )
    return output
