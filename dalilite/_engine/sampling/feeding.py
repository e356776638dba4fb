"""How data from the user's own code enters a pipeline."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.pool.processes import ProcessOptions

Fed = tuple[Batch, ...]
"""What one pull gives: a batch for each of the feed's outputs."""


class Cursor(NamedTuple):
    """A pipeline's position between two batches."""

    place: int = 0
    """The samples so far: of the readers' stream if there is a reader, or else of this epoch."""
    epoch: int = 0
    """How many loops have ended, or how many times the feeds were started again."""
    iteration: int = 0
    """The batches since this epoch began."""
    sample: int = 0
    """The samples since this epoch began."""
    aligned_epoch: int = 0
    """The readers' latest epoch that all ranks began in the same step."""

    def after_batch(self, size: int) -> "Cursor":
        """The cursor after one more batch of this epoch."""
        place, epoch, iteration, sample, aligned_epoch = self
        return Cursor(place + size, epoch, iteration + 1, sample + size, aligned_epoch)

    def after_loop(self) -> "Cursor":
        """The start of the next loop, if the readers' stream goes straight on."""
        return Cursor(self.place, self.epoch + 1, aligned_epoch=self.aligned_epoch)


class Request(NamedTuple):
    """What a feed is asked for."""

    cursor: Cursor
    size: int
    """The number of samples wanted from a per-sample feed."""
    looping: bool
    """Whether a ``for`` loop is asking, and not `Pipeline.run`."""
    memory: Recycler
    seed: int


class Feed(ABC):
    """A source with state of its own. It is pulled in order, on the thread that takes batches.

    It gives *items*: samples if it is `per_sample`, and else whole batches. Only `push` may come
    from another thread.
    """

    per_sample = False

    @abstractmethod
    def pull(self, request: Request) -> Fed | None:
        """One batch for each output, or None at the end of the epoch."""

    @abstractmethod
    def restore(self, fed: Fed) -> None:
        """Take back the latest pull, which was prefetched but never handed out."""

    def start(self, options: ProcessOptions) -> None:  # noqa: B027
        """Start any worker processes that the feed needs. This is called again after a fork."""

    def taken(self, epoch: int, looping: bool) -> int:
        """How many items of `epoch` were pulled, and not taken back."""
        return 0

    def require_resumable(self, taken: int) -> None:  # noqa: B027
        """Raise unless another process could go on after `taken` items."""

    def seek(self, epoch: int, taken: int) -> None:  # noqa: B027
        """Go on in an epoch after `taken` items."""

    def rewind(self, epoch: int) -> None:  # noqa: B027
        """Start a loop's epoch from its first item, even if the feed is in that epoch already."""

    def recover(self, epoch: int, taken: int) -> None:  # noqa: B027
        """As `seek`, if it can: Ctrl-C may have lost an item that was being pulled."""

    def ready(self) -> bool:
        """Whether pulling ahead of need is possible now."""
        return True

    def length(self) -> int | None:
        """The number of pulls, or for a per-sample feed of samples, in an epoch, if known."""
        return None

    def push(self, data: Any, layout: str | None, memory: Recycler) -> Fed:
        """Queue a batch from `Pipeline.feed_input`, and return it."""
        raise ValueError("this external_source has a source, and cannot be fed as well")

    def withdraw(self, fed: Fed) -> None:  # noqa: B027
        """Drop a batch that was pushed, if it is still queued."""


@dataclass
class SampleInfo:
    """Which sample a per-sample source is asked for."""

    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


@dataclass
class BatchInfo:
    """Which batch a source is asked for."""

    iteration: int
    epoch_idx: int
