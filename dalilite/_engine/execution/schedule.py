"""Decides the members of each batch, and keeps a few batches in flight.

* A schedule has one caller at a time, who holds the `Driver`'s lock. Feeds are pulled on that
  caller's thread. The pool's threads see only the `BatchRequest` of their own batch.
* `position` is one immutable value, and moves only when a batch is handed out, or when the user
  moves it. Any thread may read it.
* The batches in `_in_flight` follow on from `position`, in order. They can be dropped at any time
  without changing later results: readers are pure functions of the cursor, and feeds take their
  data back.
* Wherever Ctrl-C interrupts the caller, the next batch is still the one after `position`.
"""

import itertools
import math
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution.feed_set import FeedSet
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter, Outputs, Result
from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.profiling import BatchTimings, Profile
from dalilite._engine.graph.nodes import Node
from dalilite._engine.pool.processes import ProcessOptions
from dalilite._engine.pool.relay import Relay
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.thread_pool import ThreadPool
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Cursor, Fed, Feed
from dalilite._engine.sampling.sampler import LastBatch, Past
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.errors import blaming, explain
from dalilite._engine.stages.skipping import SkipCounter
from dalilite._jit import ceil_div

T = TypeVar("T")
LastStep = Callable[[Outputs], SetUp[None]]
_LIGHT_SECONDS = 500e-6
"""A batch that takes less is mostly Python, which holds the GIL on any thread. Handing it to
another, and back, would add half as much again."""
_TIGHT_LOOP_SECONDS = 100e-6
"""A caller who is back sooner has nothing that the pool could work beside. It then shares a light
batch's kernels with a `Relay`'s helpers, who are still spinning, and may have twice the work."""
_WORTH_HELP_SECONDS = 250e-6
"""In a batch that takes less, a helper who spins slows the Python more than it gains."""


class Position(NamedTuple):
    """All that changes as batches are handed out.

    Attributes:
        last_batch: The policy under which the latest batch was asked for.
        is_at_epoch_end: Whether that batch was its epoch's last, and the loop is yet to be told.
        taken: For each feed, how many of its items lie behind.
    """

    cursor: Cursor
    last_batch: LastBatch
    is_at_epoch_end: bool
    taken: tuple[int, ...]


@dataclass(slots=True)
class _InFlight:
    """A batch that was started. Without a task, it stands for a feed's error or the feeds' end.

    Attributes:
        cursor: The cursor after this batch.
        taken: As in `Position`, after this batch.
        fed: What was pulled for it, to be given back if it is dropped.
    """

    cursor: Cursor
    taken: tuple[int, ...]
    size: int = 0
    ends_epoch: bool = False
    task: Task[Result] | None = None
    timings: BatchTimings | None = None
    error: Exception | None = None
    fed: dict[Node, Fed] = field(default_factory=dict)


@dataclass(slots=True)
class _Form:
    """What an output was like in the latest batch that had samples."""

    shapes: Array
    dtype: np.dtype[np.generic]
    layout: str
    is_text: bool

    @staticmethod
    def of(batch: Batch) -> "_Form":
        return _Form(batch.shapes, batch.dtype, batch.layout, batch.is_text)


def _followed_by(set_up: SetUp[Result], last_step: LastStep) -> SetUp[Result]:
    result = yield from set_up
    yield from last_step(result.outputs)
    return result


class Schedule:
    """Hands out a plan's batches in order, computing up to `depth` of them ahead.

    Attributes:
        position: The position after the last batch that was handed out.
        resumed: Whether a saved state set the position and no batch was taken since. A new loop
            then goes on from there, and starts no epoch.
        planned_size: How many members the latest batch had, before any was skipped.
        refill: A weak reference to what feeds one more batch, or raises StopIteration.
        last_step: What the task of each batch that starts from now on does with its outputs.
    """

    refill: Callable[[], Callable[[], None] | None] | None = None
    last_step: LastStep | None = None

    def __init__(
        self, plan: Plan, resources: Resources, process_options: ProcessOptions, depth: int
    ) -> None:
        self.plan = plan
        self.resources = resources
        self.position = Position(Cursor(), LastBatch.EXACT, False, (0,) * len(plan.feeds))
        self.resumed = False
        self.planned_size = 0
        self.skip_counter = SkipCounter()
        self.profile = Profile(resources.threads)

        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        self._process_options = process_options._replace(cleanup=cleanup)
        self._interpreter = Interpreter(plan)
        self._feeds = FeedSet(plan)
        datasets = plan.readers.datasets
        for node, dataset in datasets.items() if not resources.skips else ():
            for message in dataset.lost_shards.values():
                raise explain(ValueError(message), node.site)
        if resources.replaces and (plan.feeds or not datasets):
            raise ValueError(
                'on_error="replace" needs a reader and no external_source, whose samples it could '
                'not replace along with the reader\'s; use on_error="skip"'
            )
        extra_samples = max((dataset.extra_prefetch for dataset in datasets.values()), default=0)
        self._depth = depth + ceil_div(extra_samples, plan.batch_size) if depth else 0
        self._in_flight: deque[_InFlight] = deque()
        # At exit, end unfinished set-ups while their modules' globals still exist.
        cleanup.callback(self._in_flight.clear)
        self._ages = itertools.count()
        self._chosen_epoch: int | None = None  # By `set_epoch`, since the latest batch.
        self._batch_seconds = math.inf  # What batches have taken of late, on all threads.
        self._handed_out_at = -math.inf
        self._is_loop_tight = False
        self._has_dropped_work = False
        self._latest_forms: list[_Form] = []
        self._start_workers()

    def _start_workers(self) -> None:
        # Processes first, so that they are not forked from among running threads.
        sources: dict[Node, Feed | Dataset] = dict(self.plan.readers.datasets)
        for node, source in (sources | self.plan.feeds).items():
            with blaming(node.site):
                source.start(self._process_options)
        self._pool = ThreadPool(self.resources.threads)
        self._relay = Relay(self._pool.queue)

    def prepare(self, last_batch: LastBatch) -> None:
        """Start on the next batches."""
        if not self._pool.queue.alive:  # This is a forked child.
            self.drop_prefetched()
            self.resources = self.resources._replace(memory=Recycler())
            self._start_workers()
        if last_batch is not self.position.last_batch:
            self.drop_prefetched()
            self.position = self.position._replace(last_batch=last_batch)
        if self._has_dropped_work and self.plan.ordered:
            # A stage that must see one batch at a time may still be busy with a dropped one.
            self._pool.queue.wait_until_idle()
        self._has_dropped_work = False
        self._prefetch(self._depth or 1)

    def take(self, last_batch: LastBatch) -> Outputs | Exception | None:
        """The next batch, or its error. None once, when a loop's epoch or the feeds have ended."""
        asked_at = time.perf_counter()
        self._is_loop_tight = asked_at - self._handed_out_at < _TIGHT_LOOP_SECONDS
        self._chosen_epoch = None
        if self.position.is_at_epoch_end:
            self.position = self.position._replace(is_at_epoch_end=False)
            self.resumed = False
            if last_batch is not LastBatch.NONE:
                return None
        try:
            self.prepare(last_batch)
            batch = self._in_flight[0]
            if batch.task:
                batch.task.wait()
            self._prefetch(self._depth + 1)
        except BaseException:
            self.drop_prefetched()
            raise

        # Without a task, this very call tells of the end.
        is_at_epoch_end = batch.ends_epoch and bool(batch.task)
        position = Position(batch.cursor, last_batch, is_at_epoch_end, batch.taken)
        # No call lies between these four statements, so Ctrl-C cannot part them.
        self.position = position
        self.planned_size = batch.size
        self.resumed = False
        del self._in_flight[0]

        if batch.error:
            return batch.error
        try:
            outputs, skipped = batch.task.result() if batch.task else (None, {})
        except Exception as error:
            return error
        if batch.timings:
            # It rises slowly, since one batch may only have waited for the GIL or for a core.
            highest = self._batch_seconds + _LIGHT_SECONDS / 2
            self._batch_seconds = min(batch.timings.seconds, highest)
            left_out = 0 if self.resources.replaces else len(skipped)
            self._handed_out_at = time.perf_counter()
            self.profile.count(batch.timings, batch.size - left_out, asked_at, self._handed_out_at)
        if self.resources.skips:
            sampler = self.plan.epoch_sampler
            epoch_size = sampler.steps * self.plan.batch_size if sampler else sys.maxsize
            failures = list(skipped.values())
            if too_many := self.skip_counter.add(
                batch.size, failures, epoch_size, batch.ends_epoch
            ):
                return too_many
        return outputs and self._shaped(outputs)

    def pass_over(self, iteration: int, last_batch: LastBatch) -> None:
        """Move on to a batch of this epoch, or to its end, without computing those before."""
        while self.position.cursor.iteration < iteration and not self.position.is_at_epoch_end:
            self.drop_prefetched()
            self.position = self.position._replace(last_batch=last_batch)
            batch = _InFlight(self.position.cursor, self.position.taken)
            self._fix_members(batch)
            taken = self._taken_at(batch.cursor)
            self.position = Position(batch.cursor, last_batch, batch.ends_epoch, taken)
            self.resumed = False

    def _shaped(self, outputs: Outputs) -> Outputs:
        """Give empty batches the type and the sample shape of the latest that had samples."""
        if len(outputs[0].batch):
            self._latest_forms = [_Form.of(output.batch) for output in outputs]
        elif self._latest_forms:
            for output, form in zip(outputs, self._latest_forms, strict=True):
                output.batch = Batch.of(np.empty((0, *form.shapes[0]), form.dtype), form.layout)
                output.batch.is_text = form.is_text
        return outputs

    def start_epoch(self) -> None:
        """Move to the start of the next epoch, unless the position is at a start or `resumed`."""
        if self.resumed:
            return
        cursor = self.position.cursor
        if cursor.iteration:
            self.drop_prefetched()
            self.skip_counter.restart()
            cursor = self._start_of_next_epoch(cursor)
            self.position = self.position._replace(cursor=cursor, taken=self._taken_at(cursor))
        self.position = self.position._replace(is_at_epoch_end=False)

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch, unless a resumed position lies in it."""
        cursor, last_batch, is_at_epoch_end, taken = self.position
        self._chosen_epoch = epoch
        if self.resumed:
            # After an epoch's last batch, the cursor already stands in the next epoch.
            resumed_epoch = self._next_samples_epoch - (1 if is_at_epoch_end else 0)
            if epoch == resumed_epoch:
                return
        sampler = self.plan.epoch_sampler
        is_whole = sampler is None or epoch >= sampler.first_whole_epoch
        start = self._start_of(epoch) if is_whole else None
        if start != cursor or start is None:
            self.drop_prefetched()
            self._forget_rests()
            start = self._start_of(epoch)
            self.skip_counter.restart()
            self._feeds.rewind(epoch)
            taken = self._taken_at(start)
        self.position = Position(start, last_batch, False, taken)
        self.resumed = False

    def _start_of(self, epoch: int) -> Cursor:
        if (sampler := self.plan.epoch_sampler) is None:
            return Cursor(epoch=epoch)
        return Cursor(sampler.start_of(epoch), epoch, aligned_epoch=epoch)

    def _forget_rests(self) -> None:
        """Let the readers' streams start with epoch 0 again, if other ranks had begun them."""
        pasts = {node: sampler.past for node, sampler in self.plan.samplers.items()}
        if any(past.first_epoch or past.rests for past in pasts.values()):
            self.plan.set_pasts(
                {node: past._replace(first_epoch=0, rests=()) for node, past in pasts.items()}
            )

    def loop_length(self, last_batch: LastBatch) -> int:
        """With a reader, the batches of the loop that is under way, or else of the next.

        After other ranks have begun an epoch, their steps count too.
        """
        sampler = self.plan.epoch_sampler
        assert sampler is not None
        cursor = self.position.cursor
        epoch, done = sampler.progress(cursor.place)
        if last_batch.spans_epochs or epoch < sampler.first_whole_epoch:
            steps_so_far = cursor.iteration if self._is_looping else 0
            return steps_so_far + sampler.steps_left(cursor.place, last_batch)
        return sampler.steps_left(cursor.place - done, last_batch)

    @property
    def _next_samples_epoch(self) -> int:
        """The epoch that the next sample belongs to."""
        cursor = self.position.cursor
        if (sampler := self.plan.epoch_sampler) is None:
            return cursor.epoch
        epoch, _ = sampler.progress(cursor.place)
        return epoch

    def move_to(self, position: Position, seed: int, pasts: Mapping[Node, Past]) -> None:
        """Go on from a saved position."""
        self.drop_prefetched()
        self.plan.reseed(seed, pasts)
        self._feeds.seek(position.cursor.epoch, position.taken)
        self.position = position
        self.resumed = True
        self.skip_counter.restart(position.cursor.sample if self._is_looping else 0)
        # If the epoch after a finished one was chosen, the next loop must not be an empty rest.
        if self._chosen_epoch == self._next_samples_epoch:
            self.set_epoch(self._next_samples_epoch)

    def drop_prefetched(self) -> None:
        """Stop all work ahead of the position. The newest batch goes back to the feeds first."""
        while self._in_flight:
            newest = self._in_flight[-1]
            self._has_dropped_work = True
            if newest.task and self._pool.queue.alive:  # A forked child has no work to stop.
                newest.task.cancel()
            self._feeds.restore(newest.fed)
            del self._in_flight[-1]

    @property
    def _is_looping(self) -> bool:
        return self.position.last_batch is not LastBatch.NONE

    def _taken_at(self, cursor: Cursor) -> tuple[int, ...]:
        return self._feeds.taken(cursor.epoch, self._is_looping)

    def _start_of_next_epoch(self, cursor: Cursor) -> Cursor:
        if (sampler := self.plan.epoch_sampler) is None:
            return Cursor(epoch=cursor.epoch + 1)
        epoch, done = sampler.progress(cursor.place)
        return self._start_of(epoch + (done > 0))._replace(epoch=cursor.epoch + 1)

    def _prefetch(self, count: int) -> None:
        """Start batches until `count` are in flight, or the feeds cannot be pulled further."""
        while len(self._in_flight) < count:
            previous = self._in_flight[-1] if self._in_flight else None
            if previous and self.plan.feeds:
                # Users change their sources between epochs, so feeds are not pulled across an end.
                is_blocked = previous.ends_epoch or previous.error
                if is_blocked or not (self.refill or self._feeds.are_ready):
                    return
            before = previous or self.position
            batch = _InFlight(before.cursor, before.taken)
            self._in_flight.append(batch)
            try:
                self._start_batch(batch, previous.task if previous else None)
            except Exception as error:
                self._feeds.restore(batch.fed)
                batch.error = error
            except BaseException:
                self.drop_prefetched()
                self._feeds.recover(self.position.cursor.epoch, self.position.taken)
                raise
            if self.plan.feeds:
                batch.taken = self._taken_at(batch.cursor)

    def _start_batch(self, batch: _InFlight, previous: Task[Result] | None) -> None:
        """Fix a batch's members, and launch its task."""
        if (request := self._fix_members(batch)) is None:
            return
        set_up = self._interpreter.run(request, self.resources)
        if self.last_step:
            set_up = _followed_by(set_up, self.last_step)
        batch.task = self.launch(set_up, previous, batch.timings)

    def _fix_members(self, batch: _InFlight) -> BatchRequest | None:
        """Choose a batch's members, and move its cursor past them. None if the feeds have ended."""
        cursor = batch.cursor
        sampler = self.plan.epoch_sampler
        last_batch = self.position.last_batch
        wanted = self.plan.batch_size
        ends_epoch = False
        if sampler and (self._is_looping or sampler.has_buckets):
            wanted, ends_loop = sampler.batch_at(cursor.place, last_batch)
            ends_epoch = ends_loop and self._is_looping

        timings = BatchTimings(self.profile, cursor.iteration)
        size = self._pull(batch, wanted, timings) if self.plan.feeds or self.refill else wanted
        if size is None:
            if sampler and self._is_looping:
                raise ValueError("an external_source ended before the reader's epoch did")
            self._feeds.restore(batch.fed)
            batch.cursor = cursor.after_loop() if sampler else Cursor(epoch=cursor.epoch + 1)
            batch.ends_epoch = True
            return None

        after = cursor.after_batch(size)
        if ends_epoch and last_batch is LastBatch.FILL:
            after = after.after_loop()  # The reader's stream goes straight on.
        elif ends_epoch:
            after = self._start_of_next_epoch(after)
        batch.cursor = after
        batch.size = size
        batch.ends_epoch = ends_epoch
        batch.timings = timings
        return BatchRequest(cursor, size, dict(batch.fed), timings)

    def _pull(self, batch: _InFlight, wanted: int, timings: BatchTimings) -> int | None:
        """Pull the feeds for a batch. Returns its size, or None if they have ended."""
        start = time.perf_counter()
        size = None
        if self._refill():
            size = self._feeds.pull(
                batch.fed,
                batch.cursor,
                wanted,
                self._is_looping,
                self.resources.memory,
                is_size_fixed=self.plan.epoch_sampler is not None,
            )
        if self.plan.feeds:
            timings.pulled(start)
        return size

    def _refill(self) -> bool:
        """Let `refill` feed a batch, unless one is queued. Returns False at the epoch's end."""
        if self.refill is None or (self.plan.feeds and self._feeds.are_ready):
            return True
        if feed_one_batch := self.refill():
            try:
                feed_one_batch()
            except StopIteration:
                return False
        return True

    def launch(
        self, set_up: SetUp[T], previous: Task[T] | None, timings: BatchTimings | None = None
    ) -> Task[T]:
        """Start a set-up on the pool; if the plan has state, only once `previous` has ended."""
        wants_help = self._is_loop_tight and self._batch_seconds > _WORTH_HELP_SECONDS
        # A trace has a span for each job, which a relay's helpers do not note.
        has_helpers = wants_help and not self.profile.is_tracing
        is_light = self._batch_seconds < _LIGHT_SECONDS * (2 if has_helpers else 1)
        starts_here = is_light and not self.plan.ordered
        relay = self._relay if starts_here and has_helpers else None
        task = Task(set_up, self._pool.queue, next(self._ages), relay, timings)
        if starts_here:
            task.start_here()
        else:
            task.start(previous if self.plan.ordered else None)
        return task
