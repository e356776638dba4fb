"""The plugin for PaddlePaddle. DALI's own needs a GPU, so the expected values are NumPy's."""

import numpy as np
import paddle
import pytest

from dalilite import fn, pipeline_def
from dalilite.plugin.paddle import (
    DALIClassificationIterator,
    DALIGenericIterator,
    LastBatchPolicy,
    feed_ndarray,
)
from dalilite.tensors import TensorCPU
from tests.helpers.support import noise, numbered_files


def of_samples(samples):
    return pipeline_def(lambda: fn.external_source([samples]), batch_size=len(samples))()


def test_epochs_of_a_reader_become_tensors(tmp_path):
    @pipeline_def(batch_size=2, device_id=0)
    def pipeline():
        files, labels = fn.readers.file(file_root=numbered_files(tmp_path, 5, 5), name="Reader")
        return files.gpu(), labels

    iterator = DALIClassificationIterator(
        [pipeline()], reader_name="Reader", last_batch_policy=LastBatchPolicy.PARTIAL
    )
    for _ in range(2):
        steps = [
            {name: paddle.to_tensor(one) for name, one in step.items()} for (step,) in iterator
        ]
        assert [step["label"].tolist() for step in steps] == [[[0], [1]], [[2], [3]], [[4]]]
        assert [step["data"].numpy().tobytes() for step in steps] == [b"01", b"23", b"4"]


def test_tensors_keep_their_values_while_later_batches_are_made():
    source = lambda step: np.full((1, 1 << 17), step, np.uint8)  # noqa: E731
    pipe = pipeline_def(lambda: fn.external_source(source), batch_size=1)()
    iterator = DALIGenericIterator(pipe, ["x"])
    held = [paddle.to_tensor(next(iterator)[0]["x"]) for _ in range(9)]
    assert [tensor.numpy().max() for tensor in held] == list(range(9))


def test_a_static_program_is_fed_a_step():
    samples = list(noise((2, 3), "float32"))
    (step,) = next(DALIGenericIterator(of_samples(samples), ["x"]))
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            doubled = 2 * paddle.static.data("x", [None, 3])
        (result,) = paddle.static.Executor(paddle.CPUPlace()).run(program, step, [doubled])
    finally:
        paddle.disable_static()
    np.testing.assert_array_equal(result, 2 * np.stack(samples))


@pytest.mark.parametrize(
    ("shapes", "offsets"),
    [
        ([(2, 4), (0, 4), (1, 4)], [[0, 2, 2, 3]]),
        ([(2, 3, 4), (1, 2, 4)], [[0, 2, 3], [0, 3, 6, 8]]),
    ],
)
def test_ragged_samples_have_levels_of_detail(shapes, offsets):
    samples = [noise(shape, "float32") for shape in shapes]
    (step,) = next(DALIGenericIterator(of_samples(samples), [("x", len(offsets))]))
    assert step["x"].lod() == offsets
    expected = np.concatenate([sample.reshape(-1, 4) for sample in samples])
    np.testing.assert_array_equal(np.array(step["x"]), expected, strict=True)


def test_what_paddle_would_misread_is_refused():
    with pytest.raises(TypeError, match="no UINT16; cast the output 'x'"):
        next(DALIGenericIterator(of_samples([np.uint16([1])]), ["x"]))
    with pytest.raises(ValueError, match="differ only in their first 1 axes"):
        next(DALIGenericIterator(of_samples([noise((1, 2)), noise((1, 3))]), [("x", 1)]))


def test_a_sample_is_copied_to_a_tensors_address():
    target = paddle.zeros([2])
    feed_ndarray(TensorCPU(np.float32([1, 2])), target.data_ptr())
    assert target.tolist() == [1, 2]
