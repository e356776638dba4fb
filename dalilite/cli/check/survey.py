"""Decoding all files of one reader's output, to find the bad ones and the duplicates."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dalilite import pipeline_def
from dalilite._engine.batches.arrays import Array
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.pool.work import SetUp
from dalilite.cli.batches import Batches, Computed
from dalilite.cli.check.media import Medium
from dalilite.cli.check.statistics import (
    DIGEST_BYTES,
    Report,
    Statistics,
    VideoStatistics,
    measure_clips,
    measure_images,
)
from dalilite.cli.console import progress
from dalilite.operators.decoders.video.examining import examined

_Measure = Callable[[DataNode], list[DataNode]]
"""From a node of files to what is measured of each. The first output is the file's digest."""


def _chosen_parts(batches: Batches, chosen: Array) -> Iterator[SetUp[Computed]]:
    """Of each batch, the members that are `chosen`, if it has any."""
    for number in range(len(batches)):
        start = number * batches.size
        members = np.flatnonzero(chosen[start : start + batches.size])
        if len(members):
            yield batches.compute(number, only=members)


class Survey:
    """The files of one node.

    Args:
        read: Records a reader, and returns that node.

    Attributes:
        image_sizes: After `run`, each sample's height and width; 0 if it is no readable image.
    """

    def __init__(self, read: Callable[[], DataNode], threads: int | None) -> None:
        self._read = read
        self._threads = threads
        self._image_batches = self._measuring(measure_images)
        self.dataset = self._image_batches.dataset
        self._digests = np.zeros((len(self.dataset), DIGEST_BYTES), np.uint8)
        self._is_read = np.zeros(len(self.dataset), np.bool_)
        self._errors: dict[int, str] = {}
        self.image_sizes = np.zeros((len(self.dataset), 2), np.int32)

    def _measuring(self, measure: _Measure) -> Batches:
        @pipeline_def(batch_size=16, num_threads=self._threads, on_error="skip")
        def pipeline() -> list[DataNode]:
            return measure(self._read())

        return Batches(pipeline())

    def run(self, media: Array) -> Report:
        """Decode each as its `Medium`, and report on the kinds that there are."""
        is_image, is_audio, is_video = (media == medium for medium in Medium)
        images, clips, videos = Statistics(), Statistics(), VideoStatistics()
        with progress(len(self.dataset)) as advance:
            self._measure(self._image_batches, is_image, images.add, advance)
            if is_audio.any():
                self._measure(self._measuring(measure_clips), is_audio, clips.add, advance)
            if is_video.any():
                self._measure(self._measuring(examined), is_video, videos.add, advance)
        report = {}
        if images.sizes:
            self.image_sizes[self._is_read & is_image] = np.concatenate(images.sizes)
            report["images"] = images.report(["height", "width"])
        if clips.sizes:
            report["audio"] = clips.report(["seconds"])
        if videos.sizes:
            report["videos"] = videos.report()
        return report

    def _measure(
        self,
        batches: Batches,
        chosen: Array,
        add: Callable[[Computed], None],
        advance: Callable[[int], None],
    ) -> None:
        for batch in batches.run(_chosen_parts(batches, chosen)):
            self._errors |= {batch.indices[member]: error for member, error in batch.errors.items()}
            if indices := [batch.indices[member] for member in batch.members]:
                add(batch)
                self._digests[indices] = batch.outputs[0].as_array()[:, :DIGEST_BYTES]
                self._is_read[indices] = True
            advance(len(batch.members) + len(batch.errors))

    def unreadable(self, name: Callable[[int], str]) -> list[dict[str, str]]:
        """Each file that failed, with its error."""
        return [{"file": name(index), "error": error} for index, error in self._errors.items()]

    def duplicates(self, name: Callable[[int], str]) -> list[list[str]]:
        """The groups of files that have the same bytes."""
        indices = np.flatnonzero(self._is_read)
        digests = self._digests[indices].view(f"V{DIGEST_BYTES}")[:, 0]
        _, groups, counts = np.unique(digests, return_inverse=True, return_counts=True)
        found: dict[int, list[str]] = {}
        for row in np.flatnonzero(counts[groups] > 1):
            found.setdefault(groups[row], []).append(name(int(indices[row])))
        return list(found.values())


def other_sizes(surveys: Sequence[Survey]) -> list[int]:
    """The samples whose images are not all of one size, as an image and its mask should be."""
    if len(surveys) < 2:
        return []
    sizes = np.stack([survey.image_sizes for survey in surveys])
    differs = (sizes != sizes.max(axis=0)) & (sizes > 0)
    return np.flatnonzero(differs.any(axis=(0, 2))).tolist()
