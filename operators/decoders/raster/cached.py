"""Keeping whole decoded images in the pipeline's cache."""

from dataclasses import replace
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIImageType
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Store
from dalilite._engine.stages.skipping import Skip

from .. import jpeg
from ..files import Encoded, contents
from .decoding import Decoding, Files, inspect


def inspect_with_cache(
    context: OpContext,
    encoded: Encoded,
    space: DALIImageType,
    turned: bool,
    dtype: np.dtype[Any],
    store: Store,
) -> SetUp[Files]:
    """As `inspect`, with the pixels that are kept. Those that fit are added first."""
    indices, headers = context.indices, jpeg.read_header.jobs(len(context))
    shapes = store.shapes[indices].astype(np.int64)
    addresses, sizes = np.zeros((2, len(context)), np.int64)
    read: Batch | None = None
    if len(rows := np.flatnonzero(store.addresses[indices] == 0)):
        part, read = context.take(rows), (yield from contents(encoded, rows))
        files = yield from inspect(part, read, space, turned)
        headers[rows], shapes[rows] = files.headers, files.shapes
        addresses[rows], sizes[rows] = read.addresses, read.sizes
        chosen = store.fitting(
            part.indices, files.shapes.prod(axis=1, dtype=float) * dtype.itemsize
        )
        yield from _admit(part, files, chosen, dtype, store)
    content = Batch(sizes[:, None], np.uint8, "", addresses, (read, store))
    return Files(content, headers, shapes, space, store.addresses[indices])


def _admit(
    context: OpContext, files: Files, rows: Array, dtype: np.dtype[Any], store: Store
) -> SetUp[None]:
    # An image that fails here goes on as it would without a cache, where its window may be sound.
    tolerant = replace(context, resources=context.resources._replace(skips=True))
    while len(rows):
        some = Files(files.content.take(rows), files.headers[rows], files.shapes[rows], files.space)
        images = Decoding.whole(tolerant.take(rows), some, dtype)
        try:
            yield from store.fill(context.indices[rows], images, images.compute_into)
        except Skip as skip:
            rows = rows[~np.isin(context.members[rows], list(skip.members))]
        else:
            return
