"""Leaving out bad samples, for pipelines with ``on_error="skip"``."""

from typing import NamedTuple

_ENOUGH_TO_JUDGE, _NEARLY_ALL = 1000, 0.9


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


class Tally:
    """What was skipped of the batches that were handed out.

    Attributes:
        skipped: The first reason for each source, so that it does not grow with the epochs.
    """

    def __init__(self) -> None:
        self.skipped: dict[str, Skipped] = {}
        self.restart()

    def restart(self, seen: int = 0) -> None:
        """Begin an epoch, of which `seen` samples are taken to have been good."""
        self._seen, self._failed, self._latest = seen, 0, Skipped("", "")

    def add(
        self, size: int, skipped: list[Skipped], epoch_size: int, ends: bool
    ) -> ValueError | None:
        """Count a batch of `size` members. Returns an error if its epoch has nearly all failed."""
        for self._latest in skipped:
            self.skipped.setdefault(self._latest.source, self._latest)
        self._seen += size
        self._failed += len(skipped)
        ends, error = ends or self._seen >= epoch_size, None
        if (
            ends or self._seen >= _ENOUGH_TO_JUDGE
        ) and self._failed >= _NEARLY_ALL * self._seen > 0:
            error = ValueError(
                f"{self._failed} of this epoch's {self._seen} samples so far failed, which is too "
                f"many to skip. The latest: {self._latest.reason}"
            )
        if ends:
            self.restart()
        return error
