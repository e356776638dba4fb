"""A graph made ready to run: pruned, ordered, seeded and fused."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dalilite._engine.execution.pairing import require_in_step
from dalilite._engine.graph.nodes import DataNode, Node, nodes_in
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Feed
from dalilite._engine.sampling.sampler import Sampler, Sampling
from dalilite._engine.stages.deferred import Deferred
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
    """A stage, those that it reads, its options that vary, and those that no later one reads."""

    node: Node
    needs: list[Node]
    varying: list[str]
    spent: set[Node]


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
        self.reseed(seed)
        require_in_step(self.samplers)
        needs = {node: [source.node for source in node.dependencies()] for node in self.nodes}
        self.mixed: set[Node] = set()
        """The stages whose results for a sample may change when another is skipped."""
        last_use: dict[Node, Node | None] = {}
        for node in self.nodes:
            if node.mixes or self.mixed.intersection(needs[node]):
                self.mixed.add(node)
            last_use.update(dict.fromkeys(needs[node], node))
        last_use.update(dict.fromkeys(output.node for output in outputs))
        self.turns = [
            Turn(
                node,
                needs[node],
                [name for name, option in node.options.items() if nodes_in(option)],
                {one for one in needs[node] if last_use[one] is node},
            )
            for node in self.nodes
        ]
        # For each output of each stage, what each of its consumers absorbs.
        self.takers: dict[tuple[Node, int], list[tuple[type[Deferred], ...]]] = defaultdict(list)
        for node in self.nodes:
            for place, source in enumerate(node.dependencies()):
                joins = place < len(node.inputs) and source.node.branch is node.branch
                absorbs = node.absorbs if joins else ()
                self.takers[source.node, source.index].append(absorbs)
        for output in outputs:
            self.takers[output.node, output.index].append(())

    @property
    def epoch_sampler(self) -> Sampler | None:
        """The sampler of the `epoch_reader`."""
        return self.samplers[self.epoch_reader] if self.epoch_reader else None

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
