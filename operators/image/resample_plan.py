"""A planned resize, which later crops, flips and normalization can still join."""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import INTERP_LINEAR, DALIDataType, DALIInterpType
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Job, Slot
from dalilite._engine.stages.arguments import exclusive, first_given, same_or_float
from dalilite._jit import Record, inlined
from dalilite._jit.batch_helpers import Flags, Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..tensor.frame_stream import FrameStream, frame_of
from ..tensor.windows import Box, Windowed
from . import pillow_kernel, two_tap_kernel
from .filters import AXIS, FILTER_COUNT, TABLES, width_of
from .pillow_weights import (
    DIAMETERS,
    PILLOW_VERSION,
    TORCH_FILTERS,
    TORCH_VERSION,
    height_goes_first,
)
from .resample_kernel import ResampleVariant, resample, scratch_bytes

HINTS = ("minibatch_size", "temp_buffer_hint")
MAX_REGION = 1 << 24
"""Source coordinates are float32, which counts whole pixels only this far."""

_BAD_REGION, _OUTSIDE_IMAGE = 1, 2
_TYPES = [np.dtype(name) for name in ("uint8", "int16", "uint16", "float32")]
_Axes = Annotated[Array, AXIS, 1]
"""Three `AXIS` records: depth, height and width. Images use the last two."""


class Region(NamedTuple):
    """What a resize shows of its source, and at which size: cells for each spatial axis.

    Attributes:
        start: In source pixels, as float32.
        end: Likewise. Before the start, it flips the axis.
        sizes: The output's extents, as int64.
    """

    start: Cells
    end: Cells
    sizes: Cells


class Normalization(NamedTuple):
    """``(x - mean) * scale + shift``, with float32 cells of a mean and a scale for each channel.

    Attributes:
        fill: For channels that the input lacks, a value for each channel of the output.
    """

    mean: Cells
    scale: Cells
    shift: float
    fill: Cells


class Filtering(NamedTuple):
    """The options that choose a filter and the output's type.

    Args:
        interp_type: The filter.
        min_filter: The filter for shrinking, if another.
        mag_filter: The filter for enlarging, if another.
        antialias: Whether filters widen when shrinking.
        dtype: FLOAT, or by default the input's type.
        pillow_filter: In place of all those filters, one of `PIL.Image.Resampling`, from NEAREST to
            HAMMING. A uint8 image then gets the very bytes of Pillow's ``resize``, with the region
            as its ``box``. Rounding the size does not adjust that region.
        torch_filter: Likewise, a mode of PyTorch's ``interpolate``, with its antialiasing. The
            nearest neighbours are the same, and other values are within two levels.
    """

    interp_type: DALIInterpType | DataNode = INTERP_LINEAR
    min_filter: DALIInterpType | DataNode | None = None
    mag_filter: DALIInterpType | DataNode | None = None
    antialias: bool = True
    dtype: DALIDataType | None = None
    pillow_filter: int | DataNode | None = None
    torch_filter: Literal["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"] | None = (
        None
    )

    @property
    def as_pillow(self) -> bool:
        """Whether it takes the kernel for Pillow's and PyTorch's filters."""
        return self.pillow_filter is not None or self.torch_filter is not None

    def filters(self, row: RowBuilder) -> tuple[Cells, Cells]:
        """The number of the filter for shrinking, and of that for enlarging."""
        exclusive(pillow_filter=self.pillow_filter, torch_filter=self.torch_filter)
        if self.as_pillow:
            # The first four fields are the options of DALI's filters.
            if self[:4] != Filtering()[:4]:
                name = "torch_filter" if self.torch_filter else "pillow_filter"
                raise ValueError(
                    f"{name} excludes interp_type, min_filter, mag_filter and antialias"
                )
            kind = TORCH_FILTERS[self.torch_filter] if self.torch_filter else self.pillow_filter
            return (number(row, "pillow_filter", kind, np.int64, bounded=True),) * 2
        given = (first_given(one, self.interp_type) for one in (self.min_filter, self.mag_filter))
        smaller, larger = (number(row, "a filter", one, np.int64, bounded=True) for one in given)
        return smaller, larger


@row_step
def _describe_axes(
    extents: Ints,
    start: Reals,
    end: Reals,
    sizes: Ints,
    shrinking_filter: int,
    enlarging_filter: int,
    filter_count: int,
    tables: Ints,
    widens: bool,
    as_pillow: bool,
    pillow_version: Ints,
    axes: Out[_Axes],
) -> int:
    """Map the region onto the output. The depth of an image is one pixel, which passes as it is."""
    unused = 3 - len(sizes)
    is_source_empty = False
    is_output_empty = False
    for place in range(3):
        axis = axes[place]
        axis.size = axis.held = axis.step = 1
        # `place` counts depth, height and width. `at` counts the spatial axes that the sample has.
        at = place - unused
        if at < 0:
            continue
        size = sizes[at]
        span = end[at] - start[at]
        kind = shrinking_filter if abs(span) > size else enlarging_filter
        if not (max(abs(start[at]), abs(end[at]), size) <= MAX_REGION and 0 <= kind < filter_count):
            return _BAD_REGION
        axis.size = axis.resized = size
        axis.held = extents[at]
        axis.origin = start[at]
        axis.end = end[at]
        axis.scale = span / np.float32(max(size, 1))
        widening = max(abs(axis.scale), 1) if widens else 1
        if not as_pillow:
            axis.table = tables[2 * kind]
            axis.table_length = tables[2 * kind + 1]
            axis.width = width_of(kind, widening)
        elif 0 <= start[at] <= end[at] <= extents[at]:
            axis.filter = kind
            axis.width = DIAMETERS[kind] * widening
        else:
            return _OUTSIDE_IMAGE
        is_source_empty |= axis.held == 0
        is_output_empty |= size <= 0
    axes[1].goes_first = height_goes_first(axes[1], axes[2], pillow_version)
    return _BAD_REGION if is_source_empty and not is_output_empty else 0


@row_step
def _crop_and_flip(anchor: Ints, shape: Ints, reverse: Flags, axes: Out[_Axes]) -> int:
    for at in range(len(axes)):
        axis = axes[at]
        axis.first += axis.step * anchor[at]
        axis.size = shape[at]
        if reverse[at]:
            axis.first += axis.step * (axis.size - 1)
            axis.step = -axis.step
    return 0


@inlined
def _hold_only_reach(axis: Record) -> None:
    """Hold only the source pixels that any tap can reach, with a margin for rounding."""
    last = axis.first + axis.step * (axis.size - 1)
    # The centres of the first output and of the last, in source pixels.
    near = axis.origin + (axis.first + 0.5) * axis.scale
    far = axis.origin + (last + 0.5) * axis.scale
    # The nearest filter adds up float32 steps, each of which can be off by half a unit.
    drift = max(abs(near), abs(far)) * (max(axis.first, last) + 4) * 2.0**-23
    reach = axis.width / 2 + 2 + drift
    axis.held_from = int(min(max(min(near, far) - reach, 0), axis.held - 1))
    stop = int(min(max(max(near, far) + reach, axis.held_from + 1), axis.held))
    axis.held = stop - axis.held_from


@row_step
def _fill_job(
    shape: Ints,
    first_spatial: int,
    narrows: bool,
    padded_channels: int,
    frames_in_plane: int,
    as_pillow: bool,
    has_two_taps: bool,
    axes: Out[_Axes],
    source_anchor: Out[Ints],
    source_shape: Out[Ints],
    job: Out[Annotated[Record, resample.fields, 0]],
    scratch: Out[Ints],
) -> int:
    """Describe an output of `shape`; and with `narrows`, the window of the source that it needs.

    `frames_in_plane` is how many images of one channel lie together, or 0 if channels interleave.
    """
    spatial_count = len(source_anchor)
    job.frames = job.channels = 1
    is_empty = False
    for axis in range(len(shape)):
        is_empty |= shape[axis] == 0
        if axis < first_spatial:
            job.frames *= shape[axis]
        elif axis >= first_spatial + spatial_count:
            job.channels *= shape[axis]
    job.padded = max(padded_channels, job.channels)
    job.plane = frames_in_plane * axes[1].size * axes[2].size
    for at in range(spatial_count if narrows and not is_empty else 0):
        axis = axes[3 - spatial_count + at]
        _hold_only_reach(axis)
        source_anchor[at] = axis.held_from
        source_shape[at] = axis.held
    if as_pillow:
        scratch[0] = pillow_kernel.scratch_bytes(axes, job.channels)
    elif has_two_taps:
        scratch[0] = two_tap_kernel.scratch_bytes(axes)
    else:
        scratch[0] = scratch_bytes(axes, job.padded)
    return 0


def spatial_axes(layout: str) -> slice:
    """The axes that are resized. In every image layout they are neighbours: D, then H, then W."""
    return slice(layout.index("D" if "D" in layout else "H"), layout.index("W") + 1)


class Resampling(Windowed):
    """A sample that is a region of `source`, resampled.

    Attributes:
        as_pillow: Whether it takes Pillow's kernel, which cannot add channels.
    """

    def __init__(
        self,
        row: RowBuilder,
        source: Slot | Windowed,
        layout: str,
        region: Region,
        filtering: Filtering,
    ) -> None:
        dtype = same_or_float(filtering.dtype, source.dtype)
        if source.dtype not in _TYPES:
            raise TypeError(f"expected uint8, int16, uint16 or float32 images, got {source.dtype}")
        self.as_pillow = filtering.as_pillow
        if self.as_pillow and (source.dtype != np.uint8 or "D" in layout):
            raise TypeError(
                f"this filter takes uint8 images, got {source.dtype} and layout {layout}"
            )
        self._source = source
        self._spatial = spatial = spatial_axes(layout)
        self.window_axes = frozenset(range(source.ndim)[spatial])
        self._axes = row.cells(3, AXIS)
        filters = filtering.filters(row)

        def complaint(at: Failure) -> str:
            if at.status == _OUTSIDE_IMAGE:
                return "with this filter, the region must lie inside the image, and flip no axis"
            return (
                "expected a filter such as types.INTERP_LINEAR, coordinates of at most 2**24 and "
                f"no empty image; got filters {[at(one) for one in filters]}, and a region from "
                f"{at(region.start)} to {at(region.end)} of shape {at(source.shape)} for size "
                f"{at(region.sizes)}"
            )

        version = TORCH_VERSION if filtering.torch_filter else PILLOW_VERSION
        # Pillow has six filters, as DALI has. PyTorch's two nearest neighbours are numbered after.
        count = len(DIAMETERS) if filtering.torch_filter else FILTER_COUNT
        filter_options = *filters, count, TABLES, filtering.antialias, self.as_pillow, version
        row.step(
            _describe_axes,
            source.shape[spatial],
            *region,
            *filter_options,
            self._axes,
            fails=complaint,
        )
        resized = Box.along(row, source, dict.fromkeys(self.window_axes))
        row.assign(resized.shape[spatial], region.sizes)
        super().__init__(row, dtype, resized.extents, layout, resized.shape)
        self._two_taps = None
        if not self.as_pillow:
            self._two_taps = two_tap_kernel.variant_for(source, self, filters, filtering.antialias)

    def cropped(self, row: RowBuilder, box: Box, reverse: Cells | None = None) -> Self:
        """The plan for a window, which may reach outside. `reverse` says which axes to flip."""
        axes, spatial = row.copy_of(self._axes), self._spatial
        reverse = reverse or row.constant([False] * self.ndim, np.bool_)
        window = box.anchor[spatial], box.shape[spatial], reverse[spatial]
        row.step(_crop_and_flip, *window, axes[3 - len(self.window_axes) :])
        return self.changed(row, _axes=axes, shape=box.shape, extents=box.extents)

    def compute(self, row: RowBuilder) -> Slot:
        output = row.like(self)
        self.write(row, output, None)
        return output

    @property
    def goes_by_frame(self) -> bool:
        """Whether each frame is resampled as its source makes it, while it is in the cache."""
        return isinstance(self._source, FrameStream)

    def write(self, row: RowBuilder, output: Slot, normalization: Normalization | None) -> None:
        """Write the result.

        With `normalization`, HWC images may change type and become CHW. So may a sequence that
        `goes_by_frame`, which may become FCHW or CFHW.
        """
        source, spatial = self._source, self._spatial
        kernel = pillow_kernel.resample_as_pillow if self.as_pillow else resample
        two_taps = None if normalization else self._two_taps
        if two_taps:
            kernel = two_tap_kernel.resample_two_taps
        job = row.job(kernel, **(normalization._asdict() if normalization else {}))
        padded_channels = output.extents[output.layout.index("C")] if normalization else 0
        is_planar = normalization is not None and not output.layout.endswith("C")
        frames_in_plane = self.shape[0] if is_planar and output.layout == "CFHW" else int(is_planar)
        narrows = isinstance(source, Windowed) and self.window_axes <= source.window_axes
        needed = Box.along(row, source, dict.fromkeys(self.window_axes))
        axes, scratch = row.copy_of(self._axes), row.cells()
        row.step(
            _fill_job,
            *(self.shape, spatial.start, narrows, padded_channels, frames_in_plane),
            *(self.as_pillow, two_taps is not None),
            *(axes, needed.anchor[spatial], needed.shape[spatial], job, scratch),
        )
        if isinstance(source, Windowed) and narrows:
            # The producer's work is its own, and is not named after the operators that follow.
            with row.on_behalf_of(source.origin):
                source = source.cropped(row, needed)
        if output.dtype == np.float32:
            row.assign(job.field("batch_total"), row.batch_total(output))
        variant = ResampleVariant(source.dtype, self.dtype, output.dtype, normalization is not None)

        def run(job: Job, pixels: Slot, target: Slot) -> None:
            row.add_cost(row.size(pixels), 0.25)
            with row.on_behalf_of(self.origin):
                row.run(
                    job,
                    two_taps or variant,
                    reads={"source": pixels, "axes": axes},
                    writes={"target": target},
                    scratch=scratch,
                    nanoseconds=0.25,
                )

        if not isinstance(source, FrameStream):
            run(job, row.computed(source), output)
            return
        with source.each_frame(row, output) as (place, frame):
            frame_job = row.job(kernel)
            row.assign(frame_job.as_bytes(), job.as_bytes())
            row.assign(frame_job.field("frames"), row.constant(1))
            run(frame_job, frame, frame_of(row, output, place))
