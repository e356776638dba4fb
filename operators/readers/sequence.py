"""`fn.readers.sequence`."""

import itertools

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import RGB, DALIImageType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext

from ..decoders.raster.decoding import decode_batch
from ..decoders.raster.headers import Reading
from ..tensor.frames import stacked
from .io.file_list import HINTS, FileList, PathName, file_lister, fingerprint_of
from .io.listing import IMAGE_FILTERS, Listing, Tree, in_folder
from .io.reading import read_files


class _Sequences(Dataset):
    """Each is the files at `offsets` from one of `firsts`."""

    def __init__(self, frames: FileList, length: int, step: int, stride: int) -> None:
        self.frames = frames
        self.offsets = np.arange(length) * stride
        self.home = frames.home
        edges = np.bincount(frames.listing.labels + 1).cumsum()
        spans = itertools.pairwise(edges)
        self.firsts = np.concatenate([np.arange(a, b - self.offsets[-1], step) for a, b in spans])
        if not len(self):
            raise ValueError(
                f"found no folder with the {self.offsets[-1] + 1} frames of a sequence"
            )

    def __len__(self) -> int:
        return len(self.firsts)

    def name(self, index: int) -> str:
        return self.frames.name(self.firsts[index])

    def locate(self, index: int) -> str:
        return f"the sequence from {self.frames.locate(self.firsts[index])}"

    def stamp(self, index: int) -> object:
        return list(map(self.frames.stamp, self.firsts[index] + self.offsets))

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
    indices = (sequences.firsts[context.indices, None] + sequences.offsets).ravel()
    frames = context.take(np.arange(len(context)).repeat(counts))
    content = yield from read_files(frames, sequences.frames, indices)
    images = yield from decode_batch(frames, content, Reading(space, turns=True))
    return (yield from stacked(context, images, counts, "F"))
