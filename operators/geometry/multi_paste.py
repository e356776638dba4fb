"""`fn.multi_paste`."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Numbers, Wholes
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import listed, number, numbers
from dalilite._engine.rows.values import Cells, Job, SampleSpec, Slot
from dalilite._engine.stages.arguments import (
    Option,
    exclusive,
    first_given,
    layout_of,
    output_dtype,
    ragged,
)
from dalilite._engine.stages.context import OpContext
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Doubles, Out, row_step

from ..expressions.elementwise import cast_slot
from ..tensor.frame_loops import Frames, shared_by_frames
from ..tensor.windows import Fill, filling, filling_job, scratch_for

_AS_MUCH_AS_FITS = -1
_OTHER_CHANNELS, _OTHER_SIZE, _MISFIT = 1, 2, 3
_NOT_ALIKE = "expected images of one type, with equally many channels"


@operator
def multi_paste(
    *images: DataNode,
    in_ids: Wholes | None = None,
    in_anchors: Wholes | None = None,
    in_anchors_rel: Numbers | None = None,
    out_anchors: Wholes | None = None,
    out_anchors_rel: Numbers | None = None,
    shapes: Wholes | None = None,
    shapes_rel: Numbers | None = None,
    output_size: Wholes | None = None,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Paste regions of several images onto a black canvas, each over the earlier ones.

    An option that ends in ``_rel`` is the same in fractions of the image, or of the canvas.

    Args:
        images: HWC images or sequences. Each input gives a region, unless `in_ids` is given.
        in_ids: With one input, the sample of the batch that each region comes from.
        in_anchors: Each region's (y, x) in its image; by default 0.
        out_anchors: Its (y, x) on the canvas; by default 0.
        shapes: Its (height, width); by default, or for -1, as much as there is room for.
        output_size: The canvas's (height, width); by default the images' own, if they have one.
        dtype: The output's type, if not the input's.
    """
    if not images or (in_ids is not None and len(images) > 1):
        raise TypeError("expected one input with in_ids, or at least one without")
    options: dict[str, Any] = {"size": output_size, "dtype": dtype}
    for name, whole, share in [
        ("in_anchors", in_anchors, in_anchors_rel),
        ("out_anchors", out_anchors, out_anchors_rel),
        ("shapes", shapes, shapes_rel),
    ]:
        exclusive(**{name: whole, f"{name}_rel": share})
        options[name if share is None else f"{name}_rel"] = first_given(whole, share)
    if in_ids is None:
        return node(_multi_paste, *images, seed=None, **options)
    return Node(_from_batch, images, options | {"ids": in_ids}, mixes=True).outputs()[0]


def _from_batch(
    context: OpContext, images: Batch, *, ids: Option, **options: Option
) -> SetUp[Batch]:
    """Make an input of each column of `ids`. A row with fewer regions leaves its last ones out."""
    table, counts = ragged(context, ids, np.int64)
    context.require(
        (table >= 0) & (table < len(context)),
        lambda row: f"expected in_ids below the batch's {len(context)}, got {table[row]}",
    )
    sources = [images.take(column) for column in table.T] or [images]
    options["count"] = Batch.of(counts)
    (output,) = yield from run_by_row(context, _multi_paste, *sources, **options)
    return output


@row_step
def _read_pair(
    values: Doubles,
    region: int,
    count: int,
    is_relative: bool,
    rounds_up: bool,
    whole: Ints,
    pair: Out[Ints],
) -> int:
    """The (y, x) of one of `count` regions. Relative values are shares of the shape `whole`."""
    if len(values) != 2 * count:
        return 1
    for axis in range(2 if region < count else 0):
        value = values[2 * region + axis]
        if not abs(value) < 2**31:
            return 1
        if is_relative:
            value = np.float32(value) * np.float32(whole[axis])
        pair[axis] = np.ceil(value) if rounds_up else value
    return 0


class _Pairs(NamedTuple):
    """An option that has a (y, x) for each region, if it was given."""

    name: str
    values: Cells | Slot | None
    is_relative: bool

    @classmethod
    def read(cls, row: RowBuilder, name: str, options: dict[str, Option]) -> "_Pairs":
        """The option `name`, or the one that has ``_rel`` after that."""
        is_relative = name not in options
        option = options[f"{name}_rel" if is_relative else name]
        values = None if option is None else listed(row, name, option, np.float64)
        return cls(name, values, is_relative)

    def of(self, row: RowBuilder, region: int, count: Cells, whole: Cells, default: int) -> Cells:
        """One region's pair. Anchors, whose `default` is 0, round down, and shapes round up."""
        pair = row.variable([default] * 2, np.int64)
        if self.values is not None:
            values = self.values
            size = row.size(values) if isinstance(values, Slot) else row.constant(len(values))

            def complaint(at: Failure) -> str:
                expected = f"{at(count)} pairs of {self.name}, below 2**31"
                return f"expected {expected}, got {at(size)} values"

            how = self.is_relative, default != 0
            row.step(_read_pair, values, region, count, *how, whole, pair, fails=complaint)
        return pair


@row_step
def _fit_region(
    region: int,
    count: int,
    image: Ints,
    canvas: Ints,
    must_fill_canvas: bool,
    in_anchor: Ints,
    out_anchor: Ints,
    itemsize: int,
    shape: Out[Ints],
    offset: Out[Ints],
) -> int:
    """Settle a region's HWC `shape`, and its `offset` in bytes on the canvas."""
    if region >= count:
        shape[0] = shape[1] = 0
        return 0
    if image[2] != canvas[2]:
        return _OTHER_CHANNELS
    for axis in range(2):
        if must_fill_canvas and image[axis] != canvas[axis]:
            return _OTHER_SIZE
        room = min(image[axis] - in_anchor[axis], canvas[axis] - out_anchor[axis])
        if shape[axis] == _AS_MUCH_AS_FITS:
            shape[axis] = room
        if min(in_anchor[axis], out_anchor[axis]) < 0 or not 0 <= shape[axis] <= room:
            return _MISFIT
    if shape[0] and shape[1]:
        offset[0] = (out_anchor[0] * canvas[1] + out_anchor[1]) * canvas[2] * itemsize
    return 0


class _Regions(NamedTuple):
    """Where the regions of one frame lie.

    Attributes:
        used: How many of the inputs give one.
        has_size: Whether the canvas has a size of its own, and not that of all images.
    """

    in_anchors: _Pairs
    out_anchors: _Pairs
    shapes: _Pairs
    used: Cells
    has_size: bool

    def job(self, row: RowBuilder, region: int, image: Slot, canvas: Slot, black: Fill) -> Job:
        """The job that copies one region."""
        in_anchor = self.in_anchors.of(row, region, self.used, image.shape, 0)
        out_anchor = self.out_anchors.of(row, region, self.used, canvas.shape, 0)
        asked = self.shapes.of(row, region, self.used, image.shape, _AS_MUCH_AS_FITS)
        job = filling_job(row, canvas, black, source_shape=image.shape, anchor=in_anchor)
        shape = job.field("shape")
        row.assign(shape, asked)

        def complaint(at: Failure) -> str | Exception:
            if at.status == _OTHER_CHANNELS:
                return TypeError(_NOT_ALIKE)
            if at.status == _OTHER_SIZE:
                return "expected an output_size, since the images differ in shape"
            return (
                f"regions do not fit their images or the canvas {at(canvas.shape[:2])}: number "
                f"{region} has the shape {at(shape[:2])}, from {at(in_anchor)} to {at(out_anchor)}"
            )

        row.step(
            _fit_region,
            region,
            self.used,
            image.shape,
            canvas.shape,
            not self.has_size,
            in_anchor,
            out_anchor,
            canvas.dtype.itemsize,
            shape,
            job.field("target"),
            fails=complaint,
        )
        return job


@row_step
def _covers(shape: Ints, canvas: Ints, result: Out[Ints]) -> int:
    result[0] = shape[0] == canvas[0] and shape[1] == canvas[1]
    return 0


def _paste_frame(row: RowBuilder, images: list[Slot], canvas: Slot, regions: _Regions) -> None:
    black = Fill(row.constant([0], canvas.dtype))
    jobs = [regions.job(row, region, image, canvas, black) for region, image in enumerate(images)]
    is_covered = row.cells()
    row.step(_covers, jobs[0].field("shape"), canvas.shape, is_covered)
    with row.when(is_covered, 0):
        filling(row, canvas, black)
    for job, image in zip(jobs, images, strict=True):
        row.run(
            job,
            reads={"source": image, "fill": black.values},
            writes={"target": canvas},
            scratch=scratch_for(black),
            nanoseconds=0.1 * canvas.dtype.itemsize / len(images),
        )


@by_row
def _multi_paste(
    row: RowBuilder,
    *sources: Slot,
    size: Option,
    dtype: DALIDataType | None,
    count: Option = None,
    **options: Option,
) -> Slot:
    frames = Frames(row, sources, options.values())
    model = frames.item(sources[0])
    for source in sources:
        layout_of(frames.item(source), ["HWC"])
        if source.dtype != model.dtype:
            raise TypeError(_NOT_ALIKE)
    extents, shape = model.extents, model.shape
    if size is not None:
        size = shared_by_frames(row, "output_size", size)
        sides = numbers(row, "output_size", size, 2, np.int64, bounded=True)
        fixed_sides = (None, None) if sides.known is None else sides.known.tolist()
        extents, shape = (*fixed_sides, extents[2]), row.joined([sides, shape[2]])
    output = frames.stack(SampleSpec(model.dtype, extents, "HWC", shape))
    count = number(row, "", first_given(count, len(sources)), np.int64)
    with frames.each(output) as current:
        own = {name: current(option) for name, option in options.items()}
        regions = _Regions(
            _Pairs.read(row, "in_anchors", own),
            _Pairs.read(row, "out_anchors", own),
            _Pairs.read(row, "shapes", own),
            count,
            has_size=size is not None,
        )
        _paste_frame(row, list(map(current, sources)), current(output), regions)
    return cast_slot(row, output, output_dtype(dtype, output.dtype))
