"""Erasing with noise, and the options of `mixup` and `cutmix` that timm's `Mixup` has."""

import numpy as np
import pytest
from scipy import stats

from dalilite import fn, pipeline_def
from tests.helpers.support import noise, run


@pytest.mark.parametrize(
    ("layout", "anchor", "shape"),
    [("CHW", [5, 3], [40, 33]), ("HWC", [5, 3], [40, 33]), ("HWC", [50, -1], [99, 99])],
)
def test_erasing_with_noise(layout, anchor, shape):
    image = np.full((3, 70, 61) if layout == "CHW" else (70, 61, 3), 99, np.float32)
    # The same box twice must not get twice the noise.
    options = {"anchor": anchor * 2, "shape": shape * 2, "fill_value": [0, 10, 20]}
    (batch,) = run(
        lambda fn, x: fn.erase(x, noise_stddev=2, **options), [image, image], layout=layout
    )
    first, second = (np.moveaxis(np.array(one), layout.index("C"), -1) for one in batch)

    is_inside = np.zeros((70, 61), bool)
    is_inside[anchor[0] : anchor[0] + shape[0], max(anchor[1], 0) : anchor[1] + shape[1]] = True
    assert (first[~is_inside] == 99).all()
    draws = (np.array([first[is_inside], second[is_inside]]) - [0, 10, 20]).ravel() / 2
    assert stats.kstest(draws, "norm").pvalue > 1e-3
    assert len(np.unique(draws)) > 0.99 * len(draws)


def test_the_seed_decides_the_noise():
    def erased(seed):
        return fn.erase(noise((9, 9, 3)), shape=[5, 5], fill_value=128, noise_stddev=30, seed=seed)

    np.testing.assert_array_equal(erased(1), erased(1))
    assert (erased(1) != erased(2)).any()


def mixed_batches(operator, count, **options):
    """Each image is 1 in the channel of its class."""
    images = np.eye(4, dtype=np.float32)[:, None, None] * np.ones((16, 16, 1), np.float32)

    @pipeline_def(batch_size=4, seed=3)
    def pipeline():
        inputs = fn.external_source(lambda: (images, np.arange(4)), 2)
        return operator(*inputs, num_classes=4, **options)

    pipe = pipeline()
    return [[np.array(one.as_array()) for one in pipe.run()] for _ in range(count)]


@pytest.mark.parametrize("operator", [fn.mixup, fn.cutmix])
def test_label_smoothing(operator):
    for images, labels in mixed_batches(operator, 8, label_smoothing=0.1, prob=0.5):
        np.testing.assert_allclose(labels, 0.9 * images.mean((1, 2), float) + 0.025, atol=1e-6)


def test_each_batch_is_blended_patched_or_left():
    options = {"alpha": 30, "cutmix_alpha": 30, "prob": 0.8, "switch_prob": 0.25}
    tallies = np.zeros(3)
    for images, labels in mixed_batches(fn.mixup, 300, **options):
        np.testing.assert_allclose(labels, images.mean((1, 2), float), atol=1e-6)
        tallies[0 if labels.max() == 1 else 1 if images.max() == 1 else 2] += 1
    assert stats.chisquare(tallies, [60, 60, 180]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"prob": 2}, "prob from 0 to 1, got 2"), ({"switch_prob": 1}, "cutmix_alpha with")],
)
def test_bad_chances_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mixed_batches(fn.mixup, 1, **options)
