"""Fuzz the JPEG decoder against Pillow: ``python -m tests.decoders.fuzz_jpeg SEED COUNT``."""

import itertools
import sys
from unittest import mock

import numpy as np

from dalilite import fn
from dalilite.operators.decoders.raster import pillow
from tests.helpers.fuzzing import attempt, fuzz, mutate
from tests.helpers.guards import guarded
from tests.helpers.jpegs import Scan, random_blocks, random_script, write_jpeg
from tests.helpers.support import encode, oriented, picture, pillow_pixels, resampled


def originals():
    image = picture(43, 75)
    sampling = [(2, 2), (1, 2), (1, 2)]
    generator = np.random.default_rng(0)
    planes = random_blocks(30, 40, sampling, generator)
    return [
        encode(image, subsampling=0, quality=97, optimize=True),
        encode(image, subsampling=1, restart_marker_blocks=3, icc_profile=b"profile"),
        encode(image, subsampling=2, exif=oriented(1), comment=b"note"),
        encode(image, subsampling=2, restart_marker_rows=1, quality=20),
        encode(image[..., 0], quality=100),
        encode(picture(170, 200), subsampling=2, quality=95),
        encode(image[:9, :5], subsampling=2),
        resampled(encode(image, subsampling=1), 0x12, 75, 43),
        encode(image, subsampling=2, progressive=True, quality=90),
        encode(image, subsampling=0, progressive=True, restart_marker_blocks=7),
        encode(image[..., 0], progressive=True, quality=30),
        write_jpeg(planes, 30, 40, sampling, random_script(3, generator)),
        write_jpeg(planes, 30, 40, sampling, [Scan((0, 1, 2), restart=2)], "0", progressive=False),
    ]


def files(generator):
    for content in itertools.cycle(originals()):
        yield mutate(content, bytes(content).index(b"\xff\xda") + 14, generator)


def _reference(content):
    try:
        return pillow_pixels(content)
    except Exception as error:
        return error


def check(content, generator):
    """Decode one file whole and in part, and return what became of it."""
    shape = attempt(fn.peek_image_shape, guarded(content), adjust_orientation=False)
    if not isinstance(shape, Exception) and shape.prod() > 3_000_000:
        return "too slow to compare"
    expected = _reference(content)
    with mock.patch.object(pillow, "read", wraps=pillow.read) as fallback:
        whole = attempt(fn.decoders.image, guarded(content), adjust_orientation=False)
    start = generator.random(2) * 0.8
    window = {"rel_start": start, "rel_shape": [0.2, 0.2], "adjust_orientation": False}
    part = attempt(fn.decoders.image_slice, guarded(content), **window)

    if isinstance(whole, Exception):
        assert isinstance(expected, Exception) or "cut off" in str(whole), whole
        if not isinstance(part, Exception):  # Then the damage is inside blocks that it skipped.
            assert not isinstance(_reference(bytes(content) + b"\xff\xd9"), Exception)
        return "refused"
    if isinstance(expected, Exception):
        # The one case in which we overrule Pillow: nothing is missing but the end marker.
        expected = pillow_pixels(bytes(content) + b"\xff\xd9")
    np.testing.assert_array_equal(whole, expected)
    if fallback.called and isinstance(part, Exception):
        # The whole image was declined for damage above the place where its blocks run out.
        assert "cut off" in str(part), part
        return "decoded by the library"
    np.testing.assert_array_equal(part, fn.slice(expected, rel_start=start, rel_shape=[0.2, 0.2]))
    return "decoded by the library" if fallback.called else "decoded by us"


if __name__ == "__main__":
    print(fuzz(files, check, *map(int, sys.argv[1:])))
