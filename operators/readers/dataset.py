"""`fn.readers.dataset`."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.processes import Processes, ProcessOptions
from dalilite._engine.pool.work import FutureWork, PythonWork, SetUp, in_sequence
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.sampler import Sampling
from dalilite._engine.stages.context import OpContext, Outcomes

from .io.file_list import fingerprint_of

_Fields = tuple[str | int, ...] | None


def _array(value: Any) -> Array:
    """A copy, because the dataset may reuse its array, or the user change the batch."""
    if isinstance(value, str | bytes | bytearray):
        return np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8).copy()
    array = plain(value).copy()
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"expected numbers, bytes or text, got {value!r:.80}; choose others with fields"
        )
    return array


def _item(source: Any, fields: _Fields, index: int) -> list[Array]:
    item = source[index]
    return [_array(item)] if fields is None else [_array(item[field]) for field in fields]


class _Indexed(Dataset):
    has_own_names = False

    def __init__(self, source: Any, fields: _Fields, labels: Any, parallel: bool) -> None:
        self._size = len(source)
        self._parallel = parallel
        self.home = id(source)
        if labels is not None:
            _, self.labels = np.unique(np.asarray(labels), return_inverse=True)
        if self.labels is not None and self.labels.shape != (self._size,):
            raise ValueError(f"expected {self._size} labels, got shape {self.labels.shape}")
        self._read = functools.partial(_item, source, fields)

    def __len__(self) -> int:
        return self._size

    def name(self, index: int) -> str:
        return f"item {index}"

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(b"" if self.labels is None else self.labels)

    def start(self, options: ProcessOptions) -> None:
        self._processes = Processes(self._read, options) if self._parallel else None
        self._lock = threading.Lock()

    def read(self, context: OpContext, rows: Array) -> SetUp[Outcomes]:
        indices = context.indices.tolist()
        if self._processes is None:

            def read_alone(row: int) -> list[Array]:
                with self._lock:  # A dataset that shares one open file would give wrong items.
                    return self._read(indices[row])

            work = PythonWork(read_alone, in_sequence(len(context)), rows, serial=True)
            yield work
            return work.results, work.errors
        keys = context.random_keys().tolist()
        futures = self._processes.spread([(indices[row], keys[row]) for row in rows.tolist()])
        yield FutureWork(futures)
        in_order = [outcome for future in futures for outcome in future.result()]
        outcomes = dict(zip(rows.tolist(), in_order, strict=True))
        errors = {row: error for row, (_, error) in outcomes.items() if error}
        return {row: item for row, (item, _) in outcomes.items() if row not in errors}, errors


@operator(family="fn.readers", locating=["source", "labels", "parallel"])
def dataset(
    source: Any,
    *,
    fields: Sequence[str | int] | None = None,
    layout: Sequence[str | None] = (),
    labels: Any = None,
    parallel: bool = False,
    sampling: Sampling,
) -> DataNode | list[DataNode] | dict[Any, DataNode]:
    """Read anything that has a length and an index, such as a dataset of PyTorch or Hugging Face.

    Numbers, arrays, tensors and Pillow images become arrays; bytes and text become uint8.

    Args:
        source: The dataset. It is asked for one item at a time.
        fields: The keys or the indices to take of each item. By default, the first item is read
            at once to find all of them.
        layout: The layouts of the first outputs.
        labels: Each item's class, for `class_balanced`; by default the dataset's ``targets``.
        parallel: Whether to read in worker processes. There, the global generators of `random`,
            NumPy and PyTorch are seeded for each sample, so a run can be repeated and resumed.

    Returns:
        A list with a node for each of `fields`. Without those, a dict if the items are dicts, a
        list if they are tuples, and else one node.
    """
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__") and len(source)):
        raise TypeError(f"expected a dataset that has a length and items, got {source!r:.80}")
    keys = None if fields is None else tuple(fields)
    first = None if fields else source[0]
    if isinstance(first, Mapping | tuple):
        keys = tuple(first if isinstance(first, Mapping) else range(len(first)))
    count = 1 if keys is None else len(keys)
    if len(layout) > count or not count:
        raise ValueError(
            f"expected some fields, and at most as many layouts, got {keys} and {layout}"
        )
    if labels is None and sampling.class_balanced:
        labels = getattr(source, "targets", None)
    options = {"layouts": [name or "" for name in layout] + [""] * (count - len(layout))}
    reader = functools.partial(_Indexed, source, keys, labels, parallel), sampling
    outputs = Node(_set_up, (), options, count, seed=-1, reader=reader).outputs()
    if keys is None:
        return outputs[0]
    return dict(zip(keys, outputs, strict=True)) if isinstance(first, Mapping) else outputs


def _set_up(context: OpContext, *, layouts: list[str]) -> SetUp[list[Batch]]:
    items = yield from context.once(functools.partial(context.state.read, context))
    return [
        Batch.borrow([item[index] for item in items], layout)
        for index, layout in enumerate(layouts)
    ]
