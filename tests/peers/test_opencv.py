"""The operators that DALI has only on the GPU, against OpenCV, as DALI's own tests have them."""

import cv2
import numpy as np
import pytest

from dalilite import fn, types
from tests.helpers.support import noise, picture

IMAGE = picture(45, 67)
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "replicate": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "reflect_101": cv2.BORDER_REFLECT_101,
}


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(("name", "image"), [("dilate", IMAGE), ("erode", noise((31, 20), "f4"))])
def test_morphology(name, image, border):
    for size, anchor, count in [((3, 3), (-1, -1), 1), ((4, 9), (0, 6), 1), ((2, 6), (-1, -1), 3)]:
        mask = cv2.getStructuringElement(cv2.MORPH_RECT, size)
        expected = getattr(cv2, name)(image, mask, None, anchor, count, BORDERS[border])
        options = {"mask_size": size, "anchor": anchor, "iterations": count, "border_mode": border}
        actual = getattr(fn.experimental, name)(image, **options)
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("side", [3, 7, 17, 61, 255])
def test_median_blur(side):
    actual = fn.experimental.median_blur(IMAGE, window_size=side)
    np.testing.assert_array_equal(actual, cv2.medianBlur(IMAGE, side), strict=True)


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [(types.INTERP_NN, cv2.INTER_NEAREST, 0), (types.INTERP_LINEAR, cv2.INTER_LINEAR, 1)],
)
def test_remap(ours, theirs, tolerance):
    # OpenCV 4 rounds positions to 1/32 of a pixel, so these lie on that grid.
    x, y = np.float32(np.random.default_rng(0).integers(-99, 2300, (2, 30, 51)) / 32)
    actual = fn.experimental.remap(IMAGE, x, y, interp=ours, pixel_origin="center")
    np.testing.assert_allclose(actual, cv2.remap(IMAGE, x, y, theirs), 0, tolerance, strict=True)


@pytest.mark.parametrize("size", [(29, 31), (101, 90)])
def test_resize(size):
    actual = fn.experimental.resize(IMAGE, size=size, antialias=False)
    np.testing.assert_allclose(actual, cv2.resize(IMAGE, size[::-1]), 0, 1, strict=True)
