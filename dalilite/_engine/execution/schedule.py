"""Decides the members of each batch, and keeps a few batches in flight."""

import itertools
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter, Outputs, Result
from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.profiling import BatchTimings, Profile
from dalilite._engine.graph.nodes import Node
from dalilite._engine.pool.processes import ProcessOptions
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.thread_pool import ThreadPool
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Cursor, Fed, Feed, Request
from dalilite._engine.sampling.sampler import LastBatch
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.errors import blaming
from dalilite._engine.stages.skipping import SkipCounter

T = TypeVar("T")
_LIGHT_SECONDS = 500e-6
"""A batch that takes less is mostly Python, which holds the GIL on any thread. Handing it to
another, and back, would add half as much again."""


class Position(NamedTuple):
    """All that changes as batches are handed out.

    Attributes:
        ending: How the latest batch was asked for.
        closing: Whether it was the last of an epoch whose loop has not been told so yet.
        items: What each feed has `taken`.
    """

    cursor: Cursor
    ending: LastBatch
    closing: bool
    items: tuple[int, ...]


@dataclass
class _Ahead:
    """A batch in flight; without a task, an error from a feed or the end of the feeds."""

    after: Cursor
    items: tuple[int, ...]
    size: int = 0
    ends_epoch: bool = False
    task: Task[Result] | None = None
    watch: BatchTimings | None = None
    error: Exception | None = None
    fed: dict[Node, Fed] = field(default_factory=dict)


class Schedule:
    """Hands out a plan's batches in order, computing up to `depth` of them ahead.

    Whatever was prefetched can be dropped at any time without changing later results: readers are
    pure functions of the cursor, and feeds take their data back.

    Attributes:
        position: That after the last batch that was handed out.
        resumed: Whether it was moved there and no batch was taken since, so that a new loop goes
            on and starts no epoch.
        planned_size: How many members the latest batch had, before any was skipped.
        refill: A weak reference to what feeds one more batch, or raises StopIteration.
    """

    refill: Callable[[], Callable[[], None] | None] | None = None

    def __init__(
        self, plan: Plan, resources: Resources, workers: ProcessOptions, depth: int
    ) -> None:
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        self.plan, self.resources, self._workers = (
            plan,
            resources,
            workers._replace(cleanup=cleanup),
        )
        self.position = Position(Cursor(), LastBatch.EXACT, False, (0,) * len(plan.feeds))
        self.resumed, self.planned_size, self.skip_counter = False, 0, SkipCounter()
        self._chosen_epoch: int | None = None
        lead_time = max((one.dataset.lead_time for one in plan.samplers.values()), default=0)
        self._depth = depth and depth + -(-lead_time // plan.batch_size)
        self._ahead: deque[_Ahead] = deque()
        self._is_light = self._has_dropped_work = False
        # Sources of whole batches go first, and tell the per-sample ones how many to give.
        numbered = ((number, *item) for number, item in enumerate(plan.feeds.items()))
        self._pulling_order = sorted(numbered, key=lambda item: item[2].per_sample)
        self._ages, self.profile = itertools.count(), Profile(resources.threads)
        self._likes: list[tuple[np.ndarray, np.dtype[np.generic], str, bool]] = []
        self._start()

    def _start(self) -> None:
        # Processes first, so that they are not forked from among running threads.
        sources: dict[Node, Feed | Dataset] = {
            node: one.dataset for node, one in self.plan.samplers.items()
        }
        for node, source in (sources | self.plan.feeds).items():
            with blaming(node.site):
                source.start(self._workers)
        self._pool = ThreadPool(self.resources.threads)

    def prepare(self, ending: LastBatch) -> None:
        """Start on the next batches."""
        if not self._pool.queue.alive:  # This is a forked child.
            self.drop_prefetched()
            self.resources = self.resources._replace(memory=Recycler())
            self._start()
        if ending is not self.position.ending:
            self.drop_prefetched()
            self.position = self.position._replace(ending=ending)
        if self._has_dropped_work and self.plan.ordered:
            # Calls that come one at a time must not overlap those of a dropped batch.
            self._pool.queue.wait_until_idle()
        self._has_dropped_work = False
        self._prefetch(max(self._depth, 1))

    def take(self, ending: LastBatch) -> Outputs | Exception | None:
        """The next batch, or its error. None once, when a loop's epoch or the feeds have ended."""
        asked, self._chosen_epoch = time.perf_counter(), None
        if self.position.closing:
            self.position, self.resumed = self.position._replace(closing=False), False
            if ending is not LastBatch.NONE:
                return None
        try:
            self.prepare(ending)
            first = self._ahead[0]
            if first.task:
                first.task.wait()
            self._prefetch(self._depth + 1)
        except BaseException:
            self.drop_prefetched()
            raise
        position = Position(first.after, ending, first.ends_epoch and bool(first.task), first.items)
        # No call lies between these two, so Ctrl-C cannot part them.
        self.position, self.planned_size, self.resumed = position, first.size, False
        del self._ahead[0]
        if first.error:
            return first.error
        try:
            outputs, skipped = first.task.result() if first.task else (None, {})
        except Exception as error:
            return error
        if first.watch:
            self._is_light = first.watch.seconds < _LIGHT_SECONDS
            self.profile.count(first.watch, first.size - len(skipped), asked)
        if self.resources.skips:
            lead = self.plan.epoch_sampler
            epoch_size = lead.steps * self.plan.batch_size if lead else sys.maxsize
            if excess := self.skip_counter.add(
                first.size, list(skipped.values()), epoch_size, first.ends_epoch
            ):
                return excess
        return outputs and self._shaped(outputs)

    def _shaped(self, outputs: Outputs) -> Outputs:
        """Give empty batches the type and the sample shape of the latest that had samples."""
        if len(outputs[0]):
            batches = (output.batch for output in outputs)
            self._likes = [(one.shapes, one.dtype, one.layout, one.is_text) for one in batches]
        elif self._likes:
            for output, (shapes, dtype, layout, is_text) in zip(outputs, self._likes, strict=True):
                output.batch = Batch.of(np.empty((0, *shapes[0]), dtype), layout)
                output.batch.is_text = is_text
        return outputs

    def start_epoch(self) -> None:
        """Move to the start of the next epoch, unless the position is at a start or `resumed`."""
        if self.resumed:
            return
        cursor = self.position.cursor
        if cursor.iteration:
            self.drop_prefetched()
            self.skip_counter.restart()
            cursor = self._next_epoch(cursor)
            self.position = self.position._replace(cursor=cursor, items=self._items(cursor))
        self.position = self.position._replace(closing=False)

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of an epoch, unless a resumed position lies in it."""
        cursor, ending, closing, _ = self.position
        self._chosen_epoch = epoch
        if self.resumed and epoch == self._next_samples_epoch - closing:
            return
        start = Cursor(
            self.plan.epoch_sampler.start_of(epoch) if self.plan.epoch_sampler else 0, epoch
        )
        if start != cursor:
            self.drop_prefetched()
            self.skip_counter.restart()
            for feed in self.plan.feeds.values():
                feed.rewind(epoch)
        items = self.position.items if start == cursor else self._items(start)
        self.position, self.resumed = Position(start, ending, False, items), False

    @property
    def _next_samples_epoch(self) -> int:
        cursor, lead = self.position.cursor, self.plan.epoch_sampler
        return lead.progress(cursor.place)[0] if lead else cursor.epoch

    def move_to(self, position: Position, seed: int) -> None:
        """Go on from a saved position."""
        self.drop_prefetched()
        self.plan.reseed(seed)
        for (node, feed), taken in zip(self.plan.feeds.items(), position.items, strict=True):
            with blaming(node.site):
                feed.seek(position.cursor.epoch, taken)
        self.position, self.resumed = position, True
        self.skip_counter.restart(
            position.cursor.sample if position.ending is not LastBatch.NONE else 0
        )
        # If the epoch after a finished one was chosen, the next loop must not be an empty rest.
        if self._chosen_epoch == self._next_samples_epoch:
            self.set_epoch(self._next_samples_epoch)

    def drop_prefetched(self) -> None:
        """Stop all work ahead of the position."""
        while self._ahead:
            last, self._has_dropped_work = self._ahead[-1], True
            if last.task and self._pool.queue.alive:  # A forked child has no work to stop.
                last.task.cancel()
            self._restore(last.fed)
            del self._ahead[-1]

    def _restore(self, fed: dict[Node, Fed]) -> None:
        while fed:
            node, batches = fed.popitem()
            self.plan.feeds[node].restore(batches)

    def _items(self, cursor: Cursor) -> tuple[int, ...]:
        return tuple(feed.taken(cursor.epoch, self._looping) for feed in self.plan.feeds.values())

    @property
    def _looping(self) -> bool:
        return self.position.ending is not LastBatch.NONE

    @property
    def _is_fed(self) -> bool:
        return all(feed.ready() for feed in self.plan.feeds.values())

    def _refilled(self) -> bool:
        """False at the end of an epoch."""
        if self.refill and not (self.plan.feeds and self._is_fed) and (refill := self.refill()):
            try:
                refill()
            except StopIteration:
                return False
        return True

    def _next_epoch(self, cursor: Cursor) -> Cursor:
        if (lead := self.plan.epoch_sampler) is None:
            return Cursor(epoch=cursor.epoch + 1)
        epoch, done = lead.progress(cursor.place)
        return Cursor(lead.start_of(epoch + 1) if done else cursor.place, cursor.epoch + 1)

    def _prefetch(self, count: int) -> None:
        feeds = self.plan.feeds.values()
        while len(self._ahead) < count:
            last = self._ahead[-1] if self._ahead else None
            # Users change their sources between epochs, so feeds are not pulled across an end.
            blocked = last and (last.ends_epoch or last.error)
            if feeds and last and (blocked or not (self.refill or self._is_fed)):
                return
            ahead = (
                _Ahead(last.after, last.items)
                if last
                else _Ahead(self.position.cursor, self.position.items)
            )
            self._ahead.append(ahead)
            try:
                self._launch(ahead, last.task if last else None)
            except Exception as error:
                self._restore(ahead.fed)
                ahead.error = error
            except BaseException:
                self.drop_prefetched()
                for feed, taken in zip(feeds, self.position.items, strict=True):
                    feed.recover(self.position.cursor.epoch, taken)
                raise
            ahead.items = self._items(ahead.after)

    def _launch(self, ahead: _Ahead, after: Task[Result] | None) -> None:
        cursor, lead, ending = ahead.after, self.plan.epoch_sampler, self.position.ending
        size, last = self.plan.batch_size, False
        if lead and self._looping:
            size, last = lead.batch_at(cursor.place, ending)
        watch, start = BatchTimings(self.profile, cursor.iteration), time.perf_counter()
        pulled = self._pull(ahead.fed, cursor, size, fixed=bool(lead)) if self._refilled() else None
        if self.plan.feeds:
            watch.pulled(start)
        if pulled is None:
            if lead and self._looping:
                raise ValueError("an external_source ended before the reader's epoch did")
            self._restore(ahead.fed)
            ahead.after, ahead.ends_epoch = (
                Cursor(cursor.place * bool(lead), cursor.epoch + 1),
                True,
            )
            return
        moved = Cursor(
            cursor.place + pulled, cursor.epoch, cursor.iteration + 1, cursor.sample + pulled
        )
        if last:
            fills = ending is LastBatch.FILL
            moved = Cursor(moved.place, cursor.epoch + 1) if fills else self._next_epoch(moved)
        ahead.after, ahead.size, ahead.ends_epoch = moved, pulled, last
        steps = Interpreter(self.plan).run(
            BatchRequest(cursor, pulled, dict(ahead.fed), watch), self.resources
        )
        ahead.task, ahead.watch = self.launch(steps, after, watch), watch

    def launch(
        self, steps: SetUp[T], before: Task[T] | None, watch: BatchTimings | None = None
    ) -> Task[T]:
        """Start some steps on the pool; if the plan has state, only once the task `before` ends."""
        task = Task(steps, self._pool.queue, next(self._ages), timer=watch)
        if self._is_light and not self.plan.ordered:
            task.start_here()
        else:
            task.start(before if self.plan.ordered else None)
        return task

    def _pull(self, fed: dict[Node, Fed], cursor: Cursor, size: int, *, fixed: bool) -> int | None:
        """Fill `fed` and return the batch's size, or None if a feed has ended."""
        for number, node, feed in self._pulling_order:
            with blaming(node.site):
                seed = self.plan.seed * len(self.plan.feeds) + number
                batches = feed.pull(
                    Request(cursor, size, self._looping, self.resources.memory, seed)
                )
                if batches is None:
                    return None
                fed[node], count = batches, len(batches[0])
                if count > self.plan.batch_size:
                    raise ValueError(
                        f"expected at most batch_size={self.plan.batch_size} samples, got {count}"
                    )
                if fixed and count != size:
                    raise ValueError(
                        f"expected {size} samples, as the other sources give in this step, got "
                        f"{count}; a source with batch=False always follows them"
                    )
            if feed.per_sample and count < size and len(fed) > 1:
                self._restore(fed)
                return self._pull(fed, cursor, count, fixed=False)
            size, fixed = count, fixed or not feed.per_sample
        return size
