import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from dalilite import fn, pipeline_def, types
from tests.helpers.pngs import file_of
from tests.helpers.support import encode, noise, oriented, picture, png16, samples

HEIGHT, WIDTH = 11, 13
_ADAM7 = np.s_[::8, ::8], np.s_[::8, 4::8], np.s_[4::8, ::4], np.s_[::4, 2::4]
_ADAM7 += np.s_[2::4, ::2], np.s_[::2, 1::2], np.s_[1::2]


def numbers(depth):
    values = noise((HEIGHT, WIDTH), np.uint16) >> (16 - depth)
    return values.astype(np.uint16 if depth > 8 else np.uint8)


def assert_decodes_to(content, expected, **options):
    actual = fn.decoders.mask(content, **options)
    np.testing.assert_array_equal(actual, expected[..., None], strict=True)


def _packed(values, depth):
    bits = np.unpackbits(values.astype(">u2")[..., None].view(np.uint8), axis=2)[..., -depth:]
    return np.packbits(bits.reshape(len(values), -1), axis=1)


def grey_png(values, depth, *, is_interlaced, subtracts_above):
    rows = b""
    for part in [values[where] for where in _ADAM7] if is_interlaced else [values]:
        packed = _packed(part, depth)
        if subtracts_above:
            packed = np.diff(packed, axis=0, prepend=np.uint8(0))
        rows += np.insert(packed, 0, 2 * subtracts_above, axis=1).tobytes()
    header = struct.pack(">II5B", WIDTH, HEIGHT, depth, 0, 0, 0, is_interlaced)
    return file_of([(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")])


def with_palette(values):
    image = Image.fromarray(values)
    image.putpalette(noise((int(values.max()) + 1, 3)).tobytes())
    return image


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


@pytest.mark.parametrize("subtracts_above", [False, True])
@pytest.mark.parametrize("is_interlaced", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 4, 8, 16])
def test_grey_png_is_never_scaled(depth, is_interlaced, subtracts_above):
    values = numbers(depth)
    options = {"is_interlaced": is_interlaced, "subtracts_above": subtracts_above}
    assert_decodes_to(grey_png(values, depth, **options), values)


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_gives_its_indices(depth, format):
    values = numbers(depth)
    assert_decodes_to(encode(with_palette(values), format, optimize=False, transparency=0), values)


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"byteorder": ">"}])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_tiff_keeps_its_type(dtype, photometric, options):
    values = noise((HEIGHT, WIDTH), dtype)
    assert_decodes_to(tiff(values, photometric=photometric, **options), values)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("depth", [1, 2, 4, 12])
def test_packed_tiff_is_never_scaled(depth, photometric):
    values = numbers(depth)
    # The oldest tifffile cannot have the latest imagecodecs pack bits, so it gets a packed strip.
    bits = (values[..., None] >> np.arange(depth)[::-1]) & 1
    strip = np.packbits(bits.reshape(len(values), -1).astype(np.uint8), axis=1).tobytes()
    dtype = bool if depth == 1 else values.dtype
    layout = {"shape": values.shape, "dtype": dtype, "rowsperstrip": len(values)}
    content = tiff(iter([strip]), photometric=photometric, bitspersample=depth, **layout)
    assert_decodes_to(content, values)


@pytest.mark.parametrize("depth", [3, 8, 10, 16])
def test_pgm_is_never_scaled(depth):
    values = numbers(depth)
    header = f"P5 {WIDTH} {HEIGHT} {2**depth - 1}\n".encode()
    assert_decodes_to(header + values.astype(values.dtype.newbyteorder(">")).tobytes(), values)


def test_grey_that_was_saved_as_colour_is_taken():
    for mode in "RGB", "RGBA", "LA":
        assert_decodes_to(encode(Image.fromarray(numbers(8)).convert(mode), "PNG"), numbers(8))
    assert_decodes_to(png16(numbers(16)[..., None].repeat(3, axis=2)), numbers(16))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_a_mask_is_turned_as_its_image_is(orientation, format):
    content = encode(numbers(8), format, exif=oriented(orientation))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert_decodes_to(content, np.asarray(upright))
    assert_decodes_to(content, numbers(8), adjust_orientation=False)


@pytest.mark.parametrize(
    ("content", "options", "complaint"),
    [
        (encode(picture(5, 5), "PNG"), {}, "in colour"),
        (encode(numbers(8), "PNG")[:-30], {}, "cut off"),
        (encode(numbers(8), "JPEG2000"), {}, "not decoded as a mask"),
        (encode(numbers(16), "PNG"), {"dtype": types.UINT8}, "uint8 cannot hold its values"),
        (b"", {}, "it is empty"),
    ],
    ids=range(5),
)
def test_what_holds_no_such_numbers_is_refused(content, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        fn.decoders.mask(content, **options)


@pytest.mark.parametrize("cache", [None, "1MB"])
def test_masks_of_several_depths_share_a_batch_and_the_cache(cache, tmp_path):
    masks = [numbers(8), numbers(16), numbers(8)[:5]]
    for number, values in enumerate(masks):
        (tmp_path / f"{number}.png").write_bytes(encode(values, "PNG"))
    (tmp_path / "bad.png").touch()

    @pipeline_def(batch_size=4, cache=cache, on_error="skip")
    def pipeline():
        return fn.decoders.mask(fn.readers.file(file_root=tmp_path)[0])

    pipe = pipeline()
    for _ in range(2):
        ((batch,),) = pipe
        assert (batch.dtype, batch.layout()) == (types.UINT16, "HWC")
        assert [one[..., 0].tolist() for one in samples(batch)] == [one.tolist() for one in masks]
        for path in tmp_path.iterdir() if cache else ():
            path.write_bytes(b"")
