"""A pipeline as a dataset of TensorFlow."""

import itertools
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.checkpoint import State
from dalilite._unavailable import unavailable
from dalilite.pipeline import Pipeline, driver_of, with_options
from dalilite.tensors import TensorListCPU

__all__ = ["DALIDataset", "DALIIterator", "DALIRawIterator", "experimental"]


_OVERTAKEN = "a newer iterator has restarted this dataset's external_source"


@dataclass
class _Place:
    """An iterator's number, and where it goes on when it has the pipeline again, if it can."""

    number: int
    state: State | None


class _Streams:
    """Gives each of TensorFlow's iterators the pipeline's whole stream, from its start.

    They take turns with one pipeline, so that the dataset is listed once. An iterator that takes
    over, holding `_lock`, first saves the position of the one before, and then loads its own.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._start = pipeline.state_dict()
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._latest: weakref.ref[_Place] | None = None

    def stream(self) -> Iterator[tuple[TensorListCPU, ...]]:
        place = _Place(next(self._numbers), self._start)
        while True:
            with self._lock:
                self._take_over(place)
                try:
                    outputs = driver_of(self._pipeline).run({})
                except StopIteration:
                    return
            yield outputs

    def _take_over(self, place: _Place) -> None:
        holder = self._latest() if self._latest else None
        if holder is place:
            return
        if place.state is None:
            raise RuntimeError(_OVERTAKEN)
        if holder is not None:
            try:
                holder.state = self._pipeline.state_dict()
            except ValueError:  # A source cannot go on later, so only the newer iterator gets it.
                if place.number < holder.number:
                    raise RuntimeError(_OVERTAKEN) from None
                holder.state = None
        if self._latest is not None:
            self._pipeline.load_state_dict(place.state)
        self._latest = weakref.ref(place)


def _fitting_shapes(shape: tuple[int, ...], wanted: Any) -> set[tuple[int, ...]]:
    """The shapes that fit `wanted`, from leaving out axes of `shape` whose extent is 1."""
    surplus = 0 if wanted.rank is None else max(len(shape) - wanted.rank, 0)
    ones = [axis for axis, extent in enumerate(shape) if extent == 1]
    squeezed = (
        tuple(extent for axis, extent in enumerate(shape) if axis not in left_out)
        for left_out in itertools.combinations(ones, surplus)
    )
    return set(filter(wanted.is_compatible_with, squeezed))


def _array(index: int, output: TensorListCPU, spec: Any) -> Array:
    is_text = output.batch.is_text and spec.dtype == tf.string
    array = np.array(output.batch.texts(), object) if is_text else output.as_array()
    if not is_text and array.dtype != spec.dtype.as_numpy_dtype:
        raise TypeError(f"expected output {index} to be {spec.dtype.name}, got {array.dtype}")
    if len(shapes := _fitting_shapes(array.shape, spec.shape)) != 1:
        raise ValueError(
            f"expected output {index} to fit the shape {spec.shape} in one way, got {array.shape}"
        )
    return array.reshape(shapes.pop())


def DALIDataset(
    pipeline: Pipeline,
    output_dtypes: Any = None,
    output_shapes: Any = None,
    fail_on_device_mismatch: bool = True,
    *,
    batch_size: int = 1,
    num_threads: int | None = None,
    device_id: int | None = 0,
    exec_separated: bool = False,
    exec_dynamic: bool = False,
    prefetch_queue_depth: int | None = None,
    cpu_prefetch_queue_depth: int = 2,
    gpu_prefetch_queue_depth: int = 2,
    dtypes: Any = None,
    shapes: Any = None,
) -> Any:
    """A `tf.data.Dataset` with a tuple of tensors for each `Pipeline.run`, in the host's memory.

    Each iterator starts at the pipeline's start, and goes on until an external source ends.

    Args:
        output_dtypes: Each output's type, or a single output's. `dtypes` is the older name.
        output_shapes: Likewise, their shapes, with None for what is unknown. Axes of extent 1 are
            left out to fit these. `shapes` is the older name.
        batch_size: Takes the place of the pipeline's, as in DALI.
        num_threads: Likewise, if it is given; and so does `prefetch_queue_depth`.

    The other options tune DALI's use of the GPU, and have no effect.
    """
    output_dtypes = dtypes if output_dtypes is None else output_dtypes
    output_shapes = shapes if output_shapes is None else output_shapes
    if isinstance(output_dtypes, tf.DType):
        output_dtypes, output_shapes = [output_dtypes], [output_shapes]
    if not isinstance(output_dtypes, Sequence):
        raise TypeError(f"expected a tf.DType for each output, got output_dtypes={output_dtypes!r}")
    output_shapes = [None] * len(output_dtypes) if output_shapes is None else output_shapes
    pipeline = with_options(pipeline, batch_size, num_threads, prefetch_queue_depth)
    if not pipeline.num_outputs == len(output_dtypes) == len(output_shapes):
        raise ValueError(
            f"expected a type and a shape for each of {pipeline.num_outputs} outputs, got "
            f"{len(output_dtypes)} and {len(output_shapes)}"
        )
    specs = tuple(map(tf.TensorSpec, output_shapes, output_dtypes))
    streams = _Streams(pipeline)

    def generate() -> Iterator[tuple[Array, ...]]:
        for outputs in streams.stream():
            yield tuple(map(_array, itertools.count(), outputs, specs))

    with tf.device("/cpu:0"):
        return tf.data.Dataset.from_generator(generate, output_signature=specs)


_AS_SOURCE = "give the tf.data.Dataset to fn.external_source as its source"


def DALIDatasetWithInputs(
    pipeline: Pipeline, *, input_datasets: Mapping[str, Any] | None = None, **options: Any
) -> Any:
    """As `DALIDataset`, which takes external sources too. `input_datasets` is not available."""
    if input_datasets:
        raise NotImplementedError(f"dalilite has no input_datasets: {_AS_SOURCE}")
    return DALIDataset(pipeline, **options)


experimental = SimpleNamespace(
    DALIDatasetWithInputs=DALIDatasetWithInputs,
    Input=unavailable("plugin.tf.experimental.Input", _AS_SOURCE),
)
DALIIterator = unavailable("plugin.tf.DALIIterator", "use DALIDataset")
DALIRawIterator = unavailable("plugin.tf.DALIRawIterator", "use DALIDataset")
