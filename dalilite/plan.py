"""A graph made ready to run: pruned, ordered, seeded and fused."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from types import GeneratorType
from typing import Any, NamedTuple

import numpy as np

from dalilite import seeds
from dalilite.batch import Batch, Deferred, Rows
from dalilite.feeding import Cursor, Fed, Feed
from dalilite.graph import DataNode, Node, nodes_in
from dalilite.packing import pack
from dalilite.sampling import Sampler
from dalilite.stage import Resources, Stage, blaming, explain
from dalilite.tensors import TensorListCPU
from dalilite.work import Steps

Outputs = tuple[TensorListCPU, ...]


class Step(NamedTuple):
    """The members of one batch, fixed before anything is read."""

    cursor: Cursor
    size: int
    fed: dict[Node, Fed]


def _reachable(roots: Sequence[DataNode]) -> list[Node]:
    found: set[Node] = set()
    waiting = [root.node for root in roots]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(source.node for source in node.dependencies())
    return sorted(found, key=lambda node: node.serial)


def _resolve(option: Any, values: dict[Node, Sequence[Any]]) -> Any:
    """A node, or a named tuple that holds some, with this step's batch in place of each node."""
    if isinstance(option, DataNode):
        return values[option.node][option.index]
    return option._make(
        [values[part.node][part.index] if isinstance(part, DataNode) else part for part in option]
    )


class Plan:
    """The stages that `outputs` and `sinks` need, in the order they were written."""

    def __init__(
        self, outputs: Sequence[DataNode], sinks: Sequence[DataNode], batch_size: int, seed: int
    ) -> None:
        self.outputs, self.batch_size = outputs, batch_size
        self.nodes = _reachable([*outputs, *sinks])
        self.ordered = any(node.ordered for node in self.nodes)
        self.feeds: dict[Node, Feed] = {node: node.feed for node in self.nodes if node.feed}
        self.samplers: dict[Node, Sampler] = {}
        for node in self.nodes:
            if node.reader:
                with blaming(node.site):
                    self.samplers[node] = self._open(node, seed)
        self.lead = next(iter(self.samplers.values()), None)
        """The first reader, which defines the epoch."""

        random = [node for node in self.nodes if node.seed is not None and not node.reader]
        self._keys = {
            node: seeds.derive(seed, index) if node.seed == -1 else seeds.derive(str(node.seed))
            for index, node in enumerate(random)
        }
        self._needs = {node: [source.node for source in node.dependencies()] for node in self.nodes}
        self._varying = {
            node: [name for name, option in node.options.items() if nodes_in(option)]
            for node in self.nodes
        }
        self._uses = Counter(source for needs in self._needs.values() for source in needs)
        self._uses.update(output.node for output in outputs)
        # For each output of each stage, what each of its consumers absorbs.
        self._takers: dict[tuple[Node, int], list[tuple[type[Deferred], ...]]] = defaultdict(list)
        for node in self.nodes:
            for place, source in enumerate(node.dependencies()):
                absorbs = node.absorbs if place < len(node.inputs) else ()
                self._takers[source.node, source.index].append(absorbs)
        for output in outputs:
            self._takers[output.node, output.index].append(())

    def _open(self, node: Node, pipeline_seed: int) -> Sampler:
        assert node.reader is not None
        list_samples, options = node.reader
        dataset, seed = list_samples(), node.seed
        if seed is None or seed == -1:
            # Readers share a seed, so images stay paired with their masks. A second reader of
            # the very same samples is there to mix them, and gets another.
            twins = sum(
                other.dataset.fingerprint() == dataset.fingerprint()
                for other in self.samplers.values()
            )
            seed = int(seeds.derive(pipeline_seed, "reader", twins))
        return Sampler(dataset, options, self.batch_size, seed)

    def run(self, step: Step, resources: Resources) -> Steps[Outputs]:
        """Compute one batch."""
        place, epoch = step.cursor.place, step.cursor.epoch
        if self.lead:
            anonymous = self.lead.positions(place, step.size)
        else:
            anonymous = Rows(np.full(step.size, epoch), np.arange(place, place + step.size))
        values: dict[Node, Sequence[Any]] = {}
        rows: dict[Node, Rows] = {}
        uses = dict(self._uses)
        for node in self.nodes:
            state: object = step.fed.get(node)
            if sampler := self.samplers.get(node):
                rows[node], state = sampler.rows(place, step.size), sampler.dataset
            else:
                named = (rows[source] for source in self._needs[node] if rows[source].dataset)
                rows[node] = next(named, anonymous)
            stage = Stage(node.site, rows[node], resources, self._keys.get(node), state)
            try:
                values[node] = yield from self._run_stage(node, stage, values)
            except Exception as error:
                explain(error, node.site)
                raise
            for source in self._needs[node]:
                uses[source] -= 1
                if not uses[source]:
                    del values[source]

        outputs: list[TensorListCPU] = []
        for output in self.outputs:
            batch = values[output.node][output.index]
            # Two outputs must not be views of one buffer, since users may change them in place.
            shared = any(batch.owner is other.batch.owner for other in outputs)
            batch = yield from pack(batch.take(slice(None)) if shared else batch, resources.memory)
            outputs.append(TensorListCPU.wrap(batch, rows[output.node], output.device))
        return tuple(outputs)

    def _run_stage(
        self, node: Node, stage: Stage, values: dict[Node, Sequence[Any]]
    ) -> Steps[list[Batch | Deferred]]:
        inputs = [_resolve(source, values) for source in node.inputs]
        varying = {name: _resolve(node.options[name], values) for name in self._varying[node]}
        result = node.set_up(stage, *inputs, **node.options | varying)
        if isinstance(result, GeneratorType):
            result = yield from result
        results = list(result) if isinstance(result, tuple | list) else [result]
        for index, one in enumerate(results):
            if isinstance(one, Deferred):
                takers = self._takers.get((node, index), [()])
                if not all(isinstance(one, kinds) for kinds in takers):
                    results[index] = yield from one.compute()
                elif len(takers) > 1:
                    results[index] = yield from one.shared()
        return results
