"""Computing one batch of a plan, stage after stage."""

from collections import defaultdict
from collections.abc import Sequence
from types import GeneratorType
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.profiling import BatchTimings, Chain
from dalilite._engine.graph.nodes import Branch, DataNode, Node
from dalilite._engine.outputs.tensors import TensorListCPU
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.feeding import Cursor, Fed
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.stages.context import OpContext, Resources
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.errors import explain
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


class Interpreter:
    """Computes batches of a plan, any number at a time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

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
        if lead := self._plan.epoch_sampler:
            leading = kept(lead.rows(place, step.size))
            anonymous = Provenance(leading.epochs, leading.positions)
        else:
            anonymous = Provenance(members * 0 + epoch, place + members)
        values, watch = _Values(len(members)), step.watch
        rows: dict[Node, Provenance] = {}
        chains: dict[Node, Chain] = {}
        for node, needs, varying, spent in self._plan.turns:
            own, chain = anonymous, _NO_CHAIN
            state: object = None
            if node.reader:
                sampler = self._plan.samplers[node]
                own = leading if sampler is lead else kept(sampler.rows(place, step.size))
                state = sampler.dataset
            elif node.feed:
                state = tuple(map(kept, step.fed[node]))
            for needed in needs:
                if own is anonymous:
                    own = rows[needed]
            memo = memos[node] if resources.skips and node not in self._plan.mixed else {}
            context = OpContext(
                node.site, own, members, resources, self._plan.keys.get(node), state, memo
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
        for output in self._plan.outputs:
            batch = values[output.node][output.index]
            if batch is None:
                batch = Batch.of(np.empty(0, np.uint8))
            # Two outputs must not be views of one buffer, since users may change them in place.
            if outputs and any(batch.owner is other.batch.owner for other in outputs):
                batch = batch.shared(batch.layout)
            if not batch.packed:
                batch = yield from pack(batch, resources.memory)
            outputs.append(TensorListCPU.wrap(batch, rows[output.node], output.device))
            outputs[-1].to_pixels = output.node.to_pixels
        return tuple(outputs)

    def _settled(self, node: Node, result: Any) -> SetUp[list[Batch | Deferred]]:
        """A stage's outputs, computed unless their consumers absorb them."""
        results = list(result) if isinstance(result, tuple | list) else [result]
        for index, one in enumerate(results):
            if isinstance(one, Deferred):
                takers = self._plan.takers.get((node, index), [()])
                if not all(isinstance(one, kinds) for kinds in takers):
                    results[index] = yield from one.compute()
                elif len(takers) > 1:
                    results[index] = yield from one.shared()
        return results
