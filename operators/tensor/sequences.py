"""Operators on the frames of sequences."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    Extent,
    as_cell,
    new_sample,
    product,
    shape_of,
)
from dalilite._engine.rows.options import listed
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import ADDRESS, JobRecord, Thread, pool_kernel
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import copy, pointer
from dalilite._jit.row_steps import Out, row_step


@operator
def per_frame(data: DataNode, /, *, replace: bool = False) -> DataNode:
    """Name the first axis F. As an option of an operator on sequences, it then varies by frame.

    Args:
        replace: Whether that axis may have another name so far.
    """
    return node(_mark, data, replaces=replace)


@by_row
def _mark(row: RowBuilder, data: Slot, *, replaces: bool) -> Slot:
    if not replaces or not data.ndim:
        _require_frames(data)
    return data.with_layout("F" + (data.layout or "*" * data.ndim)[1:])


def _require_frames(data: Slot) -> None:
    if not data.ndim or data.layout[:1] not in ("", "F"):
        raise ValueError(f"expected frames first, got {data.ndim} axes of layout {data.layout!r}")


_NO_FRAMES, _NO_SUCH_FRAME = 1, 2


@row_step
def _check_numbers(numbers: Ints, frame_count: int, last_seen: Out[Ints]) -> int:
    if not len(numbers):
        return _NO_FRAMES
    for index in range(len(numbers)):
        last_seen[0] = numbers[index]
        if not 0 <= numbers[index] < frame_count:
            return _NO_SUCH_FRAME
    return 0


def _checked(row: RowBuilder, data: Slot, numbers: Cells | Slot) -> Cells:
    """Fail the rows that lack any of some frames. Returns the last number, once it is checked."""
    _require_frames(data)
    last_seen = row.cells()

    def complaint(at: Failure) -> str:
        if at.status == _NO_FRAMES:
            return "expected at least one frame in new_order"
        return f"there is no frame {at(last_seen)} among {at(data.shape[0])}"

    row.step(_check_numbers, numbers, data.shape[0], last_seen, fails=complaint)
    return last_seen


@operator
def element_extract(data: DataNode, /, *, element_map: Sequence[int]) -> DataNode | list[DataNode]:
    """An output for each frame that `element_map` numbers."""
    if not element_map:
        raise ValueError("expected at least one frame in element_map")
    outputs = Node(_extract, (data,), {"numbers": element_map}, len(element_map)).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


@by_row
def _extract(row: RowBuilder, data: Slot, *, numbers: Sequence[int]) -> list[Slot]:
    checked = [_checked(row, data, row.constant([one])) for one in numbers]
    shape = shape_of(data)[1:]
    offsets = [as_cell(row, product(row, [one, *shape, data.dtype.itemsize])) for one in checked]
    layout = "" if "*" in data.layout else data.layout[1:]
    return [row.view(data, offset, data.extents[1:], layout, data.shape[1:]) for offset in offsets]


@operator
def sequence_rearrange(data: DataNode, /, *, new_order: Wholes) -> DataNode:
    """A sequence of the frames that `new_order` numbers, which may repeat some and omit others."""
    return node(_rearrange, data, order=new_order)


@pool_kernel(start="i8", stop="i8", source=ADDRESS, target=ADDRESS, order=ADDRESS, frame_bytes="i8")
def _gather_frames(job: JobRecord, thread: Thread, variant: None) -> int:
    """Write the frames from `start` to `stop`. The int64 numbers in `order` must be in range."""
    source = pointer(job.source, np.uint8)
    target = pointer(job.target, np.uint8)
    for frame in range(job.start, job.stop):
        chosen = pointer(job.order, np.int64)[frame]
        copy(target + frame * job.frame_bytes, source + chosen * job.frame_bytes, job.frame_bytes)
    return 0


@by_row
def _rearrange(row: RowBuilder, data: Slot, *, order: Option) -> Slot:
    numbers = listed(row, "new_order", order, np.int64)
    _checked(row, data, numbers)
    count: Extent = len(numbers) if isinstance(numbers, Cells) else row.size(numbers)
    frame_shape = shape_of(data)[1:]
    output = new_sample(row, data.dtype, [count, *frame_shape], data.layout)
    frame_bytes = product(row, [*frame_shape, data.dtype.itemsize])
    row.run(
        row.job(_gather_frames, stop=count, frame_bytes=frame_bytes),
        reads={"source": data, "order": numbers},
        writes={"target": output},
        nanoseconds=0.05 * data.dtype.itemsize,
        grain=1,
    )
    return output
