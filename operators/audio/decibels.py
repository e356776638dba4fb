"""`fn.to_decibels`."""

from typing import Any

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext

from ..expressions.expression import Expression
from ..tensor.kernels.moments import EXTREMES, Grouping, measure
from .stft import Spectra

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
    constants = [Batch.of(np.array([value], np.float32)) for value in (floor, multiplier)]
    return node(_set_up, magnitudes, absorbs=(Spectra,), reference=reference, constants=constants)


def _set_up(
    context: OpContext, data: Batch | Spectra, *, reference: float | None, constants: list[Batch]
) -> SetUp[Expression]:
    if data.dtype != np.float32:
        raise TypeError(f"expected float32, got {data.dtype}; use fn.cast first")
    peaks: Any = None
    if isinstance(data, Spectra):
        planned, data = data, (yield from data.compute())
        peaks = planned.peaks
    if reference is None and peaks is None:
        peaks = (yield from measure(data, Grouping(data.shapes, range(data.ndim)), EXTREMES)).second
    divisors = np.array([reference], np.float32) if reference else np.where(peaks > 0, peaks, 1)
    operands = [data, Batch.of(divisors), *constants]
    tree = "mul", 3, ("log10", ("max", 2, ("truediv", 0, 1)))
    return Expression(context, tree, operands, data.shapes, data.dtype, data.layout)
