"""`fn.decoders.inflate`."""

from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.enums import UINT8, DALIDataType, to_numpy_type
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    Extent,
    as_cell,
    new_sample,
    product,
    require_equal,
    shape_option,
)
from dalilite._engine.rows.options import listed
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, require_type

from . import lz4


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
    """Decompress raw LZ4 blocks, with no frame and no stored size.

    A sample is one block, or with `chunk_offsets` or `chunk_sizes` a sequence of them, which are
    stacked along a new first axis. A block that holds less than `shape` is filled up with zeros.

    Args:
        compressed: uint8, with one axis.
        shape: That of one decompressed block; and likewise `dtype` and `layout`.
        chunk_offsets: Where each block starts; by default, where the one before it ends.
        chunk_sizes: Each block's bytes; by default, all up to the next one.
        sequence_axis_name: The letter for the new axis, if there is a `layout`.
    """
    if len(sequence_axis_name) != 1:
        raise ValueError(f"expected one letter, got sequence_axis_name={sequence_axis_name!r}")
    is_sequence = chunk_offsets is not None or chunk_sizes is not None
    options: dict[str, Any] = {"shape": shape, "dtype": to_numpy_type(dtype)}
    options["layout"] = sequence_axis_name + layout if layout and is_sequence else layout
    return node(_set_up, compressed, offsets=chunk_offsets, sizes=chunk_sizes, **options)


def _block_count(row: RowBuilder, lists: list[Cells | Slot]) -> list[Extent]:
    """The extent of the new first axis, if there is one."""
    counts: list[Extent] = [row.size(one) if isinstance(one, Slot) else len(one) for one in lists]

    def complaint(at: Failure) -> str:
        offsets, sizes = (at(one) if isinstance(one, Cells) else one for one in counts)
        return f"got {offsets} chunk_offsets and {sizes} chunk_sizes"

    require_equal(row, counts[:1], counts[-1:], complaint)
    return counts[:1]


@by_row
def _set_up(
    row: RowBuilder, compressed: Slot, *, shape: Option, dtype: type, layout: str, **chunks: Option
) -> Slot:
    require_type(compressed, "uint8")
    if compressed.ndim != 1:
        raise ValueError(f"expected bytes with one axis, got {compressed.ndim} axes")
    lists = {
        name: listed(row, f"chunk_{name}", option, np.int64)
        for name, option in chunks.items()
        if option is not None
    }
    leading = _block_count(row, list(lists.values()))
    block_shape = shape_option(row, "shape", shape)
    output = new_sample(row, dtype, [*leading, *block_shape], layout)
    block_size = as_cell(row, product(row, [*block_shape, output.dtype.itemsize]))
    job = row.job(
        lz4.decompress,
        source_size=row.size(compressed),
        block_size=block_size,
        block_count=product(row, leading),
    )

    def complaint(at: Failure) -> Exception:
        flaws = {
            lz4.DAMAGED: "is damaged, or is no raw LZ4 block",
            lz4.TOO_LONG: f"holds more than the {at(block_size)} bytes that shape and dtype give",
            lz4.OUTSIDE: f"is empty, or lies outside the sample's {at(compressed.shape[0])} bytes",
        }
        return ValueError(f"block {at(job.field('failed'))} {flaws[at.status]}")

    reads: dict[str, Slot | Cells] = {"source": compressed, **lists}
    row.run(job, reads=reads, writes={"target": output}, nanoseconds=0.3, fails=complaint)
    return output
