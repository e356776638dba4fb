"""What only DALI's programs use: its executor's controls, tensors' protocols and bare pointers."""

import copy
import ctypes
import importlib
import io
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import dalilite
from dalilite import Pipeline, backend, fn, ops, pipeline_def, types
from dalilite._engine.outputs import pointers
from dalilite.tensors import TensorCPU, TensorListCPU
from tests.helpers.support import noise, run


def counting(**options):
    return pipeline_def(lambda: fn.external_source(lambda step: np.int32([[step]])))(
        batch_size=1, **options
    )


def test_the_version_passes_the_checks_of_dalis_programs():
    assert [int(part) for part in dalilite.__version__.split(".")] >= [1, 4]


def test_pipeline_def_can_be_imported_from_its_older_module():
    assert importlib.import_module("dalilite.pipeline.experimental").pipeline_def is pipeline_def


def test_an_iterator_of_the_users_own_drives_a_pipeline_by_hand():
    pipe = counting(stream_policy=dalilite.StreamPolicy.SINGLE)
    steps = []
    for _ in range(3):
        with pipe._check_api_type_scope(types.PipelineAPIType.ITERATOR):
            pipe._prefetch()
            steps.append(pipe.share_outputs()[0].as_array().item())
            pipe.release_outputs()
            pipe.schedule_run()
    assert steps == [0, 1, 2]


def test_a_pipeline_tells_what_its_outputs_must_be():
    assert (counting().output_dtype(), counting().output_ndim()) == ([None], [None])
    pipe = counting(output_dtype=types.INT32, output_ndim=[1])
    assert (pipe.output_dtype(), pipe.output_ndim()) == ([types.INT32], [1])


def test_the_graph_is_written_for_graphviz(tmp_path):
    pipe = pipeline_def(lambda: fn.copy(fn.external_source(name='a "b"')), batch_size=1)()
    pipe.save_graph_to_dot_file(tmp_path / "graph.dot")
    _, source, copying, edge, _ = (tmp_path / "graph.dot").read_text().splitlines()
    assert "fn.external_source" in source
    assert source.count('"') - source.count('\\"') == 2
    assert edge.split() == [source.split()[0], "->", f"{copying.split()[0]};"]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: counting().executor_statistics(), "profile"),
        (lambda: Pipeline.deserialize(b""), "pickle"),
        (lambda: backend.SetHostBufferShrinkThreshold(0), "remove the call"),
        (lambda: dalilite.plugin_manager.load_library("custom.so"), "numba_function"),
        (lambda: importlib.import_module("dalilite.experimental.dynamic"), "call fn"),
        (lambda: importlib.import_module("dalilite.plugin.triton"), "compile"),
    ],
)
def test_what_can_do_nothing_here_says_what_to_use(call, advice):
    with pytest.raises((NotImplementedError, ImportError), match=f"dalilite has no .*{advice}"):
        call()


def test_releasing_unused_memory_frees_recycled_buffers_and_no_others():
    size = 1 << 22
    pipe = pipeline_def(lambda: fn.external_source(name="x"), batch_size=1)()
    tracemalloc.start()
    try:
        held = pipe.run(x=np.ones((1, size), np.uint8))
        pipe.run(x=np.zeros((1, size), np.uint8))
        pipe.run(x=np.zeros((1, 1), np.uint8))
        before = tracemalloc.get_traced_memory()[0]
        backend.ReleaseUnusedMemory()
        assert before - tracemalloc.get_traced_memory()[0] > size
    finally:
        tracemalloc.stop()
    assert held[0].as_array().all()


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_tensor_is_a_buffer(shape, dtype):
    array = np.array(noise(shape, dtype))
    tensor = TensorCPU(array)
    view = memoryview(tensor)
    assert (view.shape, view.format) == (array.data.shape, array.data.format)
    assert tensor.__array_interface__ == array.__array_interface__
    assert np.asarray(tensor).ctypes.data == array.ctypes.data
    assert io.BytesIO().write(tensor) == array.nbytes
    for twin in tensor, copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor)):
        assert bytes(twin) == array.tobytes()


def test_a_buffer_outlives_its_tensor_and_stays_read_only():
    view = memoryview(TensorCPU(b"abc" * 99))
    assert view.readonly
    assert view.tobytes() == b"abc" * 99


def test_tensors_are_reinterpreted_in_place():
    batch = TensorListCPU([np.float32([1]), np.float32([2, -0.0])], "W")
    sample = batch[0]
    for one in batch, sample:
        one.reinterpret(types.UINT32)
        with pytest.raises(ValueError, match="same size as uint32"):
            one.reinterpret(types.UINT8)
    assert np.asarray(sample).tolist() == [0x3F800000]
    assert (batch.at(1).tolist(), batch.layout()) == ([0x40000000, 0x80000000], "W")
    assert [sample.get_property(key) for key in ("layout", "source_info")] == ["W", None]


@pytest.mark.parametrize("contiguous", [False, True])
def test_a_batch_is_made_of_dlpack_tensors(contiguous):
    arrays = [np.int32([1]), np.int32([2, 3])]
    batch = TensorListCPU.from_dlpack_list(arrays, "W", contiguous)
    assert [np.asarray(one).tolist() for one in batch] == [[1], [2, 3]]
    assert np.shares_memory(batch.at(1), arrays[1]) != contiguous
    batch.reset()
    assert not len(batch)


def marked_outputs():
    (batch,) = run(lambda fn, x: x.gpu(), [np.int32([7, 8])])
    return batch, batch.as_tensor(), batch[0]


def test_marked_outputs_are_copied_to_host_pointers():
    for output in marked_outputs():
        target = np.zeros(3, np.int32)
        output.copy_to_external(ctypes.c_void_p(target.ctypes.data), None, non_blocking=False)
        assert target.tolist() == [7, 8, 0]
        with pytest.raises(ValueError, match="null pointer"):
            output.copy_to_external(ctypes.c_void_p())
        with pytest.raises(TypeError, match="device pointer"):
            output.data_ptr()


def cuda_driver(memory_type, status=0):
    """A mock whose pointers are all of one CUmemorytype, on GPU 3."""

    def describe(count, attributes, answers, address):
        for attribute, answer in zip(attributes, answers, strict=True):
            ctypes.c_int.from_address(answer).value = {2: memory_type, 9: 3}[attribute]
        return status

    calls = "DeviceGet DevicePrimaryCtxRetain CtxPushCurrent_v2 CtxSynchronize MemcpyHtoD_v2"
    driver = mock.Mock(**{f"cu{name}.return_value": 0 for name in calls.split()})
    driver.cuPointerGetAttributes.side_effect = describe
    return driver


@pytest.mark.parametrize(("memory_type", "status"), [(0, 0), (1, 0), (0, 3)])
def test_plain_and_pinned_memory_need_no_transfer(memory_type, status, monkeypatch):
    monkeypatch.setattr(pointers, "_driver", lambda: cuda_driver(memory_type, status))
    target = np.zeros(2, np.int32)
    marked_outputs()[0].copy_to_external(target.ctypes.data)
    assert target.tolist() == [7, 8]


def test_a_device_pointer_goes_to_the_cuda_driver_between_two_waits(monkeypatch):
    driver = cuda_driver(memory_type=2)
    monkeypatch.setattr(pointers, "_driver", lambda: driver)
    batch = marked_outputs()[0]
    batch.copy_to_external(0x7F00_0000_1000)
    target, source, size = (one.value for one in driver.cuMemcpyHtoD_v2.call_args.args)
    assert (target, ctypes.string_at(source, size)) == (0x7F00_0000_1000, bytes(batch[0]))
    assert driver.cuDeviceGet.call_args.args[1] == 3
    assert [call[0] for call in driver.method_calls[-5:]] == [
        *("cuCtxSynchronize", "cuMemcpyHtoD_v2", "cuCtxSynchronize"),
        *("cuCtxPopCurrent_v2", "cuDevicePrimaryCtxRelease_v2"),
    ]
    driver.cuMemcpyHtoD_v2.return_value = 700
    with pytest.raises(RuntimeError, match="error 700"):
        batch.copy_to_external(0x7F00_0000_1000)


@pytest.mark.parametrize("batch", [False, True])
def test_a_source_gives_its_outputs_along_an_arrays_first_axis(batch):
    item = np.int32([[1], [2]])
    graph = lambda: fn.external_source(lambda: item, num_outputs=2, batch=batch)  # noqa: E731
    assert [one.as_array().item() for one in pipeline_def(graph, batch_size=1)().run()] == [1, 2]


def test_outputs_without_a_source_are_fed_one_by_one():
    with Pipeline(1) as pipe:
        first, second = ops.ExternalSource(num_outputs=2, layout=["A", "B"])()
        with pytest.raises(ValueError, match="one name cannot stand for several outputs"):
            fn.external_source(num_outputs=2, name="both")
    pipe.set_outputs(first, second)
    pipe.feed_input(second, np.int32([[2]]))
    pipe.feed_input(first, np.int32([[1]]))
    assert [(one.as_array().item(), one.layout()) for one in pipe.run()] == [(1, "A"), (2, "B")]


@pytest.mark.parametrize("kind", ["function", "iterable", "dataset"])
def test_with_no_workers_a_parallel_source_runs_in_this_process(kind):
    seen = []

    class Numbers:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            seen.append(range(3)[index])
            return np.int32(index)

    def of_position(position):
        if position.idx_in_epoch == 3:
            raise StopIteration
        return Numbers()[position.idx_in_epoch]

    @pipeline_def(batch_size=2, py_num_workers=0)
    def pipeline():
        if kind == "dataset":
            return fn.readers.dataset(Numbers(), parallel=True)
        source = of_position if kind == "function" else Numbers()
        return fn.external_source(source, batch=False, parallel=True)

    pipe = pipeline()
    for _ in range(2):
        assert [step[0].as_array().tolist() for step in pipe] == [[0, 1], [2]]
    assert set(seen) == {0, 1, 2}


def test_pickle_by_value_sends_a_functions_code(tmp_path, monkeypatch):
    (tmp_path / "sources.py").write_text("def of_step(step):\n    return [7]\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = dalilite.pickling.pickle_by_value(importlib.import_module("sources").of_step)
    pipe = pipeline_def(lambda: fn.external_source(function), batch_size=1)()
    pickled = pickle.dumps(pipe)
    monkeypatch.delattr("sources.of_step")
    assert pickle.loads(pickled).run()[0].as_array().item() == 7
