"""Pulling all the feeds of a plan together, one batch at a time."""

from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution.plan import Plan
from dalilite._engine.graph.nodes import Node
from dalilite._engine.sampling.feeding import Cursor, Fed, Request
from dalilite._engine.stages.errors import blaming


class FeedSet:
    """The feeds of a plan, which must give equally many samples for each batch.

    Whatever was pulled is noted at once in the caller's dict `fed`, so that it can be given back
    however the pull ends.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._feeds = plan.feeds
        # Sources of whole batches go first, and tell the per-sample ones how many to give.
        numbered = [(number, node, feed) for number, (node, feed) in enumerate(plan.feeds.items())]
        self._pulling_order = sorted(numbered, key=lambda item: item[2].per_sample)

    @property
    def are_ready(self) -> bool:
        """Whether all of them can be pulled ahead of need."""
        return all(feed.ready() for feed in self._feeds.values())

    def taken(self, epoch: int, looping: bool) -> tuple[int, ...]:
        """As `Feed.taken`, for each feed."""
        return tuple([feed.taken(epoch, looping) for feed in self._feeds.values()])

    def pull(
        self,
        fed: dict[Node, Fed],
        cursor: Cursor,
        size: int,
        looping: bool,
        memory: Recycler,
        *,
        is_size_fixed: bool,
    ) -> int | None:
        """Fill `fed`, and return the batch's size, or None if a feed has ended.

        Unless a reader has fixed the `size`, the first feed of whole batches decides it. Where
        there are only per-sample feeds, the one that has the fewest samples left does.
        """
        batch_size = self._plan.batch_size
        for number, node, feed in self._pulling_order:
            with blaming(node.site):
                seed = self._plan.seed * len(self._feeds) + number
                batches = feed.pull(Request(cursor, size, looping, memory, seed))
                if batches is None:
                    return None
                fed[node] = batches
                count = len(batches[0])
                if count > batch_size:
                    raise ValueError(
                        f"expected at most batch_size={batch_size} samples, got {count}"
                    )
                if is_size_fixed and count != size:
                    raise ValueError(
                        f"expected {size} samples, as the other sources give in this step, got "
                        f"{count}; a source with batch=False always follows them"
                    )
            if feed.per_sample and count < size and len(fed) > 1:
                self.restore(fed)  # The earlier feeds gave too many.
                return self.pull(fed, cursor, count, looping, memory, is_size_fixed=False)
            size = count
            is_size_fixed = is_size_fixed or not feed.per_sample
        return size

    def restore(self, fed: dict[Node, Fed]) -> None:
        """Give back all that is in `fed`, which ends up empty."""
        while fed:
            node, batches = fed.popitem()
            self._feeds[node].restore(batches)

    def rewind(self, epoch: int) -> None:
        """As `Feed.rewind`, for each feed."""
        for feed in self._feeds.values():
            feed.rewind(epoch)

    def seek(self, epoch: int, taken: tuple[int, ...]) -> None:
        """As `Feed.seek`, for each feed."""
        for (node, feed), count in zip(self._feeds.items(), taken, strict=True):
            with blaming(node.site):
                feed.seek(epoch, count)

    def recover(self, epoch: int, taken: tuple[int, ...]) -> None:
        """As `Feed.recover`, for each feed."""
        for feed, count in zip(self._feeds.values(), taken, strict=True):
            feed.recover(epoch, count)
