"""`fn.readers.sequence`."""

import itertools
from collections import defaultdict

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import RGB, DALIImageType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset, composed
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.splits import hashes_of
from dalilite._engine.stages.context import OpContext

from ..decoders.raster.decoding import decode_batch
from ..decoders.raster.headers import Reading
from ..tensor.frames import stacked
from .io.file_list import HINTS, FileList, PathName, file_lister, fingerprint_of
from .io.listing import IMAGE_FILTERS, Listing, Tree, in_folder
from .io.reading import read_files


class _Sequences(Dataset):
    """Runs of frames. A *video* is the frames that lie directly in one folder, at any depth.

    Attributes:
        firsts: Each sequence's first frame, counted through the frames of one video after another.
        offsets: From a sequence's first frame to each of its frames.
    """

    def __init__(self, frames: FileList, length: int, step: int, stride: int) -> None:
        self.frames = frames
        self.offsets = np.arange(length) * stride
        self.home = frames.home
        videos = defaultdict(list)
        for index in range(len(frames)):
            videos[frames.name(index).rpartition("/")[0]].append(index)
        self._files = np.concatenate(list(videos.values()))
        spans = itertools.pairwise(np.cumsum([0, *map(len, videos.values())]))
        firsts = [np.arange(start, end - self.offsets[-1], step) for start, end in spans]
        self.firsts = np.concatenate(firsts)
        self._sequences_by_video = dict(zip(videos, map(len, firsts), strict=True))
        if not len(self):
            raise ValueError(
                f"found no folder with the {self.offsets[-1] + 1} frames of a sequence"
            )

    def __len__(self) -> int:
        return len(self.firsts)

    def files_of(self, indices: Array | int) -> Array:
        """A row for each of some sequences, with its frames' indices in `frames`."""
        return self._files[np.add.outer(self.firsts[indices], self.offsets)]

    def name(self, index: int) -> str:
        return self.frames.name(self.files_of(index)[0])

    def locate(self, index: int) -> str:
        return f"the sequence from {self.frames.locate(self.files_of(index)[0])}"

    def stamp(self, index: int) -> object:
        return list(map(self.frames.stamp, self.files_of(index)))

    def name_hashes(self) -> Array:
        # Sequences of one video may share frames, and so must go to the same split.
        counts = self._sequences_by_video
        return hashes_of(map(composed, counts)).repeat(list(counts.values()))

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.frames.fingerprint.encode(), self.firsts)


@operator(family="fn.readers", hints=HINTS)
def sequence(
    *,
    file_root: PathName,
    sequence_length: int,
    step: int = 1,
    stride: int = 1,
    image_type: DALIImageType = RGB,
    sampling: Sampling,
) -> DataNode:
    """Read and decode sequences of frames, as uint8 FHWC.

    Args:
        file_root: A folder for each video, with an image for each frame, in the order of names.
        sequence_length: The frames of a sample. It never spans two videos.
        step: From one sequence's first frame to the next one's.
        stride: From one frame of a sequence to the next.
        image_type: The colour space.
    """
    if min(sequence_length, step, stride) < 1:
        raise ValueError("expected a positive sequence_length, step and stride")

    def search(tree: Tree) -> Listing:
        return Listing.of(in_folder(tree, IMAGE_FILTERS, None, False, are_classes=False))

    frames = file_lister(file_root, None, None, None, None, search)
    reader = lambda: _Sequences(frames(), sequence_length, step, stride), sampling
    return Node(_set_up, (), {"space": image_type}, reader=reader).outputs()[0]


def _set_up(context: OpContext, *, space: DALIImageType) -> SetUp[Batch]:
    sequences: _Sequences = context.state
    counts = np.full(len(context), len(sequences.offsets))
    indices = sequences.files_of(context.indices).ravel()
    frames = context.take(np.arange(len(context)).repeat(counts))
    content = yield from read_files(frames, sequences.frames, indices)
    images = yield from decode_batch(frames, content, Reading(space, turns=True))
    return (yield from stacked(context, images, counts, "F"))
