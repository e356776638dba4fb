"""`fn.slice`, and what it shares with the operators that crop."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite.arguments import Option, exclusive, output_dtype, round_away
from dalilite.batch import Array, Batch, Samples
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.types import DALIDataType
from dalilite.work import Steps

from . import window
from .axes import ChosenAxes
from .cast import cast_batch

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
_BORDERS = {
    "edge": window.EDGE,
    "clamp": window.EDGE,
    "reflect": window.REFLECT,
    "reflect_1001": window.REFLECT,
    "reflect_101": window.REFLECT_101,
    "wrap": window.WRAP,
}


class Box(NamedTuple):
    """A window in each sample, with a column for each axis."""

    anchor: Array
    shape: Array

    def inside(self, extents: Array) -> Array:
        """Whether the window stays within the sample, on each axis."""
        inside: Array = (self.anchor >= 0) & (self.anchor + self.shape <= extents)
        return inside

    def trimmed(self, extents: Array) -> "Box":
        """The part that lies within the sample."""
        start = np.minimum(np.maximum(self.anchor, 0), extents)
        end = np.maximum(np.minimum(self.anchor + self.shape, extents), start)
        return Box(start, end - start)

    def obeying(self, stage: Stage, extents: Array, policy: Policy) -> "Box":
        """The window after an out-of-bounds policy has refused or trimmed it."""
        if policy == "error":
            stage.require(
                self.inside(extents),
                lambda row: (
                    f"a window of shape {self.shape[row].tolist()} at {self.anchor[row].tolist()} "
                    f"is out of bounds for a sample of shape {extents[row].tolist()}"
                ),
            )
        return self.trimmed(extents) if policy == "trim_to_shape" else self


class Slicing(NamedTuple):
    """The options that choose a slice. `anchor` and `extent` are the positional inputs."""

    anchor: Option
    extent: Option
    normalized_anchor: bool
    normalized_shape: bool
    start: Option
    rel_start: Option
    end: Option
    rel_end: Option
    shape: Option
    rel_shape: Option
    axes: Option
    axis_names: str | None

    def checked(self) -> "Slicing":
        """Raise if the options contradict each other."""
        if (self.anchor is None) != (self.extent is None):
            raise TypeError("expected both an anchor and a shape as inputs, or neither")
        exclusive(axes=self.axes, axis_names=self.axis_names)
        exclusive(**{"an anchor input": self.anchor}, start=self.start, rel_start=self.rel_start)
        ends = {name: getattr(self, name) for name in ("end", "rel_end", "shape", "rel_shape")}
        exclusive(**{"a shape input": self.extent}, **ends)
        return self

    def box(self, stage: Stage, data: Samples) -> Box:
        """The slice of each sample. Its start and its end are rounded, not its length."""
        named = "W" in data.layout and "H" in data.layout
        default = [data.layout.index("W"), data.layout.index("H")] if named else [1, 0]
        chosen = ChosenAxes(stage, data, self.axes, self.axis_names, default)
        extents = data.shapes

        def read(name: str, value: Option, relative: bool, whole: bool) -> Array:
            if not relative:
                return chosen.spread(name, value, extents * whole, extents, np.float64)
            return chosen.spread(name, value, whole, extents, np.float32) * extents

        start, end = np.zeros(extents.shape), extents
        if self.anchor is not None:
            relative = self.normalized_anchor and self.anchor.dtype.kind == "f"
            start = read("anchor", self.anchor, relative, False)
            relative = self.normalized_shape and self.extent.dtype.kind == "f"
            end = start + read("shape", self.extent, relative, True)
        for name in ("start", "rel_start", "end", "rel_end", "shape", "rel_shape"):
            if (value := getattr(self, name)) is not None:
                values = read(name, value, name.startswith("rel"), not name.endswith("start"))
                if name.endswith("start"):
                    start = values
                else:
                    end = values if name.endswith("end") else start + values
        stage.require(
            (start <= end) & (start > -(2.0**60)) & (end < 2.0**60),
            lambda row: (
                f"expected a start before the end, got {start[row].tolist()} and "
                f"{end[row].tolist()}"
            ),
        )
        anchor = round_away(start)
        return Box(anchor, round_away(end) - anchor)


@operator(hints=["image_type"])
def slice(
    data: DataNode,
    anchor: DataNode | None = None,
    extent: DataNode | None = None,
    /,
    *,
    start: Sequence[int] | DataNode | None = None,
    rel_start: Sequence[float] | DataNode | None = None,
    end: Sequence[int] | DataNode | None = None,
    rel_end: Sequence[float] | DataNode | None = None,
    shape: Sequence[int] | DataNode | None = None,
    rel_shape: Sequence[float] | DataNode | None = None,
    axes: Sequence[int] | DataNode | None = None,
    axis_names: str | None = None,
    normalized_anchor: bool = True,
    normalized_shape: bool = True,
    out_of_bounds_policy: Policy = "error",
    fill_values: Sequence[float] = (0.0,),
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Cut a box out of each sample, given by two inputs or by options.

    Args:
        data: Samples of any type.
        anchor: Where the box starts on each sliced axis.
        extent: Its length on each sliced axis.
        start: Where it starts, in elements.
        rel_start: The same, as a fraction of the sample.
        end: Where it ends, exclusive; by default, where the sample does.
        rel_end: The same, as a fraction of the sample.
        shape: Its length, in elements.
        rel_shape: The same, as a fraction of the sample.
        axes: The sliced axes. The default is W then H, or (1, 0) without those in the layout.
        axis_names: The same, as letters of the layout.
        normalized_anchor: Whether a float `anchor` is a fraction. Integers never are.
        normalized_shape: The same for `extent`.
        out_of_bounds_policy: What a box that leaves the sample gets: an error; `fill_values`
            (``"pad"``, ``"constant"``); trimming; the nearest element (``"edge"``, ``"clamp"``); a
            mirror image that repeats the edge (``"reflect"``, ``"reflect_1001"``) or does not
            (``"reflect_101"``); or the opposite side (``"wrap"``).
        fill_values: One value, or one for each channel.
        dtype: The output's type, if not the input's.
    """
    slicing = Slicing(
        *(anchor, extent, normalized_anchor, normalized_shape),
        *(start, rel_start, end, rel_end, shape, rel_shape, axes, axis_names),
    )
    return node(
        _set_up,
        data,
        slicing=slicing.checked(),
        policy=out_of_bounds_policy,
        fill=fill_values,
        dtype=dtype,
    )


def _set_up(
    stage: Stage,
    data: Batch,
    *,
    slicing: Slicing,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
) -> Steps[Batch]:
    box = slicing.box(stage, data).obeying(stage, data.shapes, policy)
    return (yield from cut(stage, data, box, policy, fill, dtype, data.layout))


def cut(
    stage: Stage,
    data: Batch,
    box: Box,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
    layout: str,
) -> Steps[Batch]:
    """Copy `box`, which obeys `policy` already, out of each sample, as `dtype`."""
    pads = policy in ("pad", "constant")
    if pads and output_dtype(dtype, data.dtype) != data.dtype:
        # The fill values are of the output's type, so convert what is kept, and then pad.
        kept = box.trimmed(data.shapes)
        data = yield from window.copy_window(stage, data, *kept)
        data = yield from cast_batch(stage, data, dtype=dtype)
        box = Box(box.anchor - kept.anchor, box.shape)
    border = _BORDERS.get(policy, window.CONSTANT)
    output = yield from window.copy_window(
        stage, data, *box, border=border, fill=fill if pads else (0,), layout=layout
    )
    return (yield from cast_batch(stage, output, dtype=dtype))
