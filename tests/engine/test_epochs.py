import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def
from tests.helpers.support import numbered_files, numbers


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return sorted(numbered_files(tmp_path_factory.mktemp("numbers"), 60).glob("*/*"))


def reader(files, batch_size, seed=1, **options):
    def graph():
        return fn.readers.file(files=files, name="reader", **options)[0]

    return pipeline_def(graph, batch_size=batch_size, seed=seed, num_threads=1)()


def epoch(pipe):
    return [numbers(outputs[0]) for outputs in pipe]


def flat(batches):
    return list(itertools.chain.from_iterable(batches))


SHUFFLES = [{}, {"random_shuffle": True}, {"shuffle_after_epoch": True}]
SHUFFLES += [{"stick_to_shard": True}, {"stick_to_shard": True, "random_shuffle": True}]


@given(st.integers(1, 60), st.integers(2, 9), st.integers(1, 5), st.sampled_from(SHUFFLES))
def test_ranks_see_every_sample_once_in_equally_many_steps(files, size, batch, ranks, options):
    assume(size >= ranks)
    pipes = [
        reader(files[:size], batch, seed=rank, shard_id=rank, num_shards=ranks, **options)
        for rank in range(ranks)
    ]
    for _ in range(ranks + 1):
        epochs = [epoch(pipe) for pipe in pipes]
        assert sorted(flat(flat(epochs))) == list(range(size))
        assert {len(batches) for batches in epochs} == {len(pipes[0])}
        assert all(1 <= len(one) <= batch for one in flat(epochs))


def test_uneven_shards_in_batches_of_one_are_refused(files):
    with pytest.raises(ValueError, match="pad_last_batch"):
        epoch(reader(files[:5], 1, num_shards=2))


def test_the_last_batch_is_short_unless_padded(files):
    assert epoch(reader(files[:5], 3)) == [[0, 1, 2], [3, 4]]
    assert epoch(reader(files[:5], 3, pad_last_batch=True)) == [[0, 1, 2], [3, 4, 4]]


def test_run_is_an_endless_stream_of_full_batches(files):
    pipe = reader(files[:3], 4)
    assert [numbers(pipe.run()[0]) for _ in range(2)] == [[0, 1, 2, 0], [1, 2, 0, 1]]


def test_shards_move_on_unless_they_stick(files):
    moving, sticking = (
        reader(files[:5], 9, shard_id=1, num_shards=2, stick_to_shard=s) for s in (0, 1)
    )
    assert [flat(epoch(moving)) for _ in range(3)] == [[2, 3, 4], [0, 1], [2, 3, 4]]
    assert [flat(epoch(sticking)) for _ in range(2)] == [[2, 3, 4]] * 2


def test_shuffles_follow_the_seed_and_the_epoch(files):
    first, again, other = (reader(files, 7, seed, random_shuffle=True) for seed in (1, 1, 2))
    orders = [flat(epoch(first)), flat(epoch(first))]

    assert orders == [flat(epoch(again)), flat(epoch(again))]
    assert len({tuple(order) for order in [*orders, flat(epoch(other)), range(60)]}) == 4


def test_a_loop_after_a_break_is_the_whole_next_epoch(files):
    broken, steady = (reader(files, 7, random_shuffle=True) for _ in range(2))
    next(iter(broken))
    epoch(steady)
    assert epoch(broken) == epoch(steady)


def test_taking_exactly_len_batches_skips_no_epoch(files):
    counted, steady = (reader(files, 7, random_shuffle=True) for _ in range(2))
    for _ in range(3):
        taken = [numbers(outputs[0]) for outputs in itertools.islice(counted, len(counted))]
        assert taken == epoch(steady)


def test_run_and_loops_can_take_turns(files):
    pipe = reader(files[:5], 2)
    assert numbers(pipe.run()[0]) == [0, 1]
    loop = iter(pipe)
    assert numbers(next(loop)[0]) == [0, 1]
    assert [numbers(pipe.run()[0]) for _ in range(2)] == [[2, 3], [4, 0]]
    with pytest.raises(RuntimeError, match="abandoned"):
        next(loop)


def test_two_shuffled_readers_pair_different_files_and_mix_the_same(files):
    @pipeline_def(batch_size=30)
    def pipeline():
        lists = files[:30], files[30:], files[:30]
        return [fn.readers.file(files=one, random_shuffle=True)[0] for one in lists]

    images, masks, again = map(numbers, pipeline().run())
    assert [number + 30 for number in images] == masks
    assert images != again


def test_the_first_reader_defines_the_epoch(files):
    @pipeline_def(batch_size=4)
    def pipeline():
        return fn.readers.file(files=files[:5])[0], fn.readers.file(files=files[:3])[0]

    pipe = pipeline()
    assert [numbers(other) for _ in range(2) for _, other in pipe] == [
        [0, 1, 2, 0],
        [1],
        [2, 0, 1, 2],
        [0],
    ]


def test_reader_meta(files):
    pipe = reader(files[:7], 2, shard_id=1, num_shards=3, pad_last_batch=True)
    assert pipe.epoch_size() == {"reader": 9}
    assert pipe.reader_meta("reader") == {
        "epoch_size": 7,
        "epoch_size_padded": 9,
        "number_of_shards": 3,
        "shard_id": 1,
        "pad_last_batch": True,
        "stick_to_shard": False,
    }
