import functools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, types
from dalilite.auto_aug import augmentations, rand_augment
from dalilite.auto_aug.core import augmentation
from dalilite.pipeline import do_not_convert
from tests.helpers.support import numbered_files, numbers, picture, run, samples


def decide(graph, values):
    batch = [np.array(value, np.int32) for value in values]
    outputs = run(lambda _, x: graph(x), batch, enable_conditionals=True)
    return np.array([samples(output) for output in outputs]).T.tolist()


def nested(x):
    y, z = x, 7
    if x % 2:
        y = x * 10
        if x > 5 and not x % 3:
            z = y + x
    elif x < 2 or x > 8:
        y, z = 0 - x, 1
    return y, z


def early_return(x):
    if x > 4:
        return x - 4, x
    return x + 100, 0


def in_containers(x):
    state = {"a": x, "b": [x, 1]}
    for step in range(3):
        if x > 3 * step:
            state = {"a": state["a"] + step, "b": [state["b"][0] * 2, step]}
    return state["a"], *state["b"]


def guarded_division(x):
    return (100 // x if x else -1), (5 if x != 0 and 10 // x > 1 else 6)


class Scaler:
    def __call__(self, x, by):
        if x > by:
            x = self.scaled(x, by)
        return x

    def scaled(self, x, by):
        return x * by if x < 8 else x


def through_objects(x):
    return Scaler()(x, 3), functools.partial(Scaler(), by=5)(x)


@pytest.mark.parametrize(
    "graph", [nested, early_return, in_containers, guarded_division, through_objects]
)
@given(st.lists(st.integers(0, 11), min_size=1, max_size=9))
def test_each_sample_gets_what_python_gives_it(graph, values):
    assert decide(graph, values) == [list(graph(value)) for value in values]


def test_a_branch_runs_only_on_its_samples():
    seen = []

    def graph(x):
        if x > 2:
            x = fn.python_function(x, function=lambda value: seen.append(int(value)) or value)
        return x

    assert decide(graph, [1, 3, 2, 4]) == [[1], [3], [2], [4]]
    assert set(seen) == {3, 4}


def test_random_numbers_in_a_branch_are_those_of_the_whole_batch():
    def graph(fn, x):
        drawn = 0.0
        if x:
            drawn = fn.random.uniform(seed=5)
        return drawn, fn.random.uniform(seed=5) * x

    inner, outer = run(graph, list(np.int32([[0], [1], [1], [0], [1]])), enable_conditionals=True)
    np.testing.assert_array_equal(inner, np.asarray(outer)[:, 0])


def one_sided(x):
    if x:
        y = x
    return y


def mixed_types(x):
    return fn.cast(x, dtype=types.FLOAT) if x else x


def leaking(x):
    made = []
    if x:
        made.append(x + 1)
    return made[0] * 2


def failing(x):
    if x:
        x = fn.resize(x, size=3)
    return x


@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (one_sided, UnboundLocalError, "'y'"),
        (mixed_types, TypeError, "float32.*int32"),
        (leaking, ValueError, "made in a branch"),
        (failing, ValueError, f"test_conditionals.py:{failing.__code__.co_firstlineno + 2}:"),
        (do_not_convert(lambda x: x if x else 1), TypeError, "enable_conditionals"),
    ],
)
def test_mistakes_are_named(graph, error, message):
    with pytest.raises(error, match=message):
        decide(graph, [0, 1])


def test_a_bad_sample_in_a_branch_is_skipped_and_the_rest_resumes(tmp_path):
    def checked(content):
        if int(content.tobytes()) == 5:
            raise ValueError("five")
        return content

    @pipeline_def(batch_size=4, seed=1, on_error="skip", enable_conditionals=True)
    def pipeline():
        files, labels = fn.readers.file(file_root=numbered_files(tmp_path, 12, classes=12))
        if labels % 2:
            files = fn.python_function(files, function=checked)
        return files

    pipe = pipeline()
    assert numbers(pipe.run()[0]) == [0, 1, 2, 3]
    pipe = pickle.loads(pickle.dumps(pipe))
    assert numbers(pipe.run()[0]) == [4, 6, 7]
    assert [one.source[-9:] for one in pipe.skipped] == ["00005.jpg"]


def test_own_augmentations_may_decide_too():
    @augmentation(mag_range=(0, 30))
    def brighten_if_dark(data, amount):
        if fn.reductions.max(data) < 100:
            data = fn.cast_like(data + amount, data)
        return data

    def graph(_, images):
        return rand_augment.apply_rand_augment([brighten_if_dark], images, n=2, m=10)

    images = [np.full((2, 2, 3), value, np.uint8) for value in (5, 95, 200)]
    (output,) = run(graph, images, enable_conditionals=True)
    assert np.asarray(output)[:, 0, 0, 0].tolist() == [25, 105, 200]


def test_policies_with_one_seed_choose_alike_and_independently_by_step():
    chosen = [augmentations.invert, augmentations.identity]

    def graph(_, images):
        return [rand_augment.apply_rand_augment(chosen, images, n=2, m=0, seed=3) for _ in "ab"]

    first, second = run(graph, [picture(2, 2)] * 400)
    np.testing.assert_array_equal(first, second)
    assert 160 < (np.asarray(first) == picture(2, 2)).all(axis=(1, 2, 3)).sum() < 240
