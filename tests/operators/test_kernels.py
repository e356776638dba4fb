"""Operators against plain NumPy, over random shapes, with guard pages behind all memory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dalilite import fn, types
from dalilite.tensors import TensorCPU
from tests.helpers.guards import guarded
from tests.helpers.support import noise

extents = st.one_of(st.integers(0, 4), st.integers(1, 4), st.integers(5, 70))
PADDINGS = {
    "pad": "constant",
    "edge": "edge",
    "reflect": "symmetric",
    "reflect_101": "reflect",
    "wrap": "wrap",
}


pytestmark = pytest.mark.usefixtures("guard_pages")


@st.composite
def arrays(draw, dtypes=("u1", "i2", "f4", "f8"), min_axes=1, max_axes=4, least=0):
    shape = draw(
        st.lists(extents, min_size=min_axes, max_size=max_axes).filter(lambda s: np.prod(s) < 1e5)
    )
    return guarded(noise(np.maximum(shape, least), draw(st.sampled_from(dtypes))))


def per_axis(data, array, low, high):
    return [data.draw(st.integers(low, extent + high)) for extent in array.shape]


@settings(max_examples=400)
@given(arrays(least=1), st.sampled_from(list(PADDINGS)), st.data())
def test_slice_is_padding_then_indexing(array, policy, data):
    whole = [data.draw(st.booleans()) for _ in array.shape]
    start = np.where(whole, 0, per_axis(data, array, -6, 2))
    end = np.where(whole, array.shape, np.maximum(start, per_axis(data, array, -6, 6)))
    padded = np.pad(array, 6, PADDINGS[policy])

    actual = fn.slice(
        array, start=start, end=end, axes=range(array.ndim), out_of_bounds_policy=policy
    )

    np.testing.assert_array_equal(
        actual, padded[tuple(map(slice, start + 6, end + 6))], strict=True
    )


@settings(max_examples=200)
@given(arrays(), st.data())
def test_pad_with_empty_samples_too(array, data):
    shape = np.maximum(per_axis(data, array, 0, 9), np.maximum(array.shape, 1))
    expected = np.full(shape, 7, array.dtype)
    expected[tuple(map(slice, array.shape))] = array
    np.testing.assert_array_equal(fn.pad(array, shape=shape, fill_value=7), expected, strict=True)


@settings(max_examples=300)
@given(arrays(least=1), st.data())
def test_erase_with_a_colour_on_any_axis(array, data):
    axis = data.draw(st.integers(0, array.ndim - 1))
    colour = np.arange(array.shape[axis]) + 1
    start, size = np.array(per_axis(data, array, -3, 0)), np.array(per_axis(data, array, 0, 3))
    box = tuple(map(slice, np.maximum(start, 0), np.maximum(start + size, 0)))
    expected = array.copy()
    expected[box] = np.broadcast_to(
        colour.reshape(-1, *[1] * (array.ndim - axis - 1)), array.shape
    )[box]

    tensor = TensorCPU(array, "XYZ"[:axis] + "C" + "XYZ"[axis : array.ndim - 1])
    actual = fn.erase(tensor, anchor=start, shape=size, axes=range(array.ndim), fill_value=colour)

    np.testing.assert_array_equal(actual, expected, strict=True)


@settings(max_examples=200)
@given(
    arrays(min_axes=4),
    st.sampled_from(["DHWC", "CDHW"]),
    st.lists(st.booleans(), min_size=3, max_size=3),
)
def test_flip(array, layout, flips):
    actual = fn.flip(
        TensorCPU(array, layout), depthwise=flips[0], vertical=flips[1], horizontal=flips[2]
    )
    axes = [layout.index(name) for name, flip in zip("DHW", flips, strict=True) if flip]
    np.testing.assert_array_equal(actual, np.flip(array, axes), strict=True)


@settings(max_examples=150)
@given(arrays(["u1"], 3, 3, least=1), st.permutations("HWC"), st.booleans(), st.data())
def test_crop_mirror_normalize(image, order, mirror, data):
    image = guarded(image[..., : data.draw(st.sampled_from([1, 3, 70]))])
    height, width, channels = image.shape
    crop = data.draw(st.integers(1, height + 5)), data.draw(st.integers(1, width + 20))
    mean, std = np.arange(channels) * 3.0, np.arange(channels) + 2.0
    padded = np.pad((image - mean) / std, [(0, 5), (0, 20), (0, 0)], constant_values=-9)
    expected = padded[: crop[0], : crop[1]][:, :: -1 if mirror else 1]

    actual = fn.crop_mirror_normalize(
        image, crop=crop, crop_pos_x=0, crop_pos_y=0, mean=mean, std=std, mirror=mirror,
        out_of_bounds_policy="pad", fill_values=-9, output_layout="".join(order),
    )  # fmt: skip

    np.testing.assert_allclose(actual, expected.transpose(["HWC".index(n) for n in order]), 1e-6)


@settings(max_examples=200)
@given(arrays(["u1", "f4"], least=1), st.data())
def test_normalize_over_any_axes(array, data):
    axes = tuple(data.draw(st.sets(st.integers(0, array.ndim - 1), min_size=1)))
    values = array.astype(np.float64)
    expected = (values - values.mean(axes, keepdims=True)) / np.sqrt(
        values.var(axes, keepdims=True) + 1
    )
    np.testing.assert_allclose(fn.normalize(array, axes=axes, epsilon=1), expected, atol=2e-5)


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (999, 3)])
def test_normalizing_a_constant_gives_zeros(shape, batch):
    for output in fn.normalize([np.full(shape, 0.1, np.float32)] * 3, batch=batch):
        np.testing.assert_array_equal(output, np.zeros(shape, np.float32), strict=True)


def test_normalize_keeps_a_small_variance_beside_a_large_mean():
    values = np.tile(np.float32([1e6, 1e6 + 2]), 100_000)
    np.testing.assert_allclose(fn.normalize(values)[:2], [-1, 1], 1e-6)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i4", "i8", "u8"])
def test_cast_saturates_and_rounds_halves_away(dtype):
    values = np.tile(np.float32([0.5, 2.5, 0.49999997, -2.5, np.nan, np.inf, -np.inf, 1e30]), 3)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert (
        fn.cast(values, dtype=np.dtype(dtype)).tolist()
        == [1, 3, 0, max(-3, low), 0, high, low, high] * 3
    )


def test_every_float16_survives_a_round_trip():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    singles = fn.cast(halves, dtype=types.FLOAT)
    np.testing.assert_array_equal(singles, halves.astype(np.float32), strict=True)
    np.testing.assert_array_equal(fn.cast(singles, dtype=types.FLOAT16), halves, strict=True)


def triangle_weights(source, target):
    """The antialiased linear filter as a matrix, with borders that repeat."""
    scale = source / target
    radius = max(scale, 1)
    taps = np.arange(-int(radius) - 2, source + int(radius) + 2)
    weights = np.maximum(
        1 - abs(taps + 0.5 - (np.arange(target)[:, None] + 0.5) * scale) / radius, 0
    )
    return weights / weights.sum(1, keepdims=True) @ np.eye(source)[taps.clip(0, source - 1)]


@settings(max_examples=200)
@given(
    arrays(["u1", "f4"], 4, 4, least=1),
    st.lists(st.one_of(extents, st.just(270)), min_size=3, max_size=3),
)
def test_resize_is_a_product_with_each_axiss_weights(volume, size):
    size = [max(size[0] % 6, 1), max(size[1] % 100, 1), max(size[2], 1)]
    expected = volume.astype(np.float64)
    for axis, target in enumerate(size):
        weights = triangle_weights(volume.shape[axis], target)
        expected = np.moveaxis(np.tensordot(weights, expected, (1, axis)), 0, axis)

    actual = np.asarray(fn.resize(TensorCPU(volume, "DHWC"), size=size))

    assert actual.dtype == volume.dtype
    np.testing.assert_allclose(actual, expected, atol=0.51 if volume.dtype == np.uint8 else 0.01)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("width", [3, 11, 300])
def test_shrinking_much_without_antialiasing_blends_the_four_neighbours(channels, width):
    image = noise((19, 29 * width + 5, channels))
    expected = image.astype(float)
    for axis, size in enumerate([9, width]):
        centres = (np.arange(size) + 0.5) * image.shape[axis] / size - 0.5
        before = np.floor(centres).astype(int)
        share = np.expand_dims(centres - before, [other for other in range(3) if other != axis])
        near, far = expected.take(before, axis), expected.take(before + 1, axis)
        expected = near + (far - near) * share

    options = {"size": [9, width], "antialias": False}
    assert np.abs(fn.resize(image, **options) - expected).max() < 1
    assert np.abs(fn.resize_crop_mirror(image, mirror=1, **options) - expected[:, ::-1]).max() < 1


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(types.INTERP_CUBIC, Image.BICUBIC), (types.INTERP_LANCZOS3, Image.LANCZOS)],
)
def test_wide_filters_agree_with_pillow_away_from_the_border(ours, theirs):
    image = noise((90, 130, 1), np.float32)
    expected = np.asarray(Image.fromarray(image[..., 0]).resize((50, 140), theirs))
    actual = fn.resize(image, size=[140, 50], interp_type=ours)[..., 0]
    # DALI's filters are interpolated from tables, which are right to a thousandth.
    np.testing.assert_allclose(
        actual[6:-6, 6:-6], expected[6:-6, 6:-6], atol=1e-3 * abs(image).max()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fn.resize(x, size=[np.nan, 2]), "below 2\\*\\*31"),
        (lambda x: fn.resize(x, size=[2e9, 2]), "at most 2\\*\\*24"),
        (
            lambda x: fn.resize(x, size=[2, 2], roi_start=[0, 0], roi_end=[1e9, 1]),
            "at most 2\\*\\*24",
        ),
        (lambda x: fn.resize(x, size=[2, 2, 2]), "1 or 2 values of size"),
        (lambda x: fn.resize(x[..., 0], size=2), "one of the layouts"),
        (lambda x: fn.random_resized_crop(x[:0], size=2), "empty image"),
        (lambda x: fn.crop(x, crop=[2, 2], crop_pos_x=np.nan), "from 0 to 1"),
        (lambda x: fn.crop(x, crop=[2e9, 2e9], out_of_bounds_policy="pad"), "1 TiB"),
        (lambda x: fn.crop(x[:0], crop=[2, 2], out_of_bounds_policy="edge"), "no edge"),
        (lambda x: fn.slice(x, start=[3, 3], end=[1, 1]), "end after it starts"),
        (lambda x: fn.slice(x, start=[0, 0], shape=[9, 9]), "out of bounds"),
        (lambda x: fn.slice(x, start=0, axes=[3]), "axes of a sample with 3"),
        (lambda x: fn.pad(x, align=0), "positive align"),
        (lambda x: fn.pad(x, shape=9, fill_value=np.nan), "uint8 can hold"),
        (lambda x: fn.erase(x, anchor=[0, 0, 0], shape=[1, 1, 1]), "2 numbers a box"),
        (lambda x: fn.erase(x, anchor=[0, np.inf], shape=[1, 1]), "finite boxes"),
        (
            lambda x: fn.erase(x, anchor=[0, 0], shape=[1, 1], fill_value=[1, 2]),
            "1 fill value or 3",
        ),
        (lambda x: fn.crop_mirror_normalize(x, mean=[1, 2]), "1 value or 3"),
        (lambda x: fn.crop_mirror_normalize(x, std=0), "no 0 in std"),
        (lambda x: fn.crop_mirror_normalize(x, output_layout="HW"), "an order of 'HWC'"),
        (lambda x: fn.normalize(x, mean=np.zeros((1, 1, 2))), r"shape \(1, 1, 3\)"),
    ],
)
def test_bad_arguments_never_reach_a_kernel(call, message):
    with pytest.raises(ValueError, match=message):
        call(noise((4, 5, 3)))
