"""`fn.readers.dataset`."""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.outputs.steps import nested
from dalilite._engine.pool.processes import Processes, ProcessOptions
from dalilite._engine.pool.work import FutureWork, PythonWork, SetUp, in_sequence
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext, Outcomes

from .io.file_list import fingerprint_of
from .items import Field, alike, field_of, keys_of, samples_of


def _class_names(source: Any) -> list[str] | None:
    """As torchvision's datasets have them, or Hugging Face's first ``ClassLabel``."""
    names = getattr(source, "classes", None)
    features = getattr(source, "features", None)
    if names is None and isinstance(features, Mapping):
        names = next((one.names for one in features.values() if hasattr(one, "names")), None)
    return list(map(str, names)) if isinstance(names, list | tuple) else None


class _Indexed(Dataset):
    has_own_names = False

    def __init__(self, source: Any, fields: list[Field], labels: Any, parallel: bool) -> None:
        self._source = source
        self._size = len(source)
        self._parallel = parallel
        self.home = id(source)
        self.classes = _class_names(source)
        if labels is not None:
            _, self.labels = np.unique(np.asarray(labels), return_inverse=True)
        if self.labels is not None and self.labels.shape != (self._size,):
            raise ValueError(f"expected {self._size} labels, got shape {self.labels.shape}")
        self._read = functools.partial(samples_of, source, fields)

    def __len__(self) -> int:
        return self._size

    def name(self, index: int) -> str:
        return f"item {index}"

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(b"" if self.labels is None else self.labels)

    def numbers(self, name: str) -> Array:
        if name not in (getattr(self._source, "column_names", None) or ()):  # Hugging Face's.
            return super().numbers(name)
        return np.asarray(self._source.with_format("numpy")[name][:])

    def start(self, options: ProcessOptions) -> None:
        has_workers = self._parallel and options.processes > 0
        self._processes = Processes(self._read, options) if has_workers else None
        self._lock = threading.Lock()

    def read(self, context: OpContext, rows: Array) -> SetUp[Outcomes]:
        indices = context.indices.tolist()
        if self._processes is None:

            def read_alone(row: int) -> list[Any]:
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
) -> DataNode | list[Any] | dict[Any, Any]:
    """Read anything that has a length and an index, such as a dataset of PyTorch or Hugging Face.

    Numbers, arrays, tensors and Pillow images become arrays, and a grey image among colour ones
    becomes RGB. Strings are text. Bytes, and Hugging Face's ``{bytes, path}``, become uint8.

    Args:
        source: The dataset. It is asked for one item at a time.
        fields: The keys or the indices to take of each item, such as ``"objects.bbox"`` for a
            dict within it. By default, the first item is read at once to find all of them.
        layout: The layouts of the first outputs.
        labels: Each item's class, for `class_balanced`; by default the dataset's ``targets``.
        parallel: Whether to read in worker processes. There, the global generators of `random`,
            NumPy and PyTorch are seeded for each sample, so a run can be repeated and resumed.

    Returns:
        A list with a node for each of `fields`. Without those, a dict if the items are dicts, a
        list if they are tuples, and else one node. A dict within an item gives a dict too.
    """
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__") and len(source)):
        raise TypeError(f"expected a dataset that has a length and items, got {source!r:.80}")
    if fields is None:
        first = source[0]
        chosen = [field_of(source, first, keys) for keys in keys_of(first)]
    else:
        chosen = [Field((key,)) for key in fields]
    if len(layout) > len(chosen) or not chosen:
        raise ValueError(
            f"expected some fields, and at most as many layouts, got {len(chosen)} and {layout}"
        )
    if labels is None and sampling.class_balanced:
        labels = getattr(source, "targets", None)
    layouts = [name or "" for name in layout] + [""] * (len(chosen) - len(layout))
    options = {"fields": chosen, "layouts": layouts}
    reader = functools.partial(_Indexed, source, chosen, labels, parallel), sampling
    outputs = Node(_set_up, (), options, len(chosen), seed=-1, reader=reader).outputs()
    if fields is not None:
        return outputs
    if not isinstance(first, Mapping | tuple):
        return outputs[0]
    by_key = nested([field.keys for field in chosen], outputs)
    return by_key if isinstance(first, Mapping) else list(by_key.values())


def _set_up(context: OpContext, *, fields: list[Field], layouts: list[str]) -> SetUp[list[Batch]]:
    items = yield from context.once(functools.partial(context.state.read, context))
    return [
        Batch.borrow(alike([item[place] for item in items], field, layout), layout)
        for place, (field, layout) in enumerate(zip(fields, layouts, strict=True))
    ]
