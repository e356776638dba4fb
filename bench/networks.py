"""torchvision's networks as pipeline stages, and as experts of PyTorch and OpenVINO run them."""

import copy
import itertools
import operator
from typing import Any

import numpy as np
import openvino
import torch
import torchvision
from torch import fx, nn
from torch.fx.experimental.optimization import fuse

import dalilite
from bench import pipelines, torch_loaders
from bench.kernels import keep_freed_memory
from bench.timing import Step
from dalilite import fn

BATCH = 32


def _model(name: str) -> nn.Module:
    options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
    return torchvision.models.get_model(name, **options).eval()


def _arrays(module: nn.Module, *names: str) -> list[np.ndarray | None]:
    tensors = (getattr(module, name) for name in names)
    return [None if tensor is None else tensor.detach().numpy() for tensor in tensors]


def _module_stage(module: nn.Module, x: Any) -> Any:
    match module:
        case nn.Conv2d(stride=stride, padding=padding, groups=groups):
            arrays = _arrays(module, "weight", "bias")
            return fn.nn.conv2d(x, *arrays, stride=stride, padding=padding, groups=groups)
        case nn.BatchNorm2d():
            arrays = _arrays(module, "running_mean", "running_var", "weight", "bias")
            return fn.nn.batch_norm(x, *arrays, eps=module.eps)
        case nn.MaxPool2d(kernel_size=size, stride=stride, padding=padding):
            return fn.nn.max_pool2d(x, size, stride, padding, ceil_mode=module.ceil_mode)
        case nn.Linear():
            return fn.nn.linear(x, *_arrays(module, "weight", "bias"))
        case nn.AdaptiveAvgPool2d(output_size=size):
            return fn.nn.avg_pool2d(x, 7 // size[0])
    return {nn.ReLU: fn.nn.relu, nn.ReLU6: fn.nn.relu6, nn.Dropout: lambda x: x}[type(module)](x)


_FUNCTIONS = {
    operator.add: operator.add,
    torch.cat: lambda parts, _: fn.cat(*parts, axis_name="C"),
    torch.flatten: lambda x, _: fn.reshape(fn.transpose(x, perm=[2, 0, 1]), shape=[-1]),
    nn.functional.relu: fn.nn.relu,
    nn.functional.adaptive_avg_pool2d: lambda x, _: fn.nn.avg_pool2d(x, 7),
}


def as_stages(model: nn.Module, images: Any) -> Any:
    """The logits of 224x224 HWC images."""

    class Translator(fx.Interpreter):
        def call_module(self, target: Any, arguments: Any, _: Any) -> Any:
            return _module_stage(self.fetch_attr(target), arguments[0])

        def call_function(self, target: Any, arguments: Any, _: Any) -> Any:
            return _FUNCTIONS[target](*arguments)

    return Translator(fx.symbolic_trace(model)).run(images)


def _their_steps(model: nn.Module, batches: Step) -> dict[str, Step]:
    """With batch norm folded and in the faster layout; as it is, and through the compiler."""
    keep_freed_memory()
    folded = fuse(copy.deepcopy(model)).to(memory_format=torch.channels_last)
    compiled = torch.compile(folded, options={"freezing": True})

    def running(network: Any) -> Step:
        def step() -> torch.Tensor:
            torch.set_num_threads(2)
            with torch.no_grad():
                return network(batches().contiguous(memory_format=torch.channels_last))

        return step

    return {"PyTorch": running(folded), "torch.compile": running(compiled)}


def _openvino_steps(model: nn.Module, images: np.ndarray) -> dict[str, Step]:
    """In float32: the whole batch on both threads, and a stream of a few images on each thread."""
    converted = openvino.convert_model(model, example_input=torch.from_numpy(images[:1]))

    def running(streams: int, images_per_request: int) -> Step:
        converted.reshape([images_per_request, *images.shape[1:]])
        options = {
            "INFERENCE_PRECISION_HINT": "f32",  # Its default is bfloat16, where the CPU has that.
            "INFERENCE_NUM_THREADS": 2,
            "NUM_STREAMS": streams,
        }
        requests = openvino.AsyncInferQueue(openvino.compile_model(converted, "CPU", options))

        def step() -> None:
            for first in range(0, len(images), images_per_request):
                requests.start_async(images[first : first + images_per_request], share_inputs=True)
            requests.wait_all()

        return step

    return {"OpenVINO": running(1, len(images)), "OpenVINO streams": running(2, 4)}


def from_files(name: str, root: str) -> dict[str, Step]:
    """JPEG files to logits."""
    model = _model(name)

    def graph(fn: Any) -> Any:
        return as_stages(model, pipelines.validation(fn, root, "HWC")[0])

    loader = torch_loaders.from_files(root, torch_loaders.VALIDATION, BATCH)
    ours = pipelines.build(dalilite, graph, batch_size=BATCH)
    return {"dalilite": ours.run} | _their_steps(model, lambda: loader()[0])


def _forward_steps(model: nn.Module, images: torch.Tensor) -> dict[str, Step]:
    """Ours and OpenVINO's, on NHWC images in memory."""
    as_nchw = images.permute(0, 3, 1, 2)

    def graph(fn: Any) -> Any:
        source = fn.external_source(itertools.repeat(images.numpy()), layout="HWC", no_copy=True)
        return as_stages(model, source)

    ours = pipelines.build(dalilite, graph, batch_size=BATCH)
    with torch.no_grad():
        expected = model(as_nchw).numpy()
    logits = np.asarray(ours.run()[0])
    np.testing.assert_allclose(logits, expected, atol=1e-4 * abs(expected).max())
    return {"dalilite": ours.run} | _openvino_steps(model, as_nchw.contiguous().numpy())


def beside_openvino(name: str) -> dict[str, Step]:
    """The forward pass alone, without PyTorch, which is slower and compiles for minutes."""
    return _forward_steps(_model(name), torch.randn(BATCH, 224, 224, 3))


def from_memory(name: str) -> dict[str, Step]:
    """The forward pass alone, beside OpenVINO and PyTorch."""
    model = _model(name)
    images = torch.randn(BATCH, 224, 224, 3)
    return _forward_steps(model, images) | _their_steps(model, lambda: images.permute(0, 3, 1, 2))
