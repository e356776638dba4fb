"""A misspelled name is refused, with the nearest right one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dalilite import Pipeline, fn, math, ops, pipeline_def, types

IMAGE = np.zeros((4, 4, 3), np.uint8)


@pytest.mark.parametrize(
    ("module", "name", "meant"),
    [
        (fn, "rezise", "fn.resize"),
        (fn, "Resize", "fn.resize"),
        (fn, "decoder", "fn.decoders"),
        (fn, "webdataset", "fn.readers.webdataset"),
        (fn.decoders, "imag", "fn.decoders.image"),
        (fn.readers, "nunpy", "fn.readers.numpy"),
        (fn.io.file, "reed", "fn.io.file.read"),
        (ops, "Resise", "ops.Resize"),
        (ops.readers, "Coco", "ops.readers.COCO"),
        (math, "sqr", "math.sqrt"),
    ],
)
def test_an_unknown_operator_suggests_the_nearest(module, name, meant):
    with pytest.raises(AttributeError, match=rf"no attribute '{name}'; did you mean '{meant}'\?$"):
        getattr(module, name)


def test_a_name_that_is_near_nothing_gets_no_suggestion():
    with pytest.raises(AttributeError, match=r"no attribute 'qqqq'$"):
        fn.qqqq  # noqa: B018
    with pytest.raises(TypeError, match=r"argument 'qqqq'$"):
        fn.flip(IMAGE, qqqq=1)


@pipeline_def
def graph(root="data"):
    return fn.zeros()


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: fn.resize(IMAGE, sise=8), "size"),
        (lambda: fn.resize(IMAGE, size=8, devise="cpu"), "device"),
        (lambda: fn.readers.file(file_root=".", random_shufle=True), "random_shuffle"),
        (lambda: fn.cast(IMAGE, dtyp=types.FLOAT), "dtype"),
        (lambda: ops.Flip(horizontel=1)(IMAGE), "horizontal"),
        (lambda: types.Constant([1], layuot="W"), "layout"),
        (lambda: Pipeline(bach_size=8), "batch_size"),
        (lambda: pipeline_def(num_thread=1)(fn.zeros)(batch_size=1), "num_threads"),
        (lambda: graph(bach_size=8), "batch_size"),
        (lambda: graph(batch_size=8, rot="."), "root"),
    ],
)
def test_an_unknown_option_suggests_the_nearest(call, meant):
    with pytest.raises(TypeError, match=rf"did you mean '{meant}'\?$"):
        call()


def test_operators_load_on_first_use_and_nodes_have_their_methods_without_that():
    code = """
import sys
from dalilite import fn, pipeline_def

@pipeline_def(batch_size=1)
def described():
    node = fn.external_source(lambda: [[1, 2, 3]])
    return node.shape()[0] + 1, node.source_info()

assert described().run()[0].at(0) == 4
assert "resize" in dir(fn) and "dalilite.operators.image.resize" not in sys.modules
assert fn.experimental.resize is fn.resize
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
