import _thread
import copy
import gc
import multiprocessing
import pickle
import threading
import tracemalloc

import numpy as np
import pytest

from dalilite import Pipeline, fn, pipeline_def, types
from dalilite.tensors import TensorCPU, TensorListCPU
from tests.helpers.platforms import forks
from tests.helpers.support import encode, noise, picture, run


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for index in range(21):
        folder = root / f"class{index % 3}"
        folder.mkdir(exist_ok=True)
        kind = "PNG" if index % 5 == 0 else "JPEG"
        image = picture(60 + 9 * index, 300 - 7 * index, seed=index)
        (folder / f"{index}.jpg").write_bytes(encode(image, kind))
    return root


@pipeline_def(batch_size=8, seed=1)
def train(root):
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True)
    images = fn.resize(fn.decoders.image_random_crop(jpegs), size=[96, 96])
    images = fn.crop_mirror_normalize(images, mean=120, std=60, mirror=fn.random.coin_flip())
    return images, labels


def content(pipe, epochs=2):
    return [np.asarray(batch).tobytes() for _ in range(epochs) for step in pipe for batch in step]


def test_an_epoch_of_training(root):
    pipe = train(root)
    steps = list(pipe)

    assert len(pipe) == 3
    assert [np.from_dlpack(images).shape for images, _ in steps] == [
        (n, 3, 96, 96) for n in (8, 8, 5)
    ]
    assert np.bincount(np.concatenate([labels for _, labels in steps]).ravel()).tolist() == [7] * 3


@pytest.mark.parametrize(
    "options",
    [{"num_threads": 2}, {"num_threads": 7, "prefetch_queue_depth": 5}, {"exec_async": False}],
)
def test_the_same_seed_gives_the_same_bytes(root, options):
    assert content(train(root, **options)) == content(train(root, num_threads=1))


def test_an_unseeded_run_can_be_repeated(root):
    first, second = train(root, seed=None), train(root, seed=None)
    assert content(first) == content(train(root, seed=first.seed)) != content(second)


def test_held_batches_are_never_overwritten(root):
    pipe, held = train(root), []
    for _ in range(20):
        view = np.asarray(pipe.run()[0])[1:, 0]
        held.append((view, view.copy()))
    del pipe
    gc.collect()
    content(train(root, seed=2))
    assert all(np.array_equal(*pair) for pair in held)


def test_memory_is_recycled_without_the_garbage_collector(root):
    pipe = train(root)
    content(pipe)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(100):
            size = np.asarray(pipe.run()[0]).nbytes
        grown, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert grown < 10 * size


def test_dropping_a_pipeline_ends_its_threads(root):
    before = set(threading.enumerate())
    pipe = train(root, num_threads=3)
    pipe.run()
    assert len(set(threading.enumerate()) - before) == 3
    del pipe
    assert set(threading.enumerate()) <= before


def test_ctrl_c_loses_and_repeats_nothing():
    once, release = [_thread.interrupt_main], threading.Event()

    def hang(sample):
        if sample == 0 and once:
            once.pop()()
            release.wait()
        return sample

    @pipeline_def(batch_size=2, num_threads=2)
    def pipeline():
        return fn.python_function(fn.external_source(iter(range(7)), batch=False), function=hang)

    loop = iter(pipeline())
    with pytest.raises(KeyboardInterrupt):
        next(loop)
    release.set()
    assert np.concatenate([batch for (batch,) in loop]).tolist() == list(range(7))


@forks
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_from_the_same_place(root):
    pipe, context = train(root), multiprocessing.get_context("fork")
    pipe.run()
    results = context.Queue()
    child = context.Process(target=lambda: results.put(pipe.run()[0]), daemon=True)
    child.start()
    np.testing.assert_array_equal(results.get(timeout=120), pipe.run()[0])


def test_a_loop_can_go_on_after_a_bad_batch():
    def graph():
        return fn.crop(fn.external_source([noise((1, n, n, 1)) for n in (3, 1, 4)]), crop=[2, 2])

    loop = iter(pipeline_def(graph, batch_size=1)())
    next(loop)
    with pytest.raises(
        ValueError, match=r"fn.crop at .*test_pipeline.py:\d+, on sample 1 .*bounds"
    ):
        next(loop)
    assert len(list(loop)) == 1


def test_unused_stages_do_not_run():
    def graph(fn, data):
        fn.python_function(data, function=lambda _: 1 / 0)
        return data, 3, [1.5, 2]

    _, number, pair = run(graph, noise((2, 1)))
    np.testing.assert_array_equal(number, np.int32([3, 3]), strict=True)
    np.testing.assert_array_equal(pair, np.float32([[1.5, 2]] * 2), strict=True)


def test_the_other_ways_to_define_a_pipeline():
    class Subclass(Pipeline):
        def define_graph(self):
            return fn.random.uniform()

    with Pipeline(3, 1, None, 5) as scoped:
        scoped.set_outputs(fn.random.uniform())
    np.testing.assert_array_equal(scoped.run()[0], Subclass(3, seed=5).run()[0])


def test_gpu_marks_the_output_only():
    outputs = run(
        lambda fn, x: (x, fn.flip(x.gpu()), fn.flip(x, device="gpu").cpu()), [noise((2, 2, 1))]
    )
    assert [batch.device for batch in outputs] == ["cpu", "gpu", "cpu"]


def test_declared_outputs_are_checked():
    define = pipeline_def(fn.random.uniform, batch_size=1)
    assert define(output_dtype=types.FLOAT, output_ndim=[0]).run()[0].shape() == [()]
    with pytest.raises(ValueError, match="output 0 to have ndim 2"):
        define(output_ndim=2).run()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fn.pad(x, fil_value=1), TypeError, "fn.pad at .*fil_value"),
        (lambda x: fn.pad(x, axes="HW"), TypeError, "whole number.*axes='HW'"),
        (lambda x: fn.pad(x, axes=[0.5]), TypeError, "whole number"),
        (lambda x: fn.crop(x, rounding="up"), ValueError, "'round', 'truncate'.*rounding='up'"),
        (lambda x: fn.normalize(x, scale=x), TypeError, "scale cannot vary by sample"),
        (lambda x: fn.cast(x, dtype=types.RGB), TypeError, "DALIDataType"),
        (lambda x: fn.cast(x), TypeError, "dtype"),
        (lambda x: fn.flip(x, x), TypeError, "fn.flip"),
        (lambda x: fn.flip(x, device="tpu"), ValueError, "device='tpu'"),
        (lambda x: x or x, TypeError, "has no value yet"),
        (lambda x: Pipeline(0), ValueError, "batch_size=0"),
        (lambda x: Pipeline(1).serialize(), NotImplementedError, "serialize"),
    ],
)
def test_mistakes_are_caught_when_the_graph_is_written(call, error, message):
    with pytest.raises(error, match=message):
        call(fn.random.uniform())


def test_a_uniform_batch_is_one_aligned_array_without_a_copy():
    (batch,) = run(lambda fn, data: fn.pad(data), [noise((2, 3)), noise((4, 1))], layout="HW")
    array = np.asarray(batch)

    assert (array.shape, array.ctypes.data % 64) == ((2, 4, 3), 0)
    assert (batch.dtype, batch.layout(), batch.as_tensor().layout()) == (types.UINT8, "HW", "NHW")
    for view in np.from_dlpack(batch), batch.as_array(), batch.at(1), np.asarray(batch[-1]):
        assert np.shares_memory(view, array)
    assert not np.shares_memory(np.array(batch), array)


def test_a_ragged_batch_is_indexed_and_can_be_copied():
    inputs = [noise((2, 3)), noise((4, 1))]
    (batch,) = run(lambda fn, data: data, inputs)

    with pytest.raises(ValueError, match=r"\(2, 3\) and \(4, 1\).*pad or resize"):
        np.asarray(batch)
    with pytest.raises(IndexError):
        batch.at(2)
    for same in batch, copy.deepcopy(batch), pickle.loads(pickle.dumps(batch)):
        assert [np.asarray(one).tolist() for one in same] == [one.tolist() for one in inputs]


def test_an_eager_call_answers_in_the_form_that_it_was_given():
    image = noise((3, 4, 2))
    np.testing.assert_array_equal(fn.flip(image), image[:, ::-1], strict=True)
    np.testing.assert_array_equal(fn.flip([image, image[1:]])[1], image[1:, ::-1], strict=True)
    np.testing.assert_array_equal(fn.flip(TensorCPU(image, "CHW")), image[..., ::-1])
    batch = fn.flip(TensorListCPU([image] * 2), horizontal=TensorListCPU(np.array([0, 1])))
    np.testing.assert_array_equal(batch, [image, image[:, ::-1]])
    assert not np.shares_memory(fn.cast(image, dtype=types.UINT8), image)
