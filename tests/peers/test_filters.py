import numpy as np
import pytest

from dalilite import types
from tests.helpers.support import noise
from tests.peers.oracle import compare

SHAPES = {
    "HWC": [(30, 41, 3), (2, 5, 3)],
    "CHW": [(2, 13, 90), (1, 6, 3)],
    "FHWC": [(2, 9, 11, 1)],
    "DHWC": [(6, 7, 9, 2)],
    "CDHW": [(2, 5, 6, 7)],
    "": [(9, 70), (3, 3)],
}


def inputs(layout, dtype):
    return [noise(shape, dtype) for shape in SHAPES[layout]]


@pytest.mark.parametrize("layout", SHAPES)
@pytest.mark.parametrize("source", ["uint8", "float32"])
@pytest.mark.parametrize(
    "options",
    [{"sigma": 1.3}, {"window_size": 5}, {"sigma": 4.0, "window_size": 3, "dtype": types.FLOAT}],
)
def test_gaussian_blur(layout, source, options):
    compare("gaussian_blur", inputs(layout, source), layout=layout, steps=1, **options)


def test_gaussian_blur_varies_by_sample_and_axis():
    sigmas = {"sigma": np.float32([[0.4, 3], [2, 1]])}
    compare("gaussian_blur", inputs("HWC", "int16"), layout="HWC", steps=1, varying=sigmas)
    compare("gaussian_blur", [noise(100, "float32")], steps=1, sigma=2)


@pytest.mark.parametrize("layout", SHAPES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window_size": 7, "normalized_kernel": True},
        {"window_size": 5, "smoothing_size": 1, "scale": 0.1},
    ],
)
def test_laplacian(layout, options):
    compare(
        "laplacian", inputs(layout, "uint8"), layout=layout, steps=1, dtype=types.FLOAT, **options
    )


@pytest.mark.parametrize("options", [{}, {"smoothing_size": [3, 7], "scale": [0.01, 0.002]}])
def test_laplacian_varies_by_axis(options):
    compare(
        "laplacian", inputs("HWC", "int16"), layout="HWC", steps=1, window_size=[5, 3], **options
    )


@pytest.mark.parametrize("source", ["uint8", "float32"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"border": "reflect_1001", "anchor": [0, 1]},
        {"border": "clamp", "dtype": types.FLOAT},
        {"border": "wrap"},
        {"border": "constant"},
        {"mode": "valid"},
    ],
)
def test_filter(source, options):
    weights = [noise(shape, "float32") / 200 for shape in [(5, 3), (2, 4)]]
    fills = [np.array(value, source) for value in (7, 100)]
    compare("filter", inputs("HWC", source), weights, fills, layout="HWC", steps=1, **options)
    compare("filter", inputs("CHW", source), weights[::-1], layout="CHW", steps=1, **options)
