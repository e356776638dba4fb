"""The private attributes of DALI's iterators that users' subclasses rely on.

Some programs override `reset` or `__len__` with their own version of DALI's arithmetic. Ours needs
none of that, since a reader's position decides where its epochs end. So such a subclass finds the
values that it expects, and only two of its assignments have an effect: lowering `_counter` after an
epoch starts the next one, and `_size` sets the length of epochs that no reader decides.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from dalilite.pipeline import Pipeline


class Bookkeeping(ABC):
    """DALI's view of an iterator.

    Attributes:
        _samples: How many this epoch has given so far: in one pipeline if a reader ends the epoch,
            and else in all.
    """

    _samples: int
    _given_size: int
    _first_batch = None  # DALI's iterators take a batch ahead, and keep it here.

    def _keep_books(self, pipelines: Sequence[Pipeline], reader_name: str | None) -> None:
        self._num_gpus = len(pipelines)
        self._reader_name = reader_name
        if not reader_name:
            return
        readers = [pipeline.reader_meta(reader_name) for pipeline in pipelines]
        self._size_no_pad = readers[0]["epoch_size"]
        self._shards_num = readers[0]["number_of_shards"]
        self._last_batch_padded = readers[0]["pad_last_batch"]
        self._is_stick_to_shard = readers[0]["stick_to_shard"]
        self._shards_id = np.array([reader["shard_id"] for reader in readers])
        bounds = np.arange(self._shards_num + 1) * self._size_no_pad // self._shards_num
        self._shard_sizes_per_gpu = np.diff(bounds)
        self._counter_per_gpu = np.zeros(self._shards_num, np.int64)

    @property
    @abstractmethod
    def size(self) -> int:
        """The samples of an epoch."""

    @property
    @abstractmethod
    def _is_over(self) -> bool:
        """Whether this epoch has no more batches."""

    @abstractmethod
    def _start_next_epoch(self) -> None: ...

    @property
    def _size(self) -> int:
        return self.size

    @_size.setter
    def _size(self, size: int) -> None:
        if not self._reader_name:
            self._given_size = int(size)

    @property
    def _counter(self) -> int:
        # DALI also counts the batch that it drops, so that every epoch ends at `_size` or above.
        return max(self._samples, self.size) if self._is_over else self._samples

    @_counter.setter
    def _counter(self, samples: int) -> None:
        if self._is_over and samples < self._counter:
            self._start_next_epoch()
        self._samples = int(samples)
