"""Finding out what an audio file holds, and whether one of our decoders takes it."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import JobRecord, Thread, pool_kernel

from ..bits import big
from .flac_header import read_flac_header
from .flac_search import UNCHECKED, is_regular
from .reader import bytes_at, close_reader, new_reader, open_reader
from .record import FIELDS, FLAC, OTHER
from .streams import ID3_HEADER_BYTES
from .wav_header import RIFF_HEADER_BYTES, is_wav, read_wav_header

_ID3 = int.from_bytes(b"ID3")
_AHEAD = 1024


@pool_kernel(*FIELDS)
def read_header(recording: JobRecord, thread: Thread, variant: None) -> int:
    """Fill in a record from its file. One on disk takes `reader.BUFFER_BYTES` of scratch."""
    reader = new_reader()
    open_reader(reader, recording, thread.scratch)
    if recording.is_on_disk:
        recording.size = reader.size
    if reader.size >= RIFF_HEADER_BYTES:
        start = bytes_at(reader, 0, RIFF_HEADER_BYTES, _AHEAD)
        if is_wav(start):
            recording.kind = read_wav_header(reader, recording)
        else:
            tag_bytes = 0
            if big(start, 3) == _ID3:  # Its size has seven bits in each byte.
                body = (start[6] << 21) | (start[7] << 14) | (start[8] << 7) | start[9]
                tag_bytes = ID3_HEADER_BYTES + body
            recording.kind = read_flac_header(reader, recording, tag_bytes)
    if recording.kind == FLAC and recording.scrutiny != UNCHECKED:
        recording.is_irregular = not is_regular(reader, recording)
    if not close_reader(reader):
        recording.kind = OTHER
    return 0


def header_of(start: bytes | memoryview, size: int | None = None) -> Array:
    """Run `read_header` here, on a file or on the `start` of one of `size` bytes."""
    content = np.frombuffer(start, np.uint8)
    size = len(content) if size is None else size
    jobs = read_header.jobs(1, source=address_of(content), held=len(content), size=size)
    call = KernelCall(read_header, jobs, holds=(content,))
    KernelWork(call, cost=np.ones(1), nanoseconds=200).run_here()
    return jobs
