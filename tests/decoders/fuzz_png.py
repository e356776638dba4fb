"""Fuzz the PNG decoder against libpng: ``python -m tests.decoders.fuzz_png SEED COUNT``."""

import itertools
import logging
import sys
import zlib
from unittest import mock

import imagecodecs
import numpy as np
from PIL import Image

from dalilite import fn, types
from dalilite.operators.decoders.raster import pillow
from tests.helpers.fuzzing import attempt, fuzz, mutate
from tests.helpers.guards import guarded
from tests.helpers.pngs import chunk, chunks_of, file_of, interlaced, with_chunk
from tests.helpers.support import encode, noise, picture, png16

_EXACT = {"output_type": types.ANY_DATA, "dtype": types.UINT16, "adjust_orientation": False}
_NEEDED = b"IHDR", b"PLTE", b"IDAT"


def originals():
    image = Image.fromarray(picture(21, 30, 4))
    plain = [encode(image.convert(mode), "PNG") for mode in ("RGB", "RGBA", "L", "LA")]
    return [
        *plain,
        with_chunk(plain[0], (b"tEXt", b"note\0" + bytes(range(32, 127))), after_pixels=True),
        encode(image.convert("RGB").quantize(256), "PNG"),
        encode(image.convert("1"), "PNG"),
        png16(noise((6, 7, 3), np.uint16)),
        interlaced(picture(11, 13)),
    ]


def _mutate_chunk(chunks, name, change):
    return file_of((one, change(data) if one == name else data) for one, data in chunks)


def files(generator):
    def damage(data):
        return bytes(mutate(data, 13, generator))

    def damage_rows(data):
        return zlib.compress(damage(zlib.decompress(data)))

    def change_rows(data):
        rows = bytearray(zlib.decompress(data))
        for position in generator.integers(len(rows), size=20):
            rows[position] = generator.integers(5)  # Where a row starts, this is its filter.
        return zlib.compress(rows)

    for content in itertools.cycle(originals()):
        chunks = chunks_of(content)
        yield mutate(content, 60, generator)
        # Damage that the checksums vouch for reaches the header's rules, zlib and the filters.
        yield _mutate_chunk(chunks, b"IHDR", damage)
        yield _mutate_chunk(chunks, b"IDAT", damage)
        yield _mutate_chunk(chunks, b"IDAT", damage_rows)
        yield _mutate_chunk(chunks, b"IDAT", change_rows)


def _reference(content):
    """libpng's pixels as uint16, or None. It is shown only the chunks that pixels need."""
    data, position, kept = bytes(content), 8, b""
    while position + 8 <= len(data):
        end = position + 12 + int.from_bytes(data[position : position + 4])
        kept += data[position:end] if data[position + 4 : position + 8] in _NEEDED else b""
        position = end
    try:
        pixels = np.atleast_3d(imagecodecs.png_decode(data[:8] + kept + chunk(b"IEND", b"")))
    except (imagecodecs.PngError, ValueError, MemoryError):
        return None
    return pixels if pixels.dtype == np.uint16 else pixels.astype(np.uint16) * 257


def _is_strictly_valid(content):
    """Whether the file ends properly, and zlib accepts its pixels. libpng excuses some faults."""
    chunks = chunks_of(content)
    try:
        zlib.decompress(b"".join(data for name, data in chunks if name == b"IDAT"))
    except zlib.error:
        return False
    return bytes(file_of(chunks)) == bytes(content) and chunks[-1][0] == b"IEND"


def check(content, generator):
    """Decode one file whole and in part, and return what became of it."""
    shape = attempt(fn.peek_image_shape, guarded(content))
    is_huge = not isinstance(shape, Exception) and shape.prod(dtype=float) > 3_000_000
    with mock.patch.object(pillow, "read", wraps=pillow.read) as fallback:
        whole = attempt(fn.decoders.image, guarded(content), **_EXACT)
    window = {"rel_start": generator.random(2) * 0.7, "rel_shape": [0.3, 0.3]}
    part = attempt(fn.decoders.image_slice, guarded(content), **window, **_EXACT)

    if isinstance(whole, Exception):
        assert is_huge or not _is_strictly_valid(content) or _reference(content) is None, whole
        # Only a row that the checksums vouch for, with an unknown filter, may hide below a window.
        assert isinstance(part, Exception) or _is_strictly_valid(content), whole
        return "refused"
    np.testing.assert_array_equal(whole, _reference(content), strict=True)
    np.testing.assert_array_equal(part, fn.slice(whole, **window))
    return "decoded by the library" if fallback.called else "decoded by us"


if __name__ == "__main__":
    logging.getLogger("imagecodecs").disabled = True
    print(fuzz(files, check, *map(int, sys.argv[1:])))
