"""Leaving out bad samples, for pipelines with ``on_error="skip"``."""

import logging
from typing import NamedTuple

from dalilite._engine.stages.errors import CallSite

_ENOUGH_TO_JUDGE = 1000
_NEARLY_ALL = 0.9
_MOST_LOGGED = 5
_LOG = logging.getLogger("dalilite")


class Skipped(NamedTuple):
    """A sample that was left out, as `Pipeline.skipped` lists it."""

    source: str
    reason: str


class Failure(NamedTuple):
    """Which operator failed on which sample, and the message of its error."""

    site: CallSite
    source: str
    message: str

    @property
    def reason(self) -> str:
        """The operator, the sample and the message, as an error would say them."""
        return f"{self.site}, on {self.source}: {self.message}"


class Skip(Exception):
    """Ends an attempt at a batch, which then starts again without some of its members.

    Attributes:
        members: The failure of each member to leave out.
        misfit: The error, if it is not the data that is bad, but an option that does not fit it.
    """

    def __init__(self, members: dict[int, Failure], misfit: Exception | None = None) -> None:
        super().__init__()
        self.members = members
        self.misfit = misfit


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
                self._failed,
                self._seen,
                self._latest_reason,
            )
        self._seen = seen
        self._failed = 0

    def add(
        self, size: int, failures: list[Failure], epoch_size: int, ends_epoch: bool
    ) -> ValueError | None:
        """Count a batch of `size` members. Returns an error if its epoch has nearly all failed."""
        for failure in failures:
            sample = Skipped(failure.source, failure.reason)
            if sample.source not in self.skipped and len(self.skipped) < _MOST_LOGGED:
                _LOG.warning("dalilite skipped a sample: %s", sample.reason)
            self.skipped.setdefault(sample.source, sample)
            self._latest_reason = sample.reason
        self._seen += size
        self._failed += len(failures)
        epoch_ended = ends_epoch or self._seen >= epoch_size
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
