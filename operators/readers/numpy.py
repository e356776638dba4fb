"""`fn.readers.numpy`."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.demand import Demand
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext

from ..decoders.numpy import arrays_in
from ..tensor.slice import Slicing, sliced
from .io.file_list import HINTS, PathName, file_lister, matching_files
from .io.npy_regions import StoredArray, locate_arrays
from .io.reading import read_files
from .io.storage import Options

_Whole = Sequence[int] | DataNode | None
_Relative = Sequence[float] | DataNode | None


@operator(
    locating=["storage_options"],
    family="fn.readers",
    hints=[*HINTS, "cache_header_information", "register_buffers", "use_o_direct"],
)
def numpy(
    *,
    file_root: PathName | None = None,
    file_list: PathName | None = None,
    files: Sequence[PathName] | None = None,
    file_filter: str = "*.npy",
    roi_start: _Whole = None,
    rel_roi_start: _Relative = None,
    roi_end: _Whole = None,
    rel_roi_end: _Relative = None,
    roi_shape: _Whole = None,
    rel_roi_shape: _Relative = None,
    roi_axes: Sequence[int] = (),
    out_of_bounds_policy: Literal["error", "pad", "trim_to_shape"] = "error",
    fill_value: float = 0.0,
    storage_options: Options = None,
    sampling: Sampling,
) -> DataNode:
    """Read arrays of numbers from ``.npy`` files. Nothing is ever unpickled.

    The options from `roi_start` on choose a box, as those of `fn.slice` do without ``roi_``. Of
    a large local file, only that box is read. So it is if the arrays are only sliced, cropped or
    indexed, or asked for their shapes.

    Args:
        file_root: A folder or a URL, searched to any depth. With `file_list` or `files`, this is
            what their names are relative to.
        file_list: A text file with a name on each line, relative to the list by default.
        files: The names themselves.
        file_filter: The pattern for searching `file_root`.
        roi_axes: The axes that the box is given for; by default, all.
        storage_options: For URLs, fsspec's options.
    """
    search = matching_files(file_filter)
    listed = file_lister(file_root, file_list, files, None, storage_options, search, labelled=False)
    options = {"demand": Demand(StoredArray)}
    reader = Node(_read, (), options, 2, reader=(listed, sampling), is_auxiliary=True)
    arrays = Node(_arrays, tuple(reader.outputs()), options, branch=None).outputs()[0]
    box = roi_start, rel_roi_start, roi_end, rel_roi_end, roi_shape, rel_roi_shape
    if all(value is None for value in box):
        return arrays
    slicing = Slicing(*box, roi_axes or None).checked()
    cutting = {"slicing": slicing, "policy": out_of_bounds_policy, "fill": (fill_value,)}
    return Node(_cut, (arrays,), cutting, absorbs=(StoredArray,)).outputs()[0]


@by_row
def _cut(
    row: RowBuilder, arrays: Slot | StoredArray, *, slicing: Slicing, **options: Any
) -> Slot | Lazy:
    axes = tuple(range(arrays.ndim)) if slicing.axes is None else slicing.axes
    return sliced(row, arrays, slicing=slicing._replace(axes=axes), dtype=None, **options)


def _read(context: OpContext, *, demand: Demand) -> SetUp[tuple[Batch, Batch]]:
    """What `locate_arrays` gives; or else the arrays themselves, and places without a layout."""
    if demand.is_partial and (located := (yield from locate_arrays(context, context.state))):
        return located
    contents = yield from read_files(context, context.state, context.indices)
    nowhere = Batch.of(np.empty((len(context), 0), np.int64))
    return (yield from arrays_in(context, contents)), nowhere


@by_row
def _arrays(row: RowBuilder, arrays: Slot, place: Slot, *, demand: Demand) -> Slot | StoredArray:
    """`demand` is here for the plan to fill in."""
    return StoredArray(row, arrays, place) if place.layout else arrays
