"""A planned resize, which later crops, flips and normalization can still join."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dalilite.arguments import coordinates, same_or_float
from dalilite.batch import Array, Batch
from dalilite.fusion import Streamed, run_on
from dalilite.graph import DataNode
from dalilite.memory import row_addresses
from dalilite.stage import Stage
from dalilite.types import INTERP_GAUSSIAN, INTERP_LINEAR, DALIDataType, DALIInterpType
from dalilite.work import Call, Steps

from ..tensor.box import Box
from .filters import AXIS, TABLES, widths
from .lazy import LazyImages
from .resample import ResampleForm, resample, scratch_bytes

HINTS = ("minibatch_size", "temp_buffer_hint")
MAX_REGION = 1 << 24
"""Source coordinates are float32, which counts whole pixels only this far."""

_BEYOND_CACHES = 4 << 20
"""A batch of more floats would leave the CPU's caches before it is read anyway."""
_TYPES = [np.dtype(name) for name in ("uint8", "int16", "uint16", "float32")]


class Normalization(NamedTuple):
    """``(x - mean) * scale + shift``.

    Attributes:
        factors: Mean and scale, as (sample, 2, channel).
        fill: A value for each of `MAX_CHANNELS` channels, for those that the input lacks.
    """

    factors: Array
    shift: float
    fill: tuple[float, ...]


class Filtering(NamedTuple):
    """The options that choose a filter and the output's type.

    Args:
        interp_type: The filter.
        min_filter: The filter for shrinking, if another.
        mag_filter: The filter for enlarging, if another.
        antialias: Whether filters widen when shrinking.
        dtype: FLOAT, or by default the input's type.
    """

    interp_type: DALIInterpType | DataNode = INTERP_LINEAR
    min_filter: DALIInterpType | DataNode | None = None
    mag_filter: DALIInterpType | DataNode | None = None
    antialias: bool = True
    dtype: DALIDataType | None = None

    def choose(self, stage: Stage, shrinking: Array) -> Array:
        """The `DALIInterpType` for each sample and axis."""
        smaller, larger = (
            coordinates(stage, "a filter", self.interp_type if one is None else one, 1, np.int64)
            for one in (self.min_filter, self.mag_filter)
        )
        chosen = np.where(shrinking, smaller, larger)
        stage.require(
            (chosen >= 0) & (chosen <= INTERP_GAUSSIAN),
            lambda row: f"expected a filter such as types.INTERP_LINEAR, got {chosen[row].max()}",
        )
        return chosen


def spatial_axes(layout: str) -> list[int]:
    """The axes that are resized. In every image layout they are neighbours, in this order."""
    return [layout.index(letter) for letter in "DHW" if letter in layout]


class Resampling(LazyImages):
    """Samples that are `source` resampled along `axes`: an `AXIS` for depth, height and width."""

    def __init__(
        self, stage: Stage, source: Batch | Streamed, axes: Array, dtype: np.dtype, layout: str
    ) -> None:
        self._spatial = spatial = spatial_axes(layout)
        self._stage, self._source, self._axes = stage, source, axes
        shapes = source.shapes.copy()
        shapes[:, spatial] = axes["size"][:, -len(spatial) :]
        super().__init__(shapes, dtype, layout)

    @classmethod
    def plan(
        cls,
        stage: Stage,
        source: Batch | Streamed,
        layout: str,
        region: Sequence[Array],
        sizes: Array,
        filtering: Filtering,
    ) -> Self:
        """Map the float32 `region`, a start and an end on each spatial axis, onto `sizes`."""
        dtype = same_or_float(filtering.dtype, source.dtype)
        if source.dtype not in _TYPES:
            raise TypeError(f"expected uint8, int16, uint16 or float32 images, got {source.dtype}")
        start, end = region
        extents = source.shapes[:, spatial_axes(layout)]
        stage.require(
            (extents > 0).all(axis=1) | (sizes == 0).any(axis=1),
            lambda row: f"cannot resize an empty image, of shape {source.shapes[row].tolist()}",
        )
        stage.require(
            np.maximum(np.maximum(abs(start), abs(end)), sizes) <= MAX_REGION,
            lambda row: (
                f"expected coordinates of at most 2**24, got a region from {start[row].tolist()} "
                f"to {end[row].tolist()} and size {sizes[row].tolist()}"
            ),
        )
        scale = (end - start) / np.maximum(sizes, 1).astype(np.float32)
        filters = filtering.choose(stage, abs(end - start) > sizes)
        widening = np.maximum(abs(scale), 1) if filtering.antialias else 1

        axes = np.zeros((len(stage), 3), AXIS)
        axes["size"] = axes["held"] = axes["step"] = 1
        used = axes[:, -sizes.shape[1] :]
        used["size"], used["held"], used["origin"], used["scale"] = sizes, extents, start, scale
        used["table"], used["width"] = TABLES[filters], widths(filters, widening)
        return cls(stage, source, axes, dtype, layout)

    def _changed(self, **fields: Array) -> Self:
        axes = self._axes.copy()
        for name, values in fields.items():
            axes[name][:, -len(self._spatial) :] = values
        return type(self)(self._stage, self._source, axes, self.dtype, self.layout)

    def _field(self, name: str) -> Array:
        return self._axes[name][:, -len(self._spatial) :]

    def cropped(self, box: Box) -> Self:
        first = self._field("first") + self._field("step") * box.anchor[:, self._spatial]
        return self._changed(first=first, size=box.shape[:, self._spatial])

    def flipped(self, reverse: Array) -> Self:
        """The plan with some spatial axes reversed; `reverse` has a column for every axis."""
        turn = self._field("step") * reverse[:, self._spatial]
        first = self._field("first") + turn * (self._field("size") - 1)
        return self._changed(first=first, step=self._field("step") - 2 * turn)

    def _needed(self) -> Box:
        """The source pixels that any tap can reach, with a margin for rounding."""
        first, scale, extents = self._field("first"), self._field("scale"), self._field("held")
        ends = np.array([first, first + self._field("step") * (self._field("size") - 1)])
        centres = self._field("origin") + (ends + 0.5) * scale
        # The nearest filter adds up float32 steps, each of which can be off by half a unit.
        reach = self._field("width") / 2 + 2 + abs(centres).max(0) * (ends.max(0) + 4) * 2.0**-23
        start = np.minimum(np.maximum(centres.min(0) - reach, 0), extents - 1).astype(np.int64)
        stop = np.minimum(np.maximum(centres.max(0) + reach, start + 1), extents).astype(np.int64)
        box = Box.whole(self._source.shapes)
        box.anchor[:, self._spatial], box.shape[:, self._spatial] = start, stop - start
        return box

    def compute(self) -> Steps[Batch]:
        output = self._stage.allocate(self.shapes, self.dtype, self.layout)
        yield from self.into(output, None)
        return output

    def into(self, output: Batch, normalization: Normalization | None) -> Steps[None]:
        """Write the result. With `normalization`, HWC images may change type, and become CHW."""
        source, axes, spatial = self._source, self._axes, self._spatial
        if isinstance(source, LazyImages) and self.sizes.all():
            box = self._needed()
            source = source.cropped(box)
            axes = self._changed(held_from=box.anchor[:, spatial], held=box.shape[:, spatial])._axes
        channels = self.shapes[:, spatial[-1] + 1 :].prod(axis=1)
        jobs = resample.jobs(
            len(self),
            source=source.addresses,
            target=output.addresses,
            axes=row_addresses(axes),
            frames=self.shapes[:, : spatial[0]].prod(axis=1),
            channels=channels,
            padded=channels,
            streams=output.dtype == np.float32 and output.total > _BEYOND_CACHES,
        )
        if normalization is not None:
            mean, scale = normalization.factors.swapaxes(0, 1)
            jobs["mean"][:, : mean.shape[1]], jobs["scale"][:, : mean.shape[1]] = mean, scale
            jobs["shift"] = normalization.shift
            jobs["fill"] = normalization.fill or 0
            jobs["padded"] = output.shapes[:, output.layout.index("C")]
            if output.layout == "CHW":
                jobs["plane"] = output.shapes[:, 1] * output.shapes[:, 2]
        form = ResampleForm(source.dtype, self.dtype, output.dtype, normalization is not None)
        call = Call(resample, jobs, form, scratch_bytes(axes, jobs["padded"]))
        cost = source.sizes + output.sizes
        yield from run_on(source, call, cost=cost, nanoseconds=0.25 * (source.total + output.total))
