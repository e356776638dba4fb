"""Decoding an inspected audio file in a row program: all of it, or only the slice that is used."""

import functools

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Cells, Slot

from ...audio.planned import PlannedAudio
from ...audio.resample import Resampling, convert_full_scale
from ...tensor.scaled import Scaled
from .. import whole
from ..files import path_in
from . import flac, pcm, sndfile
from .emit import Output
from .inspection import Wanted
from .record import DECLINED, FLAC, OTHER, PCM, RECORDING

_FLOAT = np.dtype(np.float32)
_FRAMES_IN_A_PART = 1 << 18
_DECODERS = (PCM, pcm.decode, 0.3), (FLAC, flac.decode, 3.0)
"""Each kind of file, its kernel, and roughly its nanoseconds for a value."""

_LIBSNDFILE_NANOSECONDS = 10


class _Stored(PlannedAudio):
    """A clip at the file's own rate. If it `needs_floats`, `write` must be given float32."""

    def __init__(self, row: RowBuilder, file: Slot, recording: Cells, downmix: bool) -> None:
        extents = (None,) if downmix else (None, None)
        super().__init__(row, _FLOAT, extents, "", recording.field("shape")[: len(extents)])
        self.first = recording.field("first")
        self._file = file
        self._recording = recording
        self._downmix = downmix

    def write(self, row: RowBuilder, output: Slot) -> None:
        recording, kind = self._recording, self._recording.field("kind")
        row.add(stop := row.copy_of(self.first), output.shape[0])
        values = row.size(output)
        # A row that neither kernel takes stays `DECLINED`. Before a kernel, the status is set to 0,
        # since a kernel that runs in parts only raises it.
        status = row.variable(DECLINED, np.int64)
        for own_kind, kernel, nanoseconds in _DECODERS:
            with row.when(kind, own_kind), row.on_demand():
                frames = {"target_first": self.first, "start": self.first, "stop": stop}
                row.assign(status, row.constant(0))
                row.run(
                    row.job(kernel, downmix=self._downmix, **frames),
                    Output(output.dtype),
                    reads={"recording": recording},
                    writes={"target": output},
                    scratch=recording.field("scratch") if own_kind == FLAC else pcm.SCRATCH_BYTES,
                    nanoseconds=nanoseconds,
                    per=values,
                    grain=_FRAMES_IN_A_PART,
                    status=status,
                )
        with row.when(kind, OTHER):
            row.add_cost(values, _LIBSNDFILE_NANOSECONDS)
        with row.when(status, DECLINED):
            read = functools.partial(_read_with_libsndfile, self._downmix)
            row.python(read, [self._file, recording.field("is_on_disk"), self.first], [output])


def _read_with_libsndfile(
    downmix: bool, file: Array, is_on_disk: Array, first: Array, output: Array
) -> None:
    source = path_in(file) if is_on_disk else file
    values, _ = sndfile.read(
        source, sndfile.Piece(int(first), len(output)), output.dtype, 0, downmix
    )
    if (values.size, values.dtype) != (output.size, output.dtype):
        raise whole.cut_off("its sound is not what its header describes")
    output[...] = values.reshape(output.shape)


class Clip(PlannedAudio):
    """A clip as the decoder's options ask for it."""

    def __init__(self, row: RowBuilder, file: Slot, recording: Cells, wanted: Wanted) -> None:
        self._recording = recording
        self._stored = stored = _Stored(row, file, recording, wanted.downmix)
        self._resampling = None
        if wanted.sample_rate > 0:
            self._resampling = Resampling.of(row, stored, wanted.lobes)
            with row.when(recording.field("is_resampled")), row.on_demand():
                rates = recording.field("own_rate"), recording.field("new_rate")
                self._resampling.measure(row, stored, *rates)
        shape = stored.shape if self._resampling is None else self._resampling.shape
        super().__init__(row, wanted.dtype, stored.extents, "", shape)

    def write(self, row: RowBuilder, output: Slot) -> None:
        if output.dtype != _FLOAT:
            needs_floats = self._recording.field("needs_floats")
            with row.when(needs_floats, 0):
                self._write_at_own_rate(row, output)
            with row.when(needs_floats, 1), row.on_demand():
                self.write(row, floats := row.like(output, _FLOAT))
                convert_full_scale(row, output, floats)
        elif self._resampling is None:
            self._write_at_own_rate(row, output)
        else:
            is_resampled = self._recording.field("is_resampled")
            with row.when(is_resampled, 0):
                self._write_at_own_rate(row, output)
            with row.when(is_resampled, 1), row.on_demand():
                self._resampling.write(row, output, self.first, self._stored)

    def _write_at_own_rate(self, row: RowBuilder, output: Slot) -> None:
        self._stored.starting_at(row, self.first).write(row, output)


def decode(
    row: RowBuilder, files: Slot, records: Slot, wanted: Wanted, *, is_partial: bool = False
) -> tuple[Slot | Scaled | Clip, Slot]:
    """The clip and its rate, from what `Recordings.as_inputs` gave.

    Args:
        wanted: Of its `sample_rate`, it only matters whether that is positive.
        is_partial: Whether to leave the clip planned, since only slices of it are used.
    """
    recording = row.cells(dtype=RECORDING)
    row.copy_sample(row.from_cells(recording.as_bytes(), [RECORDING.itemsize]), records)
    rate = row.from_cells(recording.field("new_rate"), ())
    # If all rows are plain PCM of one type, `files` is no bytes, but already the clips' values.
    if files.dtype == wanted.dtype:
        return files, rate
    if files.dtype == np.int16:
        return Scaled(row, files, 2.0**-15), rate
    clip = Clip(row, files, recording, wanted)
    return clip if is_partial else row.computed(clip), rate
