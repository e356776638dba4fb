"""`fn.audio_resample`, and the resampling that the audio decoder shares with it."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import KernelWork, SetUp, equal_chunks, in_sequence
from dalilite._engine.stages.arguments import Option, coordinates, exclusive, output_dtype, reals
from dalilite._engine.stages.context import OpContext
from dalilite._jit import LANES

from ..expressions.expression import apply
from . import polyphase, sinc

MAX_VALUES = 1 << 30
"""The most values, over all channels, that one decoded or resampled clip may have."""
MAX_RATIO = 4096

_CHUNK = 1 << 17
_FLOAT = np.dtype(np.float32)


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


def resample(
    context: OpContext,
    audio: Batch,
    rates: tuple[Array, Array],
    lobes: int,
    lengths: Array | None = None,
) -> SetUp[Batch]:
    """Resample float32 signals of shape (time,) or (time, channels), which are silent outside.

    Args:
        context: The operator's.
        audio: The signals.
        rates: Each one's old and new rate, as float64.
        lobes: The filter's zeros on each side.
        lengths: The new lengths, by default rounded up.
    """
    (old, new), sizes = rates, audio.shapes[:, 0]
    context.require(
        (old > 0) & (old <= new * MAX_RATIO) & (new <= old * MAX_RATIO) & np.isfinite(old),
        lambda row: (
            f"expected positive rates, at most {MAX_RATIO} times apart, got {old[row]:g} and "
            f"{new[row]:g}"
        ),
    )
    shapes, channels = audio.shapes.copy(), audio.shapes[:, 1:].prod(axis=1)
    shapes[:, 0] = np.ceil(sizes * new / old) if lengths is None else lengths
    context.require(
        shapes[:, 0] * channels <= MAX_VALUES,
        lambda row: f"expected at most 2**30 values, got shape {shapes[row].tolist()}",
    )
    output = context.allocate(shapes, np.float32, audio.layout)
    groups: dict[tuple[float, float] | None, list[int]] = defaultdict(list)
    for row, pair in enumerate(zip(old.tolist(), new.tolist(), strict=True)):
        groups[pair if polyphase.period_for(*pair, lobes) else None].append(row)
    for simple, members in groups.items():
        period = simple and polyphase.period_for(*simple, lobes)
        unit = LANES * period.bands.rows if period else 1
        chunks, firsts, counts = equal_chunks(shapes[members, 0], -(-_CHUNK // unit) * unit)
        rows = np.array(members)[chunks]
        columns = {
            "source": audio.addresses[rows],
            "size": sizes[rows],
            "channels": channels[rows],
            "target": output.addresses[rows],
            "first": firsts,
            "count": counts,
        }
        call = (
            polyphase.resampling(period, **columns)
            if period
            else sinc.resampling((old / new)[rows], lobes, **columns)
        )
        nanoseconds = 0.05 * lobes * (audio.total + output.total)
        yield KernelWork(
            call.holding(audio, output), cost=in_sequence(len(rows)), nanoseconds=nanoseconds
        )
    return output


def rescaled(
    context: OpContext, audio: Batch, dtype: np.dtype[Any], centred: bool = True
) -> SetUp[Batch]:
    """Convert to or from float32, keeping full scale. `centred` puts unsigned silence halfway."""
    if audio.dtype == dtype:
        return audio
    whole = dtype if audio.dtype == _FLOAT else audio.dtype
    if whole.kind not in "iu" or whole.itemsize > 4:
        raise TypeError(f"expected float32 or integers of up to 32 bits, got {whole}")
    shifts = whole.kind == "u" and centred
    full, shift = np.float32(np.iinfo(whole).max / (1 + shifts)), np.float32(shifts)
    steps = (
        [("truediv", full), ("sub", shift)] if dtype == _FLOAT else [("add", shift), ("mul", full)]
    )
    result = yield from apply(context, steps[0][0], audio, steps[0][1])
    result = yield from apply(context, steps[1][0], result, steps[1][1])
    return (yield from result.converted(dtype).compute())


def _set_up(
    context: OpContext,
    audio: Batch,
    *,
    old: Option,
    new: Option,
    length: Option,
    lobes: int,
    dtype: DALIDataType | None,
) -> SetUp[Batch]:
    if audio.ndim not in (1, 2):
        raise ValueError(f"expected shape (time,) or (time, channels), got {audio.ndim} axes")
    lengths = None
    if length is None:
        rates = [reals(context, "a rate", rate, 1)[:, 0].astype(np.float64) for rate in (old, new)]
    else:
        lengths, sizes = (
            coordinates(context, "out_length", length, 1, np.int64)[:, 0],
            audio.shapes[:, 0],
        )
        context.require(
            (lengths == 0) | ((lengths > 0) & (sizes > 0)),
            lambda row: f"cannot resample {sizes[row]} audio samples to {lengths[row]}",
        )
        rates = [np.where(lengths > 0, count, 1.0) for count in (sizes, lengths)]
    target = output_dtype(dtype, audio.dtype)
    centred = not audio.dtype.kind == target.kind == "u"
    audio = yield from rescaled(context, audio, _FLOAT, centred)
    audio = yield from resample(context, audio, (rates[0], rates[1]), lobes, lengths)
    return (yield from rescaled(context, audio, target, centred))
