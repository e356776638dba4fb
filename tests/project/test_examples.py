import numpy as np

from examples import spec_augment
from tests.helpers.sounds import tone, write
from tests.helpers.support import samples


def test_spec_augment_changes_speed_and_masks_whole_stripes(tmp_path):
    for index in range(16):
        (tmp_path / f"{index}.flac").write_bytes(write(tone(64_000, seed=index), "FLAC"))

    ((features, frames, speeds),) = spec_augment.training(tmp_path, seed=1)

    frames, speeds = np.asarray(frames), np.asarray(speeds)
    assert len(set(speeds)) == 3
    np.testing.assert_allclose(frames, 400 / speeds, atol=1.5)
    assert np.shape(features.as_array()) == (16, 80, frames.max())
    stripes = []
    for sample, length in zip(samples(features), frames, strict=True):
        zero = sample[:, :length] == 0
        bands, times = zero.all(axis=1), zero.all(axis=0)
        # A value can equal its band's mean by chance, but not two neighbours.
        stray = zero & ~(bands[:, None] | times)
        assert not (stray[1:] & stray[:-1]).any()
        assert not (stray[:, 1:] & stray[:, :-1]).any()
        stripes.append((bands.sum(), times.sum() / length))
    assert np.all(np.max(stripes, axis=0) <= [2 * 28, 2 * 0.053])
    assert np.all(np.mean(stripes, axis=0) > [10, 0.02])
