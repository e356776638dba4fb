import numpy as np
import pytest

from dalilite import types
from tests.helpers.support import noise, picture
from tests.peers.oracle import compare, compare_graph

IMAGES = [picture(37, 50), noise((20, 71, 3)), picture(3, 2)]
SEQUENCES = [np.stack([picture(9, 21, seed=seed) for seed in range(count)]) for count in (3, 2)]
SPACES = types.RGB, types.BGR, types.GRAY, types.YCbCr


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("brightness", {"brightness": 1.4, "brightness_shift": -0.1}),
        ("contrast", {"contrast": 1.7}),
        ("contrast", {"contrast": 0.3, "contrast_center": 20}),
        ("brightness_contrast", {"brightness": 0.8, "contrast": 1.3, "brightness_shift": 0.1}),
        ("hue", {"hue": 120}),
        ("saturation", {"saturation": 1.8}),
        ("hsv", {"hue": -33, "saturation": 0.6, "value": 1.2}),
        ("color_twist", {"hue": 15, "saturation": 1.3, "brightness": 0.9, "contrast": 1.4}),
    ],
)
@pytest.mark.parametrize(
    ("source", "dtype"),
    [("uint8", None), ("uint8", types.FLOAT), ("int16", None), ("float32", None)],
)
def test_matrices(name, options, source, dtype):
    images = [image.astype(source) for image in IMAGES]
    compare(name, images, layout="HWC", steps=1, dtype=dtype, **options)


@pytest.mark.parametrize(("name", "option"), [("hue", "hue"), ("brightness", "brightness")])
def test_options_vary_by_frame(name, option):
    def graph(fn, sequences, values):
        return getattr(fn, name)(sequences, **{option: fn.per_frame(values)})

    values = [np.float32([0.5, 30, 1.5]), np.float32([0.9])]
    compare_graph(graph, SEQUENCES, values, layout="FHWC", steps=1)


@pytest.mark.parametrize("source", SPACES)
@pytest.mark.parametrize("target", SPACES)
def test_colour_spaces(source, target):
    images = [image[..., : 1 if source is types.GRAY else 3].copy() for image in IMAGES]
    if source is not target:
        options = {"image_type": source, "output_type": target}
        compare("color_space_conversion", images, layout="HWC", steps=1, **options)
    else:
        compare("copy", images, layout="HWC")


@pytest.mark.parametrize("source", ["uint8", "int16", "uint16", "int64"])
@pytest.mark.parametrize("dtype", [None, types.UINT8, types.INT32])
def test_lookup_table(source, dtype):
    keys = [np.arange(-20, 700).astype(source)]
    table = {"keys": [0, 3, 600, 3, 255], "values": [1.5, 9, 4, 2.5, 200], "default_value": 7}
    compare("lookup_table", keys, dtype=dtype, **table)


def test_equalize():
    flat = np.full((5, 6, 3), 9, np.uint8)
    compare("equalize", [*IMAGES, flat, picture(130, 140) // 3], layout="HWC")
    compare("equalize", [image[..., 0].copy() for image in IMAGES], layout="HW")
    compare("equalize", SEQUENCES, layout="FHWC")
    compare("equalize", [image.transpose(2, 0, 1).copy() for image in IMAGES], layout="CHW")


@pytest.mark.parametrize("tiles", [(1, 1), (5, 4), (8, 3)])
@pytest.mark.parametrize("limit", [0.5, 2.0, 40.0])
def test_clahe(tiles, limit):
    images = [picture(64, 80), picture(37, 50) // 2]
    options = {"tiles_x": tiles[0], "tiles_y": tiles[1], "clip_limit": limit, "layout": "HWC"}
    compare("clahe", [image[..., :1].copy() for image in images], **options)
    compare("clahe", images, luma_only=False, **options)
    # OpenCV returns from CIELAB in coarse fixed point, which is itself over a step off at times.
    compare("clahe", images, steps=2, **options)


@pytest.mark.parametrize("algorithm", ["bilinear_ocv", "edgeaware_ocv", "gray_ocv"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_debayer(algorithm, dtype):
    mosaics = [noise(shape, dtype) for shape in [(6, 80), (4, 4), (20, 34), (8, 36)]]
    positions = {"blue_position": np.int32([[0, 0], [0, 1], [1, 0], [1, 1]])}
    compare("debayer", mosaics, layout="HW", steps=1, varying=positions, algorithm=algorithm)


def test_jpeg_compression_distortion():
    qualities = {"quality": np.int32([5, 60, 140])}
    compare("jpeg_compression_distortion", IMAGES, layout="HWC", varying=qualities)
    compare("jpeg_compression_distortion", SEQUENCES, layout="FHWC")
