"""`fn.preemphasis_filter`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp, equal_chunks, in_sequence
from dalilite._engine.stages.arguments import Option, output_dtype, reals
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import SHORT, Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer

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


@pool_kernel(
    source=ADDRESS, target=ADDRESS, start="i8", count="i8", border="i8", coeff="f4", gain="f4"
)
def _emphasize(job: Any, thread: Any, variant: _Form) -> int:
    # `border` is the index of the value that precedes the signal, or -1 for silence.
    source = pointer(job.source, variant.source)
    target = pointer(resolve(job.target, thread), variant.target)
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
    context: OpContext, given: Batch | Scaled, *, coeff: Option, border: str, dtype: DALIDataType
) -> SetUp[Batch | Staged]:
    audio, gain = unscaled(given)
    require_mono(context, audio)
    # Short clips can go straight on to a spectrogram. Long ones are shared out in chunks.
    like = audio.shapes, output_dtype(dtype, np.float32), audio.layout
    if audio.largest <= SHORT and audio.sizes.all():
        output: Batch | Staged = Staged(context, audio, *like)
    else:
        output = context.allocate(*like)
    rows, starts, counts = equal_chunks(audio.sizes, SHORT)
    jobs = _emphasize.jobs(
        len(rows),
        source=audio.addresses[rows],
        target=output.addresses[rows],
        gain=gain,
        start=starts,
        count=counts,
        border=np.minimum(("zero", "clamp", "reflect").index(border), audio.sizes[rows]) - 1,
        coeff=reals(context, "preemph_coeff", coeff, 1)[rows, 0],
    )
    call = KernelCall(_emphasize, jobs, _Form(audio.dtype, output.dtype), holds=(audio,))
    if isinstance(output, Staged):
        output.calls.append(call)
    else:
        yield KernelWork(
            call.holding(output), cost=in_sequence(len(rows)), nanoseconds=0.2 * audio.total
        )
    return output
