"""The video readers, and videos on the command line. Frame N of video V shows ``50 * V + N``."""

import json
import pickle
from itertools import chain

import numpy as np
import pytest
from PIL import Image

import dalilite
from dalilite import fn, types
from tests.helpers.commands import command, manifest, user_pipeline
from tests.helpers.support import encode, picture, samples
from tests.helpers.videos import MPEG4, X264_OPEN, encoded, numbered, numbers_in

FRAMES = numbered(150)
STARTS = [*range(0, 28, 4), *range(50, 70, 4), 100, 104]
"""Of all clips of four frames."""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    for folder in "run", "walk":
        (root / folder).mkdir()
    encoded(FRAMES[:30], X264_OPEN).tofile(root / "run/a.mp4")
    encoded(FRAMES[50:70], MPEG4, "avi").tofile(root / "walk/b.avi")
    encoded(FRAMES[100:109], X264_OPEN, "mpegts").tofile(root / "walk/c.ts")
    encode(picture(8, 8)).tofile(root / "walk/cover.jpg")
    return root


def _pipeline(reader=fn.readers.video, *, settings=None, **options):
    @dalilite.pipeline_def(**{"batch_size": 3, "num_threads": 2, "seed": 1} | (settings or {}))
    def pipeline():
        return reader(**{"sequence_length": 4} | options)

    return pipeline()


def _epoch(pipe):
    """For each output, all samples; of clips, the numbers that they show."""
    batches = [list(map(samples, outputs)) for outputs in pipe]
    clips, *others = (list(chain(*column)) for column in zip(*batches, strict=True))
    return [list(map(numbers_in, clips)), *([one.tolist() for one in other] for other in others)]


def _starts(pipe):
    return [clip[0] for clip in _epoch(pipe)[0]]


def test_a_folder_gives_every_clip_with_its_label(root):
    pipe = _pipeline(file_root=root, enable_frame_num=True, enable_timestamps=True)
    clips, labels, numbers, times = _epoch(pipe)
    assert clips == [list(range(start, start + 4)) for start in STARTS]
    assert labels == [[int(start >= 50)] for start in STARTS]
    assert numbers == [[start % 50] for start in STARTS]
    np.testing.assert_allclose(times, np.array(clips) % 50 / 25)
    assert list(pipe.classes) == ["run", "walk"]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("step", "stride"), [(1, 1), (2, 5), (13, 2), (5, 1)])
@pytest.mark.parametrize(("name", "first", "count"), [("run/a.mp4", 0, 30), ("walk/b.avi", 50, 20)])
def test_clips_in_order_have_the_pixels_of_the_whole(
    root, name, first, count, step, stride, threads
):
    whole = fn.decoders.video(np.fromfile(root / name, np.uint8))
    options = {"step": step, "stride": stride, "settings": {"num_threads": threads}}
    pipe = _pipeline(filenames=[root / name], **options)
    clips = [clip for (batch,) in pipe for clip in samples(batch)]
    expected = [whole[at::stride][:4] for at in range(0, count - 3 * stride, step)]
    np.testing.assert_array_equal(clips, expected)


def test_padded_clips_end_in_zeros(root):
    options = {"pad_sequences": True, "enable_frame_num": "sequence", "labels": []}
    clips, labels, numbers = _epoch(_pipeline(filenames=[root / "walk/c.ts"], **options))
    assert (clips[-1], labels[-1], numbers[-1]) == ([108, 0, 0, 0], [0], [8, -1, -1, -1])


def test_one_clip_spread_over_each_video(root):
    clips, _ = _epoch(_pipeline(fn.experimental.readers.video, file_root=root, uniform_sample=True))
    assert clips == [[0, 10, 19, 29], [50, 56, 63, 69], [100, 103, 105, 108]]


@pytest.mark.parametrize(
    ("bounds", "options", "frames"),
    [
        ("4 9", {"file_list_frame_num": True}, range(4, 9)),
        ("-6 -2", {"file_list_frame_num": True}, range(24, 28)),
        ("0.1 0.3", {}, range(3, 7)),
        ("0.1 0.3", {"file_list_include_preceding_frame": True}, range(2, 8)),
        ("1", {}, range(25, 30)),
    ],
)
def test_a_list_names_parts_of_videos(root, tmp_path, bounds, options, frames):
    (path := tmp_path / "list.txt").write_text(f"{root}/run/a.mp4 7 {bounds}\n")
    clips, labels = _epoch(_pipeline(file_list=path, sequence_length=1, **options))
    assert (clips, labels[0]) == ([[frame] for frame in frames], [7])


def test_a_listed_name_that_fits_two_videos_is_an_error(root, tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/a.mp4").write_bytes((root / "walk/c.ts").read_bytes())
    (path := tmp_path / "list.txt").write_text(f"{root}/walk/b.avi 0\nrun/a.mp4 1\n")
    monkeypatch.chdir(root)
    with pytest.raises(ValueError, match=r"run/a\.mp4 is one file .* another beside the list"):
        _pipeline(file_list=path).build()
    monkeypatch.chdir(root / "walk")
    assert _starts(_pipeline(file_list=path)) == STARTS[7:]


def test_video_resize_is_video_and_then_resize(root):
    options = {"filenames": [root / "run/a.mp4"], "dtype": types.FLOAT, "normalized": True}
    (plain,) = _pipeline(**options).run()
    (resized,) = _pipeline(fn.video_reader_resize, size=[24, 40], **options).run()
    whole = fn.decoders.video(np.fromfile(root / "run/a.mp4", np.uint8))
    np.testing.assert_allclose(samples(plain)[1], whole[4:8] / 255, 1e-6)
    expected = [fn.resize(frame, size=[24, 40]) for frame in samples(plain)[1]]
    np.testing.assert_allclose(samples(resized)[1], expected, 0, 1e-4)


@pytest.mark.parametrize("order", [{"random_shuffle": True}, {"shuffle_window": 4}])
def test_shards_share_the_clips(root, order):
    shards = [_starts(_pipeline(file_root=root, shard_id=n, num_shards=2, **order)) for n in (0, 1)]
    assert sorted(shards[0] + shards[1]) == STARTS != shards[0] + shards[1]


def test_a_split_keeps_each_videos_clips_together(tmp_path):
    content = encoded(FRAMES[:8])
    paths = [tmp_path / f"{number}.mp4" for number in range(12)]
    for path in paths:
        content.tofile(path)
    halves = [
        _epoch(_pipeline(filenames=paths, labels=[], split=half))[1]
        for half in ((0, 0.5), (0.5, 1))
    ]
    assert sorted(halves[0] + halves[1]) == [[number] for number in range(12) for _ in range(2)]
    assert not any(label in halves[1] for label in halves[0])


def test_a_saved_state_resumes_the_epoch(root):
    expected = _starts(_pipeline(file_root=root, random_shuffle=True))
    first, second = (_pipeline(file_root=root, random_shuffle=True) for _ in range(2))
    first.run()
    second = pickle.loads(pickle.dumps(second))
    second.load_state_dict(first.state_dict())
    assert _starts(second) == expected[3:]


@pytest.fixture
def with_bad_ones(root, tmp_path):
    content = np.fromfile(root / "run/a.mp4", np.uint8)
    (folder := tmp_path / "data").mkdir()
    content.tofile(folder / "good.mp4")
    content[:3000].tofile(folder / "cut.mp4")
    encoded(FRAMES[:3]).tofile(folder / "short.mp4")
    return folder


def test_a_bad_or_short_video_is_named_or_skipped(with_bad_ones):
    with pytest.raises(ValueError, match=r"(?s)cut\.mp4.*cut off"):
        _pipeline(file_root=with_bad_ones).run()
    with pytest.raises(ValueError, match=r"(?s)short\.mp4.*pad_sequences"):
        _pipeline(filenames=[with_bad_ones / "short.mp4"]).run()
    assert _starts(_pipeline(file_root=with_bad_ones, settings={"on_error": "skip"})) == STARTS[:7]


def test_a_folder_is_searched_for_what_its_files_are_decoded_as(root):
    def names(decoder):
        pipe = _pipeline(lambda **_: decoder(fn.readers.file(file_root=root)[0]))
        return [batch[row].source_info() for (batch,) in pipe for row in range(len(batch))]

    assert names(fn.decoders.video) == ["run/a.mp4", "walk/b.avi", "walk/c.ts"]
    assert names(fn.decoders.image) == ["walk/cover.jpg"]


def test_check_decodes_every_video(root, with_bad_ones):
    report = json.loads(command("check", root, "--json").stdout)
    assert report["videos"]["codecs"] == {"h264": 2, "mpeg4": 1}
    assert report["videos"]["frames"] == {"min": 9, "median": 20, "max": 30}
    assert report["images"]["count"] == 1
    assert "Videos: 1" in command("check", root / "run/a.mp4").stdout
    report = json.loads(command("check", with_bad_ones, "--json", status=1).stdout)
    assert [one["file"] for one in report["unreadable"]] == ["cut.mp4"]


def test_check_reports_a_batch_of_only_bad_videos(with_bad_ones):
    report = json.loads(command("check", with_bad_ones / "cut.mp4", "--json", status=1).stdout)
    assert [one["file"] for one in report["unreadable"]] == ["cut.mp4"]


def test_check_decodes_the_videos_of_a_table(with_bad_ones):
    (table := with_bad_ones / "all.csv").write_text("video,label\ngood.mp4,a\ncut.mp4,b\n")
    report = json.loads(command("check", table, "--json", status=1).stdout)
    assert report["columns"]["video"]["videos"]["count"] == len(report["unreadable"]) == 1


@pytest.mark.parametrize(
    ("clips", "starts"),
    [
        ("fn.readers.video(file_root=data, sequence_length=4)[0]", STARTS),
        ("fn.decoders.video(files, sequence_length=4)", [0, 50, 100]),
    ],
)
def test_run_and_preview(root, tmp_path, clips, starts):
    name = user_pipeline(tmp_path, f"return {clips}")
    command("run", name, root, "--out", out := tmp_path / "out")
    assert sorted(numbers_in(np.load(path))[0] for path in out.rglob("*.npy")) == starts
    assert len(manifest(out)) == len(starts)
    command("preview", name, root, "--out", tmp_path / "sheet.png")
    assert np.ptp(Image.open(tmp_path / "sheet.png")) > 200
