"""PyTorch's private API, besides the attributes of these iterators that our subclasses use."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map
from torch.utils.data._utils.pin_memory import pin_memory as pin_batch
from torch.utils.data.dataloader import _BaseDataLoaderIter as BaseIterator
from torch.utils.data.dataloader import _DatasetKind
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter as WorkersIterator
from torch.utils.data.dataloader import _SingleProcessDataLoaderIter as InProcessIterator

__all__ = [
    "BaseIterator",
    "InProcessIterator",
    "WorkersIterator",
    "current_error",
    "pin_batch",
    "prefer_fetcher",
    "wrap_tensor_collation",
]


def current_error() -> Any:
    """In a worker: the error being handled, as what the training process raises for a batch."""
    return ExceptionWrapper(where=f"in DataLoader worker process {get_worker_info().id}")


def wrap_tensor_collation(wrapper: Callable[..., Any]) -> None:
    """In a worker: have `default_collate` call ``wrapper(its_usual_function, tensors)``."""
    if default_collate_fn_map[torch.Tensor] is collate_tensor_fn:  # Users may enter their own.
        default_collate_fn_map[torch.Tensor] = functools.partial(wrapper, collate_tensor_fn)


def prefer_fetcher(make: Callable[[Any, bool, Any], Any]) -> None:
    """In a worker: fetch through ``make(dataset, is_batched, collate_fn)``, unless that is None."""
    usual = _DatasetKind.create_fetcher

    def create(kind: int, dataset: Any, is_batched: bool, collate_fn: Any, drop_last: bool) -> Any:
        preferred = make(dataset, is_batched, collate_fn) if kind == _DatasetKind.Map else None
        return preferred or usual(kind, dataset, is_batched, collate_fn, drop_last)

    _DatasetKind.create_fetcher = create
