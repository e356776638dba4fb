"""Opening files and reading any parts of them from kernels, without the GIL."""

import os

import numpy as np

from dalilite._jit.c_library import C_INT, C_INT64, C_POINTER, IS_WINDOWS, c_function
from dalilite._jit.compiler import inlined, kernel
from dalilite._jit.machine import address, local
from dalilite._jit.parameter_types import Address

_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_BINARY", "O_CLOEXEC", "O_NOINHERIT"))
_LONGEST_READ = 1 << 30
_C_SIZE = C_INT if IS_WINDOWS else C_INT64

_open = c_function("open", "_wopen", C_INT, C_POINTER, C_INT)
_seek = c_function("lseek", "_lseeki64", C_INT64, C_INT, C_INT64, C_INT)
_read = c_function("read", "_read", _C_SIZE, C_INT, C_POINTER, _C_SIZE)
close = c_function("close", "_close", C_INT, C_INT)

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


@inlined
def size_of(descriptor: int) -> int:
    """A file's length in bytes; negative if it has none."""
    return _seek(descriptor, 0, os.SEEK_END)


@inlined
def is_at_end(descriptor: int) -> bool:
    """Whether reading on finds no byte, and no error."""
    return _read(descriptor, address(local(np.uint8, 1)), 1) == 0


@kernel
def read_at(descriptor: int, offset: int, target: Address, size: int) -> bool:
    """Read `size` bytes from `offset` on. Returns whether the file had all of them."""
    if _seek(descriptor, offset, os.SEEK_SET) != offset:
        return False
    done = 0
    while done < size:
        count = _read(descriptor, target + done, min(size - done, _LONGEST_READ))
        if count <= 0:
            return False
        done += count
    return True
