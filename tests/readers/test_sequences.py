"""`readers.sequence`. Each frame is one pixel, whose value is its number among all frames."""

import numpy as np

from dalilite import fn
from tests.helpers.archives import read_epoch
from tests.helpers.support import encode


def write_frames(root, names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        encode(np.full((1, 1, 3), number, np.uint8), "PNG").tofile(root / name)


def sequences(root, **options):
    (found,) = read_epoch(lambda: fn.readers.sequence(file_root=root, sequence_length=2, **options))
    return [sequence[:, 0, 0, 0].tolist() for sequence in found]


def test_a_sequence_stays_within_one_folder_at_any_depth(tmp_path):
    names = "a/0", "a/z", "a/one/0", "a/one/1", "a/two/0", "a/two/1", "b/0", "b/1"
    write_frames(tmp_path, [f"{name}.png" for name in names])
    assert sequences(tmp_path) == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_two_splits_share_no_frame(tmp_path):
    write_frames(tmp_path, [f"{video:02}/{frame}.png" for video in range(12) for frame in range(4)])
    first, second = (sequences(tmp_path, split=half) for half in ((0, 0.5), (0.5, 1)))
    assert sorted(first + second) == sequences(tmp_path)
    assert not np.intersect1d(first, second).size
