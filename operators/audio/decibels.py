"""`fn.to_decibels`."""

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._jit.batch_helpers import Reals
from dalilite._jit.row_steps import Out, row_step

from ..expressions.elementwise import Planned, apply
from ..tensor.kernels.reduction import EXTREMES
from ..tensor.measuring import Grouping, measure
from .stft import Spectra

_SMALLEST_FLOAT = float(np.finfo(np.float32).smallest_subnormal)
_LARGEST_EXPONENT = 38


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
    floor = max(10 ** min(cutoff_db / multiplier, _LARGEST_EXPONENT), _SMALLEST_FLOAT)
    return node(
        _set_up,
        magnitudes,
        absorbs=(Spectra,),
        multiplier=multiplier,
        reference=reference,
        floor=floor,
    )


@row_step
def _choose_reference(peak: np.float32, reference: Out[Reals]) -> int:
    reference[0] = peak if peak > 0 else 1
    return 0


def _largest(row: RowBuilder, values: Slot) -> Cells:
    extremes = measure(row, values, Grouping(row, values, range(values.ndim)), EXTREMES)
    return number(row, "the largest value", extremes.second)


@by_row
def _set_up(
    row: RowBuilder,
    magnitudes: Slot | Spectra,
    *,
    multiplier: float,
    reference: float | None,
    floor: float,
) -> Planned:
    if magnitudes.dtype != np.float32:
        raise TypeError(f"expected float32, got {magnitudes.dtype}; use fn.cast first")
    values = row.computed(magnitudes)
    if reference is None:
        known_peak = magnitudes.peak if isinstance(magnitudes, Spectra) else None
        divisor = row.cells(dtype=np.float32)
        row.step(_choose_reference, known_peak or _largest(row, values), divisor)
    else:
        divisor = row.constant(reference, np.float32)
    ratios = apply(row, "truediv", values, row.from_cells(divisor, ()))
    logarithms = apply(row, "log10", apply(row, "max", np.float32(floor), ratios))
    return apply(row, "mul", np.float32(multiplier), logarithms)
