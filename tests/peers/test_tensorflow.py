"""The plugin for TensorFlow. DALI's own has to be compiled, so its results are written out."""

import gc
import itertools

import numpy as np
import pytest
import tensorflow as tf

from dalilite import fn, pipeline_def
from dalilite.plugin.tf import DALIDataset, experimental
from tests.helpers.support import numbered_files


@pytest.fixture(autouse=True, scope="module")
def _no_garbage_left():
    yield
    gc.collect()  # A later test's forked worker would crash as it freed one of TF's iterators.


@pytest.fixture
def pipe(tmp_path):
    root = str(numbered_files(tmp_path, 5, classes=5))
    return pipeline_def(
        lambda: fn.readers.file(file_root=root)[1], batch_size=4, num_threads=1, device_id=None
    )()


def labels(iterator, steps):
    return [batch.numpy().ravel().tolist() for (batch,) in itertools.islice(iterator, steps)]


def test_the_datasets_batch_size_holds_and_its_stream_has_no_end(pipe):
    dataset = DALIDataset(pipe, output_dtypes=tf.int32, batch_size=2, device_id=None)
    assert labels(dataset, 4) == [[0, 1], [2, 3], [4, 0], [1, 2]]
    assert labels(DALIDataset(pipe, output_dtypes=tf.int32, device_id=None), 2) == [[0], [1]]
    assert len(pipe.run()[0]) == 4


def test_each_iterator_has_the_whole_stream(pipe):
    dataset = DALIDataset(pipe, output_dtypes=tf.int32, batch_size=2, device_id=None)
    first, second = iter(dataset), iter(dataset)
    assert labels(first, 1) == [[0, 1]]
    assert labels(second, 2) == [[0, 1], [2, 3]]
    assert labels(first, 2) == [[2, 3], [4, 0]]
    assert labels(dataset, 1) == [[0, 1]]
    assert labels(second, 1) == [[4, 0]]


@pytest.mark.parametrize(
    ("batch_size", "wanted", "shape"),
    [(2, None, (2, 1)), (2, (None, 1), (2, 1)), (2, (2,), (2,)), (2, (None,), (2,)), (1, (), ())],
)
def test_axes_of_extent_one_are_left_out_to_fit_a_shape(pipe, batch_size, wanted, shape):
    options = {"output_dtypes": (tf.int32,), "output_shapes": (wanted,), "device_id": None}
    dataset = DALIDataset(pipe, batch_size=batch_size, **options)
    assert dataset.element_spec == (tf.TensorSpec(wanted, tf.int32),)
    assert next(iter(dataset))[0].shape == shape


@pytest.mark.parametrize(
    ("dtype", "shape", "complaint"),
    [(tf.int64, None, "int64"), (tf.int32, (3,), "shape"), (tf.int32, (2, 1, 1), "shape")],
)
def test_an_output_that_does_not_fit_is_an_error(pipe, dtype, shape, complaint):
    options = {"output_dtypes": dtype, "output_shapes": shape, "device_id": None}
    with pytest.raises(tf.errors.InvalidArgumentError, match=complaint):
        next(iter(DALIDataset(pipe, batch_size=2, **options)))


def test_a_traced_function_goes_through_the_dataset(pipe):
    dataset = DALIDataset(pipe, output_dtypes=tf.int32, batch_size=2, device_id=None)

    @tf.function
    def total():
        return dataset.take(3).reduce(0, lambda so_far, step: so_far + tf.reduce_sum(step[0]))

    assert [int(total()), int(total())] == [10, 10]


def test_a_source_ends_the_dataset_and_starts_again():
    numbers = tf.data.Dataset.range(3)

    @pipeline_def(batch_size=2)
    def pipeline():
        number = fn.external_source(numbers, batch=False)
        return number, fn.python_function(number, function=str)

    dtypes = tf.int64, tf.string
    dataset = experimental.DALIDatasetWithInputs(pipeline(), output_dtypes=dtypes, batch_size=2)
    on_demand = tf.data.Options()
    on_demand.experimental_optimization.inject_prefetch = False
    overtaken = iter(dataset.with_options(on_demand))
    next(overtaken)
    for _ in range(2):
        steps = [[one.tolist() for one in step] for step in dataset.as_numpy_iterator()]
        assert steps == [[[0, 1], [b"0", b"1"]], [[2], [b"2"]]]
    with pytest.raises(tf.errors.UnknownError, match="a newer iterator"):
        list(overtaken)


def test_tensors_keep_their_values_while_later_batches_are_made():
    source = lambda step: np.full((1, 1 << 17), step, np.uint8)  # noqa: E731
    pipe = pipeline_def(lambda: fn.external_source(source), batch_size=1)()
    held = list(DALIDataset(pipe, tf.uint8).take(9))
    assert [batch.numpy().max() for (batch,) in held] == list(range(9))
