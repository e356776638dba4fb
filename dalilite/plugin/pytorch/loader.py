"""A pipeline in place of PyTorch's DataLoader."""

import copy
import operator
import os
from collections.abc import Iterator, Sized
from typing import Any, Self

import torch
from torch import distributed

from dalilite._engine.execution.checkpoint import State
from dalilite._engine.execution.driver import Driver, Loop
from dalilite._engine.execution.schedule import Position
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.sampling.sampler import LastBatch
from dalilite.pipeline import Pipeline, driver_of, give_shard, structure_of
from dalilite.plugin.pytorch import accelerating, lightning_progress
from dalilite.plugin.pytorch.handover import Handover


def _rank() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, once `torch.distributed` is set up."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _expected_rank() -> tuple[int, int] | None:
    """As `_rank`, but before the group exists, what a launcher such as torchrun has announced."""
    rank = _rank()
    if rank is None and {"RANK", "WORLD_SIZE"} <= os.environ.keys():
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return rank


class Loader:
    """Each loop is one epoch of a pipeline. A step is a tuple or a dict, as its outputs are.

    On the CPU nothing is copied. An output whose samples differ in shape is a list of tensors, and
    text is a list of `str`.

    Args:
        pipe: The pipeline.
        device: Where to put every output. By default, only those marked for the GPU move.
        shard: Among several ranks, True gives each its own shard of every reader, and False gives
            each all samples. One of the two is needed there, unless the reader has `num_shards`.
            The process group may start after the loader is made.
        drop_last: Whether to give only full batches, as many as the smallest shard has.
    """

    batch_sampler = None  # Lightning and Accelerate look at this.
    _is_accelerate_prepared = True  # So that Accelerate does not take it apart.

    def __init__(
        self,
        pipe: Pipeline,
        device: str | int | torch.device | None = None,
        shard: bool | None = None,
        *,
        drop_last: bool = False,
    ) -> None:
        if not isinstance(pipe, Pipeline):
            raise TypeError(
                f"expected a pipeline, got {type(pipe).__name__}; call a function of @pipeline_def "
                "to get one, and give a Dataset to DataLoader"
            )
        self.pipeline = pipe
        self.batch_size = pipe.batch_size
        self.drop_last = drop_last
        self._shard = shard
        self._handover = Handover(None if device is None else torch.device(device), pipe.device_id)
        self._first_iteration = 0
        self._own_shard = (0, 1)
        if shard and (rank := _expected_rank()):
            give_shard(pipe, *rank)
        driver = driver_of(pipe)
        # What to go on from if the process group appears only later.
        self._chosen_state = driver.loaded_state
        self._chosen_epoch: int | None = None
        if driver.plan.epoch_sampler is None:
            if shard:
                raise ValueError("shard=True needs a reader; an external_source must shard itself")
            if drop_last and not all(feed.per_sample for feed in driver.plan.feeds.values()):
                raise ValueError(
                    "drop_last=True needs a reader, or sources with batch=False; a source of "
                    "whole batches must drop its own"
                )
        elif drop_last and driver.plan.epoch_sampler.has_buckets:
            raise ValueError("with bucket_by, batches differ in size, so drop_last must be False")
        self._require_choice()

    def _driver(self) -> Driver:
        """The pipeline's driver, on this rank's shard if the process group has appeared by now."""
        driver = driver_of(self.pipeline)
        sampler = driver.plan.epoch_sampler
        if not (self._shard and sampler):
            return driver
        self._own_shard = _expected_rank() or self._own_shard
        if self._own_shard != (sampler.options.shard_id, sampler.options.num_shards):
            # Batches that were taken before, to look at them, belonged to no rank's epoch.
            with driver.lock.get():
                driver.start_loop(None)
                start = Position(Cursor(), self._last_batch, False, (0,) * len(driver.plan.feeds))
                driver.schedule.move_to(start, driver.plan.seed, {})
                give_shard(self.pipeline, *self._own_shard)
                if self._chosen_state is not None:
                    driver.load(self._chosen_state)
                if self._chosen_epoch is not None:
                    driver.set_epoch(self._chosen_epoch)
        return driver

    @property
    def _num_shards(self) -> int | None:
        """The first reader's number of shards, if there is a reader."""
        sampler = self._driver().plan.epoch_sampler
        return None if sampler is None else sampler.options.num_shards

    @property
    def _last_batch(self) -> LastBatch:
        return LastBatch.DROP if self.drop_last else LastBatch.EXACT

    def _require_choice(self) -> None:
        """Raise if several ranks would each get all samples, unless the user asked for that."""
        _, ranks = _rank() or (0, 1)
        if self._shard is None and ranks > 1 and self._num_shards == 1:
            raise ValueError(
                f"there are {ranks} ranks, and the reader names no shards; pass shard=True to "
                "split the samples among them, or shard=False to give each all of them"
            )

    def _require_group(self) -> None:
        """Raise if this process is one of several, but cannot tell which."""
        is_one_of_several = int(os.environ.get("WORLD_SIZE", "1")) > 1
        if self._shard and is_one_of_several and self._num_shards == 1 and not _expected_rank():
            raise RuntimeError(
                "with shard=True, a loop needs torch.distributed.init_process_group() first"
            )

    def __iter__(self) -> Iterator[Any]:
        self._require_choice()
        self._require_group()
        send_ahead = self._handover.aim(self._driver().plan.outputs)
        loop = self._driver().start_loop(
            self.pipeline, self._last_batch, self._first_iteration, send_ahead
        )
        return _Epoch(self, loop, self._handover)

    def __len__(self) -> int:
        """The batches of a whole epoch, even where a loaded state leaves another number.

        Lightning asks once, and would cut all later epochs to that length.
        """
        plan = self._driver().plan
        if sampler := plan.epoch_sampler:
            start = sampler.start_of(sampler.first_whole_epoch)
            steps = sampler.steps_left(start, self._last_batch)
        else:
            steps = len(self.pipeline)  # This raises if there is no length.
            if self.drop_last:
                steps = min(feed.length() or 0 for feed in plan.feeds.values()) // self.batch_size
        return max(steps - self._first_iteration, 0)

    def __bool__(self) -> bool:
        return True

    @property
    def dataset(self) -> Sized:
        """A stand-in, whose length counts an epoch's samples on all shards."""
        if (sampler := driver_of(self.pipeline).plan.epoch_sampler) is None:
            raise AttributeError("this pipeline has no reader, and so no dataset")
        return range(sampler.size)

    @property
    def sampler(self) -> Self:
        """This loader, so that ``loader.sampler.set_epoch(epoch)`` keeps working."""
        return self

    @property
    def timeout(self) -> float:
        """0, as there is none. It also leads Accelerate's `skip_first_batches` here."""
        return accelerating.marked(0, self._after_skipping)

    @property
    def _has_repeatable_order(self) -> bool:
        """Whether an earlier run of the program had the same order of samples."""
        driver = self._driver()
        plan = driver.plan
        if driver.loaded_state is not None or not seeds.is_fresh(plan.seed):
            return True
        others = plan.readers.samplers(seeds.fresh_seed(), plan.batch_size, {})
        return all(others[node].layout == own.layout for node, own in plan.samplers.items())

    def _after_skipping(self, _dataset: object, batch_sampler: Any, **_options: object) -> Self:
        """The same loader, whose loops begin after the batches that Accelerate's sampler skips."""
        if batch_sampler.skip_batches and not self._has_repeatable_order:
            raise ValueError(
                "skipping a pipeline's first batches needs the order of the run that took them, "
                "but this one shuffles without a seed; give it one, or load its state first"
            )
        later = copy.copy(self)
        vars(later)["_first_iteration"] += batch_sampler.skip_batches
        return later

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. A loaded state that lies in it goes on where it was.

        A loop counts as the next until it has given a batch. Without this call, each loop is the
        epoch after the one before.
        """
        epoch = operator.index(epoch)
        if epoch < 0:
            raise ValueError(f"expected an epoch from 0, got {epoch}")
        self._driver().set_epoch(epoch)
        self._chosen_epoch = epoch

    def state_dict(self) -> State:
        """As `Pipeline.state_dict`."""
        self._driver()  # It moves to this rank's shard first, if need be.
        return self.pipeline.state_dict()

    def load_state_dict(self, state_dict: State) -> None:
        """As `Pipeline.load_state_dict`."""
        self._driver().load(state_dict)
        self._chosen_state = state_dict
        self._chosen_epoch = None
        schedule = self._driver().schedule
        if schedule.plan.epoch_sampler:
            steps_left = schedule.loop_length(self._last_batch) - schedule.position.cursor.iteration
            lightning_progress.set_batches_left(self, steps_left)


class _Epoch(Iterator[Any]):
    """One loop over a `Loader`. Unlike a generator, it can go on after a batch has raised."""

    def __init__(self, loader: Loader, loop: Loop, handover: Handover) -> None:
        self._loop = loop
        self._handover = handover
        self._driver = driver_of(loader.pipeline)
        self._structure = structure_of(loader.pipeline)
        self._batch_size = loader.batch_size
        has_reader = self._driver.plan.epoch_sampler is not None
        self._drops_short_batch = loader.drop_last and not has_reader
        # A source shows its end only when it is asked for more.
        self._last_iteration = None
        if not has_reader and operator.length_hint(loader):
            self._last_iteration = loop.first_iteration + len(loader)
        self._progress = accelerating.LoopProgress(self, loader.batch_size)

    def __next__(self) -> Any:
        schedule = self._driver.schedule
        with self._driver.lock.get():
            outputs = next(self._loop, None)
            if outputs and self._drops_short_batch and schedule.planned_size < self._batch_size:
                outputs = next(self._loop, None)
            position = schedule.position
        if outputs is None:
            self._progress.end()
            raise StopIteration
        is_last = position.is_at_epoch_end or position.cursor.iteration == self._last_iteration
        self._progress.note_batch(len(outputs[0]), is_last)
        return self._structure.of(self._handover.receive(outputs))
