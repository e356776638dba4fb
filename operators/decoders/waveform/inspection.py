"""Looking at a batch of audio files, so that a row program knows each clip's shape.

What our decoders do not take is decoded here by libsndfile, and goes on as PCM in memory. Only a
file on disk that libsndfile can seek in exactly is left for the row program to ask a part of.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.arguments import Option, output_dtype, reals
from dalilite._engine.stages.context import OpContext

from ...audio.resample import lobes_for
from .. import whole
from ..files import path_in
from . import sndfile
from .header import read_headers
from .record import OTHER, PCM, RECORDING

_FLOAT = np.dtype(np.float32)


class Wanted(NamedTuple):
    """The options that say what audio is decoded to."""

    dtype: np.dtype[Any]
    downmix: bool
    sample_rate: Option
    lobes: int

    @classmethod
    def checked(
        cls, dtype: DALIDataType, downmix: bool, sample_rate: Option, quality: float
    ) -> Self:
        """From an operator's options."""
        if (target := output_dtype(dtype, _FLOAT)) not in (_FLOAT, np.int16, np.int32):
            raise TypeError(f"expected dtype to be FLOAT, INT16 or INT32, got {target}")
        return cls(target, downmix, sample_rate, lobes_for(quality))


class Recordings:
    """A `record.RECORDING` for each row, and the memory that those point into."""

    def __init__(self, records: Array, owners: Sequence[object] = ()) -> None:
        self.records = records
        self._owners = list(owners)

    @classmethod
    def blank(cls, count: int) -> Self:
        """For the rows to be `put`."""
        return cls(np.zeros(count, RECORDING))

    def put(self, rows: Array, others: Self) -> None:
        """Replace some rows."""
        self.records[rows] = others.records
        self._owners += others._owners

    def put_decoded(self, rows: Array, clips: Batch, rates: Array | float) -> None:
        """Replace some rows by decoded clips, of shape (time,) or (time, channels)."""
        records = np.zeros(len(rows), RECORDING)
        records["source"] = clips.addresses
        records["held"] = records["size"] = clips.sizes * clips.dtype.itemsize
        records["kind"] = PCM
        records["frames"] = records["shape"][:, 0] = clips.shapes[:, 0]
        records["channels"] = records["shape"][:, 1] = clips.shapes[:, 1:].prod(axis=1)
        records["bits"] = 8 * clips.dtype.itemsize
        records["is_float"] = clips.dtype == _FLOAT
        records["own_rate"] = records["new_rate"] = rates
        self.records[rows] = records
        self._owners.append(clips.owner)

    def as_inputs(self, wanted: Wanted) -> tuple[Batch, Batch]:
        """What `clip.decode` takes: the files or the clips in them, and the records as int64."""
        records = self.records
        is_mixed = records["channels"] > records["shape"][:, 1]
        records["is_resampled"] = records["new_rate"] != records["own_rate"]
        is_changed = is_mixed | records["is_resampled"]
        records["needs_floats"] = is_changed | records["is_float"]
        words = Batch.of(records.view(np.int64).reshape(len(records), records.itemsize // 8))

        needs_work = is_changed | records["is_on_disk"] | (records["kind"] != PCM)
        stored = None if np.count_nonzero(needs_work) else self._common_type()
        if stored is not None and (stored == wanted.dtype or (stored, wanted.dtype) == _SCALABLE):
            shapes = records["shape"][:, : 1 if wanted.downmix else 2].copy()
            skipped_bytes = records["first"] * records["channels"] * stored.itemsize
            addresses = records["source"] + records["start"] + skipped_bytes
            return Batch(shapes, stored, "", addresses, self._owners), words
        sizes = records["held"][:, None].copy()
        return Batch(sizes, np.uint8, "", records["source"].copy(), self._owners), words

    def _common_type(self) -> np.dtype[Any] | None:
        """The type of all rows' PCM, if they have one that is an output's."""
        found = set(
            zip(self.records["bits"].tolist(), self.records["is_float"].tolist(), strict=True)
        )
        return _STORED_TYPES.get(found.pop()) if len(found) == 1 else None


_SCALABLE = np.dtype(np.int16), _FLOAT
"""The stored type and the wanted one for which a clip goes on unconverted, as a `Scaled`."""
_STORED_TYPES: dict[tuple[int, bool], np.dtype[Any]] = {
    (16, False): np.dtype(np.int16),
    (32, False): np.dtype(np.int32),
    (32, True): _FLOAT,
}
"""By their bits, and whether they are floats."""


def inspect(
    context: OpContext,
    files: Batch,
    wanted: Wanted,
    *,
    is_on_disk: Array | bool = False,
    is_partial: bool = False,
    segments: Sequence[sndfile.Segment] | None = None,
) -> SetUp[Recordings]:
    """Describe each file, or reject it.

    Args:
        files: Each one's bytes, or where it `is_on_disk`, its path as `files.path_in` reads it.
        is_partial: Whether only parts may be wanted, so that whole files must not be searched.
        segments: The part of each file that is its clip, if not all.
    """
    records = yield from read_headers(files, is_on_disk, is_partial)
    recordings = Recordings(records, [files.owner])
    if wanted.downmix:
        records["shape"][:, 1] = 1
    if segments is not None:
        _choose_segments(context, records, segments)
    asked = reals(context, "sample_rate", wanted.sample_rate, 1)[:, 0]
    if np.count_nonzero(records["is_doubtful"]) and len(others := _judge(context, records)):
        yield from _ask_libsndfile(context, recordings, others, files, wanted, asked, segments)
    records["new_rate"] = np.where(asked > 0, asked, records["own_rate"])
    if len(rows := (records["new_rate"] != records["own_rate"]).nonzero()[0]):
        resampled = records[rows]
        rates = (resampled[name].astype(np.float64) for name in ("own_rate", "new_rate"))
        values = resampled["shape"].prod(axis=1)
        context.take(rows).reject(whole.resampling_refusals(values, *rates))
    return recordings


def _choose_segments(
    context: OpContext, records: Array, segments: Sequence[sndfile.Segment]
) -> None:
    """Narrow each clip to its segment, in the files that our own decoders take."""
    records["kind"][records["is_irregular"] != 0] = OTHER  # Their lengths cannot be relied on.
    firsts, lengths = records["first"], records["shape"][:, 0]
    totals, rates = lengths.tolist(), records["rate"].tolist()
    errors = {}
    for row in np.flatnonzero(records["kind"] != OTHER).tolist():
        try:
            firsts[row], lengths[row] = segments[row].frames(totals[row], rates[row])
        except ValueError as error:
            errors[row] = error
    context.reject(errors)


def _judge(context: OpContext, records: Array) -> Array:
    """Reject the clips that cannot be what their headers claim. Returns the rows for libsndfile."""
    # All other files are judged when they are surveyed, which takes nothing on a header's word.
    is_ours = records["kind"] != OTHER
    values = records["shape"][:, 0] * records["channels"] * is_ours
    claims = whole.Claim(values=values, sample_rate=records["rate"] * is_ours)
    context.reject(whole.refusals(claims, records["size"]))
    is_incredible = values > whole.credible_audio_values(records["size"])
    records["kind"][is_incredible | (records["is_irregular"] != 0)] = OTHER
    return np.flatnonzero(records["kind"] == OTHER)


def _ask_libsndfile(
    context: OpContext,
    recordings: Recordings,
    rows: Array,
    files: Batch,
    wanted: Wanted,
    asked_rates: Array,
    segments: Sequence[sndfile.Segment] | None,
) -> SetUp[None]:
    """Complete the records in `rows`: by measuring a file on disk if possible, or by decoding."""
    records = recordings.records

    def ask(row: int) -> tuple[Array, int] | sndfile.Measures:
        is_on_disk = records["is_on_disk"][row]
        source = path_in(files[row]) if is_on_disk else files[row]
        segment = sndfile.Segment() if segments is None else segments[row]
        if is_on_disk and segments is None and (measures := sndfile.measure(source)):
            return measures
        rate = max(float(asked_rates[row]), 0)
        return sndfile.read(source, segment, wanted.dtype, rate, wanted.downmix)

    jobs = PythonWork(ask, records["size"], rows)
    yield jobs
    context.reject(jobs.errors)
    for row, answer in jobs.results.items():
        if isinstance(answer, sndfile.Measures):
            record = records[row]
            record["channels"] = answer.channels
            record["shape"] = answer.frames, 1 if wanted.downmix else answer.channels
            record["own_rate"] = answer.rate
            record["is_float"] = not answer.is_integer
        else:
            clip, rate = answer
            recordings.put_decoded(np.array([row]), Batch.of(clip[None]), rate)
