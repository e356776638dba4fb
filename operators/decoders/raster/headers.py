"""What the header of an image's file says, in any format, and whether the file can be whole."""

from typing import Annotated, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import ANY_DATA, GRAY, DALIImageType
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.values import Cells, Extents, Job, Slot
from dalilite._jit import Record, ceil_div
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step

from .. import jpeg, whole
from ..files import require_files
from . import as_pillow
from .dispatch import reader_of
from .orientation import FIRST_TRANSPOSED
from .pillow import Facts

FACTS = np.dtype([(name, np.int64) for name in Facts._fields])
JpegHeader = Annotated[Record, jpeg.read_header.fields, 0]
FactsRecord = Annotated[Record, FACTS, 0]

_MOST_REDUCTION = 8
_NO_DRAFT = 1 << 16, 1 << 16
"""No JPEG has a side this long, so none is reduced."""


class Reading(NamedTuple):
    """How files are to be read.

    Attributes:
        turns: Whether images are turned upright.
        judges: Whether files that cannot be whole are refused, as they must be before decoding.
        as_pillow: Whether each file must come out as it does from Pillow.
        draft: If a JPEG may be reduced, the least shorter and longer side that it must keep.
    """

    space: DALIImageType
    turns: bool
    judges: bool = True
    as_pillow: bool = False
    draft: tuple[int, int] | None = None

    @property
    def takes_cut_files(self) -> bool:
        """Whether Pillow gets the files that are cut off."""
        return self.as_pillow and as_pillow.takes_cut_files()

    @property
    def extents(self) -> Extents:
        """Those of the decoded images."""
        return None, None, None if self.space is ANY_DATA else 1 if self.space is GRAY else 3


class Header(NamedTuple):
    """A file, its job of `jpeg.read_header`, and its `FACTS`, with the orientation to apply.

    Its sides are to be divided by `reduction`.
    """

    content: Slot
    jpeg: Job
    facts: Cells
    reduction: Cells


@row_step
def _judge(
    header: JpegHeader,
    judges: bool,
    takes_cut_files: bool,
    turns: bool,
    annotated_size: Ints,
    wanted_channels: int,
    draft: Ints,
    facts: Out[FactsRecord],
    reduction: Out[Ints],
    shape: Out[Ints],
) -> int:
    """Complete the facts, and find the upright shape. A `wanted_channels` of 0 keeps the file's."""
    if header.kind != jpeg.UNKNOWN:
        facts.height = header.height
        facts.width = header.width
        facts.channels = min(header.components, 3)
        facts.orientation = header.orientation
        facts.least_bytes = 0 if takes_cut_files else jpeg.least_bytes(header)
    pixels = float(facts.height) * facts.width  # Two sides of 32 bits would wrap an int64.
    if judges and whole.rules_out(
        header.size, facts.least_bytes, pixels, pixels * facts.channels, 0
    ):
        return 1

    # Some labelling tools turn an image upright, and some do not. The annotated size tells which
    # kind drew the boxes, unless turning leaves the size as it is.
    changes_size = facts.orientation >= FIRST_TRANSPOSED and facts.height != facts.width
    is_annotated_as_stored = annotated_size[0] == facts.height and annotated_size[1] == facts.width
    if not turns or (changes_size and is_annotated_as_stored):
        facts.orientation = 1

    reduction[0] = 1
    if header.kind in (jpeg.SEQUENTIAL, jpeg.PROGRESSIVE):
        shorter, longer = min(facts.height, facts.width), max(facts.height, facts.width)
        allowed = min(shorter // draft[0], longer // draft[1], _MOST_REDUCTION)
        while 2 * reduction[0] <= allowed:
            reduction[0] *= 2
    height = ceil_div(facts.height, reduction[0])
    width = ceil_div(facts.width, reduction[0])
    is_transposed = facts.orientation >= FIRST_TRANSPOSED
    shape[0] = width if is_transposed else height
    shape[1] = height if is_transposed else width
    shape[2] = wanted_channels or facts.channels
    return 0


def _claim(facts: Facts) -> whole.Claim:
    pixels = facts.height * facts.width
    return whole.Claim(facts.least_bytes, pixels, pixels * facts.channels)


def _inspect_other(reading: Reading, content: Array, found: Array) -> None:
    """Fill in the facts of a file that is no JPEG."""
    reader = reader_of(content, is_as_pillow=reading.as_pillow)
    facts = reader.inspect(content)
    facts = facts._replace(least_bytes=min(facts.least_bytes, whole.ENDLESS))
    if reading.judges and _claim(facts).pixels > whole.credible_pixels(len(content)):
        # Only the length of a JPEG file bounds its pixels closely. This one has to prove them.
        whole.require(_claim(facts), len(content))
        channels = reading.extents[2] or facts.channels
        reader.read(content, (facts.height, facts.width), (0, 0, 1, 1), channels, False)
    found[()] = tuple(facts)


def new_header(row: RowBuilder, content: Slot) -> Header:
    """Room for what `read_header` finds."""
    require_files(content)
    jpeg_header = row.job(jpeg.read_header, size=row.size(content))
    return Header(content, jpeg_header, row.cells(dtype=FACTS), row.cells())


def read_header(
    row: RowBuilder, header: Header, reading: Reading, annotated_size: Slot | None, shape: Cells
) -> None:
    """Fill in a header, and the decoded image's `shape`. Formats are told by content.

    Args:
        annotated_size: The int64 height and width that the image's annotations state, if any.
    """
    if reading.draft and annotated_size is not None:
        raise ValueError("a draft would no longer fit the annotations of this reader's images")
    content, jpeg_header, facts, reduction = header
    row.run(jpeg_header, reads={"source": content}, is_cheap=True)
    with row.when(jpeg_header.field("kind"), jpeg.UNKNOWN):
        row.python(
            lambda *views: _inspect_other(reading, *views), [content], [facts], is_cheap=True
        )

    def complaint(at: Failure) -> Exception:
        return whole.refusal(_claim(Facts(*at(facts))), at(jpeg_header.field("size")))

    choices = (
        reading.judges,
        reading.takes_cut_files,
        reading.turns,
        annotated_size or [-1, -1],
        reading.extents[2] or 0,
        list(reading.draft or _NO_DRAFT),
    )
    row.step(_judge, jpeg_header, *choices, facts, reduction, shape, fails=complaint)


def decoded_shape(
    row: RowBuilder, content: Slot, annotated_size: Slot | None = None, *, reading: Reading
) -> Slot:
    """A row set-up: the height, width and channels that a file decodes to."""
    shape = row.cells(3)
    read_header(row, new_header(row, content), reading, annotated_size, shape)
    return row.from_cells(shape, [3])
