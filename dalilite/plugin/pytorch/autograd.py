"""The convolution as an autograd function."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from dalilite import nn
from dalilite._engine.batches.arrays import Array


def _is_channels_last(tensor: torch.Tensor) -> bool:
    return (
        tensor.ndim == 4
        and tensor.is_contiguous(memory_format=torch.channels_last)
        and not tensor.is_contiguous()
    )


def _as_array(tensor: torch.Tensor, layout: str = "NCHW") -> Array:
    """A view of a tensor, whose axes are always NCHW, with its axes in the order of `layout`."""
    array = tensor.detach().numpy()
    return array.transpose(0, 2, 3, 1) if layout == "NHWC" else array


def _as_tensor(array: Array | None, layout: str = "NCHW") -> torch.Tensor | None:
    """The inverse of `_as_array`."""
    if array is None:
        return None
    # Autograd refuses in-place changes to a view that a function made, so NumPy makes the view.
    return torch.from_numpy(array.transpose(0, 3, 1, 2) if layout == "NHWC" else array)


class _Conv2d(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        options: dict[str, Any],
    ) -> torch.Tensor | None:
        context.options = options
        context.save_for_backward(x, weight)
        layout = options["layout"]
        bias_array = None if bias is None else _as_array(bias)
        output = nn.conv2d(_as_array(x, layout), _as_array(weight), bias_array, **options)
        return _as_tensor(output, layout)

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, weight = context.saved_tensors
        layout = context.options["layout"]
        dx, dw, db = nn.conv2d_backward(
            _as_array(grad, layout),
            _as_array(x, layout),
            _as_array(weight),
            output_mask=context.needs_input_grad[:3],
            **context.options,
        )
        return _as_tensor(dx, layout), _as_tensor(dw), _as_tensor(db), None


def conv2d(
    input: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> torch.Tensor:
    """`torch.nn.functional.conv2d` on dalilite's kernels, for float32 or float64 on the CPU.

    It uses `torch.get_num_threads` threads, keeps a `torch.channels_last` input's layout, which is
    the faster one, and can be differentiated once.
    """
    if input.ndim == 3:
        return conv2d(input[None], weight, bias, stride, padding, dilation, groups)[0]
    options = {
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": groups,
        "layout": "NHWC" if _is_channels_last(input) else "NCHW",
        "num_threads": torch.get_num_threads(),
    }
    return _Conv2d.apply(input, weight, bias, options)
