"""Segments: the stages with row set-ups that run together, as one program.

A program is built for the types of its inputs, in which large extents are left *open*, so that one
program serves samples of any size. A set-up that needs an open extent raises `UnknownLength`. Then:

* if the sample is an input of the segment, that input is *fixed*: from now on its signature has the
  whole shape of any batch whose rows agree in it;
* if a stage of the segment makes the sample, the segment is *cut* before the stage that asked. The
  sample becomes an input of the second part.

Building again comes to an end, since an input is fixed only once and each cut leaves shorter parts.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import Branch, DataNode, Node, nodes_in
from dalilite._engine.rows.builder import ROW_SET_UPS, Lazy, RowBuilder, ShapeOnly
from dalilite._engine.rows.demand import Demand
from dalilite._engine.rows.emitter import Origin
from dalilite._engine.rows.options import UnknownLength, number
from dalilite._engine.rows.program import Program
from dalilite._engine.rows.signatures import Signature, signature_of
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.errors import explain

Edge = tuple[Node, int]
"""One output of a stage."""


class Taker(NamedTuple):
    """A stage that reads an edge, or None for a pipeline's output; and the kinds it absorbs."""

    node: Node | None
    absorbs: tuple[type, ...]


Takers = Mapping[Edge, Sequence[Taker]]
_MOST_PROGRAMS = 64


def in_segments(nodes: Sequence[Node]) -> list[Node | list[Node]]:
    """The order to run stages in, with the stages that have row set-ups in groups.

    Stages with plain set-ups keep their order. A stage with a row set-up waits until a plain one
    needs it, so that it shares a group with as many of its consumers as it can.
    """
    order: list[Node | list[Node]] = []
    waiting: dict[Node, None] = {}
    for node in nodes:
        if node.set_up in ROW_SET_UPS:
            waiting[node] = None
            continue
        needed = []
        frontier = [node]
        while frontier:
            for source in frontier.pop().dependencies():
                if source.node in waiting:
                    del waiting[source.node]
                    needed.append(source.node)
                    frontier.append(source.node)
        if needed:
            order.append(sorted(needed, key=lambda one: one.serial))
        order.append(node)
    return [*order, list(waiting)] if waiting else order


class _Cut(Exception):
    """`node` needs the extents of a sample that an earlier stage of its segment makes."""

    def __init__(self, node: Node) -> None:
        self.node = node


class _Fix(Exception):
    """A stage needs the extents of an input, which were left open for being large."""

    def __init__(self, edge: Edge) -> None:
        self.edge = edge


class Built(NamedTuple):
    """A segment's program, and which of the segment's inputs and outputs it has.

    Attributes:
        inputs: For each input of the program, its number among `Segment.inputs`.
        outputs: Those of `Segment.outputs` that any row can have, in the program's order.
    """

    program: Program
    inputs: list[int]
    outputs: list[Edge]


class Segment:
    """Some stages, and their program for each set of input signatures that has come.

    Args:
        nodes: The stages, each after the stages that it reads.
        takers: The consumers of every edge of the plan.
        source_of: For each stage, the reader or mixing stage that gives its provenance, if any.

    Attributes:
        inputs: The edges that the stages read from outside the segment, but for constants.
        outputs: The stages' edges that another stage, or the pipeline, reads.
        merged: For each output that a conditional merges, the samples that it chooses among.
        sources: The stages' distinct `source_of`. The program takes a provenance for each.
        parts: Once the segment is cut, the two segments to run in its place.
    """

    def __init__(
        self, nodes: Sequence[Node], takers: Takers, source_of: Mapping[Node, Node | None]
    ) -> None:
        self.nodes = nodes
        self.parts: list[Segment] = []
        self._takers = takers
        self._source_of = source_of
        self._members = members = set(nodes)
        outside = (one for node in nodes for one in node.dependencies() if one.node not in members)
        self.inputs = list({(one.node, one.index): None for one in outside if one.constant is None})
        edges = ((node, index) for node in nodes for index in range(node.num_outputs))
        self.outputs = [edge for edge in edges if not self._stays_inside(edge)]
        self.merged = {edge: self._alternatives(edge[0]) for edge in self.outputs if edge[0].sides}
        self.sources = list({source_of[node]: None for node in nodes})
        self._source_numbers = {node: self.sources.index(source_of[node]) for node in nodes}
        self._fixed: set[int] = set()  # The inputs whose extents a set-up needs, however large.
        self._latest: list[Signature | None] = [None] * len(self.inputs)
        self._built: dict[tuple[Any, ...], Built] = {}
        # Consumers come first, since a stage's demand depends on its consumers' demands.
        for node in reversed(nodes):
            for demand in _demands_of(node):
                consumers = takers.get((node, 0), ())
                demand.is_partial = all(self._uses_part(one, demand.kind) for one in consumers)

    def _uses_part(self, taker: Taker, kind: type[Lazy]) -> bool:
        """Whether a consumer absorbs a plan of `kind`, and so may need only a part of it."""
        is_absorbed = ShapeOnly in taker.absorbs or issubclass(kind, taker.absorbs)
        if taker.node not in self._members or not is_absorbed:
            return False
        return all(demand.is_partial for demand in _demands_of(taker.node))

    def _alternatives(self, merge: Node) -> list[DataNode]:
        """A merge's inputs. An input that is itself a merge of this segment gives its inputs."""
        found: list[DataNode] = []
        for source in merge.inputs:
            is_nested = source.node.sides and source.node in self._members
            found += self._alternatives(source.node) if is_nested else [source]
        return found

    def _stays_inside(self, edge: Edge) -> bool:
        return all(taker in self._members for taker, _ in self._takers.get(edge, ()))

    def forget_programs(self) -> None:
        """Drop the programs. They hold the random keys, so a new seed needs new programs."""
        self._built = {}
        for part in self.parts:
            part.forget_programs()

    def built_for(
        self,
        batches: Sequence[Batch | None],
        keys: Mapping[Node, np.uint64],
        *,
        has_rows: bool,
    ) -> Built | None:
        """The program for some inputs, or None if the segment has just been cut into `parts`.

        Args:
            batches: One for each of `inputs`. A batch that is None, or has no type, has no rows.
            keys: Each random stage's key. After a change to them, call `forget_programs`.
            has_rows: False if the whole batch is empty.
        """
        signatures = self._latest.copy()
        for place, batch in enumerate(batches):
            # An input that has no rows keeps its latest signature, and so needs no new program.
            if batch is not None and batch.has_type and (len(batch) or not signatures[place]):
                signatures[place] = signature_of(batch, is_fixed=place in self._fixed)
        self._latest = signatures
        key = *signatures, has_rows
        if (built := self._built.get(key)) is None:
            if len(self._built) >= _MOST_PROGRAMS:
                self.forget_programs()
            assembly = _Assembly(
                RowBuilder(has_rows=has_rows),
                [edge for place, edge in enumerate(self.inputs) if place not in self._fixed],
            )
            try:
                built = self._built[key] = self._build(assembly, signatures, keys)
            except _Fix as fix:
                self._fixed.add(self.inputs.index(fix.edge))
                return self.built_for(batches, keys, has_rows=has_rows)
            except _Cut as cut:
                place = self.nodes.index(cut.node)
                halves = self.nodes[:place], self.nodes[place:]
                self.parts = [Segment(half, self._takers, self._source_of) for half in halves]
        return built

    def _build(
        self,
        assembly: _Assembly,
        signatures: Sequence[Signature | None],
        keys: Mapping[Node, np.uint64],
    ) -> Built:
        builder = assembly.row
        values = assembly.values
        slots = {place: builder.given(*one) for place, one in enumerate(signatures) if one}
        values.update((self.inputs[place], slot) for place, slot in slots.items())
        origins = {}
        for node in self.nodes:
            builder.origin = origins[node] = Origin(
                node.site, self._source_numbers[node], keys.get(node)
            )
            assembly.add(node, self._takers, self._members)
        existing_outputs = [edge for edge in self.outputs if edge in values]
        outputs = [
            (builder.computed(values[edge]), assembly.guard_of(edge[0].branch), origins[edge[0]])
            for edge in existing_outputs
        ]
        return Built(Program(builder, list(slots.values()), outputs), list(slots), existing_outputs)


def _demands_of(node: Node) -> list[Demand]:
    return [option for option in node.options.values() if isinstance(option, Demand)]


def _is_optional(source: DataNode) -> bool:
    """Whether an input may be missing: an auxiliary stage's later outputs may always be None."""
    return source.node.is_auxiliary and source.index > 0


class _Assembly:
    """Calls the row set-ups of a segment, each for the rows of its branch.

    Attributes:
        values: The outputs so far. A stage that no row can complete has none, nor its consumers.
    """

    def __init__(self, row: RowBuilder, open_inputs: Sequence[Edge]) -> None:
        self.row = row
        self._open_inputs = open_inputs
        self.values: dict[Edge, Slot | Lazy] = {}
        self._guards: dict[Branch | None, Cells] = {None: row.always}

    def guard_of(self, branch: Branch | None) -> Cells:
        """The cell that is set in a branch's rows."""
        if branch is not None and branch not in self._guards:
            with self.row.guarded(self.guard_of(branch.parent)):
                choice = number(self.row, "", self._value(branch.choice), np.int64)
                self._guards[branch] = self.row.equals(choice, branch.number)
        return self._guards[branch]

    def add(self, node: Node, takers: Takers, members: set[Node]) -> None:
        """Emit one stage, unless an input that it needs does not exist."""
        # A merge's inputs, one for each side, come first. It needs only one of them to exist.
        needed = [
            one for one in list(node.dependencies())[len(node.sides) :] if not _is_optional(one)
        ]
        if not all(map(self._exists, needed)):
            return
        if node.sides and not any(map(self._exists, node.inputs)):
            return
        row = self.row
        with row.guarded(self.guard_of(node.branch)):
            try:
                result = node.set_up(row, *self._inputs(node), **self._options(node))
                results = result if isinstance(result, tuple | list) else [result]
                edges = [(node, index) for index in range(len(results))]
                settled = [
                    self._settled(one, takers.get(edge, ()), members)
                    for edge, one in zip(edges, results, strict=True)
                ]
                self.values.update(zip(edges, settled, strict=True))
            except (TypeError, ValueError) as error:
                if isinstance(error, UnknownLength) and not row.has_rows:
                    return  # An empty batch tells no extents, and has no row that needs them.
                if isinstance(error, UnknownLength):
                    self._ask_for_extents(node, error.slot, members)
                    error = ValueError(*error.args)
                if node.branch is None:
                    raise explain(error, node.site) from error.__cause__
                # A branch may be meant for other types of sample. Raise only if a row takes it.
                row.fail(error)

    def _ask_for_extents(self, node: Node, slot: Slot, members: set[Node]) -> None:
        """Raise `_Cut` or `_Fix` if either could tell a slot's extents. Otherwise return."""
        edges = [edge for edge, value in self.values.items() if value is slot]
        if any(source in members for source, _ in edges):
            raise _Cut(node) from None
        for edge in edges:
            if edge in self._open_inputs:
                raise _Fix(edge) from None

    def _exists(self, source: DataNode) -> bool:
        return (source.node, source.index) in self.values or source.constant is not None

    def _value(self, source: DataNode) -> Slot | Lazy:
        if (constant := source.constant) is not None:
            return self.row.fixed(constant[0], constant.layout)
        return self.values[source.node, source.index]

    def _inputs(self, node: Node) -> Iterable[Any]:
        """A set-up's inputs, with None for missing ones. A merge gets (guard, sample) pairs."""
        if not node.sides:
            return [self._value(one) if self._exists(one) else None for one in node.inputs]
        sides = zip(node.sides, node.inputs, strict=True)
        return [(self.guard_of(side), self._value(one)) for side, one in sides if self._exists(one)]

    def _options(self, node: Node) -> dict[str, Any]:
        """A set-up's options, with a sample in place of each node, also inside named tuples."""

        def resolved(option: Any) -> Any:
            if isinstance(option, DataNode):
                return self._value(option)
            return option._make(map(resolved_part, option)) if nodes_in(option) else option

        def resolved_part(part: Any) -> Any:
            return self._value(part) if isinstance(part, DataNode) else part

        return {name: resolved(option) for name, option in node.options.items()}

    def _settled(
        self,
        value: Slot | Lazy,
        takers: Sequence[Taker],
        members: set[Node],
    ) -> Slot | Lazy:
        """An output as its consumers get it: still a plan if they all absorb that, or computed."""
        # A consumer that reads only the shape needs no elements.
        takers = [one for one in takers if not (one.node in members and ShapeOnly in one.absorbs)]
        if isinstance(value, Lazy):
            is_absorbed = all(one in members and isinstance(value, kinds) for one, kinds in takers)
            if is_absorbed and (len(takers) == 1 or value.is_shareable):
                return value
            value = self.row.computed(value)
        if len(takers) > 1:
            # No consumer may now change the sample in place.
            for storage in value.storage, *value.storage.bases:
                storage.is_shared = True
        return value
