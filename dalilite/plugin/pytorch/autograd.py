"""The convolution as an autograd function."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from dalilite import nn


def _is_channels_last(tensor: torch.Tensor) -> bool:
    return (
        tensor.ndim == 4
        and tensor.permute(0, 2, 3, 1).is_contiguous()
        and not tensor.is_contiguous()
    )


def _array(tensor: torch.Tensor, last: bool) -> Any:
    return (tensor.permute(0, 2, 3, 1) if last else tensor).detach().numpy()


def _tensor(array: Any, last: bool) -> torch.Tensor | None:
    if array is None:
        return None
    # Autograd refuses in-place changes to a view that a function made, so NumPy makes it.
    return torch.from_numpy(array.transpose(0, 3, 1, 2) if last else array)


class _Conv2d(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, options: Any
    ) -> Any:
        last = context.last = _is_channels_last(x)
        context.options = options | {"layout": "NHWC" if last else "NCHW"}
        context.save_for_backward(x, weight)
        arrays = (
            _array(x, last),
            _array(weight, False),
            None if bias is None else _array(bias, False),
        )
        return _tensor(nn.conv2d(*arrays, **context.options), last)

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: torch.Tensor) -> Any:
        (x, weight), last = context.saved_tensors, context.last
        arrays = _array(grad, last), _array(x, last), _array(weight, False)
        dx, dw, db = nn.conv2d_backward(
            *arrays, output_mask=context.needs_input_grad[:3], **context.options
        )
        return _tensor(dx, last), _tensor(dw, False), _tensor(db, False), None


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
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return _Conv2d.apply(input, weight, bias, options | {"num_threads": torch.get_num_threads()})
