"""Which sample comes when: each rank's stream of epochs and batches, the same for every reader."""

import bisect
import itertools
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.memo import remembers
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.order import Layout
from dalilite._engine.sampling.ordering import Ordering
from dalilite._engine.sampling.shares import Division, Rest, Share, shard_of, sliced, whole_shard
from dalilite._jit import ceil_div


class LastBatch(Enum):
    """What batches do at the end of an epoch. Those of buckets never span two epochs."""

    NONE = "none"
    """Batches stay full, with samples of the next epoch, and never end, as in `Pipeline.run`."""
    FILL = "fill"
    """Batches stay full, with samples of the next epoch. The loop ends when the slowest shard
    finishes its epoch, so that all ranks take equally many steps."""
    EXACT = "exact"
    """The last batch is short, unless the reader pads it."""
    PARTIAL = "partial"
    """The last batch is short, even if the reader would pad it."""
    DROP = "drop"
    """There are only as many batches as the smallest shard can fill."""

    @property
    def spans_epochs(self) -> bool:
        """Whether a batch is filled with samples of the next epoch."""
        return self in (LastBatch.NONE, LastBatch.FILL)


class Past(NamedTuple):
    """What a stream has taken over from a saved state.

    Attributes:
        first_epoch: The epoch that it starts with.
        rests: What earlier ranks have left of that epoch, and of any later ones that they began.
        seeded_epoch: An epoch that began under a state of version 1, where the seed decided the
            order of `shuffle_after_epoch` too. It must end in that order.
        sources_seed: A mix's `Layout.sources_seed`, which must stay if the number of ranks changes.
    """

    first_epoch: int = 0
    rests: Sequence[Rest] = ()
    seeded_epoch: int | None = None
    sources_seed: int | None = None


class Rows(NamedTuple):
    """Some samples of a stream. The fields are those of `Provenance`, and of `Order.indices`."""

    epochs: Array
    positions: Array
    indices: Array


class Sampler:
    """A reader's endless stream of samples on one rank: epoch after epoch of one shard.

    A *place* counts the samples of this stream, and everything else is a pure function of it.
    Unless the options keep it there, a reader moves on to the next shard with each epoch. A method
    that takes a `rank` answers for the stream of that `shard_id`, and by default for this one.

    Attributes:
        size: The samples of an epoch, over all shards.
        steps: The number of batches in a whole epoch, which is the same on every shard.
        layout: The layout of its whole epochs.
        seeded_layout: The layout of `Past.seeded_epoch`.
        first_whole_epoch: The first epoch that no earlier ranks have begun.
        has_buckets: Whether the order decides each batch's size.
    """

    def __init__(
        self,
        dataset: Dataset,
        ordering: Ordering,
        options: Sampling,
        batch_size: int,
        seed: int,
        past: Past,
    ) -> None:
        self.dataset = dataset
        self.ordering = ordering
        self.options = options
        self.past = past
        self.size = ordering.size
        self._batch_size = batch_size
        shards = options.num_shards
        own_seed = seed if options.is_seeded else 0
        sources_seed = own_seed if shards == 1 else 0
        if past.sources_seed is not None:
            sources_seed = past.sources_seed
        self.layout = Layout(shards, batch_size, own_seed, sources_seed)
        self.seeded_layout = self.layout
        if past.seeded_epoch is not None:
            self.seeded_layout = self.layout._replace(seed=seed)
        self._order = ordering.order(self.layout)
        self._bounds = self._order.bounds
        self._rotates = not (options.stick_to_shard or options.shuffle_after_epoch)
        sizes = self._order.batch_sizes(0, 0)
        self.has_buckets = sizes is not None
        self.steps = ceil_div(self.size, shards * batch_size) if sizes is None else len(sizes)
        self._divisions = [
            Division(rest, ordering.order(rest.layout), epoch, self.layout)
            for epoch, rest in enumerate(past.rests, past.first_epoch)
        ]
        self.first_whole_epoch = past.first_epoch + len(past.rests)

    def _shard(self, epoch: int, rank: int) -> int:
        return (rank + epoch) % self.options.num_shards if self._rotates else rank

    @remembers(4)
    def _share(self, epoch: int, rank: int) -> Share:
        shard = self._shard(epoch, rank)
        if epoch < self.first_whole_epoch:
            return self._divisions[epoch - self.past.first_epoch].share(shard)
        order = self._order
        if epoch == self.past.seeded_epoch:
            order = self.ordering.order(self.seeded_layout)
        return whole_shard(order, epoch, shard)

    def share(self, epoch: int, rank: int | None = None) -> Share:
        """What a rank reads in an epoch."""
        return self._share(epoch, self.options.shard_id if rank is None else rank)

    @property
    def keeps_shards(self) -> bool:
        """Whether each rank goes on with the rest of the shard that it had before."""
        return all(division.keeps_shards for division in self._divisions)

    def _samples_before(self, epoch: int, rank: int) -> int:
        """A rank's places before an epoch, if all earlier ones were whole."""
        if self.options.pad_last_batch:
            return epoch * self.steps * self._batch_size
        if not self._rotates:
            return epoch * self._order.shard_size(rank)
        # A rotating stream goes round the dataset, starting at the first shard's first position.
        laps, shard = divmod(rank + epoch, self.options.num_shards)
        return laps * self.size + self._bounds[shard] - self._bounds[rank]

    @remembers(2)
    def _rest_starts(self, rank: int) -> list[int]:
        """The place at which each rest starts, and then that of the first whole epoch."""
        lengths = []
        for epoch, division in enumerate(self._divisions, self.past.first_epoch):
            padded = ceil_div(max(division.sizes), self._batch_size) * self._batch_size
            size = division.sizes[self._shard(epoch, rank)]
            lengths.append(padded if self.options.pad_last_batch else size)
        return [0, *itertools.accumulate(lengths)]

    def _shift(self, rank: int) -> int:
        """How far `_samples_before` is ahead of the places of whole epochs."""
        if not self.first_whole_epoch:
            return 0
        return self._samples_before(self.first_whole_epoch, rank) - self._rest_starts(rank)[-1]

    def start_of(self, epoch: int, rank: int | None = None) -> int:
        """The place at which an epoch starts. It must be no earlier than the stream's first."""
        rank = self.options.shard_id if rank is None else rank
        if epoch < self.first_whole_epoch:
            return self._rest_starts(rank)[epoch - self.past.first_epoch]
        return self._samples_before(epoch, rank) - self._shift(rank)

    def progress(self, place: int, rank: int | None = None) -> tuple[int, int]:
        """The epoch that `place` lies in, and how many of that epoch's samples lie before it."""
        rank = self.options.shard_id if rank is None else rank
        if self._divisions and place < (starts := self._rest_starts(rank))[-1]:
            number = bisect.bisect(starts, place) - 1
            return self.past.first_epoch + number, place - starts[number]
        place += self._shift(rank)
        if not self._rotates or self.options.pad_last_batch:
            return divmod(place, self._samples_before(1, rank))  # All epochs are equally long.
        laps, position = divmod(place + self._bounds[rank], self.size)
        shard = bisect.bisect(self._bounds, position) - 1
        return laps * self.options.num_shards + shard - rank, position - self._bounds[shard]

    @remembers(4)
    def _latest_start_of(self, epoch: int) -> int:
        return max(self.start_of(epoch, rank) for rank in range(self.options.num_shards))

    def _fills(self, last_batch: LastBatch) -> bool:
        return last_batch.spans_epochs and not (self.options.pad_last_batch or self.has_buckets)

    def _steps_of(self, share: Share, last_batch: LastBatch) -> int:
        if share.batch_ends is not None:
            return len(share.batch_ends)
        if last_batch is LastBatch.DROP:
            return share.smallest // self._batch_size
        return ceil_div(share.largest, self._batch_size)

    def steps_left(self, place: int, last_batch: LastBatch) -> int:
        """The number of batches from `place` to the end of a loop."""
        epoch, done = self.progress(place)
        if self._fills(last_batch):
            # The slowest rank may still be in an earlier epoch.
            while self._latest_start_of(epoch) > place:
                epoch -= 1
            return ceil_div(self._latest_start_of(epoch + 1) - place, self._batch_size)
        share = self.share(epoch)
        if share.batch_ends is not None:
            return int(np.count_nonzero(share.batch_ends > done))
        return self._steps_of(share, last_batch) - ceil_div(done, self._batch_size)

    def batch_at(self, place: int, last_batch: LastBatch) -> tuple[int, bool]:
        """The size of the batch at `place`, and whether it ends a loop."""
        full = self._batch_size
        if self._fills(last_batch):
            return full, self.steps_left(place, last_batch) == 1
        epoch, done = self.progress(place)
        share = self.share(epoch)
        if share.batch_ends is not None:
            end = int(share.batch_ends[share.batch_ends.searchsorted(done, "right")])
            return end - done, end == share.size
        self.require_even_steps(epoch, last_batch)
        steps = self._steps_of(share, last_batch)
        pads = self.options.pad_last_batch
        if last_batch is LastBatch.DROP or (pads and last_batch is not LastBatch.PARTIAL):
            return full, done + full >= steps * full
        left = share.size - done
        if share.smallest < steps:  # As in DALI, a padding reader's last batch may be empty.
            return min(max(left, 0), full), done + full >= steps * full
        if left == full and self._holds_back(share, last_batch):
            return full - 1, False
        return min(left, full), left <= full

    def require_even_steps(self, epoch: int, last_batch: LastBatch) -> None:
        """Raise unless a loop over an epoch can give every rank equally many batches."""
        share = self.share(epoch)
        steps = self._steps_of(share, last_batch)
        may_be_uneven = last_batch in (LastBatch.EXACT, LastBatch.PARTIAL) and not self.has_buckets
        is_uneven = may_be_uneven and share.smallest < steps and not self.options.pad_last_batch
        if steps and not is_uneven:
            return
        shards = self.options.num_shards
        samples = f"{self.size} samples"
        if epoch < self.first_whole_epoch:
            count = self.past.rests[epoch - self.past.first_epoch].size
            samples = f"the {count} samples that are left of epoch {epoch}"
        if not steps:
            raise ValueError(
                f"dropping the last batch leaves none: {samples} in {shards} shards give no batch "
                f"of {self._batch_size}"
            )
        if not share.smallest:
            raise ValueError(
                f"{samples} cannot give num_shards={shards} a batch each; go on with fewer ranks, "
                "or from the state of another step"
            )
        raise ValueError(
            f"{samples} cannot give {shards} shards equally many batches of 1; use a larger "
            "batch_size, or pad_last_batch=True"
        )

    def _holds_back(self, share: Share, last_batch: LastBatch) -> bool:
        """A shard that would end a step before the others keeps a sample for that step."""
        pads = self.options.pad_last_batch and last_batch is not LastBatch.PARTIAL
        if pads or last_batch not in (LastBatch.EXACT, LastBatch.PARTIAL):
            return False
        steps = self._steps_of(share, last_batch)
        return share.size == (steps - 1) * self._batch_size and share.smallest >= steps

    def place_on(self, rank: int, place: int, last_batch: LastBatch, aligned_epoch: int) -> int:
        """Another rank's place after as many steps as have brought this one to `place`.

        Args:
            aligned_epoch: The latest epoch that all ranks began in the same step.
        """
        if self._fills(last_batch):
            return self.start_of(aligned_epoch, rank) + place - self.start_of(aligned_epoch)
        epoch, done = self.progress(place)
        start = self.start_of(epoch, rank)
        if not done:
            return start
        own, other = self.share(epoch), self.share(epoch, rank)
        if own.batch_ends is not None and other.batch_ends is not None:
            return start + int(other.batch_ends[own.batch_ends.searchsorted(done)])
        if self._holds_back(own, last_batch) and done == own.size - 1:
            done += 1
        if self._holds_back(other, last_batch) and done == other.size:
            done -= 1
        return start + done

    def left_after(self, places: Sequence[int]) -> Past:
        """What no rank has taken of the epochs that any has begun, given each rank's place."""
        progress = [self.progress(place, rank) for rank, place in enumerate(places)]
        first_epoch = min(epoch for epoch, _ in progress)
        end_epoch = max(self.first_whole_epoch, *(epoch + (done > 0) for epoch, done in progress))
        rests = []
        for epoch in range(first_epoch, end_epoch):
            spans = []
            for rank, (own_epoch, done) in enumerate(progress):
                share = self.share(epoch, rank)
                if epoch >= own_epoch:
                    spans += sliced(share.spans, done if epoch == own_epoch else 0, share.size)
            if spans:
                rests.append(Rest(share.order.layout, sorted(spans)))
            else:  # Only padding was left.
                first_epoch += 1
        return Past(first_epoch, rests, sources_seed=self.layout.sources_seed)

    def rows(self, start: int, count: int) -> Rows:
        """Which samples lie at `count` places from `start` on. They may span several epochs."""
        epochs, positions = np.empty((2, count), np.int64)
        indices = np.empty((self._order.width, count), np.int64).T
        row = 0
        while row < count:
            epoch, done = self.progress(start + row)
            share = self.share(epoch)
            if done < share.size:
                begin, end = sliced(share.spans, done, done + count - row)[0]
                own_positions = read = np.arange(begin, end)
            else:  # Padding repeats the last sample.
                begin = share.spans[-1].end - 1
                length = min(count, self.start_of(epoch + 1) - start) - row
                own_positions = begin + 1 + done - share.size + np.arange(length)
                read = np.full(length, begin)
            shard = shard_of(share.order, begin)
            found = share.order.indices(epoch, shard, read - share.order.bounds[shard])
            rows = slice(row, row + len(read))
            epochs[rows] = epoch
            positions[rows] = own_positions
            indices[rows] = found.reshape(len(read), -1)
            row = rows.stop
        return Rows(epochs, positions, indices)

    def stand_in(self, place: int, attempt: int, seed: int) -> Array:
        """A row of `rows`' indices, to try after `attempt` samples have failed at a place."""
        epoch, done = self.progress(place)
        share = self.share(epoch)
        found = sliced(share.spans, done, done + 1)
        position = found[0].begin if found else share.spans[-1].end - 1
        shard = shard_of(share.order, position)
        bits = int(seeds.derive("stand-in", seed, epoch, position, attempt))
        offset = position - share.order.bounds[shard]
        return share.order.stand_in(epoch, shard, offset, attempt, bits).reshape(-1)
