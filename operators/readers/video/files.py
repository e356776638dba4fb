"""Finding a reader's videos, and the parts of them that a list names."""

import math
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.arguments import exclusive

from ...decoders.video.index import Index
from ..io import urls
from ..io.file_list import FileList, PathName, file_lister
from ..io.inputs import Input
from ..io.listing import VIDEO_FILTERS, Listing, Tree, in_folder, in_list, listed_path, matcher
from ..io.storage import Options, Storage

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?"
_LINE = re.compile(rf"(.+?)\s+([-+]?\d+)(?:\s+({_NUMBER})(?:\s+({_NUMBER}))?)?")
_CLOCK_SLACK_SECONDS = 1e-6
"""A time that is written as a decimal number may miss its frame's by this much."""


class VideoFiles(NamedTuple):
    """The options that say which videos are read. Give one of the first three.

    Args:
        filenames: The videos' paths or URLs.
        file_root: A folder with a subfolder of videos for each class, as for `fn.readers.file`.
        file_list: A text file with ``name label [start [end]]`` on each line. Negative bounds count
            from the video's end, and an end of 0 is that end. Names are relative to the working
            folder or to the list, whichever has the first; two different files are an error.
        labels: A label for each of `filenames`; an empty list numbers them.
        storage_options: For URLs, fsspec's options.
    """

    filenames: Sequence[PathName] | None = None
    file_root: PathName | None = None
    file_list: PathName | None = None
    labels: Sequence[int] | None = None
    storage_options: Options = None

    def checked(self) -> "VideoFiles":
        """Raise unless the videos are named in one way. DALI's empty defaults count as none."""
        names = "filenames", "file_root", "file_list"
        ways = {name: getattr(self, name) or None for name in names}
        exclusive(**ways)
        if not any(ways.values()):
            raise ValueError("expected filenames, file_root or file_list")
        if self.labels and len(self.labels) != len(self.filenames or ()):
            raise ValueError(f"expected as many filenames as labels, which are {len(self.labels)}")
        return self._replace(**ways)

    @property
    def has_labels(self) -> bool:
        """Whether the reader has an output for them."""
        return self.labels is not None or self.filenames is None

    def listed(self, sampling: Sampling) -> tuple[FileList, Array]:
        """The videos, and a row with the start and the end of each."""
        if self.file_list is not None:
            return _from_list(os.fspath(self.file_list), Storage(self.storage_options))
        if isinstance(self.file_root, Input):
            files = self.file_root.listed(matcher(VIDEO_FILTERS, False), sampling)
            if not isinstance(files, FileList):
                raise ValueError(
                    "expected videos as files of their own; read those of an archive or a table "
                    "with fn.readers.file and fn.decoders.video"
                )
        else:
            named = self.filenames, self.labels or None
            files = file_lister(self.file_root, None, *named, self.storage_options, _search)()
        return files, np.zeros((len(files), 2))


def _search(tree: Tree) -> Listing:
    return Listing.of(in_folder(tree, VIDEO_FILTERS, None, False))


def _from_list(path: str, storage: Storage) -> tuple[FileList, Array]:
    lines = in_list(path, storage, labelled=False)
    entries, bounds = [], []
    for line in map(lines.name, range(len(lines.labels))):
        if not (fields := _LINE.fullmatch(line)):
            raise ValueError(f"expected 'name label [start [end]]' in {path}, got {line!r:.200}")
        name, label, start, end = fields.groups("0")
        entries.append((os.fsencode(name), int(label)))
        bounds.append((float(start), float(end)))
    if not entries:
        raise ValueError(f"found no files in {path}")
    folder = _folder_of([os.fsdecode(name) for name, _ in entries], path)
    return FileList(folder, Listing.of(entries), storage), np.array(bounds)


def _folder_of(names: list[str], list_path: str) -> str:
    """What a list's names are relative to. Its first relative name decides for all."""
    beside = urls.parent(list_path)
    if urls.URL.match(list_path):
        return beside
    relative = (name for name in names if not (os.path.isabs(name) or urls.URL.match(name)))
    first = next(relative, names[0])
    return "" if listed_path(first, beside, "list") == first else beside


class Bounds(NamedTuple):
    """How a list's start and end become frames.

    Attributes:
        are_frames: Whether they are frames' numbers, and not seconds from the first frame.
        start_goes_up: Whether a start between two frames means the later one.
        end_goes_up: Whether an end between two frames means the later one.
        includes_end: Whether the frame at the end is read too.
    """

    are_frames: bool
    start_goes_up: bool
    end_goes_up: bool
    includes_end: bool = False

    def frames(self, start: float, end: float, video: Index) -> range:
        """The frames between two bounds."""
        count = len(video)
        first = self._frame(start, video, self.start_goes_up) if start else 0
        stop = count
        if end:
            stop = self._frame(end, video, self.end_goes_up) + self.includes_end
        frames = range(max(first, 0), min(stop, count))
        if not frames:
            raise ValueError(
                f"it has no frames from {start:g} to {end:g}: its {count:,} frames take "
                f"{video.duration:g} s"
            )
        return frames

    def _frame(self, bound: float, video: Index, goes_up: bool) -> int:
        if self.are_frames:
            number = math.ceil(bound) if goes_up else math.floor(bound)
            return number + len(video) if bound < 0 else number
        edges = np.append(video.times, video.duration)
        seconds = bound + video.duration if bound < 0 else bound
        if goes_up:
            return int(edges.searchsorted(seconds - _CLOCK_SLACK_SECONDS))
        return int(edges.searchsorted(seconds + _CLOCK_SLACK_SECONDS)) - 1
