"""A list of files, and reading a batch of them."""

import array
import hashlib
import os
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.jit.files import NO_ROOM, read_file
from dalilite.memory import address_of
from dalilite.sampling import Dataset
from dalilite.stage import Stage
from dalilite.work import Call, Jobs, Steps, Table, in_sequence

from . import listing

PathName = str | os.PathLike[str]
HINTS = (
    "dont_use_mmap",
    "initial_fill",
    "lazy_init",
    "prefetch_queue_depth",
    "read_ahead",
    "skip_cached_images",
    "tensor_init_bytes",
)


class FileList(Dataset):
    """File names below one folder, and their labels, in arrays and not in Python objects."""

    def __init__(self, folder: str, entries: listing.Entries) -> None:
        # Absolute, so that a later change of the working folder cannot swap the files.
        self._shown, self._folder = folder, os.fsencode(os.path.join(Path(folder).absolute(), ""))
        self._names = bytearray()
        ends, labels = array.array("q", [0]), array.array("i")
        for name, label in entries:
            if not -(2**31) <= label < 2**31 or not name or 0 in name:
                raise ValueError(f"expected a path and an int32 label, got {name!r} and {label}")
            self._names += name
            ends.append(len(self._names))
            labels.append(label)
        self._ends, self.labels = np.frombuffer(ends, np.int64), np.frombuffer(labels, np.int32)
        self.usual_size = 0.0
        """A running guess at the mean size of a file."""

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return os.fsdecode(bytes(self._names[self._ends[index] : self._ends[index + 1]]))

    def locate(self, index: int) -> str:
        return os.path.join(self._shown, self.name(index))

    def fingerprint(self) -> Hashable:
        return os.path.realpath(self._folder), hashlib.sha256(self._names).digest()

    def path(self, index: int) -> Path:
        """A file's absolute path."""
        return Path(os.fsdecode(self._folder), self.name(index))

    def reading(self, indices: Array, arena: Array, used: Array) -> Call:
        """The call that reads files into `arena`. `used` counts its bytes."""
        names, starts = np.frombuffer(self._names, np.uint8), self._ends[indices]
        jobs = read_file.jobs(
            len(indices),
            folder=address_of(np.frombuffer(self._folder, np.uint8)),
            folder_size=len(self._folder) * (names[starts] != ord("/")),
            name=address_of(names) + starts,
            name_size=self._ends[indices + 1] - starts,
            arena=address_of(arena),
            capacity=len(arena),
            used=address_of(used),
        )
        return Call(read_file, jobs, scratch=len(self._folder) + jobs["name_size"].max() + 1)


def read_files(stage: Stage, files: FileList) -> Steps[Batch]:
    """The bytes of the files of a reader's stage."""
    indices = stage.indices
    addresses, sizes = np.zeros((2, len(stage)), np.int64)
    unread = np.ones(len(stage), np.bool_)
    owners: list[Array] = []
    # Asking for sizes first would open every file twice. Instead, files claim room in an arena
    # of a guessed size, and those that find none get a second one.
    rows, capacity = np.arange(len(stage)), int(2 * files.usual_size * len(stage))
    while len(rows) and len(owners) < 2:
        owners.append(stage.memory.take(capacity))
        used = np.zeros(1, np.int64)
        call = files.reading(indices[rows], owners[-1], used)
        table = Table(call, cost=in_sequence(len(rows)), nanoseconds=2e4 * len(rows), ahead=True)
        yield table
        addresses[rows], sizes[rows] = call.jobs["address"], call.jobs["size"]
        unread[rows] = table.status != 0
        rows = rows[table.status == NO_ROOM]
        capacity = int(sizes[rows].sum())

    if unread.any():
        jobs = Jobs(
            lambda row: np.frombuffer(files.path(indices[row]).read_bytes(), np.uint8),
            sizes,
            np.flatnonzero(unread),
        )
        yield jobs
        stage.reject(jobs.errors)
        for row, content in jobs.results.items():
            addresses[row], sizes[row] = address_of(content), len(content)
            owners.append(content)
    if len(stage):
        files.usual_size += (sizes.mean() - files.usual_size) / (8 if files.usual_size else 1)
    return Batch(sizes[:, None], np.uint8, "", addresses, owners)
