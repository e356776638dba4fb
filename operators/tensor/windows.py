"""Windows of samples: where they lie, and copying or filling them."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np

from dalilite._engine.batches.enums import to_dali_type
from dalilite._engine.rows.builder import Lazy, RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, Extents, Job, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import Value, fragment
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.convert import nearest_half
from dalilite._jit.machine import pointer
from dalilite._jit.row_steps import Bytes, Doubles, Out, row_step

from .kernels import window
from .kernels.window import CONSTANT


class Box(NamedTuple):
    """A window of a sample, which may reach outside it.

    Attributes:
        anchor: Where it starts on each axis, as int64 cells.
        shape: Its length on each axis, likewise.
        extents: That shape, as far as it is constant.
        axes: Those on which it may differ from the whole sample.
    """

    anchor: Cells
    shape: Cells
    extents: Extents
    axes: frozenset[int]

    @classmethod
    def whole(cls, row: RowBuilder, sample: SampleSpec) -> Box:
        """All of a sample. Its cells must not be changed."""
        return cls(row.constant([0] * sample.ndim), sample.shape, sample.extents, frozenset())

    @classmethod
    def along(cls, row: RowBuilder, sample: SampleSpec, lengths: dict[int, int | None]) -> Box:
        """All of a sample, in new cells, which a step then narrows along the axes in `lengths`.

        `lengths` has the length that the step will give each such axis, or None if that varies.
        """
        extents = tuple(lengths.get(axis, extent) for axis, extent in enumerate(sample.extents))
        return cls(row.cells(sample.ndim), row.copy_of(sample.shape), extents, frozenset(lengths))

    def trimmed(self, row: RowBuilder, sample: SampleSpec) -> Box:
        """The part that lies inside the sample."""
        inside = Box.along(row, sample, dict.fromkeys(self.axes))
        row.step(_trim, self.anchor, self.shape, sample.shape, False, inside.anchor, inside.shape)
        return inside

    def obeying(self, row: RowBuilder, sample: SampleSpec, policy: str) -> Box:
        """The window after an out-of-bounds policy has refused or trimmed it."""

        def complaint(at: Failure) -> str:
            return (
                f"a window of shape {at(self.shape)} at {at(self.anchor)} is out of bounds for a "
                f"sample of shape {at(sample.shape)}"
            )

        if self.axes and policy == "error":
            unused = row.cells(sample.ndim), row.cells(sample.ndim)
            row.step(_trim, self.anchor, self.shape, sample.shape, True, *unused, fails=complaint)
        return self.trimmed(row, sample) if self.axes and policy == "trim_to_shape" else self

    def seen_from(self, row: RowBuilder, other: Box) -> Box:
        """The same window, counted from the corner of another."""
        anchor = row.cells(len(self.anchor))
        row.step(_subtract, self.anchor, other.anchor, anchor)
        return self._replace(anchor=anchor)


@row_step
def _trim(
    anchor: Ints,
    shape: Ints,
    extents: Ints,
    must_fit: bool,
    inside_anchor: Out[Ints],
    inside_shape: Out[Ints],
) -> int:
    for axis in range(len(extents)):
        start = min(max(anchor[axis], 0), extents[axis])
        stop = max(min(anchor[axis] + shape[axis], extents[axis]), start)
        if must_fit and (start != anchor[axis] or stop - start != shape[axis]):
            return 1
        inside_anchor[axis] = start
        inside_shape[axis] = stop - start
    return 0


@row_step
def _subtract(left: Ints, right: Ints, difference: Out[Ints]) -> int:
    for index in range(len(difference)):
        difference[index] = left[index] - right[index]
    return 0


class Windowed(Lazy):
    """A planned sample of which a window can be computed alone, which spares the work outside it.

    Attributes:
        window_axes: Those along which a window may be narrower than the sample.
    """

    window_axes: frozenset[int]

    @abstractmethod
    def cropped(self, row: RowBuilder, box: Box) -> Self:
        """The plan for a window that lies inside the sample, and may be empty."""


def narrowed(
    row: RowBuilder, data: Slot | Windowed, box: Box, policy: str
) -> tuple[Slot | Windowed, Box]:
    """Spare a planned sample what lies outside a window that obeys `policy`, if possible.

    Returns:
        The sample, and the window of it that remains to be taken.
    """
    if not isinstance(data, Windowed) or not box.axes or not box.axes <= data.window_axes:
        return data, box
    if policy in ("error", "trim_to_shape"):
        data = data.cropped(row, box)
        return data, Box.whole(row, data)
    if policy in ("pad", "constant"):
        inside = box.trimmed(row, data)
        return data.cropped(row, inside), box.seen_from(row, inside)
    return data, box  # The other policies read the sample away from the window too.


class Fill(NamedTuple):
    """One value, or one for each channel, of a sample's type; and the channels' axis, or -1."""

    values: Cells
    channel_axis: int = -1


_NOT_FINITE, _WRONG_COUNT = 1, 2
# The letters are NumPy's codes for those four types.
_FLOAT16, _FLOAT32, _FLOAT64, _BOOL = (int(to_dali_type(one)) for one in "efd?")


@fragment
def _half_bits(value: Value) -> Value:
    return nearest_half(value.astype(np.float32)).view(np.uint16)


@row_step
def _convert_fill(
    reals: Doubles,
    integers: Ints,
    channels: int,
    kind: int,
    lowest: int,
    highest: np.uint64,
    values: Out[Bytes],
) -> int:
    """Convert as DALI does: drop fractions, and wrap, so that -1 is an unsigned type's largest.

    Beyond 32 bits, DALI's result is undefined, and ours is the nearest value of the type.
    `integers` has the same values as `reals` with all of their bits, or is empty.
    """
    if len(reals) not in (1, channels):
        return _WRONG_COUNT
    itemsize = len(values) // len(reals)
    for index in range(len(reals)):
        real = reals[index]
        if kind == _FLOAT16:
            pointer(values, np.uint16)[index] = _half_bits(real)
        elif kind == _FLOAT32:
            pointer(values, np.float32)[index] = real
        elif kind == _FLOAT64:
            pointer(values, np.float64)[index] = real
        elif kind == _BOOL:
            values[index] = real != 0
        elif not np.isfinite(real):
            return _NOT_FINITE
        else:
            if abs(real) < 2.0**31:
                bits = np.int64(real)
            elif real >= highest:
                bits = np.int64(highest)
            elif real <= lowest:
                bits = np.int64(lowest)
            elif len(integers):
                bits = integers[index]
            else:
                bits = np.int64(np.uint64(real)) if real > 0 else np.int64(real)
            for byte in range(itemsize):  # All supported machines are little-endian.
                values[index * itemsize + byte] = (bits >> (8 * byte)) & 0xFF
    return 0


def fill_values(row: RowBuilder, name: str, option: Option, output: SampleSpec) -> Fill:
    """An option that has one value, or one for each channel of `output`; or none, for zero.

    Without a ``C`` in the layout, the channels are the last axis.
    """
    dtype, reals = output.dtype, numbers(row, name, option, dtype=np.float64)
    count = len(reals)
    # Compare the bits, so that -0.0 does not pass for zero.
    is_zero = count == 1 and reals.known is not None and not reals.known.view(np.int64).any()
    if is_zero or not count:
        return Fill(row.constant([0], dtype))
    axis = output.layout.find("C") % output.ndim if count > 1 and output.ndim else -1
    channels = output.shape[axis] if axis >= 0 else row.constant(1)
    is_exact = isinstance(option, Slot) and option.dtype.kind in "iu" and option.known is None
    integers = numbers(row, name, option, dtype=np.int64) if is_exact else row.constant([])
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int8)

    def complaint(at: Failure) -> str:
        if at.status == _NOT_FINITE:
            return f"expected a fill value that {dtype} can hold"
        return f"expected 1 fill value or {at(channels)}, one a channel, got {count}"

    values = row.cells(count, dtype)
    arguments = reals, integers, channels, to_dali_type(dtype), limits.min, limits.max
    row.step(_convert_fill, *arguments, values.as_bytes(), fails=complaint)
    return Fill(values, axis)


def filling_job(row: RowBuilder, output: SampleSpec, fill: Fill, **fields: Cells | int) -> Job:
    """A job of `window.copy_or_fill` for all of `output`. Without a source, it only fills."""
    return row.job(
        window.copy_or_fill,
        itemsize=output.dtype.itemsize,
        ndim=output.ndim,
        shape=output.shape,
        target_shape=output.shape,
        channel_axis=fill.channel_axis,
        **fields,
    )


def scratch_for(fill: Fill) -> int:
    """The bytes of scratch that `window.copy_or_fill` needs."""
    return window.scratch_bytes(len(fill.values.as_bytes()))


def filling(row: RowBuilder, output: Slot, fill: Fill) -> None:
    """Set all of a sample of at least one axis."""
    job = filling_job(row, output, fill)
    row.run(
        job,
        reads={"fill": fill.values},
        writes={"target": output},
        scratch=scratch_for(fill),
        nanoseconds=0.05,
    )


@row_step
def _require_edge(source_size: int, target_size: int) -> int:
    return int(source_size == 0 and target_size > 0)


def require_edge(row: RowBuilder, source: SampleSpec, target: SampleSpec) -> None:
    """Fail the rows whose target repeats the border of an empty source."""
    sizes = row.size(source), row.size(target)
    row.step(_require_edge, *sizes, fails=lambda _: "an empty sample has no edge to repeat")


def copy_window(
    row: RowBuilder,
    data: Slot,
    box: Box,
    *,
    flip: Cells | None = None,
    border: int = CONSTANT,
    fill: Option = (),
    layout: str | None = None,
    output: Slot | None = None,
) -> Slot:
    """Copy a window of a sample.

    Args:
        flip: For each axis, a bool that says whether to reverse the window.
        border: What lies outside the sample: one of `window.BORDERS`.
        fill: For `CONSTANT`, an option for `fill_values`.
        layout: The output's, if not the sample's.
        output: Where to copy to, if not to a new sample.
    """
    if not data.ndim:
        raise ValueError("expected samples with at least one axis, got scalars")
    output = output or row.sample(
        data.dtype, box.extents, data.layout if layout is None else layout, box.shape
    )
    if border != CONSTANT:
        require_edge(row, data, output)
    values = fill_values(row, "fill_values", fill, output)
    job = filling_job(
        row, output, values, source_shape=data.shape, anchor=box.anchor, border=border
    )
    if flip is not None:
        row.assign(job.field("flip"), flip.as_bytes())
    row.run(
        job,
        reads={"source": data, "fill": values.values},
        writes={"target": output},
        scratch=scratch_for(values),
        nanoseconds=0.05 * (1 + data.dtype.itemsize),
        is_cheap=output.storage.inline is not None,
    )
    return output
