"""`fn.to_decibels`."""

import numpy as np

from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.work import Steps

from ..expressions.expression import Expression, apply
from ..tensor.moments import EXTREMES, Grouping, measure

_FLOAT = np.finfo(np.float32)


@operator
def to_decibels(
    magnitudes: DataNode,
    /,
    *,
    multiplier: float = 10.0,
    reference: float | None = None,
    cutoff_db: float = -200.0,
) -> DataNode:
    """``multiplier * log10(x / reference)``, but never below `cutoff_db`.

    Args:
        magnitudes: float32 samples.
        multiplier: 10 for powers, and 20 for amplitudes.
        reference: What counts as 0 dB; by default, each sample's largest value, or 1 for silence.
        cutoff_db: The lowest result.
    """
    if not (multiplier > 0 and (reference is None or reference > 0)):
        raise ValueError(
            f"expected a positive multiplier and reference, got {multiplier}, {reference}"
        )
    floor = max(10 ** min(cutoff_db / multiplier, 38), float(_FLOAT.smallest_subnormal))
    return node(_set_up, magnitudes, multiplier=multiplier, reference=reference, floor=floor)


def _set_up(
    stage: Stage, data: Batch, *, multiplier: float, reference: float | None, floor: float
) -> Steps[Expression]:
    if data.dtype != np.float32:
        raise TypeError(f"expected float32, got {data.dtype}; use fn.cast first")
    divisors = np.array([reference or 1], np.float32)
    if reference is None:
        measured = yield from measure(data, Grouping.of(data.shapes, range(data.ndim)), EXTREMES)
        divisors = np.where(measured.second > 0, measured.second, np.float32(1))
    ratio = yield from apply(stage, "truediv", data, Batch.of(divisors))
    ratio = yield from apply(stage, "max", np.float32(floor), ratio)
    bels = yield from apply(stage, "log10", ratio)
    return (yield from apply(stage, "mul", bels, np.float32(multiplier)))
