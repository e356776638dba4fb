"""A graph made ready to run: pruned, ordered, seeded and fused."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dalilite._engine.execution.readers import Readers
from dalilite._engine.execution.segments import Edge, Segment, Taker, in_segments
from dalilite._engine.graph.nodes import DataNode, Node, nodes_in
from dalilite._engine.rows.builder import ROW_SET_UPS
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import Feed
from dalilite._engine.sampling.sampler import Past, Sampler


def reachable(roots: Sequence[DataNode]) -> list[Node]:
    """The nodes that `roots` need, in the order they were written."""
    found: set[Node] = set()
    waiting = [root.node for root in roots]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(source.node for source in node.dependencies())
    return sorted(found, key=lambda node: node.serial)


def _needed(outputs: Sequence[DataNode], sinks: Sequence[DataNode]) -> list[Node]:
    """As `reachable`. A mix runs copies of its sources' stages, in place of the stages."""
    copied = {one for node in reachable([*outputs, *sinks]) for one in _originals(node)}
    nodes = reachable([*outputs, *(sink for sink in sinks if sink.node not in copied)])
    used: set[Node] = set()
    for node in (node for node in nodes if node.has_dataset):
        first = [node, *_originals(node)][-1]
        if first in used:
            raise ValueError(
                f"{node.site} is in a mix, and is used outside it too, where its samples would be "
                "others. Give all of a sample to one fn.readers.mix, as tuples or dicts"
            )
        used.add(first)
    return nodes


def _originals(node: Node) -> list[Node]:
    return [node.original, *_originals(node.original)] if node.original else []


class Turn(NamedTuple):
    """A stage or a segment, the names of its options that vary, and what no later one reads."""

    stages: Node | Segment
    varying: list[str]
    spent: list[Edge]


class Plan:
    """The stages that `outputs` and `sinks` need, in the order they were written."""

    def __init__(
        self, outputs: Sequence[DataNode], sinks: Sequence[DataNode], batch_size: int, seed: int
    ) -> None:
        self.outputs = outputs
        self.batch_size = batch_size
        if inner := [output for output in outputs if output.node.branch]:
            raise ValueError(f"{inner[0]!r} was made in a branch, and so cannot be an output")
        self.nodes = _needed(outputs, sinks)
        self.ordered = any(node.ordered for node in self.nodes)
        self.feeds: dict[Node, Feed] = {node: node.feed for node in self.nodes if node.feed}
        self.seed: int
        self.samplers: dict[Node, Sampler]
        self.readers = Readers(self.nodes)
        self.epoch_reader = next(iter(self.readers.streams), None)
        """The reader or the mix that defines the epoch; by default, the first."""
        self.turns: list[Turn] = []
        self.reseed(seed, {})
        self._require_one_batching()
        self.mixed: set[Node] = set()
        """The stages whose results for a sample may change when another is skipped."""
        self.source_of: dict[Node, Node | None] = {}
        """For each stage, the reader or the mixing stage that says which samples its rows are."""
        self.takers: dict[Edge, list[Taker]] = defaultdict(list)
        for node in self.nodes:
            self._link(node)
        for output in outputs:
            self.takers[output.node, output.index].append(Taker(None, ()))
        self.turns = self._turns()

    def _link(self, node: Node) -> None:
        sources = []
        for place, source in enumerate(node.dependencies()):
            joins = place < len(node.inputs) and source.node.branch is node.side(place)
            self.takers[source.node, source.index].append(
                Taker(node, node.absorbs if joins else ())
            )
            sources.append(
                source.node
                if source.node.has_dataset or source.node.mixes
                else self.source_of[source.node]
            )
            if source.node in self.mixed:
                self.mixed.add(node)
        if node.mixes:
            self.mixed.add(node)
        if node.sides and (chooser := node.sides[0].choice.node).mix:
            sources = [chooser]
        self.source_of[node] = next(filter(None, sources), None)

    def _turns(self) -> list[Turn]:
        def runs(node: Node) -> bool:
            """Programs hold the constants that they read."""
            takers = self.takers[node, 0]
            return DataNode(node).constant is None or not all(
                taker.node and taker.node.set_up in ROW_SET_UPS for taker in takers
            )

        turns = []
        last_use: dict[Edge, Turn] = {}
        for stages in in_segments(list(filter(runs, self.nodes))):
            if isinstance(stages, Node):
                varying = [name for name, option in stages.options.items() if nodes_in(option)]
                turns.append(Turn(stages, varying, []))
                needs = [(one.node, one.index) for one in stages.dependencies()]
            else:
                turns.append(Turn(segment := Segment(stages, self.takers, self.source_of), [], []))
                needs = segment.inputs
            last_use.update(dict.fromkeys(needs, turns[-1]))
        kept = {(output.node, output.index) for output in self.outputs}
        for edge, turn in last_use.items():
            if edge not in kept:
                turn.spent.append(edge)
        return turns

    @property
    def epoch_sampler(self) -> Sampler | None:
        """The sampler of the `epoch_reader`."""
        return self.samplers[self.epoch_reader] if self.epoch_reader else None

    def outputs_used(self, node: Node) -> list[bool]:
        """Whether a stage or the user reads each output of a node."""
        return [bool(self.takers.get((node, index))) for index in range(node.num_outputs)]

    def end_epochs_by(self, name: str) -> None:
        """Choose the `epoch_reader` by its name. A reader within a mix stands for the mix."""
        for node in self.readers.streams:
            if any(one.site.name == name for one in self.readers.members_of(node)):
                self.epoch_reader = node
                break
        self._require_one_batching()

    def _require_one_batching(self) -> None:
        for node, sampler in self.samplers.items():
            assert self.epoch_reader is not None
            leader = self.samplers[self.epoch_reader]
            if sampler.has_buckets and sampler.ordering is not leader.ordering:
                raise ValueError(
                    f"{node.site} has bucket_by, but {self.epoch_reader.site} defines the epoch "
                    "and its batches; call the reader with bucket_by first, and have only one"
                )

    def set_pasts(self, pasts: Mapping[Node, Past]) -> None:
        """Start the readers' streams from what some saved state has left."""
        self.samplers = self.readers.samplers(self.seed, self.batch_size, pasts)

    def reseed(self, seed: int, pasts: Mapping[Node, Past]) -> None:
        """Derive the order of each reader, and the key of each random stage, from `seed`."""
        samplers = self.readers.samplers(seed, self.batch_size, pasts)
        random = [node for node in self.nodes if node.seed is not None]
        calls = [node.site.call for node in random]
        self.keys = {
            node: seeds.derive(seed, calls.index(node.site.call))
            if node.seed == -1
            else seeds.derive(str(node.seed))
            for node in random
        }
        self.seed = seed
        self.samplers = samplers
        for turn in self.turns:
            if isinstance(turn.stages, Segment):
                turn.stages.forget_programs()

    def shard(self, shard_id: int, num_shards: int) -> None:
        """Give every reader this shard."""
        self.readers.shard(shard_id, num_shards)
        self.reseed(self.seed, {})
