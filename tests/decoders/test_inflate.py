import contextlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, types
from tests.helpers.guards import guarded, guarded_engine
from tests.helpers.support import as_bytes, noise, run, samples

FRAMES = noise((5, 9, 40), np.int16) // 9000


def compressed(array):
    return as_bytes(pa.compress(array.tobytes(), "lz4_raw", asbytes=True))


BLOCKS = list(map(compressed, FRAMES))
SIZES = np.int32(list(map(len, BLOCKS)))
OFFSETS = SIZES.cumsum() - SIZES


def test_each_sample_gets_its_own_shape():
    arrays = [FRAMES[0], FRAMES[1, :2, :7]]
    (output,) = run(
        lambda fn, x, shape: fn.experimental.inflate(
            x, shape=shape, dtype=types.INT16, layout="HW"
        ),
        list(map(compressed, arrays)),
        [np.int32(one.shape) for one in arrays],
    )
    assert output.layout() == "HW"
    for actual, expected in zip(samples(output), arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("chunks", "frames"),
    [
        ({"chunk_sizes": SIZES}, range(5)),
        ({"chunk_offsets": OFFSETS[2:]}, [2, 3, 4]),
        ({"chunk_offsets": OFFSETS[[3, 0]], "chunk_sizes": SIZES[[3, 0]]}, [3, 0]),
        ({"chunk_sizes": []}, []),
    ],
)
def test_chunks_become_frames(chunks, frames):
    options = {"shape": [9, 40], "dtype": types.INT16, "layout": "HW", **chunks}
    (output,) = run(lambda fn, x: fn.decoders.inflate(x, **options), [np.concatenate(BLOCKS)])
    assert output.layout() == "FHW"
    np.testing.assert_array_equal(output[0], FRAMES[list(frames)], strict=True)


def test_a_larger_shape_is_filled_with_zeros():
    actual = fn.decoders.inflate(compressed(np.uint8([1, 2, 3])), shape=5)
    assert actual.tolist() == [1, 2, 3, 0, 0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (BLOCKS[0][:-3], {}, "block 0 is damaged"),
        (BLOCKS[0], {"shape": 719}, "more than the 719 bytes"),
        (BLOCKS[0], {"chunk_sizes": [9999]}, "block 0 is empty, or lies outside"),
        (BLOCKS[0], {"chunk_offsets": [-1]}, "lies outside"),
        (BLOCKS[0], {"chunk_offsets": [0], "chunk_sizes": [1, 1]}, "1 chunk_offsets and 2"),
    ],
)
def test_a_bad_block_is_refused(content, options, message):
    with pytest.raises(ValueError, match=message):
        fn.decoders.inflate(content, **{"shape": 720} | options)


def test_a_bad_sample_can_be_skipped():
    contents = [BLOCKS[0], BLOCKS[1][:-3], BLOCKS[2]]
    (output,) = run(lambda fn, x: fn.decoders.inflate(x, shape=720), contents, on_error="skip")
    assert [one.tobytes() for one in samples(output)] == [FRAMES[0].tobytes(), FRAMES[2].tobytes()]


@st.composite
def repetitive(draw):
    """Runs with short and long periods, some of which come again later."""
    runs = draw(
        st.lists(st.tuples(st.integers(1, 300), st.integers(1, 600)), min_size=1, max_size=9)
    )
    parts = [np.resize(noise(1 + period**2 // 300, seed=period), size) for period, size in runs]
    return np.concatenate([*parts, *(part[: len(part) // 9] for part in parts[::2])])


@given(repetitive(), st.integers(0, 9999), st.integers(0, 255))
def test_any_block_comes_back_and_a_damaged_one_stays_in_bounds(content, place, value):
    def inflate(block):
        with guarded_engine():
            return fn.decoders.inflate(guarded(block), shape=len(content))

    block = compressed(content).copy()
    np.testing.assert_array_equal(inflate(block), content)

    block[place % len(block)] = value
    for damaged in block, block[: place % len(block)]:
        with contextlib.suppress(ValueError):
            assert inflate(damaged).shape == content.shape
