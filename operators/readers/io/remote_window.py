"""Remote archives that are shuffled within a window: long reads, kept until they are used up.

A *run* is some neighbouring samples of one block. The first batch that needs one of them requests
the whole run, and later batches wait for the same answer. `_lock` keeps two batches from requesting
one run, and is never held while waiting.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.lru import LruCache
from dalilite._engine.pool.work import FutureWork, SetUp
from dalilite._engine.sampling.dataset import block_length
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.faults import is_bad_data
from dalilite._jit import ceil_div

from .file_list import FileList
from .reading import Parts, Place, coalesced, contents_at
from .remote import Answer

_RUN_BYTES = 4 << 20
"""Enough to make up for a request's cost. Larger runs arrive in bursts that stall the pipeline."""

Locate = Callable[[Array], tuple[Array, Array, Parts]]
"""From samples' indices: for each of their parts, the sample's row, its file, and its bytes."""


class _Run(NamedTuple):
    """By each sample's index, the places of its parts among the `answers`."""

    answers: Future[list[Answer]]
    places: dict[int, list[Place]]

    @property
    def is_lost(self) -> bool:
        """Whether a request has failed through no fault of its file, and so is worth repeating."""
        if not self.answers.done():
            return False
        if self.answers.exception():
            return True
        errors = (answer for answer in self.answers.result() if isinstance(answer, Exception))
        return not all(map(is_bad_data, errors))


class RemoteWindow:
    """Reads the samples of some archives.

    Args:
        count: The number of all samples.
        in_flight: How many are in the batches that are computed at once.
    """

    def __init__(
        self, files: FileList, locate: Locate, count: int, window: int, in_flight: int
    ) -> None:
        self._files = files
        self._locate = locate
        self._count = count
        self._block_length = block_length(window)
        probes = np.linspace(0, count - 1, 256).astype(np.int64)
        sample_bytes = max(locate(probes)[2].sizes.sum() / len(probes), 1)
        runs_in_block = max(round(self._block_length * sample_bytes / _RUN_BYTES), 1)
        self._run_length = ceil_div(self._block_length, runs_in_block)
        # A sample waits for at most one window, in which the runs of the next one arrive.
        self._runs = LruCache[_Run]((2 * window + in_flight) // self._run_length)
        self._lock = threading.Lock()

    def _samples_of(self, first: int) -> Array:
        block_end = first - first % self._block_length + self._block_length
        return np.arange(first, min(first + self._run_length, block_end, self._count))

    def _request(self, firsts: list[int]) -> dict[int, _Run]:
        """Start to read some runs, by their first samples."""
        runs = {first: self._samples_of(first) for first in firsts}
        indices = np.concatenate(list(runs.values()))
        rows, files, parts = self._locate(indices)
        requests, found = coalesced(self._files, files, parts)
        places: dict[int, list[Place]] = {index: [] for index in indices.tolist()}
        for index, place in zip(indices[rows].tolist(), found, strict=True):
            places[index].append(place)
        answers = self._files.storage.fetch(requests, self._files.spread_paths())
        return dict.fromkeys(runs, _Run(answers, places))

    def _runs_from(self, firsts: set[int]) -> dict[int, _Run]:
        """Some runs, by their first samples. A run that is not kept, or is lost, is requested."""
        with self._lock:
            kept = {first: self._runs.get(first) for first in firsts}
            runs = {first: run for first, run in kept.items() if run and not run.is_lost}
            if missing := sorted(firsts - runs.keys()):
                runs |= self._request(missing)
            for first in missing:
                self._runs.put(first, runs[first])
        return runs

    def read(self, context: OpContext) -> SetUp[dict[int, Array]]:
        """The bytes of each row. A sample has a row for each of its parts, in their order."""
        indices = context.indices
        firsts = (indices - indices % self._block_length % self._run_length).tolist()
        runs = self._runs_from(set(firsts))
        yield FutureWork(list({run.answers for run in runs.values()}))
        found: list[tuple[Answer, slice]] = []
        previous_member = part = -1
        for member, index, first in zip(
            context.members.tolist(), indices.tolist(), firsts, strict=True
        ):
            part = part + 1 if member == previous_member else 0
            previous_member = member
            request, span = runs[first].places[index][part]
            found.append((runs[first].answers.result()[request], span))
        return contents_at(context, found)
