"""What DALI's iterators have in common, whatever the framework: epochs and last batches."""

import json
import logging
from abc import abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import Any, Self

from dalilite._engine.execution.interpreter import Outputs
from dalilite._engine.sampling.sampler import LastBatch
from dalilite._jit import ceil_div
from dalilite.pipeline import Pipeline, driver_of
from dalilite.plugin.bookkeeping import Bookkeeping


class LastBatchPolicy(Enum):
    """What to do when an epoch's samples do not fill its last batch."""

    FILL = 0
    """Fill it with the next epoch's first samples, or with the reader's padding."""
    DROP = 1
    """Leave it out."""
    PARTIAL = 2
    """Give it short."""


class _DaliBaseIterator(Bookkeeping):
    """Goes through the epochs of some pipelines in step.

    Args:
        pipelines: One, or a list of several with one batch size.
        size: How many samples, over all pipelines, make an epoch. With neither this nor
            `reader_name`, an epoch ends only when an external source does.
        reader_name: The reader whose shard makes an epoch.
        auto_reset: Whether the next epoch follows StopIteration at once. Otherwise that takes
            `reset`, or a new loop.
        fill_last_batch: An older way to choose FILL (True) or PARTIAL (False).
        last_batch_padded: With `size`, whether the source pads its last batch, so that what fills
            it does not belong to the next epoch.
        last_batch_policy: By default FILL; but PARTIAL for a named reader that neither shuffles nor
            pads, so that validation counts no sample twice.
        prepare_first_batch: Whether to start computing at once.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        fill_last_batch: bool | None = None,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy | None = None,
        prepare_first_batch: bool = True,
    ) -> None:
        self._pipes = [pipelines] if isinstance(pipelines, Pipeline) else list(pipelines)
        if len({pipe.batch_size for pipe in self._pipes}) != 1:
            raise ValueError("expected one or more pipelines, all of one batch_size")
        if auto_reset not in (None, False, "no", True, "yes"):
            raise ValueError(f"expected True, False, 'yes' or 'no', got auto_reset={auto_reset!r}")
        if not isinstance(last_batch_policy, LastBatchPolicy | None):
            raise TypeError(
                f"expected a LastBatchPolicy, got last_batch_policy={last_batch_policy!r}"
            )
        if int(size) == 0 or (reader_name and (size > 0 or last_batch_padded)):
            raise ValueError(
                "expected a size that is not 0, and no size or last_batch_padded with reader_name"
            )
        if fill_last_batch is not None:
            last_batch_policy = LastBatchPolicy.FILL if fill_last_batch else LastBatchPolicy.PARTIAL
        self.batch_size: int = self._pipes[0].batch_size
        self._given_size = int(size)
        self._auto_reset = auto_reset in (True, "yes")
        self._last_batch_padded = last_batch_padded
        self._drivers = [driver_of(pipe) for pipe in self._pipes]
        self._last_batch = self._choose_last_batch(reader_name, last_batch_policy)
        self._last_batch_policy = last_batch_policy or LastBatchPolicy.FILL
        saved = self._drivers[0].loaded_state or {}
        self._samples = int(saved.get("iterator_samples", 0))
        self._has_begun = False
        self._ended = False
        self._keep_books(self._pipes, reader_name)
        if prepare_first_batch and self._pipes[0].exec_async:
            for driver in self._drivers:
                if all(feed.ready() for feed in driver.plan.feeds.values()):
                    driver.schedule.prepare(self._last_batch)

    def _choose_last_batch(
        self, reader_name: str | None, policy: LastBatchPolicy | None
    ) -> LastBatch:
        """How the readers end an epoch; `LastBatch.NONE` if `size` or a source does."""
        plans = [driver.plan for driver in self._drivers]
        if reader_name:
            for pipe, plan in zip(self._pipes, plans, strict=True):
                pipe.reader_meta(reader_name)  # It raises for an unknown name.
                plan.end_epochs_by(reader_name)
        samplers = [plan.epoch_sampler for plan in plans if plan.epoch_sampler]
        cuts_short = policy in (LastBatchPolicy.DROP, LastBatchPolicy.PARTIAL)
        follows_first_readers = cuts_short and self._given_size < 0 and len(samplers) == len(plans)
        if not (reader_name or follows_first_readers):
            if self._given_size > 0 and any(sampler.has_buckets for sampler in samplers):
                raise ValueError(
                    "with bucket_by, batches differ in size; give a reader_name in place of size"
                )
            if self._given_size < 0 and len(plans) > 1:
                raise ValueError("several pipelines need a size or a reader_name")
            return LastBatch.NONE
        kinds = {
            (
                sampler.size,
                sampler.options.num_shards,
                sampler.options.pad_last_batch,
                sampler.options.stick_to_shard,
            )
            for sampler in samplers
        }
        if len(kinds) > 1:
            raise ValueError(
                "expected readers of one size, num_shards, pad_last_batch and stick_to_shard"
            )
        if policy is None:
            return LastBatch.FILL if samplers[0].options.shuffles else LastBatch.EXACT
        return LastBatch[policy.name]

    @abstractmethod
    def _convert(self, pipeline: Pipeline, outputs: Outputs) -> Any:
        """One pipeline's batch, as the framework's tensors."""

    def __iter__(self) -> Self:
        if self._has_begun and self._is_over:
            self.reset()
        return self

    def __next__(self) -> list[Any]:
        with self._drivers[0].lock.get():
            return self._next_step()

    def _next_step(self) -> list[Any]:
        self._has_begun = True
        if not self._ended:
            is_counted = self._last_batch is LastBatch.NONE
            batches = self._counted() if is_counted else self._from_all()
            if batches:
                if not is_counted:
                    self._samples += self.batch_size
                return [self._convert(*pair) for pair in zip(self._pipes, batches, strict=False)]
            self._ended = True
        if self._auto_reset:
            self.reset()
        raise StopIteration

    def next(self) -> list[Any]:
        """As the built-in `next`."""
        return self.__next__()

    def _from_all(self) -> list[Outputs]:
        """Every pipeline's next batch, or nothing at an end. An error leaves them in step."""
        taken, errors = [], []
        for driver in self._drivers:
            try:
                taken.append(driver.take(self._last_batch))
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return [] if None in taken else [outputs for outputs in taken if outputs]

    def _counted(self) -> list[Outputs]:
        """The next batches where `size`, or else a source, ends an epoch."""
        if self._is_spent:
            return []
        has_size = self._given_size > 0
        batches = self._from_all()
        if not batches and has_size and self._samples < self._step_size:
            # A source that ends just where `size` does shows that only at the next epoch's start.
            batches = self._from_all()
        left = self._given_size - self._samples if has_size else self._step_size
        self._samples += self._step_size
        passes_size = left < self._step_size
        policy = self._last_batch_policy
        if policy is LastBatchPolicy.DROP and batches and (passes_size or self._is_cut_short):
            return [] if has_size else self._counted()
        if policy is LastBatchPolicy.PARTIAL and passes_size:
            # The first pipelines give the samples that are left, and the rest give no batch.
            counts = range(left, 0, -self.batch_size)
            return [
                tuple(output.head(count) for output in outputs)
                for outputs, count in zip(batches, counts, strict=False)
            ]
        return batches

    @property
    def _step_size(self) -> int:
        """The samples of one step, over all pipelines."""
        return len(self._pipes) * self.batch_size

    @property
    def _is_cut_short(self) -> bool:
        """Whether a source, where no `size` counts its samples, has just given a short batch."""
        return self._given_size < 0 and self._drivers[0].schedule.planned_size < self.batch_size

    @property
    def _is_spent(self) -> bool:
        """Whether the epoch's last batch was handed out."""
        if self._last_batch is LastBatch.NONE:
            return 0 < self._given_size <= self._samples
        schedule = self._drivers[0].schedule
        return schedule.position.is_at_epoch_end and not schedule.resumed

    @property
    def _is_over(self) -> bool:
        return self._ended or self._is_spent

    def _start_next_epoch(self) -> None:
        self._samples = self._carried
        self._has_begun = self._ended = False
        if self._last_batch is not LastBatch.NONE:
            for driver in self._drivers:
                driver.schedule.start_epoch()

    def reset(self) -> None:
        """Go on to the next epoch. As in DALI, this does nothing in the middle of one."""
        if self._is_over:
            self._start_next_epoch()
        elif self._has_begun:
            logging.getLogger("dalilite").warning("reset() is ignored until the epoch has ended")

    @property
    def _carried(self) -> int:
        """Where `size` ends an epoch, how many samples of the next epoch filled its last batch."""
        carries = self._last_batch_policy is LastBatchPolicy.FILL and not self._last_batch_padded
        if carries and 0 < self._given_size <= self._samples:
            return self._samples % self._given_size
        return 0

    @property
    def size(self) -> int:
        """The samples of an epoch, as DALI counts them: with a reader, those of one shard."""
        sampler = self._drivers[0].plan.epoch_sampler
        if sampler is None or self._last_batch is LastBatch.NONE:
            return self._given_size
        if self._last_batch is LastBatch.DROP:
            return sampler.size // sampler.options.num_shards
        if sampler.options.pad_last_batch:
            return ceil_div(sampler.size, sampler.options.num_shards)
        # A subclass's own `__len__` may ask for the size.
        return _DaliBaseIterator.__len__(self) * self.batch_size

    def __len__(self) -> int:
        """The number of batches in this epoch."""
        sampler = self._drivers[0].plan.epoch_sampler
        if sampler and self._last_batch is not LastBatch.NONE:
            return self._drivers[0].schedule.loop_length(self._last_batch)
        if self._given_size < 0:
            raise TypeError("this iterator has no length; give it a reader_name or a size")
        if self._last_batch_policy is LastBatchPolicy.DROP:
            return self._given_size // self._step_size
        return ceil_div(self._given_size, self._step_size)

    def __bool__(self) -> bool:
        return True

    def checkpoints(self) -> list[bytes]:
        """For each pipeline, the ``checkpoint`` with which a new iterator goes on from here."""
        own = {"iterator_samples": self._carried if self._ended else self._samples}
        return [json.dumps(pipe.state_dict() | own).encode() for pipe in self._pipes]
