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
from ._errors import Untranslatable
from ._inputs import FILE, RGB_FILE, file_name, form_of_node, held_in, opened
from ._patches import patch_nodes
from ._picture import Holder, Picture
from ._steps import flattened, name_of, takes_structures, translated
from ._structures import Found, find_image
from ._targets import Targets

_POSITION_BITS = 48
"""The bits of a *position*: the counter, drawn once a call, that decides its random numbers.

Each graph numbers its random stages from the start. So the index of a graph's first step goes above
these bits, or two graphs of one call would draw the same numbers.
"""


class _Stretch(NamedTuple):
    """Consecutive steps that are translated, which may be none.

    Attributes:
        picture: The image after them.
        stop: The index of the step after them.
        obstacle: Why that step must run as it is; empty if they reach the end.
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
    def _obstacles(self) -> dict[int, str]:
        """By index, why each step that runs as it is on a file does so.

        A step that runs as it is, or *foreign* step, is taken to leave the image's type as it is.
        """
        obstacles: dict[int, str] = {}
        with recording_apart():
            stretch = self._stretch(0, RGB_FILE.picture(parameter(calling_site("an argument"))))
            while stretch.obstacle:
                obstacles[stretch.stop] = stretch.obstacle
                stretch = self._stretch(stretch.stop + 1, stretch.picture)
        return obstacles

    @property
    def foreign_steps(self) -> list[Any]:
        """The steps that run as they are, when it is given a file."""
        return [self._steps[index] for index in self._obstacles]

    def __repr__(self) -> str:
        obstacles = self._obstacles
        lines = [f"dalilite.compile({name_of(self.original)})"]
        for index, step in enumerate(self._steps):
            way = f"runs as it is: {obstacles[index]}" if index in obstacles else "compiled"
            lines.append(f"    {name_of(step)}: {way}")
        return "\n".join(lines)

    def _stretch(self, start: int, picture: Picture) -> _Stretch:
        """Record the steps from index `start` on, up to the first that has no translation."""
        for index in range(start, len(self._steps)):
            try:
                picture = translated(self._steps[index], picture)
            except Untranslatable as obstacle:
                return _Stretch(picture, index, str(obstacle))
        return _Stretch(picture, len(self._steps), "")

    def _graph(self, start: int, found: Found) -> _Graph | None:
        """The cached graph for such inputs from step `start` on; None if that step is foreign."""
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
        # An image that is still in its NumPy array has only been passed over by the steps.
        if stop == start or picture.holder is Holder.ARRAY:
            return None
        subgraph = Subgraph([image, *others], [picture.finished().node, *picture.targets.nodes()])
        return _Graph(subgraph, picture.holder, picture.targets.last_steps, stop)

    def _run(
        self, inputs: Any, index: int = 0, position: int | None = None, *, is_spread: bool = False
    ) -> Any:
        """Run the steps from `index` on: stretches as graphs, and the others as they are.

        Args:
            position: See `_POSITION_BITS`. By default it is drawn for the first random graph.
            is_spread: Whether `inputs` is a tuple of several arguments.
        """
        while index < len(self._steps):
            # Only the caller's own path or bytes stand for an image, and not a foreign step's.
            found = find_image(inputs) if index == 0 or not isinstance(inputs, FILE) else None
            graph = found and self._graph(index, found)
            if not (found and graph):
                inputs = _with_file_opened(inputs) if index == 0 else inputs
                inputs = _as_they_are(self._steps[index : index + 1], inputs, is_spread)
                index += 1
                continue
            if position is None and graph.subgraph.is_random:
                position = seeded_position() % (1 << _POSITION_BITS)
            try:
                arrays = _computed(graph, found, (position or 0) | (index << _POSITION_BITS))
            except ValueError as refusal:
                _raise_as_the_original(self._steps[index : graph.stop], inputs, is_spread, refusal)
                raise
            inputs = found.replaced(graph.holder, arrays, graph.last_steps)
            index = graph.stop
        # With no steps at all, nothing has opened a file yet.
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
