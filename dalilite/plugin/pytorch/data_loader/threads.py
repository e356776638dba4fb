"""An epoch of a known dataset on a pool's threads, in place of PyTorch's worker processes.

The loop's own thread draws from the sampler, starts a task for each batch, and finishes the batches
in order. The pool's threads run only `Fetcher.prepare` and pinning. No task refers to the iterator,
so dropping the iterator closes the pool.
"""

import collections
import itertools
import queue
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch

from dalilite._engine.batches.memory import Recycler
from dalilite._engine.pool.python_jobs import map_on_pool
from dalilite._engine.pool.task import Task
from dalilite._engine.pool.thread_pool import ThreadPool
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite.plugin.pytorch.cuda import current_gpu, pinned

from .fetching import Fetcher, Prepared, SerialFetcher, positions
from .seeding import rank_to_seed_with
from .torch_internals import BaseIterator, InProcessIterator, pin_batch


class InProcessKnownIterator(InProcessIterator):
    """For ``num_workers=0``: each batch is made on the loop's own thread, when it is asked for."""

    def __init__(self, loader: Any, memory: Recycler) -> None:
        super().__init__(loader)
        fetcher = Fetcher(loader.dataset, self._auto_collation, loader.collate_fn)
        self._dataset_fetcher = SerialFetcher(fetcher, memory, positions(self._base_seed))


class _Started(NamedTuple):
    """A batch in flight. `ended` gets an item once its task has."""

    task: Task[Prepared]
    position: int
    ended: queue.SimpleQueue[None]


class ThreadsIterator(BaseIterator):
    """It draws from samplers and generators just when PyTorch's iterator with workers would."""

    def __init__(self, loader: Any, memory: Recycler) -> None:
        super().__init__(loader)
        rank = rank_to_seed_with(loader.worker_init_fn) or 0
        self._draw_position = positions(self._base_seed | (rank << 64))
        self._fetcher = Fetcher(loader.dataset, self._auto_collation, loader.collate_fn)
        self._resources = Resources(memory, loader.num_workers)
        self._gpu = current_gpu() if self._pin_memory else None
        self._ages = itertools.count()
        self._started = collections.deque[_Started]()
        self._pool: ThreadPool | None = None
        self._reset(loader)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """Begin an epoch. With `persistent_workers`, PyTorch calls this for each further one."""
        super()._reset(loader)
        self._stop()
        self._pool = ThreadPool(loader.num_workers)
        for _ in range(loader.prefetch_factor * loader.num_workers):
            self._start_next()

    def _stop(self) -> None:
        self._started.clear()
        if self._pool:
            self._pool.close()

    def _start_next(self) -> None:
        try:
            item = self._next_index()
        except StopIteration:
            return
        assert self._pool is not None
        item = list(item) if self._auto_collation else item  # A sampler may reuse its list.
        position = self._draw_position()
        ended = queue.SimpleQueue[None]()
        preparing = self._fetcher.prepare(item, position, self._resources)
        steps = _with_pinning(preparing, self._gpu, ended)
        task = Task(steps, self._pool.queue, next(self._ages))
        task.start()
        self._started.append(_Started(task, position, ended))

    def _next_data(self) -> Any:
        if not self._started:
            self._stop()
            raise StopIteration
        if not (self._pool and self._pool.queue.alive):
            raise RuntimeError("this loop began before a fork; start a new one in this process")
        task, position, ended = self._started[0]
        if self._timeout:
            try:
                ended.put(ended.get(timeout=self._timeout))
            except queue.Empty:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds") from None
        task.wait()
        self._started.popleft()
        self._start_next()
        prepared = task.result()
        with _own_random_state(position) if prepared.runs_users_code else nullcontext():
            batch = self._fetcher.finish(prepared)
        return pin_batch(batch, self._pin_memory_device) if self._pin_memory else batch


def _with_pinning(
    preparing: SetUp[Prepared], gpu: torch.device | None, ended: queue.SimpleQueue[None]
) -> SetUp[Prepared]:
    try:
        prepared = yield from preparing
        if gpu is None or prepared.stacked is None:
            return prepared
        (stacked,) = yield from map_on_pool(
            lambda one: pinned(one.numpy(), gpu), [prepared.stacked]
        )
        return prepared._replace(stacked=stacked)
    finally:
        ended.put(None)


@contextmanager
def _own_random_state(seed: int) -> Iterator[None]:
    """Seed the global generators for a block, and then put them back, as if a worker had run it."""
    python_state, torch_state = random.getstate(), torch.get_rng_state()
    numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        torch.set_rng_state(torch_state)
