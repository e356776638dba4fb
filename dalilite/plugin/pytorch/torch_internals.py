"""All use of PyTorch's private API. The tests compare each use with PyTorch's own loader."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter as WorkersIterator
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter as InProcessIterator

__all__ = ["InProcessIterator", "WorkersIterator", "current_error", "wrap_tensor_collation"]


def current_error() -> Any:
    """In a worker: the error being handled, as what the training process raises for a batch."""
    return ExceptionWrapper(where=f"in DataLoader worker process {get_worker_info().id}")


def wrap_tensor_collation(wrapper: Callable[..., Any]) -> None:
    """Have `default_collate` call ``wrapper(its_own, tensors)``, unless users have their own."""
    if default_collate_fn_map[torch.Tensor] is collate_tensor_fn:
        default_collate_fn_map[torch.Tensor] = functools.partial(wrapper, collate_tensor_fn)
