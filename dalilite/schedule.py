"""Decides the members of each batch, and keeps a few batches in flight."""

import itertools
from collections import deque
from dataclasses import dataclass, field

from dalilite.feeding import Cursor, Fed, Request
from dalilite.graph import Node
from dalilite.memory import Recycler
from dalilite.plan import Outputs, Plan, Step
from dalilite.pool import ThreadPool
from dalilite.stage import Resources, blaming
from dalilite.task import Task


@dataclass
class _Ahead:
    """A batch in flight; without a task, an error from a feed or the end of the feeds."""

    after: Cursor
    ends_epoch: bool = False
    task: Task[Outputs] | None = None
    error: Exception | None = None
    fed: dict[Node, Fed] = field(default_factory=dict)


class Schedule:
    """Hands out a plan's batches in order, computing up to `depth` of them ahead.

    Batches are asked for either by a loop, and then end with each epoch, or as DALI's endless
    stream. Whatever was prefetched can be dropped at any time without changing later results:
    readers are pure functions of the cursor, and feeds take their data back.

    Attributes:
        cursor: The position after the last batch that was handed out.
    """

    def __init__(self, plan: Plan, num_threads: int, depth: int) -> None:
        self.plan, self.cursor, self.memory = plan, Cursor(), Recycler()
        self._pool, self._depth = ThreadPool(num_threads), depth
        self._ahead: deque[_Ahead] = deque()
        self._looping = False
        self._ages = itertools.count()

    def take(self, *, looping: bool) -> tuple[Outputs | Exception | None, bool]:
        """The next batch, its error, or None if the feeds ended; and whether the epoch is over."""
        if not self._pool.queue.alive:  # This is a forked child.
            self.drop_prefetched()
            self._pool, self.memory = ThreadPool(self._pool.num_threads), Recycler()
        if looping != self._looping:
            self.drop_prefetched()
            self._looping = looping
        try:
            self._prefetch(max(self._depth, 1))
            first = self._ahead[0]
            if first.task:
                first.task.wait()
            self._prefetch(self._depth + 1)
        except BaseException:
            self.drop_prefetched()
            raise
        self.cursor = self._ahead.popleft().after
        try:
            return first.task.result() if first.task else first.error, first.ends_epoch
        except Exception as error:
            return error, first.ends_epoch

    def start_epoch(self) -> None:
        """Move to the start of the next epoch, unless the cursor is at a start already."""
        if self.cursor.iteration:
            self.drop_prefetched()
            self.cursor = self._next_epoch(self.cursor)

    def drop_prefetched(self) -> None:
        """Stop all work ahead of the cursor."""
        while self._ahead:
            last = self._ahead.pop()
            if last.task:
                last.task.cancel()
            self._restore(last.fed)

    def _restore(self, fed: dict[Node, Fed]) -> None:
        while fed:
            node, batches = fed.popitem()
            self.plan.feeds[node].restore(batches)

    def _next_epoch(self, cursor: Cursor) -> Cursor:
        if self.plan.lead is None:
            return Cursor(epoch=cursor.epoch + 1)
        done, left = self.plan.lead.progress(cursor.place)
        return Cursor(cursor.place + (left if done else 0), cursor.epoch + 1)

    def _prefetch(self, count: int) -> None:
        feeds = self.plan.feeds.values()
        while len(self._ahead) < count:
            last = self._ahead[-1] if self._ahead else None
            # Users change their sources between epochs, so feeds are not pulled across an end.
            blocked = last and (last.ends_epoch or last.error)
            if feeds and last and (blocked or not all(feed.ready() for feed in feeds)):
                return
            cursor = last.after if last else self.cursor
            self._ahead.append(ahead := _Ahead(cursor))
            try:
                self._launch(ahead, last.task if last and self.plan.ordered else None)
            except Exception as error:
                self._restore(ahead.fed)
                ahead.error = error

    def _launch(self, ahead: _Ahead, after: Task[Outputs] | None) -> None:
        cursor, lead = ahead.after, self.plan.lead
        size, last = self.plan.batch_size, False
        if lead and self._looping:
            size, last = lead.batch_at(cursor.place)
        pulled = self._pull(ahead.fed, cursor, size, fixed=lead is not None)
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
        ahead.after, ahead.ends_epoch = self._next_epoch(moved) if last else moved, last
        resources = Resources(self.memory, self._pool.num_threads)
        steps = self.plan.run(Step(cursor, pulled, dict(ahead.fed)), resources)
        ahead.task = Task(steps, self._pool.queue, next(self._ages))
        ahead.task.start(after)

    def _pull(self, fed: dict[Node, Fed], cursor: Cursor, size: int, *, fixed: bool) -> int | None:
        """Fill `fed` and return the batch's size, or None if a feed has ended."""
        # Sources of whole batches go first, and tell the per-sample ones how many to give.
        for node, feed in sorted(self.plan.feeds.items(), key=lambda item: item[1].per_sample):
            with blaming(node.site):
                batches = feed.pull(Request(cursor, size, self._looping, self.memory))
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
