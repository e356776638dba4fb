"""Running an operator at once, on arrays, through the same plan and pool as in a pipeline."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution.subgraph import Names, Subgraph, fresh_position
from dalilite._engine.outputs.steps import for_user
from dalilite._engine.outputs.tensors import TensorCPU, TensorListCPU, as_batch
from dalilite._engine.pool.cores import thread_count, usable_cores
from dalilite._engine.pool.relay import Relay
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.thread_pool import ThreadPool
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

T = TypeVar("T")


@functools.lru_cache(4)
def _pool(process: int, threads: int) -> tuple[ThreadPool, Relay]:
    """The pool for eager calls. A forked child makes its own."""
    pool = ThreadPool(threads)
    return pool, Relay(pool.queue)


@functools.lru_cache(1)
def _usable_cores(process: int, second: int) -> int:
    """Asking the system takes as long as a small operator, so an answer serves for one second."""
    return usable_cores()


@functools.cache
def _memory(process: int) -> Recycler:
    return Recycler()


def execute(set_up: Callable[[Resources], SetUp[T]], num_threads: int | None = None) -> T:
    """Run a set-up function to its end. Inside a pool's job, all of it runs on that thread."""
    process = os.getpid()
    if num_threads is None:
        threads = _usable_cores(process, int(time.monotonic()))
    else:
        threads = thread_count(num_threads)
    if ThreadState.current().index is not None:
        return execute_here(set_up)
    pool, relay = _pool(process, threads)
    return Task(set_up(Resources(_memory(process), threads)), pool.queue, relay=relay).run()


def execute_here(set_up: Callable[[Resources], SetUp[T]]) -> T:
    """Run a set-up function to its end, all of it on the calling thread."""
    steps = set_up(Resources(_memory(os.getpid()), 1))
    try:
        while True:
            next(steps).run_here()
    except StopIteration as end:
        return end.value


def is_batch(data: Any) -> bool:
    """Whether an eager input holds several samples. A bare array is one."""
    if isinstance(data, list) and data:
        return all(isinstance(item, bytes | str) or _is_array(item) for item in data)
    return isinstance(data, TensorListCPU)


def _is_array(item: Any) -> bool:
    return hasattr(item, "__array__") and not np.isscalar(item)


def _repeated(sample: Any, count: int) -> Batch:
    """A batch of `count` times one sample, without a copy."""
    if not count:
        return as_batch([])
    single = as_batch(sample[None] if type(sample) is np.ndarray else [sample])
    return single if count == 1 else single.take(np.zeros(count, np.int64))


def run(subgraph: Subgraph, arguments: Sequence[Any], like: Any, *, is_seeded: bool) -> list[Any]:
    """Call a subgraph on samples or batches. Each output has the form that `like` came in."""
    is_many = is_batch(like)
    size = len(like) if is_many else 1
    batches = [as_batch(one) if is_batch(one) else _repeated(one, size) for one in arguments]
    for batch in batches:
        if len(batch) != size:
            raise ValueError(f"expected {size} samples, as in the first input, got {len(batch)}")
    position = fresh_position() if subgraph.is_random and not is_seeded else 0
    results = execute(
        functools.partial(subgraph.run, batches, Names([None] * size), position)
    ).outputs
    if isinstance(like, TensorListCPU):
        return [for_user(result) for result in results]
    if is_many:
        return [result.batch.samples() for result in results]
    return [
        result[0]
        if isinstance(like, TensorCPU) and not result.batch.is_text
        else result.batch.sample(0)
        for result in results
    ]
