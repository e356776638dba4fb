"""Running an operator at once, on arrays, through the same plan and pool as in a pipeline."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite import seeds
from dalilite.batch import Batch
from dalilite.feeding import Cursor
from dalilite.graph import DataNode, Node, Site
from dalilite.memory import Recycler
from dalilite.plan import Plan, Step
from dalilite.pool import ThreadPool
from dalilite.task import Task
from dalilite.tensors import TensorCPU, TensorListCPU, as_batch
from dalilite.worker import Worker


@functools.cache
def _shared(process: int) -> tuple[ThreadPool, Recycler]:
    """One pool for all eager calls. A forked child makes its own."""
    return ThreadPool(), Recycler()


def is_batch(data: Any) -> bool:
    """Whether an eager input holds several samples. A bare array is one."""
    if isinstance(data, list) and data:
        return all(hasattr(item, "__array__") and not np.isscalar(item) for item in data)
    return isinstance(data, TensorListCPU)


def _given(stage: Any, *, batch: Batch, single: bool) -> Batch:
    if single:
        return batch.take(np.zeros(len(stage), np.int64))
    if len(batch) != len(stage):
        raise ValueError(f"expected {len(stage)} samples, as in the first input, got {len(batch)}")
    return batch


def given(data: Any, site: Site) -> DataNode:
    """A node for the user's sample or batch, without a copy."""
    single = not is_batch(data)
    options = {"batch": as_batch([data] if single else data), "single": single}
    return Node(_given, options=options, site=site).outputs()[0]


def run(outputs: Sequence[DataNode], like: Any) -> list[Any]:
    """Compute `outputs`, each in the form that the input `like` came in."""
    pool, memory = _shared(os.getpid())
    size = len(like) if is_batch(like) else 1
    plan = Plan(outputs, [], size, seeds.fresh_seed())
    inside_pool = Worker.current().index is not None
    task = Task(plan.run(Step(Cursor(), size, {}), memory), None if inside_pool else pool.queue)
    try:
        task.advance()
        results = task.result()
    finally:
        task.cancel()
    if isinstance(like, TensorListCPU):
        return list(results)
    if is_batch(like):
        return [[result.at(row) for row in range(size)] for result in results]
    return [result[0] if isinstance(like, TensorCPU) else result.at(0) for result in results]
