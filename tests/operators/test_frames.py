"""Sequences, planes and samples that threads share give what their parts give one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, types
from dalilite._engine.rows import execution
from tests.helpers.guards import guarded
from tests.helpers.support import noise, picture, run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")

# Each takes images and a number. All but the first three treat planes as frames too.
OPERATIONS = {
    "hue": lambda x, value: fn.hue(x, hue=value * 50),
    "brightness": lambda x, value: fn.brightness(x, brightness=value),
    "coord_transform": lambda x, value: fn.coord_transform(x, M=value, T=[1, 2, 3]),
    "rotate": lambda x, value: fn.rotate(x, angle=value * 50, keep_size=True, fill_value=7),
    "grid_mask": lambda x, value: fn.grid_mask(x, tile=7, angle=value),
    "gaussian_blur": lambda x, value: fn.gaussian_blur(x, sigma=value),
    "laplacian": lambda x, value: fn.laplacian(x, scale=value),
    "filter": lambda x, value: fn.filter(x, np.ones((2, 3), "f4"), value, border="constant"),
}
SEQUENCES = [np.stack([picture(9, 21, seed=seed) for seed in range(count)]) for count in (3, 1, 30)]
VALUES = [np.linspace(0.3, 2, len(one), dtype=np.float32) for one in SEQUENCES]


def each_alone(name, images, values, layout):
    graph = lambda _, *nodes: OPERATIONS[name](*nodes)  # noqa: E731
    return np.stack(samples(run(graph, list(images), list(values), layout=layout)[0]))


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_frame_has_its_own_options(name):
    def graph(_, sequences, values):
        return OPERATIONS[name](sequences, fn.per_frame(values))

    (actual,) = run(graph, SEQUENCES, VALUES, layout="FHWC")
    assert actual.layout() == "FHWC"
    for sequence, values, result in zip(SEQUENCES, VALUES, samples(actual), strict=True):
        np.testing.assert_array_equal(result, each_alone(name, sequence, values, "HWC"))


@pytest.mark.parametrize("name", list(OPERATIONS)[3:])
def test_the_planes_of_a_frame_share_its_options(name):
    def graph(_, sequences, values):
        return OPERATIONS[name](sequences, fn.per_frame(values))

    planar = SEQUENCES[0].transpose(0, 3, 1, 2).copy()
    (actual,) = samples(run(graph, [planar], VALUES[:1], layout="FCHW")[0])
    expected = each_alone(name, SEQUENCES[0], VALUES[0], "HWC")
    np.testing.assert_array_equal(actual.transpose(0, 2, 3, 1), expected)


def test_an_option_needs_one_item_or_one_for_each_frame():
    def graph(_, sequences, values):
        return fn.hue(sequences, hue=fn.per_frame(values))

    with pytest.raises(ValueError, match=r"sample 1 .*expected 1 value or 30 along F, got 3"):
        run(graph, SEQUENCES[::2], [VALUES[1], VALUES[0]], layout="FHWC")


def test_frames_must_agree_on_their_size():
    def graph(_, sequences, sizes):
        return fn.rotate(sequences, angle=9, size=fn.per_frame(sizes))

    (output,) = run(graph, SEQUENCES[:1], [np.float32([[4, 5]] * 3)], layout="FHWC")
    assert output.shape() == [(3, 4, 5, 3)]
    with pytest.raises(ValueError, match="expected frames of one shape"):
        run(graph, SEQUENCES[:1], [np.float32([[4, 5], [4, 5], [4, 6]])], layout="FHWC")


def test_sequences_of_different_lengths_have_a_matrix_for_each_frame():
    points = [noise((count, 5, 2), "f4") for count in (2, 40)]
    matrices = [noise((count, 2, 3), "f4", 1) for count in (2, 40)]

    def graph(_, points, matrices):
        moved = fn.transforms.translation(fn.per_frame(matrices), offset=[1, 2])
        return fn.coord_transform(fn.per_frame(points), MT=moved)

    for one, matrix, actual in zip(points, matrices, run(graph, points, matrices)[0], strict=True):
        expected = one @ matrix[..., :2].swapaxes(1, 2) + matrix[:, None, :, 2] + [1, 2]
        np.testing.assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize(("shape", "layout"), [((301, 173, 3), "HWC"), ((5, 70, 99, 3), "FHWC")])
def test_threads_that_share_a_sample_give_what_one_thread_does(name, shape, layout, monkeypatch):
    def graph(_, images, values):
        return OPERATIONS[name](images, values)

    inputs = [noise(shape)], [np.float32(1.3)]
    (expected,) = run(graph, *inputs, layout=layout, threads=1)
    splits, equal_chunks = [], execution.equal_chunks
    monkeypatch.setattr(execution, "_WORTH_SPLITTING_NANOSECONDS", 0)
    monkeypatch.setattr(execution, "_LEAST_SPLIT_PICOSECONDS", 0)
    monkeypatch.setattr(
        execution, "equal_chunks", lambda *given: splits.append(1) or equal_chunks(*given)
    )
    (actual,) = run(graph, *inputs, layout=layout)
    assert splits
    np.testing.assert_array_equal(actual.at(0), expected.at(0))


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_constant_option_gives_what_the_same_number_from_a_node_does(name):
    def graph(_, images, values):
        return OPERATIONS[name](images, 0.75), OPERATIONS[name](images, values)

    folded, computed = run(graph, [picture(20, 31)], [np.float32(0.75)], layout="HWC")
    np.testing.assert_array_equal(folded.at(0), computed.at(0))


@given(st.integers(0, 200), st.integers(1, 10))
def test_equalize_treats_each_of_any_number_of_channels_alone(pixels, channels):
    image = guarded(noise((1, pixels, channels)))
    planes = [fn.equalize(image[..., channel].copy()) for channel in range(channels)]
    np.testing.assert_array_equal(fn.equalize(image), np.dstack(planes))


@given(st.integers(0, 300))
def test_a_table_of_bytes(size):
    keys, table = guarded(noise(size)), noise(256, seed=1)
    actual = fn.lookup_table(keys, keys=range(256), values=table.tolist(), dtype=types.UINT8)
    np.testing.assert_array_equal(actual, table[keys])


def test_water_goes_on_past_its_usual_table():
    image = noise((21, 8300, 1))
    actual = fn.water(image, ampl_x=0, ampl_y=2.5, freq_y=0.3, phase_y=0.1)
    y, x = np.mgrid[:21, :8300]
    lines = np.floor(y + 2.5 * np.cos(np.float32(0.3) * x.astype("f4") + np.float32(0.1)))
    expected = np.where((lines >= 0) & (lines < 21), image[lines.clip(0, 20).astype(int), x, 0], 0)
    # A shift within rounding of a whole number may fall either way.
    assert np.mean(actual[..., 0] != expected) < 1e-3
