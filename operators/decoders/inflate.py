"""`fn.decoders.inflate`."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import UINT8, DALIDataType, to_numpy_type
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    lacks_length,
    ragged,
    require_type,
    untyped,
)
from dalilite._engine.stages.context import OpContext

from .raster.libraries import INSTALL_CODECS


@operator(family="fn.decoders", hints=["check_output_size"])
def inflate(
    compressed: DataNode,
    /,
    *,
    shape: Wholes,
    dtype: DALIDataType = UINT8,
    layout: str = "",
    chunk_offsets: Wholes | None = None,
    chunk_sizes: Wholes | None = None,
    sequence_axis_name: str = "F",
    algorithm: Literal["LZ4", "lz4"] = "LZ4",
) -> DataNode:
    """Decompress raw LZ4 blocks, with no frame and no stored size. Needs ``dalilite[codecs]``.

    A sample is one block, or with `chunk_offsets` or `chunk_sizes` a sequence of them, which are
    stacked along a new first axis. A block that holds less than `shape` is filled up with zeros.

    Args:
        compressed: uint8, with one axis.
        shape: That of one decompressed block; and likewise `dtype` and `layout`.
        chunk_offsets: Where each block starts; by default, where the one before it ends.
        chunk_sizes: Each block's bytes; by default, all up to the next one.
        sequence_axis_name: The letter for the new axis, if there is a `layout`.
    """
    _lz4()
    if len(sequence_axis_name) != 1:
        raise ValueError(f"expected one letter, got sequence_axis_name={sequence_axis_name!r}")
    is_sequence = chunk_offsets is not None or chunk_sizes is not None
    options: dict[str, Any] = {"shape": shape, "dtype": to_numpy_type(dtype)}
    options["layout"] = sequence_axis_name + layout if layout and is_sequence else layout
    return node(_set_up, compressed, offsets=chunk_offsets, sizes=chunk_sizes, **options)


def _lz4() -> Callable[..., Any]:
    try:
        import imagecodecs
    except ImportError as error:
        raise ImportError(f"decoders.inflate needs imagecodecs; {INSTALL_CODECS}") from error
    return imagecodecs.lz4_decode


def _lists(context: OpContext, option: Option) -> list[Array | None]:
    """Each row's numbers, if the option was given."""
    if option is None:
        return [None] * len(context)
    table, counts = ragged(context, option, np.int64)
    return [numbers[:count] for numbers, count in zip(table, counts, strict=True)]


def _blocks(content: Array, offsets: Array | None, sizes: Array | None) -> list[Array]:
    """The compressed blocks of one sample."""
    if offsets is None:
        offsets = np.zeros(1, np.int64) if sizes is None else sizes.cumsum() - sizes
    if sizes is None:
        sizes = np.diff(offsets, append=len(content))
    if len(offsets) != len(sizes):
        raise ValueError(f"got {len(offsets)} chunk_offsets and {len(sizes)} chunk_sizes")
    blocks = []
    for offset, size in zip(offsets.tolist(), sizes.tolist(), strict=True):
        if not 0 <= offset < offset + size <= len(content):
            raise ValueError(
                f"expected a block within {len(content)} bytes, got {size} from byte {offset} on"
            )
        blocks.append(content[offset : offset + size])
    return blocks


def _set_up(
    context: OpContext,
    compressed: Batch,
    *,
    shape: Option,
    dtype: type,
    layout: str,
    offsets: Option,
    sizes: Option,
) -> SetUp[Batch]:
    require_type(compressed, "uint8")
    if compressed.ndim != 1:
        raise ValueError(f"expected bytes with one axis, got {compressed.ndim} axes")
    if lacks_length(context, shape):
        return untyped()
    shapes = coordinates(context, "shape", shape, dtype=np.int64)
    context.require(shapes >= 0, lambda row: f"expected no negative extent, got {shapes[row]}")
    all_offsets, all_sizes = _lists(context, offsets), _lists(context, sizes)
    if offsets is not None or sizes is not None:
        _, counts = ragged(context, sizes if offsets is None else offsets)
        shapes = np.column_stack([counts, shapes])
    output = context.allocate(shapes, dtype, layout)
    decode = _lz4()

    def decompress(row: int) -> None:
        blocks = _blocks(compressed[row], all_offsets[row], all_sizes[row])
        content = output[row].reshape(-1).view(np.uint8)
        size = len(content) // max(len(blocks), 1)
        for number, block in enumerate(blocks if size else ()):
            target = content[number * size : (number + 1) * size]
            try:
                written = len(decode(block, out=target))
            except RuntimeError:
                raise ValueError(
                    f"block {number} is damaged, is no raw LZ4 block, or holds more than the "
                    f"{size} bytes that shape and dtype give"
                ) from None
            if written < size:
                target[written:] = 0

    work = PythonWork(decompress, output.sizes)
    yield work
    context.reject(work.errors)
    return output
