"""What a reader lists: numbered samples, and what each is called.

A reader gives each sample's `name`, and the `segment` of it if several samples share one file.
Error messages, the manifest and the names of outputs all derive from those two.
"""

import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.processes import ProcessOptions
from dalilite._engine.sampling.splits import hashes_of

_BLOCKS_IN_A_WINDOW = 32


def as_text(name: bytes) -> str:
    """A name from a list or an archive. On Windows, `os.fsdecode` raises unless it is UTF-8."""
    return name.decode(sys.getfilesystemencoding(), "surrogateescape")


def composed(name: str) -> str:
    """A name with its accents in one form (NFC), whether or not macOS has decomposed them."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """What is equal for names that a disk may confuse: it may ignore case and accents' forms."""
    return composed(name.upper().casefold())


def block_length(window: int) -> int:
    """The most samples that a block should have, so that a window draws on many."""
    return max(window // _BLOCKS_IN_A_WINDOW, 1)


class Dataset(ABC):
    """Numbered samples. A reader adds only the way from an index to a sample.

    Attributes:
        labels: Each sample's class, if that is known without reading it.
        classes: The name of each label, if they have names.
        home: Where the dataset is, which tells two of equal `fingerprint` apart.
        has_own_names: Whether the names come from the data, and do not only count the samples.
        extra_prefetch: How many more samples should be in flight, because reading them takes long.
        passed_over: By suffix, how many files of the command line's INPUT are not of a wanted kind.
        lost_shards: By the index of one bad sample that stands for it, the error of each file of
            many samples that cannot be listed.
        block_starts: If samples are cheap only in runs within blocks, such as row groups: each
            block's first index, and then the number of all samples.
        default_window: Among how many samples of such blocks to shuffle, unless all fit in memory.
        most_open_blocks: How many blocks may be partly read at a time.
    """

    labels: Array | None = None
    classes: Sequence[str] | None = None
    home: object = None
    has_own_names = True
    extra_prefetch = 0
    passed_over: Mapping[str, int] = MappingProxyType({})
    lost_shards: Mapping[int, str] = MappingProxyType({})
    block_starts: Array | None = None
    default_window: int | None = None
    most_open_blocks = 16

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's name within the dataset."""

    def source_info(self, index: int, reader_output: int) -> str:
        """Where one of a sample's parts was read from, in the form that DALI gives."""
        return self.name(index)

    def segment(self, index: int) -> str:
        """What tells a sample from others of the same file, such as ``"@1.5-3"``; mostly empty."""
        return ""

    def full_name(self, index: int) -> str:
        """A sample's name in a list of all of them, such as the manifest."""
        return self.name(index) + self.segment(index)

    def locate(self, index: int) -> str:
        """Where the user finds a sample."""
        return self.full_name(index)

    def output_name(self, index: int) -> str:
        """A path for what is made from a sample."""
        return self.full_name(index)

    def annotated_sizes(self, indices: Array) -> Array | None:
        """The height and width that some samples' annotations state for their images, if any do."""
        return None

    def stamp(self, index: int) -> object:
        """Plain values that change when a sample does."""
        return self.name(index)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the listing, which stays the same when the dataset is moved."""

    def is_twin_of(self, other: "Dataset") -> bool:
        """Whether both list the very same samples."""
        return self.home == other.home and self.fingerprint == other.fingerprint

    def name_hashes(self) -> Array:
        """For `split`, a uint64 for each sample that stays when samples are added or all move.

        Trained models depend on these, so a sample's hash must never change.
        """
        return hashes_of(composed(self.full_name(index)) for index in range(len(self)))

    def numbers(self, name: str) -> Array:
        """For `bucket_by`, a float for each sample. NaN stands for a sample that is bad anyway."""
        raise ValueError(
            f"this reader does not know each sample's {name!r}; give bucket_by a number for each"
        )

    def blocks(self, window: int) -> Array:
        """The `block_starts` for shuffling within a window."""
        if self.block_starts is not None:
            return self.block_starts
        return np.append(np.arange(0, len(self), block_length(window)), len(self))

    def expect_window(self, window: int, open_blocks: int) -> None:  # noqa: B027
        """Prepare for any order among `window` samples of up to `open_blocks` blocks."""

    def expect(self, samples_in_flight: int) -> None:  # noqa: B027
        """Prepare for any order among `samples_in_flight` neighbouring samples."""

    def start(self, options: ProcessOptions) -> None:  # noqa: B027
        """Start any worker processes that the dataset needs. This is called again after a fork."""
