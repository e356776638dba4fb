"""Random streams differ from DALI's, so these compare distributions."""

import numpy as np
import nvidia.dali
import pytest

import dalilite
from dalilite import types
from tests.helpers.support import encode, run, samples
from tests.peers.oracle import assert_alike, translated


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
        ("beta", {"alpha": 0.2, "beta": 0.4}),
        ("beta", {"alpha": 5.0, "beta": 1.5, "dtype": types.FLOAT64}),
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


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gaussian", {"mean": 5.0, "stddev": 30.0}),
        ("gaussian", {}),
        ("salt_and_pepper", {}),
        ("shot", {}),
        ("shot", {"factor": 0.75}),
        ("salt_and_pepper", {"prob": 0.3, "salt_vs_pepper": 0.2}),
        ("salt_and_pepper", {"prob": 0.5, "per_channel": True, "salt_val": 7.0}),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_noise(name, options, dtype):
    image = np.full((100, 100, 3), [10, 100, 240], dtype)
    (ours,), (theirs,) = both(lambda fn, x: getattr(fn.noise, name)(x, **options), [image])
    assert ours.dtype == theirs.dtype
    for mixing in [1, 0, 0], [0, 0, 1], [1, -1, 1]:
        assert_alike(*((one.reshape(-1, 3) @ mixing).round(2) for one in (ours, theirs)))


@pytest.mark.parametrize("source", [np.array(4, np.int16), np.float32([2, 9, 5, 1])])
@pytest.mark.parametrize("options", [{}, {"p": [0.1, 0.0, 0.6, 0.3], "shape": [2]}])
def test_choice(source, options):
    ours, theirs = map(
        np.array, both(lambda fn, x: fn.random.choice(x, **options), [source] * 3000)
    )
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert_alike(ours.ravel(), theirs.ravel())
