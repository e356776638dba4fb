import array
import copy
import itertools
import json
import pickle
import shutil
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, types
from dalilite._engine.sampling.sampler import Sampler
from tests.helpers.support import numbered_files, numbers, samples


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return numbered_files(tmp_path_factory.mktemp("numbers"), 23, classes=2)


@pipeline_def(batch_size=4)
def noisy(root, high=1.0, offset=2, **options):
    content, labels = fn.readers.file(file_root=root, **options)
    return content, labels + fn.random.uniform(range=[0, high]) + np.float32([1, offset])


class Weights:
    """Like a tensor: no NumPy array, though it converts to one."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values, dtype)


def as_bytes(outputs):
    return [[sample.tobytes() for sample in samples(output)] for output in outputs]


def through_json(state):
    return json.loads(json.dumps(state))


def epochs_and_states(pipe, count):
    """Each epoch's batches; and each state in it, with the epoch and the batches before it."""
    epochs, states = [], []
    for epoch in range(count):
        epochs.append([])
        states.append((through_json(pipe.state_dict()), epoch, 0))
        for outputs in pipe:
            epochs[-1].append(as_bytes(outputs))
            states.append((through_json(pipe.state_dict()), epoch, len(epochs[-1])))
    return epochs, states


def assert_resumes(make, other=None):
    epochs, states = epochs_and_states(make(), 3)
    for state, epoch, done in states:
        if epoch < 2:
            pipe = (other or make)()
            pipe.load_state_dict(state)
            assert list(map(as_bytes, pipe)) == epochs[epoch][done:]
            assert list(map(as_bytes, pipe)) == epochs[epoch + 1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"random_shuffle": True},
        {"shuffle_after_epoch": True, "num_shards": 3, "shard_id": 1},
        {"random_shuffle": True, "num_shards": 2, "pad_last_batch": True},
        {"class_balanced": True},
    ],
)
def test_an_unseeded_run_goes_on_from_any_step_on_other_threads(root, options):
    assert_resumes(
        lambda: noisy(root, num_threads=1, **options), lambda: noisy(root, num_threads=3, **options)
    )


@given(st.integers(0, 13))
def test_the_stream_goes_on_from_a_checkpoint(root, steps):
    pipe = noisy(root, random_shuffle=True, enable_checkpointing=True)
    for _ in range(steps):
        pipe.run()
    other = noisy(root, random_shuffle=True, checkpoint=pipe.checkpoint())
    assert other.seed == pipe.seed
    assert [as_bytes(other.run()) for _ in range(7)] == [as_bytes(pipe.run()) for _ in range(7)]


@pytest.mark.parametrize("checkpoint", [b"\n\x05abcde\x08\xff", "state.json", b'{"version": 2, '])
def test_a_checkpoint_that_is_no_json_is_refused(root, checkpoint):
    with pytest.raises(ValueError, match="not a file's name or a checkpoint of DALI's"):
        noisy(root, checkpoint=checkpoint)


def test_nothing_that_was_consumed_is_read_again(root, tmp_path):
    pipe, places, rows = noisy(root), [], Sampler.rows
    next(itertools.islice(pipe, 2, None))
    pipe.checkpoint(tmp_path / "state.json")
    del pipe
    other = noisy(root, checkpoint=(tmp_path / "state.json").read_text(), exec_async=False)
    with mock.patch.object(
        Sampler, "rows", lambda *given: places.append(given[:2]) or rows(*given)
    ):
        assert numbers(next(iter(other))[0]) == [12, 13, 14, 15]
    assert [place for sampler, place in places if sampler is other._built().plan.epoch_sampler] == [
        12
    ]
    assert (tmp_path / "state.json").stat().st_size < 600


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (range(1, 24), range(2, 25)),
        (array.array("d", [1] * 23), array.array("d", [1] * 22 + [2])),
        (Weights([1] * 23), Weights([1] * 22 + [2])),
        (np.array([1] * 23, object), np.array([1] * 22 + [2], object)),
    ],
)
def test_a_changed_option_is_refused_whatever_holds_its_numbers(root, first, second):
    state = through_json(noisy(root, sample_weights=first).state_dict())
    noisy(root, sample_weights=copy.deepcopy(first)).load_state_dict(state)
    with pytest.raises(ValueError, match=r"other options for fn.readers.file"):
        noisy(root, sample_weights=second).load_state_dict(state)


@pytest.mark.parametrize("batch_size", [2, 7, 8])
def test_one_ranks_state_serves_all_ranks_of_one_seed(root, batch_size):
    def rank(number, seed=5):
        return noisy(
            root,
            batch_size=batch_size,
            seed=seed,
            random_shuffle=True,
            shard_id=number,
            num_shards=3,
        )

    states, (epochs, _) = epochs_and_states(rank(0), 3)[1], epochs_and_states(rank(1), 3)
    for state, epoch, done in states:
        (pipe := rank(1)).load_state_dict(state)
        assert list(map(as_bytes, pipe)) == epochs[epoch][done:]
    if batch_size < 8:
        with pytest.raises(ValueError, match="shard_id=0 with another seed"):
            rank(1, seed=6).load_state_dict(states[1][0])


def test_a_moved_dataset_is_the_same_and_a_changed_one_is_not(root, tmp_path):
    def listed(folder):
        return pipeline_def(
            lambda: fn.readers.file(files=sorted(folder.glob("*/*"))), batch_size=4
        )()

    moved = shutil.copytree(root, tmp_path / "elsewhere")
    for make in noisy, listed:
        make(moved).load_state_dict(make(root).state_dict())
    (moved / "class000/00003.jpg").rename(moved / "class000/00003b.jpg")
    for make in noisy, listed:
        with pytest.raises(ValueError, match=r"the dataset of fn.readers.file at .* has changed"):
            make(moved).load_state_dict(make(root).state_dict())


@pytest.mark.parametrize(
    ("options", "edits", "message"),
    [
        ({"high": 2.0}, {}, "graph has changed: in place of fn.random.uniform"),
        ({"offset": 3}, {}, r"graph has changed: in place of operator \+"),
        ({"random_shuffle": True}, {}, "graph has changed: in place of fn.readers.file"),
        ({}, {"version": 3}, "got version 3"),
        ({}, {"place": -1}, "damaged"),
        ({}, {"readers": None}, "damaged"),
    ],
)
def test_a_change_is_refused_by_name(root, options, edits, message):
    with pytest.raises(ValueError, match=message):
        noisy(root, **options).load_state_dict(noisy(root).state_dict() | edits)


def by_position(info):
    if info.idx_in_epoch >= 7:
        raise StopIteration
    return np.int32([info.epoch_idx, info.idx_in_epoch])


@pytest.mark.parametrize(
    "options",
    [
        {"source": by_position, "batch": False},
        {"source": by_position, "batch": False, "parallel": True},
        {"source": list(np.arange(7)), "batch": False},
        {"source": np.arange(12).reshape(3, 4), "cycle": "raise"},
    ],
)
def test_sources_that_know_their_position_go_on(options):
    assert_resumes(
        pipeline_def(
            lambda: (fn.external_source(**options), fn.random.normal()),
            batch_size=4,
            py_num_workers=1,
        )
    )


def test_a_cycling_list_beside_a_reader_goes_on(root):
    def graph():
        return fn.readers.file(file_root=root)[0], fn.external_source(
            list(np.arange(5)), batch=False, cycle=True
        )

    assert_resumes(pipeline_def(graph, batch_size=4))


def test_a_generator_can_be_saved_only_between_epochs():
    pipe = pipeline_def(lambda: fn.external_source(lambda: (yield np.ones(2))), batch_size=2)()
    for _ in pipe:
        with pytest.raises(ValueError, match=r"fn.external_source at .*cannot go on"):
            pipe.state_dict()
    assert pipe.state_dict()["epoch"] == 1


def test_a_pickled_pipeline_goes_on_from_the_same_place(root):
    @pipeline_def(batch_size=4)
    def deep():
        content, labels = fn.readers.file(file_root=root, random_shuffle=True)
        x = fn.cast(labels, dtype=types.FLOAT) + fn.external_source(
            lambda info: np.float32([info.idx_in_epoch]), batch=False
        )
        for _ in range(300):
            x = fn.nn.relu(x)
        return content, fn.python_function(x, function=lambda one: one * 2) * np.arange(100.0)

    pipe = deep()
    unbuilt = pickle.loads(pickle.dumps(pipe))
    loop = iter(pipe)
    first = as_bytes(next(loop))
    twin = pickle.loads(pickle.dumps(pipe))
    rest = list(map(as_bytes, loop))
    assert list(map(as_bytes, twin)) == rest
    assert list(map(as_bytes, unbuilt)) == [first, *rest]
