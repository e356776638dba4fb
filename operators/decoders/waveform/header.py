"""Finding out what audio files hold, and whether one of our decoders takes them."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._jit import PoolKernel

from ..files import path_in
from .flac_header import read_flac_header
from .flac_search import FULLY_CHECKED, SPOT_CHECKED
from .reader import BUFFER_BYTES
from .record import OTHER, RECORDING
from .wav_header import read_wav_header

_NANOSECONDS_PER_FILE = 200
_NANOSECONDS_PER_OPENING = 20_000
_NANOSECONDS_PER_SEARCHED_BYTE = 0.03


def read_headers(files: Batch, is_on_disk: Array | bool, is_partial: bool) -> SetUp[Array]:
    """A `RECORDING` for each file. The arguments are those of `inspection.inspect`."""
    records = np.zeros(len(files), RECORDING)
    if not len(files):
        return records
    records["source"] = files.addresses
    records["held"] = records["size"] = files.sizes
    records["is_on_disk"] = is_on_disk
    records["scrutiny"] = np.where(is_on_disk | is_partial, SPOT_CHECKED, FULLY_CHECKED)
    opened = int(np.count_nonzero(records["is_on_disk"]))
    scratch = BUFFER_BYTES if opened else 0

    # Most datasets have one format. If its parser comes first, the other is not even compiled.
    if records["is_on_disk"][0]:
        seems_flac = path_in(files[0]).lower().endswith(".flac")
    else:
        seems_flac = files[0][:4].tobytes() == b"fLaC"
    parsers = [read_flac_header, read_wav_header]
    rows: Array | None = None
    for parser in parsers if seems_flac else reversed(parsers):
        nanoseconds = _NANOSECONDS_PER_FILE * len(files) + _NANOSECONDS_PER_OPENING * opened
        if parser is read_flac_header and not is_partial:
            nanoseconds += int(_NANOSECONDS_PER_SEARCHED_BYTE * files.total)
        call = KernelCall(parser, records, scratch=scratch, holds=(files,))
        yield KernelWork(call, cost=files.sizes, nanoseconds=nanoseconds, rows=rows, ahead=True)
        if not len(rows := (records["kind"] == OTHER).nonzero()[0]):
            break
    return records


def header_of(parser: PoolKernel, start: bytes | memoryview, size: int | None = None) -> Array:
    """Run one format's parser here, on a file or on the `start` of one of `size` bytes."""
    content = np.frombuffer(start, np.uint8)
    size = len(content) if size is None else size
    jobs = parser.jobs(1, source=address_of(content), held=len(content), size=size)
    call = KernelCall(parser, jobs, holds=(content,))
    KernelWork(call, cost=np.ones(1), nanoseconds=_NANOSECONDS_PER_FILE).run_here()
    return jobs
