import importlib
import threading

import numpy as np
import pytest

import dalilite
from dalilite._jit.machine import fetch_add, load_shared, pointer
from dalilite.plugin.numba.experimental import NumbaFunction
from dalilite.plugin.numba.fn.experimental import numba_function
from dalilite.types import FLOAT, INT32, UINT8
from tests.helpers.support import noise, run, samples
from tests.peers.oracle import compare_graph, library_of, translated

IMAGES = [noise((3 + number, 7, 3), seed=number) for number in range(5)]
ON_IMAGES = {"in_types": [UINT8], "ins_ndim": [3], "out_types": [UINT8], "outs_ndim": [3]}


def invert(output, image):
    for at in range(image.size):
        output.flat[at] = 255 - image.flat[at]


def swap_sides(outs, ins):
    for sample in range(len(outs[0])):
        outs[0][sample][0] = ins[0][sample][1]
        outs[0][sample][1] = ins[0][sample][0]
        outs[1][sample][0] = ins[1][sample][2]


def transpose_and_count(planes, sums, images, others):
    for plane, total, image, other in zip(planes, sums, images, others):  # noqa: B905
        for x in range(plane.shape[0]):
            for y in range(plane.shape[1]):
                plane[x, y] = image[y, x, 0]
        for channel in range(3):
            total[channel] = other[0, 0, channel] + len(images)


@pytest.mark.parametrize(
    "options",
    [
        {"run_fn": invert, **ON_IMAGES},
        {
            "run_fn": transpose_and_count,
            "setup_fn": swap_sides,
            "batch_processing": True,
            "in_types": [UINT8, UINT8],
            "ins_ndim": [3, 3],
            "out_types": [FLOAT, INT32],
            "outs_ndim": [2, 1],
        },
    ],
)
def test_it_gives_what_dali_gives(options):
    def graph(fn, images):
        plugin = importlib.import_module(f"{library_of(fn).__name__}.plugin.numba")
        kinds = {
            name: [translated(fn, one) for one in options[name]]
            for name in ("in_types", "out_types")
        }
        inputs = [images, fn.flip(images)][: len(options["in_types"])]
        outputs = plugin.fn.experimental.numba_function(*inputs, **options | kinds)
        return tuple(outputs) if isinstance(outputs, list) else outputs

    compare_graph(graph, IMAGES, layout="HWC")


def test_the_class_takes_options_by_position_and_runs_at_once_on_an_array():
    actual = NumbaFunction(invert, [UINT8], [UINT8], [3], [3])(IMAGES[0])
    np.testing.assert_array_equal(actual, 255 - IMAGES[0])


def overwrite(output, image):
    if image.shape[0] == 5:
        raise ValueError("five lines")
    output[0, 0, 0] = image[0, 0, 0]
    image[0, 0, 0] += 1


def test_outputs_start_as_zeros_inputs_stay_and_errors_name_or_skip_their_sample():
    def graph(fn, images):
        return numba_function(images, run_fn=overwrite, **ON_IMAGES), images

    with pytest.raises(ValueError, match=r"numba_function.*sample 2.*five lines"):
        run(graph, IMAGES)
    outputs, inputs = map(samples, run(graph, IMAGES, on_error="skip"))
    for output, given, image in zip(outputs, inputs, IMAGES[:2] + IMAGES[3:], strict=True):
        np.testing.assert_array_equal(given, image)
        np.testing.assert_array_equal(output.flat[0], image.flat[0])
        assert not output.flat[1:].any()


def test_python_goes_on_while_the_function_runs():
    flags = np.zeros((1, 2), np.int32)  # Whether the function has started, and may end.

    def release():
        while not flags[0, 0]:
            pass
        flags[0, 1] = 1

    def wait(output, address):
        cells = pointer(address[0], np.int32)
        fetch_add(cells, np.int32(1))
        for _ in range(2_000_000_000):
            if load_shared(cells + 1):
                output[0] = 1
                return

    options = {"in_types": [np.int64], "ins_ndim": [1], "out_types": [INT32], "outs_ndim": [1]}
    threading.Thread(target=release, daemon=True).start()
    assert numba_function(np.int64([flags.ctypes.data]), run_fn=wait, **options).tolist() == [1]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"ins_ndim": [3, 3]}, ValueError, "a number of axes"),
        ({"outs_ndim": [2]}, ValueError, "expected a setup_fn"),
        ({"out_types": [dalilite.types.FLOAT16]}, TypeError, "no float16"),
        ({"blocks": [1, 1, 1], "device": "gpu"}, NotImplementedError, "no CUDA kernel"),
        ({}, TypeError, "input 0 to be uint8 with 3 axes.*got float32 with 3"),
    ],
)
def test_a_wrong_declaration_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        numba_function(np.float32(IMAGES[0]), run_fn=invert, **ON_IMAGES | changes)


def double(output, number):
    output[()] = 2 * number[()]


def test_it_runs_on_scalars_in_a_branch_unless_it_was_defined_in_the_pipeline():
    options = {"in_types": [INT32], "ins_ndim": [0], "out_types": [INT32], "outs_ndim": [0]}

    @dalilite.pipeline_def(batch_size=3, enable_conditionals=True)
    def doubling(is_inside):
        def own(output, number):
            output[()] = 0

        number = dalilite.fn.external_source([np.int32([1, 2, 3])], cycle=True)
        if number > 1:
            number = numba_function(number, run_fn=own if is_inside else double, **options)
        return number

    assert doubling(False).run()[0].as_array().tolist() == [1, 4, 6]
    with pytest.raises(TypeError, match="define it outside"):
        doubling(True).build()
