"""With `pillow_filter`, resizing gives Pillow's very bytes."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from dalilite import fn, types
from tests.helpers.guards import guarded_engine
from tests.helpers.support import encode, noise, picture, pillow_pixels, run, samples

FILTERS = st.integers(0, 5)
SIDES = st.integers(1, 150)


def by_pillow(image, height, width, kind, box=None):
    planes = [
        Image.fromarray(plane).resize((width, height), kind, box)
        for plane in image.transpose(2, 0, 1)
    ]
    return np.stack(planes, axis=-1)


@given(st.tuples(SIDES, SIDES, st.integers(1, 5)), SIDES, SIDES, FILTERS)
@example((900, 4, 3), 30, 7, Image.BICUBIC)
@example((3, 3000, 1), 3, 5, Image.LANCZOS)
@example((64, 64, 3), 32, 32, Image.BOX)
def test_any_size_and_filter(shape, height, width, kind):
    image = noise(shape)
    with guarded_engine():
        actual = fn.resize(image, size=[height, width], pillow_filter=kind)
    np.testing.assert_array_equal(actual, by_pillow(image, height, width, kind), strict=True)


@given(st.lists(st.floats(0, 40, width=32), min_size=4, max_size=4), FILTERS)
def test_a_region_is_pillows_box(numbers, kind):
    image, (top, left, down, across) = noise((81, 90, 3)), numbers
    bottom, right = np.float32([top + down + 1, left + across + 1]).tolist()
    region = {"roi_start": [top, left], "roi_end": [bottom, right]}
    actual = fn.resize(image, size=[33, 20], pillow_filter=kind, **region)
    np.testing.assert_array_equal(
        actual, by_pillow(image, 33, 20, kind, (left, top, right, bottom))
    )


@pytest.mark.parametrize("output_layout", ["CHW", "HWC"])
def test_a_fused_chain_with_a_filter_for_each_sample(guard_pages, output_layout):
    files = [encode(picture(300 - 30 * kind, 200 + 41 * kind)) for kind in range(6)]
    mean, std = np.float32([120, 110, 100]), np.float32([50, 60, 70])

    def graph(fn, files, kinds):
        images = fn.resize(fn.decoders.image(files), size=[100, 130], pillow_filter=kinds)
        window = {"crop": [64, 96], "crop_pos_x": 1.0, "mirror": kinds % 2}
        return fn.crop_mirror_normalize(
            images, **window, mean=mean, std=std, output_layout=output_layout
        )

    (outputs,) = run(graph, files, list(np.arange(6)))
    for kind, (file, actual) in enumerate(zip(files, samples(outputs), strict=True)):
        window = by_pillow(pillow_pixels(file), 100, 130, kind)[18:82, 34:]
        expected = (window[:, :: -1 if kind % 2 else 1] - mean) / std
        actual = actual.transpose(1, 2, 0) if output_layout == "CHW" else actual
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_frames_planes_and_floats():
    frames = noise((2, 3, 20, 30))
    options = {"size": [9, 41], "pillow_filter": Image.BILINEAR, "dtype": types.FLOAT}
    (output,) = run(lambda fn, x: fn.resize(x, **options), [frames], layout="FCHW")
    expected = [by_pillow(one.transpose(1, 2, 0), 9, 41, Image.BILINEAR) for one in frames]
    np.testing.assert_array_equal(output.at(0), np.float32(expected).transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (np.float32, {}, "takes uint8 images"),
        (np.uint8, {"interp_type": types.INTERP_CUBIC}, "excludes interp_type"),
        (np.uint8, {"roi_start": [0, 0], "roi_end": [9, 9]}, "inside the image"),
        (np.uint8, {"pillow_filter": 6}, "expected a filter"),
    ],
)
def test_what_pillow_does_not_do_is_refused(dtype, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fn.resize(noise((8, 8, 3), dtype), size=[4, 4], **{"pillow_filter": 2} | options)
