"""Reading files without the GIL, through the C library of any platform."""

import ctypes
import os
from typing import Any

import numpy as np
from llvmlite import binding

from dalilite._jit.compiler import ADDRESS, pool_kernel
from dalilite._jit.fragments import fragment
from dalilite._jit.machine import address, copy, fetch_add, local, pointer
from dalilite._jit.values import Value, call, llvm_type

NO_ROOM, FAILED = 1, 2
"""Statuses of `read_file`. After `FAILED`, Python's `open` can tell why, or may still succeed."""

_WINDOWS = os.name == "nt"
_FLAGS = sum(getattr(os, name, 0) for name in ("O_BINARY", "O_CLOEXEC", "O_NOINHERIT"))
_MOST_AT_ONCE = 1 << 30
_INT, _LONG = np.dtype(np.int32), np.dtype(np.int64)
_SIZE = _INT if _WINDOWS else _LONG


def c_function(name: str, windows_name: str, result: np.dtype[Any], *kinds: np.dtype[Any]) -> Any:
    """Make a fragment that calls a function of the C library, and gives its result as int64."""
    # Code calls a symbol, not an address, so that it stays valid in the compile cache.
    library = ctypes.CDLL("ucrtbase" if _WINDOWS else None)
    function = getattr(library, windows_name if _WINDOWS else name)
    binding.add_symbol(f"dalilite_{name}", ctypes.cast(function, ctypes.c_void_p).value)

    @fragment
    def invoke(*arguments: Value) -> Value:
        values = [one.astype(kind).ir for one, kind in zip(arguments, kinds, strict=True)]
        return Value(call(f"dalilite_{name}", llvm_type(result), *values), result).astype(_LONG)

    return invoke


_open = c_function("open", "_open", _INT, _LONG, _INT)
_seek = c_function("lseek", "_lseeki64", _LONG, _INT, _LONG, _INT)
_read = c_function("read", "_read", _SIZE, _INT, _LONG, _SIZE)
_close = c_function("close", "_close", _INT, _INT)


@pool_kernel(
    folder=ADDRESS,
    folder_size="i8",
    name=ADDRESS,
    name_size="i8",
    offset="i8",
    arena=ADDRESS,
    capacity="i8",
    used=ADDRESS,
    address="i8",
    size="i8",
)
def read_file(job: Any, thread: Any, variant: None) -> int:
    """Read `size` bytes from `offset` on, or with -1 a whole file, into part of a shared arena.

    Its path is `folder` and `name` joined, for which this takes their sizes plus 1 in scratch.
    `used` is the address of the arena's int64 fill level. Sets the job's `address` and `size`;
    after `NO_ROOM`, `size` is still valid.
    """
    path = pointer(thread.scratch, np.uint8)
    copy(path, pointer(job.folder, np.uint8), job.folder_size)
    copy(path + job.folder_size, pointer(job.name, np.uint8), job.name_size)
    path[job.folder_size + job.name_size] = 0
    handle = _open(thread.scratch, _FLAGS)
    if handle < 0:
        return FAILED
    status = FAILED
    size = job.size if job.size >= 0 else _seek(handle, 0, os.SEEK_END)
    # Nothing follows the end of a plain file. Folders, pipes and devices fail this test.
    if job.size >= 0 or (size >= 0 and _read(handle, address(local(np.uint8, 1)), 1) == 0):
        job.size = size
        offset = fetch_add(pointer(job.used, np.int64), size)
        if offset + size > job.capacity:
            status = NO_ROOM
        elif _seek(handle, job.offset, os.SEEK_SET) == job.offset:
            job.address = job.arena + offset
            done = 0
            while done < size:
                count = _read(handle, job.address + done, min(size - done, _MOST_AT_ONCE))
                if count <= 0:
                    break
                done += count
            status = 0 if done == size else FAILED
    _close(handle)
    return status
