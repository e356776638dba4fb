"""Fuzz the JPEG decoder against Pillow: ``python -m tests.fuzz_jpeg SEED COUNT``."""

import collections
import sys
import warnings
from unittest import mock

import numpy as np
from dalilite.operators.decoders import pillow

from dalilite import fn
from tests.guards import guarded, guarded_engine
from tests.support import as_bytes, encode, oriented, picture, pillow_pixels, resampled


def originals():
    image = picture(43, 75)
    return [
        encode(image, subsampling=0, quality=97, optimize=True),
        encode(image, subsampling=1, restart_marker_blocks=3, icc_profile=b"profile"),
        encode(image, subsampling=2, exif=oriented(1), comment=b"note"),
        encode(image, subsampling=2, restart_marker_rows=1, quality=20),
        encode(image[..., 0], quality=100),
        encode(image[:9, :5], subsampling=2),
        resampled(encode(image, subsampling=1), 0x12, 75, 43),
    ]


def mutate(content, generator):
    data = bytearray(content)
    for _ in range(generator.choice([1, 1, 1, 2, 5])):
        scan = max(data.find(b"\xff\xda") + 14, 14)
        at = int(
            generator.integers(min(scan, len(data)) if generator.random() < 0.5 else len(data))
        )
        count, kind = int(generator.geometric(0.2)), generator.integers(9)
        if kind < 2:
            data[at] ^= 1 << generator.integers(8)
        elif kind < 4:
            data[at] = generator.choice(
                [0, 1, 2, 4, 0x11, 0x22, 0x7F, 0xFF, generator.integers(256)]
            )
        elif kind == 4:
            del data[at + 1 : at + 1 + count]
        elif kind == 5:
            data[at:at] = generator.bytes(count)
        elif kind == 6:
            data[at : at + 2] = [0xFF, generator.integers(0xC0, 0x100)]
        elif kind == 7:
            data[at:at] = data[generator.integers(len(data)) :][: 20 * count]
        else:
            del data[max(len(data) - count if generator.random() < 0.5 else at, 1) :]
    return as_bytes(data)


def _attempt(decode, *arguments, **options):
    try:
        return decode(*arguments, **options)
    except ValueError as error:
        return error


def _reference(content):
    try:
        return pillow_pixels(content)
    except Exception as error:
        return error


def check(content, generator):
    """Decode one file whole and in part, and return what became of it."""
    shape = _attempt(fn.peek_image_shape, guarded(content), adjust_orientation=False)
    if not isinstance(shape, Exception) and shape.prod() > 3_000_000:
        return "too slow to compare"
    expected = _reference(content)
    with mock.patch.object(pillow, "read", wraps=pillow.read) as fallback:
        whole = _attempt(fn.decoders.image, guarded(content), adjust_orientation=False)
    start = generator.random(2) * 0.8
    window = {"rel_start": start, "rel_shape": [0.2, 0.2], "adjust_orientation": False}
    part = _attempt(fn.decoders.image_slice, guarded(content), **window)

    if isinstance(whole, Exception):
        assert isinstance(expected, Exception) or "cut off" in str(whole), whole
        if not isinstance(part, Exception):  # Then the damage is inside blocks that it skipped.
            assert not isinstance(_reference(bytes(content) + b"\xff\xd9"), Exception)
        return "refused"
    if isinstance(expected, Exception):
        # The one case in which we overrule Pillow: nothing is missing but the end marker.
        expected = pillow_pixels(bytes(content) + b"\xff\xd9")
    np.testing.assert_array_equal(whole, expected)
    np.testing.assert_array_equal(part, fn.slice(expected, rel_start=start, rel_shape=[0.2, 0.2]))
    return "decoded by Pillow" if fallback.called else "decoded by us"


def fuzz(seed, count):
    generator, files, outcomes = np.random.default_rng(seed), originals(), collections.Counter()
    with guarded_engine(), warnings.catch_warnings(action="ignore"):
        for index in range(count):
            content = mutate(files[index % len(files)], generator)
            try:
                outcomes[check(content, generator)] += 1
            except Exception as error:
                error.add_note(f"Seed {seed}, file {index}: {bytes(content).hex()}")
                raise
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(*map(int, sys.argv[1:]))))
