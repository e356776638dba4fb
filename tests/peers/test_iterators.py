import itertools

import numpy as np
import nvidia.dali
import nvidia.dali.plugin.pytorch
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import dalilite
from dalilite import fn, pipeline_def
from dalilite.plugin import pytorch
from dalilite.plugin.base_iterator import LastBatchPolicy
from dalilite.plugin.pytorch import (
    DALIClassificationIterator,
    DALIGenericIterator,
    DALIRaggedIterator,
    Loader,
)
from tests.engine.test_epochs import flat
from tests.helpers.support import numbered_files

pytestmark = pytest.mark.filterwarnings("ignore:Please set `reader_name`")
POLICIES = st.sampled_from(list(LastBatchPolicy))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return sorted(map(str, numbered_files(tmp_path_factory.mktemp("numbers"), 40).glob("*/*")))


def labels(files, batch_size, library=dalilite, checkpoint=None, **options):
    def graph():
        return library.fn.readers.file(files=files, name="reader", **options)[1]

    return library.pipeline_def(
        graph, batch_size=batch_size, num_threads=1, device_id=None, seed=1, checkpoint=checkpoint
    )()


def listed(step):
    return [part["n"].flatten().tolist() for part in step]


def epoch(iterator):
    return [listed(step) for step in iterator]


def beside_dali(make_pipes, policy, count=3, **options):
    """From each library: the length, the size and the batches of some epochs."""
    results = []
    for library, plugin in (dalilite, pytorch), (nvidia.dali, nvidia.dali.plugin.pytorch):
        own = plugin.LastBatchPolicy[policy.name]
        iterator = plugin.DALIGenericIterator(
            make_pipes(library), ["n"], last_batch_policy=own, auto_reset=True, **options
        )
        results.append([(len(iterator), iterator.size, epoch(iterator)) for _ in range(count)])
    return results


@given(st.integers(1, 20), st.integers(1, 5), POLICIES, st.booleans())
def test_a_named_reader_gives_dalis_batches(files, size, batch_size, policy, pads):
    assume(size >= batch_size)
    # Without padding, DALI's later epochs leave out what it read for a batch that it cut.
    count = 3 if pads or policy is LastBatchPolicy.FILL else 1
    ours, theirs = beside_dali(
        lambda library: labels(files[:size], batch_size, library, pad_last_batch=pads),
        policy,
        count,
        reader_name="reader",
    )
    assert ours == theirs


@pytest.mark.parametrize("policy", [LastBatchPolicy.FILL, LastBatchPolicy.DROP])
@pytest.mark.parametrize("sticks", [False, True])
def test_several_padded_shards_give_dalis_batches(files, policy, sticks):
    def pipes(library):
        options = {"num_shards": 3, "pad_last_batch": True, "stick_to_shard": sticks}
        return [labels(files[:20], 3, library, shard_id=rank, **options) for rank in range(3)]

    # After dropping two batches, DALI starts the next epoch with one of nothing but padding.
    count = 1 if policy is LastBatchPolicy.DROP else 3
    ours, theirs = beside_dali(pipes, policy, count, reader_name="reader")
    assert ours == theirs


@given(st.integers(6, 20), st.integers(1, 3), st.integers(1, 2), POLICIES, st.booleans())
def test_a_size_gives_dalis_batches(files, size, batch_size, count, policy, padded):
    def pipes(library):
        return [labels(files[start : start + 13], batch_size, library) for start in range(count)]

    ours, theirs = beside_dali(pipes, policy, size=size, last_batch_padded=padded)
    assert ours == theirs


@given(st.integers(1, 40), st.integers(1, 6), st.integers(1, 4), st.booleans(), st.booleans())
def test_validation_counts_each_sample_once_in_equal_steps(
    files, size, batch_size, ranks, pads, shuffles
):
    assume(size >= ranks and (pads or batch_size > 1))
    options = {"num_shards": ranks, "pad_last_batch": pads, "random_shuffle": shuffles}
    policy = LastBatchPolicy.PARTIAL if pads or shuffles else None
    iterators = [
        DALIGenericIterator(
            labels(files[:size], batch_size, shard_id=rank, **options),
            ["n"],
            reader_name="reader",
            last_batch_policy=policy,
        )
        for rank in range(ranks)
    ]
    for _ in range(3):
        epochs = [epoch(iterator) for iterator in iterators]
        assert sorted(flat(flat(flat(epochs)))) == list(range(size))
        assert set(map(len, epochs)) == {len(iterators[0])}


@given(st.integers(4, 40), st.integers(1, 6), st.integers(1, 4))
def test_training_fills_its_batches_and_loses_nothing(files, size, batch_size, ranks):
    options = {"num_shards": ranks, "random_shuffle": True}
    pipes = [labels(files[:size], batch_size, shard_id=rank, **options) for rank in range(ranks)]
    iterators, seen = [DALIGenericIterator(pipe, ["n"], reader_name="reader") for pipe in pipes], []
    for count in range(1, 4):
        lengths = {len(iter(iterator)) for iterator in iterators}
        epochs = [flat(epoch(iterator)) for iterator in iterators]
        assert set(map(len, epochs)) == lengths == {len(epochs[0])}
        assert set(map(len, flat(epochs))) == {batch_size}
        seen += flat(flat(epochs))
        assert np.bincount(seen, minlength=size).min() >= count


def test_reset_is_needed_unless_it_is_automatic(files):
    manual, automatic = (
        DALIGenericIterator(labels(files[:2], 2), ["n"], reader_name="reader", auto_reset=one)
        for one in (False, "yes")
    )
    assert [bool(next(automatic, None)) for _ in range(4)] == [True, False, True, False]
    assert [bool(next(manual, None)) for _ in range(3)] == [True, False, False]
    manual.reset()
    assert listed(manual.next()) == [[0, 1]]
    manual.reset()
    assert epoch(manual) == [[[0, 1]]]


def test_without_a_name_a_reader_is_endless_and_a_source_is_not(files):
    endless = DALIGenericIterator(labels(files[:3], 2), ["n"])
    assert flat(flat(map(listed, itertools.islice(endless, 4)))) == [0, 1, 2, 0, 1, 2, 0, 1]
    for options, steps in (
        ({}, 3),
        ({"size": 5, "last_batch_padded": True}, 3),
        ({"last_batch_policy": LastBatchPolicy.DROP}, 2),
    ):
        pipe = pipeline_def(
            lambda: fn.external_source(np.arange(5), batch=False, cycle="raise"), batch_size=2
        )()
        iterator = DALIGenericIterator(pipe, ["n"], **options)
        assert [epoch(iterator) for _ in range(3)] == [[[[0, 1]], [[2, 3]], [[4]]][:steps]] * 3


@pytest.mark.parametrize(
    "options",
    [
        {"reader_name": "reader"},
        {"size": 7},
        {"reader_name": "reader", "last_batch_policy": LastBatchPolicy.DROP},
    ],
)
def test_checkpoints_go_on_from_any_step(files, options):
    def make(checkpoint=None):
        return DALIGenericIterator(
            labels(files[:7], 3, checkpoint=checkpoint, random_shuffle=True), ["n"], **options
        )

    iterator, epochs, saved = make(), [], []
    for number in range(4):
        epochs.append([])
        saved.append((iterator.checkpoints()[0], number, 0))
        for step in iterator:
            epochs[-1].append(listed(step))
            saved.append((iterator.checkpoints()[0], number, len(epochs[-1])))
    for checkpoint, number, done in saved:
        if number < 3:
            other = make(checkpoint)
            assert [epoch(other), epoch(other)] == [epochs[number][done:], epochs[number + 1]]


def test_a_subclass_can_change_what_comes_out(files):
    class Pairs(DALIClassificationIterator):
        def __next__(self):
            (batch,) = super().__next__()
            return batch["data"], batch["label"].squeeze(-1).long()

    pipe = pipeline_def(
        lambda: [one.gpu() for one in fn.readers.file(files=files[:3], name="r")],
        batch_size=3,
        device_id=0,
    )()
    ((data, label),) = Pairs([pipe], reader_name="r")
    assert (data.shape, label.tolist()) == ((3, 1), [0, 1, 2])


def test_ragged_outputs_come_as_lists_or_sparse_tensors():
    rows = [np.float32([1, 2, 3]), np.float32([4])]
    pipe = pipeline_def(lambda: [fn.external_source([rows])] * 2, batch_size=2)()
    tags = [DALIRaggedIterator.SPARSE_LIST_TAG, DALIRaggedIterator.SPARSE_COO_TAG]
    ((batch,),) = DALIRaggedIterator(pipe, ["list", "coo"], output_types=tags)
    assert [one.tolist() for one in batch["list"]] == [[1, 2, 3], [4]]
    assert batch["coo"].to_dense().tolist() == [[1, 2, 3], [4, 0, 0]]
    ((ragged, _),) = Loader(pipe)
    assert [one.tolist() for one in ragged] == [[1, 2, 3], [4]]


@pytest.mark.parametrize("policy", LastBatchPolicy)
@pytest.mark.parametrize("auto_reset", [False, True])
@pytest.mark.parametrize(("shards", "pads"), [(1, False), (3, False), (3, True)])
def test_a_subclass_may_keep_dalis_books(files, policy, auto_reset, shards, pads, monkeypatch):
    dalis = nvidia.dali.plugin.base_iterator
    monkeypatch.setattr(dalis, "LastBatchPolicy", LastBatchPolicy)
    names = "reset", "__len__", "_advance_and_check_drop_last"
    methods = {name: getattr(dalis._DaliBaseIterator, name) for name in names}

    def epochs(kind):
        pipe = labels(files[:23], 3, num_shards=shards, pad_last_batch=pads)
        options = {"reader_name": "reader", "last_batch_policy": policy, "auto_reset": auto_reset}
        iterator = kind(pipe, ["n"], **options)
        for _ in range(4):
            yield [listed(next(iterator)) for _ in range(len(iterator))]
            assert next(iterator, None) is None
            if not auto_reset:
                iterator.reset()

    subclass = type("OwnReset", (DALIGenericIterator,), methods)
    assert list(epochs(subclass)) == list(epochs(DALIGenericIterator))


def test_each_type_has_dalis_torch_type():
    for theirs, dtype in nvidia.dali.plugin.pytorch.to_torch_type.items():
        assert pytorch.to_torch_type[int(theirs)] == dtype
