"""What every decoder does with its input: check it, and look for it in the pipeline's cache."""

from abc import abstractmethod
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import as_text
from dalilite._engine.stages.arguments import Typed
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Store, Unread

Encoded = Batch | Unread


class LocalFiles(Unread):
    """Files on this machine, which a decoder that needs only a part of each can open itself."""

    @abstractmethod
    def paths(self, rows: Array | None = None) -> Batch:
        """Those of all files, or of some rows, as bytes that end with at least one zero."""


def path_in(sample: Array) -> str:
    """One of `LocalFiles.paths`, for Python's `open`."""
    return as_text(sample.tobytes().rstrip(b"\0"))


def require_files(content: Typed) -> None:
    """Raise unless each sample can be the bytes of a file."""
    if content.dtype != np.uint8 or content.ndim != 1:
        raise TypeError(
            f"expected the bytes of files, as uint8 with 1 axis, got {content.dtype} with "
            f"{content.ndim}"
        )


def store_for(context: OpContext, key: Any, ndim: int) -> Store | None:
    """The decoded samples that are kept, if the pipeline has a cache and it applies."""
    cache, dataset = context.resources.cache, context.provenance.dataset
    return cache.store(key, len(dataset), ndim) if cache and key and dataset else None


def contents(encoded: Encoded, rows: Array | None = None) -> SetUp[Batch]:
    """The bytes of all files, or of those in some rows."""
    require_files(encoded)
    if isinstance(encoded, Unread):
        return (yield from (encoded.compute() if rows is None else encoded.only(rows)))
    return encoded if rows is None else encoded.take(rows)
