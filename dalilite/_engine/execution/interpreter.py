"""Computing one batch of a plan, stage after stage."""

import functools
from collections import defaultdict
from types import GeneratorType
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, row_numbers
from dalilite._engine.execution.plan import Plan
from dalilite._engine.execution.profiling import BatchTimings, Chain
from dalilite._engine.execution.segments import Edge, Segment
from dalilite._engine.graph.nodes import Branch, DataNode, Node
from dalilite._engine.outputs.tensors import TensorListCPU
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.program import Input
from dalilite._engine.sampling.feeding import Cursor, Fed
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.stages.context import OpContext, Resources
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.errors import explain
from dalilite._engine.stages.packing import pack
from dalilite._engine.stages.skipping import Failure, Skip

Outputs = tuple[TensorListCPU, ...]
_LONGEST_CHAIN = 7
_MOST_STAND_INS = 100
_NO_CHAIN: Chain = ()


class BatchRequest(NamedTuple):
    """The members of one batch, fixed before anything is read.

    Attributes:
        fed: The outputs of the stages that are fed.
        only: The members to compute, if not all.
        provenance: The rows' provenance, where no reader or cursor tells it.
    """

    cursor: Cursor
    size: int
    fed: dict[Node, Fed]
    timings: BatchTimings | None = None
    only: Array | None = None
    provenance: Provenance | None = None


class Result(NamedTuple):
    """One batch of each output, and the members that were left out of all of them, or replaced."""

    outputs: Outputs
    skipped: dict[int, Failure]


class _Values(dict[Edge, Any]):
    """The outputs of the stages so far. A stage that was left out, for lack of rows, gives None."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: dict[Branch, Array] = {}

    def rows(self, branch: Branch | None) -> Array:
        """The indices of the rows that take `branch`."""
        if branch is None:
            return row_numbers(self._size)
        if branch not in self._rows:
            rows = self.rows(branch.parent)
            choice = self[branch.choice.node, 0]
            self._rows[branch] = rows[choice.flat() == branch.number] if len(rows) else rows
        return self._rows[branch]

    def lack_a_type(self, node: Node) -> bool:
        """Whether a stage reads a batch of no rows, and nothing tells what they would be."""
        batches = (self[one.node, one.index] for one in node.dependencies())
        return any(batch is None or not batch.has_type for batch in batches)

    def are_text(self, alternatives: list[DataNode], merge: Node) -> bool:
        """Whether a conditional chooses among text. Row programs see only its bytes."""
        kinds = set()
        for source in alternatives:
            edge = source.node, source.index
            if source.constant is None and edge not in self:
                kinds.add(False)  # A row program has computed it.
            elif batch := source.constant or self[edge]:
                kinds.add(batch.is_text)
        if len(kinds) > 1:
            raise explain(TypeError("expected text from every branch, or from none"), merge.site)
        return True in kinds

    def resolve(self, option: Any, branch: Branch | None) -> Any:
        """A node, or a named tuple that holds some, with a branch's rows in place of each node."""
        if not isinstance(option, DataNode):
            parts = (
                self.resolve(part, branch) if isinstance(part, DataNode) else part
                for part in option
            )
            return option._make(parts)
        batch = self[option.node, option.index]
        if option.node.branch is branch:
            return batch
        return batch.take(self.rows(option.node.branch).searchsorted(self.rows(branch)))


class Interpreter:
    """Computes batches of a plan, any number at a time."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def run(self, request: BatchRequest, resources: Resources) -> SetUp[Result]:
        """Compute one batch. When samples are skipped, it starts again without them.

        With `Resources.replaces`, it starts again with other samples in their places.
        """
        members = row_numbers(request.size) if request.only is None else request.only
        skipped: dict[int, Failure] = {}
        misfits: list[Exception] = []
        memos: dict[Node, dict[Any, Any]] = defaultdict(dict)
        stand_ins: dict[int, int] = {}
        while True:
            attempt = _Attempt(self._plan, request, members, stand_ins, resources, memos)
            try:
                outputs = yield from attempt.run()
            except Skip as skip:
                if resources.replaces:
                    skipped = skip.members | skipped  # Each stand-in has a turn of its own.
                    _replace(skip.members, stand_ins, memos)
                    continue
                skipped |= skip.members
                members = members[~np.isin(members, list(skip.members))]
                misfits += [skip.misfit] * len(skip.members) if skip.misfit else []
                if not len(members) and len(misfits) > 1:
                    raise misfits[0] from None  # No sample fits, so the options are wrong.
                continue
            return Result(outputs, skipped and dict(sorted(skipped.items())))


def _replace(
    failures: dict[int, Failure], stand_ins: dict[int, int], memos: dict[Node, dict[Any, Any]]
) -> None:
    """Count one more failure in some members' places, and forget what was computed for them."""
    for member, failure in failures.items():
        stand_ins[member] = stand_ins.get(member, 0) + 1
        if stand_ins[member] > _MOST_STAND_INS:
            raise ValueError(
                f"a sample failed, and so did the {_MOST_STAND_INS} that were tried in its place, "
                f"which is too many to replace. The latest: {failure.reason}"
            )
        for memo in memos.values():
            memo.pop(member, None)


@functools.lru_cache(8)
def _epochs(epoch: int, count: int) -> Array:
    """One epoch for each of `count` rows. Batches share the array, so none may write to it."""
    return np.full(count, epoch)


class _Attempt:
    """One go at a batch, on the members that have not been skipped.

    Attributes:
        provenances: One for each reader and each mixing stage so far; and under None, one for the
            stages that follow neither.
        chains: For each stage with a deferred output, its name after those that were fused into it.
    """

    def __init__(
        self,
        plan: Plan,
        request: BatchRequest,
        members: Array,
        stand_ins: dict[int, int],
        resources: Resources,
        memos: dict[Node, dict[Any, Any]],
    ) -> None:
        self.plan = plan
        self.request = request
        self.members = members
        self.resources = resources
        self.memos = memos
        self.values = _Values(len(members))
        self.chains: dict[Node, Chain] = {}
        place = request.cursor.place
        epoch = request.cursor.epoch
        self.provenances: dict[Node | None, Provenance] = {}
        if plan.samplers:
            read = plan.readers.provenances(
                plan.samplers, place, request.size, stand_ins, plan.seed
            )
            self.provenances = {node: self._kept(one) for node, one in read.items()}
        if request.provenance is not None:
            self.provenances[None] = request.provenance
        elif plan.epoch_reader is None:
            self.provenances[None] = Provenance(_epochs(epoch, len(members)), members + place)
        else:
            leader = self.provenances[plan.epoch_reader]
            self.provenances[None] = Provenance(leader.epochs, leader.positions)

    def _kept(self, rows: Any) -> Any:
        return rows if len(self.members) == self.request.size else rows.take(self.members)

    def _provenance_of(self, node: Node) -> Provenance:
        """The provenance of a stage's output, once it has run."""
        return self.provenances.get(node) or self.provenances[self.plan.source_of[node]]

    def run(self) -> SetUp[Outputs]:
        values = self.values
        fed = self.request.fed
        for stages, varying, spent in self.plan.turns:
            if isinstance(stages, Segment):
                yield from self._run_segment(stages)
            elif stages in fed:
                for index, batch in enumerate(fed[stages]):
                    values[stages, index] = self._kept(batch)
            else:
                yield from self._run_stage(stages, varying)
            for edge in spent:
                del values[edge]
        if self.request.timings:
            self.request.timings.part = _NO_CHAIN
        outputs: list[TensorListCPU] = []
        for output in self.plan.outputs:
            batch = values[output.node, output.index]
            if batch is None:
                batch = Batch.of(np.empty(0, np.uint8))
            # Two outputs must not be views of one buffer, since users may change them in place.
            if outputs and any(batch.owner is other.batch.owner for other in outputs):
                batch = batch.shared(batch.layout)
            if not batch.packed:
                batch = yield from pack(batch, self.resources.memory)
            outputs.append(
                TensorListCPU.wrap(
                    batch, self._provenance_of(output.node), output.device, output.reader_output
                )
            )
            outputs[-1].to_pixels = output.node.to_pixels
        return tuple(outputs)

    def _run_segment(self, segment: Segment) -> SetUp[None]:
        values = self.values
        members = self.members
        batches = [values[edge] for edge in segment.inputs]
        built = None
        if not segment.parts:
            built = segment.built_for(batches, self.plan.keys, has_rows=len(members) > 0)
        if built is None:
            for part in segment.parts:
                yield from self._run_segment(part)
            return
        program, taken, given = built
        inputs: list[Input | None] = []
        for number in taken:
            producer, _ = segment.inputs[number]
            rows = values.rows(producer.branch) if producer.branch else None
            inputs.append(Input(batches[number], rows) if batches[number] else None)
        if self.request.timings:
            self.request.timings.part = program
        provenances = [self.provenances[source] for source in segment.sources]
        results = yield from program.run(inputs, provenances, members, self.resources)
        if len(given) < len(segment.outputs):
            values.update(dict.fromkeys(segment.outputs))
        values.update(zip(given, results, strict=True))
        for edge, alternatives in segment.merged.items():
            if values[edge] is not None:
                merge, _ = edge
                values[edge].is_text = values.are_text(alternatives, merge)

    def _run_stage(self, node: Node, varying: list[str]) -> SetUp[None]:
        plan = self.plan
        values = self.values
        resources = self.resources
        state = plan.readers.datasets.get(node)
        memo = self.memos[node] if resources.skips and node not in plan.mixed else {}
        provenance = self._provenance_of(node)
        context = OpContext(
            node.site, provenance, self.members, resources, plan.keys.get(node), state, memo
        )
        if node.reader:
            context.used = plan.outputs_used(node)
        if node.branch:
            context = context.take(values.rows(node.branch))
        if not len(context) and (node.branch or node.sides or values.lack_a_type(node)):
            results: Any = [None] * node.num_outputs
        else:
            inputs = [values.resolve(one, node.side(at)) for at, one in enumerate(node.inputs)]
            options = node.options | {
                name: values.resolve(node.options[name], node.branch) for name in varying
            }
            if self.request.timings:
                self.request.timings.part = self._chain(node, inputs)
            try:
                results = node.set_up(context, *inputs, **options)
                if type(results) is GeneratorType:
                    results = yield from results
                if type(results) is Batch:
                    results = [results]
                else:
                    results = yield from self._settled(node, results)
            except Exception as error:
                explain(error, node.site)
                raise
        for index, result in enumerate(results):
            values[node, index] = result
        if node.mixes:
            self.provenances[node] = provenance if node.branch else context.provenance

    def _chain(self, node: Node, inputs: list[Any]) -> Chain:
        earlier = _NO_CHAIN
        for source, given in zip(node.inputs, inputs, strict=True):
            if isinstance(given, Deferred):
                earlier = max(earlier, self.chains[source.node], key=len)
        self.chains[node] = (*earlier[-_LONGEST_CHAIN:], node)
        return self.chains[node]

    def _settled(self, node: Node, result: Any) -> SetUp[list[Batch | Deferred]]:
        """A stage's outputs, computed unless their consumers absorb them."""
        results = list(result) if isinstance(result, tuple | list) else [result]
        for index, one in enumerate(results):
            if isinstance(one, Deferred):
                takers = self.plan.takers.get((node, index))
                if not (takers and all(isinstance(one, taker.absorbs) for taker in takers)):
                    results[index] = yield from one.compute()
                elif len(takers) > 1:
                    results[index] = yield from one.shared()
                    self.chains[node] = _NO_CHAIN  # Its takers' time is their own.
        return results
