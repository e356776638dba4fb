"""Reading files without the GIL."""

import os

import numpy as np

from dalilite._jit.c_library import C_INT, C_INT64, C_POINTER, IS_WINDOWS, c_function
from dalilite._jit.compiler import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.machine import address, copy, fetch_add, local, pointer
from dalilite._jit.parameter_types import Address, JobRecord, Thread

NO_ROOM, FAILED = 1, 2
"""Statuses of `read_file`. After `FAILED`, Python's `open` can tell why, or may still succeed."""

_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_BINARY", "O_CLOEXEC", "O_NOINHERIT"))
_LONGEST_READ = 1 << 30
_C_SIZE = C_INT if IS_WINDOWS else C_INT64

_open = c_function("open", "_wopen", C_INT, C_POINTER, C_INT)
_seek = c_function("lseek", "_lseeki64", C_INT64, C_INT, C_INT64, C_INT)
_read = c_function("read", "_read", _C_SIZE, C_INT, C_POINTER, _C_SIZE)
_close = c_function("close", "_close", C_INT, C_INT)

if IS_WINDOWS:
    _CP_UTF8 = 65001
    _MB_ERR_INVALID_CHARS = 8
    _LONGEST_PATH = 1 << 15
    _to_utf16 = c_function(
        "to_utf16",
        "MultiByteToWideChar",
        C_INT,
        *(C_INT, C_INT, C_POINTER, C_INT, C_POINTER, C_INT),
        windows_library="kernel32",
    )

    @kernel
    def open_for_reading(path: Address) -> int:
        """As below. Windows would read the path's UTF-8 in its code page, as another name."""
        wide_path = address(local(np.uint16, _LONGEST_PATH))
        if not _to_utf16(_CP_UTF8, _MB_ERR_INVALID_CHARS, path, -1, wide_path, _LONGEST_PATH):
            return -1
        return _open(wide_path, _OPEN_FLAGS)

else:

    @inlined
    def open_for_reading(path: Address) -> int:
        """The descriptor of the file whose path ends with a zero byte; negative on failure."""
        return _open(path, _OPEN_FLAGS)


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
def read_file(job: JobRecord, thread: Thread, variant: None) -> int:
    """Read `size` bytes from `offset` on, or with -1 a whole file, into part of a shared arena.

    The file's path is `folder` and `name` joined, which takes their sizes plus 1 in scratch. `used`
    is the address of the arena's int64 fill level, which threads raise atomically. Sets the job's
    `address` and `size`; after `NO_ROOM`, `size` is still valid.
    """
    path = pointer(thread.scratch, np.uint8)
    copy(path, pointer(job.folder, np.uint8), job.folder_size)
    copy(path + job.folder_size, pointer(job.name, np.uint8), job.name_size)
    path[job.folder_size + job.name_size] = 0
    descriptor = open_for_reading(thread.scratch)
    if descriptor < 0:
        return FAILED

    size = job.size
    is_size_known = size >= 0
    if not is_size_known:
        size = _seek(descriptor, 0, os.SEEK_END)
        # Nothing follows the end of a plain file. Folders, pipes and devices fail this test.
        is_size_known = size >= 0 and _read(descriptor, address(local(np.uint8, 1)), 1) == 0

    status = FAILED
    if is_size_known:
        job.size = size
        start = fetch_add(pointer(job.used, np.int64), size)
        if start + size > job.capacity:
            status = NO_ROOM
        elif _seek(descriptor, job.offset, os.SEEK_SET) == job.offset:
            job.address = job.arena + start
            done = 0
            while done < size:
                count = _read(descriptor, job.address + done, min(size - done, _LONGEST_READ))
                if count <= 0:
                    break
                done += count
            status = 0 if done == size else FAILED
    _close(descriptor)
    return status
