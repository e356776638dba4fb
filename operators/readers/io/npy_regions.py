"""Reading only a region of each ``.npy`` file on this machine.

A first stage reads the files' headers, and gives the row program each array's *place*: int64 words
with the offset of its data, its file's size, its shape in the file's order of axes, and then the
bytes of its path. The places' layout is that order, ``C`` or ``F``.
"""

from typing import Annotated, Self

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES, Batch
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp, in_sequence
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, JobRecord, Record, Thread, pool_kernel
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.descriptors import close, open_for_reading, read_at, size_of
from dalilite._jit.machine import address, pointer
from dalilite._jit.row_steps import Out, row_step

from ...decoders import whole
from ...decoders.numpy import header_in
from ...tensor.rearrange import transposed_slot
from ...tensor.windows import Box, Windowed, copy_window
from .file_list import FileList, paths_of

_OFFSET, _SIZE, _SHAPE = range(3)
_HEADER_BYTES = 256
"""Enough for any header that NumPy writes for an array of plain numbers."""

_SMALL_FILE_BYTES = 1 << 15
"""Up to this size, opening a file a second time costs more than reading all of it."""

_PAGE_BYTES = 4096
"""A shorter gap is read along, since the disk would deliver it anyway."""

_NANOSECONDS_PER_OPENING = 12_000
_RUNS_IN_A_PART = 16
_FAILED = 1


@pool_kernel(path=ADDRESS, size="i8", head=("u1", _HEADER_BYTES))
def _read_start(job: JobRecord, thread: Thread, variant: None) -> int:
    descriptor = open_for_reading(job.path)
    if descriptor < 0:
        return _FAILED
    job.size = size_of(descriptor)
    start = address(pointer(job.head, np.uint8))
    is_read = job.size > 0 and read_at(descriptor, np.int64(0), start, min(job.size, _HEADER_BYTES))
    close(descriptor)
    return 0 if is_read else _FAILED


def locate_arrays(context: OpContext, files: FileList) -> SetUp[tuple[Batch, Batch] | None]:
    """Empty arrays of the files' type and number of axes, and the places of the real ones.

    None unless the files are worth it, whole and alike. Reading all of each then tells any fault.
    """
    if files.is_remote or not len(context) or 0 < files.usual_size <= _SMALL_FILE_BYTES:
        return None
    paths = paths_of(files, context.indices)
    jobs = _read_start.jobs(len(paths), path=paths.addresses)
    call = KernelCall(_read_start, jobs, holds=(paths,))
    nanoseconds = _NANOSECONDS_PER_OPENING * len(jobs)
    yield (
        work := KernelWork(call, cost=in_sequence(len(jobs)), nanoseconds=nanoseconds, ahead=True)
    )
    if work.status.any():
        return None
    try:
        headers = list(map(header_in, jobs["head"]))
    except ValueError:
        return None
    files.usual_size = jobs["size"].mean()

    first, sizes = headers[0], jobs["size"].tolist()
    kinds = {(header.dtype, len(header.shape), header.is_fortran) for header in headers}
    are_whole = all(header.end <= size for header, size in zip(headers, sizes, strict=True))
    if len(kinds) > 1 or not (are_whole and first.shape and first.dtype.isnative):
        return None
    order = -1 if first.is_fortran else 1
    facts = [
        (header.offset, size, *header.shape[::order])
        for header, size in zip(headers, sizes, strict=True)
    ]
    places = np.hstack([np.array(facts, np.int64), paths.array().view(np.int64)])
    models = np.empty((len(headers), *[0] * len(first.shape)), first.dtype)
    return Batch.of(models), Batch.of(places, "F" if first.is_fortran else "C")


@pool_kernel(
    place=ADDRESS,
    target=ADDRESS,
    start="i8",
    stop="i8",
    ndim="i8",
    run_axis="i8",
    run_bytes="i8",
    anchor=("i8", MAX_AXES),
    shape=("i8", MAX_AXES),
    strides=("i8", MAX_AXES),
)
def _read_runs(job: JobRecord, thread: Thread, variant: None) -> int:
    """Read a box that is whole after its `run_axis`: one run for each index of the axes before."""
    place = pointer(job.place, np.int64)
    descriptor = open_for_reading(address(place + _SHAPE + job.ndim))
    if descriptor < 0:
        return _FAILED
    is_read = size_of(descriptor) == place[_SIZE]
    for run in range(job.start, job.stop):
        offset = place[_OFFSET] + job.anchor[job.run_axis] * job.strides[job.run_axis]
        rest = run
        for axis in range(job.run_axis - 1, -1, -1):
            rest, index = divmod(rest, job.shape[axis])
            offset += (job.anchor[axis] + index) * job.strides[axis]
        target = job.target + run * job.run_bytes
        is_read = is_read and read_at(descriptor, offset, target, job.run_bytes)
    close(descriptor)
    return 0 if is_read else _FAILED


@row_step
def _plan_runs(
    extents: Ints,
    anchor: Ints,
    shape: Ints,
    itemsize: int,
    job: Out[Annotated[Record, _read_runs.fields, 0]],
    is_widened: Out[Ints],
) -> int:
    """Choose the box to read: the wanted one, widened along the last axes where that is cheap."""
    job.ndim = len(extents)
    job.run_axis = -1
    job.stop = 1
    stride = itemsize
    for axis in range(len(extents) - 1, -1, -1):
        job.anchor[axis] = anchor[axis]
        job.shape[axis] = shape[axis]
        job.strides[axis] = stride
        gap = (extents[axis] - shape[axis]) * stride
        if job.run_axis >= 0:
            job.stop *= shape[axis]
        elif gap >= _PAGE_BYTES or axis == 0:
            job.run_axis = axis
            job.run_bytes = shape[axis] * stride
        elif gap:
            job.anchor[axis] = 0
            job.shape[axis] = extents[axis]
            is_widened[0] = True
        stride *= extents[axis]
    if not job.run_bytes:
        job.stop = 0
    return 0


class StoredArray(Windowed):
    """An array that is still in its file, or a box of it."""

    is_shareable = True

    def __init__(self, row: RowBuilder, model: Slot, place: Slot) -> None:
        words = row.cells(_SHAPE + model.ndim)
        row.copy_sample(row.from_cells(words, [len(words)]), place)
        self._place = place
        self._stored_shape = words[_SHAPE:]
        self._anchor = row.constant([0] * model.ndim)
        self.window_axes = frozenset(range(model.ndim))
        shape = self._reordered(row, self._stored_shape)
        super().__init__(row, model.dtype, (None,) * model.ndim, "", shape)

    def _reordered(self, row: RowBuilder, cells: Cells) -> Cells:
        """A number for each axis, turned from the array's order to the file's, or back."""
        if self._place.layout == "C":
            return cells
        return row.joined([cells[axis] for axis in reversed(range(len(cells)))])

    def cropped(self, row: RowBuilder, box: Box) -> Self:
        row.add(anchor := row.copy_of(self._anchor), box.anchor)
        return self.changed(row, _anchor=anchor, extents=box.extents, shape=box.shape)

    def compute(self, row: RowBuilder) -> Slot:
        is_fortran = self._place.layout == "F"
        extents = self.extents[::-1] if is_fortran else self.extents
        anchor, shape = self._reordered(row, self._anchor), self._reordered(row, self.shape)
        job, is_widened = row.job(_read_runs), row.cells()
        row.step(
            _plan_runs, self._stored_shape, anchor, shape, self.dtype.itemsize, job, is_widened
        )
        read = Box.along(row, self, {})._replace(extents=(None,) * self.ndim)
        row.assign(read.anchor, job.field("anchor")[: self.ndim])
        row.assign(read.shape, job.field("shape")[: self.ndim])

        def read_into(target: Slot) -> None:
            row.run(
                job,
                reads={"place": self._place},
                writes={"target": target},
                nanoseconds=0.3 * self.dtype.itemsize,
                grain=_RUNS_IN_A_PART,
                fails=lambda _: whole.cut_off("it has changed since its header was read"),
            )

        output = row.sample(self.dtype, extents, self.layout, shape)
        with row.when(is_widened, 0):
            read_into(output)
        with row.when(is_widened, 1), row.on_demand():
            read_into(wider := row.sample(self.dtype, read.extents, "", read.shape))
            wanted = Box(anchor, shape, extents, self.window_axes)
            copy_window(row, wider, wanted.seen_from(row, read), output=output)
        if is_fortran:
            return transposed_slot(row, output, order=range(self.ndim)[::-1], layout=self.layout)
        return output
