"""`fn.preemphasis_filter`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, output_dtype
from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer

from ..tensor.scaled import Scaled, unscaled
from .mono import require_mono

_SILENCE = -1
_STAND_INS = {"zero": _SILENCE, "clamp": 0, "reflect": 1}
"""For each border, the index of the value that is taken to precede the signal."""

_VALUES_IN_A_PART = 1 << 16


class _Types(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]


@fragment
def _subtract(
    target: Pointer, current: Pointer, previous: Pointer, coeff: Value, gain: Value, lanes: int
) -> None:
    working = np.float64 if target.dtype == np.float64 else np.float32
    now, before = (convert(source.load(lanes), working) for source in (current, previous))
    target.store(convert((now - before * coeff) * gain, target.dtype))


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    size="i8",
    start="i8",
    stop="i8",
    stand_in="i8",
    coeff="f4",
    gain="f4",
)
def _emphasize(job: JobRecord, thread: Thread, variant: _Types) -> int:
    source = pointer(job.source, variant.source)
    target = pointer(job.target, variant.target)
    start, stop = job.start, job.stop
    coeff, gain = job.coeff, job.gain
    if start == 0 and stop > 0:
        if job.stand_in == _SILENCE:
            _subtract(target, source, source, np.float32(0), gain, 1)
        else:
            _subtract(target, source, source + min(job.stand_in, job.size - 1), coeff, gain, 1)
        start = 1
    vectors_stop = stop - (stop - start) % LANES
    for index in range(start, vectors_stop, LANES):
        _subtract(target + index, source + index, source + index - 1, coeff, gain, LANES)
    for index in range(vectors_stop, stop):
        _subtract(target + index, source + index, source + index - 1, coeff, gain, 1)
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


@by_row
def _set_up(
    row: RowBuilder, given: Slot | Scaled, *, coeff: Option, border: str, dtype: DALIDataType
) -> Slot:
    audio, gain = unscaled(given)
    require_mono(row, audio)
    output = row.like(audio, output_dtype(dtype, np.float32))
    size = row.size(audio)
    job = row.job(
        _emphasize,
        size=size,
        stop=size,
        stand_in=_STAND_INS[border],
        coeff=number(row, "preemph_coeff", coeff),
        gain=gain,
    )
    row.run(
        job,
        _Types(audio.dtype, output.dtype),
        reads={"source": audio},
        writes={"target": output},
        per=size,
        grain=_VALUES_IN_A_PART,
    )
    return output
