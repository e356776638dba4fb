"""A graph made ready to run: pruned, ordered, seeded and fused."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from types import GeneratorType
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.execution.pairing import require_in_step
from dalilite._engine.execution.profiling import BatchTimings, Chain
from dalilite._engine.graph.nodes import Branch, DataNode, Node, nodes_in
from dalilite._engine.outputs.tensors import TensorListCPU
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Cursor, Fed, Feed
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.sampling.sampler import Sampler, Sampling
from dalilite._engine.stages.context import OpContext, Resources
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.errors import blaming, explain
from dalilite._engine.stages.packing import pack
from dalilite._engine.stages.skipping import Skip, Skipped

Outputs = tuple[TensorListCPU, ...]
_LONGEST_CHAIN = 7
_NO_CHAIN: Chain = ()


class BatchRequest(NamedTuple):
    """The members of one batch, fixed before anything is read.

    Attributes:
        only: Those to compute, if not all.
    """

    cursor: Cursor
    size: int
    fed: dict[Node, Fed]
    watch: BatchTimings | None = None
    only: Array | None = None


class Result(NamedTuple):
    """One batch of each output, and the members that were left out of all of them."""

    outputs: Outputs
    skipped: dict[int, Skipped]


def reachable(roots: Sequence[DataNode]) -> list[Node]:
    """The nodes that `roots` need, in the order they were written."""
    found: set[Node] = set()
    waiting = [root.node for root in roots]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(source.node for source in node.dependencies())
    return sorted(found, key=lambda node: node.serial)


class _Turn(NamedTuple):
    """A stage, those that it reads, its options that vary, and those that no later one reads."""

    node: Node
    needs: list[Node]
    varying: list[str]
    spent: set[Node]


class _Values(dict[Node, Sequence[Any]]):
    """The outputs of the stages so far. A stage that was left out, for lack of rows, gives None."""

    def __init__(self, size: int) -> None:
        self._rows: dict[Branch | None, Array] = {None: np.arange(size)}

    def rows(self, branch: Branch | None) -> Array:
        """Which of the batch's a branch has."""
        if branch and branch not in self._rows:
            rows = self.rows(branch.parent)
            choice = self[branch.choice.node][0]
            self._rows[branch] = rows[choice.flat() == branch.number] if len(rows) else rows
        return self._rows[branch]

    def lack_a_type(self, node: Node) -> bool:
        """Whether a stage reads a batch of no rows, and nothing tells what they would be."""
        batches = (self[one.node][one.index] for one in node.dependencies())
        return any(batch is None or not batch.has_type for batch in batches)

    def inputs(self, node: Node) -> list[Any]:
        """Those of a stage."""
        if node.branch or node.sides:
            return [self.resolve(one, node.side(at)) for at, one in enumerate(node.inputs)]
        return [self[one.node][one.index] for one in node.inputs]

    def resolve(self, option: Any, branch: Branch | None) -> Any:
        """A node, or a named tuple that holds some, with a branch's rows in place of each node."""
        if not isinstance(option, DataNode):
            return option._make(
                self.resolve(part, branch) if isinstance(part, DataNode) else part
                for part in option
            )
        batch = self[option.node][option.index]
        if option.node.branch is branch:
            return batch
        if not len(rows := self.rows(branch)):
            return None
        return batch.take(self.rows(option.node.branch).searchsorted(rows))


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
        self._mixed: set[Node] = set()
        """The stages whose results for a sample may change when another is skipped."""
        last_use: dict[Node, Node | None] = {}
        for node in self.nodes:
            if node.mixes or self._mixed.intersection(needs[node]):
                self._mixed.add(node)
            last_use.update(dict.fromkeys(needs[node], node))
        last_use.update(dict.fromkeys(output.node for output in outputs))
        self._turns = [
            _Turn(
                node,
                needs[node],
                [name for name, option in node.options.items() if nodes_in(option)],
                {one for one in needs[node] if last_use[one] is node},
            )
            for node in self.nodes
        ]
        # For each output of each stage, what each of its consumers absorbs.
        self._takers: dict[tuple[Node, int], list[tuple[type[Deferred], ...]]] = defaultdict(list)
        for node in self.nodes:
            for place, source in enumerate(node.dependencies()):
                joins = place < len(node.inputs) and source.node.branch is node.branch
                absorbs = node.absorbs if joins else ()
                self._takers[source.node, source.index].append(absorbs)
        for output in outputs:
            self._takers[output.node, output.index].append(())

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
        self._keys = {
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

    def run(self, step: BatchRequest, resources: Resources) -> SetUp[Result]:
        """Compute one batch. When samples are skipped, it starts again without them."""
        members = np.arange(step.size) if step.only is None else step.only
        skipped: dict[int, Skipped] = {}
        misfits: list[Exception] = []
        memos: dict[Node, dict[Any, Any]] = defaultdict(dict)
        while True:
            try:
                outputs = yield from self._attempt(step, members, resources, memos)
            except Skip as skip:
                skipped |= skip.members
                members = members[~np.isin(members, list(skip.members))]
                misfits += [skip.misfit] * len(skip.members) if skip.misfit else []
                if not len(members) and len(misfits) > 1:
                    raise misfits[0] from None  # No sample fits, so the options are wrong.
                continue
            return Result(outputs, dict(sorted(skipped.items())))

    def _attempt(
        self,
        step: BatchRequest,
        members: Array,
        resources: Resources,
        memos: dict[Node, dict[Any, Any]],
    ) -> SetUp[Outputs]:
        def kept(some: Any) -> Any:
            return some if len(members) == step.size else some.take(members)

        place, epoch = step.cursor.place, step.cursor.epoch
        if lead := self.epoch_sampler:
            leading = kept(lead.rows(place, step.size))
            anonymous = Provenance(leading.epochs, leading.positions)
        else:
            anonymous = Provenance(members * 0 + epoch, place + members)
        values, watch = _Values(len(members)), step.watch
        rows: dict[Node, Provenance] = {}
        chains: dict[Node, Chain] = {}
        for node, needs, varying, spent in self._turns:
            own, chain = anonymous, _NO_CHAIN
            state: object = None
            if node.reader:
                sampler = self.samplers[node]
                own = leading if sampler is lead else kept(sampler.rows(place, step.size))
                state = sampler.dataset
            elif node.feed:
                state = tuple(map(kept, step.fed[node]))
            for needed in needs:
                if own is anonymous:
                    own = rows[needed]
            memo = memos[node] if resources.skips and node not in self._mixed else {}
            context = OpContext(
                node.site, own, members, resources, self._keys.get(node), state, memo
            )
            if node.branch:
                context = context.take(values.rows(node.branch))
            if not len(context) and (node.branch or values.lack_a_type(node)):
                values[node] = [None] * node.num_outputs
            else:
                inputs = values.inputs(node)
                for source, given in zip(node.inputs, inputs, strict=True):
                    if type(given) is not Batch and given is not None:
                        chain = chains[source.node][-_LONGEST_CHAIN:]
                chain = chains[node] = (*chain, node)
                if watch:
                    watch.chain = chain
                options = node.options
                if varying:
                    options = options | {
                        name: values.resolve(options[name], node.branch) for name in varying
                    }
                try:
                    result = node.set_up(context, *inputs, **options)
                    if type(result) is GeneratorType:
                        result = yield from result
                    if type(result) is Batch:
                        values[node] = (result,)
                    else:
                        values[node] = yield from self._settled(node, result)
                except Exception as error:
                    explain(error, node.site)
                    raise
                del inputs, options, result
            rows[node] = own if node.branch else context.provenance
            for needed in spent:
                del values[needed]
        if step.watch:
            step.watch.chain = ()
        outputs: list[TensorListCPU] = []
        for output in self.outputs:
            batch = values[output.node][output.index]
            if batch is None:
                batch = Batch.of(np.empty(0, np.uint8))
            # Two outputs must not be views of one buffer, since users may change them in place.
            if outputs and any(batch.owner is other.batch.owner for other in outputs):
                batch = batch.shared(batch.layout)
            if not batch.packed:
                batch = yield from pack(batch, resources.memory)
            outputs.append(TensorListCPU.wrap(batch, rows[output.node], output.device))
            outputs[-1].undo = output.node.undo
        return tuple(outputs)

    def _settled(self, node: Node, result: Any) -> SetUp[list[Batch | Deferred]]:
        """A stage's outputs, computed unless their consumers absorb them."""
        results = list(result) if isinstance(result, tuple | list) else [result]
        for index, one in enumerate(results):
            if isinstance(one, Deferred):
                takers = self._takers.get((node, index), [()])
                if not all(isinstance(one, kinds) for kinds in takers):
                    results[index] = yield from one.compute()
                elif len(takers) > 1:
                    results[index] = yield from one.shared()
        return results
