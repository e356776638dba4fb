import numpy as np
import pytest
from PIL import Image

from dalilite import types
from tests.helpers.support import encode, noise, oriented, picture, png16
from tests.peers.oracle import compare

f32, i32 = np.float32, np.int32


def jpegs():
    image = picture(45, 61)
    return [
        *(encode(image, subsampling=kind) for kind in range(3)),
        encode(image, progressive=True),
        encode(image[..., 0]),
        *(encode(image, exif=oriented(turn)) for turn in range(2, 9)),
    ]


def others():
    image = Image.fromarray(picture(45, 61, 4))
    return [
        *(encode(image.convert(mode), "PNG") for mode in ("RGB", "RGBA", "P", "1", "L")),
        *(encode(image.convert("RGB"), kind) for kind in ("BMP", "TIFF", "PPM", "JPEG2000")),
        encode(image, "WEBP", lossless=True),
        png16(noise((45, 61, 1), "u2")),
        png16(noise((45, 61, 3), "u2")),
    ]


@pytest.mark.parametrize("space", [types.RGB, types.BGR])
def test_every_format(space):
    odd = [encode(Image.fromarray(picture(9, 9)).convert("CMYK")), encode(picture(9, 9, 2), "PNG")]
    compare("decoders.image", jpegs() + others() + odd, output_type=space)


def test_any_data_keeps_the_channels():
    compare("decoders.image", jpegs()[:4] + others(), output_type=types.ANY_DATA)


def test_grey_is_a_jpeg_files_own_luma():
    compare("decoders.image", jpegs(), output_type=types.GRAY)


@pytest.mark.parametrize("space", [types.GRAY, types.YCbCr])
def test_computed_colour_spaces(space):
    # Not exact: DALI rounds differently from one format's library to the next.
    compare("decoders.image", jpegs()[:4] + others(), output_type=space, steps=1)


@pytest.mark.parametrize("dtype", [types.UINT16, types.INT16, types.INT8, types.FLOAT])
def test_types_scale_to_their_range(dtype):
    files = [*jpegs(), others()[0], *others()[-2:]]
    compare("decoders.image", files, dtype=dtype, steps=dtype is not types.UINT16)


def test_orientation_can_be_ignored():
    compare("decoders.image", jpegs(), adjust_orientation=False)


@pytest.mark.parametrize(
    "options",
    [
        {"crop": [20, 30]},
        {"crop_h": 9, "crop_w": 8, "crop_pos_x": 0.9, "crop_pos_y": 0.1, "rounding": "truncate"},
    ],
)
def test_image_crop(options):
    compare("decoders.image_crop", jpegs() + others(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"start": [3, 17], "shape": [20, 11]},
        {"rel_start": [0.2], "rel_end": [0.9], "axis_names": "H"},
        {"start": [3, 17], "end": [20, 30], "axes": [0, 1]},
    ],
)
def test_image_slice(options):
    compare("decoders.image_slice", jpegs() + others(), **options)


def test_image_slice_inputs():
    count = len(jpegs())
    compare("decoders.image_slice", jpegs(), [f32([0.1, 0.2])] * count, [f32([0.5, 0.7])] * count)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"adjust_orientation": False, "dtype": types.FLOAT},
        {"image_type": types.GRAY},
        {"image_type": types.ANY_DATA},
    ],
)
def test_peek_image_shape(options):
    compare("peek_image_shape", jpegs() + others(), **options)
