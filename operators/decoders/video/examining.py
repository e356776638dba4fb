"""Decoding all of each video to find any damage, in memory that does not grow with its length."""

import hashlib
from collections import deque

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import PythonWork, SetUp, in_sequence
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from ..ffmpeg.library import pyav
from ..ffmpeg.sources import sources_of
from ..files import Encoded
from .cursor import Cursor
from .indexing import index_of


def examined(encoded: DataNode) -> list[DataNode]:
    """Each file's SHA-256; its codec's name in bytes; and its frames, seconds, height and width."""
    return Node(_examine, (encoded,), num_outputs=3, absorbs=(Unread,)).outputs()


def _examine(context: OpContext, encoded: Encoded) -> SetUp[list[Batch]]:
    source_of = yield from sources_of(encoded)

    def examine(row: int) -> list[Array]:
        source = source_of(row)
        index = index_of(source)
        deque(Cursor(source, index).frames(range(len(index))), maxlen=0)
        with source.open() as file:
            digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        codec = pyav().Codec(index.track.codec).canonical_name.encode()
        sizes = np.array([len(index), index.duration, *index.track.upright_size])
        return [np.frombuffer(digest, np.uint8), np.frombuffer(codec, np.uint8), sizes]

    yield (work := PythonWork(examine, in_sequence(len(context))))
    context.reject(work.errors)
    if not len(context):  # All of the batch's files were skipped.
        return [Batch.of(np.empty((0, 0), dtype)) for dtype in (np.uint8, np.uint8, np.float64)]
    rows = (work.results[row] for row in range(len(context)))
    return [Batch.borrow(list(column)) for column in zip(*rows, strict=True)]
