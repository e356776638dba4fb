"""A batch on its way from a worker to the training process: a pickle, and lent blocks.

PyTorch sends each tensor, however small, in new shared memory whose descriptor takes a connection
of its own. Here small ones lie in the pickle. Each large one has a block to itself, so that keeping
a batch's labels does not keep its images.
"""

import io
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from .shared_blocks import SMALLEST_SHARED, BlockPool, Borrower, Loan

Parcel = tuple[bytes | Loan, list[Loan], list[int]]
"""The pickle, its large buffers, and the numbers of the blocks that the worker has forgotten."""

_PROTOCOL = 5  # The first with buffers outside the pickle.
_LONGEST_PIPED = 2048  # A longer pickle goes in a block, so that a parcel fits one write to a pipe.


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a tensor is no more than strided elements in the host's memory."""
    return (
        tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.requires_grad)
        and not (tensor.is_conj() or tensor.is_neg())
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )


def _span(tensor: torch.Tensor) -> int:
    """How many elements lie from a tensor's first to its last in memory."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((extent - 1) * stride for extent, stride in steps)


def _reduced(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Only a view's own elements are sent. Its strides stay, unless they leave gaps."""
    count = tensor.numel()
    if count and not tensor.is_contiguous():
        tensor = tensor.contiguous() if _span(tensor) > count else tensor
        count = _span(tensor)
    content = None
    if count:
        content = pickle.PickleBuffer(tensor.as_strided([count], [1]).view(torch.uint8).numpy())
    return _tensor, (content, tensor.dtype, tuple(tensor.shape), tensor.stride())


def _tensor(
    content: Any, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]
) -> torch.Tensor:
    if content is None:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    elements = torch.frombuffer(content, dtype=dtype)
    return elements.as_strided_(shape, strides)


def _as_subclass(tensor: torch.Tensor, kind: type, attributes: dict[str, Any]) -> torch.Tensor:
    tensor = tensor.as_subclass(kind)
    vars(tensor).update(attributes)
    return tensor


class _Pickler(ForkingPickler):
    """Turns tensors into buffers. Whatever else there is goes as it does under PyTorch."""

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind is np.ndarray and not item.flags.writeable:
            return item.copy("K").__reduce_ex__(_PROTOCOL)  # Or it would arrive read-only.
        if not issubclass(kind, torch.Tensor) or not is_plain(item) or item.is_shared():
            return NotImplemented
        if kind is torch.Tensor:
            return _reduced(item)
        if _pickles_by_default(kind):  # Such as torchvision's boxes and masks.
            return _as_subclass, (item.as_subclass(torch.Tensor), kind, vars(item))
        return NotImplemented


def _pickles_by_default(kind: type) -> bool:
    hooks = "__reduce_ex__", "__getstate__", "__setstate__", "__slots__"
    return all(getattr(kind, name, None) is getattr(torch.Tensor, name, None) for name in hooks)


def pack(item: Any, pool: BlockPool) -> Parcel:
    """In a worker: all that `unpack` needs. Later changes to `item` do not reach it."""
    loans: list[Loan] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        content = buffer.raw()
        if len(content) < SMALLEST_SHARED:
            return True
        loans.append(pool.lend(np.frombuffer(content, np.uint8)))
        return False

    stream = io.BytesIO()
    _Pickler(stream, _PROTOCOL, True, stays_in_pickle).dump(item)
    if stream.tell() <= _LONGEST_PIPED:
        return stream.getvalue(), loans, pool.end_batch()
    return pool.lend(np.frombuffer(stream.getbuffer(), np.uint8)), loans, pool.end_batch()


def unpack(parcel: Parcel, borrower: Borrower) -> Any:
    """In the training process: what a worker has packed."""
    pickled, loans, forgotten = parcel
    buffers = [borrower.borrow(loan) for loan in loans]
    content = pickled if isinstance(pickled, bytes) else borrower.borrow(pickled).data
    borrower.forget(forgotten)
    return pickle.loads(content, buffers=buffers)
