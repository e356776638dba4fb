import struct
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import PngImagePlugin

from dalilite import fn, types
from tests.support import as_bytes, noise, pillow_pixels

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def written(rows, channels, *, pack=zlib.compress):
    """A file of filtered rows, each after its filter's number, in chunks of 50 bytes."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + zlib.crc32(name + data).to_bytes(4)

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
