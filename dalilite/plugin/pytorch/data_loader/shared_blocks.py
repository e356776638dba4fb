"""Shared memory that a worker process lends to the training process, and gets back.

Touching fresh pages costs more than filling them, so blocks are reused. The worker owns a
`BlockPool`, and the training process a `Borrower`. Both map each block. Its first byte says who has
it: only the worker sets `_LENT`, before it sends a `Loan`, and only the borrower sets `_RETURNED`,
once its last view is dropped. The worker reuses a block only if it is returned and the worker has
no view of it either. So data that anyone holds is never overwritten.

A block that is not reused for a while is forgotten by both sides, whoever holds it. It has no name
in any file system, so the operating system frees it with its last mapping, however a process ends.
"""

import ctypes
import itertools
import os
import sys
import threading
import weakref
from collections import defaultdict
from multiprocessing import reduction
from typing import Any, NamedTuple

import numpy as np
import torch

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT, Recycler, address_of, aligned_bytes

SMALLEST_SHARED = 1 << 16
"""Fewer bytes cost less to copy than to lend."""

_RETURNED, _LENT = range(2)
_HEADER_BYTES = ALIGNMENT
_CLOSE_ON_EXEC = 1

# Memory files do not count against /dev/shm, which has 64 MB under Docker. Many builds of Python
# lack `os.memfd_create` although their C library has it.
_memfd_create = (
    getattr(ctypes.CDLL(None), "memfd_create", None) if sys.platform == "linux" else None
)

_forks = 0
"""How often this process has forked."""


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)


def _mapped(descriptor: int, size: int) -> torch.Tensor:
    # Python's `mmap` would keep a descriptor open for each batch that the user holds.
    return torch.from_file(f"/proc/self/fd/{descriptor}", shared=True, size=size, dtype=torch.uint8)


def _received(duplicate: Any, size: int) -> torch.Tensor:
    descriptor = duplicate.detach()
    try:
        return _mapped(descriptor, size)
    finally:
        os.close(descriptor)


class _MemoryFile:
    """Linux's anonymous shared memory. It can be pickled once, and arrives as its `tensor`."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self._close = weakref.finalize(self, os.close, descriptor)
        os.ftruncate(descriptor, size)
        self.tensor = _mapped(descriptor, size)

    def __reduce__(self) -> tuple[Any, ...]:
        duplicate = reduction.DupFd(self._descriptor)
        self._close()
        return _received, (duplicate, len(self.tensor))


def _view(memory: Array, size: int) -> Array:
    """A block's first bytes, as an array that all further views keep alive."""
    # Behind a memoryview, NumPy makes this array itself the base of further views.
    return np.frombuffer(memory.data, np.uint8, size, _HEADER_BYTES)


class _Block:
    """A block as its worker sees it.

    Attributes:
        handle: What lets the borrower map it, until that was sent.
        view: A weak reference to the worker's own view.
        taken_at: The number of the latest batch that it was taken for.
    """

    def __init__(self, number: int, capacity: int) -> None:
        size = _HEADER_BYTES + capacity
        descriptor = _memfd_create(b"dalilite", _CLOSE_ON_EXEC) if _memfd_create else -1
        self.handle: object
        if descriptor < 0:
            self.handle = tensor = torch.zeros(size, dtype=torch.uint8).share_memory_()
        else:
            self.handle = file = _MemoryFile(descriptor, size)
            tensor = file.tensor
        self.number = number
        self.capacity = capacity
        self.memory: Array = tensor.numpy()
        self.view = weakref.ref(self.memory)
        self.taken_at = 0

    @property
    def is_lent(self) -> bool:
        return bool(self.memory[0] == _LENT)


class Loan(NamedTuple):
    """The first `size` bytes of a block. A block's first loan brings its `handle`."""

    block: int
    size: int
    handle: Any


class BlockPool(Recycler):
    """A worker's blocks. As a `Recycler`, it lets operators write straight into them.

    Args:
        patience: For how many batches an unused block is kept.
    """

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._by_address: dict[int, _Block] = {}
        self._free_by_capacity: dict[int, list[_Block]] | None = None
        self._batches = 0

    def take(self, size: int) -> Array:
        """`size` uninitialized bytes that start on a cache line; shared, unless they are few."""
        return aligned_bytes(size) if size < SMALLEST_SHARED else self._take_shared(size)

    def _take_shared(self, size: int) -> Array:
        # Batches may vary in size, and spare pages cost nothing until they are touched.
        capacity = max(1 << (size - 1).bit_length(), SMALLEST_SHARED)
        with self._lock:
            free = self._free()[capacity]
            block = free.pop() if free else _Block(next(self._numbers), capacity)
            view = _view(block.memory, size)
            block.view = weakref.ref(view)
            block.taken_at = self._batches
            self._by_address[address_of(view)] = block
        return view

    def _free(self) -> dict[int, list[_Block]]:
        """The blocks that nobody has, found once a batch."""
        if self._free_by_capacity is None:
            self._free_by_capacity = defaultdict(list)
            # The oldest go last, and so are taken first. Spare new ones then fall out of use.
            for block in reversed(self._by_address.values()):
                if not block.is_lent and block.view() is None:
                    self._free_by_capacity[block.capacity].append(block)
        return self._free_by_capacity

    def lend(self, content: Array) -> Loan:
        """Lend some bytes. They are copied unless they start a block."""
        block = self._by_address.get(address_of(content))
        if block is None or block.is_lent:
            copy = self._take_shared(len(content))
            copy[:] = content
            block = self._by_address[address_of(copy)]
        block.memory[0] = _LENT
        handle, block.handle = block.handle, None
        return Loan(block.number, len(content), handle)

    def end_batch(self) -> list[int]:
        """Forget the blocks that have long gone unused, and return their numbers."""
        with self._lock:
            self._batches += 1
            self._free_by_capacity = None
            oldest_kept = self._batches - self._patience
            stale = [at for at, block in self._by_address.items() if block.taken_at < oldest_kept]
            return [self._by_address.pop(address).number for address in stale]


class Borrower:
    """The training process's mappings of one worker's blocks."""

    def __init__(self) -> None:
        self._by_number: dict[int, Array] = {}

    def borrow(self, loan: Loan) -> Array:
        """The bytes of a loan. The block goes back when their last view is dropped."""
        if loan.handle is not None:
            self._by_number[loan.block] = loan.handle.numpy()
        memory = self._by_number[loan.block]
        view = _view(memory, loan.size)
        weakref.finalize(view, _give_back, memory, _forks).atexit = False
        return view

    def forget(self, numbers: list[int]) -> None:
        """Unmap some blocks, each as soon as no view of it is left."""
        for number in numbers:
            self._by_number.pop(number, None)


def _give_back(memory: Array, forks_when_borrowed: int) -> None:
    # After a fork, both processes have the view, and neither knows when the other drops it.
    if _forks == forks_when_borrowed:
        memory[0] = _RETURNED
