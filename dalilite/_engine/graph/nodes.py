"""The graph that `fn.*` calls record."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sized
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.digest import digest
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.graph.syntax import MEANINGS, Syntax
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.feeding import Feed
from dalilite._engine.sampling.mixing import Recipe
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.errors import CallSite

_SMALL_CONSTANT_ELEMENTS = 64
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Branch:
    """The rows whose `choice` equals `number`, among those of `parent` or else of the batch."""

    choice: DataNode
    number: int
    parent: Branch | None

    def lineage(self) -> list[Branch]:
        """This branch, and then the branches that it is nested in, the innermost first."""
        return [self, *(self.parent.lineage() if self.parent else [])]


class GraphOwner(Protocol):
    """What a graph is being defined for, such as a pipeline."""

    @property
    def enable_conditionals(self) -> bool:
        """Whether Python's ``if`` on a node decides sample by sample."""

    def add_sink(self, edge: DataNode) -> None:
        """Keep a node running although no output needs it."""


BRANCH: ContextVar[Branch | None] = ContextVar("the branch being recorded", default=None)
SITE: ContextVar[CallSite] = ContextVar("the operator call being recorded")
PIPELINE: ContextVar[GraphOwner | None] = ContextVar("the pipeline being defined", default=None)


@dataclass(eq=False)
class Node:
    """One stage of a pipeline.

    Attributes:
        set_up: Called for each batch as ``set_up(context, *inputs, **options)``, with a batch in
            place of every `DataNode`. It returns its outputs, or is a `SetUp` that does.
            If it was declared `by_row`, it is called once instead, to emit part of a program.
        options: Constants, nodes, and named tuples of both.
        absorbs: The fusion rule: the kinds of `Deferred` or `Lazy` that `set_up` takes.
        seed: None unless the stage is random; -1 to derive it from the pipeline's seed.
        ordered: Whether `set_up` has state, and so must see one batch at a time, in order.
        reader: For a reader, how to list its dataset, and in which order to go through it.
        mix: For the stage that chooses each row's source in a mix, how it chooses.
        passes_on_readers: Whether it is a mix's merge of what readers give, left as it is.
        original: For a stage of a mix's source, the one that the user's call recorded.
        feed: For a stage that the user's code feeds, where its batches come from.
        caches: Whether the stage can use the pipeline's cache.
        to_pixels: For a picture of its output, how values in HWC order become ordinary pixels.
        label_output: For a reader of class labels, which of its outputs has them.
        feeds_videos: Whether its output is decoded as videos, which a reader then searches for.
        calls_user_code: Whether it calls a function of the user's, which no digest describes.
        mixes: Whether a row of its output holds data of other rows.
        is_auxiliary: Whether it only prepares inputs for another stage of the same operator. Saved
            states leave it out, so an operator can be split into stages without outdating them.
        branch: The rows that it runs on, if not all. Feeds and constants always have all, and so
            do readers outside a mix.
        sides: For a merge, the branch whose rows each input brings.
    """

    set_up: Callable[..., Any]
    inputs: tuple[DataNode, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    num_outputs: int = 1
    absorbs: tuple[type, ...] = ()
    seed: int | None = None
    ordered: bool = False
    reader: tuple[Callable[[], Dataset], Sampling] | None = None
    mix: Recipe | None = None
    passes_on_readers: bool = False
    original: Node | None = None
    feed: Feed | None = None
    caches: bool = False
    to_pixels: Callable[[Array], Array] | None = None
    label_output: int | None = None
    feeds_videos: bool = False
    calls_user_code: bool = False
    mixes: bool = False
    is_auxiliary: bool = False
    branch: Branch | None = field(default_factory=BRANCH.get)
    sides: tuple[Branch, ...] = ()
    site: CallSite = field(default_factory=lambda: SITE.get(CallSite()))
    serial: int = field(default_factory=lambda: next(_serials))

    @staticmethod
    def next_serial() -> int:
        """For a copy, which runs after all stages so far."""
        return next(_serials)

    def __post_init__(self) -> None:
        if self.reader or self.feed or self.set_up is _repeat:
            self.branch = None
        for place, source in enumerate(self.dependencies()):
            used_in = self.side(place)
            made_in = source.node.branch
            if made_in and made_in not in (used_in.lineage() if used_in else []):
                raise ValueError(f"{source!r} was made in a branch, and is used outside it")
        if self.site.preserve:
            self.preserve()

    @property
    def has_dataset(self) -> bool:
        """Whether it is a reader or a mix."""
        return bool(self.reader or self.mix)

    @property
    def gives_listed_samples(self) -> bool:
        """Whether a row of its output depends only on the row's index in a dataset."""
        return bool(self.reader) or self.passes_on_readers

    def preserve(self) -> None:
        """Run this stage even if no output needs it."""
        if (pipeline := PIPELINE.get()) is None:
            raise RuntimeError("an operator that runs for its side effects needs a pipeline")
        pipeline.add_sink(DataNode(self))

    def outputs(self) -> list[DataNode]:
        """A handle on each output."""
        return [DataNode(self, index, self.site.device) for index in range(self.num_outputs)]

    def dependencies(self) -> Iterator[DataNode]:
        """The inputs, then the per-sample options, then the choices that select its branch."""
        yield from self.inputs
        for option in self.options.values():
            yield from nodes_in(option)
        if self.branch:
            yield from (branch.choice for branch in self.branch.lineage())

    def side(self, place: int) -> Branch | None:
        """The branch whose rows this stage needs of its dependency number `place`."""
        return self.sides[place] if place < len(self.sides) else self.branch


@dataclass(frozen=True, eq=False)
class DataNode(Syntax):
    """Stands for a batch that the pipeline will compute."""

    node: Node
    index: int = 0
    device: str = "cpu"

    def gpu(self) -> DataNode:
        """The same data, marked as meant for the GPU. It is still computed on the CPU."""
        return replace(self, device="gpu")

    def cpu(self) -> DataNode:
        """The same data, marked as meant for the CPU."""
        return replace(self, device="cpu")

    @property
    def constant(self) -> Batch | None:
        """If this is the same in every row, a batch of that one sample."""
        return self.node.options["sample"] if self.node.set_up is _repeat else None

    @functools.cached_property
    def reader_output(self) -> int:
        """Which output of a reader this is made from, by way of each stage's first input."""
        source = self
        while source.node.inputs:
            source = source.node.inputs[0]
        return source.index if source.node.reader else 0

    @property
    def name(self) -> str | None:
        """The name given to the operator."""
        return self.node.site.name

    def shape(self, dtype: DALIDataType | None = None, device: str = "cpu") -> DataNode:
        """As `fn.shapes`."""
        return MEANINGS["shape"](self, dtype, device)

    def source_info(self, device: str = "cpu") -> DataNode:
        """Where each sample was read from, such as a file's path, as bytes."""
        return MEANINGS["source_info"](self, device)

    def property(self, key: str, *, device: str = "cpu") -> DataNode:
        """As `fn.get_property`."""
        return MEANINGS["property"](self, key=key, device=device)

    def __bool__(self) -> bool:
        raise TypeError(
            "a DataNode has no value yet, so it cannot decide an if, and, or or not; use "
            "pipeline_def(enable_conditionals=True), on a function whose source is in a file"
        )

    def __repr__(self) -> str:
        return f"DataNode({self.node.site})"


def nodes_in(option: Any) -> list[DataNode]:
    """The nodes that an option is or, if it is a named tuple, holds."""
    parts = option if hasattr(option, "_fields") else [option]
    return [part for part in parts if isinstance(part, DataNode)]


def node(
    set_up: Callable[..., Any],
    /,
    *inputs: DataNode,
    absorbs: tuple[type, ...] = (),
    seed: int | None = None,
    **options: Any,
) -> DataNode:
    """Record a stage with one output. See `Node`."""
    return Node(set_up, inputs, options, absorbs=absorbs, seed=seed).outputs()[0]


def _repeat(context: Sized, *, sample: Batch) -> Batch:
    if sample.sizes[0] <= _SMALL_CONSTANT_ELEMENTS and not sample.is_text:
        # Small constants are usually arguments, which are read as one array.
        return Batch.of(sample.array().repeat(len(context), axis=0), sample.layout)
    return sample.take(np.zeros(len(context), np.int64))


def narrowed(value: Any) -> Array:
    """A copy as an array. As in DALI, 64-bit numbers narrow to 32 bits, if integers fit there."""
    array = plain(value).copy()
    if array.dtype.kind in "iuf" and array.dtype.itemsize == 8:
        narrow = array.astype(f"{array.dtype.kind}4")
        return narrow if array.dtype.kind == "f" or (narrow == array).all() else array
    return array


def constant(value: Any, layout: str = "", site: CallSite | None = None) -> DataNode:
    """The same sample in every row. It is `narrowed`, unless it has a `site` or a DALI type."""
    keeps_type = site is not None or isinstance(getattr(value, "dtype", None), DALIDataType)
    array = plain(value).copy() if keeps_type else narrowed(value)
    options = {"sample": Batch.of(array[None], layout)}
    site = (site or CallSite())._replace(digest=digest(array))
    return Node(_repeat, options=options, site=site).outputs()[0]


def constant_or_text(value: Any) -> DataNode:
    """A node as it is, or else a `constant`, which may also be text."""
    if not isinstance(value, str):
        return value if isinstance(value, DataNode) else constant(value)
    options = {"sample": Batch.of_text([value])}
    return Node(_repeat, options=options, site=CallSite(digest=digest(value))).outputs()[0]
