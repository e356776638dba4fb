"""The stage before an image decoder that reads straight from a reader: it serves the cache."""

from dataclasses import replace
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Store
from dalilite._engine.stages.skipping import Skip

from ..files import Encoded, contents, store_for
from .decoding import Decoding
from .headers import Reading, decoded_shape


def fetch_images(
    context: OpContext, encoded: Encoded, *, key: object, reading: Reading, dtype: np.dtype[Any]
) -> SetUp[tuple[Batch, Batch | None, Batch | None]]:
    """The inputs of `Decoding`. With a cache, the images that fit are added to it first.

    Returns:
        The files, which are empty in the rows that were cached before; the annotated sizes, if the
        dataset has any; and with a cache, each row's cached image, which is empty if there is none.
    """
    annotated = _annotated_sizes(context)
    store = store_for(context, key, 3)
    if store is None:
        return (yield from contents(encoded)), annotated, None
    indices = context.indices
    addresses = np.zeros(len(context), np.int64)
    sizes = np.zeros((len(context), 1), np.int64)
    read = None
    if len(missing := np.flatnonzero(store.addresses[indices] == 0)):
        read = yield from contents(encoded, missing)
        addresses[missing] = read.addresses
        sizes[missing] = read.shapes
        yield from _admit(context.take(missing), read, reading, dtype, store)
    kept = Batch(store.shapes[indices].astype(np.int64), dtype, "", store.addresses[indices], store)
    return Batch(sizes, np.uint8, "", addresses, read), annotated, kept


def _annotated_sizes(context: OpContext) -> Batch | None:
    dataset = context.provenance.dataset
    sizes = None if dataset is None else dataset.annotated_sizes(context.indices)
    return None if sizes is None else Batch.of(sizes.astype(np.int64))


def _decode_into(row: RowBuilder, target: Slot, *inputs: Slot, **options: Any) -> list[Slot]:
    Decoding(row, *inputs, **options).write(row, target)
    return []


def _admit(
    context: OpContext, content: Batch, reading: Reading, dtype: np.dtype[Any], store: Store
) -> SetUp[None]:
    """Decode the images for which there is room, straight into the cache."""
    inputs = [one for one in (content, _annotated_sizes(context)) if one is not None]
    (found,) = yield from run_by_row(context, decoded_shape, *inputs, reading=reading)
    shapes = found.array()
    rows: Array = store.fitting(context.indices, shapes.prod(axis=1, dtype=float) * dtype.itemsize)
    # An image that fails here goes on as it would without a cache, where its window may be sound.
    tolerant = replace(context, resources=context.resources._replace(skips=True))

    def decode_to(target: Batch) -> SetUp[object]:
        some = [batch.take(rows) for batch in inputs]
        return run_by_row(
            tolerant.take(rows), _decode_into, target, *some, reading=reading, dtype=dtype
        )

    # `fill` keeps all of its rows or none, so try again without the rows that failed.
    while len(rows):
        try:
            yield from store.fill(context.indices[rows], BatchSpec(shapes[rows], dtype), decode_to)
        except Skip as skip:
            rows = rows[~np.isin(context.members[rows], list(skip.members))]
        else:
            return
