"""`fn.slice`, and what it shares with the operators that crop."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.values import SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, exclusive, output_dtype, round_away
from dalilite._jit import inlined
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Doubles, Out, row_step

from ..expressions.elementwise import cast_slot
from .chosen_axes import ChosenAxes
from .kernels import window
from .windows import Box, Windowed, copy_window, narrowed

Policy = Literal[
    "error",
    "pad",
    "constant",
    "trim_to_shape",
    "edge",
    "clamp",
    "reflect",
    "reflect_1001",
    "reflect_101",
    "wrap",
]


@inlined
def _scaled(fraction: float, extent: int, precise: bool) -> float:
    # DALI's fractions are float32, and so are some of their products. That decides near ties.
    product = np.float32(fraction) * np.float64(extent)
    return product if precise else np.float64(np.float32(product))


@row_step
def _place(
    axes: Ints,
    starts: Doubles,
    ends: Doubles,
    relative_start: bool,
    relative_end: bool,
    end_is_length: bool,
    precise: bool,
    anchor: Out[Ints],
    shape: Out[Ints],
) -> int:
    """Narrow a box of the whole sample to the slice.

    An axis of -1 is passed over. An infinite end, from an empty list, is the sample's end.
    """
    for index in range(len(axes)):
        axis = axes[index]
        if axis < 0:
            continue
        start = _scaled(starts[index], shape[axis], precise) if relative_start else starts[index]
        end = _scaled(ends[index], shape[axis], precise) if relative_end else ends[index]
        if ends[index] == np.inf:
            end = shape[axis]
        elif end_is_length:
            end += start
        if not -(2.0**60) < start <= end < 2.0**60:
            return 1
        anchor[axis] = round_away(start)
        shape[axis] = round_away(end) - anchor[axis]
    return 0


class Slicing(NamedTuple):
    """The options that choose a slice. `anchor` and `extent` come as inputs.

    Args:
        start: Where the box starts, in elements.
        rel_start: The same, as a fraction of the sample.
        end: Where it ends, exclusive; by default, where the sample does.
        rel_end: The same, as a fraction of the sample.
        shape: Its length, in elements.
        rel_shape: The same, as a fraction of the sample.
        axes: The sliced axes. The default is W then H, or (1, 0) without those in the layout. An
            empty list stands for all axes.
        axis_names: The same, as letters of the layout.
        normalized_anchor: Whether a float `anchor` is a fraction. Integers never are.
        normalized_shape: The same for `extent`.
    """

    start: Sequence[int] | DataNode | None = None
    rel_start: Sequence[float] | DataNode | None = None
    end: Sequence[int] | DataNode | None = None
    rel_end: Sequence[float] | DataNode | None = None
    shape: Sequence[int] | DataNode | None = None
    rel_shape: Sequence[float] | DataNode | None = None
    axes: Sequence[int] | DataNode | None = None
    axis_names: str | None = None
    normalized_anchor: bool = True
    normalized_shape: bool = True
    anchor: Option = None
    extent: Option = None

    def checked(self) -> "Slicing":
        """Raise if the options contradict each other."""
        if (self.anchor is None) != (self.extent is None):
            raise TypeError("expected both an anchor and a shape as inputs, or neither")
        exclusive(axes=self.axes, axis_names=self.axis_names)
        exclusive(**{"an anchor input": self.anchor}, start=self.start, rel_start=self.rel_start)
        ends = {name: getattr(self, name) for name in ("end", "rel_end", "shape", "rel_shape")}
        exclusive(**{"a shape input": self.extent}, **ends)
        return self

    def box(self, row: RowBuilder, data: SampleSpec) -> Box:
        """The slice of a sample. Its start and its end are rounded, not its length."""
        named = "W" in data.layout and "H" in data.layout
        default = [data.layout.index("W"), data.layout.index("H")] if named else [1, 0]
        chosen = ChosenAxes(row, data, self.axes, self.axis_names, default)
        start_name, start, relative_start = self._pick(
            "anchor", self.anchor, self.normalized_anchor, ("start", "rel_start"), 0
        )
        end_name, end, relative_end = self._pick(
            "shape", self.extent, self.normalized_shape, ("rel_end", "end", "shape", "rel_shape"), 1
        )
        starts = chosen.read(start_name, start, if_empty=0)
        ends = chosen.read(end_name, end, if_empty=np.inf)
        box = Box.along(row, data, dict.fromkeys(chosen.possible))
        is_length = end_name.endswith("shape")
        # Whether a fraction times an extent stays float64, and is not rounded to float32.
        precise = self.anchor is not None or (start_name, end_name) == ("rel_start", "rel_shape")
        rules = relative_start, relative_end, is_length, precise

        def complaint(at: Failure) -> str:
            given = f"{start_name}={at(starts)} and {end_name}={at(ends)}"
            return f"expected the slice to end after it starts, got {given}"

        row.step(_place, chosen.table, starts, ends, *rules, box.anchor, box.shape, fails=complaint)
        return box

    def _pick(
        self, label: str, given: Slot | None, normalized: bool, names: Sequence[str], default: int
    ) -> tuple[str, Option, bool]:
        """Which input or option was given for one side, its value, and if it is a fraction."""
        if given is not None:
            return label, given, normalized and given.dtype.kind == "f"
        for name in names:
            if (value := getattr(self, name)) is not None:
                return name, value, name.startswith("rel")
        return names[0], default, True


@operator(hints=["image_type"])
def slice(
    data: DataNode,
    anchor: DataNode | None = None,
    extent: DataNode | None = None,
    /,
    *,
    slicing: Slicing,
    out_of_bounds_policy: Policy = "error",
    fill_values: Sequence[float] = (0.0,),
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Cut a box out of each sample, given by two inputs or by options.

    Args:
        data: Samples of any type.
        anchor: Where the box starts on each sliced axis.
        extent: Its length on each sliced axis.
        out_of_bounds_policy: What a box that leaves the sample gets: an error; `fill_values`
            (``"pad"``, ``"constant"``); trimming; the nearest element (``"edge"``, ``"clamp"``); a
            mirror image that repeats the edge (``"reflect"``, ``"reflect_1001"``) or does not
            (``"reflect_101"``); or the opposite side (``"wrap"``).
        fill_values: One value, or one for each channel.
        dtype: The output's type, if not the input's.
    """
    return node(
        sliced,
        data,
        absorbs=(Windowed,),
        slicing=slicing._replace(anchor=anchor, extent=extent).checked(),
        policy=out_of_bounds_policy,
        fill=fill_values,
        dtype=dtype,
    )


@by_row
def sliced(
    row: RowBuilder,
    data: Slot | Windowed,
    *,
    slicing: Slicing,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
) -> Slot | Lazy:
    """The row set-up of `slice`."""
    box = slicing.box(row, data).obeying(row, data, policy)
    return cut(row, data, box, policy, fill, dtype, data.layout)


@row_step
def _offset_of(first: int, shape: Ints, itemsize: int, offset: Out[Ints]) -> int:
    offset[0] = first * itemsize
    for axis in range(1, len(shape)):
        offset[0] *= shape[axis]
    return 0


def cut(
    row: RowBuilder,
    data: Slot | Windowed,
    box: Box,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
    layout: str,
) -> Slot | Lazy:
    """Take `box`, which obeys `policy` already, out of a sample, as `dtype`."""
    target = output_dtype(dtype, data.dtype)
    data, box = narrowed(row, data, box, policy)
    if (
        not box.axes
        and isinstance(data, Windowed)
        and (target, layout) == (data.dtype, data.layout)
    ):
        return data
    sample = row.computed(data)
    if box.axes <= {0} and sample.ndim and policy in ("error", "trim_to_shape"):
        # The window is one run of elements.
        row.step(
            _offset_of, box.anchor[0], sample.shape, sample.dtype.itemsize, offset := row.cells()
        )
        return cast_slot(row, row.view(sample, offset, box.extents, layout, box.shape), target)
    pads = policy in ("pad", "constant")
    if pads and target != sample.dtype:
        # The fill values are of the output's type, so convert what is kept, and then pad.
        inside = box.trimmed(row, sample)
        sample = row.computed(cast_slot(row, copy_window(row, sample, inside), target))
        box = box.seen_from(row, inside)
    border = window.BORDERS.get(policy, window.CONSTANT)
    output = copy_window(row, sample, box, border=border, fill=fill if pads else (), layout=layout)
    return cast_slot(row, output, target)
