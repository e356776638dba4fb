"""Resizing by the nearest neighbour, or linearly without antialiasing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from dalilite import fn, types
from tests.helpers.support import noise, run

KINDS = [(np.uint8, 1), (np.uint8, 3), (np.uint8, 4), (np.int16, 2), (np.float32, 3)]
SIDES = st.one_of(st.integers(1, 20), st.integers(1, 300))


@pytest.mark.parametrize(("dtype", "channels"), KINDS)
@settings(max_examples=25)
@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES))
def test_each_pixel_blends_its_four_neighbours(dtype, channels, shape, size):
    image = noise((*shape, channels), dtype)
    zoom = [*np.divide(size, shape), 1]
    expected = ndimage.zoom(image, zoom, np.float64, order=1, mode="nearest", grid_mode=True)

    actual = fn.resize(image, size=size, antialias=False)

    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    rounding = 0 if dtype is np.float32 else 0.5
    largest = np.abs(image, dtype=np.float64).max()
    np.testing.assert_allclose(actual, expected, atol=rounding + 1e-4 * largest)


@pytest.mark.parametrize("larger", [types.INTERP_NN, types.INTERP_LINEAR])
@pytest.mark.parametrize("smaller", [types.INTERP_NN, types.INTERP_LINEAR])
def test_a_constant_filter_gives_what_one_for_each_sample_gives(guard_pages, smaller, larger):
    shapes = [(2, 1, 1, 3), (1, 40, 3, 3), (3, 9, 400, 3), (1, 200, 17, 3), (1, 5, 64, 3)]
    clips = [noise(shape) for shape in shapes]
    sizes = list(np.float32([[4, 9], [-7, 33], [20, -26], [11, 16], [12, 1]]))

    def graph(fn, clips, sizes, each_smaller):
        options = {"size": sizes, "antialias": False, "mag_filter": larger}
        return tuple(fn.resize(clips, min_filter=one, **options) for one in (smaller, each_smaller))

    actual, expected = run(graph, clips, sizes, [np.int32(smaller)] * len(clips), layout="FHWC")

    for index in range(len(clips)):
        np.testing.assert_array_equal(actual[index], expected[index], strict=True)
