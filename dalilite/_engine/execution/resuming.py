"""Going on from one rank's position: on that rank, on another, or on any number of new ones.

All ranks take equally many steps, so one rank's place tells the others'. With as many shards and
the same batch size, each rank goes on with its own stream. Otherwise, what the old ranks have left
of their epochs is divided among the new ones, and their streams start with that.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.schedule import Position
from dalilite._engine.graph.nodes import Node
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.sampling.sampler import LastBatch, Past, Sampler
from dalilite._engine.stages.errors import blaming

_LOG = logging.getLogger("dalilite")


class Standing(NamedTuple):
    """Where one rank stands, and under which options.

    Attributes:
        shards: The `shard_id` and the `num_shards` of each stream.
    """

    position: Position
    seed: int
    batch_size: int
    shards: Mapping[Node, tuple[int, int]]
    pasts: Mapping[Node, Past]
    epoch_reader: Node | None


def _standing_of(plan: Plan, position: Position) -> Standing:
    """Where a plan stands at a position."""
    samplers = plan.samplers.items()
    shards = {node: (one.options.shard_id, one.options.num_shards) for node, one in samplers}
    pasts = {node: one.past for node, one in samplers}
    return Standing(position, plan.seed, plan.batch_size, shards, pasts, plan.epoch_reader)


def taken_over(saved: Standing, plan: Plan) -> Standing:
    """Where a plan stands if it goes on from a saved rank. Raises if that cannot be known."""
    own = _standing_of(plan, saved.position)._replace(pasts=saved.pasts)
    if (saved.shards, saved.batch_size) == (own.shards, own.batch_size):
        return saved
    has_same_ranks = all(saved.shards[node][1] == own.shards[node][1] for node in own.shards)
    has_same_layout = has_same_ranks and saved.batch_size == own.batch_size
    if not has_same_layout:
        _require_movable_feeds(saved, plan, has_same_ranks=has_same_ranks)
    if (leader := saved.epoch_reader) is None:
        return own._replace(seed=saved.seed)

    old = plan.readers.samplers(saved.seed, saved.batch_size, saved.pasts, saved.shards)
    cursor = saved.position.cursor
    last_batch = saved.position.last_batch
    places = [
        old[leader].place_on(rank, cursor.place, last_batch, cursor.aligned_epoch)
        for rank in range(old[leader].options.num_shards)
    ]
    left = {node: _left_of(sampler, old[leader], places) for node, sampler in old.items()}
    # Between epochs, a rank that was given a seed of its own keeps it.
    needs_seed = left[leader].rests or seeds.is_fresh(saved.seed) or seeds.is_fresh(plan.seed)
    is_same_rank = saved.shards == own.shards
    own = own._replace(seed=saved.seed if needs_seed or is_same_rank else plan.seed)

    if has_same_layout:
        cursor = cursor._replace(place=places[own.shards[leader][0]])
        own = own._replace(position=saved.position._replace(cursor=cursor))
    else:
        new = plan.readers.samplers(own.seed, plan.batch_size, left)
        with blaming(leader.site):
            own = own._replace(position=_start(new[leader], saved.position), pasts=left)
        if is_same_rank and new[leader].keeps_shards:
            return own
    if left[leader].rests:
        _require_one_order(saved, plan, leader)
    return own


def _left_of(sampler: Sampler, leader: Sampler, places: list[int]) -> Past:
    """A stream that is not sharded as the leader is counts as being at the saved rank's place."""
    ranks = sampler.options.num_shards
    saved_rank = leader.options.shard_id
    if (sampler.options.shard_id, ranks) != (saved_rank, len(places)):
        places = [places[saved_rank]] * ranks
    return sampler.left_after(places)


def _start(sampler: Sampler, saved: Position) -> Position:
    """The position at the start of a stream that begins with what other ranks have left."""
    epoch = sampler.past.first_epoch
    cursor = saved.cursor._replace(place=0, aligned_epoch=epoch)
    if sampler.past.rests and not saved.last_batch.spans_epochs:
        if saved.last_batch is LastBatch.DROP and not sampler.steps_left(0, LastBatch.DROP):
            cursor = Cursor(sampler.start_of(epoch + 1), cursor.epoch + 1, aligned_epoch=epoch + 1)
            return saved._replace(cursor=cursor, is_at_epoch_end=True)
        sampler.require_even_steps(epoch, saved.last_batch)
    return saved._replace(cursor=cursor)


def _require_movable_feeds(saved: Standing, plan: Plan, *, has_same_ranks: bool) -> None:
    """An external source has its own shards, and perhaps its own batches."""
    is_within_epoch = saved.position.cursor.iteration or any(saved.position.taken)
    for node, feed in plan.feeds.items() if is_within_epoch else ():
        if not has_same_ranks:
            raise ValueError(
                f"the number of ranks has changed, and {node.site} shards its data itself; go on "
                "from a state between two epochs"
            )
        if not feed.per_sample:
            raise ValueError(
                f"the state is for batch_size={saved.batch_size}, not {plan.batch_size}, and "
                f"{node.site} gives whole batches; go on from a state between two epochs"
            )


def _require_one_order(saved: Standing, plan: Plan, leader: Node) -> None:
    """Raise if the old ranks may have had different seeds, which ordered their shards."""
    shard_id, ranks = saved.shards[leader]
    if ranks == 1 or seeds.is_fresh(saved.seed):
        return

    def layouts_under(seed: int) -> object:
        samplers = plan.readers.samplers(seed, saved.batch_size, saved.pasts, saved.shards)
        return samplers[leader].layout, samplers[leader].seeded_layout

    if layouts_under(saved.seed) == layouts_under(saved.seed + 1):
        return
    if plan.seed != saved.seed:
        raise ValueError(
            f"the state is from shard_id={shard_id} with another seed, so the other ranks' orders "
            "are unknown. Give all ranks one seed, or none; or load each rank's own state on as "
            "many ranks; or go on from a state between two epochs"
        )
    if plan.samplers[leader].options.num_shards == 1:
        # Among several new ranks, some would have had another seed, and refused the state.
        _LOG.warning(
            "dalilite takes over the rest of an epoch from %d ranks, on the assumption that all "
            "of them had seed=%d",
            ranks,
            saved.seed,
        )
