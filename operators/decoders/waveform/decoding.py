"""A batch of audio on its way from files to waveforms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, PythonWork, SetUp, equal_chunks, in_sequence
from dalilite._engine.stages.arguments import Option, output_dtype, reals
from dalilite._engine.stages.context import OpContext

from ...audio.resample import lobes_for, resample, rescaled
from ...tensor.scaled import Scaled
from .. import whole
from ..files import require_files
from . import flac, sndfile, wav
from .emit import Output
from .header import FLAC, OTHER, WAV, read_header

_FLOAT = np.dtype(np.float32)
_FLAC_PART, _WAV_PART = 1 << 19, 1 << 18
"""Longer files, in bytes and in frames, are cut into parts, so that even one uses every thread."""


class Wanted(NamedTuple):
    """The options that say what audio is decoded to."""

    dtype: np.dtype[Any]
    downmix: bool
    sample_rate: Option
    lobes: int

    @classmethod
    def checked(
        cls, dtype: DALIDataType, downmix: bool, sample_rate: Option, quality: float
    ) -> "Wanted":
        """From an operator's options."""
        if (target := output_dtype(dtype, _FLOAT)) not in (_FLOAT, np.int16, np.int32):
            raise TypeError(f"expected dtype to be FLOAT, INT16 or INT32, got {target}")
        return cls(target, downmix, sample_rate, lobes_for(quality))


class Segments(NamedTuple):
    """The part of each file to decode. Of one with an offset, only the start is in memory."""

    parts: Sequence[sndfile.Segment]
    sizes: Array
    path: Callable[[int], Any]


class _Clips:
    """Each row's waveform, as (time, channels), wherever and in whichever type it is so far."""

    def __init__(self, rates: Array) -> None:
        self.rates, count = rates.astype(np.float64), len(rates)
        self.addresses, self.shapes = np.zeros(count, np.int64), np.zeros((count, 2), np.int64)
        self.is_float, self.is_done = np.zeros((2, count), np.bool_)
        self.owners: list[object] = []

    def put(self, rows: Array, batch: Batch) -> None:
        self.addresses[rows], self.shapes[rows] = batch.addresses, batch.shapes
        self.is_float[rows], self.is_done[rows] = batch.dtype == _FLOAT, True
        self.owners.append(batch.owner)

    def get(self, rows: Array | slice, dtype: np.dtype[Any]) -> Batch:
        return Batch(self.shapes[rows], dtype, "", self.addresses[rows], self.owners[:])


def decode(
    context: OpContext, content: Batch, wanted: Wanted, segments: Segments | None = None
) -> SetUp[tuple[Batch | Scaled, Batch]]:
    """Decode, mix down, resample and convert. Returns the waveforms and their rates."""
    headers, lengths = yield from _inspect(context, content, segments)
    asked = reals(context, "sample_rate", wanted.sample_rate, 1)[:, 0].astype(np.float64)
    processed = (asked > 0) & (asked != headers["rate"]) | wanted.downmix & (
        headers["channels"] > 1
    )
    is_pcm16 = (headers["kind"] == WAV) & (headers["bits"] == 16) & ~processed
    if wanted.dtype != np.int32 and np.count_nonzero(is_pcm16) == len(context):
        shapes = np.array([lengths] if wanted.downmix else [lengths, headers["channels"]]).T
        values = Batch(shapes, np.int16, "", content.addresses + headers["start"], content)
        audio = Scaled(context, values, 2.0**-15) if wanted.dtype == _FLOAT else values
        return audio, Batch.of(headers["rate"].astype(np.float32))

    clips, as_float = _Clips(headers["rate"]), processed | (wanted.dtype == _FLOAT)
    for chosen, dtype in (as_float, _FLOAT), (~as_float, wanted.dtype):
        for kind, run in (WAV, _decode_wav), (FLAC, _decode_flac):
            if len(rows := np.flatnonzero(chosen & (headers["kind"] == kind))):
                channels = np.ones_like(rows) if wanted.downmix else headers["channels"][rows]
                output = context.allocate(np.array([lengths[rows], channels]).T, dtype)
                clips.put(rows, output)
                clips.is_done[rows] = yield from run(content, headers[rows], output, wanted.downmix)

    def read(row: int) -> tuple[Array, int]:
        part = segments.parts[row] if segments else sndfile.Segment()
        file = segments.path(row) if segments and part.offset else content[row]
        return sndfile.read(file, part, wanted.dtype, max(asked[row], 0), wanted.downmix)

    if not clips.is_done.all():
        jobs = PythonWork(read, content.sizes, np.flatnonzero(~clips.is_done))
        yield jobs
        context.reject(jobs.errors)
        for row, (decoded, clips.rates[row]) in jobs.results.items():
            clips.put(np.array([row]), Batch.of(decoded[None]))
    return (yield from _finish(context, clips, np.where(asked > 0, asked, clips.rates), wanted))


def _inspect(
    context: OpContext, content: Batch, segments: Segments | None
) -> SetUp[tuple[Array, Array]]:
    """Each file's header, whose `kind` says who decodes it, and for ours the frames wanted."""
    require_files(content)
    sizes = segments.sizes if segments else content.sizes
    headers = read_header.jobs(
        len(context), source=content.addresses, held=content.sizes, size=sizes
    )
    call = KernelCall(read_header, headers, holds=(content,))
    yield KernelWork(
        call, cost=in_sequence(len(context)), nanoseconds=200 * len(context), ahead=True
    )
    kinds, lengths = headers["kind"], headers["frames"].copy()
    for row, part in enumerate(segments.parts if segments else ()):
        if part.offset:
            kinds[row] = OTHER
        elif kinds[row] != OTHER:
            lengths[row] = part.frames(int(lengths[row]), int(headers["rate"][row]))[1]
    # All other files are judged when they are surveyed, which takes nothing on a header's word.
    is_ours = kinds != OTHER
    values = lengths * headers["channels"] * is_ours
    claims = whole.Claim(values=values, sample_rate=headers["rate"] * is_ours)
    context.reject(whole.refusals(claims, sizes))
    kinds[values > whole.credible_audio_values(sizes)] = OTHER
    return headers, lengths


def _finish(
    context: OpContext, clips: _Clips, rates: Array, wanted: Wanted
) -> SetUp[tuple[Batch, Batch]]:
    if len(rows := np.flatnonzero(rates != clips.rates)):
        part, change = clips.get(rows, _FLOAT), (clips.rates[rows], rates[rows])
        context.take(rows).reject(whole.resampling_refusals(part.sizes, *change))
        clips.put(rows, (yield from resample(context.take(rows), part, change, wanted.lobes)))
    if wanted.dtype != _FLOAT and len(rows := np.flatnonzero(clips.is_float)):
        part = clips.get(rows, _FLOAT)
        clips.put(rows, (yield from rescaled(context.take(rows), part, wanted.dtype)))
    audio = clips.get(slice(None), wanted.dtype)
    audio = audio.reshaped(audio.shapes[:, :1]) if wanted.downmix else audio
    return audio, Batch.of(rates.astype(np.float32))


def _decode_wav(content: Batch, headers: Array, output: Batch, downmix: bool) -> SetUp[Array]:
    rows, firsts, counts = equal_chunks(output.shapes[:, 0], _WAV_PART)
    channels, bits = headers["channels"][rows], headers["bits"][rows]
    jobs = wav.decode.jobs(
        len(rows),
        source=(headers["source"] + headers["start"])[rows] + firsts * channels * bits // 8,
        target=output.addresses[rows] + firsts * output.shapes[rows, 1] * output.dtype.itemsize,
        frames=counts,
        channels=channels,
        bits=bits,
        downmix=downmix,
    )
    call = KernelCall(wav.decode, jobs, Output(output.dtype), wav.SCRATCH_BYTES, (content, output))
    yield KernelWork(call, cost=headers["size"][rows], nanoseconds=0.2 * output.total)
    return np.ones(len(output), np.bool_)


def _decode_flac(content: Batch, headers: Array, output: Batch, downmix: bool) -> SetUp[Array]:
    """Returns which files were decoded in full."""
    sizes, limits = headers["end"] - headers["start"], output.shapes[:, 0]
    # The last part takes the remainder, so that a frame starts in it. Where only the beginning of
    # a file is wanted, the one part stops there.
    parts = np.where(limits == headers["frames"], np.maximum(sizes // _FLAC_PART, 1), 1)
    rows, numbers, _ = equal_chunks(parts, 1)
    is_last = numbers == parts[rows] - 1
    begins = headers["start"][rows] + numbers * _FLAC_PART
    jobs = flac.decode.jobs(
        len(rows),
        header=row_addresses(headers)[rows],
        target=output.addresses[rows],
        limit=limits[rows],
        downmix=downmix,
        begin=begins,
        end=np.where(is_last, headers["end"][rows], begins + _FLAC_PART),
    )
    scratch = flac.scratch_bytes(headers["block"].max())
    call = KernelCall(flac.decode, jobs, Output(output.dtype), scratch, (content, headers, output))
    table = KernelWork(call, cost=sizes[rows], nanoseconds=3 * output.total)
    yield table
    follows = (jobs["end"][:-1] == jobs["begin"][1:]) & (jobs["stop"][:-1] == jobs["first"][1:])
    # Frames beyond the stated length may mean that the length is wrong.
    ends = (jobs["stop"] >= limits[rows]) & (
        (jobs["end"] == headers["end"][rows]) | (limits < headers["frames"])[rows]
    )
    good = (table.status == 0) & np.where(is_last, ends, np.append(follows, False))
    return np.bincount(rows[~good], minlength=len(output)) == 0
