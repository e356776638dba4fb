"""Batches that are planned but not computed."""

from __future__ import annotations

from abc import ABC, abstractmethod

from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.pool.work import SetUp


class Deferred(BatchSpec, ABC):
    """A batch that is planned but not computed, so that the next operator can fuse with it.

    The executor computes it at once, unless its only consumer declared that it absorbs this kind.
    """

    @abstractmethod
    def compute(self) -> SetUp[Batch]:
        """Produce the samples."""

    def shared(self) -> SetUp[Batch | Deferred]:
        """What to give several consumers, all of which absorb this kind."""
        return self.compute()
