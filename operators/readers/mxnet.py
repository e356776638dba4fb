"""`fn.readers.mxnet`."""

import io
from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext
from dalilite._jit import align_up
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.machine import pointer

from .io import recordio
from .io.file_list import HINTS, PathName
from .io.recordio import HEADER, LENGTH_BITS, MAGIC, Records
from .io.storage import Options, Storage

_IMAGE_HEADER = 24
"""A uint32 count of labels, a float32 that is the label if that count is 0, and two uint64 ids."""
_LABEL_BYTES = 4


@operator(family="fn.readers", hints=HINTS, locating=["storage_options"])
def mxnet(
    *,
    path: Sequence[PathName],
    index_path: Sequence[PathName] | None = None,
    storage_options: Options = None,
    sampling: Sampling,
) -> list[DataNode]:
    """Read the images and labels of MXNet's RecordIO files, in the order in which they lie there.

    Args:
        path: The ``.rec`` files. They may be URLs.
        index_path: An ``.idx`` file for each, or one whose offsets run through all of them. Without
            any, the files are listed at the start.
        storage_options: For URLs, fsspec's options.

    Returns:
        Each image's file as uint8, and its float32 labels, of shape (1,) unless it has several.
    """
    reader = lambda: Records(path, index_path, Storage(storage_options)), sampling
    return Node(_set_up, (), {}, 2, reader=reader).outputs()


@batch_helper
def _find_data(addresses: Ints, sizes: Ints, data: IntTable) -> None:
    """The address and the size of each record's data; -1 unless it is one piece, in its place."""
    for row, size in enumerate(sizes):
        words = pointer(addresses[row], np.uint32)
        # The role of a whole record is 0, so that its word is its length.
        is_whole = size >= HEADER and words[0] == MAGIC and words[1] >> LENGTH_BITS == 0
        fills_place = is_whole and HEADER + align_up(words[1], 4) == size
        data[0, row] = addresses[row] + HEADER
        data[1, row] = words[1] if fills_place else -1


@batch_helper
def _split(data: IntTable, images: IntTable, labels: IntTable) -> None:
    """The address and the count of each image's bytes and labels; below 0 if they do not fit."""
    for row, size in enumerate(data[1]):
        start = data[0, row]
        count = pointer(start, np.uint32)[0] if size >= _IMAGE_HEADER else 0
        labels[0, row] = start + (_IMAGE_HEADER if count else 4)
        labels[1, row] = max(count, 1)
        images[0, row] = start + _IMAGE_HEADER + count * _LABEL_BYTES
        images[1, row] = start + size - images[0, row]


def _set_up(context: OpContext) -> SetUp[list[Batch]]:
    (records,) = yield from context.state.read(context)
    data, images, labels = np.empty((3, 2, len(context)), np.int64)
    _find_data(records.addresses, records.sizes, data)
    owners: list[object] = [records]
    for row in np.flatnonzero(data[1] < 0).tolist():
        try:
            content = np.frombuffer(recordio.joined(io.BytesIO(records[row].data)), np.uint8)
        except ValueError:
            context.reject({row: context.state.changed()})
        data[:, row] = address_of(content), len(content)
        owners.append(content)
    _split(data, images, labels)
    complaint = "the record is too short for an image's header and labels"
    context.reject({row: ValueError(complaint) for row in np.flatnonzero(images[1] < 0).tolist()})
    return [
        Batch(images[1, :, None], np.uint8, "", images[0], owners),
        Batch(labels[1, :, None], np.float32, "", labels[0], owners),
    ]
