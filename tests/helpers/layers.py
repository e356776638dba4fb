"""Random layers for property tests, and a plain NumPy convolution."""

import numpy as np
from hypothesis import strategies as st

LAYOUTS = st.sampled_from(["NCHW", "NHWC"])


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def laid_out(array, layout):
    """An NCHW array in either layout."""
    return np.ascontiguousarray(np.moveaxis(array, 1, -1)) if layout == "NHWC" else array


def assert_close(actual, expected, dtype=np.float32):
    """Equal shapes, and values within 1e-4 of the largest, or 1e-10 for float64."""
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    share = 1e-10 if dtype == np.float64 else 1e-4
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * largest)


def pairs(*values):
    one = st.sampled_from(values)
    return st.one_of(one.map(lambda value: (value, value)), st.tuples(one, one))


@st.composite
def convolutions(draw):
    """The shapes of an NCHW input and of weights, and the options."""
    few, many = st.sampled_from([1, 2, 3, 6]), st.sampled_from([1, 3, 6, 16, 17, 40, 70])
    groups, inputs, outputs = draw(
        st.one_of(
            st.tuples(st.just(1), many, many),
            st.tuples(many, st.just(1), st.just(1)),
            st.tuples(many, few, few),
            st.tuples(few, many, many),
        )
    )
    kernel, stride, dilation = draw(pairs(3, 1, 2, 5)), draw(pairs(1, 2, 3)), draw(pairs(1, 1, 2))
    padding = draw(pairs(1, 0, 2, 4))
    least = np.maximum((np.array(kernel) - 1) * dilation + 1 - 2 * np.array(padding), 1)
    size = (least + draw(pairs(0, 1, 6, 13, 30))).tolist()
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    batch = draw(st.sampled_from([2, 1, 5]))
    return (batch, groups * inputs, *size), (groups * outputs, inputs, *kernel), options


def _taps(x, weight, stride, padding, dilation):
    """The padded NCHW input, and for each tap the slices of it that the tap sees."""
    stride, padding, dilation = (np.broadcast_to(one, 2) for one in (stride, padding, dilation))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    room = padded.shape[2:] - (np.array(weight.shape[2:]) - 1) * dilation
    starts = {tap: tap * dilation for tap in np.ndindex(weight.shape[2:])}
    return padded, {tap: (..., *map(slice, at, at + room, stride)) for tap, at in starts.items()}


def _grouped(array, groups, axis=1):
    return array.reshape(
        *array.shape[:axis], groups, array.shape[axis] // groups, *array.shape[axis + 1 :]
    )


def convolve(x, weight, stride=1, padding=0, dilation=1, groups=1):
    padded, taps = _taps(x, weight, stride, padding, dilation)
    filters = _grouped(weight.astype(float), groups, 0)
    terms = (
        np.einsum("ngcyx,gkc->ngkyx", _grouped(padded[seen], groups), filters[..., *tap])
        for tap, seen in taps.items()
    )
    total = sum(terms)
    return total.reshape(len(x), len(weight), *total.shape[3:])


def convolve_backward(grad, x, weight, stride=1, padding=0, dilation=1, groups=1):
    padded, taps = _taps(x, weight, stride, padding, dilation)
    filters, dy = _grouped(weight.astype(float), groups, 0), _grouped(grad.astype(float), groups)
    dx, dw = np.zeros_like(padded), np.zeros_like(filters)
    for tap, seen in taps.items():
        dx[seen] += np.einsum("ngkyx,gkc->ngcyx", dy, filters[..., *tap]).reshape(dx[seen].shape)
        dw[..., *tap] = np.einsum("ngkyx,ngcyx->gkc", dy, _grouped(padded[seen], groups))
    top, left = np.broadcast_to(padding, 2)
    dx = dx[..., top : top + x.shape[2], left : left + x.shape[3]]
    return dx, dw.reshape(weight.shape), grad.sum((0, 2, 3), float)
