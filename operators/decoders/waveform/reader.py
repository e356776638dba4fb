"""Reading a file's bytes in kernels, whether they are in memory or still on disk.

A reader has a window on its file. In memory, that is the whole file. On disk, it is a buffer that
is filled again whenever bytes outside it are asked for.
"""

import numpy as np

from dalilite._jit import Address, BytePtr, Pointer, Record, fragment, inlined, kernel
from dalilite._jit.descriptors import close, open_for_reading, read_at, size_of
from dalilite._jit.machine import clear, local, pointer, record_at

BUFFER_BYTES = 1 << 18
_USUALLY_AHEAD = 2048

_READER = np.dtype(
    [
        ("descriptor", "i8"),  # Negative for a file in memory.
        ("size", "i8"),  # The bytes that may be asked for, from the file's start.
        ("capacity", "i8"),  # The most that may be asked for at once.
        ("ahead", "i8"),  # How many more are read along with those that are asked for.
        ("window", "i8"),
        ("window_start", "i8"),
        ("window_stop", "i8"),
        ("has_failed", "i8"),
    ]
)
_reader_at = record_at(_READER)


@fragment
def new_reader() -> Pointer:
    """A reader on the calling kernel's stack, for `open_reader`."""
    return _reader_at(local(np.uint8, _READER.itemsize))


@kernel
def open_reader(reader: Record, recording: Record, scratch: Address) -> Address:
    """Open a recording's file. One on disk takes `BUFFER_BYTES` of scratch. Returns the rest."""
    reader.window_start = reader.has_failed = 0
    reader.ahead = _USUALLY_AHEAD
    if not recording.is_on_disk:
        reader.descriptor = -1
        reader.window = recording.source
        reader.size = reader.capacity = reader.window_stop = recording.held
        return scratch
    reader.descriptor = open_for_reading(recording.source)
    reader.window = scratch
    reader.window_stop = 0
    reader.capacity = BUFFER_BYTES
    reader.size = max(size_of(reader.descriptor), 0) if reader.descriptor >= 0 else 0
    return scratch + BUFFER_BYTES


@inlined
def close_reader(reader: Record) -> bool:
    """Returns whether all bytes that were asked for could be read."""
    if reader.descriptor >= 0:
        close(reader.descriptor)
    return not reader.has_failed


@kernel
def bytes_at(reader: Record, offset: int, count: int) -> BytePtr:
    """Some of the file's bytes, valid until the next call; zeros if the disk fails to give them.

    They must lie within the reader's `size`, and `count` must not exceed its `capacity`. Give
    constants as `np.int64`, or Numba compiles this again for each.
    """
    window = pointer(reader.window, np.uint8)
    if offset < reader.window_start or offset + count > reader.window_stop:
        size = min(count + reader.ahead, reader.size - offset, reader.capacity)
        reader.window_start = offset
        reader.window_stop = offset + size
        if not read_at(reader.descriptor, offset, reader.window, size):
            clear(window, size)
            reader.has_failed = True
    return window + (offset - reader.window_start)
