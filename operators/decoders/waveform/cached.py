"""Decoding whole clips straight into the pipeline's cache, so that it takes only its budget."""

import numpy as np

from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Store

from .clip import decode
from .inspection import Recordings, Wanted


def _decoded_shape(row: RowBuilder, files: Slot, records: Slot, *, wanted: Wanted) -> Slot:
    clip, _ = decode(row, files, records, wanted, is_partial=True)
    return row.from_cells(row.copy_of(clip.shape), [clip.ndim])


def _decode_into(
    row: RowBuilder, target: Slot, files: Slot, records: Slot, *, wanted: Wanted
) -> list[Slot]:
    clip, _ = decode(row, files, records, wanted, is_partial=True)
    if isinstance(clip, Slot):
        row.copy_sample(target, clip)
    else:
        clip.write(row, target)
    return []


def admit(context: OpContext, recordings: Recordings, wanted: Wanted, store: Store) -> SetUp[None]:
    """Decode the clips for which there is room. The others are left to the row program."""
    # Once the cache is full, a lower bound on each size spares working out the exact shapes.
    records = recordings.records
    ratios = records["new_rate"].astype(np.float64) / records["own_rate"]
    least_values = np.floor(records["shape"].prod(axis=1) * ratios)
    if not len(store.fitting(context.indices, least_values * wanted.dtype.itemsize)):
        return

    inputs = recordings.as_inputs(wanted)
    (found,) = yield from run_by_row(context, _decoded_shape, *inputs, wanted=wanted)
    shapes = found.array()
    rows = store.fitting(context.indices, np.prod(shapes, axis=1) * wanted.dtype.itemsize)
    if not len(rows):
        return

    def decode_to(target: Batch) -> SetUp[object]:
        fitting = [batch.take(rows) for batch in inputs]
        return run_by_row(context.take(rows), _decode_into, target, *fitting, wanted=wanted)

    indices = context.indices[rows]
    yield from store.fill(indices, BatchSpec(shapes[rows], wanted.dtype), decode_to)
    store.numbers[indices] = recordings.records["new_rate"][rows]
