"""A graph made ready to run: pruned, ordered, seeded and fused."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dalilite._engine.execution.pairing import require_in_step
from dalilite._engine.execution.segments import Edge, Segment, Taker, in_segments
from dalilite._engine.graph.nodes import DataNode, Node, nodes_in
from dalilite._engine.rows.builder import ROW_SET_UPS
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Feed
from dalilite._engine.sampling.sampler import Sampler, Sampling
from dalilite._engine.stages.errors import blaming


def reachable(roots: Sequence[DataNode]) -> list[Node]:
    """The nodes that `roots` need, in the order they were written."""
    found: set[Node] = set()
    waiting = [root.node for root in roots]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(source.node for source in node.dependencies())
    return sorted(found, key=lambda node: node.serial)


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
        self.outputs, self.batch_size = outputs, batch_size
        if inner := [output for output in outputs if output.node.branch]:
            raise ValueError(f"{inner[0]!r} was made in a branch, and so cannot be an output")
        self.nodes = reachable([*outputs, *sinks])
        self.ordered = any(node.ordered for node in self.nodes)
        self.feeds: dict[Node, Feed] = {node: node.feed for node in self.nodes if node.feed}
        self._readers: dict[Node, tuple[Dataset, Sampling]] = {}
        for node in self.nodes:
            if node.reader:
                with blaming(node.site):
                    self._readers[node] = node.reader[0](), node.reader[1]
        self.epoch_reader = next(iter(self._readers), None)
        """The reader that defines the epoch; by default, the first."""
        self.turns: list[Turn] = []
        self.reseed(seed)
        require_in_step(self.samplers)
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
            joins = place < len(node.inputs) and source.node.branch is node.branch
            self.takers[source.node, source.index].append(
                Taker(node, node.absorbs if joins else ())
            )
            sources.append(
                source.node
                if source.node.reader or source.node.mixes
                else self.source_of[source.node]
            )
            if source.node in self.mixed:
                self.mixed.add(node)
        if node.mixes:
            self.mixed.add(node)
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

    def reseed(self, seed: int) -> None:
        """Derive the order of each reader, and the key of each random stage, from `seed`."""
        samplers: dict[Node, Sampler] = {}
        for node, (dataset, options) in self._readers.items():
            # Readers share a seed, so images stay paired with their masks. A second reader of
            # the very same samples is there to mix them, and gets another.
            twins = sum(dataset.is_twin_of(earlier.dataset) for earlier in samplers.values())
            own = int(seeds.derive(seed, "reader", twins)) if options.seed == -1 else options.seed
            with blaming(node.site):
                samplers[node] = Sampler(dataset, options, self.batch_size, own)
        random = [node for node in self.nodes if node.seed is not None]
        calls = [node.site.call for node in random]
        self.keys = {
            node: seeds.derive(seed, calls.index(node.site.call))
            if node.seed == -1
            else seeds.derive(str(node.seed))
            for node in random
        }
        self.seed, self.samplers = seed, samplers
        for turn in self.turns:
            if isinstance(turn.stages, Segment):
                turn.stages.forget_programs()

    def shard(self, shard_id: int, num_shards: int) -> None:
        """Give every reader this shard."""
        for node, (dataset, options) in self._readers.items():
            if options.num_shards > 1 and (options.shard_id, options.num_shards) != (
                shard_id,
                num_shards,
            ):
                raise ValueError(
                    f"{node.site} reads shard {options.shard_id} of {options.num_shards}, and this "
                    f"process is rank {shard_id} of {num_shards}; leave out one of the two"
                )
            self._readers[node] = (
                dataset,
                replace(options, shard_id=shard_id, num_shards=num_shards),
            )
        self.reseed(self.seed)
