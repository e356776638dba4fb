from __future__ import annotations

from abc import ABC, abstractmethod

from dalilite._engine.batches.batch import Batch, BatchSpec


class Deferred(BatchSpec, ABC):
    """A batch that is planned but not computed, so that the next operator can fuse with it.

    The executor computes it at once, unless its only consumer declared that it absorbs this kind.
    """

    @abstractmethod
    def compute(self) -> Steps[Batch]:
        """Produce the samples."""

    def shared(self) -> Steps[Batch | Deferred]:
        """What to give several consumers, all of which absorb this kind."""
        return self.compute()
