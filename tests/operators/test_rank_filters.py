"""`dilate`, `erode` and `median_blur`, against windows that NumPy cuts from a padded image."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from dalilite import fn
from tests.helpers.support import noise, run, samples

PADDING = {"replicate": "edge", "reflect": "symmetric", "reflect_101": "reflect", "wrap": "wrap"}


def ranked(image, reduce, size, anchor=None, mode="edge", **padding):
    (width, height), (left, above) = size, anchor or (size[0] // 2, size[1] // 2)
    margins = [(above, height - 1 - above), (left, width - 1 - left), (0, 0)][: image.ndim]
    windows = sliding_window_view(np.pad(image, margins, mode, **padding), (height, width), (0, 1))
    return reduce(windows, axis=(-2, -1)).astype(image.dtype)


@st.composite
def masks(draw):
    size = draw(st.integers(1, 40)), draw(st.integers(1, 20))
    return size, tuple(draw(st.integers(0, side - 1)) for side in size)


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 80), st.integers(1, 70), st.integers(1, 5)),
    masks(),
    st.sampled_from(sorted(PADDING)),
)
def test_dilation_takes_the_largest_value_under_any_mask_and_border(shape, mask, border):
    # Few pixels are bright, so that a large mask does not give white everywhere.
    image = (255 * np.random.default_rng(0).random(shape) ** 99).astype(np.uint8)
    size, anchor = mask

    actual = fn.experimental.dilate(image, mask_size=size, anchor=anchor, border_mode=border)

    np.testing.assert_array_equal(
        actual, ranked(image, np.max, *mask, PADDING[border]), strict=True
    )


@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_erosion_repeats_and_ignores_a_constant_border(iterations):
    expected = image = noise((41, 37), np.float32) + 500
    for _ in range(iterations):
        expected = ranked(expected, np.min, (4, 5), mode="constant", constant_values=np.inf)

    actual = fn.experimental.erode(image, mask_size=[4, 5], iterations=iterations)

    np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_huge_mask_covers_the_image_in_little_memory():
    image = noise((9, 11, 3))
    actual = fn.experimental.dilate(image, mask_size=2**31 - 1, iterations=2**31 - 1)
    assert (actual == image.max(axis=(0, 1))).all()


def test_threads_share_a_large_image():
    image = noise((1500, 900, 3))
    outputs = run(
        lambda fn, x: (
            fn.experimental.dilate(x, mask_size=[1, 9]),
            fn.experimental.median_blur(x),
        ),
        [image],
    )
    np.testing.assert_array_equal(outputs[0][0], ranked(image, np.max, (1, 9)))
    np.testing.assert_array_equal(samples(outputs[1])[0][:, 440:460], _medians(image, 440, 460))


def _medians(image, start, stop):
    return ranked(image[:, start - 1 : stop + 1], np.median, (3, 3))[:, 1:-1]


@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        *((size, np.uint8) for size in [(3, 3), (1, 5), (7, 7), (1, 1), (19, 21), (3, 17)]),
        ((3, 5), np.float32),
        ((17, 3), np.float32),
        ((5, 1), np.int16),
    ],
)
def test_the_median_is_that_of_each_window(size, dtype):
    for shape in (1, 1, 1), (2, 3, 5), (67, 45), (3, 700, 3):
        image = noise(shape, dtype)
        actual = fn.experimental.median_blur(image, window_size=size)
        np.testing.assert_array_equal(actual, ranked(image, np.median, size), strict=True)


@pytest.mark.parametrize(
    ("name", "reduce", "dtype"),
    [("median_blur", np.median, "u1"), ("dilate", np.max, "u1"), ("erode", np.min, "f4")],
)
@settings(max_examples=40)
@given(st.tuples(st.integers(1, 11), st.integers(1, 40), st.sampled_from([1, 2, 3, 9, 37])))
def test_a_window_of_three_by_three_repeats_the_edge(name, reduce, dtype, shape):
    image = noise(shape, dtype)
    actual = getattr(fn.experimental, name)(image)
    np.testing.assert_array_equal(actual, ranked(image, reduce, (3, 3)), strict=True)


@pytest.mark.parametrize("border", sorted(PADDING))
def test_the_default_mask_honours_each_border(border):
    image = noise((7, 45, 3))
    actual = fn.experimental.dilate(image, border_mode=border)
    np.testing.assert_array_equal(actual, ranked(image, np.max, (3, 3), mode=PADDING[border]))


def test_each_frame_and_each_sample_may_have_its_own_window():
    clips = [noise((3, 2, 13, 17), seed=seed) for seed in range(2)]
    sizes = [np.int32([[3, 3], [7, 7], [5, 1]]), np.int32([[1, 3]])]

    def graph(fn, clips, sizes):
        return (
            fn.experimental.median_blur(clips, window_size=fn.per_frame(sizes)),
            fn.experimental.dilate(clips, mask_size=fn.per_frame(sizes)),
        )

    for output, reduce in zip(
        run(graph, clips, sizes, layout="FCHW"), [np.median, np.max], strict=True
    ):
        assert output.layout() == "FCHW"
        for actual, clip, own in zip(samples(output), clips, sizes, strict=True):
            for frame, plane in np.ndindex(3, 2):
                expected = ranked(clip[frame, plane], reduce, own[frame % len(own)])
                np.testing.assert_array_equal(actual[frame, plane], expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("median_blur", {"window_size": [4, 3]}, r"odd window_size from 1 to 255, got \[4, 3\]"),
        ("median_blur", {"window_size": 257}, "odd window_size from 1 to 255"),
        ("dilate", {"mask_size": [0, 3]}, "positive mask_size"),
        ("dilate", {"anchor": [3, 0]}, r"an anchor in it, got \[3, 3\] and \[3, 0\]"),
        ("dilate", {"iterations": -1}, "iterations, got -1"),
    ],
)
def test_an_impossible_window_is_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(fn.experimental, name)(noise((5, 5, 3)), **options)
