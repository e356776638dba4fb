"""Colour, warps, filters and noise, against SciPy and NumPy, in guarded memory."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from dalilite import fn, types
from tests.helpers.guards import guarded
from tests.helpers.support import noise, picture

pytestmark = pytest.mark.usefixtures("guard_pages")
SIDES = st.integers(1, 70)
WILD = st.floats(width=32)
MODES = {"reflect_101": "mirror", "reflect_1001": "reflect", "wrap": "wrap", "clamp": "nearest"}


def image(height, width, channels=3, dtype="uint8"):
    return guarded(noise((height, width, channels)).astype(dtype))


@given(SIDES, SIDES, st.floats(0, 3), st.floats(0, 3))
def test_brightness_and_contrast(height, width, brightness, contrast):
    source = image(height, width)
    expected = (brightness * (128 + contrast * (source - 128.0))).clip(0, 255)
    actual = fn.brightness_contrast(source, brightness=brightness, contrast=contrast)
    np.testing.assert_allclose(actual, expected, atol=0.501)


@given(SIDES, SIDES)
def test_no_saturation_is_luma(height, width):
    source = image(height, width)
    # In DALI's three-digit YIQ matrix, no chroma is a few thousandths off grey.
    yiq = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
    expected = (source @ yiq[0])[..., None] * np.linalg.inv(yiq)[:, 0]
    actual = fn.saturation(source, saturation=0)
    np.testing.assert_allclose(actual, expected.clip(0, 255), atol=0.501)


@given(SIDES, SIDES)
def test_equalize_ranks_each_channel(height, width):
    source = image(height, width, 2)
    for plane, actual in zip(source.T, fn.equalize(source).T, strict=True):
        above = (
            scipy.stats.rankdata(plane, "max").reshape(plane.shape) - (plane == plane.min()).sum()
        )
        np.testing.assert_allclose(
            actual, 255 * above / above.max() if above.any() else plane, atol=0.501
        )


@given(SIDES, SIDES, st.integers(1, 90), st.integers(1, 90))
def test_clahe_without_a_limit_makes_a_flat_image_white(height, width, across, down):
    flat = guarded(np.full((height, width, 1), 9, np.uint8))
    assert (fn.clahe(flat, tiles_x=across, tiles_y=down, clip_limit=0) == 255).all()


@given(st.integers(2, 40), st.integers(2, 40))
def test_debayer_restores_a_flat_colour(height, width):
    mosaic = guarded(np.tile(np.uint8([[10, 20], [20, 30]]), (height, width)))
    assert (fn.debayer(mosaic, blue_position=[0, 0]) == [10, 20, 30]).all()


@given(SIDES, SIDES, st.sampled_from([1, 3, 5]), st.lists(st.floats(-3, 3), min_size=6, max_size=6))
def test_warp_affine(height, width, channels, matrix):
    source, (a, b, c, d, e, f) = image(height, width, channels), matrix
    y, x = np.mgrid[:height, :width] + 0.5
    places = d * x + e * y + f - 0.5, a * x + b * y + c - 0.5
    expected = [
        ndimage.map_coordinates(plane, places, float, order=1, mode="grid-constant", cval=7)
        for plane in source.transpose(2, 0, 1)
    ]
    actual = fn.warp_affine(source, matrix=matrix, fill_value=7)
    np.testing.assert_allclose(actual, np.dstack(expected), atol=0.52)


@pytest.mark.parametrize("border", ["constant", "wrap", "reflect_101"])
@given(SIDES, st.lists(WILD, min_size=9, max_size=9))
def test_any_matrix_reads_only_the_image(border, side, matrix):
    source = guarded(np.full((side, 3, 3), 5, np.uint8))
    actual = fn.experimental.warp_perspective(
        source, matrix=matrix, border_mode=border, fill_value=5
    )
    assert (actual == 5).all()


@given(SIDES, SIDES, st.integers(-4, 4))
def test_quarter_turns_are_exact(height, width, turns):
    source = image(height, width)
    np.testing.assert_array_equal(fn.rotate(source, angle=90 * turns), np.rot90(source, turns))


@given(st.lists(st.integers(1, 20), min_size=1, max_size=3), st.floats(0.25, 6, width=32))
def test_gaussian_blur(shape, sigma):
    source, radius = guarded(noise(shape, "float32")), int(np.ceil(3 * np.float32(sigma)))
    expected = ndimage.gaussian_filter(source, sigma, mode="mirror", radius=radius)
    np.testing.assert_allclose(fn.gaussian_blur(source, sigma=sigma), expected, atol=1e-3)


@given(SIDES, SIDES, st.integers(1, 6), st.integers(1, 6), st.sampled_from([*MODES, "constant"]))
def test_filter(height, width, tall, wide, border):
    source, weights = image(height, width), noise((tall, wide), "float32") / 50
    mode = MODES.get(border, border)
    expected = ndimage.correlate(source, weights[..., None], float, mode, cval=3)
    actual = fn.filter(source, weights, np.array(3, "u1"), border=border, dtype=types.FLOAT)
    np.testing.assert_allclose(actual, expected, atol=1e-2)


def test_filter_on_volumes():
    source, weights = guarded(noise((5, 6, 7), "float32")), noise((2, 3, 4), "float32") / 50
    expected = ndimage.correlate(source, weights, mode="mirror")
    np.testing.assert_allclose(fn.filter(source, weights), expected, atol=1e-3)


def test_laplacian():
    source = guarded(noise((9, 30), "float32"))
    expected = ndimage.laplace(source, mode="mirror")
    np.testing.assert_allclose(fn.laplacian(source, smoothing_size=1), expected, atol=1e-3)


@pytest.mark.parametrize("mean", [0.3, 9, 16, 70, 4000])
def test_shot_noise_is_poisson(mean):
    drawn = fn.noise.shot(np.full(1_000_000, mean, np.float32), factor=1, seed=1)
    edges = np.unique(scipy.stats.poisson.ppf(np.linspace(0.001, 0.999, 60), mean))
    expected = np.diff([0, *scipy.stats.poisson.cdf(edges, mean), 1]) * len(drawn)
    assert scipy.stats.chisquare(np.bincount(edges.searchsorted(drawn)), expected).pvalue > 1e-3


def test_gaussian_noise_is_normal_and_independent():
    drawn = fn.noise.gaussian(guarded(np.ones(200_001, np.float32)), mean=2, stddev=3, seed=1)
    assert scipy.stats.kstest(drawn, scipy.stats.norm(3, 3).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(abs(drawn[1:] - 3), abs(drawn[:-1] - 3))[0, 1]) < 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fn.hue(x[..., :2], hue=1), "expected 3 values on the last axis"),
        (lambda x: fn.warp_affine(x, matrix=[1, 0, 0]), "expected 6 values of matrix"),
        (lambda x: fn.warp_affine(x, matrix=[0] * 6, inverse_map=False), "can be inverted"),
        (lambda x: fn.rotate(x[:0], angle=1, size=[2, 2]), "not empty"),
        (lambda x: fn.gaussian_blur(x, window_size=4), "odd window_size"),
        (lambda x: fn.gaussian_blur(x, sigma=1e9), "window below"),
        (lambda x: fn.debayer(x[:3, :, :1], blue_position=[0, 0]), "even sides"),
        (lambda x: fn.paste(x, ratio=0.5, fill_value=0), "ratio of 1 or more"),
        (lambda x: fn.multi_paste(x, shapes=[[9, 9]]), "do not fit"),
    ],
)
def test_what_does_not_fit_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(picture(4, 6))


def test_dumped_images_open_in_pillow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fn.dump_image([picture(4, 6), picture(3, 2, 1)], suffix="a")
    np.testing.assert_array_equal(Image.open("0-a-0.ppm"), picture(4, 6))
    np.testing.assert_array_equal(Image.open("1-a-0.ppm"), picture(3, 2, 1)[..., 0])
