"""The clips of some videos, as a dataset."""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.faults import DatasetChanged, is_bad_data
from dalilite._jit import ceil_div

from ...decoders.ffmpeg.sources import Source
from ...decoders.video.clip import Clip
from ...decoders.video.cursor import IdleCursors
from ...decoders.video.index import Index
from ...decoders.video.indexing import Indexes
from ...decoders.video.selection import FILL, Padding, require_clip_length, spread, too_short
from ..io.file_list import fingerprint_of
from ..io.threads import map_in_threads
from ..io.urls import URL
from .files import Bounds, VideoFiles

_REMOTE_LISTED_AT_ONCE = 16
_UNREADABLE = -1


class Cutting(NamedTuple):
    """How a run of frames is cut into clips, which start at equal steps.

    Attributes:
        reach: How many frames must be left for a clip that is not padded to start.
        most_padded: How many more clips may start after those, before the end; None for all.
        is_spread: Whether there is just one clip instead, spread over all frames.
        remedy: The option that pads, for an error to name.
    """

    length: int
    stride: int
    step: int
    reach: int
    padding: Padding
    most_padded: int | None
    remedy: str
    is_spread: bool = False

    def checked(self) -> "Cutting":
        """Raise for impossible numbers. A negative step becomes that of adjoining clips."""
        largest = max(self.length, self.stride, self.step)
        if min(self.length, self.stride) < 1 or self.step == 0 or largest >= 2**31:
            raise ValueError(
                "expected a positive sequence_length and stride, and a step other than 0, all "
                f"below 2**31; got {self.length}, {self.stride} and {self.step}"
            )
        require_clip_length(self.length)
        self.padding.checked()
        return self._replace(step=self.step if self.step > 0 else self.length * self.stride)

    def count(self, frames: int) -> int:
        """How many clips some frames give. Too few give one, for `frames` to refuse or to pad."""
        if self.is_spread:
            return 1
        unpadded = max(ceil_div(frames - self.reach + 1, self.step), 0)
        most = ceil_div(frames, self.step)
        if self.padding.pad_mode == "none":
            return max(unpadded, 1)
        return most if self.most_padded is None else min(unpadded + self.most_padded, most)

    def frames(self, number: int, run: range) -> Array:
        """The frames of clip `number` of a run."""
        if self.is_spread:
            return run.start + spread(self.length, len(run))
        numbers = number * self.step + self.stride * np.arange(self.length)
        within = self.padding.applied(numbers, len(run))
        if len(within) < self.length:
            raise too_short(len(run), numbers[-1] + 1, self.remedy)
        return np.where(within == FILL, FILL, run.start + within)


class Clips(Dataset):
    """The clips of each video in turn. A video that cannot be read counts as one, which then fails.

    Unless clips are spread, every video is indexed at the start, to count its frames.
    """

    def __init__(
        self, files: VideoFiles, bounds: Bounds, cutting: Cutting, sampling: Sampling
    ) -> None:
        self.files, self._bounds_of = files.listed(sampling)
        self._bounds = bounds
        self._cutting = cutting
        self.clip_length = cutting.length
        self._is_in_order = not sampling.shuffles
        self._indexes = Indexes()
        self._idle: IdleCursors | None = None
        self._runs = np.full((len(self.files), 2), _UNREADABLE)
        if not cutting.is_spread:
            self._runs[:] = self._find_runs()
        counts = [cutting.count(max(stop - start, 1)) for start, stop in self._runs.tolist()]
        self._ends = np.cumsum([0, *counts])
        self.labels = self.files.listing.labels.repeat(counts)
        self.classes = self.files.classes
        self.home = self.files.home
        self.passed_over = self.files.passed_over

    def _find_runs(self) -> list[tuple[int, int]]:
        """For each video, the first frame that is read and the one after the last."""

        def find(video: int) -> tuple[int, int]:
            try:
                run = self._run_of(video, self._indexes.of(self._source(video)))
            except Exception as error:
                if not is_bad_data(error):
                    raise
                return _UNREADABLE, _UNREADABLE
            return run.start, run.stop

        videos = range(len(self.files))
        if self.files.is_remote:
            return list(map_in_threads(find, videos, _REMOTE_LISTED_AT_ONCE))
        return list(map(find, videos))

    def _source(self, video: int) -> Source:
        path, storage = self.files.path(video), self.files.storage
        if not URL.match(path):
            return Source.on_disk(path)
        return Source.remote(path, functools.partial(storage.read_part, path), storage.size(path))

    def _run_of(self, video: int, index: Index) -> range:
        start, end = self._bounds_of[video].tolist()
        return self._bounds.frames(start, end, index)

    def _place(self, index: int) -> tuple[int, int]:
        """A clip's video, and its number among that video's clips."""
        video = int(self._ends.searchsorted(index, "right")) - 1
        return video, int(index - self._ends[video])

    def expect_threads(self, count: int) -> None:
        """Let `count` decoders wait for the next clip of their video, if clips come in order."""
        if self._is_in_order and self._idle is None:
            self._idle = IdleCursors(count)

    def clip(self, index: int) -> Clip:
        """Any thread may call this."""
        video, number = self._place(index)
        source = self._source(video)
        video_index = self._indexes.of(source)
        run = self._run_of(video, video_index)
        if not self._cutting.is_spread and [run.start, run.stop] != self._runs[video].tolist():
            raise DatasetChanged("the video has changed since it was listed")
        has_neighbours = self._ends[video + 1] - self._ends[video] > 1
        idle = self._idle if has_neighbours else None
        return Clip(source, video_index, self._cutting.frames(number, run), idle)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def name(self, index: int) -> str:
        return self.files.name(self._place(index)[0])

    def segment(self, index: int) -> str:
        video, number = self._place(index)
        if (first := self._runs[video, 0]) != _UNREADABLE:
            return f"@{first + number * self._cutting.step}"
        start, end = self._bounds_of[video]
        return f"@{start:.10g}-{end:.10g}" if start or end else ""

    def locate(self, index: int) -> str:
        return self.files.locate(self._place(index)[0]) + self.segment(index)

    def name_hashes(self) -> Array:
        # Clips of one video are too alike to go to different splits.
        return self.files.name_hashes().repeat(np.diff(self._ends))

    def stamp(self, index: int) -> object:
        return self.files.stamp(self._place(index)[0]), self.segment(index)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.files.fingerprint.encode(), self._bounds_of, self._runs)
