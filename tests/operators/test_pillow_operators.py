"""`fn.pillow` against Pillow itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from dalilite import fn
from tests.helpers.support import noise, picture, run

SIZES = [(1, 1), (2, 9), (7, 2), (3, 3), (33, 50), (97, 131)]
FACTORS = [0, 0.1, 0.55, 1, 1.81, 3.3, -0.4]
with_channels = pytest.mark.parametrize("channels", [1, 3])


def images_of(channels):
    """Photograph-like ones of all `SIZES`, then a noisy, a dull and a flat one."""
    rough = noise((40, 67, channels))
    return [*(picture(*size, channels) for size in SIZES), rough, rough // 5 + 70, rough * 0 + 9]


def through_pillow(change, image):
    return np.atleast_3d(change(Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)))


def assert_as_pillow(operator, change, images, **options):
    for actual, image in zip(operator(images, **options), images, strict=True):
        np.testing.assert_array_equal(actual, through_pillow(change, image), strict=True)


@with_channels
@pytest.mark.parametrize("factor", FACTORS)
@pytest.mark.parametrize(
    ("operator", "enhancer"),
    [
        (fn.pillow.brightness, ImageEnhance.Brightness),
        (fn.pillow.contrast, ImageEnhance.Contrast),
        (fn.pillow.saturation, ImageEnhance.Color),
        (fn.pillow.sharpness, ImageEnhance.Sharpness),
    ],
)
def test_enhancing(operator, enhancer, factor, channels):
    def change(image):
        return enhancer(image).enhance(factor)

    assert_as_pillow(operator, change, images_of(channels), factor=factor)


@with_channels
@pytest.mark.parametrize(
    ("name", "options", "change"),
    [
        ("autocontrast", {}, ImageOps.autocontrast),
        ("equalize", {}, ImageOps.equalize),
        ("grayscale", {}, ImageOps.grayscale),
        ("posterize", {"bits": 3}, lambda image: ImageOps.posterize(image, 3)),
        ("posterize", {"bits": 8}, lambda image: image),
        ("posterize", {"bits": 0}, lambda image: image.point(lambda _: 0)),
        ("solarize", {}, ImageOps.solarize),
        ("solarize", {"threshold": 76.5}, lambda image: ImageOps.solarize(image, 76.5)),
        ("solarize", {"threshold": 0}, ImageOps.invert),
        ("solarize_add", {"addend": 140}, lambda image: image.point(lambda x: x + 140 * (x < 128))),
    ],
)
def test_curves_and_grey(name, options, change, channels):
    assert_as_pillow(getattr(fn.pillow, name), change, images_of(channels), **options)


@pytest.mark.parametrize("shift", [0, 0.07, -0.31, 0.5])
def test_hue(shift):
    def change(image):
        hue, saturation, value = image.convert("HSV").split()
        hue = hue.point(lambda level: (level + int(shift * 255)) % 256)
        return Image.merge("HSV", (hue, saturation, value)).convert("RGB")

    assert_as_pillow(fn.pillow.hue, change, [*images_of(3), noise((500, 500, 3))], shift=shift)


@with_channels
@pytest.mark.parametrize("radius", [0, 0.1, 0.9, 2, 5.5, 250])
def test_gaussian_blur(radius, channels):
    def change(image):
        return image.filter(ImageFilter.GaussianBlur(radius))

    assert_as_pillow(fn.pillow.gaussian_blur, change, images_of(channels), radius=radius)


# Round numbers put many positions exactly on the edge between two pixels.
_linear = st.floats(-2, 2) | st.sampled_from([0, 0, 1, 0.3, 0.8, -0.2])
_shift = st.floats(-60, 60) | st.sampled_from([0, 0.5, -7, 2.4])
_tilt = st.floats(-0.004, 0.004)
AFFINE = st.tuples(_linear, _linear, _shift, _linear, _linear, _shift)
SCALING = st.tuples(_linear, st.just(0), _shift, st.just(0), _linear, _shift)
PERSPECTIVE = st.builds(lambda affine, *tilts: (*affine, *tilts), AFFINE, _tilt, _tilt)


def warped_both_ways(image, coefficients, size, resample):
    fill = (200, 7, 99)[: image.shape[2]]
    method = Image.Transform.AFFINE if len(coefficients) == 6 else Image.Transform.PERSPECTIVE
    kind = Image.Resampling[resample.upper()]
    expected = through_pillow(
        lambda one: one.transform(size[::-1], method, coefficients, kind, fillcolor=fill), image
    )
    options = {"coefficients": coefficients, "size": size, "resample": resample, "fill": fill}
    return fn.pillow.transform(image, **options).astype(int), expected


@pytest.mark.parametrize(
    ("resample", "channels", "maps"),
    [
        ("nearest", 3, AFFINE | SCALING),
        ("nearest", 1, PERSPECTIVE),
        ("bilinear", 3, PERSPECTIVE),
        ("bicubic", 3, AFFINE | SCALING),
        ("bicubic", 1, AFFINE),
    ],
)
@given(st.data(), st.sampled_from(SIZES), st.sampled_from([(1, 1), (41, 59), (9, 300)]))
def test_transform(resample, channels, maps, data, own_size, size):
    image = noise((*own_size, channels))
    actual, expected = warped_both_ways(image, data.draw(maps), size, resample)
    np.testing.assert_allclose(actual, expected, atol=resample != "nearest")


def test_interpolated_bytes_are_nearly_all_equal():
    coefficients = 0.8713, 0.4909, -20.37, -0.4909, 0.8713, 41.11
    actual, expected = warped_both_ways(picture(200, 200), coefficients, (200, 200), "bicubic")
    assert np.mean(actual != expected) < 1e-3


def test_positions_too_far_for_fixed_point():
    image = noise((3, 40_000, 3))
    actual, expected = warped_both_ways(image, (1.0137, 0.31, 0.2, 0, 1, 0), (3, 39_000), "nearest")
    assert np.mean(actual != expected) < 1e-3  # Only at ties. Fixed point would drift far more.


def test_each_frame_has_its_own_mean_and_factor():
    frames, factors = np.stack([picture(9, 20), picture(9, 20) // 2]), np.float32([0.5, 1.5])
    (result,) = run(
        lambda fn, frames, factors: fn.pillow.contrast(frames, factor=fn.per_frame(factors)),
        [frames],
        [factors],
        layout="FHWC",
    )
    for actual, frame, factor in zip(np.array(result[0]), frames, factors, strict=True):
        expected = ImageEnhance.Contrast(Image.fromarray(frame)).enhance(factor)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("posterize", {"bits": 9}, "bits from 0 to 8, got 9"),
        ("brightness", {"factor": np.inf}, "finite factor, got inf"),
        ("hue", {"shift": 30}, "shift from -0.5 to 0.5, got 30"),
        ("gaussian_blur", {"radius": -1}, "radius from 0 to 250, got -1"),
        ("transform", {"coefficients": [1, 0, 0]}, "6 or 8 coefficients, got 3"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(fn.pillow, name)(picture(5, 5), **options)


def test_other_images_are_refused():
    with pytest.raises(ValueError, match="1 or 3 channels, got 4"):
        fn.pillow.equalize(noise((5, 5, 4)))
    with pytest.raises(TypeError, match="uint8"):
        fn.pillow.sharpness(noise((5, 5, 3), np.float32), factor=2)
