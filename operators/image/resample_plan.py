"""A planned resize, which later crops, flips and normalization can still join."""

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import INTERP_LINEAR, DALIDataType, DALIInterpType
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import coordinates, first_given, same_or_float
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import run_on
from dalilite._engine.stages.handover import Streamed
from dalilite._jit.batch_helpers import Flags, IntTable, RealTable, batch_helper

from ..tensor.box import Box
from .filters import AXIS, TABLES, width_of
from .lazy import LazyImages
from .resample_kernel import ResampleVariant, resample, scratch_bytes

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

    def filters(self, context: OpContext) -> tuple[Array, Array]:
        """Each sample's `DALIInterpType` for shrinking, and for enlarging."""
        given = (first_given(one, self.interp_type) for one in (self.min_filter, self.mag_filter))
        smaller, larger = (coordinates(context, "a filter", one, 1, np.int64) for one in given)
        return smaller, larger


_Axes = Annotated[Array, AXIS, 2]


@batch_helper
def _describe(
    axes: _Axes,
    extents: IntTable,
    sizes: IntTable,
    start: RealTable,
    end: RealTable,
    smaller: IntTable,
    larger: IntTable,
    tables: IntTable,
    widens: bool,
    valid: Flags,
) -> None:
    """Fill in `valid` and the last of the axes, and let the other axes pass."""
    unused = 3 - sizes.shape[1]
    for row in range(len(axes)):
        valid[row] = True
        is_empty, has_output = False, True
        for place in range(3):
            axis, at = axes[row, place], place - unused
            axis.size = axis.held = axis.step = 1
            if at >= 0:
                size, span = sizes[row, at], end[row, at] - start[row, at]
                kind = smaller[row, 0] if abs(span) > size else larger[row, 0]
                reach = max(abs(start[row, at]), abs(end[row, at]), size)
                if not (reach <= MAX_REGION and 0 <= kind < len(tables)):
                    valid[row] = False
                    break
                axis.size, axis.held, axis.origin = size, extents[row, at], start[row, at]
                axis.scale = span / np.float32(max(size, 1))
                axis.table[0], axis.table[1] = tables[kind, 0], tables[kind, 1]
                axis.width = width_of(kind, max(abs(axis.scale), 1) if widens else 1)
                is_empty, has_output = is_empty or not axis.held, has_output and size > 0
        if is_empty and has_output:
            valid[row] = False


@batch_helper
def _narrow(axes: _Axes, first_axis: int, anchor: IntTable, shape: IntTable) -> None:
    """Hold only the source pixels that any tap can reach, with a margin for rounding."""
    for row in range(len(axes)):
        for at in range(axes.shape[1]):
            axis = axes[row, at]
            last = axis.first + axis.step * (axis.size - 1)
            near, far = (
                axis.origin + (axis.first + 0.5) * axis.scale,
                axis.origin + (last + 0.5) * axis.scale,
            )
            # The nearest filter adds up float32 steps, each of which can be off by half a unit.
            drift = max(abs(near), abs(far)) * (max(axis.first, last) + 4) * 2.0**-23
            reach = axis.width / 2 + 2 + drift
            axis.held_from = int(min(max(min(near, far) - reach, 0), axis.held - 1))
            stop = int(min(max(max(near, far) + reach, axis.held_from + 1), axis.held))
            axis.held = shape[row, first_axis + at] = stop - axis.held_from
            anchor[row, first_axis + at] = axis.held_from


@batch_helper
def _crop(axes: _Axes, anchor: IntTable, shape: IntTable) -> None:
    for row in range(len(axes)):
        for at in range(axes.shape[1]):
            axes[row, at].first += axes[row, at].step * anchor[row, at]
            axes[row, at].size = shape[row, at]


@batch_helper
def _flip(axes: _Axes, reverse: Annotated[Array, np.bool_, 2]) -> None:
    for row in range(len(axes)):
        for at in range(axes.shape[1]):
            if reverse[row, at]:
                axis = axes[row, at]
                axis.first, axis.step = axis.first + axis.step * (axis.size - 1), -axis.step


def spatial_axes(layout: str) -> list[int]:
    """The axes that are resized. In every image layout they are neighbours, in this order."""
    return [layout.index(letter) for letter in "DHW" if letter in layout]


class Resampling(LazyImages):
    """Samples that are `source` resampled along `axes`: an `AXIS` for depth, height and width."""

    def __init__(
        self,
        context: OpContext,
        source: Batch | Streamed,
        axes: Array,
        dtype: np.dtype,
        layout: str,
    ) -> None:
        self._spatial = spatial = spatial_axes(layout)
        self._context, self._source, self._axes = context, source, axes
        shapes = source.shapes.copy()
        shapes[:, spatial] = axes["size"][:, -len(spatial) :]
        super().__init__(shapes, dtype, layout)

    @classmethod
    def plan(
        cls,
        context: OpContext,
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
        (start, end), extents = region, source.shapes[:, spatial_axes(layout)]
        axes, filters = np.zeros((len(context), 3), AXIS), filtering.filters(context)
        valid = np.empty(len(context), np.bool_)
        _describe(axes, extents, sizes, start, end, *filters, TABLES, filtering.antialias, valid)
        context.require(
            valid,
            lambda row: (
                "expected a filter such as types.INTERP_LINEAR, coordinates of at most 2**24 and "
                f"no empty image; got filters {[int(one[row, 0]) for one in filters]}, and a "
                f"region from {start[row].tolist()} to {end[row].tolist()} of shape "
                f"{source.shapes[row].tolist()} for size {sizes[row].tolist()}"
            ),
        )
        return cls(context, source, axes, dtype, layout)

    def _changed(self, change: Callable[..., None], *columns: Array) -> Self:
        axes, spatial = self._axes.copy(), slice(self._spatial[0], self._spatial[-1] + 1)
        change(axes[:, -len(self._spatial) :], *(one[:, spatial] for one in columns))
        return type(self)(self._context, self._source, axes, self.dtype, self.layout)

    def cropped(self, box: Box) -> Self:
        return self._changed(_crop, *box)

    def flipped(self, reverse: Array) -> Self:
        """The plan with some spatial axes reversed; `reverse` has a column for every axis."""
        return self._changed(_flip, reverse)

    def compute(self) -> SetUp[Batch]:
        output = self._context.allocate(self.shapes, self.dtype, self.layout)
        yield from self.into(output, None)
        return output

    def into(self, output: Batch, normalization: Normalization | None) -> SetUp[None]:
        """Write the result. With `normalization`, HWC images may change type, and become CHW."""
        source, axes, spatial = self._source, self._axes, self._spatial
        if isinstance(source, LazyImages) and self.sizes.all():
            box, axes = Box.whole(source.shapes), axes.copy()
            _narrow(axes[:, -len(spatial) :], spatial[0], *box)
            source = source.cropped(box)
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
        variant = ResampleVariant(source.dtype, self.dtype, output.dtype, normalization is not None)
        scratch = scratch_bytes(axes, jobs["padded"])
        call = KernelCall(resample, jobs, variant, scratch, holds=(source, output, axes))
        cost = source.sizes + output.sizes
        yield from run_on(source, call, cost=cost, nanoseconds=0.25 * (source.total + output.total))
