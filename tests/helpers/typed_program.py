"""What a type checker must see of a user's program. It is checked, and never run.

A line with ``type: ignore`` must be an error, since checkers report such a comment if it is unused.
"""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import dalilite
from dalilite import Pipeline, fn, math, ops, pipeline_def, types
from dalilite.data_node import DataNode
from dalilite.plugin import pytorch
from dalilite.tensors import TensorListCPU

Array = NDArray[Any]


def nodes_give_nodes(root: Path) -> None:
    files, labels = fn.readers.file(file_root=root, random_shuffle=True, name="reader", seed=1)
    assert_type(labels, DataNode)
    images = fn.decoders.image(files, device="mixed", hw_decoder_load=0.5)
    images = fn.resize(images, size=[224, 224], interp_type=types.INTERP_CUBIC, dtype=np.uint8)
    images = fn.flip(images, horizontal=fn.random.coin_flip(probability=0.5), vertical=None)
    images = fn.warp_affine(images, matrix=[[1, 0, 0], [0, 1, 0]])
    assert_type(images, DataNode)
    assert_type(fn.resize(images, size=8, save_attrs=True), list[DataNode])
    assert_type(fn.flip([images, images]), list[DataNode])
    assert_type(fn.external_source(list, num_outputs=2), list[DataNode])
    assert_type(fn.external_source(name="images"), DataNode)
    assert_type(fn.python_function(images, function=np.flip), DataNode)
    assert_type(pytorch.fn.torch_python_function(images, function=abs), DataNode)
    assert_type(fn.random.choice([1, 2, 3]), DataNode)
    assert_type(fn.cat(np.zeros(3), labels), DataNode)
    assert_type(fn.nn.conv2d(images, np.ones((4, 3, 1, 1)), stride=2), DataNode)
    assert_type(fn.io.file.read(files), DataNode)
    assert_type(fn.experimental.decoders.image(files), DataNode)
    assert_type(fn.image_decoder(files), DataNode)


def nodes_have_syntax(x: DataNode) -> None:
    assert_type((x + 1) * x / 2 - x**2, DataNode)
    assert_type(1 - x, DataNode)
    assert_type((x > 0) & (x != 3) | ~x, DataNode)
    assert_type(x == 1, DataNode)
    assert_type(-x[0, ::2, dalilite.newaxis], DataNode)
    assert_type(x.shape()[0].gpu(), DataNode)
    assert_type(math.clamp(math.sqrt(x), 0, 1), DataNode)
    assert_type(math.max(0, x), DataNode)


def arrays_give_arrays(image: NDArray[np.uint8], batch: TensorListCPU, many: list[Array]) -> None:
    assert_type(fn.resize(image, size=[8, 8]), Array)
    assert_type(fn.decoders.image(b"a file"), Array)
    assert_type(fn.decoders.audio(b"a file"), list[Array])
    assert_type(fn.flip(batch, horizontal=batch), TensorListCPU)
    assert_type(fn.flip(many), list[Array])
    assert_type(fn.stack(image, image), Array)
    assert_type(math.max(0, image), Array)


def classes(images: DataNode) -> None:
    files, _ = ops.readers.File(file_root="data")(name="reader")
    assert_type(ops.decoders.Image("mixed")(files), DataNode)
    assert_type(ops.Resize(resize_y=8)(images, resize_x=images), DataNode)
    assert_type(ops.Resize(size=8, save_attrs=True)(images), list[DataNode])
    assert_type(ops.random.Uniform(range=(0, 1))(), DataNode)
    ops.Compose([ops.Flip(), pytorch.TorchPythonFunction(abs)])


@pipeline_def(batch_size=8, exec_dynamic=True)
def training(root: str, size: int = 224) -> DataNode:
    return fn.readers.numpy(file_root=root)


@pipeline_def
def bare() -> DataNode:
    return fn.zeros()


def pipelines() -> None:
    assert_type(training("data", size=8), Pipeline)
    assert_type(training("data", size=8, num_threads=2, on_error="skip"), Pipeline)
    assert_type(bare(batch_size=2).batch_size, int)
    for (batch,) in training("data"):
        assert_type(batch, TensorListCPU)


@dalilite.compile
def thumbnail(file: DataNode) -> DataNode:
    return fn.resize(fn.decoders.image(file), size=8)


@dalilite.compile
def with_shape(file: DataNode) -> tuple[DataNode, DataNode]:
    return thumbnail(file), fn.peek_image_shape(file)


def compiled(files: DataNode, paths: list[str]) -> None:
    assert_type(thumbnail(files), DataNode)
    assert_type(thumbnail("cat.jpg"), Array)
    assert_type(thumbnail(paths), list[Array])
    assert_type(with_shape(b"a file"), tuple[Array, ...])


def mistakes(x: DataNode, image: Array) -> None:
    fn.resize(x, sise=8)  # type: ignore
    fn.resize(image, sise=8)  # type: ignore
    fn.resize(x, sizing=None)  # type: ignore
    fn.resize(x, filtering=None)  # type: ignore
    fn.resize(x, size="large")  # type: ignore
    fn.resize(x, mode="sideways")  # type: ignore
    fn.resize(x, antialias=x)  # type: ignore
    fn.transpose(x, 3)  # type: ignore
    fn.readers.file(file_rot="data")  # type: ignore
    fn.rezise(x)  # type: ignore
    fn.decoders.imag(x)  # type: ignore
    math.sqrt(x, x)  # type: ignore
    _first, _second = fn.flip(x)  # type: ignore
    ops.Resise()  # type: ignore
    ops.Flip(horizontel=1)  # type: ignore
    ops.Flip()(x, horizontel=1)  # type: ignore
    pytorch.fn.torch_python_function(x, function=abs, outputs=2)  # type: ignore
    Pipeline(bach_size=8)  # type: ignore
    pipeline_def(bach_size=8)  # type: ignore
    training("data", batch_size="many")  # type: ignore
    dalilite.compil(abs)  # type: ignore
