"""Making the batches of a known dataset, in two steps.

`Fetcher.prepare` runs no code of the user's, and so may run on any thread, for several batches at
once. `Fetcher.finish` runs the user's steps, target transform and collation.

The dataset itself is asked for each sample that fails here. So it raises the error that it would
under PyTorch, or recovers as it would: timm takes the next file, and Pillow may be told to accept
cut-off ones.
"""

import functools
import logging
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution import eager
from dalilite._engine.pool.python_jobs import map_on_pool
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from .image_graphs import Graph, Route, route_for
from .known_datasets import Images, kind_of, leaves_of, parts_of

_POSITION_BITS = 62


def positions(seed: int) -> Callable[[], int]:
    """What draws, for batch after batch, where its random steps start in their streams."""
    return functools.partial(random.Random(seed).getrandbits, _POSITION_BITS)


class _Leaf(NamedTuple):
    """How the samples of one dataset are made. Datasets that agree in this share their work."""

    read: Callable[[Any, list[int]], tuple[Images, list[Any]]]
    route: Route
    target_transform: Callable[[Any], Any] | None


class _Group(NamedTuple):
    """The `rows` of a batch that are made alike, in ascending order.

    Attributes:
        sources: Their paths or pixels.
        images: The same after the route's graph, with its error for each that failed.
    """

    leaf: _Leaf
    rows: Sequence[int]
    sources: Images
    targets: list[Any]
    images: Images


class Prepared(NamedTuple):
    """A batch before the user's code. A row that is in no group is left to the dataset.

    Attributes:
        stacked: All images as `default_collate` would give them, if they are ready for that.
    """

    indices: Sequence[Any]
    groups: list[_Group]
    stacked: torch.Tensor | None

    @property
    def runs_users_code(self) -> bool:
        """Whether finishing it may call more than PyTorch's collation."""
        return self.stacked is None or any(group.leaf.target_transform for group in self.groups)


def routes_of(dataset: Any, *, warms_up: bool = False) -> dict[int, Route]:
    """For each leaf of a known dataset, by its `id`. `warms_up` loads their kernels at once."""
    routes = {}
    by_transform: dict[tuple[int, int | None], Route] = {}
    for leaf in leaves_of(dataset):
        kind = kind_of(leaf)
        assert kind is not None
        key = id(leaf.transform), kind.channels
        if key not in by_transform:
            examples: Images = []
            if warms_up:
                with suppress(Exception):  # The dataset may be empty.
                    examples, _targets = kind.read(leaf, [0])
            by_transform[key] = route_for(leaf.transform, kind.channels, examples)
        routes[id(leaf)] = by_transform[key]
    return routes


class Fetcher:
    """Makes batches of a known dataset, with its transforms as they are now.

    Args:
        is_batched: Whether a sampler's item is a list of indices, and not one index.
    """

    def __init__(self, dataset: Any, is_batched: bool, collate_fn: Callable[[Any], Any]) -> None:
        self._dataset = dataset
        self._is_batched = is_batched
        self._collate_fn = collate_fn
        self._has_warned = False
        routes = routes_of(dataset)
        self._leaves: dict[int, _Leaf] = {}
        distinct: dict[tuple[Any, ...], _Leaf] = {}
        for leaf in leaves_of(dataset):
            kind, route = kind_of(leaf), routes[id(leaf)]
            if kind and (route.graph or route.rest):
                key = kind, route.graph, id(route.rest), id(leaf.target_transform)
                new = _Leaf(kind.read, route, leaf.target_transform)
                self._leaves[id(leaf)] = distinct.setdefault(key, new)

    def prepare(self, item: Any, position: int, resources: Resources) -> SetUp[Prepared]:
        """Run the graphs for a sampler's item."""
        indices = list(item) if self._is_batched else [item]
        try:
            groups = self._groups(indices)
        except Exception:  # An index is out of range, for one.
            groups = []
        for number, group in enumerate(groups):
            if graph := group.leaf.route.graph:
                images = yield from _images(graph, group.sources, position, resources)
                groups[number] = group._replace(images=images)
                position += len(group.rows)
        if not self._are_stackable(groups, len(indices)):
            return Prepared(indices, groups, None)
        stacked = yield from _stacked(groups, len(indices), resources.memory)
        return Prepared(indices, groups, torch.from_numpy(stacked))

    def _groups(self, indices: list[Any]) -> list[_Group]:
        pieces: dict[int, list[_Group]] = defaultdict(list)
        for part in parts_of(self._dataset, range(len(indices)), indices):
            if part.indices and (leaf := self._leaves.get(id(part.leaf))):
                sources, targets = leaf.read(part.leaf, part.indices)
                pieces[id(leaf)].append(_Group(leaf, part.rows, sources, targets, sources))
        return [_merged(alike) for alike in pieces.values()]

    def _are_stackable(self, groups: list[_Group], count: int) -> bool:
        """Whether all that is left to do with the images is to stack them."""
        if not (self._is_batched and self._collate_fn is default_collate):
            return False
        forms = set()
        for group in groups:
            graph, rest, _ = group.leaf.route
            if rest or not (graph and graph.gives_tensors and isinstance(group.images, np.ndarray)):
                return False
            forms.add((group.images.shape[1:], group.images.dtype))
        return len(forms) == 1 and sum(len(group.rows) for group in groups) == count

    def finish(self, prepared: Prepared) -> Any:
        """The batch that PyTorch would give."""
        indices, groups, stacked = prepared
        if stacked is not None and len(groups) == 1 and not prepared.runs_users_code:
            return [stacked, default_collate(groups[0].targets)]
        places = {row: (group, at) for group in groups for at, row in enumerate(group.rows)}
        if stacked is not None:
            return [stacked, default_collate([_target(*places[row]) for row in sorted(places)])]
        samples = [
            self._sample(index, *places[row]) if row in places else self._dataset[index]
            for row, index in enumerate(indices)
        ]
        return self._collate_fn(samples if self._is_batched else samples[0])

    def _sample(self, index: Any, group: _Group, at: int) -> Any:
        graph, rest, _ = group.leaf.route
        image = group.images[at]
        if isinstance(image, Exception):
            return self._from_dataset(index, group.sources[at], image)
        try:
            image = graph.held(image) if graph else image
            image = rest(image) if rest else image
        except (OSError, ValueError) as error:
            if graph:  # The error is a foreign step's own.
                raise
            failure = error
        else:
            return image, _target(group, at)
        return self._from_dataset(index, group.sources[at], failure)

    def _from_dataset(self, index: Any, source: Any, failure: Exception) -> Any:
        where = f"item {index}" if isinstance(source, np.ndarray) else source
        try:
            sample = self._dataset[index]
        except Exception as error:
            error.add_note(f"In {where}")
            raise
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("dalilite").warning(
                "%s is left to the dataset's own, slower code, as are any others like it: %s",
                where,
                failure,
            )
        return sample


class SerialFetcher(NamedTuple):
    """Stands in for PyTorch's fetcher, in a worker or where there is none."""

    fetcher: Fetcher
    memory: Recycler
    draw_position: Callable[[], int]

    def fetch(self, item: Any) -> Any:
        """The batch for a sampler's item, all made on the calling thread."""
        steps = self.fetcher.prepare(item, self.draw_position(), Resources(self.memory, 1))
        return self.fetcher.finish(eager.execute_here(lambda _: steps))


def _merged(alike: list[_Group]) -> _Group:
    if len(alike) == 1:
        return alike[0]
    members = {
        row: (group.sources[at], group.targets[at])
        for group in alike
        for at, row in enumerate(group.rows)
    }
    rows = sorted(members)
    sources = [members[row][0] for row in rows]
    return _Group(alike[0].leaf, rows, sources, [members[row][1] for row in rows], sources)


def _target(group: _Group, at: int) -> Any:
    transform, target = group.leaf.target_transform, group.targets[at]
    return target if transform is None else transform(target)


def _images(graph: Graph, sources: Images, position: int, resources: Resources) -> SetUp[Images]:
    """A graph's results. If some fail, halving the batch finds them, and their errors stand in."""
    try:
        return (yield from graph.run(sources, position, resources))
    except Exception as error:
        if len(sources) == 1:
            return [error.with_traceback(None)]
    half = len(sources) // 2
    first = yield from _images(graph, sources[:half], position, resources)
    second = yield from _images(graph, sources[half:], position + half, resources)
    return [*first, *second]


def _stacked(groups: list[_Group], count: int, memory: Recycler) -> SetUp[Array]:
    """The images of all groups, which are arrays of one form, in the order of their rows."""
    first = np.asarray(groups[0].images)
    if len(groups) == 1:
        return first
    stacked = memory.take(count * first[0].nbytes).view(first.dtype).reshape(-1, *first.shape[1:])

    def copy_in(group: _Group) -> None:
        stacked[group.rows] = group.images

    yield from map_on_pool(copy_in, groups)
    return stacked
