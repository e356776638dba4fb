import io
import struct

import numpy as np
import pytest
from PIL import Image

from dalilite import fn, pipeline_def, types
from tests.helpers.support import (
    as_bytes,
    encode,
    noise,
    oriented,
    picture,
    pillow_pixels,
    png16,
    resampled,
    upright_pixels,
)

FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "PPM", "JPEG2000", "AVIF"]


def decode_folder(folder):
    @pipeline_def(batch_size=4)
    def pipeline():
        files, _ = fn.readers.file(file_root=folder)
        images = fn.resize(fn.decoders.image_random_crop(files), size=[8, 8])
        return fn.crop_mirror_normalize(images)

    return list(pipeline())


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_told_by_content(kind):
    content = encode(picture(30, 41), kind)

    np.testing.assert_array_equal(fn.decoders.image(content), pillow_pixels(content), strict=True)
    assert fn.peek_image_shape(content).tolist() == [30, 41, 3]


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "TIFF", "PNG", "MPO"])
def test_the_first_frame_is_decoded(kind):
    frames = [Image.new("RGB", (8, 8), colour) for colour in ("white", "black")]
    content = encode(frames[0], kind, save_all=True, append_images=frames[1:])
    assert fn.decoders.image(content).min() > 250


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        *((kind, {}) for kind in ("PNG", "WEBP", "TIFF", "AVIF")),
    ],
)
def test_images_and_their_crops_are_upright(kind, options, orientation):
    content = encode(picture(30, 41), kind, exif=oriented(orientation), **options)
    expected = upright_pixels(content)

    assert expected.shape == ((41, 30, 3) if orientation > 4 else (30, 41, 3))
    assert tuple(fn.peek_image_shape(content)) == expected.shape
    window = fn.decoders.image_slice(content, start=[2, 5], shape=[20, 11])
    np.testing.assert_array_equal(window, expected[5:16, 2:22])
    stored = fn.decoders.image(content, adjust_orientation=False)
    np.testing.assert_array_equal(stored, pillow_pixels(encode(picture(30, 41), kind, **options)))


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated|TIFF)")
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    "exif",
    [
        b"Exif\0\0rubbish",
        b"Exif\0\0II*\0\xff\xff\xff\x7f",
        oriented(6)[:20],
        oriented(9),
        b"Exif\0\0",
    ],
)
def test_unreadable_exif_is_ignored(exif, kind):
    expected = pillow_pixels(encode(picture(9, 14), kind))
    np.testing.assert_array_equal(
        fn.decoders.image(encode(picture(9, 14), kind, exif=exif)), expected
    )


@pytest.mark.parametrize(
    ("mode", "channels"), [("P", 3), ("1", 1), ("L", 1), ("LA", 2), ("RGBA", 4)]
)
def test_png_modes(mode, channels):
    image = Image.fromarray(picture(9, 14, 4)).convert(mode)
    content = encode(image, "PNG")

    np.testing.assert_array_equal(fn.decoders.image(content), image.convert("RGBA").convert("RGB"))
    assert fn.decoders.image(content, output_type=types.ANY_DATA).shape == (9, 14, channels)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_is_exact_or_scaled(channels):
    pixels = noise((9, 14, channels), np.uint16)
    exact = fn.decoders.image(png16(pixels), dtype=types.UINT16, output_type=types.ANY_DATA)
    rgb = pixels[..., :3] if channels > 2 else pixels[..., [0, 0, 0]]

    np.testing.assert_array_equal(exact, pixels, strict=True)
    np.testing.assert_array_equal(fn.decoders.image(png16(pixels)), np.round(rgb / 257))


@pytest.mark.parametrize("kind", ["TIFF", "PPM", "JPEG2000"])
def test_16_bit_grey_is_exact_or_scaled(kind):
    pixels = noise((9, 14, 1), np.uint16)
    content = encode(pixels, kind)

    exact = fn.decoders.image(content, dtype=types.UINT16, output_type=types.GRAY)
    np.testing.assert_array_equal(exact, pixels)
    np.testing.assert_array_equal(fn.decoders.image(content)[..., :1], np.round(pixels / 257))


def test_16_bit_colour_that_pillow_truncates_is_refused():
    pixels = noise((2, 3, 3), np.uint16)
    content = as_bytes(b"P6 3 2 65535\n" + pixels.astype(">u2").tobytes())

    np.testing.assert_array_equal(fn.decoders.image(content), np.round(pixels / 257))
    with pytest.raises(ValueError, match="more than 8 bits"):
        fn.decoders.image(content, dtype=types.UINT16)


@pytest.mark.parametrize("kind", FORMATS)
def test_8_bit_files_widen_to_any_type(kind):
    content = encode(picture(9, 14), kind)
    expected = pillow_pixels(content)

    wide = fn.decoders.image(content, dtype=types.UINT16)
    np.testing.assert_array_equal(wide, expected.astype(np.uint16) * 257, strict=True)
    np.testing.assert_allclose(fn.decoders.image(content, dtype=types.FLOAT), expected / 255, 1e-6)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<!DOCTYPE html><html>404</html>",
        *(bytes(encode(noise((64, 64, 3)), kind))[:-900] for kind in FORMATS),
    ],
    ids=["empty", "HTML", *FORMATS],
)
def test_a_bad_file_is_named_with_its_operator_and_line(tmp_path, content):
    (tmp_path / "good.jpg").write_bytes(encode(picture(20, 20)))
    (tmp_path / "oops.jpg").write_bytes(content)

    with pytest.raises(
        ValueError, match=r"image_random_crop at .*test_image_formats.py:\d+"
    ) as caught:
        decode_folder(tmp_path)
    assert str(tmp_path / "oops.jpg") in str(caught.value)


def test_a_cut_png_is_an_error_even_for_its_first_row():
    content = encode(noise((64, 64, 3)), "PNG")
    corner = {"start": [0, 0], "shape": [2, 2]}

    assert (
        fn.decoders.image_slice(content, **corner).tolist() == noise((64, 64, 3))[:2, :2].tolist()
    )
    with pytest.raises(ValueError, match="truncated"):
        fn.decoders.image_slice(content[:-100], **corner)


def test_a_huge_image_is_refused_from_its_header():
    jpeg = resampled(encode(picture(8, 8)), 0x22, 60000, 60000)
    bitmap = bytearray(encode(picture(8, 8), "BMP"))
    bitmap[18:26] = struct.pack("<ii", 60000, 60000)

    for content in jpeg, as_bytes(bitmap):
        with pytest.raises(ValueError, match=r"178,?956,?970 pixels"):
            fn.decoders.image_crop(content, crop=[2, 2])


def test_formats_that_run_other_programs_are_not_tried():
    stream = io.BytesIO()
    Image.new("RGB", (4, 4)).save(stream, "EPS")
    with pytest.raises(ValueError, match="not an image in a known format"):
        fn.decoders.image(as_bytes(stream.getvalue()))


def test_decoded_pixels_are_not_taken_for_a_file():
    with pytest.raises(TypeError, match="expected the bytes of files"):
        fn.decoders.image(picture(4, 4))


def test_an_unknown_format_shows_its_first_bytes_also_as_pillow():
    with pytest.raises(ValueError, match=r"not an image in a known format.*b'<html>'$"):
        fn.decoders.image(b"<html>", as_pillow=True)
