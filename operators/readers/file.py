"""`fn.readers.file`."""

import os
from collections.abc import Sequence

from dalilite.arguments import exclusive
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.sampling import Sampling
from dalilite.stage import Stage
from dalilite.work import Steps

from . import listing
from .file_list import HINTS, FileList, PathName, read_files


@operator(family="fn.readers", hints=HINTS)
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
    return (yield from read_files(stage, files)), Batch.of(files.labels[stage.indices, None])
