"""PyTorch's own worker processes, with a faster way back for their batches.

PyTorch's iterator makes its queues and processes through a multiprocessing context. Giving it
`WorkerContext` changes only how batches travel. Sampling, seeds, order, errors, timeouts and
shutting down stay PyTorch's.
"""

import functools
import itertools
import os
import queue
from collections import defaultdict
from collections.abc import Callable, Sequence
from multiprocessing.context import BaseContext
from typing import Any

import torch

from . import parcels, torch_internals
from .known_datasets import is_known
from .queues import DirectQueue
from .shared_blocks import SMALLEST_SHARED, BlockPool, Borrower

_SPARE_PATIENCE = 16
"""For how many of its worker's batches an unused block is kept, on top of the prefetched ones."""

_pool: BlockPool | None = None
"""In a worker, its blocks."""
_epochs = itertools.count()


class _Queue(DirectQueue):
    """Carries what a worker puts as its process ID and a parcel, and the rest as it is."""

    def __init__(self, context: BaseContext) -> None:
        super().__init__(context)
        self._borrowers: dict[int, Borrower] = defaultdict(Borrower)

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if _pool is None:
            super().put((None, item))
            return
        try:
            parcel = parcels.pack(item, _pool)
        except Exception:
            # Under PyTorch, a batch that cannot be pickled is awaited for ever.
            batch_number, _ = item
            parcel = parcels.pack((batch_number, torch_internals.current_error()), _pool)
        super().put((os.getpid(), parcel))

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        try:
            worker, item = super().get(block, timeout)
        except (ConnectionError, EOFError) as error:
            # The worker died while it handed over a block. PyTorch reports that once it has ended.
            raise queue.Empty from error
        return item if worker is None else parcels.unpack(item, self._borrowers[worker])


def _stack(
    pool: BlockPool, otherwise: Callable[..., Any], samples: Sequence[torch.Tensor], **options: Any
) -> Any:
    """What `default_collate` does with tensors, but into a block."""
    first = samples[0]
    if not parcels.is_plain(first):
        return otherwise(samples, **options)
    shape = len(samples), *first.shape
    size = len(samples) * first.nbytes
    if size < SMALLEST_SHARED:
        target = torch.empty(shape, dtype=first.dtype, device="cpu")
    else:
        target = torch.frombuffer(pool.take(size), dtype=first.dtype).view(shape)
    return torch.stack(samples, out=target)


def _known_fetcher(pool: BlockPool, dataset: Any, is_batched: bool, collate_fn: Any) -> Any:
    """Called after `worker_init_fn`, which may have changed the dataset or the seed."""
    if not is_known(dataset):
        return None
    from .fetching import Fetcher, SerialFetcher, positions

    # A persistent worker makes a fetcher for each epoch, and its random draws must go on.
    seed = torch.initial_seed() | (next(_epochs) << 64)
    return SerialFetcher(Fetcher(dataset, is_batched, collate_fn), pool, positions(seed))


def _work(patience: int, loop: Callable[..., None], *arguments: Any) -> None:
    global _pool
    _pool = BlockPool(patience)
    torch_internals.wrap_tensor_collation(functools.partial(_stack, _pool))
    torch_internals.prefer_fetcher(functools.partial(_known_fetcher, _pool))
    loop(*arguments)


class WorkerContext(BaseContext):
    """Makes a loader's queues and workers, with the start method of another context."""

    def __init__(self, context: BaseContext | None, prefetch_factor: int) -> None:
        self._context: Any = context or torch.multiprocessing.get_context()
        self._patience = prefetch_factor + _SPARE_PATIENCE

    def get_context(self, method: str | None = None) -> Any:
        return self._context.get_context(method)

    def Queue(self, maxsize: int = 0) -> Any:
        return _Queue(self._context)

    def Process(self, target: Callable[..., None], args: tuple[Any, ...]) -> Any:
        return self._context.Process(target=_work, args=(self._patience, target, *args))
