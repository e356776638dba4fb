"""An image on its way from its file to pixels."""

import dataclasses
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import BGR, YCbCr
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.context import OpContext
from dalilite._jit import Record, ceil_div
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step

from ...tensor.windows import Box, Windowed, copy_window
from .. import jpeg, whole
from .dispatch import reader_of
from .headers import FactsRecord, JpegHeader, Reading, new_header, read_header
from .orientation import as_stored, upright
from .pillow import Facts, read_reduced
from .pixels import convert_pixels

_SEQUENTIAL_NANOSECONDS_PER_BYTE = 2
_PROGRESSIVE_NANOSECONDS_PER_BYTE = 8
_OTHER_NANOSECONDS_PER_BYTE = 10

_JPEG_DECODERS = {
    jpeg.SEQUENTIAL: jpeg.decode_sequential,
    jpeg.PROGRESSIVE: jpeg.decode_progressive,
}

_PLAN = np.dtype([("kind", "i8"), ("scratch", "i8"), ("nanoseconds", "i8")])
"""`kind` is that of the JPEG decoder to try, or else `jpeg.UNKNOWN`."""


@row_step
def _plan_decoding(
    header: JpegHeader,
    facts: FactsRecord,
    reduction: int,
    anchor: Ints,
    shape: Ints,
    itemsize: int,
    job: Out[Annotated[Record, jpeg.decode_sequential.fields, 0]],
    plan: Out[Annotated[Record, _PLAN, 0]],
) -> int:
    size = shape[0] * shape[1] * shape[2]
    if header.kind not in (jpeg.SEQUENTIAL, jpeg.PROGRESSIVE) or size == 0:
        plan.kind = jpeg.UNKNOWN
        plan.nanoseconds = _OTHER_NANOSECONDS_PER_BYTE * header.size + size
        return 0
    job.top = anchor[0]
    job.left = anchor[1]
    job.height = shape[0]
    job.width = shape[1]
    job.channels = shape[2]
    job.orientation = facts.orientation
    job.reduction = reduction
    # For a wider type, the bytes go to the end of the output, and are widened from there.
    job.target = size * (itemsize - 1)
    plan.kind = header.kind
    # The bytes to decode are those down to the window's last row.
    needed_rows = min((anchor[0] + shape[0]) * reduction, facts.height)
    needed_bytes = header.size * needed_rows // facts.height
    if header.kind == jpeg.SEQUENTIAL:
        plan.scratch = jpeg.sequential_scratch_bytes(header)
        plan.nanoseconds = _SEQUENTIAL_NANOSECONDS_PER_BYTE * needed_bytes + size // 4
    else:
        plan.scratch = jpeg.progressive_scratch_bytes(header)
        plan.nanoseconds = _PROGRESSIVE_NANOSECONDS_PER_BYTE * needed_bytes + size // 4
    return 0


class Kept(NamedTuple):
    """An image in the pipeline's cache, and a guard each for the rows that lack it and have it.

    In the rows that lack it, `pixels` has the shape (0, 0, 0).
    """

    pixels: Slot
    is_absent: Cells
    is_present: Cells


class Decoding(Windowed):
    """A window of an image, not decoded yet.

    Args:
        content: Its file.
        annotated_size: As for `read_header`.
        kept: With a cache, the image as `Kept.pixels`. Where that has it, `content` is empty.
    """

    window_axes = frozenset({0, 1})

    def __init__(
        self,
        row: RowBuilder,
        content: Slot,
        annotated_size: Slot | None = None,
        kept: Slot | None = None,
        *,
        reading: Reading,
        dtype: np.dtype[Any],
    ) -> None:
        super().__init__(row, dtype, reading.extents, "HWC", row.shape(reading.extents))
        self._reading = reading
        self._anchor = row.constant([0, 0, 0])
        self._header = new_header(row, content)
        self._kept: Kept | None = None
        if kept is None:
            read_header(row, self._header, reading, annotated_size, self.shape)
            return
        is_absent = row.equals(kept.shape[2], 0)
        self._kept = Kept(kept, is_absent, row.equals(is_absent, 0))
        with row.guarded(self._kept.is_absent):
            read_header(row, self._header, reading, annotated_size, self.shape)
        with row.guarded(self._kept.is_present):
            row.assign(self.shape, kept.shape)

    def cropped(self, row: RowBuilder, box: Box) -> Self:
        row.add(anchor := row.copy_of(self._anchor), box.anchor)
        return self.changed(row, _anchor=anchor, shape=box.shape, extents=box.extents)

    def compute(self, row: RowBuilder) -> Slot:
        output = row.like(self)
        if self._kept is None:
            self.write(row, output)
            return output
        with row.guarded(self._kept.is_absent):
            self.write(row, output)
        with row.guarded(self._kept.is_present):
            window = Box(self._anchor, self.shape, self.extents, self.window_axes)
            copy_window(row, self._kept.pixels, window, output=output)
        return output

    def write(self, row: RowBuilder, output: Slot) -> None:
        """Decode the window: by our JPEG decoder if it takes the file, and else by a library."""
        content, jpeg_header, facts, reduction = self._header
        space = self._reading.space
        needs_converting = self.dtype != np.uint8 or space is YCbCr
        job = row.job(jpeg.decode_sequential, is_bgr=space is BGR and not needs_converting)
        plan = row.cells(dtype=_PLAN)
        row.step(
            _plan_decoding,
            jpeg_header,
            facts,
            reduction,
            self._anchor,
            self.shape,
            self.dtype.itemsize,
            job,
            plan,
        )
        row.add_cost(plan.field("nanoseconds"), 1)
        # A row runs at most one of the decoders, so they share the job and the status.
        status = row.copy_of(row.constant(jpeg.DECLINED))
        variant = jpeg.DecoderVariant(reduces=self._reading.draft is not None)
        for kind, decoder in _JPEG_DECODERS.items():
            with row.when(plan.field("kind"), kind), row.on_demand():
                row.run(
                    dataclasses.replace(job, kernel=decoder),
                    variant,
                    # The kernel finds the file through the header. Linking `content` to a spare
                    # cell only tells the program to keep the file in memory until then.
                    reads={"header": jpeg_header, row.cells(): content},
                    writes={"target": output},
                    scratch=plan.field("scratch"),
                    per=row.constant(0),  # The plan's cost was added above.
                    status=status,
                )
        for_library = content, facts, reduction, self._anchor
        with row.when(status, jpeg.CUT_OFF):
            if self._reading.takes_cut_files:
                row.python(self._decode_by_library, for_library, [output])
            else:
                row.python(_refuse_cut_off)
        with row.when(status, jpeg.DECLINED):
            row.python(self._decode_by_library, for_library, [output])
        if needs_converting:
            with row.when(status, jpeg.DECODED):
                row.python(self._convert_in_place, writes=[output])

    def _decode_by_library(
        self, content: Array, found: Array, reduced_by: Array, anchor: Array, output: Array
    ) -> None:
        facts = Facts(*found.tolist())
        reduction = reduced_by.item()
        size = ceil_div(facts.height, reduction), ceil_div(facts.width, reduction)
        top, left, _ = anchor.tolist()
        height, width, channels = output.shape
        window = as_stored((top, left, height, width), facts.orientation, *size)
        if reduction > 1:
            pixels = read_reduced(content, reduction, size, window, channels)
        else:
            reader = reader_of(content, is_as_pillow=self._reading.as_pillow)
            pixels = reader.read(content, size, window, channels, self.dtype.itemsize > 1)
        convert_pixels(upright(pixels, facts.orientation), self._reading.space, output)

    def _convert_in_place(self, output: Array) -> None:
        """Convert the uint8 RGB pixels that a JPEG kernel wrote to the last bytes of `output`."""
        last_bytes = output.reshape(-1).view(np.uint8)[output.nbytes - output.size :]
        convert_pixels(last_bytes.reshape(output.shape), self._reading.space, output)


def _refuse_cut_off() -> None:
    raise whole.cut_off("its blocks end before the image")


def decode_batch(context: OpContext, content: Batch, reading: Reading) -> SetUp[Batch]:
    """For a plain set-up: whole uint8 images."""
    dtype = np.dtype(np.uint8)
    (images,) = yield from run_by_row(context, Decoding, content, reading=reading, dtype=dtype)
    return images
