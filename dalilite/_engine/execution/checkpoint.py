"""A pipeline's position as JSON, and the checks before another pipeline takes it over.

Version 1 lacks `contents` and `seeded_epochs`, which `load` fills in.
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
    return [
        " ".join(
            [
                node.site.operator,
                node.site.digest,
                *(f"{numbers[one.node]}.{one.index}" for one in _sources(node)),
            ]
        )
        for node in numbers
    ]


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
    plan, (cursor, ending, closing, items) = schedule.plan, schedule.position
    for (node, feed), count in zip(plan.feeds.items(), items, strict=True):
        with blaming(node.site):
            feed.require_resumable(count)
    return {
        "version": VERSION,
        "seed": plan.seed,
        "batch_size": plan.batch_size,
        "stages": _stages(plan),
        "contents": _contents(plan),
        "outputs": _outputs(plan),
        "readers": _readers(plan),
        **cursor._asdict(),
        "reader_epoch": plan.epoch_sampler.progress(cursor.place)[0]
        if plan.epoch_sampler
        else cursor.epoch,
        "ending": ending.value,
        "closing": closing,
        "items": list(items),
        "seeded_epochs": [sampler.seeded_epoch for sampler in plan.samplers.values()],
    }


def _require_same(state: State, plan: Plan) -> None:
    if state["batch_size"] != plan.batch_size:
        raise ValueError(
            f"the state is for batch_size={state['batch_size']}, not {plan.batch_size}"
        )
    for (node, _), then, now in zip(
        plan.samplers.items(), state["readers"], _readers(plan), strict=False
    ):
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
    for stage, old, new in itertools.zip_longest(
        _saved_nodes(plan), state["stages"], _stages(plan)
    ):
        if old != new:
            here = stage.site if stage else "its end"
            there = f"{old.split()[0]} with its own options and inputs" if old else "nothing"
            raise ValueError(f"the graph has changed: in place of {here}, the state has {there}")
    contents = _contents(plan)
    for number, node in enumerate(_saved_nodes(plan)):
        if state["contents"].get(str(number)) != contents.get(str(number)):
            raise ValueError(f"the graph has changed: the state has other options for {node.site}")
    if state["outputs"] != _outputs(plan):
        raise ValueError("the graph has changed: it has other outputs")


def _place_on_this_rank(state: State, plan: Plan, cursor: Cursor, ending: LastBatch) -> int:
    """Another rank's place, after equally many steps."""
    lead = plan.epoch_sampler
    if lead is None or ending in (LastBatch.NONE, LastBatch.FILL):
        return cursor.place
    start, steps = lead.start_of(state["reader_epoch"]), cursor.iteration
    if not steps:
        return start
    before_latest = start + (steps - 1) * plan.batch_size
    return before_latest + lead.batch_at(before_latest, ending)[0]


def load(schedule: Schedule, state: State) -> None:
    """Make `schedule` go on from a saved position, or raise and leave it as it is."""
    plan = schedule.plan
    if not isinstance(state, dict) or state.get("version") not in (1, VERSION):
        got = (
            f"version {state['version']!r}"
            if isinstance(state, dict) and "version" in state
            else f"{state!r:.80}"
        )
        raise ValueError(
            f"expected a state from state_dict(), of version 1 to {VERSION}, got {got}"
        )
    try:
        is_old = state["version"] == 1
        if is_old:
            state = state | {"contents": _contents(plan)}  # It cannot tell whether those changed.
        _require_same(state, plan)
        cursor = Cursor(*(_count(state[name]) for name in Cursor._fields))
        ending, items, seed = (
            LastBatch(state["ending"]),
            tuple(map(_count, state["items"])),
            int(state["seed"]),
        )
        shards = [
            [one["shard_id"] for one in readers] for readers in (state["readers"], _readers(plan))
        ]
        closing = bool(state["closing"])
        if shards[0] != shards[1]:
            if seed != plan.seed and (
                cursor.iteration or ending in (LastBatch.NONE, LastBatch.FILL)
            ):
                raise ValueError(
                    f"the state is from shard_id={shards[0][0]} with another seed, so this rank's "
                    "order is unknown; give all ranks one seed, or save a state on each"
                )
            cursor, seed = (
                cursor._replace(place=_place_on_this_rank(state, plan, cursor, ending)),
                plan.seed,
            )
        seeded_epochs = _epochs_under_way(plan, cursor) if is_old else state["seeded_epochs"]
        seeded = dict(zip(plan.samplers, seeded_epochs, strict=False))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"the state is damaged: {error!r}") from None
    schedule.move_to(Position(cursor, ending, closing, items), seed)
    for node, epoch in seeded.items():
        plan.samplers[node].seeded_epoch = epoch


def _epochs_under_way(plan: Plan, cursor: Cursor) -> list[int | None]:
    """For each reader, the epoch of which it has given some samples, if there is one."""
    progress = (sampler.progress(cursor.place) for sampler in plan.samplers.values())
    return [epoch if done else None for epoch, done in progress]


def _count(value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise TypeError(f"expected a count, got {value!r}")
    return value
