"""Fuzz WAV, FLAC and their slices: ``python -m tests.decoders.fuzz_audio SEED COUNT``."""

import functools
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from dalilite import fn, pipeline_def
from dalilite.operators.decoders.waveform import sndfile, survey
from dalilite.operators.decoders.waveform.header import header_of
from dalilite.operators.decoders.waveform.wav_header import read_wav_header
from tests.helpers.fuzzing import attempt, fuzz, mutate
from tests.helpers.guards import guarded
from tests.helpers.sounds import flac_file, flac_frames, soundfile_values, tone, write
from tests.helpers.support import as_bytes


def files(generator):
    tagged = bytes(write(tone(70, 2)))
    tagged = tagged[:36] + b"LIST\x0e\0\0\0INFOISFT\2\0\0\0x\0" + tagged[36:] + b"JUNK\2\0\0\0ab"
    whole = [
        *(write(tone(90, 2), "WAV", subtype) for subtype in ("PCM_U8", "PCM_24", "FLOAT")),
        write(tone(50, 3), "WAVEX"),
        as_bytes(tagged),
        write(tone(5000), "FLAC"),
        write(tone(700, 2), "FLAC", "PCM_24"),
        # These reach only the survey's parsers and the library, which must not crash or hang.
        *(write(tone(600), kind) for kind in ("MP3", "OGG", "AIFF", "CAF", "NIST", "W64", "VOC")),
    ]
    while True:
        yield from (mutate(content, 90, generator) for content in whole)
        # Damage that its checksum vouches for reaches the depths of the decoder.
        for channels, depth in (1, 16), (2, 8), (2, 24):
            values = (tone(100, channels).astype(float) * 2 ** (depth - 3)).astype(np.int64)
            header, frames = flac_frames(values, depth, [48, 48, 4], generator)
            index = generator.integers(3)
            frames[index] = bytes(mutate(frames[index], 30, generator))
            yield flac_file(header, frames)


@functools.cache
def _slicer(dtype):
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "clip")

    @pipeline_def(batch_size=1, num_threads=1, exec_async=False)
    def pipeline():
        audio, _ = fn.decoders.audio(fn.readers.file(files=[path])[0], dtype=dtype)
        start = audio.shape()[0] // 3
        return audio[start : start + 40]

    return folder, path, pipeline()


def middle_from_disk(content, dtype):
    _, path, pipe = _slicer(dtype)
    path.write_bytes(content)
    survey._known_streams.cache_clear()  # The clock may be coarse.
    return pipe.run()[0].at(0)


def check(content, generator):
    """Decode one file, and return what became of it."""
    dtype = np.dtype(generator.choice(["float32", "int16", "int32"]))
    with mock.patch.object(sndfile, "read", wraps=sndfile.read) as fallback:
        decoded = attempt(fn.decoders.audio, guarded(content), dtype=dtype)
    piece = attempt(middle_from_disk, content, dtype)
    if isinstance(decoded, Exception):
        return "refused"
    start = len(decoded[0]) // 3
    np.testing.assert_array_equal(piece, decoded[0][start : start + 40], strict=True)
    if fallback.called:
        return "decoded by the library"
    data = bytearray(content)
    if header_of(read_wav_header, bytes(content))["is_float"][
        0
    ]:  # soundfile does not scale floats to integers.
        dtype = np.dtype("float32")
        decoded = fn.decoders.audio(guarded(content))
    # Where the length was left out, soundfile needs to be told.
    if data[:4] == b"fLaC" and not int.from_bytes(data[21:26]) % 2**36:
        data[22:26] = len(decoded[0]).to_bytes(4)
    if data[:4] == b"RIFF":
        data = data.replace(
            b"data\0\0\0\0", b"data\xff\xff\xff\xff" if len(decoded[0]) else b"data\0\0\0\0"
        )
    np.testing.assert_array_equal(decoded[0], soundfile_values(data, dtype.name), strict=True)
    return "decoded by us"


if __name__ == "__main__":
    print(fuzz(files, check, *map(int, sys.argv[1:])))
