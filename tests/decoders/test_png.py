import struct
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from dalilite import fn, types
from tests.helpers.fuzzing import assert_survives
from tests.helpers.pngs import chunk, chunks_of, file_of, interlaced, with_chunk
from tests.helpers.support import (
    as_bytes,
    encode,
    noise,
    oriented,
    picture,
    pillow_pixels,
    png16,
    upright_pixels,
)

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def written(rows, channels, *, pack=zlib.compress):
    """A file of filtered rows, each after its filter's number, in chunks of 50 bytes."""

    size, data = (rows.shape[1] - 1) // channels, pack(rows.tobytes())
    header = struct.pack(">II5B", size, len(rows), 8, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    parts = [chunk(b"IDAT", data[at : at + 50]) for at in range(0, len(data), 50)]
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header)
    return as_bytes(b"".join([start, *parts, chunk(b"IEND", b"")]))


def filtered(height, width, channels, most=255):
    rows = noise((height, 1 + width * channels)) & most
    rows[:, 0] = noise((height,), seed=width) % 5
    return rows


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(list(MODES)), st.data())
def test_every_filter_gives_pillows_pixels(height, width, channels, data):
    # Small differences make the Paeth filter meet ties.
    content = written(
        filtered(height, width, channels, data.draw(st.sampled_from([3, 255]))), channels
    )
    end = data.draw(st.integers(1, height)), data.draw(st.integers(1, width))
    start = [data.draw(st.integers(0, one - 1)) for one in end]
    expected = np.atleast_3d(pillow_pixels(content, MODES[channels]))

    with mock.patch.object(PngImagePlugin.PngImageFile, "load", side_effect=AssertionError):
        window = fn.decoders.image_slice(
            content, start=start, end=end, axis_names="HW", output_type=types.ANY_DATA
        )

    np.testing.assert_array_equal(window, expected[start[0] : end[0], start[1] : end[1]])


@pytest.mark.parametrize(
    "content",
    [
        written(filtered(9, 9, 3) | 8, 3),
        written(filtered(9, 9, 3), 3, pack=lambda data: zlib.compress(data)[:99]),
        written(filtered(9, 9, 3), 3, pack=bytes),
    ],
    ids=["unknown filter", "short data", "not deflate"],
)
def test_damaged_data_is_an_error(content):
    with pytest.raises((OSError, ValueError), match=r"fn\.decoders\.image"):
        fn.decoders.image(content)


def kinds():
    image = Image.fromarray(picture(24, 20))
    return {
        **{mode: encode(image.convert(mode), "PNG") for mode in ("RGB", "RGBA", "L", "1", "P")},
        "16 bits": png16(noise((24, 20, 3), np.uint16) // 257 * 257),
        "interlaced": interlaced(picture(24, 20)),
        "animated": encode(image, "PNG", save_all=True, append_images=[image.rotate(90)]),
    }


def corner(content):
    return fn.decoders.image_slice(content, start=[0, 0], shape=[3, 2])


@pytest.mark.parametrize("kind", kinds())
def test_a_flipped_bit_in_the_pixels_is_an_error_even_for_the_first_corner(kind):
    content = kinds()[kind]
    start = bytes(content).index(b"IDAT") + 4
    size = len(dict(chunks_of(content))[b"IDAT"])
    np.testing.assert_array_equal(corner(content), pillow_pixels(content)[:2, :3])

    for position in [*range(start, start + size, 11), start + size + 3, 17]:
        damaged = content.copy()
        damaged[position] ^= 1 << position % 8
        with pytest.raises(ValueError, match="wrong checksum"):
            corner(damaged)


@pytest.mark.parametrize("kind", kinds())
@pytest.mark.parametrize("fault", ["zlib's checksum", "no checksum", "half of the rows"])
def test_pixels_that_were_damaged_before_their_chunk_was_written_are_an_error(kind, fault):
    def damaged(data):
        if fault == "half of the rows":
            return zlib.compress(zlib.decompress(data)[: len(zlib.decompress(data)) // 2])
        return data[:-4] if fault == "no checksum" else data[:-1] + bytes([data[-1] ^ 1])

    chunks = chunks_of(kinds()[kind])
    content = file_of((name, damaged(data) if name == b"IDAT" else data) for name, data in chunks)
    with pytest.raises(ValueError, match="damaged"):
        corner(content)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3), (5, 4), (17, 23)])
def test_interlaced_files_of_any_size(shape):
    pixels = noise((*shape, 3))
    np.testing.assert_array_equal(fn.decoders.image(interlaced(pixels)), pixels)


def test_rows_beyond_the_height_are_ignored():
    rows = filtered(9, 9, 3)
    content = written(rows, 3, pack=lambda data: zlib.compress(data + bytes(3 << 20)))
    np.testing.assert_array_equal(fn.decoders.image(content), pillow_pixels(written(rows, 3)))


def exif_text(orientation):
    block = oriented(orientation)
    return f"\nexif\n{len(block):8}\n{block.hex()}\n".encode()


@pytest.mark.parametrize("kind", ["RGB", "P", "16 bits"])
@pytest.mark.parametrize("after_pixels", [False, True])
@pytest.mark.parametrize(
    "extra",
    [
        *((b"eXIf", oriented(orientation)[6:]) for orientation in (3, 6, 7)),
        (b"tEXt", b"Raw profile type exif\0" + exif_text(6)),
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(exif_text(8))),
    ],
    ids=["3", "6", "7", "text", "packed text"],
)
def test_exif_turns_the_image_wherever_it_stands(kind, after_pixels, extra):
    content = with_chunk(kinds()[kind], extra, after_pixels=after_pixels)
    expected = upright_pixels(content)
    assert not np.array_equal(expected, pillow_pixels(content))

    assert tuple(fn.peek_image_shape(content)) == expected.shape
    np.testing.assert_array_equal(fn.decoders.image(content), expected)
    np.testing.assert_array_equal(corner(content), expected[:2, :3])


@pytest.mark.parametrize("kind", kinds())
@pytest.mark.parametrize("after_pixels", [False, True])
def test_chunks_that_we_do_not_use_may_be_huge_or_damaged(kind, after_pixels):
    clean, megabytes = kinds()[kind], zlib.compress(b"x" * (5 << 20))
    for extra in [
        (b"iCCP", b"profile\0\0" + megabytes),
        (b"zTXt", b"note\0\0" + megabytes),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + megabytes),
        (b"tEXt", b"note\0text", 12345),
        (b"iCCP", b"no profile", 0),
        (b"pHYs", b"short"),
    ]:
        content = with_chunk(clean, extra, after_pixels=after_pixels)
        np.testing.assert_array_equal(fn.decoders.image(content), pillow_pixels(clean))


def test_only_the_end_marker_may_be_missing():
    clean = kinds()["RGB"]
    content = with_chunk(clean, (b"eXIf", oriented(1)[6:]), after_pixels=True)

    np.testing.assert_array_equal(fn.decoders.image(clean[:-12]), pillow_pixels(clean))
    for cut in clean[:-13], content[:-13]:
        with pytest.raises(ValueError, match="cut off"):
            corner(cut)


def test_mutated_files_never_crash_hang_or_differ_from_libpng():
    assert_survives("tests.decoders.fuzz_png", 3000)
