"""Values keep their type and their memory's protection on the way into a pipeline."""

import collections

import numpy as np
import pytest

from dalilite import fn, ops, pipeline_def, types
from dalilite.tensors import TensorCPU, TensorListCPU

LARGE = 2**60 + 1


def first_sample(graph, batch_size=1):
    return pipeline_def(graph, batch_size=batch_size)().run()[0].at(0)


@pytest.mark.parametrize(
    "graph",
    [
        lambda: fn.external_source(lambda: collections.deque([np.int64([LARGE]), np.ones(1)])),
        lambda: fn.external_source(lambda: [[LARGE, 0.5]]),
        lambda: fn.external_source(lambda: [np.int64(LARGE), np.uint64(1)], batch=False),
        lambda: fn.readers.dataset([[LARGE, 0.5]]),
        lambda: fn.python_function(function=lambda: [[LARGE], [0.5]]),
        lambda: types.Constant([LARGE, 1.0], dtype=types.INT64),
    ],
)
def test_an_integer_that_a_float_beside_it_would_round_is_refused(graph):
    with pytest.raises(TypeError, match=f"the integer {LARGE}"):
        first_sample(graph, batch_size=2)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [  # Real DALI gives these.
        ([-1, 300], types.UINT8, [0, 255]),
        (np.array([2.5, -2.5, 1e10, 2.7]), types.INT16, [3, -3, 32767, 3]),
        ([0.2, 2, 0.7], types.BOOL, [False, True, True]),
        ([1e6], types.FLOAT16, [np.inf]),
        ([LARGE], types.INT64, [LARGE]),
    ],
)
def test_a_constant_rounds_and_saturates(value, dtype, expected):
    assert first_sample(lambda: types.Constant(value, dtype=dtype)).tolist() == expected


def test_dlpack_capsules_are_arrays_and_other_objects_are_refused():
    array = np.arange(6).reshape(2, 3)
    assert np.array_equal(TensorCPU(array.__dlpack__()), array)
    assert np.array_equal(TensorListCPU(array.__dlpack__()), array)
    assert np.array_equal(
        first_sample(lambda: fn.external_source(lambda: [array.__dlpack__()])), array
    )
    with pytest.raises(TypeError, match="got object"):
        TensorCPU(object())


@pytest.mark.parametrize("by_batch", [False, True])
@pytest.mark.parametrize("later", [np.uint8([1]), np.float32([[1]])])
def test_a_source_that_changes_its_type_or_axes_is_refused(later, by_batch):
    items = [[one] if by_batch else one for one in (np.float32([1]), later)]
    pipe = pipeline_def(lambda: fn.external_source(items, batch=by_batch), batch_size=1)()
    assert pipe.run()[0].at(0) == 1
    with pytest.raises(TypeError, match="like the first, float32 with 1 axes"):
        pipe.run()


def test_a_fed_batch_that_changes_its_layout_is_refused():
    pipe = pipeline_def(lambda: fn.external_source(name="x"), batch_size=1)()
    pipe.feed_input("x", np.ones((1, 2, 2)), "HW")
    with pytest.raises(TypeError, match=r"layout 'HW', got .* layout 'WH'"):
        pipe.feed_input("x", np.ones((1, 2, 2)), "WH")


def test_read_only_memory_stays_read_only():
    frozen = np.frombuffer(b"abcdef", np.uint8)
    ragged = TensorListCPU([frozen[:2], frozen[2:]])
    ragged.set_layout("X")
    for batch in ragged, ragged.head(1), TensorListCPU(ragged), TensorListCPU(frozen.reshape(2, 3)):
        assert not batch.at(0).flags.writeable
        assert not np.asarray(batch[0]).flags.writeable
    assert TensorListCPU([np.ones(2), np.ones(3)]).at(0).flags.writeable


def test_the_class_of_a_parallel_source_asks_for_samples():
    def source(info):
        return np.int32([info.idx_in_epoch, 7])

    assert first_sample(lambda: ops.ExternalSource(source, parallel=True)(), 2).tolist() == [0, 7]


def test_a_dlpack_function_gets_whole_batches():
    def lengths(capsules):
        return [np.int32([len(capsules)])] * len(capsules)

    def graph():
        return fn.dl_tensor_python_function(fn.readers.dataset(range(3)), function=lengths)

    assert first_sample(graph, 3).tolist() == [3]


def test_choosing_the_same_epoch_again_starts_a_list_again():
    pipe = pipeline_def(lambda: fn.external_source(list(np.arange(3)), batch=False), batch_size=2)()
    for _ in range(2):
        pipe._built().set_epoch(0)
        assert [np.asarray(batch).tolist() for (batch,) in pipe] == [[0, 1], [2]]
