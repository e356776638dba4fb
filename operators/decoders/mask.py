"""`fn.decoders.mask`."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType, to_dali_type, to_numpy_type
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Store, Unread

from .files import Encoded, contents, store_for
from .raster.stored import stored_numbers


@operator(family="fn.decoders")
def mask(
    encoded: DataNode, /, *, dtype: DALIDataType | None = None, adjust_orientation: bool = True
) -> DataNode:
    """Decode the numbers that a mask or a depth map stores: palette indices, or grey of any depth.

    They are never scaled. The result is HWC with one channel. Colour is an error unless its three
    channels are equal, and alpha is dropped. JPEG 2000 and AVIF are not decoded.

    Args:
        encoded: The bytes of each file.
        dtype: The output's type, which must hold every value exactly. By default it is the files'
            own, such as uint8 or uint16; in a batch of several, one that holds them all.
        adjust_orientation: Whether to turn masks upright, as their EXIF data says.
    """
    wanted = None if dtype is None else np.dtype(to_numpy_type(dtype))
    caches = encoded.node.gives_listed_samples
    key = ("mask", encoded.node, encoded.index, wanted, adjust_orientation) if caches else None
    options = {"dtype": wanted, "turns": adjust_orientation, "key": key}
    return Node(_set_up, (encoded,), options, absorbs=(Unread,), caches=caches).outputs()[0]


def _exactly(values: Array, dtype: np.dtype[Any]) -> Array:
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
    if not np.array_equal(converted, values, equal_nan=True):
        raise ValueError(f"{dtype} cannot hold its values, from {values.min()} to {values.max()}")
    return converted


def _set_up(
    context: OpContext, encoded: Encoded, *, dtype: np.dtype[Any] | None, turns: bool, key: object
) -> SetUp[Batch]:
    store = store_for(context, key, 3)
    masks = {} if store is None else _kept(store, context.indices)
    rows = np.array([row for row in range(len(context)) if row not in masks], np.int64)
    files = yield from contents(encoded, rows)

    def decode(place: int) -> Array:
        values = stored_numbers(files[place], turns=turns)
        return values if dtype is None else _exactly(values, dtype)

    work = PythonWork(decode, files.sizes)
    yield work
    context.take(rows).reject(work.errors)
    decoded = {int(rows[place]): values for place, values in work.results.items()}
    if store is not None:
        yield from _keep(store, context.indices, decoded)
    masks |= decoded
    if not masks:
        return context.allocate(np.empty((0, 3), np.int64), dtype or np.uint8, "HWC")
    common = np.result_type(*{values.dtype for values in masks.values()})
    return Batch.borrow([masks[row].astype(common, copy=False) for row in sorted(masks)], "HWC")


def _kept(store: Store, indices: Array) -> dict[int, Array]:
    """By row, the masks that the cache has. It notes each one's type as its number."""
    masks = {}
    for row in np.flatnonzero(store.addresses[indices]).tolist():
        index = indices[row : row + 1]
        dtype = to_numpy_type(DALIDataType(int(store.numbers[indices[row]])))
        shapes = store.shapes[index].astype(np.int64)
        masks[row] = Batch(shapes, dtype, "", store.addresses[index], store)[0]
    return masks


def _keep(store: Store, indices: Array, masks: dict[int, Array]) -> SetUp[None]:
    for dtype in {values.dtype for values in masks.values()}:
        rows = [row for row, values in masks.items() if values.dtype == dtype]
        samples = Batch.borrow([masks[row] for row in rows])
        yield from store.keep(indices[rows], samples, np.full(len(rows), to_dali_type(dtype)))
