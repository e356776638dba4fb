"""Video against real DALI, which decodes VP8, VP9 and MJPEG on the CPU."""

import numpy as np
import nvidia.dali
import pytest

import dalilite
from tests.helpers.support import samples
from tests.helpers.videos import VP9, encoded, numbered
from tests.peers.oracle import assert_close, compare_graph

PAD_MODES = ["none", "constant", "edge", "repeat", "reflect_1001", "reflect_101"]


@pytest.fixture(scope="module")
def content():
    return encoded(numbered(20), VP9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"frames": [17, 3, 3]},
        {"start_frame": 3, "end_frame": 17, "stride": 4},
        {"start_frame": 18, "sequence_length": 4, "fill_value": [1, 2, 3]},
        *(
            {"start_frame": 9, "sequence_length": 8, "stride": 3, "pad_mode": one}
            for one in PAD_MODES
        ),
    ],
)
def test_the_decoder(content, options):
    compare_graph(lambda fn, file: fn.decoders.video(file, **options), [content], steps=1)


def _compare_readers(**options):
    def epoch(library):
        @library.pipeline_def(batch_size=1, num_threads=1, device_id=None)
        def pipeline():
            extras = {"enable_frame_num": "sequence", "enable_timestamps": True}
            return tuple(library.fn.experimental.readers.video(name="r", **extras, **options))

        pipe = pipeline()
        pipe.build()
        return [[samples(one)[0] for one in pipe.run()] for _ in range(pipe.epoch_size("r"))]

    for ours, theirs in zip(epoch(dalilite), epoch(nvidia.dali), strict=True):
        assert_close(ours[0], theirs[0], 1, 0)
        for actual, expected in zip(ours[1:], theirs[1:], strict=True):
            np.testing.assert_allclose(actual, expected, 0, 1e-6, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "labels": [5]},
        {"stride": 3, "step": 2},
        {"pad_mode": "constant"},
        {"pad_mode": "edge", "stride": 2},
        {"pad_mode": "reflect", "step": 1},
        {"uniform_sample": True},
    ],
)
def test_the_reader(content, tmp_path, options):
    content.tofile(path := tmp_path / "a.mp4")
    _compare_readers(filenames=[str(path)], sequence_length=3, **options)


@pytest.mark.parametrize(
    ("bounds", "options"),
    [
        ("4 10", {"file_list_format": "frames"}),
        ("-8 -2", {"file_list_format": "frames"}),
        ("0.1 0.5", {}),
        ("0.2 0.4", {}),
        ("0.1 0.5", {"file_list_rounding": "start_up_end_down"}),
    ],
)
def test_the_bounds_in_a_list(content, tmp_path, bounds, options):
    content.tofile(path := tmp_path / "a.mp4")
    (tmp_path / "list.txt").write_text(f"{path} 3 {bounds}\n")
    _compare_readers(file_list=str(tmp_path / "list.txt"), sequence_length=1, **options)
