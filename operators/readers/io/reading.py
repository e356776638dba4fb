"""Reading a batch of files, or of parts of files."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import FutureWork, KernelWork, PythonWork, SetUp, in_sequence
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.faults import DatasetChanged
from dalilite._engine.stages.sample_cache import Unread
from dalilite._jit.files import NO_ROOM, read_file

from ...decoders.files import LocalFiles
from .file_list import FileList, paths_of
from .remote import Answer, Request

_WIDEST_GAP = 1 << 14
_LONGEST_REQUEST = 1 << 24

Place = tuple[int, slice]
"""The number of a request, and a part of its answer."""


class Parts(NamedTuple):
    """For each row, which bytes of its file to read."""

    offsets: Array
    sizes: Array


class _Contents(NamedTuple):
    """Where each row's bytes are, and the arenas that hold those which `read_file` has read."""

    addresses: Array
    sizes: Array
    arenas: list[Array]


def read_files(
    context: OpContext,
    files: FileList,
    indices: Array,
    parts: Parts | None = None,
    read_remote: Callable[[OpContext], SetUp[dict[int, Array]]] | None = None,
) -> SetUp[Batch]:
    """The bytes of one file for each row, or of a part of it.

    Args:
        read_remote: What gives each row's bytes in place of a request for just those.
    """
    addresses, sizes = np.zeros((2, len(context)), np.int64)
    arenas: list[Array] = []
    separate: dict[int, Array] = {}
    if files.is_remote and len(context):
        separate = yield from (
            read_remote(context) if read_remote else _read_remote(context, files, indices, parts)
        )
    else:
        into = _Contents(addresses, sizes, arenas)
        failed = yield from _read_without_gil(context, files, indices, parts, into)
        if len(failed):
            # Python's `open` can tell why the C library's failed, or may still succeed.
            work = PythonWork(functools.partial(_read_one, files, indices, parts), sizes, failed)
            yield work
            context.reject(work.errors)
            separate = work.results
    for row, content in separate.items():
        addresses[row] = address_of(content)
        sizes[row] = len(content)
    short = np.flatnonzero(sizes != parts.sizes).tolist() if parts else []
    context.reject(
        {row: DatasetChanged("the file has shrunk since it was listed") for row in short}
    )
    return Batch(sizes[:, None], np.uint8, "", addresses, (arenas, separate))


def _read_one(files: FileList, indices: Array, parts: Parts | None, row: int) -> Array:
    with open(files.path(indices[row]), "rb") as file:
        if parts:
            file.seek(parts.offsets[row])
        return np.frombuffer(file.read(parts.sizes[row] if parts else -1), np.uint8)


def _read_without_gil(
    context: OpContext, files: FileList, indices: Array, parts: Parts | None, into: _Contents
) -> SetUp[Array]:
    """Read local files, and note them in `into`. Returns the rows that failed."""
    names, ends, _ = files.listing
    folder = np.frombuffer(files.folder, np.uint8)
    is_unread = np.ones(len(context), np.bool_)
    rows = np.arange(len(context))
    # Asking for sizes first would open every file twice. Instead, files claim room in an arena
    # of a guessed size, and those that find none get a second one.
    capacity = int(parts.sizes.sum() if parts else 2 * files.usual_size * len(context))
    while len(rows) and len(into.arenas) < 2:
        arena = context.memory.take(capacity)
        into.arenas.append(arena)
        used = np.zeros(1, np.int64)
        starts = ends[indices[rows]]
        is_relative = ~files.listing.are_absolute(indices[rows])
        jobs = read_file.jobs(
            len(rows),
            folder=address_of(folder),
            folder_size=len(files.folder) * is_relative,
            name=address_of(names) + starts,
            name_size=ends[indices[rows] + 1] - starts,
            offset=parts.offsets[rows] if parts else 0,
            size=parts.sizes[rows] if parts else -1,
            arena=address_of(arena),
            capacity=capacity,
            used=address_of(used),
        )
        scratch = len(folder) + jobs["name_size"].max() + 1
        call = KernelCall(read_file, jobs, scratch=scratch, holds=(folder, names, arena, used))
        work = KernelWork(
            call, cost=in_sequence(len(rows)), nanoseconds=2e4 * len(rows), ahead=True
        )
        yield work
        into.addresses[rows] = jobs["address"]
        into.sizes[rows] = np.maximum(jobs["size"], 0)
        is_unread[rows] = work.status != 0
        rows = rows[work.status == NO_ROOM]
        capacity = int(into.sizes[rows].sum())
    if len(context):
        # A moving average, which the first batch starts.
        files.usual_size += (into.sizes.mean() - files.usual_size) / (8 if files.usual_size else 1)
    return np.flatnonzero(is_unread)


def coalesced(files: FileList, indices: Array, parts: Parts) -> tuple[list[Request], list[Place]]:
    """The requests for a part of each of some files. Parts that lie close together share one."""
    urls = {index: files.path(index) for index in set(indices.tolist())}
    rows = list(zip(indices.tolist(), parts.offsets.tolist(), parts.sizes.tolist(), strict=True))
    spans: list[list[int]] = []  # Each request's file, start and end.
    places: dict[int, Place] = {}
    for row in np.lexsort((parts.offsets, indices)).tolist():
        index, start, size = rows[row]
        end = start + size
        last_index, first, last = spans[-1] if spans else (-1, 0, 0)
        if index == last_index and start - last <= _WIDEST_GAP and end - first <= _LONGEST_REQUEST:
            spans[-1][2] = max(end, last)
        else:
            first = start
            spans.append([index, start, max(end, start + 1)])
        places[row] = len(spans) - 1, slice(start - first, end - first)
    requests = [Request(urls[index], start, end) for index, start, end in spans]
    return requests, [places[row] for row in range(len(rows))]


def contents_at(context: OpContext, found: Sequence[tuple[Answer, slice]]) -> dict[int, Array]:
    """Each row's bytes, from its answer and its part of that. A row without any is rejected."""
    context.reject({row: one for row, (one, _) in enumerate(found) if isinstance(one, Exception)})
    return {
        row: np.frombuffer(one, np.uint8)[span]
        for row, (one, span) in enumerate(found)
        if isinstance(one, bytes)
    }


def _read_remote(
    context: OpContext, files: FileList, indices: Array, parts: Parts | None
) -> SetUp[dict[int, Array]]:
    if parts:
        requests, places = coalesced(files, indices, parts)
    else:
        requests = [Request(files.path(index)) for index in indices]
        places = [(row, slice(None)) for row in range(len(context))]
    future = files.storage.fetch(requests, files.spread_paths())
    yield FutureWork([future])
    return contents_at(context, [(future.result()[number], span) for number, span in places])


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
        self._context = context
        self._files = files

    def compute(self) -> SetUp[Batch]:
        return read_files(self._context, self._files, self._context.indices)

    def only(self, rows: Array) -> SetUp[Batch]:
        part = self._context.take(rows)
        return read_files(part, self._files, part.indices)


class _LocalFiles(_UnreadFiles, LocalFiles):
    def paths(self, rows: Array | None = None) -> Batch:
        indices = self._context.indices
        return paths_of(self._files, indices if rows is None else indices[rows])
