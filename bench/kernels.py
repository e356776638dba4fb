"""Time `dalilite.nn` beside PyTorch on two threads, and print a Markdown table.

Each case runs in NHWC and in NCHW on both sides. The first two ratios are to PyTorch's faster
layout, and the last two to its time on the same layout. A group ends with their geometric means.
"""

import argparse
import ctypes
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench import layers
from bench.timing import Step, race
from dalilite import nn

LAYOUTS = "NHWC", "NCHW"
_HEAP_SETTLING_STEPS = 10
"""glibc's heap grows with PyTorch's first few aligned blocks, whose new pages it would pay for."""
Steps = dict[str, Step]
"""Ours in each layout, and then PyTorch's."""
Cases = Iterator[tuple[str, Steps]]


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, as a tuned allocator would, or PyTorch pays for new pages."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def _in_layout(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    last = layout == "NHWC" and tensor.ndim == 4
    return tensor.contiguous(memory_format=torch.channels_last) if last else tensor


def _contenders(ours: Callable[..., Any], theirs: Callable[..., Any], *maps: torch.Tensor) -> Steps:
    """Both get the same memory: `ours` as arrays and the layout, `theirs` as tensors and that."""
    placed = {layout: [_in_layout(one, layout) for one in maps] for layout in LAYOUTS}
    steps = {}
    for layout, tensors in placed.items():
        arrays = [(one.permute(0, 2, 3, 1) if layout == "NHWC" else one).numpy() for one in tensors]
        steps[layout] = partial(ours, *arrays, layout=layout, num_threads=2)
    return steps | {
        f"PyTorch {layout}": partial(theirs, *placed[layout], layout) for layout in LAYOUTS
    }


def _convolution(layer: layers.Conv, parts: str) -> Steps:
    """`parts` has f for the forward pass, i for the input's gradient and w for the weights'."""
    x = torch.randn(layer.batch, layer.inputs, layer.size, layer.size)
    weight = torch.randn(layer.outputs, layer.inputs // layer.groups, layer.kernel, layer.kernel)
    weights, array = {layout: _in_layout(weight, layout) for layout in LAYOUTS}, weight.numpy()
    geometry = {
        "stride": layer.stride,
        "padding": layer.kernel // 2 * layer.dilation,
        "dilation": layer.dilation,
    }
    options, pairs = geometry | {"groups": layer.groups}, [[one] * 2 for one in geometry.values()]
    mask = "i" in parts, "w" in parts, False

    def ours(x: Any, grad: Any, **common: Any) -> None:
        if "f" in parts:
            nn.conv2d(x, array, **options, **common)
        if any(mask):
            nn.conv2d_backward(grad, x, array, output_mask=mask, **options, **common)

    def theirs(x: Any, grad: Any, layout: str) -> None:
        if "f" in parts:
            functional.conv2d(x, weights[layout], **options)
        if any(mask):
            backward = torch.ops.aten.convolution_backward
            backward(grad, x, weights[layout], None, *pairs, False, [0, 0], layer.groups, mask)

    return _contenders(ours, theirs, x, torch.randn_like(functional.conv2d(x, weight, **options)))


def _convolutions(chosen: list[layers.Conv], parts: str) -> Cases:
    for layer in chosen:
        yield str(layer), _convolution(layer, parts)


def _bias_gradients(*shapes: tuple[int, ...]) -> Cases:
    for shape in shapes:
        yield (
            str(shape),
            _contenders(nn.bias_add_grad, lambda grad, _: grad.sum((0, 2, 3)), torch.randn(shape)),
        )


def _bandwidth() -> Cases:
    """In PyTorch's two places stand its plainest ways to read the same memory."""
    grad = torch.randn(32, 11, 256, 256)
    steps = _contenders(nn.bias_add_grad, print, grad)
    flat = grad.view(-1)
    readers = {"PyTorch NHWC": flat.view(torch.int32).amax, "PyTorch NCHW": flat.sum}
    yield f"{grad.nbytes / 1e6:.0f} MB", steps | readers


def _layer(
    ours: Any, theirs: Any, shape: tuple[int, ...], *arguments: Any, backward: Any = None
) -> Steps:
    """The forward pass, and with `backward` the input's gradient too."""
    x = torch.randn(shape)
    arrays = [one.numpy() if isinstance(one, torch.Tensor) else one for one in arguments]

    def our_step(x: Any, grad: Any, **common: Any) -> None:
        ours(x, *arrays, **common)
        if backward:
            backward(grad, x, *arrays, **common)

    def their_step(x: Any, grad: Any, _: str) -> None:
        x = x.detach().requires_grad_(bool(backward))
        output = theirs(x, *arguments)
        if backward:
            torch.autograd.grad(output, x, grad)

    return _contenders(our_step, their_step, x, torch.randn_like(theirs(x, *arguments)))


def _without_layout(function: Any) -> Any:
    return lambda *arguments, layout, **options: function(*arguments, **options)


def _other_kernels() -> Cases:
    wide, narrow, ones = (32, 64, 112, 112), (32, 512, 14, 14), torch.ones(512)
    relu = _without_layout(nn.relu), _without_layout(nn.relu_backward)
    relu6 = _without_layout(nn.relu6), _without_layout(nn.relu6_backward)
    training = partial(nn.batch_norm, training=True), partial(nn.batch_norm_backward, training=True)
    for name, (ours, backward), theirs, shape, *arguments in [
        ("max pool", (nn.max_pool2d, nn.max_pool2d_backward), functional.max_pool2d, wide, 3, 2, 1),
        ("average pool", (nn.avg_pool2d, nn.avg_pool2d_backward), functional.avg_pool2d, wide, 2),
        ("global pool", (nn.avg_pool2d, nn.avg_pool2d_backward), functional.avg_pool2d, narrow, 14),
        ("LRN", (nn.lrn, nn.lrn_backward), functional.local_response_norm, (8, 96, 55, 55), 5),
        (
            "batch norm",
            (nn.batch_norm, nn.batch_norm_backward),
            functional.batch_norm,
            narrow,
            ones,
            ones,
            ones,
        ),
        (
            "batch norm, training",
            training,
            partial(functional.batch_norm, training=True),
            wide,
            None,
            None,
        ),
        ("ReLU", relu, functional.relu, wide),
        ("ReLU6", relu6, functional.relu6, narrow),
        ("bias", (nn.bias_add, None), lambda x, bias: x + bias[:, None, None], narrow, ones),
    ]:
        yield name, _layer(ours, theirs, shape, *arguments)
        if backward:
            yield f"{name}, and back", _layer(ours, theirs, shape, *arguments, backward=backward)


def _linear() -> Cases:
    for rows, inputs, outputs in (
        (32, 9216, 4096),
        (32, 1280, 1000),
        (1, 4096, 4096),
        (6304, 384, 1536),
    ):
        x, weight, grad = (
            torch.randn(rows, inputs),
            torch.randn(outputs, inputs),
            torch.randn(rows, outputs),
        )
        arrays = grad.numpy(), x.numpy(), weight.numpy()
        for name, ours, theirs in [
            ("", partial(nn.linear, *arrays[1:]), partial(functional.linear, x, weight)),
            (
                ", backward",
                partial(nn.linear_backward, *arrays),
                lambda g=grad, x=x, w=weight: (g @ w, g.T @ x, g.sum(0)),
            ),
        ]:
            steps = {layout: partial(ours, num_threads=2) for layout in LAYOUTS}
            yield (
                f"{rows} x {inputs} to {outputs}{name}",
                steps | {f"PyTorch {one}": theirs for one in LAYOUTS},
            )


_KINDS = {
    "depthwise": layers.DEPTHWISE,
    "dense": layers.DENSE,
    "1x1": layers.POINTWISE,
    "grouped": layers.GROUPED,
    "other": layers.OTHER,
    "single": layers.SINGLE,
}
_DIRECTIONS = {"forward": "f", "input": "i", "weight": "w"}
GROUPS: dict[str, Callable[[], Cases]] = {
    "depthwise-all": partial(_convolutions, layers.DEPTHWISE, "fiw"),
    **{
        f"{kind}-{direction}": partial(_convolutions, chosen, parts)
        for kind, chosen in _KINDS.items()
        for direction, parts in _DIRECTIONS.items()
    },
    "bias-gradient": partial(
        _bias_gradients,
        *((32, c, size, size) for size in (56, 112) for c in (3, 11, 24, 64, 100, 255)),
    ),
    "bandwidth": _bandwidth,
    "others": _other_kernels,
    "linear": _linear,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.kernels", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.05, help="of each turn")
    options = parser.parse_args(arguments)
    torch.set_num_threads(2)
    keep_freed_memory()
    print("| Case | ms: ours, then PyTorch's | NHWC | NCHW | NHWC to NHWC | NCHW to NCHW |")
    print("|---|---|---|---|---|---|")
    for group in options.groups or GROUPS:
        rows = []
        for name, steps in GROUPS[group]():
            for step in [*steps.values()] * _HEAP_SETTLING_STEPS:
                step()
            rates = list(race(steps, options.rounds, options.seconds, prefetches=False).values())
            ours, theirs = np.array(rates[:2]), np.array(rates[2:])
            rows.append([*ours / theirs.max(), *ours / theirs])
            times = ", ".join(f"{1000 / rate:.3g}" for rate in rates)
            print(f"| {name} | {times} |", *(f"{ratio:.2f} |" for ratio in rows[-1]), flush=True)
        means = map(statistics.geometric_mean, zip(*rows, strict=True))
        print(f"| **{group}** | |", *(f"**{mean:.2f}** |" for mean in means), flush=True)


if __name__ == "__main__":
    main()
