"""`fn.slice`, and what it shares with the operators that crop."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, exclusive, output_dtype, reals, round_away
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.fusion import Staged
from dalilite._jit import inlined
from dalilite._jit.batch_helpers import DoubleTable, Flags, IntTable, batch_helper

from .axes import ChosenAxes
from .box import Box
from .cast import cast_batch
from .kernels import window
from .scaled import Scaled, unscaled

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


@batch_helper
def _place(
    axes: IntTable,
    starts: DoubleTable,
    ends: DoubleTable,
    relative_start: bool,
    relative_end: bool,
    end_is_length: bool,
    precise: bool,
    anchor: IntTable,
    shape: IntTable,
    valid: Flags,
) -> None:
    """Narrow a box of whole samples to the slices. `valid` tells which rows have one."""
    for row in range(len(axes)):
        valid[row] = True
        for index, axis in enumerate(axes[row]):
            if axis >= 0:
                start, end, extent = starts[row, index], ends[row, index], shape[row, axis]
                start = _scaled(start, extent, precise) if relative_start else start
                end = _scaled(end, extent, precise) if relative_end else end
                end += start if end_is_length else 0
                if not -(2.0**60) < start <= end < 2.0**60:
                    valid[row] = False
                    break
                anchor[row, axis] = round_away(start)
                shape[row, axis] = round_away(end) - anchor[row, axis]


class Slicing(NamedTuple):
    """The options that choose a slice. `anchor` and `extent` come as inputs.

    Args:
        start: Where the box starts, in elements.
        rel_start: The same, as a fraction of the sample.
        end: Where it ends, exclusive; by default, where the sample does.
        rel_end: The same, as a fraction of the sample.
        shape: Its length, in elements.
        rel_shape: The same, as a fraction of the sample.
        axes: The sliced axes. The default is W then H, or (1, 0) without those in the layout.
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

    def box(self, context: OpContext, data: BatchSpec) -> Box:
        """The slice of each sample. Its start and its end are rounded, not its length."""
        named = "W" in data.layout and "H" in data.layout
        default = [data.layout.index("W"), data.layout.index("H")] if named else [1, 0]
        chosen = ChosenAxes(context, data, self.axes, self.axis_names, default)
        start_name, start, relative_start = self._pick(
            "anchor", self.anchor, self.normalized_anchor, ("start", "rel_start"), 0
        )
        end_name, end, relative_end = self._pick(
            "shape", self.extent, self.normalized_shape, ("rel_end", "end", "shape", "rel_shape"), 1
        )
        starts = chosen.read(start_name, start, np.float64)
        ends = chosen.read(end_name, end, np.float64)
        box = Box.whole(data.shapes)
        is_length = end_name.endswith("shape")
        precise = self.anchor is not None or (start_name, end_name) == ("rel_start", "rel_shape")
        rules = relative_start, relative_end, is_length, precise
        valid = np.empty(len(context), np.bool_)
        _place(chosen.table, starts, ends, *rules, *box, valid)
        context.require(
            valid,
            lambda row: (
                f"expected the slice to end after it starts, got {start_name}="
                f"{starts[row].tolist()} and {end_name}={ends[row].tolist()}"
            ),
        )
        return box

    def _pick(
        self, label: str, given: Batch | None, normalized: bool, names: Sequence[str], default: int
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
        absorbs=(Scaled,),
        slicing=slicing._replace(anchor=anchor, extent=extent).checked(),
        policy=out_of_bounds_policy,
        fill=fill_values,
        dtype=dtype,
    )


def sliced(
    context: OpContext,
    data: Batch | Scaled,
    *,
    slicing: Slicing,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
) -> SetUp[Batch | Deferred]:
    box = slicing.box(context, data).obeying(context, data.shapes, policy)
    if dtype is None and data.ndim == 1 and box.inside(data.shapes):
        values, gain = unscaled(data)
        starts = values.addresses + box.anchor[:, 0] * values.dtype.itemsize
        view = Batch(box.shape, values.dtype, data.layout, starts, values.owner)
        return Scaled(context, view, gain) if isinstance(data, Scaled) else view
    if isinstance(data, Scaled):
        data = yield from data.compute()
    return (yield from cut(context, data, box, policy, fill, dtype, data.layout))


def cut(
    context: OpContext,
    data: Batch,
    box: Box,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
    layout: str,
) -> SetUp[Batch | Staged]:
    """Copy `box`, which obeys `policy` already, out of each sample, as `dtype`."""
    pads = policy in ("pad", "constant")
    converts = output_dtype(dtype, data.dtype) != data.dtype
    if pads and converts:
        # The fill values are of the output's type, so convert what is kept, and then pad.
        kept = box.trimmed(data.shapes)
        data = yield from window.copy_window(context, data, kept).compute()
        data = yield from cast_batch(context, data, dtype=dtype)
        box, converts = Box(box.anchor - kept.anchor, box.shape), False
    border = window.BORDERS.get(policy, window.CONSTANT)
    values = reals(context, "fill_values", fill, dtype=np.float64) if pads else None
    output = window.copy_window(context, data, box, border=border, fill=values, layout=layout)
    if not converts:
        return output
    return (yield from cast_batch(context, (yield from output.compute()), dtype=dtype))
