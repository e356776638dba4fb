"""How a known dataset's transform is run: a graph for whole batches, then Python for the rest."""

import functools
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision.transforms import Compose

from dalilite import fn
from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.compiled import recording_apart
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Names, Subgraph, parameter
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.errors import CallSite
from dalilite.compiling._errors import Untranslatable
from dalilite.compiling._inputs import form_of_node, held_in
from dalilite.compiling._picture import TENSORS, Holder
from dalilite.compiling._steps import TRANSLATIONS, flattened, name_of, translated
from dalilite.compiling._transform import CompiledTransform

from .known_datasets import Images


@dataclass(eq=False)
class Graph:
    """A transform's first `length` steps, as a function of a batch of paths or of pixels.

    Attributes:
        holder: The type in which the last of those steps returns an image.
        has_run: Whether this process has loaded its kernels.
    """

    subgraph: Subgraph
    takes_paths: bool
    length: int
    holder: Holder
    has_run: bool = False

    @property
    def gives_tensors(self) -> bool:
        """Whether its images are tensors, which `default_collate` would only stack."""
        return self.holder in TENSORS

    def held(self, array: Array) -> Any:
        """One of its images, as the original steps would return it."""
        return held_in(self.holder, array)

    def run(self, images: Images, position: int, resources: Resources) -> SetUp[Images]:
        """One array if the results have one shape, and else a list with one for each image."""
        self.has_run = True
        if self.takes_paths:
            batch = Batch.borrow([np.frombuffer(os.fsencode(path), np.uint8) for path in images])
        elif isinstance(images, np.ndarray):
            batch = Batch.of(images, "CHW")
        else:
            batch = Batch.borrow(images, "CHW")
        names = Names([None] * len(images))
        result = yield from self.subgraph.run([batch], names, position, resources)
        output = result.outputs[0].batch
        return output.array() if output.uniform else [output[row] for row in range(len(output))]


@functools.lru_cache(32)
def _graph(pickled_steps: tuple[bytes, ...], channels: int | None, _: torch.dtype) -> Graph | None:
    """As many steps as can be translated, or None for none.

    Users change transforms between epochs, so the key is their content. PyTorch's default dtype is
    in the key since `ToTensor` follows it.
    """
    with recording_apart():
        images = parameter(CallSite("a DataLoader"))
        source = (
            fn.io.file.read(images) if channels is None else fn.transpose(images, perm=[1, 2, 0])
        )
        pictures = [form_of_node(channels).picture(source)]
        with suppress(Untranslatable):
            for step in map(pickle.loads, pickled_steps):
                pictures.append(translated(step, pictures[-1]))
        while pictures[-1].holder is Holder.ARRAY:  # Its layout depends on the step that made it.
            pictures.pop()
        if len(pictures) == 1:
            return None
        subgraph = Subgraph([images], [pictures[-1].finished().node])
    return Graph(subgraph, channels is None, len(pictures) - 1, pictures[-1].holder)


def _pickled_prefix(steps: list[Any]) -> Iterator[bytes]:
    """The steps before the first that is surely the user's own code."""
    for step in steps:
        if type(step) not in TRANSLATIONS:
            return
        try:
            yield pickle.dumps(step)
        except Exception:  # It holds a lambda, for one.
            return


class Route(NamedTuple):
    """How a path or pixels become a sample's image. With neither part, the dataset makes it.

    Attributes:
        graph: What runs on whole batches, if anything.
        rest: What then runs on each image, if anything.
        foreign_steps: The names of the steps that run as they are, in Python.
    """

    graph: Graph | None
    rest: Callable[[Any], Any] | None = None
    foreign_steps: tuple[str, ...] = ()


def route_for(transform: Any, channels: int | None, examples: Images) -> Route:
    """The fastest way to run a transform on pixels, or on files if `channels` is None.

    A new graph runs on `examples`, if there are any, so that forked workers inherit its kernels.
    """
    if transform is None:
        return Route(None)
    original = transform.original if isinstance(transform, CompiledTransform) else transform
    compiled = CompiledTransform(Compose([original]))
    steps = list(flattened(original))
    graph = _graph(tuple(_pickled_prefix(steps)), channels, torch.get_default_dtype())
    if graph and not graph.has_run and len(examples):
        with suppress(Exception):  # A bad file raises when its turn comes.
            eager.execute_here(functools.partial(graph.run, examples, 0))
    rest = steps[graph.length :] if graph else steps
    if graph and not rest:
        return Route(graph)
    if channels is None:
        # One file at a time: before the first foreign step, images may still be at full size.
        return Route(None, compiled, tuple(map(name_of, compiled.foreign_steps)))
    # On one small image, calling a graph takes longer than torchvision's steps do.
    return Route(graph, Compose(rest) if graph else None, tuple(map(name_of, rest)))
