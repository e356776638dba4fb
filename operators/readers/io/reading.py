"""Reading a batch of files, or of parts of files."""

import os

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import FutureWork, KernelWork, PythonWork, SetUp, in_sequence
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.faults import DatasetChanged
from dalilite._engine.stages.sample_cache import Unread
from dalilite._jit import align_up
from dalilite._jit.files import NO_ROOM, read_file

from ...decoders.files import LocalFiles
from .file_list import FileList
from .remote import Request

Parts = tuple[Array, Array]
"""For each row, an offset and a number of bytes."""

_WIDEST_GAP, _LONGEST_REQUEST = 1 << 14, 1 << 24
_PATH_BYTES = 128
"""Paths are padded to a multiple of this, or each short length would get a program of its own."""


def read_files(
    context: OpContext, files: FileList, indices: Array, parts: Parts | None = None
) -> SetUp[Batch]:
    """The bytes of one file for each row, or of a part of it."""
    addresses, sizes = np.zeros((2, len(context)), np.int64)
    owners: list[Array] = []
    contents: dict[int, Array] = {}
    if files.is_remote and len(context):
        contents = yield from _from_afar(context, files, indices, parts)
    elif len(
        rows := (yield from _natively(context, files, indices, parts, (addresses, sizes, owners)))
    ):

        def read(row: int) -> Array:
            # Python's `open` can tell why the C library's failed, or may still succeed.
            with open(files.path(indices[row]), "rb") as file:
                if parts:
                    file.seek(parts[0][row])
                return np.frombuffer(file.read(parts[1][row] if parts else -1), np.uint8)

        jobs = PythonWork(read, sizes, rows)
        yield jobs
        context.reject(jobs.errors)
        contents = jobs.results
    for row, content in contents.items():
        addresses[row], sizes[row] = address_of(content), len(content)
    short = np.flatnonzero(sizes != parts[1]).tolist() if parts else []
    context.reject(
        {row: DatasetChanged("the file has shrunk since it was listed") for row in short}
    )
    return Batch(sizes[:, None], np.uint8, "", addresses, (owners, contents))


def _natively(
    context: OpContext,
    files: FileList,
    indices: Array,
    parts: Parts | None,
    into: tuple[Array, Array, list[Array]],
) -> SetUp[Array]:
    """Fill in addresses, sizes and their owners, without the GIL. Returns the rows that failed."""
    addresses, sizes, owners = into
    names, ends, _ = files.listing
    folder = np.frombuffer(files.folder, np.uint8)
    unread, rows = np.ones(len(context), np.bool_), np.arange(len(context))
    # Asking for sizes first would open every file twice. Instead, files claim room in an arena
    # of a guessed size, and those that find none get a second one.
    capacity = int(parts[1].sum() if parts else 2 * files.usual_size * len(context))
    while len(rows) and len(owners) < 2:
        owners.append(context.memory.take(capacity))
        used, starts = np.zeros(1, np.int64), ends[indices[rows]]
        jobs = read_file.jobs(
            len(rows),
            folder=address_of(folder),
            folder_size=len(files.folder) * (names[starts] != ord("/")),
            name=address_of(names) + starts,
            name_size=ends[indices[rows] + 1] - starts,
            offset=parts[0][rows] if parts else 0,
            size=parts[1][rows] if parts else -1,
            arena=address_of(owners[-1]),
            capacity=capacity,
            used=address_of(used),
        )
        scratch = len(folder) + jobs["name_size"].max() + 1
        call = KernelCall(read_file, jobs, scratch=scratch, holds=(folder, names, owners[-1], used))
        table = KernelWork(
            call, cost=in_sequence(len(rows)), nanoseconds=2e4 * len(rows), ahead=True
        )
        yield table
        addresses[rows], sizes[rows] = jobs["address"], np.maximum(jobs["size"], 0)
        unread[rows] = table.status != 0
        rows = rows[table.status == NO_ROOM]
        capacity = int(sizes[rows].sum())
    if len(context):
        files.usual_size += (sizes.mean() - files.usual_size) / (8 if files.usual_size else 1)
    return np.flatnonzero(unread)


def _from_afar(
    context: OpContext, files: FileList, indices: Array, parts: Parts | None
) -> SetUp[dict[int, Array]]:
    """Parts that lie close together in one file share a request."""
    requests: list[Request] = []
    places: dict[int, tuple[int, slice]] = {}
    for row in np.lexsort((parts[0], indices)).tolist() if parts else range(len(context)):
        url = files.path(indices[row])
        if not parts:
            places[row] = len(requests), slice(None)
            requests.append(Request(url))
            continue
        start, end = int(parts[0][row]), int(parts[0][row] + parts[1][row])
        last_url, first, last = requests[-1] if requests else ("", 0, 0)
        assert first is not None and last is not None  # noqa: PT018
        if url == last_url and start - last <= _WIDEST_GAP and end - first <= _LONGEST_REQUEST:
            requests[-1] = Request(url, first, max(end, last))
        else:
            requests.append(Request(url, first := start, max(end, start + 1)))
        places[row] = len(requests) - 1, slice(start - first, end - first)
    future = files.storage.fetch(requests, files.spread_paths())
    yield FutureWork([future])
    answers = {row: future.result()[number] for row, (number, _) in places.items()}
    context.reject({row: one for row, one in answers.items() if isinstance(one, Exception)})
    return {
        row: np.frombuffer(one, np.uint8)[places[row][1]]
        for row, one in answers.items()
        if isinstance(one, bytes)
    }


def paths_of(files: FileList, indices: Array) -> Batch:
    """The paths of some local files, as `LocalFiles.paths` gives them."""
    names, ends, _ = files.listing
    spans = zip(ends[indices].tolist(), ends[indices + 1].tolist(), strict=True)
    paths = [os.path.join(files.folder, names[start:end].tobytes()) for start, end in spans]
    width = align_up(max(map(len, paths), default=0) + 1, _PATH_BYTES)
    return Batch.of(np.array(paths, f"S{width}").view(np.uint8).reshape(len(paths), width))


def whole_files(context: OpContext) -> SetUp[Batch | Unread]:
    """The files of a reader's stage. A decoder may be left to ask for only what it needs."""
    files = context.state
    if not files.is_remote:
        return _LocalFiles(context, files)
    unread = _UnreadFiles(context, files)
    return unread if context.resources.cache else (yield from unread.compute())


class _UnreadFiles(Unread):
    def __init__(self, context: OpContext, files: FileList) -> None:
        super().__init__(np.zeros((len(context), 1), np.int64), np.uint8)
        self._context, self._files = context, files

    def compute(self) -> SetUp[Batch]:
        return read_files(self._context, self._files, self._context.indices)

    def only(self, rows: Array) -> SetUp[Batch]:
        part = self._context.take(rows)
        return read_files(part, self._files, part.indices)


class _LocalFiles(_UnreadFiles, LocalFiles):
    def paths(self, rows: Array | None = None) -> Batch:
        indices = self._context.indices
        return paths_of(self._files, indices if rows is None else indices[rows])
