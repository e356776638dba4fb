"""Comparing a compiled transform with its original."""

import io
import random

import numpy as np
import torch
from PIL import ExifTags, Image
from scipy import stats

import dalilite
from tests.helpers.support import encode, noise, picture

SIZES = [(97, 131), (250, 83), (64, 64), (33, 50), (301, 200)]
FILES = [encode(picture(*size)).tobytes() for size in SIZES]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def opened(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


def saved(mode, kind, **options):
    """A file whose EXIF data says to turn it."""
    image = Image.fromarray(picture(50, 70, 4))
    image = (
        Image.fromarray(noise((50, 70)).astype("u2") * 2) if mode == "I;16" else image.convert(mode)
    )
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    image.save(stream := io.BytesIO(), kind, exif=turned, **options)
    return stream.getvalue()


def wholly_compiled(transform):
    """The compiled transform, of which no step may run as it is on a file."""
    fast = dalilite.compile(transform)
    assert not fast.foreign_steps, fast
    return fast


def assert_same(actual, expected, levels=0):
    """The same type, shape and values. Floats may differ by their rounding too."""
    assert type(actual) is type(expected) or isinstance(actual, Image.Image)
    if isinstance(expected, Image.Image):
        assert (actual.mode, actual.size) == (expected.mode, expected.size)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    rounding = 8 * np.finfo(actual.dtype).eps if actual.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual.astype(float), expected, rounding, levels + rounding)


def assert_same_distribution(transform, image, measure, count=1500):
    """Each number that `measure` takes from a result is distributed as under the original."""
    tables = []
    for one in transform, wholly_compiled(transform):
        torch.manual_seed(0)
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002  (timm draws from it.)
        tables.append(
            np.array([measure(one(image)) for _ in range(count)], float).reshape(count, -1)
        )
    for expected, actual in zip(*(table.T for table in tables), strict=True):
        assert stats.ks_2samp(actual, expected, method="asymp").pvalue > 1e-3


def coordinates(height, width):
    """An image whose red is its row and whose green is its column, both counted from 1."""
    rows, columns = np.mgrid[1 : height + 1, 1 : width + 1]
    return Image.fromarray(np.dstack([rows, columns, rows * 0 + 255]).astype(np.uint8))


def corners_of(image):
    """Where the first and last pixels of a result came from, in `coordinates`; and its size."""
    pixels = np.asarray(image).astype(int)
    first, last = pixels[0, 0, :2], pixels[-1, -1, :2]
    return *first, *last, *(last - first), *pixels.shape[:2]
