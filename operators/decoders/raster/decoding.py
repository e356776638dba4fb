"""A batch of images on its way from files to pixels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import ANY_DATA, BGR, GRAY, DALIImageType, YCbCr
from dalilite._engine.batches.memory import address_of, row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, PythonWork, SetUp, in_sequence
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.handover import HANDOVER, Streamed, in_memory

from ...image.lazy import LazyImages
from ...tensor.box import Box
from ...tensor.kernels.window import window_copy
from .. import jpeg, whole
from ..files import require_files
from .dispatch import reader_of
from .orientation import FIRST_TRANSPOSED, as_stored, upright
from .pillow import Facts
from .pixels import convert_pixels

_NANOSECONDS_PER_BYTE = 4


class Files(NamedTuple):
    """Encoded images, a `jpeg.read_header` job for each, and their shapes once decoded.

    Attributes:
        kept: With a cache, the address of each one's decoded pixels there, or 0.
    """

    content: Batch
    headers: Array
    shapes: Array
    space: DALIImageType
    kept: Array | None = None


def inspect(context: OpContext, content: Batch, space: DALIImageType, turned: bool) -> SetUp[Files]:
    """As `read_headers`, for files that are to be decoded: refuse those that cannot be whole."""
    files, claims = yield from read_headers(context, content, space, turned)
    context.reject(whole.refusals(claims, content.sizes))
    # The length of a file that we can parse as JPEG already bounds its pixels closely.
    is_other = files.headers["kind"] == jpeg.UNKNOWN
    is_doubtful = is_other & (claims.pixels > whole.credible_pixels(content.sizes))
    if is_doubtful.any():

        def try_decoding(row: int) -> None:
            size = int(files.headers["height"][row]), int(files.headers["width"][row])
            channels = int(files.shapes[row, 2])
            reader_of(content[row]).read(content[row], size, (0, 0, 1, 1), channels, False)

        trials = PythonWork(try_decoding, content.sizes, np.flatnonzero(is_doubtful))
        yield trials
        context.reject(trials.errors)
    return files


def read_headers(
    context: OpContext, content: Batch, space: DALIImageType, turned: bool
) -> SetUp[tuple[Files, whole.Claim]]:
    """Read the headers. Formats are told by content. Without `turned`, orientations are ignored."""
    require_files(content)
    headers = jpeg.read_header.jobs(len(context), source=content.addresses, size=content.sizes)
    call = KernelCall(jpeg.read_header, headers, holds=(content,))
    yield KernelWork(
        call, cost=in_sequence(len(context)), nanoseconds=200 * len(context), ahead=True
    )
    channels = np.minimum(headers["components"], 3)
    least_bytes = jpeg.least_bytes(headers)
    if len(others := np.flatnonzero(headers["kind"] == jpeg.UNKNOWN)):

        def inspect_other(row: int) -> Facts:
            facts = reader_of(content[row]).inspect(content[row])
            return facts._replace(least_bytes=min(facts.least_bytes, whole.ENDLESS))

        jobs = PythonWork(inspect_other, content.sizes, others, serial=True)
        yield jobs
        context.reject(jobs.errors)
        facts = Facts._make(np.array([jobs.results[row] for row in others.tolist()]).T)
        headers["height"][others], headers["width"][others] = facts.height, facts.width
        headers["orientation"][others] = facts.orientation
        channels[others] = facts.channels
        least_bytes[others] = facts.least_bytes
    shapes = np.empty((len(context), 3), np.int64)
    sides = np.array([headers["height"], headers["width"]])
    if not turned:
        headers["orientation"] = 1
    elif (dataset := context.provenance.dataset) is not None:
        headers["orientation"] = dataset.orientations(
            context.indices, headers["orientation"], sides.T
        )
    shapes[:, :2] = np.where(headers["orientation"] >= FIRST_TRANSPOSED, sides[::-1], sides).T
    shapes[:, 2] = channels if space is ANY_DATA else 1 if space is GRAY else 3
    pixels = sides.prod(axis=0, dtype=np.float64)  # Two sides of 32 bits would wrap an int64.
    claims = whole.Claim(least_bytes, pixels, pixels * channels)
    return Files(content, headers, shapes, space), claims


class Decoding(LazyImages, Streamed):
    """A window of each of `files`, not decoded yet."""

    def __init__(self, context: OpContext, files: Files, box: Box, dtype: np.dtype[Any]) -> None:
        super().__init__(box.shape, dtype, "HWC")
        self._context, self._files, self._box = context, files, box

    @classmethod
    def whole(cls, context: OpContext, files: Files, dtype: np.dtype[Any]) -> Self:
        """The plan for the full images."""
        return cls(context, files, Box.whole(files.shapes), dtype)

    def cropped(self, box: Box) -> Self:
        moved = Box(self._box.anchor + box.anchor, box.shape)
        return type(self)(self._context, self._files, moved, self.dtype)

    @property
    def _direct(self) -> bool:
        """Whether our JPEG decoder's pixels are already what was asked for."""
        return self.dtype == np.uint8 and self._files.space is not YCbCr

    def compute(self) -> SetUp[Batch]:
        return self.compute_into(self._context.allocate(self.shapes, self.dtype, "HWC"))

    def compute_into(self, output: Batch) -> SetUp[Batch]:
        """Decode to memory of the caller's."""
        plain = output
        if not self._direct:
            # Our JPEG decoder's bytes go to the end of each output, and are widened from there.
            ends = output.addresses + self.sizes * (self.dtype.itemsize - 1)
            plain = Batch(self.shapes, np.uint8, "", ends, output)
        fresh = yield from self._copy_kept(output)
        left = yield from self._decode_jpeg(plain, fresh)

        def finish(row: int) -> None:
            pixels = self._decode_other(row) if left[row] else plain[row]
            convert_pixels(pixels, self._files.space, output[row])

        yield from self._in_python(finish, left if self._direct else fresh)
        return output

    def feed(self, *calls: KernelCall, cost: Array, nanoseconds: float) -> SetUp[None]:
        sources = calls[-1].jobs["source"]
        if not self._direct:
            images = yield from self.compute()
            sources += images.addresses - HANDOVER
            yield KernelWork(
                *calls[:-1], calls[-1].holding(images), cost=cost, nanoseconds=nanoseconds
            )
            return
        fresh = yield from self._copy_kept(self, calls, nanoseconds)
        left = yield from self._decode_jpeg(self, fresh, calls, nanoseconds)

        def finish(row: int) -> None:
            pixels = np.empty(self.shapes[row], np.uint8)
            convert_pixels(self._decode_other(row), self._files.space, pixels)
            sources[row] += address_of(pixels) - HANDOVER
            alone = [call._replace(jobs=call.jobs[row : row + 1]) for call in calls]
            alone[-1] = alone[-1].holding(pixels)
            KernelWork(
                *alone, cost=cost[row : row + 1], nanoseconds=nanoseconds / len(self)
            ).run_here()

        yield from self._in_python(finish, left)

    def _copy_kept(
        self, target: Batch | Streamed, then: Sequence[KernelCall] = (), nanoseconds: float = 0
    ) -> SetUp[Array]:
        """Copy the windows of the images in the cache, and tell which rows are not among those."""
        if (kept := self._files.kept) is None:
            return np.ones(len(self), np.bool_)
        call = window_copy(kept, self._files.shapes, self._box, target)
        call = call.holding(Batch(self._files.shapes, self.dtype, "", kept, self._files.content))
        nanoseconds, handover = nanoseconds + self.total / 8, self.largest if then else 0
        rows = np.flatnonzero(kept)
        yield KernelWork(
            call, *then, cost=self.sizes, rows=rows, nanoseconds=nanoseconds, handover=handover
        )
        return kept == 0

    def _decode_jpeg(
        self,
        target: Batch | Streamed,
        wanted: Array,
        then: Sequence[KernelCall] = (),
        nanoseconds: float = 0,
    ) -> SetUp[Array]:
        """Decode what our decoder takes of the `wanted` rows, and tell which are left."""
        headers, (anchor, shape) = self._files.headers, self._box
        left = wanted & ((self.sizes == 0) | (headers["kind"] != jpeg.NATIVE))
        rows = np.flatnonzero(wanted & ~left)
        if not len(rows):
            return left
        jobs = jpeg.decode.jobs(
            len(self),
            header=row_addresses(headers),
            target=target.addresses,
            top=anchor[:, 0],
            left=anchor[:, 1],
            height=shape[:, 0],
            width=shape[:, 1],
            orientation=headers["orientation"],
            channels=shape[:, 2],
            swap=self._files.space is BGR and self._direct,
        )
        holds = headers, self._files.content, in_memory(target)
        call = KernelCall(jpeg.decode, jobs, scratch=jpeg.scratch_bytes(headers), holds=holds)
        # The bytes to decode: those down to the window's last row.
        cost = headers["size"] * (anchor[:, 0] + shape[:, 0]) // self._files.shapes[:, 0]
        nanoseconds += _NANOSECONDS_PER_BYTE * self._files.content.total + self.total / 4
        handover = self.largest if then else 0
        table = KernelWork(
            call, *then, cost=cost, rows=rows, nanoseconds=nanoseconds, handover=handover
        )
        yield table
        cut = np.flatnonzero(table.status == jpeg.CUT_OFF).tolist()
        self._context.reject({row: whole.cut_off("its blocks end before the image") for row in cut})
        left |= table.status != 0
        return left

    def _decode_other(self, row: int) -> Array:
        (top, left, _), (height, width, channels) = (
            self._box.anchor[row].tolist(),
            self.shapes[row].tolist(),
        )
        header = self._files.headers[row]
        size, orientation = (int(header["height"]), int(header["width"])), header["orientation"]
        window = as_stored((top, left, height, width), orientation, *size)
        deep = self.dtype.itemsize > 1
        content = self._files.content[row]
        return upright(reader_of(content).read(content, size, window, channels, deep), orientation)

    def _in_python(self, finish: Callable[[int], None], chosen: Array) -> SetUp[None]:
        if chosen.any():
            jobs = PythonWork(finish, self._files.content.sizes, np.flatnonzero(chosen))
            yield jobs
            self._context.reject(jobs.errors)
