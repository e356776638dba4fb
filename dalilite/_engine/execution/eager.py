"""Running an operator at once, on arrays, through the same plan and pool as in a pipeline."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter
from dalilite._engine.execution.plan import Plan
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.outputs.tensors import TensorCPU, TensorListCPU, as_batch
from dalilite._engine.pool.cores import thread_count
from dalilite._engine.pool.relay import Relay
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.thread_pool import ThreadPool
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.errors import CallSite

T = TypeVar("T")


@functools.lru_cache(4)
def _pool(process: int, threads: int) -> tuple[ThreadPool, Relay]:
    """The pool for eager calls. A forked child makes its own."""
    pool = ThreadPool(threads)
    return pool, Relay(pool.queue)


@functools.cache
def _memory(process: int) -> Recycler:
    return Recycler()


def execute(set_up: Callable[[Resources], SetUp[T]], num_threads: int | None = None) -> T:
    """Run a set-up function to its end. Inside a pool's job, all of it runs on that thread."""
    threads, process = thread_count(num_threads), os.getpid()
    if ThreadState.current().index is None:
        pool, relay = _pool(process, threads)
        task = Task(set_up(Resources(_memory(process), threads)), pool.queue, relay=relay)
    else:
        task = Task(set_up(Resources(_memory(process), 1)), None)
    try:
        task.advance()
        return task.result()
    finally:
        task.cancel()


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


def given(data: Any, site: CallSite) -> DataNode:
    """A node for the user's sample or batch, without a copy."""
    single = not is_batch(data)
    options = {"batch": as_batch([data] if single else data), "single": single}
    return Node(_given, options=options, site=site).outputs()[0]


def run(outputs: Sequence[DataNode], like: Any) -> list[Any]:
    """Compute `outputs`, each in the form that the input `like` came in."""
    size = len(like) if is_batch(like) else 1
    plan = Plan(outputs, [], size, seeds.fresh_seed())
    results = execute(
        functools.partial(Interpreter(plan).run, BatchRequest(Cursor(), size, {}))
    ).outputs
    if isinstance(like, TensorListCPU):
        return list(results)
    if is_batch(like):
        return [[result.at(row) for row in range(size)] for result in results]
    return [result[0] if isinstance(like, TensorCPU) else result.at(0) for result in results]
