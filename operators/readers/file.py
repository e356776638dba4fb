"""`fn.readers.file`."""

import array
import hashlib
import os
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from dalilite.arguments import exclusive
from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.jit.files import NO_ROOM, read_file
from dalilite.memory import address_of
from dalilite.sampling import Dataset, Sampling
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

    def read(self, index: int) -> Array:
        """One file's bytes, through Python."""
        path = Path(os.fsdecode(self._folder), self.name(index))
        return np.frombuffer(path.read_bytes(), np.uint8)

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


@operator(family="readers", hints=HINTS)
def file(
    *,
    file_root: PathName | None = None,
    file_list: PathName | None = None,
    files: Sequence[PathName] | None = None,
    labels: Sequence[int] | None = None,
    file_filters: Sequence[str] | None = None,
    dir_filters: Sequence[str] | None = None,
    case_sensitive_filter: bool = False,
    random_shuffle: bool = False,
    shuffle_after_epoch: bool = False,
    shuffle_after_epoch_seed: int | None = None,
    shard_id: int = 0,
    num_shards: int = 1,
    stick_to_shard: bool = False,
    pad_last_batch: bool = False,
    seed: int = -1,
) -> list[DataNode]:
    """Read whole files, with their labels.

    Args:
        file_root: A folder with a subfolder for each class, searched to any depth. Classes are
            numbered in byte order, empty ones too. A folder of files alone gives label 0. With
            `file_list` or `files`, this is what their names are relative to.
        file_list: A text file with a name and a label on each line. Names are relative to the
            list unless `file_root` is given.
        files: The names themselves.
        labels: A label for each of `files`; by default, its index.
        file_filters: Patterns such as ``"*.jpg"`` for searching `file_root`. The default is the
            usual suffixes of images and audio.
        dir_filters: Patterns for the class folders. With these, loose files are left out.
        case_sensitive_filter: Whether the patterns tell upper from lower case.
        random_shuffle: Whether to shuffle the whole dataset, anew each epoch.
        shuffle_after_epoch: The same here; DALI's other way to ask for it.
        shuffle_after_epoch_seed: With the epoch, decides which samples make up each shard. It
            must be the same on all ranks.
        shard_id: Which shard to read, from 0.
        num_shards: How many parts the dataset is split into.
        stick_to_shard: Whether to read the same samples every epoch, and not move on a shard.
        pad_last_batch: Whether to repeat each shard's last sample to fill its last batch.
        seed: Decides the order within a shard. -1 derives it from the pipeline's.

    Returns:
        Each file's uint8 bytes, and its int32 label of shape ``(1,)``.
    """
    exclusive(file_list=file_list, files=files)
    if file_root is None and file_list is None and files is None:
        raise ValueError("expected file_root, file_list or files")
    if labels is not None and (files is None or len(labels) != len(files)):
        raise ValueError(f"expected as many files as labels, of which there are {len(labels)}")
    root = os.fspath(file_root or "")

    def list_files() -> FileList:
        if files is not None:
            pairs = zip(map(os.fsencode, files), labels or range(len(files)), strict=True)
            found, where = FileList(root, pairs), "files"
        elif file_list is not None:
            where = os.fspath(file_list)
            found = FileList(root or os.path.dirname(where), listing.in_list(where))
        else:
            entries = listing.in_folder(root, file_filters, dir_filters, case_sensitive_filter)
            found, where = FileList(root, entries), f"{root} that match the filters"
        if not len(found):
            raise ValueError(f"found no files in {where}")
        return found

    sampling = Sampling(
        random_shuffle,
        shuffle_after_epoch,
        shuffle_after_epoch_seed,
        shard_id,
        num_shards,
        stick_to_shard,
        pad_last_batch,
    )
    return Node(_set_up, num_outputs=2, seed=seed, reader=(list_files, sampling)).outputs()


def _set_up(stage: Stage) -> Steps[tuple[Batch, Batch]]:
    files: FileList = stage.state
    indices = stage.rows.indices
    assert indices is not None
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
        jobs = Jobs(lambda row: files.read(indices[row]), sizes, np.flatnonzero(unread))
        yield jobs
        stage.reject(jobs.errors)
        for row, content in jobs.results.items():
            addresses[row], sizes[row] = address_of(content), len(content)
            owners.append(content)
    if len(stage):
        files.usual_size += (sizes.mean() - files.usual_size) / (8 if files.usual_size else 1)
    contents = Batch(sizes[:, None], np.uint8, "", addresses, owners)
    return contents, Batch.of(files.labels[indices, None])
