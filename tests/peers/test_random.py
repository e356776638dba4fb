"""Random streams differ from DALI's, so these compare distributions."""

import numpy as np
import nvidia.dali
import pytest

import dalilite
from dalilite import types
from tests.peers.oracle import translated
from tests.support import encode, run, samples


def assert_alike(ours, theirs):
    """The two-sample Kolmogorov-Smirnov test, at a level of one in a thousand."""
    grid = np.union1d(ours, theirs)
    first, second = (
        np.searchsorted(np.sort(one), grid, "right") / len(one) for one in (ours, theirs)
    )
    assert np.abs(first - second).max() < 1.95 * np.sqrt(2 / len(ours))


def both(graph, *inputs):
    return [samples(run(graph, *inputs, library=library)[0]) for library in (dalilite, nvidia.dali)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform", {}),
        ("uniform", {"range": [0, 4], "dtype": types.INT32}),
        ("uniform", {"values": [1.0, 5.0, 5.0, 9.0]}),
        ("normal", {"mean": 3.0, "stddev": 2.0}),
        ("normal", {"mean": 100.0, "stddev": 90.0, "dtype": types.UINT8}),
        ("coin_flip", {"probability": 0.3}),
        ("coin_flip", {"dtype": types.BOOL}),
    ],
)
@pytest.mark.parametrize("shape", [None, [3]])
def test_distributions(name, options, shape):
    def graph(fn, _):
        given = {key: translated(fn, value) for key, value in options.items()}
        return getattr(fn.random, name)(shape=shape, **given), _

    ours, theirs = map(np.array, both(graph, np.zeros((4000, 1))))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert_alike(ours.ravel(), theirs.ravel())


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((90, 120), {}),
        ((200, 40), {}),
        ((90, 120), {"random_area": [0.5, 0.9], "random_aspect_ratio": [0.5, 2.0]}),
        ((20, 250), {"random_area": [0.9, 1.0], "num_attempts": 3}),
    ],
)
def test_random_crop_windows(shape, options):
    y, x = np.mgrid[: shape[0], : shape[1]]
    content = encode(np.dstack([y, x, x]).astype(np.uint8), "BMP")

    crops = both(
        lambda fn, files: fn.decoders.image_random_crop(files, **options), [content] * 2000
    )

    ours, theirs = (np.array([[*c[0, 0, :2], *c.shape[:2]] for c in side], int) for side in crops)
    for column in range(4):
        assert_alike(ours[:, column], theirs[:, column])
