"""Going through the frames of a sequence, or the planes of a channel-first image, in a row set-up.

A typical set-up, which also serves samples that have no frames::

    frames = Frames(row, [images], [gain])
    output = frames.stack(frames.item(images))
    with frames.each(output) as current:
        scale(row, current(images), current(output), number(row, "gain", current(gain)))
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    as_cell,
    in_shape,
    product,
    shape_of,
    unpacked,
)
from dalilite._engine.rows.options import UnknownLength
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Bytes, Out, row_step

FRAMES, FRAMES_AND_PLANES = "F", "FC"
"""The letters of the leading axes that an operator goes through."""


class _Axis(NamedTuple):
    """One axis of the loop: its letter, its extent if that is fixed, and the cell for that."""

    letter: str
    extent: int | None
    length: Cells


def with_default_layout(images: Slot, layouts: Sequence[str] = ("HW", "HWC", "FHWC")) -> Slot:
    """A sample that has no layout gets the first of `layouts` with its number of axes, if any."""
    fitting = (layout for layout in layouts if len(layout) == images.ndim)
    return images if images.layout else images.with_layout(next(fitting, ""))


def varies_by_frame(option: Option) -> bool:
    """Whether an option has an item for each frame, as from `fn.per_frame`."""
    return isinstance(option, Slot) and option.layout.startswith("F")


@row_step
def _find_item(index: int, lengths: Ints, own: Ints, item_bytes: int, offset: Out[Ints]) -> int:
    """Where a value's item for iteration `index` starts, or 1 + an axis on which it does not fit.

    `lengths` are those of the loop's axes. On each, the value's `own` is the same, or 1 to repeat.
    """
    stride = item_bytes
    for axis in range(len(lengths) - 1, -1, -1):
        if own[axis] == lengths[axis]:
            offset[0] += (index % lengths[axis]) * stride
        elif own[axis] != 1:
            return 1 + axis
        index //= lengths[axis]
        stride *= own[axis]
    return 0


@row_step
def _differs_from_first(items: Bytes, count: int) -> int:
    """Fail unless there is at least one of `count` items, and all are the same."""
    if count == 0:
        return 1
    item_bytes = len(items) // count
    for index in range(item_bytes, len(items)):
        if items[index] != items[index - item_bytes]:
            return 1
    return 0


class Frames:
    """The leading axes of an operator's samples, whose items it treats one at a time.

    Args:
        inputs: The first whose layout starts with any of `letters` has the axes.
        options: If the inputs have no frames but one of these does, they repeat for its frames.

    Attributes:
        letters: Those of the leading axes; empty if the samples are treated whole.
    """

    def __init__(
        self,
        row: RowBuilder,
        inputs: Sequence[Slot],
        options: Iterable[Option] = (),
        letters: str = FRAMES,
    ) -> None:
        self._row = row
        self._axes: list[_Axis] = []
        for sample in inputs:
            count = len(sample.layout) - len(sample.layout.lstrip(letters))
            self._axes = self._axes or [_axis_of(sample, axis) for axis in range(count)]
        sequence = next(filter(varies_by_frame, options), None)
        if sequence is not None and "F" not in (axis.letter for axis in self._axes):
            self._axes.append(_axis_of(sequence, 0))
        self.letters = "".join(axis.letter for axis in self._axes)

    @classmethod
    def if_varying(cls, row: RowBuilder, data: Slot, options: Iterable[Option]) -> "Frames":
        """For pointwise operators: a sequence stays whole unless an option varies by frame."""
        varying = list(filter(varies_by_frame, options))
        return cls(row, [data] if varying else [], varying)

    def _own_axes(self, sample: SampleSpec) -> list[int]:
        """The numbers of the loop's axes with which a sample starts."""
        found: list[int] = []
        for number, letter in enumerate(self.letters):
            if sample.layout[len(found) :].startswith(letter):
                found.append(number)
        return found

    def item(self, sample: SampleSpec) -> SampleSpec:
        """What is known of each of a sample's items."""
        if not (count := len(self._own_axes(sample))):
            return sample
        layout = "" if "*" in sample.layout else sample.layout[count:]
        return SampleSpec(sample.dtype, sample.extents[count:], layout, sample.shape[count:])

    def stack(self, item: SampleSpec, dtype: DTypeLike | None = None) -> Slot:
        """A new sample with an item for each iteration, by default of `item`'s type too."""
        if not self._axes:
            return self._row.like(item, dtype)
        return self._row.sample(
            item.dtype if dtype is None else dtype,
            (*(axis.extent for axis in self._axes), *item.extents),
            self.letters + (item.layout or "*" * item.ndim),
            self._row.joined([*(axis.length for axis in self._axes), item.shape]),
        )

    @contextmanager
    def each(self, output: Slot) -> Iterator[Callable[[Any], Any]]:
        """Emit the block for each item of `output`, which `stack` gave.

        The block gets a function that gives the current item of a sample or of an option. It passes
        on unchanged what has none of the leading axes.
        """
        if not self._axes:
            yield lambda value: value
            return
        row = self._row
        lengths = row.joined([axis.length for axis in self._axes])
        with row.repeated(as_cell(row, product(row, unpacked(lengths))), [output]) as index:
            yield lambda value: self._item_at(value, index, lengths)

    def _item_at(self, value: Any, index: Cells, lengths: Cells) -> Any:
        if not isinstance(value, Slot) or not (own_axes := self._own_axes(value)):
            return value
        row = self._row
        item = self.item(value)
        own = row.variable([1] * len(self._axes), lengths.dtype)
        for axis, number in enumerate(own_axes):
            row.assign(own[number], value.shape[axis])

        def complaint(at: Failure) -> str:
            axis = at.status - 1
            expected = f"1 value or {at(lengths[axis])} along {self.letters[axis]}"
            return f"expected {expected}, got {at(own[axis])}"

        offset = row.cells()
        item_bytes = product(row, [*shape_of(item), item.dtype.itemsize])
        row.step(_find_item, index, lengths, own, item_bytes, offset, fails=complaint)
        return row.view(value, offset, item.extents, item.layout, item.shape)


def _axis_of(sample: SampleSpec, axis: int) -> _Axis:
    return _Axis(sample.layout[axis], sample.extents[axis], sample.shape[axis])


def count_per_frame(name: str, option: Option) -> int:
    """How many values an option has for each frame, or else for a whole sample."""
    if not isinstance(option, Slot):
        return np.size(option)
    extents = option.extents[1:] if varies_by_frame(option) else option.extents
    if None in extents:
        raise UnknownLength(option, f"expected equally many values of {name} for every sample")
    return math.prod(extent or 0 for extent in extents)


def shared_by_frames(row: RowBuilder, name: str, option: Option) -> Option:
    """An option that decides the frames' shape, and so must be the same for all of them."""
    if not varies_by_frame(option):
        return option
    size = product(row, [*shape_of(option), option.dtype.itemsize])
    content = in_shape(row, option, [size], dtype=np.uint8)
    complaint = f"expected frames of one shape, and so the same {name} for all"
    row.step(_differs_from_first, content, option.shape[0], fails=lambda _: complaint)
    return row.view(option, row.constant(0), option.extents[1:], "", option.shape[1:])
