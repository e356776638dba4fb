import multiprocessing
import os
import random

import numpy as np
import pytest
from PIL import Image

from dalilite import fn, pipeline_def
from tests.engine.test_resume import as_bytes, assert_resumes
from tests.helpers.platforms import KILL, KILLED
from tests.helpers.support import picture, samples
from tests.helpers.tables import values


class Squares:
    def __init__(self, size, bad=()):
        self.size, self.bad, self.targets = size, bad, [int(n > 0) for n in range(size)]

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if index in self.bad:
            raise OSError("unreadable")
        return np.full((2, 2), index**2), index


def column(pipe, index=-1):
    return [sample.tolist() for outputs in pipe for sample in samples(outputs[index])]


def over(source, batch_size=3, seed=1, on_error="raise", **options):
    return pipeline_def(
        lambda: fn.readers.dataset(source, **options),
        batch_size=batch_size,
        seed=seed,
        on_error=on_error,
        py_num_workers=2,
    )()


@pytest.mark.parametrize("parallel", [False, True])
def test_a_dataset_shuffles_shards_skips_and_resumes(parallel):
    options = {"random_shuffle": True, "parallel": parallel, "num_shards": 2, "on_error": "skip"}
    ranks = [over(Squares(11, bad=[4]), shard_id=rank, **options) for rank in range(2)]
    seen = column(ranks[0]) + column(ranks[1])
    assert sorted(seen) == [0, 1, 2, 3, *range(5, 11)] != seen
    assert [one.source for pipe in ranks for one in pipe.skipped] == ["item 4"]
    assert_resumes(lambda: over(Squares(11), **options))


def test_items_of_every_kind_become_arrays():
    items = [
        {"image": Image.new("RGB", (2, 1), "red"), "text": "é", "blob": b"\x01", "ids": [1, 2]}
    ]

    def graph():
        return list(fn.readers.dataset(items, layout="HWC").values())

    outputs = pipeline_def(graph, batch_size=1)().run()
    assert [values(one)[0] for one in outputs] == [[[[255, 0, 0]] * 2], "é", [1], [1, 2]]
    assert outputs[0].layout() == "HWC"
    assert column(over(items, fields=["ids"])) == [[1, 2]]
    assert column(over(np.arange(4))) == [0, 1, 2, 3]
    with pytest.raises(TypeError, match=r"item 0.*choose others with fields"):
        column(over([(1, None)]))


def test_nested_dicts_give_dicts_and_embedded_files_their_bytes(tmp_path):
    (tmp_path / "a").write_bytes(b"\x02\x03")
    files = [{"bytes": b"\x01", "path": None}, {"bytes": None, "path": tmp_path / "a"}]
    items = [(file, {"objects": {"ids": [n]}, "name": str(n)}) for n, file in enumerate(files)]
    contents, target = over(items, batch_size=2).run()
    assert values(contents) == [[1], [2, 3]]
    assert (values(target["objects"]["ids"]), target["name"]) == ([[0], [1]], ["0", "1"])
    assert column(over([item[1] for item in items], fields=["objects.ids"])) == [[0], [1]]


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("modes", ["RGB L P 1 RGBA CMYK LA", "L RGB P"])
def test_other_images_among_colour_ones_become_rgb(modes, batch_size):
    images = [Image.fromarray(picture(5, 4)).convert(mode) for mode in modes.split()]
    expected = [np.asarray(image.convert("RGB")).tolist() for image in images]
    assert column(over(images, batch_size=batch_size)) == expected


@pytest.mark.parametrize(("layout", "shape"), [((), (5, 4)), ("HWC", (5, 4, 1))])
def test_palette_masks_stay_their_indices(layout, shape):
    mask = Image.fromarray(picture(5, 4)).convert("P")
    assert column(over([mask] * 2, layout=layout))[1] == np.reshape(mask, shape).tolist()


def test_weights_and_classes_decide_how_often_a_sample_comes():
    weighted = over(Squares(4), batch_size=4000, sample_weights=[1, 0, 3, 4])
    counts = np.bincount(np.asarray(weighted.run()[1]), minlength=4)
    np.testing.assert_allclose(counts, [500, 0, 1500, 2000], rtol=0.12)
    balanced = over(Squares(1000), batch_size=64, class_balanced=True)
    first, second = column(balanced), column(balanced)
    assert len(first) == 1000
    assert 450 < first.count(0) < 550
    assert first != second


@pytest.mark.parametrize("weights", [[1, 1], [0, 0, 0], [1, -1, 1], [1, np.nan, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weights"):
        over(Squares(3), sample_weights=weights).build()


def counting(info):
    if info.idx_in_epoch == 10:
        raise StopIteration
    return np.int64([info.epoch_idx, info.idx_in_epoch, info.iteration, info.idx_in_batch])


def batches():
    reused = np.zeros((2, 1))
    for index in range(5):
        reused[:] = index
        yield reused


@pytest.mark.parametrize("method", [None, "spawn"])
@pytest.mark.parametrize(
    "options",
    [
        {"source": counting, "batch": False},
        {"source": lambda step: np.full((3, 1), step) if step < 4 else next(iter(()))},
        {"source": batches},
    ],
)
def test_a_parallel_source_gives_what_a_plain_one_does(options, method):
    plain, parallel = (
        pipeline_def(lambda one=one: fn.external_source(parallel=one, **options), batch_size=3)(
            py_num_workers=2, py_start_method=method
        )
        for one in (False, True)
    )
    for pipe in plain, parallel:
        next(iter(pipe))
    for _ in range(2):
        assert list(map(as_bytes, parallel)) == list(map(as_bytes, plain)) != []


def in_workers(function, **options):
    def graph():
        return fn.external_source(function, batch=False, parallel=True)

    return pipeline_def(graph, batch_size=8, **options)()


def test_workers_draw_their_own_numbers_and_repeat_them_for_a_seed():
    def draw(_):
        return np.float64([random.random(), np.random.random(), os.getpid()])  # noqa: NPY002

    one, three = (
        np.asarray(in_workers(draw, seed=1, py_num_workers=count).run()[0]) for count in (1, 3)
    )
    np.testing.assert_array_equal(one[:, :2], three[:, :2])
    assert len(set(three[:, :2].ravel())) == 16
    assert os.getpid() not in three[:, 2]


def test_a_workers_error_arrives_with_its_traceback():
    with pytest.raises(KeyError) as caught:
        in_workers(lambda info: {}[info.idx_in_epoch]).run()
    assert "test_own_datasets.py" in caught.value.__notes__[0]


class Fatal(Squares):
    def __getitem__(self, index):
        return die(index) if multiprocessing.parent_process() else index


def die(_):
    os.kill(os.getpid(), KILL)


@pytest.mark.parametrize(
    "make", [lambda: in_workers(die), lambda: over(Fatal(9), parallel=True, on_error="skip")]
)
def test_a_dead_worker_is_an_error(make):
    pipe = make()
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"worker process died, with exit code {KILLED}"):
            pipe.run()


def test_a_parallel_function_must_take_its_position():
    with pytest.raises(TypeError, match="must take its position"):
        in_workers(lambda: np.ones(1))
