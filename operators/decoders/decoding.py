"""A batch of images on its way from files to pixels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.fusion import HANDOVER, Streamed
from dalilite.memory import address_of, row_addresses
from dalilite.stage import Stage
from dalilite.types import ANY_DATA, BGR, GRAY, DALIImageType, YCbCr
from dalilite.work import Call, Jobs, Steps, Table, in_sequence

from ..image.lazy import LazyImages
from ..tensor.box import Box
from ..tensor.window import window_copy
from . import jpeg, pillow
from .files import require_files
from .orientation import FIRST_TRANSPOSED, as_stored, upright
from .pixels import convert_pixels

MAX_PIXELS = 178_956_970
"""Larger images are refused from their headers. It is where Pillow refuses them too."""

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


def inspect(stage: Stage, content: Batch, space: DALIImageType, turned: bool) -> Steps[Files]:
    """Read the headers. Formats are told by content. Without `turned`, orientations are ignored."""
    require_files(content)
    headers = jpeg.read_header.jobs(len(stage), source=content.addresses, size=content.sizes)
    call = Call(jpeg.read_header, headers)
    yield Table(call, cost=in_sequence(len(stage)), nanoseconds=200 * len(stage), ahead=True)
    channels = np.minimum(headers["components"], 3)
    if len(others := np.flatnonzero(headers["kind"] == jpeg.UNKNOWN)):
        jobs = Jobs(lambda row: pillow.inspect(content[row]), content.sizes, others, serial=True)
        yield jobs
        stage.reject(jobs.errors)
        facts = np.array([jobs.results[row] for row in others.tolist()]).T
        headers["height"][others], headers["width"][others], channels[others] = facts[:3]
        headers["orientation"][others] = facts[3]
    if not turned:
        headers["orientation"] = 1
    shapes = np.empty((len(stage), 3), np.int64)
    sides = np.array([headers["height"], headers["width"]])
    shapes[:, :2] = np.where(headers["orientation"] >= FIRST_TRANSPOSED, sides[::-1], sides).T
    shapes[:, 2] = channels if space is ANY_DATA else 1 if space is GRAY else 3
    return Files(content, headers, shapes, space)


class Decoding(LazyImages, Streamed):
    """A window of each of `files`, not decoded yet."""

    def __init__(self, stage: Stage, files: Files, box: Box, dtype: np.dtype[Any]) -> None:
        super().__init__(box.shape, dtype, "HWC")
        self._stage, self._files, self._box = stage, files, box

    @classmethod
    def whole(cls, stage: Stage, files: Files, dtype: np.dtype[Any]) -> Self:
        """The plan for the full images."""
        heights, widths = files.shapes[:, 0], files.shapes[:, 1]
        stage.reject(
            {
                row: ValueError(
                    f"expected at most {MAX_PIXELS:,} pixels, got {widths[row]} x {heights[row]}"
                )
                for row in np.flatnonzero(heights * widths > MAX_PIXELS).tolist()
            }
        )
        return cls(stage, files, Box.whole(files.shapes), dtype)

    def cropped(self, box: Box) -> Self:
        moved = Box(self._box.anchor + box.anchor, box.shape)
        return type(self)(self._stage, self._files, moved, self.dtype)

    @property
    def _direct(self) -> bool:
        """Whether our JPEG decoder's pixels are already what was asked for."""
        return self.dtype == np.uint8 and self._files.space is not YCbCr

    def compute(self) -> Steps[Batch]:
        output = self._stage.allocate(self.shapes, self.dtype, "HWC")
        plain = output if self._direct else self._stage.allocate(self.shapes, np.uint8)
        fresh = yield from self._copy_kept(output)
        left = yield from self._decode_jpeg(plain.addresses, fresh)

        def finish(row: int) -> None:
            pixels = self._decode_other(row) if left[row] else plain[row]
            convert_pixels(pixels, self._files.space, output[row])

        yield from self._in_python(finish, left if self._direct else fresh)
        return output

    def feed(self, *calls: Call, cost: Array, nanoseconds: float) -> Steps[None]:
        sources = calls[-1].jobs["source"]
        if not self._direct:
            images = yield from self.compute()
            sources += images.addresses - HANDOVER
            yield Table(*calls, cost=cost, nanoseconds=nanoseconds)
            return
        fresh = yield from self._copy_kept(self, calls, nanoseconds)
        left = yield from self._decode_jpeg(self.addresses, fresh, calls, nanoseconds)

        def finish(row: int) -> None:
            pixels = np.empty(self.shapes[row], np.uint8)
            convert_pixels(self._decode_other(row), self._files.space, pixels)
            sources[row] += address_of(pixels) - HANDOVER
            alone = [call._replace(jobs=call.jobs[row : row + 1]) for call in calls]
            Table(*alone, cost=cost[row : row + 1], nanoseconds=nanoseconds / len(self)).run_here()

        yield from self._in_python(finish, left)

    def _copy_kept(
        self, target: Batch | Streamed, then: Sequence[Call] = (), nanoseconds: float = 0
    ) -> Steps[Array]:
        """Copy the windows of the images in the cache, and tell which rows are not among those."""
        if (kept := self._files.kept) is None:
            return np.ones(len(self), np.bool_)
        call = window_copy(kept, self._files.shapes, self._box, target)
        nanoseconds, handover = nanoseconds + self.total / 8, self.largest if then else 0
        rows = np.flatnonzero(kept)
        yield Table(
            call, *then, cost=self.sizes, rows=rows, nanoseconds=nanoseconds, handover=handover
        )
        return kept == 0

    def _decode_jpeg(
        self, targets: Array, wanted: Array, then: Sequence[Call] = (), nanoseconds: float = 0
    ) -> Steps[Array]:
        """Decode what our decoder takes of the `wanted` rows, and tell which are left."""
        headers, (anchor, shape) = self._files.headers, self._box
        left = wanted & ((self.sizes == 0) | (headers["kind"] != jpeg.NATIVE))
        rows = np.flatnonzero(wanted & ~left)
        if not len(rows):
            return left
        jobs = jpeg.decode.jobs(
            len(self),
            header=row_addresses(headers),
            target=targets,
            top=anchor[:, 0],
            left=anchor[:, 1],
            height=shape[:, 0],
            width=shape[:, 1],
            orientation=headers["orientation"],
            channels=shape[:, 2],
            swap=self._files.space is BGR and self._direct,
        )
        call = Call(jpeg.decode, jobs, scratch=jpeg.scratch_bytes(headers))
        # The bytes to decode: those down to the window's last row.
        cost = headers["size"] * (anchor[:, 0] + shape[:, 0]) // self._files.shapes[:, 0]
        nanoseconds += _NANOSECONDS_PER_BYTE * self._files.content.total + self.total / 4
        handover = self.largest if then else 0
        table = Table(call, *then, cost=cost, rows=rows, nanoseconds=nanoseconds, handover=handover)
        yield table
        cut = np.flatnonzero(table.status == jpeg.CUT_OFF).tolist()
        self._stage.reject({row: ValueError("the JPEG file is cut off or damaged") for row in cut})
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
        return upright(
            pillow.read(self._files.content[row], size, window, channels, deep), orientation
        )

    def _in_python(self, finish: Callable[[int], None], chosen: Array) -> Steps[None]:
        if chosen.any():
            jobs = Jobs(finish, self._files.content.sizes, np.flatnonzero(chosen))
            yield jobs
            self._stage.reject(jobs.errors)
