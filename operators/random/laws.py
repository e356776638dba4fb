"""Uniform numbers for a plain set-up."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.context import OpContext

from .drawing import draw_uniform

RANGE = 0


def _like(row: RowBuilder, model: Slot, *, bounds: tuple[float, ...]) -> Slot:
    return draw_uniform(row, row.like(model), bounds=bounds)


def drawn(context: OpContext, law: int, model: Batch, given: Array) -> SetUp[Batch]:
    """A batch like `model`, from the range in the first row of `given`."""
    (output,) = yield from run_by_row(context, _like, model, bounds=tuple(np.ravel(given).tolist()))
    return output
