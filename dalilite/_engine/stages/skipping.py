"""Leaving out bad samples, for pipelines with ``on_error="skip"``."""

import logging
from typing import NamedTuple

_ENOUGH_TO_JUDGE, _NEARLY_ALL = 1000, 0.9
_MOST_LOGGED = 5
_LOG = logging.getLogger("dalilite")


class Skipped(NamedTuple):
    """A sample that was left out."""

    source: str
    reason: str


class Skip(Exception):
    """Ends an attempt at a batch, which then starts again without some of its members.

    Attributes:
        misfit: The error, if it is not the data that is bad, but an option that does not fit it.
    """

    def __init__(self, members: dict[int, Skipped], misfit: Exception | None = None) -> None:
        super().__init__()
        self.members, self.misfit = members, misfit


class SkipCounter:
    """What was skipped of the batches that were handed out.

    The first few samples are logged, and each epoch's count.

    Attributes:
        skipped: The first reason for each source, so that it does not grow with the epochs.
    """

    def __init__(self) -> None:
        self.skipped: dict[str, Skipped] = {}
        self._seen = self._failed = 0
        self._latest_reason = ""

    def restart(self, seen: int = 0) -> None:
        """Begin an epoch, of which `seen` samples are taken to have been good."""
        if self._failed:
            _LOG.warning(
                "dalilite skipped %d of this epoch's %d samples. The pipeline's `skipped` lists "
                "them. The latest: %s",
                *(self._failed, self._seen, self._latest_reason),
            )
        self._seen, self._failed = seen, 0

    def add(
        self, size: int, skipped: list[Skipped], epoch_size: int, ends: bool
    ) -> ValueError | None:
        """Count a batch of `size` members. Returns an error if its epoch has nearly all failed."""
        for sample in skipped:
            if sample.source not in self.skipped and len(self.skipped) < _MOST_LOGGED:
                _LOG.warning("dalilite skipped a sample: %s", sample.reason)
            self.skipped.setdefault(sample.source, sample)
            self._latest_reason = sample.reason
        self._seen += size
        self._failed += len(skipped)
        epoch_ended = ends or self._seen >= epoch_size
        can_judge = epoch_ended or self._seen >= _ENOUGH_TO_JUDGE
        mostly_bad = self._seen > 0 and self._failed >= _NEARLY_ALL * self._seen
        error = None
        if can_judge and mostly_bad:
            error = ValueError(
                f"{self._failed} of this epoch's {self._seen} samples so far failed, which is too "
                f"many to skip. The latest: {self._latest_reason}"
            )
        if epoch_ended:
            self.restart()
        return error
