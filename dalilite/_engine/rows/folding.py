"""Constant folding: a step whose arguments are all constant runs once, in Python, as a set-up does.

That spares the rows its time, and the first batch its compilation. The step must then mean the
same to NumPy as to Numba: it calls no compiled helper, and mixes no Python number with float32.
"""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Complaint
from dalilite._engine.rows.values import Cells, Slot
from dalilite._jit.row_steps import RowStep


def evaluated(step: RowStep, *arguments: Any, count: int) -> Array | None:
    """Run a step now, and return its last parameter: an array of `count` that starts as zeros.

    Returns None if an argument is not constant. So it does if the step fails: the caller then emits
    the step, and each row reports why.
    """
    *read, written = step.parameters
    values = []
    for parameter, argument in zip(read, arguments, strict=True):
        known = argument.known if isinstance(argument, Cells | Slot) else argument
        if known is None:
            return None
        elements = np.asarray(known, parameter.dtype).reshape(-1)
        values.append(elements if parameter.ndim else elements[0])
    result = np.zeros(count, written.dtype)
    with np.errstate(all="ignore"):
        return None if step.function(*values, result) else result


def folded(
    row: RowBuilder, step: RowStep, *arguments: Any, count: int, fails: Complaint | None = None
) -> Cells:
    """As `evaluated`, in read-only cells. A result that is not constant is each row's own."""
    dtype = step.parameters[-1].dtype
    if (result := evaluated(step, *arguments, count=count)) is not None:
        return row.constant(result, dtype)
    cells = row.cells(count, dtype)
    row.step(step, *arguments, cells, fails=fails)
    return cells
