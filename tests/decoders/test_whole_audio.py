"""Every format gives all of its audio, or an error."""

import io
import json
import struct
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import soundfile

from dalilite import fn, pipeline_def, types
from dalilite._engine.batches.memory import Recycler
from dalilite.operators.decoders.formats import AUDIO_FORMATS
from dalilite.operators.decoders.waveform.containers import CONTAINERS
from tests.helpers.guards import guarded
from tests.helpers.sounds import (
    crc,
    flac_file,
    flac_frames,
    soundfile_values,
    tone,
    without_length,
    write,
)
from tests.helpers.support import as_bytes, samples

pytestmark = pytest.mark.usefixtures("guard_pages")

RATE = 8000
WITHOUT_A_LENGTH = {"IRCAM", "PAF", "PVF", "XI"}  # libsndfile leaves XI's at 0.
CODECS = [
    *((kind, None) for kind in AUDIO_FORMATS if kind != "OGG"),
    *(("OGG", "VORBIS"), ("OGG", "OPUS"), ("CAF", "ALAC_16"), ("AU", "ULAW"), ("NIST", "ULAW")),
    *(("WAV", subtype) for subtype in ("GSM610", "G721_32", "IMA_ADPCM", "NMS_ADPCM_16", "FLOAT")),
    *(("AIFF", "GSM610"), ("AIFF", "FLOAT"), ("W64", "MS_ADPCM"), ("PAF", "PCM_24")),
]
SIZED_CODECS = [codec for codec in CODECS if codec[0] not in WITHOUT_A_LENGTH]
ID3V2, ID3V1 = b"ID3\3\0\0\0\0\1\2" + bytes(130), b"TAG" + bytes(125)


def recording(kind, subtype=None, frames=24_000, seed=0):
    return bytes(write(tone(frames, seed=seed), kind, subtype, rate=RATE))


def library_values(content):
    with soundfile.SoundFile(io.BytesIO(content)) as sound:
        if sound.seekable():
            sound.seek(0)
        return sound.read(sound.frames, "float32", always_2d=True)


def decoded(content, **options):
    return fn.decoders.audio(guarded(as_bytes(content)), **options)[0]


def segments(folder, content, spans, **options):
    """What the NeMo reader gives for some offsets and durations."""
    (folder / "a.bin").write_bytes(content)
    entries = (
        {"audio_filepath": str(folder / "a.bin"), "offset": offset, "duration": duration}
        for offset, duration in spans
    )
    (folder / "m.json").write_text("\n".join(map(json.dumps, entries)))
    (outputs,) = pipeline_def(
        lambda: fn.readers.nemo_asr(manifest_filepaths=folder / "m.json", downmix=False, **options),
        batch_size=len(spans),
    )()
    return samples(outputs[0])


def ogg_pages(content):
    return [b"OggS" + page for page in content.split(b"OggS")[1:]]


def mp3_frames(content):
    """The frames of an MPEG-2.5 file at 8 kHz, of which the first is the Xing frame."""
    frames = []
    while content:
        kilobits = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160][content[2] >> 4]
        size = 9 * kilobits + (content[2] >> 1 & 1)
        frames.append(content[:size])
        content = content[size:]
    assert b"Xing" in frames[0]
    return frames


def flac_stream(frames, depth=16, channels=1, seed=0):
    """Values, and a header and frames for them."""
    values = (tone(frames, channels, seed).astype(float) * 2 ** (depth - 1)).astype(np.int64)
    blocks = [64] * (frames // 64) + [frames % 64] * (frames % 64 > 0)
    return values, *flac_frames(values, depth, blocks, np.random.default_rng(seed))


def test_every_format_that_libsndfile_tells_by_content_is_listed_and_surveyed():
    told_by_name, variant_of_wav = {"RAW", "SD2"}, {"WAVEX"}
    assert (
        AUDIO_FORMATS.keys() == soundfile.available_formats().keys() - told_by_name - variant_of_wav
    )
    assert AUDIO_FORMATS.keys() - CONTAINERS.keys() == {"WAV", "RF64", "FLAC", "OGG", "MP3"}


@pytest.mark.parametrize(("kind", "subtype"), CODECS)
def test_a_whole_file_is_soundfiles(kind, subtype):
    content = recording(kind, subtype)
    np.testing.assert_array_equal(decoded(content), library_values(content), strict=True)


@pytest.mark.parametrize("kind", ["AIFF", "AU", "CAF", "MAT4", "MAT5", "NIST", "WAV"])
@pytest.mark.parametrize("endian", ["BIG", "LITTLE"])
def test_both_byte_orders_are_measured(kind, endian):
    content = write(tone(999, 2), kind, "PCM_16", endian=endian)

    np.testing.assert_array_equal(decoded(content), soundfile_values(content))
    with pytest.raises(ValueError, match="cut off"):
        decoded(content[:-1])


@pytest.mark.parametrize(("kind", "subtype"), SIZED_CODECS)
def test_a_cut_file_is_an_error(kind, subtype):
    content = recording(kind, subtype)
    # The last two bytes may be padding, or a marker that holds nothing.
    for size in [*range(0, 200, 7), *np.linspace(200, len(content) - 2, 40).astype(int)]:
        with pytest.raises(ValueError, match=r"cut off|cannot decode"):
            decoded(content[:size])


@pytest.mark.parametrize(("kind", "subtype"), [one for one in SIZED_CODECS if one[0] != "HTK"])
def test_joined_files_are_decoded_one_after_the_other(kind, subtype):
    parts = recording(kind, subtype, 9000), recording(kind, subtype, 4000, seed=1)
    expected = np.concatenate([library_values(part) for part in parts])

    np.testing.assert_array_equal(decoded(b"".join(parts)), expected)
    with pytest.raises(ValueError, match=r"cut off|cannot decode"):
        decoded(b"".join(parts)[:-200])


@pytest.mark.parametrize("kind", ["MP3", "OGG", "FLAC"])
def test_tags_may_stand_around_and_between_joined_files(kind):
    part = recording(kind)
    expected = np.concatenate([library_values(part)] * 2)
    np.testing.assert_array_equal(decoded((ID3V2 + part + ID3V1) * 2), expected)


@pytest.mark.parametrize("kind", ["MP3", "OGG", "FLAC", "WAV"])
@pytest.mark.parametrize("other", [{"rate": 16000}, {"channels": 2}])
def test_joined_files_that_differ_are_refused(kind, other):
    second = write(tone(900, other.get("channels", 1)), kind, rate=other.get("rate", RATE))
    with pytest.raises(ValueError, match="at 3 s it changes its rate"):
        decoded(recording(kind) + bytes(second))


@pytest.mark.parametrize(("kind", "subtype"), [one for one in CODECS if one[0] != "XI"])
def test_a_segment_is_a_slice_of_the_whole_recording(tmp_path, kind, subtype):
    content = recording(kind, subtype, 80_000)
    expected = library_values(content)
    spans = [(0, 0.5), (0.125, 0.25), (4.5, 1), (9.5, 0), (9.875, 5)]

    for (offset, duration), clip in zip(spans, segments(tmp_path, content, spans), strict=True):
        part = expected[int(offset * RATE) :][: int(duration * RATE) or None]
        np.testing.assert_allclose(clip, part, atol=1e-5, strict=True)


@pytest.mark.parametrize("kind", ["MP3", "OGG", "FLAC", "WAV"])
def test_a_segment_may_span_joined_files(tmp_path, kind):
    parts = recording(kind), recording(kind, seed=1)
    expected = np.concatenate([library_values(part) for part in parts])

    first, across, last = segments(tmp_path, b"".join(parts), [(0, 4), (2.5, 1), (5, 0)])

    np.testing.assert_allclose(first, expected[:32_000], atol=1e-5)
    np.testing.assert_allclose(across, expected[20_000:28_000], atol=1e-5)
    np.testing.assert_allclose(last, expected[40_000:], atol=1e-5)


@pytest.mark.parametrize("kind", ["MP3", "OGG", "FLAC", "WAV", "AIFF", "NIST"])
@pytest.mark.parametrize(("lost", "offset"), [(9999, 1), (3, 1), (3, 0)])
def test_a_segment_of_a_cut_recording_is_an_error(tmp_path, kind, lost, offset):
    with pytest.raises(ValueError, match=r"a\.bin.*(cut off|cannot decode)"):
        segments(tmp_path, recording(kind, frames=80_000)[:-lost], [(offset, 1)])


def test_mp3_without_a_xing_frame_keeps_its_end():
    # The noise makes the first frames the largest, so that a guess from their bit rate is short.
    values = tone(80_000) * 0.5
    values[:8000] += np.random.default_rng(0).normal(0, 0.1, (8000, 1))
    content = bytes(write(values, "MP3", rate=RATE))
    frames, trimmed = mp3_frames(content)[1:], library_values(content)
    assert len(library_values(b"".join(frames))) < len(trimmed)

    untrimmed = decoded(b"".join(frames))

    delay = 576 + 529  # LAME's, and any decoder's.
    assert len(untrimmed) == 576 * len(frames)
    np.testing.assert_allclose(untrimmed[delay:][: len(trimmed)], trimmed, atol=1e-6)


def test_mp3_with_more_frames_than_its_xing_frame_counts_keeps_them():
    xing, *frames = mp3_frames(recording("MP3"))
    assert len(decoded(b"".join([xing, *frames, *frames]))) == 2 * 576 * len(frames)


def test_mp3_that_lacks_frames_or_parts_of_one_is_an_error():
    xing, *frames = mp3_frames(recording("MP3"))
    zeroed = [*frames[:9], bytes(len(frames[9])), *frames[10:]]
    cut = [*frames[:-1], frames[-1][:-1]]
    for parts in [xing, *frames[:-1]], [xing, *frames[1:]], zeroed, cut, [*frames, xing[:2]]:
        with pytest.raises(ValueError, match="cut off"):
            decoded(b"".join(parts))


def test_mp3_in_a_wav_file_keeps_its_end():
    frames = mp3_frames(recording("MP3"))[1:]
    sound = b"".join(frames)
    codec = struct.pack("<HHIIHHHHIHHH", 0x55, 1, RATE, 2000, 1, 0, 12, 1, 2, 144, 1, 1393)
    chunks = b"WAVEfmt \x1e\0\0\0" + codec + b"data" + struct.pack("<I", len(sound)) + sound
    assert len(decoded(b"RIFF" + struct.pack("<I", len(chunks)) + chunks)) == 576 * len(frames)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_that_lacks_a_page_or_has_a_damaged_one_is_an_error(subtype):
    pages = ogg_pages(recording("OGG", subtype, 80_000))
    assert len(pages) > 4
    for index, page in enumerate(pages):
        damaged = page[:-1] + bytes([page[-1] ^ 1])
        for changed in [], [damaged]:
            with pytest.raises(ValueError, match="damaged"):
                decoded(b"".join([*pages[:index], *changed, *pages[index + 1 :]]))


@pytest.mark.parametrize("lengths", [(200, 100), (100, 200), (128, 128)])
@pytest.mark.parametrize("states_first_length", [False, True])
def test_flac_whose_frame_numbers_restart_is_whole(tmp_path, lengths, states_first_length):
    first, header, frames = flac_stream(lengths[0])
    second, _, more = flac_stream(lengths[1], seed=1)
    content = flac_file(header, frames + more)
    content = content if states_first_length else without_length(content)
    expected = np.concatenate([first, second])

    np.testing.assert_array_equal(decoded(content, dtype=types.INT16), expected)
    (end,) = segments(tmp_path, bytes(content), [(1 / 64, 0)], dtype=types.INT16)
    np.testing.assert_array_equal(end, expected[250:])


def test_flac_that_was_captured_from_the_middle_of_a_stream_is_whole():
    values, header, frames = flac_stream(300)
    content = without_length(flac_file(header, frames[2:]))
    np.testing.assert_array_equal(decoded(content, dtype=types.INT16), values[128:])


@pytest.mark.parametrize("depth", [4, 12, 14, 17, 20, 23])
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_flac_of_any_depth(tmp_path, depth, channels):
    values, header, frames = flac_stream(400, depth, channels)
    plain = bytes(flac_file(header, frames))
    with_application = b"fLaC\0" + plain[5:42] + b"\x82\0\0\4test" + plain[42:]

    for content in plain, with_application, without_length(plain), plain + b"APETAGEX":
        np.testing.assert_array_equal(decoded(content, dtype=types.INT32), values << 32 - depth)
        np.testing.assert_array_equal(decoded(content), values / 2 ** (depth - 1))
    (part,) = segments(tmp_path, plain, [(1 / 128, 1 / 128)])
    np.testing.assert_array_equal(part, values[125:250] / 2 ** (depth - 1))
    with pytest.raises(ValueError, match="cut off"):
        decoded(plain[:-1])


def test_what_no_decoder_of_ours_takes_is_refused_by_name():
    _, header, frames = flac_stream(64, 16)
    deep = bytearray(flac_file(header, frames))
    deep[20] |= 1
    shorten = recording("NIST").replace(b"-s3 pcm\n", b"-s26 pcm,embedded-shorten-v2.00\n")
    for content, cause in (deep, "FLAC of 32 bits"), (shorten, "SPHERE compressed with shorten"):
        with pytest.raises(ValueError, match=cause):
            decoded(content)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_wav_whose_data_size_counts_its_header_is_read(tmp_path, subtype):
    clean = recording("WAV", subtype)
    start, expected = clean.index(b"data") + 8, library_values(clean)
    for extra, riff_extra in (8, 0), (16, 0), (start - 8, 0), (start, 0), (start, 8):
        content = bytearray(clean)
        struct.pack_into("<I", content, 4, len(clean) - 8 + riff_extra)
        struct.pack_into("<I", content, start - 4, len(clean) - start + extra)
        np.testing.assert_array_equal(decoded(content), expected)
    np.testing.assert_array_equal(segments(tmp_path, content, [(2, 0)])[0], expected[16_000:])
    for lost in range(1, start + 9):
        with pytest.raises(ValueError, match="cut off"):
            decoded(clean[:-lost])


@pytest.mark.parametrize(
    ("kind", "marker", "offset", "placeholder"),
    [
        ("WAV", b"data", 4, bytes(4)),
        ("RF64", b"ds64", 8, bytes(24)),
        ("AIFF", b"SSND", 4, bytes(4)),
        ("AIFF", b"SSND", 4, b"\x7f\0\0\x08"),
        ("AU", b".snd", 8, b"\xff" * 4),
    ],
)
def test_a_streaming_writers_file_is_read_to_its_end(tmp_path, kind, marker, offset, placeholder):
    clean = recording(kind)
    position, expected = clean.index(marker) + offset, library_values(clean)
    content = clean[:position] + placeholder + clean[position + len(placeholder) :]

    np.testing.assert_array_equal(decoded(content), expected)
    np.testing.assert_array_equal(segments(tmp_path, content, [(2, 0)])[0], expected[16_000:])


def test_sound_behind_a_length_of_zero_is_not_an_empty_clip():
    content = bytearray(recording("CAF"))
    struct.pack_into(">Q", content, content.index(b"data") + 4, 4)
    with pytest.raises(ValueError, match="does not state its length"):
        decoded(content)


def _ogg_claiming(frames):
    *pages, last = ogg_pages(recording("OGG"))
    last = last[:6] + struct.pack("<q", frames) + last[14:22] + bytes(4) + last[26:]
    checksum = crc(last, 0x04C11DB7, 32)[::-1]
    return b"".join([*pages, last[:22], checksum, last[26:]])


def _claims():
    flac, mp3 = bytearray(recording("FLAC")), bytearray(recording("MP3"))
    flac[22] |= 0x20
    struct.pack_into(">I", mp3, mp3.index(b"Xing") + 8, 2**20)
    wav = bytearray(recording("WAV"))
    struct.pack_into("<I", wav, 40, 2**30)
    alac = bytearray(recording("CAF", "ALAC_16"))
    struct.pack_into(">Q", alac, alac.index(b"data") + 4, 2**30)
    return {"FLAC": flac, "MP3": mp3, "WAV": wav, "CAF": alac, "Ogg": _ogg_claiming(2**29)}


@pytest.mark.parametrize("kind", _claims())
def test_a_claimed_length_takes_no_memory(kind):
    content = _claims()[kind]
    decoded(recording("FLAC") * 2)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        with (
            mock.patch.object(Recycler, "take", side_effect=AssertionError("an output was made")),
            pytest.raises(ValueError, match="cut off"),
        ):
            decoded(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("depth", [16, 24])
def test_long_silence_is_not_taken_for_a_false_claim(depth):
    content = write(np.zeros(3_000_000), "FLAC", f"PCM_{depth}")
    assert decoded(content).shape == (3_000_000, 1)


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
@pytest.mark.parametrize("rate", [1, 5, 2**30])
def test_an_absurd_sample_rate_is_the_files_fault(tmp_path, rate, subtype):
    for index in range(4):
        content = bytearray(recording("WAV", subtype))
        struct.pack_into("<I", content, 24, rate if index == 2 else RATE)
        (tmp_path / f"{index}.wav").write_bytes(content)
    make = pipeline_def(
        lambda rate: fn.decoders.audio(fn.readers.file(file_root=tmp_path)[0], sample_rate=rate)[0],
        batch_size=4,
        on_error="skip",
    )

    pipe = make(16000)
    assert pipe.run()[0].shape() == [(48_000, 1)] * 3
    assert [skipped.source[-5:] for skipped in pipe.skipped] == ["2.wav"]
    with pytest.raises(ValueError, match="4096 times apart"):
        make(0.0001).run()
