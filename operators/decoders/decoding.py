"""A batch of images on its way from files to pixels."""

from typing import Any, NamedTuple, Self

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.types import ANY_DATA, BGR, GRAY, DALIImageType, YCbCr
from dalilite.work import Call, Jobs, Steps, Table, in_sequence

from ..image.lazy import LazySource
from ..tensor.slice import Box
from . import jpeg, pillow
from .pixels import convert_pixels

MAX_PIXELS = 178_956_970
"""Larger images are refused from their headers. It is where Pillow refuses them too."""

_NANOSECONDS_PER_BYTE = 4


class Files(NamedTuple):
    """Encoded images, a `jpeg.read_header` job for each, and their shapes once decoded."""

    content: Batch
    headers: Array
    shapes: Array
    space: DALIImageType


def inspect(stage: Stage, content: Batch, space: DALIImageType, upright: bool) -> Steps[Files]:
    """Read the headers. Formats are told by content."""
    if content.dtype != np.uint8 or content.ndim != 1:
        raise TypeError(
            f"expected the bytes of files, as uint8 with 1 axis, got {content.dtype} with "
            f"{content.ndim}"
        )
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
    if not upright:
        headers["orientation"] = 1
    shapes = np.empty((len(stage), 3), np.int64)
    sides = np.array([headers["height"], headers["width"]])
    shapes[:, :2] = np.where(headers["orientation"] >= 5, sides[::-1], sides).T
    shapes[:, 2] = channels if space is ANY_DATA else 1 if space is GRAY else 3
    return Files(content, headers, shapes, space)


class Decoding(LazySource):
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
        return cls(stage, files, Box(np.zeros_like(files.shapes), files.shapes), dtype)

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
        left = yield from self._decode_jpeg(plain.addresses)

        def finish(row: int) -> None:
            pixels = self._decode_other(row) if left[row] else plain[row]
            convert_pixels(pixels, self._files.space, output[row])

        yield from self._in_python(finish, left if self._direct else self.sizes > 0)
        return output

    def feed(self, consumer: Call, cost: Array) -> Steps[None]:
        if not self._direct:
            images = yield from self.compute()
            consumer.jobs["source"] = images.addresses
            yield Table(consumer, cost=cost, nanoseconds=cost.sum())
            return
        left = yield from self._decode_jpeg(np.zeros(len(self), np.int64), consumer, cost)

        def finish(row: int) -> None:
            pixels = np.empty(self.shapes[row], np.uint8)
            convert_pixels(self._decode_other(row), self._files.space, pixels)
            job = consumer.jobs[row : row + 1]
            job["source"] = address_of(pixels)
            Table(consumer._replace(jobs=job), cost=cost[[row]], nanoseconds=cost[row]).run_here()

        yield from self._in_python(finish, left)

    def _decode_jpeg(
        self, targets: Array, consumer: Call | None = None, consumer_cost: Array | None = None
    ) -> Steps[Array]:
        """Decode what our decoder takes, and tell which rows are left for Pillow."""
        headers, (anchor, shape) = self._files.headers, self._box
        left = self.sizes > 0
        rows = np.flatnonzero(left & (headers["kind"] == jpeg.NATIVE))
        if not len(rows):
            return left
        jobs = jpeg.decode.jobs(
            len(self),
            header=address_of(headers) + headers.strides[0] * np.arange(len(self)),
            target=targets,
            top=anchor[:, 0],
            left=anchor[:, 1],
            height=shape[:, 0],
            width=shape[:, 1],
            orientation=headers["orientation"],
            channels=shape[:, 2],
            swap=self._files.space is BGR and self._direct,
        )
        calls = [Call(jpeg.decode, jobs, scratch=jpeg.scratch_bytes(headers[rows]))]
        # The bytes to decode: those down to the window's last row.
        cost = headers["size"] * (anchor[:, 0] + shape[:, 0]) // self._files.shapes[:, 0]
        nanoseconds = _NANOSECONDS_PER_BYTE * cost.sum() + self.sizes.sum() // 4
        if consumer is not None and consumer_cost is not None:
            calls.append(consumer)
            nanoseconds += consumer_cost.sum()
        handover = self.sizes[rows].max() if consumer else 0
        table = Table(*calls, cost=cost, rows=rows, nanoseconds=nanoseconds, handover=handover)
        yield table
        cut = np.flatnonzero(table.status == jpeg.CUT_OFF).tolist()
        self._stage.reject({row: ValueError("the JPEG file is cut off") for row in cut})
        left[rows] = table.status[rows] != 0
        return left

    def _decode_other(self, row: int) -> Array:
        (top, left, _), (height, width, channels) = self._box.anchor[row], self.shapes[row]
        header = self._files.headers[row]
        stored = pillow.read(self._files.content[row], channels, deep=self.dtype.itemsize > 1)
        if stored.shape[:2] != (header["height"], header["width"]):
            raise ValueError("cannot decode the image: its size differs from its header's")
        pixels = pillow.upright(stored, header["orientation"])
        return pixels[top : top + height, left : left + width]

    def _in_python(self, finish: Any, chosen: Array) -> Steps[None]:
        if chosen.any():
            jobs = Jobs(finish, self._files.content.sizes, np.flatnonzero(chosen))
            yield jobs
            self._stage.reject(jobs.errors)
