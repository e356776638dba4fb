import numpy as np
import pytest
from scipy import ndimage, stats

from dalilite import fn, types
from tests.helpers.support import noise, run, samples


@pytest.mark.parametrize(("origin", "shift"), [("center", 0), ("corner", 0.5)])
def test_remap_interpolates_at_the_positions_of_the_maps(origin, shift):
    image = noise((23, 31, 1), np.float32)
    x, y = np.random.default_rng(0).uniform(-3, 34, (2, 11, 43))
    expected = ndimage.map_coordinates(
        image[..., 0], [y - shift, x - shift], order=1, mode="grid-constant"
    )

    actual = fn.experimental.remap(image, x, y[..., None], pixel_origin=origin)

    np.testing.assert_allclose(actual[..., 0], expected, atol=1e-4 * abs(image).max())


def test_remap_takes_a_map_for_each_frame_or_one_for_all():
    clip = noise((2, 5, 7, 3))
    y, x = np.indices((5, 7), np.float32)

    def graph(fn, clip, x, y):
        options = {"interp": types.INTERP_NN, "pixel_origin": "center"}
        return fn.experimental.remap(clip, fn.per_frame(x), y, **options)

    (output,) = run(graph, [clip], [np.stack([x, 6 - x])], [4 - y], layout="FHWC")

    np.testing.assert_array_equal(output[0], [clip[0, ::-1], clip[1, ::-1, ::-1]])


def test_remap_refuses_maps_that_differ_or_have_channels():
    image = noise((5, 7, 3))
    with pytest.raises(ValueError, match=r"maps of one size, got \[5, 7\] and \[5, 6\]"):
        fn.experimental.remap(image, np.zeros((5, 7)), np.zeros((5, 6)))
    with pytest.raises(ValueError, match="at most one channel"):
        fn.experimental.remap(image, np.zeros((5, 7, 2)), np.zeros((5, 7, 2)))


PLACES = np.indices((150, 170), np.int16).transpose(1, 2, 0).copy()


@pytest.mark.parametrize("degree", [2, 5])
def test_jitter_draws_each_shift_evenly_and_independently(degree):
    (output,) = run(lambda fn, x: fn.jitter(x, nDegree=degree), [PLACES] * 2)
    first, second = (one - PLACES + degree // 2 for one in samples(output))

    inner = slice(3, -3, 2), slice(3, -3, 2)
    neighbours = (np.roll(first, 1, axis)[inner] for axis in range(2))
    for other in second[inner], *neighbours:
        draws = np.concatenate([first[inner], other], axis=-1).reshape(-1, 4)
        counts = np.bincount(np.ravel_multi_index(draws.T, [degree] * 4), minlength=degree**4)
        assert stats.chisquare(counts).pvalue > 1e-4


def test_jitter_stays_within_the_image_and_obeys_its_mask_and_its_seed():
    def graph(fn, x, mask):
        return fn.jitter(x + np.int16(1), nDegree=500, mask=mask, seed=3)

    masks = [np.int32(1), np.int32(0)]
    (output,), (again,) = (run(graph, [PLACES] * 2, masks, threads=count) for count in (1, 2))

    moved, kept = samples(output)
    assert moved.min() == 1
    assert moved.max(axis=(0, 1)).tolist() == [150, 170]
    np.testing.assert_array_equal(kept, PLACES + 1)
    np.testing.assert_array_equal(moved, again[0])
