"""Segments: the stages with row set-ups that run together, as one program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import Branch, DataNode, Node, nodes_in
from dalilite._engine.rows.builder import ROW_SET_UPS, Lazy, Origin, RowBuilder, ShapeOnly
from dalilite._engine.rows.demand import Demand
from dalilite._engine.rows.options import UnknownLength, number
from dalilite._engine.rows.program import Program, Signature, signature_of
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.errors import explain

Edge = tuple[Node, int]
"""One output of a stage."""


class Taker(NamedTuple):
    """A consumer of an edge, or None for a pipeline's output, and the kinds that it absorbs."""

    node: Node | None
    absorbs: tuple[type, ...]


Takers = Mapping[Edge, Sequence[Taker]]
_MOST_PROGRAMS = 64


def in_segments(nodes: Sequence[Node]) -> list[Node | list[Node]]:
    """The order to run stages in, with those that have row set-ups in groups.

    The others keep their order. A stage with a row set-up waits until one of those needs it, so
    that it shares a group with as many of its consumers as it can.
    """
    order: list[Node | list[Node]] = []
    waiting: dict[Node, None] = {}
    for node in nodes:
        if node.set_up in ROW_SET_UPS:
            waiting[node] = None
            continue
        needed, frontier = [], [node]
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
    """A stage needs to see, as a batch, what the stages before it make."""

    def __init__(self, node: Node) -> None:
        self.node = node


class _Fix(Exception):
    """A stage needs the extents of an input, which were left open for being large."""

    def __init__(self, edge: Edge) -> None:
        self.edge = edge


class Built(NamedTuple):
    """A segment's program, which of the segment's inputs it takes, and which outputs it gives."""

    program: Program
    inputs: list[int]
    outputs: list[Edge]


class Segment:
    """Some stages, and their program for each set of input signatures that has come.

    Args:
        nodes: The stages, each after those that it reads.
        takers: Those of the whole plan.
        source_of: For each stage of the plan, the one that decides its provenance, if any.

    Attributes:
        inputs: What they read of other stages, but for constants.
        outputs: What other stages, and the pipeline, read of them.
        merged: For each output that a conditional merges, the samples that it chooses among.
        sources: Those of their provenances.
        parts: Once it has turned out that they cannot be one program, the segments to run instead.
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
        for node in reversed(nodes):
            for demand in _demands_of(node):
                consumers = takers.get((node, 0), ())
                demand.is_partial = all(self._uses_part(one, demand.kind) for one in consumers)

    def _uses_part(self, taker: Taker, kind: type[Lazy]) -> bool:
        is_absorbed = ShapeOnly in taker.absorbs or issubclass(kind, taker.absorbs)
        if taker.node not in self._members or not is_absorbed:
            return False
        return all(demand.is_partial for demand in _demands_of(taker.node))

    def _alternatives(self, merge: Node) -> list[DataNode]:
        """A merge's inputs. A merge of this segment among those stands for its own."""
        found: list[DataNode] = []
        for source in merge.inputs:
            is_nested = source.node.sides and source.node in self._members
            found += self._alternatives(source.node) if is_nested else [source]
        return found

    def _stays_inside(self, edge: Edge) -> bool:
        return all(taker in self._members for taker, _ in self._takers.get(edge, ()))

    def forget_programs(self) -> None:
        """Build them again, as other random keys need."""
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
        """The program for some inputs, or None if the segment has fallen into `parts`.

        An input that is None, or has no type, has no rows.
        """
        signatures = self._latest.copy()
        for place, batch in enumerate(batches):
            # For an input whose branch no row takes, any earlier program's idea of it will do.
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
        row, values = assembly.row, assembly.values
        inputs = {place: row.given(*one) for place, one in enumerate(signatures) if one}
        values.update((self.inputs[place], slot) for place, slot in inputs.items())
        origins = {}
        for node in self.nodes:
            row.origin = origins[node] = Origin(
                node.site, self._source_numbers[node], keys.get(node)
            )
            assembly.add(node, self._takers, self._members)
        edges = [edge for edge in self.outputs if edge in values]
        outputs = [
            (row.computed(values[edge]), assembly.guard_of(edge[0].branch), origins[edge[0]])
            for edge in edges
        ]
        return Built(Program(row, list(inputs.values()), outputs), list(inputs), edges)


def _demands_of(node: Node) -> list[Demand]:
    return [option for option in node.options.values() if isinstance(option, Demand)]


def _is_optional(source: DataNode) -> bool:
    """An auxiliary stage may give None for any output but its first, if it always does."""
    return source.node.is_auxiliary and source.index > 0


class _Assembly:
    """Calls the row set-ups of a segment, each for the rows of its branch.

    Attributes:
        values: The outputs so far. Those of a stage that no row can complete are missing.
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
        """Emit one stage."""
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
                    return
                if isinstance(error, UnknownLength):
                    self._ask_for_extents(node, error.slot, members)
                    error = ValueError(*error.args)
                if node.branch is None:
                    raise explain(error, node.site) from error.__cause__
                # A branch may be there for other kinds of sample than these.
                row.fail(error)

    def _ask_for_extents(self, node: Node, slot: Slot, members: set[Node]) -> None:
        """Raise, if a program that is built in another way could know a slot's extents."""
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
        """A merge gets each input that exists together with the guard of its side."""
        if not node.sides:
            return [self._value(one) if self._exists(one) else None for one in node.inputs]
        sides = zip(node.sides, node.inputs, strict=True)
        return [(self.guard_of(side), self._value(one)) for side, one in sides if self._exists(one)]

    def _options(self, node: Node) -> dict[str, Any]:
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
        """An output, computed unless its consumers absorb it."""
        takers = [one for one in takers if not (one.node in members and ShapeOnly in one.absorbs)]
        if isinstance(value, Lazy):
            is_absorbed = all(one in members and isinstance(value, kinds) for one, kinds in takers)
            if is_absorbed and (len(takers) == 1 or value.is_shareable):
                return value
            value = self.row.computed(value)
        if len(takers) > 1:
            for storage in value.storage, *value.storage.bases:
                storage.is_shared = True
        return value
