"""`decoders.video` and `video_random_clip`, against a plain decode of the same file."""

import functools
import io
import subprocess
import sys

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dalilite
from dalilite import fn, types
from tests.helpers.guards import guarded_engine
from tests.helpers.support import as_bytes, noise, run, samples
from tests.helpers.videos import (
    LOSSLESS,
    MPEG4,
    VP9,
    X264,
    X264_OPEN,
    X265_OPEN,
    encoded,
    numbered,
    numbers_in,
    plain_decode,
    remuxed,
    with_packed_b_frames,
    with_sound,
)

COUNT = 40
FRAMES = numbered(COUNT)
MPEG2 = "mpeg2video", {"g": "12", "bf": "2"}


def _x264(options):
    return "libx264", {"x264-params": f"keyint=12:{options}"}


def _from_second_key(packets):
    return packets[[place for place, one in enumerate(packets) if one.is_keyframe][1] :]


KINDS = {
    "B-frames": lambda: encoded(FRAMES),
    "no B-frames": lambda: encoded(FRAMES, _x264("bframes=0")),
    "open groups": lambda: encoded(FRAMES, X264_OPEN),
    "intra refresh": lambda: encoded(FRAMES, _x264("intra-refresh=1")),
    "interlaced": lambda: encoded(FRAMES, _x264("interlaced=1")),
    "interlaced MPEG-2": lambda: encoded(FRAMES, ("mpeg2video", {"flags": "+ildct"}), "mpeg"),
    "Matroska": lambda: encoded(FRAMES, X264_OPEN, "matroska"),
    "transport stream": lambda: encoded(FRAMES, X264_OPEN, "mpegts"),
    "FLV": lambda: encoded(FRAMES, X264, "flv"),
    "H.264 in AVI": lambda: encoded(FRAMES, X264, "avi"),
    "no container": lambda: encoded(FRAMES, X264, "h264"),
    "fragments": lambda: encoded(FRAMES, muxing={"movflags": "frag_keyframe+empty_moov"}),
    "HEVC": lambda: encoded(FRAMES, X265_OPEN),
    "HEVC in Matroska": lambda: encoded(FRAMES, X265_OPEN, "matroska"),
    "AV1": lambda: encoded(numbered(COUNT, 64, 64), ("libsvtav1", {"g": "12", "preset": "12"})),
    "VP8": lambda: encoded(FRAMES, ("libvpx", {"g": "12"}), "webm"),
    "VP9": lambda: encoded(FRAMES, VP9, "webm"),
    "MPEG-2": lambda: encoded(FRAMES, MPEG2, "mpeg"),
    "MPEG-4": lambda: encoded(FRAMES, MPEG4),
    "MPEG-4 in AVI": lambda: encoded(FRAMES, MPEG4, "avi"),
    "packed B-frames": lambda: with_packed_b_frames(encoded(FRAMES, MPEG4, "avi")),
    "WMV": lambda: encoded(FRAMES, ("wmv2", {}), "asf"),
    "a late first timestamp": lambda: encoded(FRAMES, times=range(50, 50 + COUNT)),
    "a variable rate": lambda: encoded(FRAMES, times=[n * n for n in range(COUNT)]),
    "AVI with gaps": lambda: encoded(
        FRAMES, MPEG4, "avi", times=[n * 3 // 2 for n in range(COUNT)]
    ),
    "an edit list": lambda: encoded(FRAMES, times=range(-5, COUNT - 5)),
    "an edit in an open group": lambda: encoded(FRAMES, X264_OPEN, times=range(-14, COUNT - 14)),
    "an edit list for MPEG-4": lambda: encoded(FRAMES, MPEG4, times=range(-5, COUNT - 5)),
    "a recording from midway": lambda: remuxed(encoded(FRAMES), lambda all: all[5:], "mpegts"),
    "cut at an open group": lambda: remuxed(encoded(FRAMES, X265_OPEN), _from_second_key),
}
FIRST_FRAMES = {
    "an edit list": 5,
    "an edit in an open group": 14,
    "an edit list for MPEG-4": 5,
    "a recording from midway": 12,
    "cut at an open group": 12,
}


@functools.cache
def _video(kind="B-frames"):
    """A file, and its plain decode."""
    content = KINDS[kind]()
    return content, plain_decode(content)


def assert_same_pictures(actual, expected, levels=1):
    assert (actual.shape, actual.dtype) == (expected.shape, np.uint8)
    np.testing.assert_allclose(actual.astype(int), expected.astype(int), 0, levels)


@pytest.mark.parametrize("container", ["matroska", "mp4", "flv"])
def test_a_tag_that_is_not_utf8_does_no_harm(container):
    content = encoded(FRAMES, container=container).tobytes()
    in_latin1 = content.replace(b"Lavf", b"Caf\xe9")
    assert in_latin1 != content
    assert numbers_in(fn.decoders.video(as_bytes(in_latin1))) == list(range(COUNT))


@pytest.mark.parametrize("kind", KINDS)
def test_frame_n_is_the_nth_of_a_plain_decode(kind):
    content, expected = _video(kind)
    whole = fn.decoders.video(content)
    assert numbers_in(whole) == list(range(FIRST_FRAMES.get(kind, 0), COUNT))
    assert_same_pictures(whole, expected)
    choices = [np.int32([first, (first + 7) % len(whole)]) for first in range(len(whole))]
    files = [content] * len(choices)
    (clips,) = run(lambda fn, file, frames: fn.decoders.video(file, frames=frames), files, choices)
    np.testing.assert_array_equal(samples(clips), whole[choices])


@given(st.sampled_from(list(KINDS)), st.lists(st.integers(0, 25), min_size=1, max_size=9))
def test_frames_come_in_any_order_and_with_repeats(kind, frames):
    content, expected = _video(kind)
    assert_same_pictures(fn.decoders.video(content, frames=frames), expected[frames])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"start_frame": 37}, [37, 38, 39]),
        ({"start_frame": 3, "end_frame": 12, "stride": 4}, [3, 7, 11]),
        ({"sequence_length": 3, "stride": 13}, [0, 13, 26]),
    ],
)
def test_a_run_of_frames(options, expected):
    assert numbers_in(fn.decoders.video(_video()[0], **options)) == expected


@pytest.mark.parametrize("mode", ["edge", "symmetric", "reflect"])
def test_a_short_video_is_padded_as_numpy_pads(mode):
    clip = fn.decoders.video(encoded(FRAMES[:3]), sequence_length=11, pad_mode=mode)
    assert numbers_in(clip) == np.pad([0, 1, 2], (0, 8), mode).tolist()


def test_a_short_video_is_filled_cut_short_or_refused():
    content = encoded(FRAMES[:3])
    filled = fn.decoders.video(content, sequence_length=5, fill_value=[9, 255, 0])
    assert numbers_in(filled[:3]) == [0, 1, 2]
    assert (filled[3:] == [9, 255, 0]).all()
    assert len(fn.decoders.video(content, sequence_length=5, pad_mode="none")) == 3
    with pytest.raises(ValueError, match="has 3 frames, and a clip spans 5"):
        fn.decoders.video_random_clip(content, sequence_length=3, stride=2)
    with pytest.raises(ValueError, match="has 3 frames, and start_frame is 3"):
        fn.decoders.video(content, start_frame=3)


def test_random_clips_take_every_start_that_fits_and_follow_the_seed():
    def graph(fn, files):
        return fn.decoders.video_random_clip(files, sequence_length=3, stride=18)

    def clips(**options):
        return list(map(numbers_in, samples(run(graph, [_video()[0]] * 48, **options)[0])))

    assert {tuple(clip) for clip in clips()} == {(n, n + 18, n + 36) for n in range(4)}
    assert clips(threads=1) == clips(threads=3) != clips(seed=2)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("encoder", [X264, MPEG4])
@pytest.mark.parametrize(("turns", "mirrors"), [(1, False), (2, False), (3, False), (1, True)])
def test_rotated_videos_come_upright(container, encoder, turns, mirrors):
    def rotate(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrors)

    content = encoded(FRAMES[:2], encoder, container, prepare=rotate)
    expected = np.rot90(plain_decode(content), turns, axes=(1, 2))
    expected = expected[:, :, ::-1] if mirrors else expected
    assert_same_pictures(fn.decoders.video(content), expected)

    def graph(fn, files):
        return fn.crop(fn.decoders.video(files), crop=[19, 7], crop_pos_x=1, crop_pos_y=0)

    assert_same_pictures(samples(run(graph, [content])[0])[0], expected[:, :19, -7:])


@pytest.mark.parametrize(("height", "width"), [(1, 1), (5, 6), (17, 33), (35, 131)])
def test_odd_sizes_keep_their_pixels(height, width, guard_pages):
    grey = noise((2, height, width, 1)).repeat(3, axis=3)
    # Subsampling leaves grey as it is, but the limited range has only 220 levels.
    assert_same_pictures(fn.decoders.video(encoded(grey, LOSSLESS, "matroska")), grey, 2)


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize(("matrix", "red", "blue"), [(6, 0.299, 0.114), (1, 0.2126, 0.0722)])
def test_colours_are_the_streams_own(bits, is_full_range, matrix, red, blue):
    pixel_format = "yuv444p" if bits == 8 else "yuv444p10le"
    planes = np.random.default_rng(0).integers(0, 1 << bits, (3, 16, 48))
    frame = av.VideoFrame(48, 16, pixel_format)
    for plane, values in zip(frame.planes, planes.astype(f"u{1 + bits // 9}"), strict=True):
        np.frombuffer(plane, values.dtype).reshape(16, -1)[:, :48] = values

    def describe(stream):
        for described in frame, stream.codec_context:
            described.colorspace = matrix
            described.color_range = 1 + is_full_range

    lossless = "libx264", {"qp": "0"}
    content = encoded([frame], lossless, pixel_format=pixel_format, prepare=describe)

    # By ITU-T H.273, section 8.3.
    unit = 1 << (bits - 8)
    luma = planes[0] / (2**bits - 1) if is_full_range else (planes[0] / unit - 16) / 219
    cb, cr = (planes[1:] - 128 * unit) / (2**bits - 1 if is_full_range else 224 * unit)
    r, b = luma + 2 * (1 - red) * cr, luma + 2 * (1 - blue) * cb
    g = (luma - red * r - blue * b) / (1 - red - blue)
    expected = np.rint(255 * np.stack([r, g, b], -1).clip(0, 1))
    assert_same_pictures(fn.decoders.video(content)[0], expected)


@pytest.mark.parametrize("pixel_format", ["yuv422p", "yuv420p10le", "gray", "bgr0"])
def test_other_pixel_formats(pixel_format):
    content = encoded(FRAMES[:2], LOSSLESS, "matroska", pixel_format=pixel_format)
    assert_same_pictures(fn.decoders.video(content), plain_decode(content))


@pytest.mark.parametrize(
    ("layout", "filters"),
    [
        ("FHWC", {}),
        ("FCHW", {}),
        ("CFHW", {}),
        ("HWFC", {}),
        ("CFHW", {"torch_filter": "bilinear"}),
    ],
)
def test_a_fused_chain_gives_what_its_steps_give(layout, filters, guard_pages):
    content, _ = _video()
    frames = [30, 2, 2, 99]
    options = {
        "crop": [9, 21],
        "mirror": 1,
        "mean": [1, 2, 3],
        "std": [50],
        "output_layout": layout,
    }

    def chain(fn, clips):
        resized = fn.resize(clips, size=[20, 37], **filters)
        return fn.crop_mirror_normalize(resized, **options)

    (fused,) = run(
        lambda fn, file: chain(fn, fn.decoders.video(file, frames=frames)), [content] * 2
    )
    decoded = fn.decoders.video(content, frames=frames)
    resized = np.stack([fn.resize(frame, size=[20, 37], **filters) for frame in decoded])
    (apart,) = run(lambda fn, x: fn.crop_mirror_normalize(x, **options), [resized], layout="FHWC")
    assert fused.layout() == layout
    np.testing.assert_allclose(samples(fused)[1], samples(apart)[0], 0, 1.01 / 50)


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 90)),
    st.sampled_from(["NN", "LINEAR", "CUBIC", "LANCZOS3", "GAUSSIAN"]),
    st.sampled_from([(0, 1), (0.9, 0.2), (0.5, 0.55), (-0.2, 1.3)]),
)
def test_a_resize_by_frames_is_that_of_images(size, interpolation, span):
    options = {
        "size": size,
        "interp_type": getattr(types, f"INTERP_{interpolation}"),
        "roi_start": [span[0]] * 2,
        "roi_end": [span[1]] * 2,
        "roi_relative": True,
    }
    with guarded_engine():
        (fused,) = run(lambda fn, file: fn.resize(fn.decoders.video(file), **options), [_noisy()])
    expected = fn.resize(fn.decoders.video(_noisy())[0], **options)
    assert_same_pictures(samples(fused)[0][0], expected)


@functools.cache
def _noisy():
    frames = noise((1, 83, 201, 3))
    return encoded(frames, LOSSLESS, "matroska", pixel_format="bgr0")


def test_a_slice_along_time_is_those_frames():
    (clips,) = run(lambda fn, file: fn.decoders.video(file)[13:16], [_video()[0]])
    assert numbers_in(samples(clips)[0]) == [13, 14, 15]


def _from_disk(path, graph, **options):
    @dalilite.pipeline_def(batch_size=1, num_threads=1, **options)
    def pipeline():
        return graph(fn.readers.file(files=[path])[0])

    return samples(pipeline().run()[0])[0]


@pytest.mark.parametrize(
    "kind", ["B-frames", "fragments", "Matroska", "VP9", "MPEG-4 in AVI", "WMV", "transport stream"]
)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_cut_off_file_is_named_whichever_frames_are_taken(kind, share, tmp_path):
    content, _ = _video(kind)
    content[: int(share * len(content)) | 1].tofile(path := tmp_path / "cut.mp4")
    with pytest.raises(ValueError, match=r"(?s)cut\.mp4.*(cut off|damaged)"):
        _from_disk(path, lambda file: fn.decoders.video(file, frames=[0]))


@pytest.mark.parametrize(
    "kind",
    [
        "B-frames",
        "Matroska",
        "HEVC",
        "VP9",
        "AV1",
        "MPEG-4 in AVI",
        "MPEG-4",
        "H.264 in AVI",
        "VP8",
        "packed B-frames",
    ],
)
def test_a_blanked_packet_never_gives_stale_or_missing_frames(kind):
    content, _ = _video(kind)
    whole = fn.decoders.video(content)
    with av.open(io.BytesIO(content)) as container:
        packets = [bytes(packet) for packet in container.demux(video=0) if packet.size > 20]
    for packet in packets[:5] + packets[11:14]:
        damaged = as_bytes(content.tobytes().replace(packet, bytes(len(packet))))
        with pytest.raises(ValueError, match="damaged"):
            fn.decoders.video(damaged, end_frame=24)
        for frames in [3], [6, 10], [30]:
            try:
                clip = fn.decoders.video(damaged, frames=frames)
            except ValueError:
                continue
            np.testing.assert_array_equal(clip, whole[frames])


def test_a_transport_stream_that_lost_a_picture_is_an_error():
    content, _ = _video("transport stream")
    with av.open(io.BytesIO(content)) as container:
        starts = [packet.pos for packet in container.demux(video=0)]
    with pytest.raises(ValueError, match="damaged"):
        fn.decoders.video(np.delete(content, slice(starts[3], starts[4])))


def test_damage_inside_a_picture_is_an_error():
    content = _video()[0].copy()
    with av.open(io.BytesIO(content)) as container:
        key = [packet for packet in container.demux(video=0) if packet.is_keyframe][1]
    content[key.pos + key.size // 2 : key.pos + key.size] = 0
    with pytest.raises(ValueError, match="damaged"):
        fn.decoders.video(content, frames=[20])


@given(
    st.sampled_from(list(KINDS)), st.lists(st.tuples(st.integers(-900, 900), st.integers(0, 255)))
)
def test_any_damage_to_the_headers_gives_a_clip_or_the_files_own_error(kind, changes):
    content = _video(kind)[0].copy()
    for place, value in changes:
        content[place] = value
    try:
        clip = fn.decoders.video(content, frames=[2, 17])
    except ValueError:
        return
    assert len(clip) == 2


def test_sound_alone_is_refused():
    with pytest.raises(ValueError, match="no video stream, only sound"):
        fn.decoders.video(with_sound(np.zeros((2000, 1), np.float32), 16000))


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{path}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile other.ts\n",
    ],
)
def test_a_playlist_is_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _video("transport stream")[0].tofile(other := tmp_path / "other.ts")
    (path := tmp_path / "list.mp4").write_text(text.format(path=other))
    with pytest.raises(ValueError, match=r"(?s)list\.mp4.*playlists"):
        _from_disk(path, fn.decoders.video)


def test_without_the_extra_the_error_names_it():
    program = (
        "import sys; sys.modules['av'] = None\n"
        "from dalilite import fn\n"
        "fn.readers.video(filenames=['a.mp4'], sequence_length=1)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install "dalilite[video]"' in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the kernel's count of bytes")
def test_a_clip_reads_little_of_a_long_file(tmp_path):
    def repeated(packets):
        for number in range(200 * len(packets)):
            one = packets[number % len(packets)]
            packet = av.Packet(bytes(one))
            packet.pts = packet.dts = number * one.duration
            packet.time_base = one.time_base
            packet.is_keyframe = one.is_keyframe
            yield packet

    def bytes_read():
        with open("/proc/self/io") as counts:
            return int(counts.readline().split()[1])

    def clip():
        graph = functools.partial(fn.decoders.video, start_frame=COUNT * 150 + 5, sequence_length=2)
        return _from_disk(path, graph, prefetch_queue_depth=1)

    part = encoded(numbered(COUNT, 96, 128), _x264("bframes=0:qp=12"))
    remuxed(part, repeated).tofile(path := tmp_path / "long.mp4")
    clip()  # This loads the kernels.
    before = bytes_read()
    assert numbers_in(clip()) == [5, 6]
    assert bytes_read() - before < path.stat().st_size / 4


def _tones(channels, seconds=1.0):
    phases = np.arange(int(16000 * seconds))[:, None] * [0.11, 0.23][:channels]
    return (0.5 * np.sin(phases)).astype(np.float32)


@pytest.mark.parametrize(
    "options", [{"container": "ipod"}, {"video_frames": 9}, {"container": "mov", "video_frames": 9}]
)
def test_aac_starts_at_the_first_sample(options):
    tones = _tones(2)
    audio, rate = fn.decoders.audio(with_sound(tones, 16000, **options))
    assert rate == 16000
    assert len(tones) <= len(audio) < len(tones) + 1024
    assert np.abs(audio[: len(tones)] - tones).mean() < 0.01


@pytest.mark.parametrize("container", ["adts", "mpegts", "matroska", "flv"])
def test_sound_in_other_containers_is_that_of_a_plain_decode(container, tmp_path):
    (content := with_sound(_tones(1), 16000, container)).tofile(path := tmp_path / "sound")
    with av.open(io.BytesIO(content)) as file:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    np.testing.assert_array_equal(fn.decoders.audio(content, downmix=True)[0], expected)
    part = _from_disk(path, lambda file: fn.decoders.audio(file, downmix=True)[0][900:3000])
    np.testing.assert_array_equal(part, expected[900:3000])


def test_lossless_sound_is_exact():
    integers = noise((5000, 2), np.int16)
    content = with_sound(np.float32(integers / 32768), 16000, "ipod", "alac")
    np.testing.assert_array_equal(fn.decoders.audio(content, dtype=types.INT16)[0], integers)


@pytest.mark.parametrize("container", ["ipod", "adts", "matroska"])
def test_cut_off_sound_is_an_error(container):
    content = with_sound(_tones(1), 16000, container)
    with pytest.raises(ValueError, match=r"cut off|damaged"):
        fn.decoders.audio(content[: len(content) // 2])


def test_a_silent_film_is_no_audio():
    with pytest.raises(ValueError, match="has no sound"):
        fn.decoders.audio(_video()[0])


def test_m4a_files_are_listed_and_bucketed_by_duration(tmp_path):
    for number, seconds in enumerate([0.2, 2, 0.2, 2]):
        with_sound(_tones(1, seconds), 16000, "ipod").tofile(tmp_path / f"{number}.m4a")

    @dalilite.pipeline_def(batch_size=2, num_threads=1)
    def pipeline():
        return fn.decoders.audio(fn.readers.file(file_root=tmp_path, bucket_by="duration")[0])[0]

    seconds = [[len(clip) // 16000 for clip in samples(batch)] for (batch,) in pipeline()]
    assert sorted(seconds) == [[0, 0], [2, 2]]
