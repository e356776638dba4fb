"""Ranks that stop anywhere, and go on as any number of others with any batch size."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dalilite import fn, pipeline_def
from dalilite.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from tests.engine.test_state_machine import ORDERS, Numbers, lengths, numbers

SHUFFLES = st.sampled_from([{}, {"random_shuffle": True}, {"shuffle_after_epoch": True}])
LAYOUTS = st.tuples(st.integers(1, 4), st.integers(2, 6))
"""A number of ranks, and a batch size."""


def ranks_of(order, size, layout, state=None, *, seed=3, bad=(), **options):
    def graph(rank):
        read = ORDERS[order](size, bad, shard_id=rank, num_shards=layout[0], **options)
        return read, fn.random.uniform()

    define = pipeline_def(graph, batch_size=layout[1], seed=seed, num_threads=1, on_error="skip")
    pipes = [define(rank, exec_async=False) for rank in range(layout[0])]
    for pipe in pipes if state else ():
        pipe.load_state_dict(json.loads(json.dumps(state)))
    return pipes


def take(loops, steps=999):
    """Each sample with its random number, from ranks that must take equally many steps."""
    taken = []
    for _, step in zip(range(steps), zip(*loops, strict=True), strict=False):
        for read, noise in step:
            taken += zip(numbers([read]), numbers([noise]), strict=True)
    return taken


def members(taken):
    return sorted(number for number, _ in taken)


@settings(max_examples=80)
@given(
    order=st.sampled_from(list(ORDERS)),
    size=st.integers(24, 70),
    shuffle=SHUFFLES,
    seed=st.sampled_from([None, 3]),
    bad=st.sets(st.integers(4, 11), max_size=1),
    epochs_before=st.integers(0, 2),
    layouts=st.lists(LAYOUTS, min_size=2, max_size=4),
    data=st.data(),
)
def test_new_ranks_get_exactly_the_rest(
    order, size, shuffle, seed, bad, epochs_before, layouts, data
):
    def restarted(layout, state=None):
        return ranks_of(order, size, layout, state, seed=seed, bad=bad, **shuffle)

    every = members(take(restarted((1, 6))))
    assert len(set(every)) == len(every)
    taken = []
    try:
        pipes = restarted(layouts[0])
        for _ in range(epochs_before):
            assert members(take(pipes)) == every
        for layout in layouts[1:]:
            taken += take(pipes, data.draw(st.integers(0, 4)))
            assume(len(taken) < len(every))
            pipes = restarted(layout, data.draw(st.sampled_from(pipes)).state_dict())
    except ValueError as error:
        if "cannot give" not in str(error):
            raise
        assert order == "buckets" or len(every) - len(taken) < 4  # Too few for a batch each.
        return
    assert len({len(pipe) for pipe in pipes}) == 1
    assert members(taken + take(pipes)) == every
    assert members(take(pipes)) == every


@pytest.mark.parametrize("order", ORDERS)
def test_the_rest_keeps_its_random_numbers(order):
    whole = take(ranks_of(order, 50, (2, 4), random_shuffle=True))
    old = ranks_of(order, 50, (2, 4), random_shuffle=True)
    taken = take(old, 2)
    new = ranks_of(order, 50, (3, 5), old[1].state_dict(), random_shuffle=True)
    assert sorted(taken + take(new)) == sorted(whole)


def test_new_batches_keep_to_max_padded():
    old = ranks_of("buckets", 60, (2, 8), random_shuffle=True)
    take(old, 3)
    for pipe in ranks_of("buckets", 60, (3, 3), old[0].state_dict(), random_shuffle=True):
        for batch in map(numbers, pipe):
            assert 1 <= len(batch) <= 3
            assert len(batch) * max(lengths(60)[number] for number in batch) <= 10


def test_the_last_batchs_state_leaves_an_empty_loop_and_then_a_whole_epoch():
    old = ranks_of("plain", 12, (2, 3), random_shuffle=True)
    take(old, 2)
    new = ranks_of("plain", 12, (3, 2), old[0].state_dict(), random_shuffle=True)
    assert take(new) == []
    assert members(take(new)) == list(range(12))


@given(size=st.integers(9, 30), layouts=st.lists(LAYOUTS, min_size=2, max_size=3), data=st.data())
def test_the_endless_stream_loses_and_repeats_nothing(size, layouts, data):
    def define(layout, rank):
        def graph():
            options = {"shard_id": rank, "num_shards": layout[0], "random_shuffle": True}
            return fn.readers.dataset(range(size), **options)

        return pipeline_def(graph, batch_size=layout[1], seed=1, num_threads=1, exec_async=False)()

    by_epoch = Counter()

    def run(pipes, steps):
        for (batch,) in (pipe.run() for pipe in pipes for _ in range(steps)):
            by_epoch.update(zip(batch._provenance.epochs.tolist(), numbers([batch]), strict=True))

    state = None
    for layout in layouts:
        pipes = [define(layout, rank) for rank in range(layout[0])]
        for pipe in pipes if state else ():
            pipe.load_state_dict(state)
        run(pipes, data.draw(st.integers(0, 5)))
        state = data.draw(st.sampled_from(pipes)).state_dict()
    epochs = 1 + max((epoch for epoch, _ in by_epoch), default=0)
    run(pipes, size * (epochs + 1) // (layout[0] * layout[1]) + 3)
    assert {by_epoch[epoch, number] for epoch in range(epochs) for number in range(size)} == {1}


class Iterator(_DaliBaseIterator):
    def _convert(self, pipeline, outputs):
        return numbers(outputs)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("policy", LastBatchPolicy)
def test_dalis_iterators_go_on_in_equally_many_steps(order, policy):
    def iterators(layout, state=None):
        pipes = ranks_of(order, 61, layout, state, random_shuffle=True, name="reader")
        return [Iterator(pipe, reader_name="reader", last_batch_policy=policy) for pipe in pipes]

    every = set(members(take(ranks_of(order, 61, (1, 6)))))
    old = iterators((2, 4))
    taken = [number for one in old for _ in range(3) for number in next(one)[0]]
    new = iterators((3, 5), json.loads(old[1].checkpoints()[0]))
    (length,) = {len(one) for one in new}
    rests = [[batch for (batch,) in one] for one in new]
    assert {3 + len(batches) for batches in rests} == {length}
    taken += [number for batches in rests for batch in batches for number in batch]
    if policy is LastBatchPolicy.FILL:
        assert set(taken) == every
    elif policy is LastBatchPolicy.PARTIAL:
        assert sorted(taken) == sorted(every)
    else:
        assert len(every) - 15 < len(set(taken)) == len(taken)


def test_ranks_of_different_seeds_are_refused_within_an_epoch_only():
    def rank(number, count):
        return ranks_of("plain", 30, (count, 4), seed=10 + number, random_shuffle=True)[number]

    old = rank(0, 2)
    loop = iter(old)
    next(loop)
    with pytest.raises(ValueError, match="another seed"):
        rank(1, 3).load_state_dict(old.state_dict())
    list(loop)
    new = [rank(number, 3) for number in range(3)]
    for pipe in new:
        pipe.load_state_dict(old.state_dict())
    assert members(take(new)) == list(range(30))


def test_a_source_that_shards_itself_is_refused_within_an_epoch():
    def define(count):
        def graph():
            fed = fn.external_source(lambda info: np.int32(info.idx_in_epoch), batch=False)
            return fn.readers.dataset(Numbers(20, ()), num_shards=count), fed

        return pipeline_def(graph, batch_size=2, seed=1)()

    next(iter(old := define(1)))
    with pytest.raises(ValueError, match="shards its data itself"):
        define(2).load_state_dict(old.state_dict())
