"""Comparing a compiled transform with its original."""

import io
import random
from unittest import mock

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
    for one in transform, compiled_for(transform, image):
        seed_all()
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


def seed_all(seed=0):
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002  (timm draws from it.)


def assert_same_outcomes(transform, image, count, levels=0):
    """For a step with few outcomes: each result is one of the original's, and comes as often."""
    seed_all()
    fast = compiled_for(transform, image)
    expected = np.array([np.asarray(transform(image)) for _ in range(count)])
    outcomes = np.array(list({one.tobytes(): one for one in expected}.values()), np.int16)

    def number_of(result):
        """Outcomes that are within `levels` of each other count as one."""
        distances = np.abs(outcomes - result).reshape(len(outcomes), -1).max(axis=1)
        assert distances.min() <= levels
        return np.flatnonzero(distances <= 2 * levels)[0]

    actual = [np.asarray(fast(image)) for _ in range(count)]
    tallies = [
        np.bincount(list(map(number_of, one)), minlength=len(outcomes))
        for one in (actual, expected)
    ]
    tallies = np.array(tallies)[:, tallies[1] > 0]
    assert stats.chi2_contingency(tallies).pvalue > 1e-3


def compiled_for(transform, image):
    """The compiled transform, of which no step may run as it is on such an image."""
    fast = dalilite.compile(transform)
    with mock.patch("dalilite.compiling._transform._as_they_are", side_effect=AssertionError(fast)):
        fast(image)
    return fast


def held(pixels, holder):
    """HWC bytes as a "PIL" image, or as a "tensor"."""
    if holder == "tensor":
        return torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
