import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, types
from tests.helpers.support import run, samples


def draw(graph, batch_size=2000, seed=1):
    return [
        batch.as_array() for batch in pipeline_def(graph, batch_size=batch_size, seed=seed)().run()
    ]


def test_moments_and_types():
    uniform, normal, coin = draw(
        lambda: (
            fn.random.uniform(range=[2, 6], shape=[50]),
            fn.random.normal(mean=3, stddev=2, shape=[5, 9]),
            fn.random.coin_flip(probability=0.2, shape=50),
        )
    )
    assert [one.dtype for one in (uniform, normal, coin)] == [np.float32, np.float32, np.int32]
    np.testing.assert_allclose([uniform.mean(), uniform.var()], [4, 16 / 12], 0.01)
    np.testing.assert_allclose([normal.mean(), normal.std(), coin.mean()], [3, 2, 0.2], 0.02)


def test_the_open_end_is_never_reached():
    (values,) = draw(lambda: fn.random.uniform(range=[1, 1.01], dtype=types.FLOAT16))
    assert 1 <= values.min() < values.max() < np.float64(1.01)


def test_operators_are_independent_unless_they_share_a_seed():
    def graph():
        return [fn.random.normal(seed=seed) for seed in (None, None, 5, 5)]

    first, second, third, fourth = draw(graph)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.1
    np.testing.assert_array_equal(third, fourth)
    np.testing.assert_array_equal(third, draw(graph, seed=2)[2])
    assert (first != draw(graph, seed=2)[0]).all()


def test_draws_do_not_depend_on_the_batch_size():
    pipe = pipeline_def(fn.random.uniform, batch_size=3, seed=1)()
    in_threes = np.concatenate([pipe.run()[0].as_array() for _ in range(4)])
    np.testing.assert_array_equal(in_threes, draw(fn.random.uniform, 12)[0])


def test_arguments_vary_by_sample():
    values = [np.float32([7]), np.float32([1, 1, 1])]
    like, chosen, coins = run(
        lambda fn, values, chance: (
            fn.random.normal(values, mean=chance, stddev=0),
            fn.random.uniform(values=values),
            fn.random.coin_flip(probability=chance),
        ),
        values,
        np.float32([0, 1]),
    )
    assert [sample.tolist() for sample in samples(like)] == [[0], [1, 1, 1]]
    assert (chosen.as_array().tolist(), coins.as_array().tolist()) == ([7, 1], [0, 1])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: fn.random.uniform(range=[2, 1]), "low < high"),
        (lambda: fn.random.uniform(values=[]), "at least one"),
        (lambda: fn.random.uniform(range=[0, 1], values=[1]), "only one of range and values"),
        (lambda: fn.random.coin_flip(probability=2), "from 0 to 1"),
        (lambda: fn.random.normal(shape=[-2, -2]), "negative"),
        (lambda: fn.random.normal(shape=[2**30] * 3), "1 TiB"),
    ],
)
def test_bad_arguments(graph, message):
    with pytest.raises(ValueError, match=message):
        draw(graph)


@given(st.integers(1, 400), st.integers(1, 400), st.integers(0, 10))
def test_random_windows_lie_inside_and_pair_images_with_masks(height, width, attempts):
    y, x = np.mgrid[:height, :width].astype(np.float32)
    options = {"size": 4, "interp_type": types.INTERP_NN, "seed": 3, "num_attempts": attempts}

    image = fn.random_resized_crop(np.dstack([y, x]), **options)
    mask = fn.random_resized_crop((y * width + x)[..., None], **options)

    np.testing.assert_array_equal(mask[..., 0], image[..., 0] * width + image[..., 1])
    assert (np.diff(image[:, 0, 0]) >= 0).all()
