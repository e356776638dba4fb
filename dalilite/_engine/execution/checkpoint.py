"""A pipeline's position as JSON, and the checks before another pipeline takes it over.

Version 1 lacks `contents` and `aligned_epoch`, and all keys of a reader after `shard_id`. Those of
a reader are also left out wherever they have their default. Stored keys keep their first names:
`ending`, `closing` and `items` hold the `last_batch`, `is_at_epoch_end` and `taken` of a
`Position`.
"""

import itertools
import json
from typing import Any

from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.resuming import Standing, taken_over
from dalilite._engine.execution.schedule import Position, Schedule
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.sampling.order import Layout
from dalilite._engine.sampling.sampler import LastBatch, Past, Sampler
from dalilite._engine.sampling.shares import Rest, Span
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


def _reader(sampler: Sampler, *, defines_epoch: bool) -> State:
    past = sampler.past
    unusual = {
        "order": sampler.ordering.digest or None,
        "defines_epoch": defines_epoch or None,
        "seeded_epoch": past.seeded_epoch,
        "sources_seed": None if past.sources_seed is None else str(past.sources_seed),
        "first_epoch": past.first_epoch or None,
        "rests": [_stored_rest(rest) for rest in past.rests] or None,
    }
    return {
        "samples": len(sampler.dataset),
        "listing": sampler.dataset.fingerprint,
        "num_shards": sampler.options.num_shards,
        "shard_id": sampler.options.shard_id,
        **{key: value for key, value in unusual.items() if value is not None},
    }


def _stored_rest(rest: Rest) -> State:
    # As text, since not all that handles JSON keeps 64-bit integers exact.
    seeds = {"seed": str(rest.layout.seed), "sources_seed": str(rest.layout.sources_seed)}
    return rest.layout._asdict() | seeds | {"spans": [list(span) for span in rest.spans]}


def _readers(plan: Plan) -> list[State]:
    return [
        _reader(sampler, defines_epoch=number > 0 and node is plan.epoch_reader)
        for number, (node, sampler) in enumerate(plan.samplers.items())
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
    }


def _require_same(state: State, plan: Plan) -> None:
    """Raise unless the state was saved by a pipeline like this one, on the same data."""
    readers = list(zip(plan.samplers, state["readers"], _readers(plan), strict=False))
    for node, then, now in readers:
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
    for node, then, now in readers:
        if then.get("order") != now.get("order"):
            raise ValueError(
                f"the dataset of {node.site} has changed: its split, its blocks or its numbers for "
                "bucket_by are others than the state's"
            )


def from_json(checkpoint: str | bytes) -> State:
    """The state in what `Pipeline.checkpoint` returned. `load` checks its content."""
    try:
        return json.loads(checkpoint)
    except ValueError:
        raise ValueError(
            f"expected the whole result of dalilite's checkpoint(), got {checkpoint!r:.80}; that "
            "is JSON, and not a file's name or a checkpoint of DALI's"
        ) from None


def _require_known_version(state: object) -> None:
    has_version = isinstance(state, dict) and "version" in state
    version = state["version"] if isinstance(state, dict) and has_version else None
    if version not in (1, VERSION):
        got = f"version {version!r}" if has_version else f"{state!r:.80}"
        raise ValueError(
            f"expected a state from state_dict(), of version 1 to {VERSION}, got {got}"
        )


def _past(reader: State, size: int) -> Past:
    """From the state of a reader whose epochs have `size` samples."""
    rests = []
    for rest in reader.get("rests", ()):
        counts = _count(rest["num_shards"], least=1), _count(rest["batch_size"], least=1)
        spans = [Span(_count(begin), _count(end)) for begin, end in rest["spans"]]
        edges = [*itertools.chain.from_iterable(spans), size]
        if not spans or edges != sorted(edges) or any(begin == end for begin, end in spans):
            raise TypeError(f"expected ascending spans, got {spans!r:.80}")
        rests.append(Rest(Layout(*counts, int(rest["seed"]), int(rest["sources_seed"])), spans))
    seeded_epoch = _count(reader["seeded_epoch"]) if "seeded_epoch" in reader else None
    sources_seed = int(reader["sources_seed"]) if "sources_seed" in reader else None
    return Past(_count(reader.get("first_epoch", 0)), rests, seeded_epoch, sources_seed)


def _standing(state: State, plan: Plan) -> Standing:
    """Where the rank that saved a state stood."""
    cursor = Cursor(*(_count(state[name]) for name in Cursor._fields))
    taken = tuple(map(_count, state["items"]))
    position = Position(cursor, LastBatch(state["ending"]), bool(state["closing"]), taken)
    readers = dict(zip(plan.samplers, state["readers"], strict=True))
    shards = {
        node: (_count(reader["shard_id"]), _count(reader["num_shards"], least=1))
        for node, reader in readers.items()
    }
    pasts = {node: _past(reader, plan.samplers[node].size) for node, reader in readers.items()}
    leader = max(readers, key=lambda node: "defines_epoch" in readers[node], default=None)
    batch_size = _count(state["batch_size"], least=1)
    return Standing(position, int(state["seed"]), batch_size, shards, pasts, leader)


def _with_seeded_epochs(saved: Standing, plan: Plan) -> Standing:
    """In version 1, the seed also ordered `shuffle_after_epoch`. An epoch under way keeps that."""
    pasts = {}
    for node, sampler in plan.readers.samplers(
        saved.seed, saved.batch_size, {}, saved.shards
    ).items():
        epoch, done = sampler.progress(saved.position.cursor.place)
        was_seeded = sampler.options.shuffles and not sampler.options.is_seeded
        pasts[node] = Past(seeded_epoch=epoch if done and was_seeded else None)
    return saved._replace(pasts=pasts)


def load(schedule: Schedule, state: State) -> None:
    """Make `schedule` go on from a saved position, or raise and leave it as it is."""
    plan = schedule.plan
    _require_known_version(state)
    is_version_1 = state["version"] == 1
    try:
        if is_version_1:  # It cannot tell whether the contents have changed.
            state = state | {"contents": _contents(plan), "aligned_epoch": 0}
        _require_same(state, plan)
        saved = _standing(state, plan)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"the state is damaged: {error!r}") from None
    own = taken_over(_with_seeded_epochs(saved, plan) if is_version_1 else saved, plan)
    schedule.move_to(own.position, own.seed, own.pasts)


def _count(value: Any, least: int = 0) -> int:
    if not isinstance(value, int) or not least <= value < 2**62:
        raise TypeError(f"expected a count, got {value!r}")
    return value
