"""`fn.readers.mix`.

The user's calls have recorded each source's stages for all rows. A mix copies those into a branch
of its own, as if they had been written under an ``if``, and merges the branches.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.declaring.branches import merged
from dalilite._engine.declaring.declare import operator
from dalilite._engine.execution.plan import reachable
from dalilite._engine.graph.nodes import BRANCH, Branch, DataNode, Node, nodes_in
from dalilite._engine.outputs.steps import leaves, mapped
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.mixing import Recipe
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread


@operator(family="fn.readers", nests_inputs=True)
def mix(
    *sources: Any,
    weights: Sequence[float] | None = None,
    samples: int | None = None,
    seed: int = -1,
) -> Any:
    """Take each sample from one of several readers. Only that one is read and computed.

    Each source keeps its own order, and repeats a sample only after it has given all. All readers
    must name the same shard, or none.

    Args:
        sources: Nodes, or tuples or dicts of one form, each from other readers. Beside nodes, they
            may hold constants, such as a number that tells the sources apart.
        weights: Each source's share of the samples; by default, in proportion to its size.
        samples: How many an epoch has, over all shards; by default, as many as the sources have.
        seed: Decides the order. -1 derives it from the readers' seeds.

    Returns:
        Nodes, in the form of a source.
    """
    if not sources:
        raise ValueError("expected at least one source")
    if BRANCH.get():
        raise ValueError("a mix reads for every sample, and so cannot stand in a conditional")
    if len(sources) == 1 and isinstance(sources[0], list) and _are_apart(sources[0]):
        raise TypeError("expected each source as an argument, got a list; write mix(*sources)")
    if weights is not None and not _are_weights(weights, len(sources)):
        raise ValueError(
            f"expected {len(sources)} weights that are finite, not negative and not all 0, got "
            f"{weights}"
        )
    if samples is not None and samples < 1:
        raise ValueError(f"expected at least 1, got samples={samples}")
    forms = [dict(leaves(source)) for source in sources]
    for number, form in enumerate(forms):
        if form.keys() != forms[0].keys():
            raise ValueError(
                f"expected sources of one form, got {_shown(sources[0])} and, as source {number}, "
                f"{_shown(sources[number])}"
            )

    (choice,) = Node(_choose, mix=Recipe(weights, samples, seed)).outputs()
    copies = [_Source(form, Branch(choice, number, None)) for number, form in enumerate(forms)]
    _require_apart(copies)
    results = (_merge(copies, path) for path in forms[0])
    return mapped(lambda _: next(results), sources[0])


def _are_apart(items: list[Any]) -> bool:
    """Whether a list has several sources, and not the outputs of one reader."""
    nodes = [leaf for _, leaf in leaves(items) if isinstance(leaf, DataNode)]
    return sum(node.has_dataset and not node.branch for node in reachable(nodes)) > 1


def _are_weights(weights: Sequence[float], count: int) -> bool:
    return len(weights) == count and all(0 <= one < math.inf for one in weights) and any(weights)


def _shown(source: Any) -> str:
    return f"{mapped(lambda _: ..., source)!r:.200}".replace("Ellipsis", "...")


def _choose(context: OpContext) -> Batch:
    return Batch.of(context.state.sources_of(context.indices))


class _Source:
    """A copy, for the rows of `branch`, of all stages of a source that follow from its readers.

    Attributes:
        readers: Its outermost readers and mixes, as the user's calls recorded them.
        values: The copies of its nodes, and its constants, by the keys that lead to them.
    """

    def __init__(self, values: Mapping[tuple[Any, ...], Any], branch: Branch) -> None:
        self.branch = branch
        nodes = reachable([one for one in values.values() if isinstance(one, DataNode)])
        self.readers = [node for node in nodes if node.has_dataset and not node.branch]
        if not self.readers:
            raise ValueError(f"expected source {branch.number} to come from a reader")
        if fed := next((node for node in nodes if node.feed), None):
            raise ValueError(
                f"source {branch.number} uses {fed.site}, whose samples could not follow its "
                "reader's; use that after the mix"
            )
        self._nodes: dict[Node, Node] = {}
        self._branches: dict[Branch | None, Branch] = {None: branch}
        # A conditional is copied whole, since its choice must have the rows of this source.
        choices = {node.branch.choice.node for node in nodes if node.branch}
        choices |= {node.sides[0].choice.node for node in nodes if node.sides}
        for node in nodes:
            follows = any(one.node in self._nodes for one in node.dependencies())
            if follows or node.has_dataset or node in choices:
                self._nodes[node] = self._copy(node)
        self.values = {path: self._own(value) for path, value in values.items()}

    def _own(self, value: Any) -> Any:
        """An input or an option, with the copies in place of its nodes."""
        if isinstance(value, DataNode):
            return replace(value, node=self._nodes.get(value.node, value.node))
        return value._make(map(self._own, value)) if nodes_in(value) else value

    def _own_branch(self, branch: Branch | None) -> Branch:
        if branch is not None and branch not in self._branches:
            parent = self._own_branch(branch.parent)
            self._branches[branch] = Branch(self._own(branch.choice), branch.number, parent)
        return self._branches[branch]

    def _copy(self, node: Node) -> Node:
        own = copy.copy(node)
        own.original = node
        own.serial = Node.next_serial()
        own.inputs = tuple(map(self._own, node.inputs))
        own.options = {name: self._own(option) for name, option in node.options.items()}
        own.branch = self._own_branch(node.branch)
        own.sides = tuple(map(self._own_branch, node.sides))
        return own

    def is_as_listed(self, path: tuple[Any, ...]) -> bool:
        """Whether a value is what the reader that names this source's samples gives."""
        value = self.values[path]
        if not isinstance(value, DataNode) or not value.node.gives_listed_samples:
            return False
        reader = value.node.sides[0].choice.node if value.node.sides else value.node
        return reader is self._nodes[self.readers[0]]


def _require_apart(sources: Sequence[_Source]) -> None:
    seen: set[Node] = set()
    for source in sources:
        if shared := seen.intersection(source.readers):
            raise ValueError(
                f"expected sources from different readers, got two from {shared.pop().site}; call "
                "the reader once for each, or use it after the mix"
            )
        seen.update(source.readers)


def _merge(sources: Sequence[_Source], path: tuple[Any, ...]) -> Any:
    branches = tuple(source.branch for source in sources)
    values = [source.values[path] for source in sources]
    name = f"[{']['.join(map(repr, path))}]" if path else "the result"
    is_as_listed = all(source.is_as_listed(path) for source in sources)
    is_only_node = len(sources) == 1 and isinstance(values[0], DataNode)
    if not (is_as_listed or is_only_node):
        return merged(branches, values, name, "fn.readers.mix")
    # Unlike a row program, this leaves files unread, for a decoder that has them in its cache.
    options = {"choice": branches[0].choice, "name": name}
    node = Node(_pass_on, tuple(values), options, absorbs=(Unread,), sides=branches)
    node.passes_on_readers = is_as_listed
    if all(one.index == one.node.label_output for one in values):
        node.label_output = 0
    return node.outputs()[0]


def _pass_on(
    context: OpContext, *sides: Batch | Unread | None, choice: Batch, name: str
) -> Batch | Unread:
    """A side that no row has chosen is None."""
    present = [side for side in sides if side is not None]
    kinds = {_kind(side) for side in present}
    if len(kinds) > 1:
        raise TypeError(
            f"expected one type, number of axes and layout for {name} from every source, got "
            f"{' and '.join(sorted(kinds))}"
        )
    if len(present) == 1:
        return present[0]
    if any(isinstance(side, Unread) for side in present):
        return _UnreadMix(sides, choice.flat())
    return _interleaved(
        {number: side for number, side in enumerate(sides) if isinstance(side, Batch)},
        choice.flat(),
    )


def _kind(side: BatchSpec) -> str:
    if isinstance(side, Batch) and side.is_text:
        return "text"
    return f"{side.dtype} with {side.ndim} axes {side.layout}".strip()


def _interleaved(sides: Mapping[int, Batch], choices: Array) -> Batch:
    """Each row from the side of its choice, without a copy."""
    first = next(iter(sides.values()))
    shapes = np.empty((len(choices), first.ndim), np.int64)
    addresses = np.empty(len(choices), np.int64)
    for number, side in sides.items():
        rows = choices == number
        shapes[rows] = side.shapes
        addresses[rows] = side.addresses
    batch = Batch(shapes, first.dtype, first.layout, addresses, sides)
    batch.is_text = first.is_text
    batch.read_only = any(side.read_only for side in sides.values())
    return batch


class _UnreadMix(Unread):
    def __init__(self, sides: Sequence[Batch | Unread | None], choices: Array) -> None:
        super().__init__(np.zeros((len(choices), 1), np.int64), np.uint8)
        self._sides = sides
        self._choices = choices

    def compute(self) -> SetUp[Batch]:
        return self.only(np.arange(len(self)))

    def only(self, rows: Array) -> SetUp[Batch]:
        choices = self._choices[rows]
        read = {}
        for number, side in enumerate(self._sides):
            own = np.flatnonzero(self._choices == number).searchsorted(rows[choices == number])
            if side is not None:
                read[number] = (
                    (yield from side.only(own)) if isinstance(side, Unread) else side.take(own)
                )
        return _interleaved(read, choices)
