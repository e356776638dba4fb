"""A transform of torchvision or timm, with its known steps run as graphs."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dalilite import fn, types
from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.call_sites import calling_site
from dalilite._engine.declaring.compiled import recording_apart
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Names, Subgraph, parameter, seeded_position
from dalilite._engine.graph.nodes import DataNode

from . import _torchvision  # noqa: F401  (It enters its translations.)
from ._inputs import FILE, RGB_FILE, file_name, form_of_node, held_in, opened
from ._patches import patch_nodes
from ._picture import TENSORS, Holder, Picture, Untranslatable
from ._steps import flattened, name_of, takes_structures, translated
from ._structures import Found, find_image
from ._targets import Targets

_POSITION_BITS = 48
"""A sample's position in the random streams has so many bits. A step's place goes above them."""


class _Stretch(NamedTuple):
    """Consecutive steps that are translated, which may be none.

    Attributes:
        picture: What they give.
        stop: The place of the step after them.
        obstacle: Why that one must run as it is, unless they reach the end.
    """

    picture: Picture
    stop: int
    obstacle: str


class _Graph(NamedTuple):
    """A stretch as a function of the image's array and the targets'."""

    subgraph: Subgraph
    holder: Holder
    last_steps: tuple[Any, ...]
    stop: int


class CompiledTransform:
    """See `dalilite.compile`. Other attributes are those of the original.

    Threads share `_graphs` without a lock. Two that race only record the same graph twice.
    """

    def __init__(self, transform: Any) -> None:
        if "timm" in sys.modules:
            from . import _timm  # noqa: F401
        self.original = transform
        self._steps = list(flattened(transform))
        self._graphs: dict[tuple[Any, ...], _Graph | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.original,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __call__(self, *inputs: Any, channels: int | None = None) -> Any:
        """Transform one sample, or add the steps to the pipeline of a node.

        Args:
            channels: With a node, 1 or 3 says that it has HWC uint8 pixels, and not files.
        """
        if len(inputs) == 1 and isinstance(inputs[0], DataNode):
            return self._recorded(inputs[0], channels)
        if channels is not None or not inputs:
            raise TypeError("expected an image, or a node with or without its channels")
        if len(inputs) > 1 and not takes_structures(self.original):
            return self.original(*inputs)
        return self._run(inputs if len(inputs) > 1 else inputs[0], is_spread=len(inputs) > 1)

    @functools.cached_property
    def _survey(self) -> tuple[dict[int, str], Holder]:
        """For a file: why each step that runs as it is does so, by its place; and the last holder.

        Such a step is taken to leave the image's type as it is.
        """
        obstacles: dict[int, str] = {}
        with recording_apart():
            stretch = self._stretch(0, RGB_FILE.picture(parameter(calling_site("an argument"))))
            while stretch.obstacle:
                obstacles[stretch.stop] = stretch.obstacle
                stretch = self._stretch(stretch.stop + 1, stretch.picture)
        return obstacles, stretch.picture.holder

    @property
    def foreign_steps(self) -> list[Any]:
        """The steps that run as they are, when it is given a file."""
        return [self._steps[place] for place in self._survey[0]]

    @property
    def gives_tensor(self) -> bool | None:
        """Whether the original returns a tensor for a file. None if foreign steps hide that."""
        obstacles, holder = self._survey
        return None if obstacles else holder in TENSORS

    def __repr__(self) -> str:
        obstacles = self._survey[0]
        lines = [f"dalilite.compile({name_of(self.original)})"]
        for place, step in enumerate(self._steps):
            way = f"runs as it is: {obstacles[place]}" if place in obstacles else "compiled"
            lines.append(f"    {name_of(step)}: {way}")
        return "\n".join(lines)

    def _stretch(self, start: int, picture: Picture) -> _Stretch:
        """Record as many steps as can be."""
        for place in range(start, len(self._steps)):
            try:
                picture = translated(self._steps[place], picture)
            except Untranslatable as obstacle:
                return _Stretch(picture, place, str(obstacle))
        return _Stretch(picture, len(self._steps), "")

    def _graph(self, start: int, found: Found) -> _Graph | None:
        """None if the step at `start` must run as it is."""
        key = start, found.form, found.target_forms
        if key not in self._graphs:
            with recording_apart():
                self._graphs[key] = self._new_graph(start, found)
        return self._graphs[key]

    def _new_graph(self, start: int, found: Found) -> _Graph | None:
        image, *others = (parameter(calling_site("an argument")) for _ in found.places)
        parts = (form.target(node) for form, node in zip(found.target_forms, others, strict=True))
        picture = replace(found.form.picture(image), targets=Targets(tuple(parts)))
        picture, stop, _ = self._stretch(start, picture)
        if stop == start or picture.holder is Holder.ARRAY:
            return None
        subgraph = Subgraph([image, *others], [picture.finished().node, *picture.targets.nodes()])
        return _Graph(subgraph, picture.holder, picture.targets.last_steps, stop)

    def _run(
        self, inputs: Any, place: int = 0, position: int | None = None, *, is_spread: bool = False
    ) -> Any:
        """Run the steps from `place` on. With `is_spread`, `inputs` are several arguments."""
        while place < len(self._steps):
            found = find_image(inputs) if place == 0 or not isinstance(inputs, FILE) else None
            graph = found and self._graph(place, found)
            if not (found and graph):
                inputs = _with_file_opened(inputs) if place == 0 else inputs
                inputs = _as_they_are(self._steps[place : place + 1], inputs, is_spread)
                place += 1
                continue
            if position is None and graph.subgraph.is_random:
                position = seeded_position() % (1 << _POSITION_BITS)
            try:
                arrays = _computed(graph, found, (position or 0) | place << _POSITION_BITS)
            except ValueError as refusal:
                _raise_as_the_original(self._steps[place : graph.stop], inputs, is_spread, refusal)
                raise
            inputs = found.replaced(graph.holder, arrays, graph.last_steps)
            place = graph.stop
        return inputs if self._steps else _with_file_opened(inputs)

    def _recorded(self, node: DataNode, channels: int | None) -> DataNode | dict[str, DataNode]:
        """Add the steps to a pipeline. From the first foreign one on, they are one Python stage."""
        picture, stop, obstacle = self._stretch(0, form_of_node(channels).picture(node))
        output = picture.finished().node
        if not obstacle:
            return patch_nodes(output) if picture.holder is Holder.PATCHES else output

        def rest(array: Array, position: Array) -> Array:
            result = self._run(held_in(picture.holder, array), stop, int(position))
            return np.atleast_3d(result) if hasattr(result, "getbands") else np.asarray(result)

        position = fn.random.uniform(range=[0, 1 << _POSITION_BITS], dtype=types.INT64)
        return fn.python_function(output, position, function=rest)


def _computed(graph: _Graph, found: Found, position: int) -> list[Array]:
    names = Names([file_name(found.image)])
    run = functools.partial(graph.subgraph.run, found.batches(), names, position)
    return [output.batch[0] for output in eager.execute_here(run).outputs]


def _with_file_opened(inputs: Any) -> Any:
    if isinstance(inputs, tuple) and inputs and isinstance(inputs[0], FILE):
        return opened(inputs[0]), *inputs[1:]
    return opened(inputs) if isinstance(inputs, FILE) else inputs


def _as_they_are(steps: Sequence[Any], inputs: Any, is_spread: bool) -> Any:
    for step in steps:
        inputs = step(*inputs) if is_spread else step(inputs)
    return inputs


def _raise_as_the_original(
    steps: Sequence[Any], inputs: Any, is_spread: bool, refusal: ValueError
) -> None:
    """If the original refuses a sample too, raise its error, which users' code may catch."""
    try:
        _as_they_are(steps, _with_file_opened(inputs), is_spread)
    except Exception as error:
        error.add_note(str(refusal))
        raise error from None
