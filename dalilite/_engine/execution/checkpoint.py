"""A pipeline's position as JSON, and the checks before another pipeline takes it over.

Version 1 lacks `contents` and `seeded_epochs`, which `load` fills in. Stored keys keep their first
names: `ending`, `closing` and `items` hold the `last_batch`, `is_at_epoch_end` and `taken` of a
`Position`.
"""

import itertools
from typing import Any

from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.schedule import Position, Schedule
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.sampling.sampler import LastBatch
from dalilite._engine.stages.errors import blaming

VERSION = 2
State = dict[str, Any]

_ALWAYS_FULL = LastBatch.NONE, LastBatch.FILL
"""With these, all ranks are at the same place after equally many steps."""


def _saved_nodes(plan: Plan) -> list[Node]:
    return [node for node in plan.nodes if not node.is_auxiliary]


def _sources(node: Node) -> list[DataNode]:
    """What a stage reads. An auxiliary stage stands for what it reads, unless that is listed."""
    sources: list[DataNode] = []
    for source in node.dependencies():
        if not source.node.is_auxiliary:
            sources.append(source)
            continue
        listed = {(one.node, one.index) for one in (*sources, *node.dependencies())}
        sources += [one for one in _sources(source.node) if (one.node, one.index) not in listed]
    return sources


def _stages(plan: Plan) -> list[str]:
    """Each stage's operator, the digest of its options, and which stages it reads."""
    numbers = {node: number for number, node in enumerate(_saved_nodes(plan))}
    stages = []
    for node in numbers:
        inputs = [f"{numbers[source.node]}.{source.index}" for source in _sources(node)]
        stages.append(" ".join([node.site.operator, node.site.digest, *inputs]))
    return stages


def _contents(plan: Plan) -> dict[str, str]:
    """By each stage's number, a digest of the options that `_stages` does not cover."""
    contents = (node.site.contents for node in _saved_nodes(plan))
    return {str(number): digest for number, digest in enumerate(contents) if digest}


def _outputs(plan: Plan) -> list[str]:
    nodes = _saved_nodes(plan)
    return [f"{nodes.index(one.node)}.{one.index}" for one in plan.outputs]


def describe_graph(plan: Plan) -> list[list[str]]:
    """What is equal for two plans of the same operators, options and outputs."""
    return [_stages(plan), _outputs(plan)]


def _readers(plan: Plan) -> list[State]:
    return [
        {
            "samples": len(sampler.dataset),
            "listing": sampler.dataset.fingerprint,
            "num_shards": sampler.options.num_shards,
            "shard_id": sampler.options.shard_id,
        }
        for sampler in plan.samplers.values()
    ]


def save(schedule: Schedule) -> State:
    """The position after the last batch that was handed out."""
    plan = schedule.plan
    position = schedule.position  # Read once, since another thread may be taking batches.
    cursor = position.cursor
    for (node, feed), count in zip(plan.feeds.items(), position.taken, strict=True):
        with blaming(node.site):
            feed.require_resumable(count)
    reader_epoch = cursor.epoch
    if plan.epoch_sampler:
        reader_epoch, _ = plan.epoch_sampler.progress(cursor.place)
    return {
        "version": VERSION,
        "seed": plan.seed,
        "batch_size": plan.batch_size,
        "stages": _stages(plan),
        "contents": _contents(plan),
        "outputs": _outputs(plan),
        "readers": _readers(plan),
        **cursor._asdict(),
        "reader_epoch": reader_epoch,
        "ending": position.last_batch.value,
        "closing": position.is_at_epoch_end,
        "items": list(position.taken),
        "seeded_epochs": [sampler.seeded_epoch for sampler in plan.samplers.values()],
    }


def _require_same(state: State, plan: Plan) -> None:
    """Raise unless the state was saved by a pipeline like this one, on the same data."""
    if state["batch_size"] != plan.batch_size:
        raise ValueError(
            f"the state is for batch_size={state['batch_size']}, not {plan.batch_size}"
        )
    for node, then, now in zip(plan.samplers, state["readers"], _readers(plan), strict=False):
        if then["num_shards"] != now["num_shards"]:
            raise ValueError(
                f"the number of ranks has changed: the state is for "
                f"num_shards={then['num_shards']}, and {node.site} has {now['num_shards']}"
            )
        if (then["samples"], then["listing"]) != (now["samples"], now["listing"]):
            raise ValueError(
                f"the dataset of {node.site} has changed: the state is for another listing, of "
                f"{then['samples']} samples, and this one has {now['samples']}"
            )
    nodes = _saved_nodes(plan)
    for stage, old, new in itertools.zip_longest(nodes, state["stages"], _stages(plan)):
        if old != new:
            here = stage.site if stage else "its end"
            there = f"{old.split()[0]} with its own options and inputs" if old else "nothing"
            raise ValueError(f"the graph has changed: in place of {here}, the state has {there}")
    contents = _contents(plan)
    for number, node in enumerate(nodes):
        if state["contents"].get(str(number)) != contents.get(str(number)):
            raise ValueError(f"the graph has changed: the state has other options for {node.site}")
    if state["outputs"] != _outputs(plan):
        raise ValueError("the graph has changed: it has other outputs")


def _place_on_this_rank(state: State, plan: Plan, cursor: Cursor, last_batch: LastBatch) -> int:
    """This rank's place after as many steps as the rank that saved the state has taken."""
    sampler = plan.epoch_sampler
    if sampler is None or last_batch in _ALWAYS_FULL:
        return cursor.place
    start = sampler.start_of(state["reader_epoch"])
    if not cursor.iteration:
        return start
    latest_start = start + (cursor.iteration - 1) * plan.batch_size
    latest_size, _ = sampler.batch_at(latest_start, last_batch)
    return latest_start + latest_size


def _require_known_version(state: object) -> None:
    has_version = isinstance(state, dict) and "version" in state
    version = state["version"] if isinstance(state, dict) and has_version else None
    if version not in (1, VERSION):
        got = f"version {version!r}" if has_version else f"{state!r:.80}"
        raise ValueError(
            f"expected a state from state_dict(), of version 1 to {VERSION}, got {got}"
        )


def _position(state: State, plan: Plan) -> tuple[Position, int]:
    """The position and the seed for this plan, which may be another rank's than the state is."""
    cursor = Cursor(*(_count(state[name]) for name in Cursor._fields))
    last_batch = LastBatch(state["ending"])
    taken = tuple(map(_count, state["items"]))
    seed = int(state["seed"])
    saved_shards = [reader["shard_id"] for reader in state["readers"]]
    own_shards = [sampler.options.shard_id for sampler in plan.samplers.values()]
    if saved_shards != own_shards:
        may_be_inside_epoch = cursor.iteration or last_batch in _ALWAYS_FULL
        if seed != plan.seed and may_be_inside_epoch:
            raise ValueError(
                f"the state is from shard_id={saved_shards[0]} with another seed, so this rank's "
                "order is unknown; give all ranks one seed, or save a state on each"
            )
        cursor = cursor._replace(place=_place_on_this_rank(state, plan, cursor, last_batch))
        seed = plan.seed
    return Position(cursor, last_batch, bool(state["closing"]), taken), seed


def load(schedule: Schedule, state: State) -> None:
    """Make `schedule` go on from a saved position, or raise and leave it as it is."""
    plan = schedule.plan
    _require_known_version(state)
    is_version_1 = state["version"] == 1
    try:
        if is_version_1:
            state = state | {"contents": _contents(plan)}  # It cannot tell whether those changed.
        _require_same(state, plan)
        position, seed = _position(state, plan)
        epochs = (
            _epochs_under_way(plan, position.cursor) if is_version_1 else state["seeded_epochs"]
        )
        seeded_epochs = dict(zip(plan.samplers, epochs, strict=False))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"the state is damaged: {error!r}") from None
    schedule.move_to(position, seed)
    for node, epoch in seeded_epochs.items():
        plan.samplers[node].seeded_epoch = epoch


def _epochs_under_way(plan: Plan, cursor: Cursor) -> list[int | None]:
    """For each reader, the epoch of which it has given some samples, if there is one."""
    progress = (sampler.progress(cursor.place) for sampler in plan.samplers.values())
    return [epoch if done else None for epoch, done in progress]


def _count(value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise TypeError(f"expected a count, got {value!r}")
    return value
