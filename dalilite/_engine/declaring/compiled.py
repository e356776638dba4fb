"""A function of nodes as a function of samples."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from PIL import ImageFile

from dalilite._engine.batches.arrays import Sample, plain
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.conditionals import with_conditionals
from dalilite._engine.execution import eager
from dalilite._engine.execution.subgraph import Names, Subgraph, parameter, seeded_position
from dalilite._engine.graph.nodes import BRANCH, PIPELINE, DataNode, narrowed
from dalilite._engine.outputs.steps import mapped
from dalilite._engine.outputs.tensors import TensorCPU
from dalilite._engine.pool.locks import ProcessLock
from dalilite._engine.stages.errors import CallSite
from dalilite._engine.stages.sample_cache import Unread

_GETS_NODES = (
    "dalilite.compile calls a function of your own with nodes, for fn's operators. If it calls "
    "transforms of torchvision or timm, compile those instead."
)


class Recording:
    """Owns the graph that a compiled function records, inside a pipeline's or by itself."""

    enable_conditionals = True

    def __init__(self) -> None:
        self.sinks: list[DataNode] = []

    def add_sink(self, edge: DataNode) -> None:
        """Keep a node running although no output needs it."""
        self.sinks.append(edge)

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call a function of nodes, whose conditionals decide by sample."""
        token = PIPELINE.set(self)
        try:
            return with_conditionals(function)(*arguments, **keywords)
        finally:
            PIPELINE.reset(token)


@contextmanager
def recording_apart() -> Iterator[None]:
    """Have a block record a graph of its own, even inside a pipeline's function or branch."""
    pipeline = PIPELINE.set(Recording())
    branch = BRANCH.set(None)
    try:
        yield
    finally:
        BRANCH.reset(branch)
        PIPELINE.reset(pipeline)


class _Traced(NamedTuple):
    """The graph for one way of calling.

    Attributes:
        structure: What the function returned, with a node at each leaf that is an output.
        takes_files: For each parameter, whether a decoder reads it.
        turn: Held during a call, if some stage must see one call at a time.
    """

    subgraph: Subgraph
    structure: Any
    takes_files: list[bool]
    turn: ProcessLock | None


class CompiledFunction:
    """A function of nodes that takes samples and returns arrays. See `dalilite.compile`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._traces: dict[tuple[Any, ...], _Traced] = {}
        self._tracing = ProcessLock()

    def __reduce__(self) -> tuple[Any, ...]:
        # By value where need be, since a decorated function's name now stands for this wrapper.
        return _unpickled, (cloudpickle.dumps(self._function),)

    def __repr__(self) -> str:
        return f"dalilite.compile({getattr(self._function, '__qualname__', self._function)})"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        values = (*arguments, *keywords.values())
        if any(isinstance(value, DataNode) for value in values):
            return self._recorded_in_graph(arguments, keywords)
        traced = self._traces.get((len(arguments), *keywords)) or self._trace(
            len(arguments), list(keywords)
        )
        lengths = {len(value) for value in values if _is_list_of_samples(value)}
        if len(lengths) > 1:
            raise ValueError(f"expected equally long lists of samples, got {sorted(lengths)}")
        count = max(lengths, default=1)
        if not count:
            return []
        files: list[str | None] = [None] * count
        batches = [
            _batch_of(value, count, files, takes_files)
            for value, takes_files in zip(values, traced.takes_files, strict=True)
        ]
        subgraph = traced.subgraph
        position = seeded_position() if subgraph.is_random else 0
        set_up = functools.partial(subgraph.run, batches, Names(files), position)
        turn: AbstractContextManager[Any] = traced.turn.get() if traced.turn else nullcontext()
        with turn:
            # A single sample stays on its caller's thread, which may be one of a server's many.
            outputs = (eager.execute(set_up) if lengths else eager.execute_here(set_up)).outputs
        results = [
            _filled(traced.structure, (output.batch.sample(row) for output in outputs))
            for row in range(count)
        ]
        return results if lengths else results[0]

    def _recorded_in_graph(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        recording = Recording()
        result = recording.call(self._function, *arguments, **keywords)
        for sink in recording.sinks:
            sink.node.preserve()
        return result

    def _trace(self, count: int, names: list[str]) -> _Traced:
        key = count, *names
        with self._tracing.get():
            if key not in self._traces:
                with recording_apart():
                    self._traces[key] = self._new_trace(count, names)
        return self._traces[key]

    def _new_trace(self, count: int, names: list[str]) -> _Traced:
        parameters = [parameter(CallSite("an argument")) for _ in range(count + len(names))]
        recording = Recording()
        keywords = dict(zip(names, parameters[count:], strict=True))
        try:
            structure = recording.call(self._function, *parameters[:count], **keywords)
        except (AttributeError, TypeError) as error:
            if DataNode.__name__ in str(error):
                error.add_note(_GETS_NODES)
            raise
        outputs: list[DataNode] = []
        mapped(lambda leaf: outputs.append(leaf) if isinstance(leaf, DataNode) else None, structure)
        if not outputs:
            raise TypeError(f"expected {self!r} to return nodes, got {structure!r:.80}")
        subgraph = Subgraph(parameters, outputs, recording.sinks)
        takes_files = [
            any(Unread in taker.absorbs for taker in subgraph.plan.takers[one.node, 0])
            for one in parameters
        ]
        return _Traced(
            subgraph, structure, takes_files, ProcessLock() if subgraph.plan.ordered else None
        )


def _unpickled(pickled: bytes) -> CompiledFunction:
    return CompiledFunction(cloudpickle.loads(pickled))


def _filled(structure: Any, samples: Iterator[Sample]) -> Any:
    return mapped(lambda leaf: next(samples) if isinstance(leaf, DataNode) else leaf, structure)


def _is_list_of_samples(value: Any) -> bool:
    """A list of numbers is one sample."""
    return isinstance(value, list) and not (value and isinstance(value[0], int | float | list))


def _batch_of(value: Any, count: int, files: list[str | None], takes_files: bool) -> Batch:
    """One argument's samples. The name of each that is a file goes into `files`."""
    samples = value if _is_list_of_samples(value) else [value]
    arrays = []
    for row, sample in enumerate(samples):
        if isinstance(sample, str | os.PathLike):
            files[row] = files[row] or os.fspath(sample)
            sample = Path(sample).read_bytes()
        elif takes_files and isinstance(sample, ImageFile.ImageFile):
            files[row] = files[row] or os.fsdecode(sample.filename)
            sample = file_bytes(sample)
        elif isinstance(sample, io.IOBase):
            sample = sample.read()
        # As in a graph, Python's numbers count as int32 and float32.
        arrays.append(narrowed(sample) if isinstance(sample, int | float | list) else plain(sample))
    layout = samples[0].layout() if isinstance(samples[0], TensorCPU) else ""
    return Batch.borrow(arrays * (count // len(arrays)), layout)


def file_bytes(image: ImageFile.ImageFile) -> bytes:
    """The file of an image that Pillow has opened, but not loaded."""
    if not image.tile or image.fp is None:
        raise ValueError("this image is loaded already; give its file, or leave out the decoder")
    place = image.fp.tell()
    image.fp.seek(0)
    content = image.fp.read()
    image.fp.seek(place)
    return content
