"""Reading any parts of an open file from kernels, without the GIL."""

import os

from dalilite._jit.compiler import inlined, kernel
from dalilite._jit.files import _LONGEST_READ, _close, _read, _seek
from dalilite._jit.files import open_for_reading as open_for_reading
from dalilite._jit.parameter_types import Address

close = _close


@inlined
def size_of(descriptor: int) -> int:
    """A file's length in bytes; negative if it has none."""
    return _seek(descriptor, 0, os.SEEK_END)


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
