"""Running the same graph on real DALI and on dalilite."""

from enum import IntEnum

import numpy as np
import nvidia.dali
import nvidia.dali.math

import dalilite
from tests.helpers.support import run, samples


def library_of(fn):
    return dalilite if fn is dalilite.fn else nvidia.dali


def translated(fn, value):
    """An option for the library that `fn` belongs to: each has its own enumerations."""
    if fn is dalilite.fn or not isinstance(value, IntEnum):
        return value
    return getattr(nvidia.dali.types, type(value).__name__)(int(value))


def assert_close(actual, expected, steps, share, strays=0):
    """Shapes and types are equal; integers within `steps`; floats a `share` of the largest.

    A share `strays` of the elements may be anything, NaN too.
    """
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = steps
    if steps and expected.dtype.kind == "f":
        # float16 itself resolves only a thousandth.
        share = 1e-3 if expected.dtype == np.float16 else share
        tolerance = share * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    if strays:
        is_close = np.isclose(actual.astype(float), expected, 0, tolerance, equal_nan=True)
        assert np.count_nonzero(~is_close) <= strays * expected.size
    elif tolerance:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), 0, tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_alike(ours, theirs):
    """The two-sample Kolmogorov-Smirnov test, at a level of one in a thousand."""
    grid = np.union1d(ours, theirs)
    first, second = (
        np.searchsorted(np.sort(one), grid, "right") / len(one) for one in (ours, theirs)
    )
    assert np.abs(first - second).max() < 1.95 * np.sqrt(2 / len(ours))


def compare_graph(graph, *inputs, layout=None, steps=0, share=1e-4, strays=0):
    ours, theirs = (
        run(graph, *inputs, layout=layout, library=library) for library in (dalilite, nvidia.dali)
    )
    for actual, expected in zip(ours, theirs, strict=True):
        assert actual.layout() == expected.layout()
        for pair in zip(samples(actual), samples(expected), strict=True):
            assert_close(*pair, steps, share, strays)


def compare(name, *inputs, layout=None, steps=0, share=1e-4, strays=0, varying=None, **options):
    """Compare one operator. `varying` holds options as a list of each sample's value.

    An operator's own option of the name `layout` is given as `layout_`.
    """
    varying = varying or {}

    def graph(fn, *nodes):
        operator = fn
        for part in name.split("."):
            operator = getattr(operator, part)
        given = {key.rstrip("_"): translated(fn, value) for key, value in options.items()}
        given |= zip(varying, nodes[len(inputs) :], strict=True)
        result = operator(*nodes[: len(inputs)], **given)
        return tuple(result) if isinstance(result, list) else result

    columns = [[np.asarray(value) for value in values] for values in varying.values()]
    compare_graph(graph, *inputs, *columns, layout=layout, steps=steps, share=share, strays=strays)
