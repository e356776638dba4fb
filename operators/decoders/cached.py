"""Keeping whole decoded images in the pipeline's cache."""

from dataclasses import replace
from typing import Any

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.sample_cache import Store
from dalilite.skipping import Skip
from dalilite.stage import Stage
from dalilite.types import DALIImageType
from dalilite.work import Steps

from . import jpeg
from .decoding import Decoding, Files, inspect
from .files import Encoded, contents


def inspect_with_cache(
    stage: Stage,
    encoded: Encoded,
    space: DALIImageType,
    turned: bool,
    dtype: np.dtype[Any],
    store: Store,
) -> Steps[Files]:
    """As `inspect`, with the pixels that are kept. Those that fit are added first."""
    indices, headers = stage.indices, jpeg.read_header.jobs(len(stage))
    shapes = store.shapes[indices].astype(np.int64)
    addresses, sizes = np.zeros((2, len(stage)), np.int64)
    read: Batch | None = None
    if len(rows := np.flatnonzero(store.addresses[indices] == 0)):
        part, read = stage.take(rows), (yield from contents(encoded, rows))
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
    stage: Stage, files: Files, rows: Array, dtype: np.dtype[Any], store: Store
) -> Steps[None]:
    # An image that fails here goes on as it would without a cache, where its window may be sound.
    tolerant = replace(stage, resources=stage.resources._replace(skips=True))
    while len(rows):
        some = Files(files.content.take(rows), files.headers[rows], files.shapes[rows], files.space)
        images = Decoding.whole(tolerant.take(rows), some, dtype)
        try:
            yield from store.fill(stage.indices[rows], images, images.compute_into)
        except Skip as skip:
            rows = rows[~np.isin(stage.members[rows], list(skip.members))]
        else:
            return
