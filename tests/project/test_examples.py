import numpy as np
from PIL import Image

from examples import segment, spec_augment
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


def test_segmentation_keeps_each_pixels_class_with_its_colour(tmp_path):
    colours = np.uint8([[0, 0, 0], [250, 0, 0], [0, 250, 0], [0, 0, 250]])
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    for index in range(12):
        classes = np.random.default_rng(index).integers(0, 4, (3, 4), np.uint8)
        mask = Image.fromarray(classes.repeat(40, axis=0).repeat(30 + index, axis=1))
        mask.putpalette(colours.tobytes())
        mask.save(tmp_path / f"masks/{index}.png")
        mask.convert("RGB").save(tmp_path / f"images/{index}.jpg", quality=95)

    (step,) = segment.training(tmp_path, size=96, seed=1)

    images, masks = np.asarray(step["image"]), np.asarray(step["mask"])
    assert (images.shape, masks.shape) == ((12, 3, 96, 96), (12, 96, 96))
    assert np.unique(masks).tolist() == [0, 1, 2, 3, segment.IGNORED]
    pixels = images.transpose(0, 2, 3, 1) * segment.STD + segment.MEAN
    nearest = np.linalg.norm(pixels[..., None, :] - colours, axis=-1).argmin(axis=-1)
    assert ((nearest == masks) | (masks == segment.IGNORED)).mean(axis=(1, 2)).min() > 0.95
