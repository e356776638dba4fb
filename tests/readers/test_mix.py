from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def
from tests.helpers.archives import write_tar
from tests.helpers.support import encode, samples


def mixed(sizes, *, batch_size=4, seed=1, reader=None, **options):
    """The sample ``100 * source + index``."""

    def graph():
        ranges = (range(100 * number, 100 * number + size) for number, size in enumerate(sizes))
        sources = [fn.readers.dataset(one, **reader or {}) for one in ranges]
        return fn.readers.mix(*sources, **options)

    return pipeline_def(graph, batch_size=batch_size, seed=seed, num_threads=1)()


def epoch(*ranks):
    steps = zip(*ranks, strict=True)
    return [number for step in steps for (batch,) in step for number in np.asarray(batch).tolist()]


@given(
    sizes=st.lists(st.integers(1, 30), min_size=2, max_size=3),
    weights=st.lists(st.sampled_from([0.1, 1, 3]), min_size=3, max_size=3),
    count=st.integers(8, 50),
    shards=st.integers(1, 3),
    shuffles=st.booleans(),
)
def test_sources_have_their_shares_and_repeat_only_after_all(
    sizes, weights, count, shards, shuffles
):
    weights = weights[: len(sizes)]
    options = {"weights": weights, "samples": count}
    readers = [
        {"shard_id": rank, "num_shards": shards, "random_shuffle": shuffles}
        for rank in range(shards)
    ]
    ranks = [mixed(sizes, seed=rank, reader=one, **options) for rank, one in enumerate(readers)]
    seen = Counter()
    for epochs in range(1, 4):
        seen.update(epoch(*ranks))
        assert seen.total() == epochs * count
        for source, size in enumerate(sizes):
            times = [seen[100 * source + index] for index in range(size)]
            assert max(times) - min(times) <= 1
            assert abs(sum(times) - seen.total() * weights[source] / sum(weights)) <= 1


def test_a_weighted_mix_goes_on_with_other_ranks():
    def ranks(count):
        readers = (
            {"shard_id": n, "num_shards": count, "random_shuffle": True} for n in range(count)
        )
        return [mixed([7, 90], reader=one, weights=[1, 1], samples=60) for one in readers]

    whole, old, new = ranks(2), ranks(2), ranks(3)
    taken = epoch(*([next(loop), next(loop)] for loop in map(iter, old)))
    for pipe in new:
        pipe.load_state_dict(old[1].state_dict())
    assert sorted(taken + epoch(*new)) == sorted(epoch(*whole))
    assert sorted(epoch(*new)) == sorted(epoch(*whole))


def test_only_the_chosen_source_is_computed():
    calls = []

    def noted(number):
        calls.append(int(number))
        return number * 2

    @pipeline_def(batch_size=4, exec_async=False)
    def graph():
        first = fn.python_function(fn.readers.dataset(range(5)), function=noted)
        second = fn.readers.dataset(range(100, 120))
        return fn.readers.mix({"value": first, "from": 0}, {"value": second, "from": 1})

    steps = [zip(np.asarray(one["value"]), np.asarray(one["from"]), strict=True) for one in graph()]
    pairs = sorted((int(value), int(source)) for step in steps for value, source in step)
    assert pairs == [(2 * n, 0) for n in range(5)] + [(n, 1) for n in range(100, 120)]
    assert calls == list(range(5))


@pytest.mark.parametrize("cache", [None, "1MiB"])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_files_and_an_archive_share_a_decoder(tmp_path, cache, on_error):
    def image(level):
        return (
            b"bad" if level in (2, 13) else bytes(encode(np.full((4, 4), level, np.uint8), "PNG"))
        )

    for level in range(6):
        (tmp_path / f"{level}.png").write_bytes(image(level))
    write_tar(tmp_path / "a.tar", [(f"{level}.png", image(level)) for level in range(10, 16)])

    @pipeline_def(batch_size=5, cache=cache, on_error=on_error)
    def graph():
        loose, _ = fn.readers.file(file_root=tmp_path, random_shuffle=True)
        packed = fn.readers.webdataset(paths=tmp_path / "a.tar", ext="png", random_shuffle=True)
        return fn.decoders.image(fn.readers.mix(loose, packed))

    pipe = graph()
    for _ in range(2):
        named = [
            (int(one[0, 0, 0]), batch[row].source_info())
            for (batch,) in pipe
            for row, one in enumerate(samples(batch))
        ]
        assert len(named) == (10 if on_error == "skip" else 12)
        assert {level for level, _ in named} == {0, 1, 3, 4, 5, 10, 11, 12, 14, 15}
        assert all(name.endswith((f":{level}", f"{level}.png")) for level, name in named)
    assert sorted(one.source[len(str(tmp_path)) :] for one in pipe.skipped) == [
        "/2.png",
        "/a.tar:13",
    ]


def test_a_mix_may_be_a_source():
    def graph():
        first, second, third = (fn.readers.dataset(range(n, n + 6)) for n in (0, 10, 20))
        return fn.readers.mix(fn.readers.mix(first, second) + 100, third)

    expected = [*range(20, 26), *range(100, 106), *range(110, 116)]
    assert sorted(epoch(pipeline_def(graph, batch_size=4)())) == expected


def test_one_source_gives_epochs_of_any_length():
    def graph():
        return fn.readers.mix(fn.readers.dataset(range(5)) * 2, samples=7)

    assert epoch(pipeline_def(graph, batch_size=4)()) == [0, 2, 4, 6, 8, 0, 2]
    with pytest.raises(TypeError, match=r"write mix\(\*sources\)"):
        pipeline_def(lambda: fn.readers.mix([_read(), _read()]), batch_size=2)()


def _read(size=5, **options):
    return fn.readers.dataset(range(size), **options)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: fn.readers.mix(_read(), _read(), weights=[1]), "expected 2 weights"),
        (lambda: fn.readers.mix(_read(), (_read(), 1)), "sources of one form"),
        (lambda: fn.readers.mix(one := _read(), one + 1), "from different readers"),
        (lambda: (fn.readers.mix(one := _read(), _read()), one), "used outside it too"),
        (lambda: fn.readers.mix(_read(num_shards=2), _read()), "the same shard_id"),
        (lambda: fn.readers.mix(_read(), fn.random.uniform()), "source 1 to come from a reader"),
    ],
)
def test_a_mistake_is_named(graph, message):
    with pytest.raises(ValueError, match=message):
        pipeline_def(graph, batch_size=2)().run()
