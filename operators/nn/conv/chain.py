"""Running consecutive layers depth first, so that the maps between them stay in the cache.

MobileNet widens its maps sixfold for each depthwise layer. Layer by layer, a batch of those would
go to memory and back twice. Here a job takes a few images through all layers of a *chain*, and
large images in *bands* of rows. The maps between the layers exist only as windows of rows, in
buffers in the job's scratch.

The layers' own kernels do the work, with the plans that they have for the whole batch. For each
*call*, the job narrows a layer's tiling to the band, and gives it the address that the whole map
would have if its window lay in the buffer. Before a layer adds rows to its buffer, the rows that
the next layer still needs (the halo) move to the buffer's start. So no pixel is computed twice, and
each has the same bits as it would have without the chain.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT, address_of
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import (
    ADDRESS,
    Address,
    JobRecord,
    Record,
    Thread,
    align_up,
    ceil_div,
    inlined,
    pool_kernel,
)
from dalilite._jit.compiler import THREAD_STATE
from dalilite._jit.machine import address, call_kernel, copy, pointer, record_at, take_scratch
from dalilite._jit.target import IS_WIDE

from ..kernels.launch import Fields, Launch
from ..kernels.tiles import even_part
from .job import CONVOLUTION_FIELDS
from .problem import ConvProblem

_BUFFER_BYTES = 500_000 if IS_WIDE else 250_000
"""What all buffers of a job should take: about half of the second cache."""

_LEAST_BAND_CELLS = 48
"""In fewer rows of its GEMMs, a layer would spend much of its time on reading its weights."""

_LAYER = np.dtype(
    [
        ("kernel", "i8"),
        ("record", "i8"),  # The address of the layer's job, as for the whole batch.
        ("record_bytes", "i8"),
        ("buffer", "i8"),  # Where the layer's output is, in bytes from the first buffer.
        ("row_bytes", "i8"),  # Of the layer's output.
        ("image_bytes", "i8"),
    ]
)
_CALL = np.dtype(
    [
        ("layer", "i8"),
        ("top", "i8"),  # With the next two, in the rows of the layer's tiling.
        ("rows", "i8"),
        ("tile_rows", "i8"),
        ("source_top", "i8"),  # The first row in the buffer that the layer reads.
        ("target_top", "i8"),  # The first in the buffer that it writes, once the halo has moved.
        ("halo_shift", "i8"),  # How many rows the halo moves up.
        ("halo_rows", "i8"),
    ]
)
_LAYER_BYTES = _LAYER.itemsize
_CALL_BYTES = _CALL.itemsize
_THREAD_BYTES = THREAD_STATE.itemsize
_layer_at = record_at(_LAYER)
_call_at = record_at(_CALL)
_thread_at = record_at(THREAD_STATE)
_convolution_at = record_at(np.dtype(CONVOLUTION_FIELDS, align=True))


class Link(NamedTuple):
    """A layer of a chain.

    Attributes:
        problem: The forward pass on the whole batch. Maps within a chain are NHWC.
        launch: Its plan for one thread, whose jobs start with `CONVOLUTION_FIELDS`.
        cell_side: The pixels along each side of one cell of the launch's tiling.
        weight_bytes: What the layer reads again for each band.
    """

    problem: ConvProblem
    launch: Launch
    cell_side: int
    weight_bytes: int

    @property
    def row_bytes(self) -> int:
        """The size of one row of the output."""
        shape = self.problem.target.shape
        return shape.w * shape.c * self.problem.itemsize

    @property
    def image_bytes(self) -> int:
        """The size of one image of the output."""
        return self.problem.target.shape.h * self.row_bytes

    def first_source_row(self, row: int) -> int:
        """The first row of the source that a row of the output reads. It may be padding."""
        window = self.problem.window.h
        return row * window.stride - window.before


class _Bands(NamedTuple):
    """How one image goes through a chain.

    Attributes:
        calls: Records of `_CALL`, in order.
        buffer_bytes: For each layer but the last, the size of the largest window of its output.
    """

    calls: Array
    buffer_bytes: list[int]


def _band_ends(links: Sequence[Link], last_end: int) -> list[int]:
    """How many rows of each layer's output it takes to give `last_end` rows of the last one's."""
    ends: list[int] = []
    needed = last_end
    for link in reversed(links):
        # Whole cells only, which keeps Winograd's patches where they are without the chain.
        end = min(align_up(max(needed, 0), link.cell_side), link.problem.target.shape.h)
        ends.insert(0, end)
        needed = link.first_source_row(end - 1) + link.problem.window.h.span if end else 0
    return ends


def _bands(links: Sequence[Link], band_rows: int) -> _Bands:
    """The calls for bands of `band_rows` rows of the last layer's output."""
    done = [0] * len(links)  # For each layer, the rows that it has computed.
    tops = [0] * len(links)  # For each layer, the first row that its buffer holds.
    buffer_bytes = [0] * (len(links) - 1)
    calls = []
    for band_top in range(0, links[-1].problem.target.shape.h, band_rows):
        for layer, end in enumerate(_band_ends(links, band_top + band_rows)):
            link = links[layer]
            if end <= done[layer]:
                continue
            halo_shift = halo_rows = 0
            if layer < len(links) - 1:
                still_needed = links[layer + 1].first_source_row(done[layer + 1])
                top = min(max(still_needed, 0), done[layer])
                halo_shift = top - tops[layer]
                halo_rows = done[layer] - top if halo_shift else 0
                tops[layer] = top
                buffer_bytes[layer] = max(buffer_bytes[layer], (end - top) * link.row_bytes)
            first_cell = done[layer] // link.cell_side
            cells = ceil_div(end, link.cell_side) - first_cell
            tile_rows = even_part(cells, link.launch.field("tiling")["tile"]["h"].item())
            windows = tops[layer - 1], tops[layer], halo_shift, halo_rows
            calls.append((layer, first_cell, cells, tile_rows, *windows))
            done[layer] = end
    return _Bands(np.array(calls, _CALL), buffer_bytes)


def _least_band_rows(links: Sequence[Link]) -> int:
    """The fewest rows of the last layer's output that give each layer enough cells."""
    height = links[-1].problem.target.shape.h
    least = 1
    for link in links:
        shape = link.problem.target.shape
        rows = link.cell_side * ceil_div(_LEAST_BAND_CELLS, ceil_div(shape.w, link.cell_side))
        least = max(least, ceil_div(rows * height, shape.h))
    return min(least, height)


def _is_light(link: Link) -> bool:
    """Whether reading a layer's weights for each image costs less than the maps that it saves."""
    source = link.problem.source
    return link.weight_bytes <= source.strides.n * link.problem.itemsize + link.image_bytes


def is_worth_chaining(links: Sequence[Link], threads: int) -> bool:
    """Whether the last of two or more layers should join the chain of the others."""
    producer, consumer = links[-2:]
    images = producer.problem.target.shape.n
    keeps_threads_busy = images >= 0.8 * align_up(images, threads)
    overflows_cache = images * producer.image_bytes > _BUFFER_BYTES
    if not (keeps_threads_busy and overflows_cache and _is_light(producer) and _is_light(consumer)):
        return False
    return sum(_bands(links, _least_band_rows(links)).buffer_bytes) <= 2 * _BUFFER_BYTES


@inlined
def _map_address(layer: Record, buffers: Address, first_image: int, top: int) -> Address:
    """Where a layer's whole output would be, if its buffer starts with this row of this image."""
    return buffers + layer.buffer - first_image * layer.image_bytes - top * layer.row_bytes


@inlined
def _move_halo(layer: Record, call: Record, buffers: Address) -> None:
    row = pointer(buffers + layer.buffer, np.uint8)
    # Row by row, since the old and the new place of the whole halo may overlap.
    for _ in range(call.halo_rows):
        copy(row, row + call.halo_shift * layer.row_bytes, layer.row_bytes)
        row += layer.row_bytes


@pool_kernel(
    layers=ADDRESS,
    layer_count="i8",
    calls=ADDRESS,
    call_count="i8",
    images="i8",
    images_per_job="i8",
    record_bytes="i8",  # Of the largest job of any layer.
    buffer_bytes="i8",
)
def _run_images(job: JobRecord, thread: Thread, variant: None) -> int:
    record, free = take_scratch(thread.scratch, np.uint8, job.record_bytes)
    thread_record, free = take_scratch(free, np.uint8, _THREAD_BYTES)
    buffer_start, free = take_scratch(free, np.uint8, job.buffer_bytes)
    buffers = address(buffer_start)
    # The layers' kernels get the rest of the scratch, and number their own tiles.
    inner_thread = _thread_at(thread_record)
    inner_thread.scratch = free
    inner_job = _convolution_at(record)
    tiling = inner_job.tiling

    first_image = thread.row * job.images_per_job
    for number in range(job.call_count):
        call = _call_at(job.calls + number * _CALL_BYTES)
        layer = _layer_at(job.layers + call.layer * _LAYER_BYTES)
        copy(record, pointer(layer.record, np.uint8), layer.record_bytes)
        if call.layer > 0:
            producer = _layer_at(job.layers + (call.layer - 1) * _LAYER_BYTES)
            inner_job.source = _map_address(producer, buffers, first_image, call.source_top)
        if call.layer < job.layer_count - 1:
            inner_job.target = _map_address(layer, buffers, first_image, call.target_top)
            _move_halo(layer, call, buffers)

        tiling.origin.n = first_image
        tiling.whole.n = min(job.images_per_job, job.images - first_image)
        tiling.origin.h = call.top
        tiling.whole.h = call.rows
        tiling.tile.h = call.tile_rows
        tiles = ceil_div(tiling.whole.n, tiling.tile.n) * ceil_div(tiling.whole.h, tiling.tile.h)
        tiles *= ceil_div(tiling.whole.w, tiling.tile.w) * ceil_div(tiling.whole.c, tiling.tile.c)
        for tile in range(tiles):
            inner_thread.row = tile
            status = call_kernel(layer.kernel, address(record), inner_thread)
            if status:
                return status
    return 0


@functools.lru_cache(256)
def _plan(links: tuple[Link, ...], threads: int) -> tuple[Launch, Array]:
    """The work for a table of `layers`, and that table without the addresses of the records."""
    images, height, _, _ = links[-1].problem.target.shape
    bytes_per_image = sum(link.image_bytes for link in links[:-1])
    images_per_job = max(min(_BUFFER_BYTES // bytes_per_image, images // (8 * threads)), 1)
    band_rows = max(height * _BUFFER_BYTES // bytes_per_image, _least_band_rows(links))
    band_rows = even_part(height, band_rows, unit=links[-1].cell_side)
    bands = _bands(links, band_rows)

    layers = np.zeros(len(links), _LAYER)
    buffer_bytes = 0
    for layer, link, window_bytes in zip(layers, links, [*bands.buffer_bytes, 0], strict=True):
        layer["kernel"] = link.launch.kernel_address()
        layer["record_bytes"] = link.launch.kernel.fields.itemsize
        layer["buffer"] = buffer_bytes
        layer["row_bytes"] = link.row_bytes
        layer["image_bytes"] = link.image_bytes
        if window_bytes:  # Several images only come in a job that has one band.
            earlier_images = (images_per_job - 1) * link.image_bytes
            buffer_bytes += align_up(earlier_images + window_bytes, ALIGNMENT)
    record_bytes = int(layers["record_bytes"].max())
    inner_scratch = max(link.launch.scratch for link in links)
    launch = Launch(
        _run_images,
        None,
        jobs=ceil_div(images, images_per_job),
        nanoseconds=sum(link.problem.nanoseconds for link in links),
        scratch=[record_bytes, _THREAD_BYTES, buffer_bytes, inner_scratch],
        layer_count=len(links),
        calls=bands.calls,
        call_count=len(bands.calls),
        images=images,
        images_per_job=images_per_job,
        record_bytes=record_bytes,
        buffer_bytes=buffer_bytes,
    )
    return launch, layers


def chain_work(links: tuple[Link, ...], fields: Sequence[Fields], threads: int) -> KernelWork:
    """The work of a chain. Of each layer's `fields`, the maps within the chain are left out.

    A job stops at the first status that a layer's kernel returns, and returns that.
    """
    launch, layers = _plan(links, threads)
    calls = [link.launch.call(**own) for link, own in zip(links, fields, strict=True)]
    layers = layers.copy()
    layers["record"] = [address_of(call.jobs) for call in calls]
    return launch.work(launch.call(layers=layers).holding(*calls))
