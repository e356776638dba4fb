"""Each sample's seconds of audio, for ``bucket_by="duration"``, from the files' headers."""

from collections.abc import Callable, Sequence

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.task import Task
from dalilite._engine.stages.faults import is_bad_data

from ...decoders.files import path_in
from .threads import map_in_threads

Measure = Callable[[Array], Array]
"""From some samples' indices to their seconds; NaN for a file that is no audio."""

DURATION = "duration"
_PROBES = 16
_AT_ONCE = 256
_THREADS = 8
"""Opening files mostly waits for the disk."""


def seconds_of(files: Batch, *, is_on_disk: bool) -> Array:
    """The duration of each file, given its bytes or its path; NaN if it is no audio."""
    # Every reader of files imports this module, and few need the audio decoders.
    from ...decoders.waveform.header import read_headers
    from ...decoders.waveform.record import OTHER

    task = Task(read_headers(files, is_on_disk, is_partial=True), None)
    task.advance()
    records = task.result()
    seconds = records["frames"] / np.maximum(records["rate"], 1)
    for row in np.flatnonzero((records["kind"] == OTHER) | (records["is_irregular"] != 0)).tolist():
        seconds[row] = _by_libsndfile(path_in(files[row]) if is_on_disk else files[row])
    return seconds


def _by_libsndfile(source: str | Array) -> float:
    from ...decoders.waveform import sndfile

    try:
        return sndfile.stated_seconds(source)
    except (OSError, ValueError) as error:
        if not is_bad_data(error):
            raise
        return np.nan


def durations(measures: Sequence[Measure], count: int, threads: int = _THREADS) -> Array:
    """The seconds of `count` samples, by the first measure that finds audio in a few of them."""
    probes = np.unique(np.linspace(0, count - 1, _PROBES).astype(np.int64))
    measure = next((one for one in measures if not np.isnan(one(probes)).all()), None)
    if measure is None:
        raise ValueError(
            f"bucket_by={DURATION!r} needs audio files, and found none; give it a number for each "
            "sample"
        )
    parts = np.split(np.arange(count), range(_AT_ONCE, count, _AT_ONCE))
    return np.concatenate(list(map_in_threads(measure, parts, threads)))


def require_local(is_remote: bool) -> None:
    """Raise for files whose headers would take a request each, on every rank."""
    if is_remote:
        raise ValueError(
            f"bucket_by={DURATION!r} would have to request every remote file; give it a number for "
            "each sample, or read a table that has a column of durations"
        )
