"""PyTorch's DataLoader, faster."""

import copy
from typing import Any, Generic, TypeVar

import torch

from dalilite.plugin.pytorch.torch_internals import InProcessIterator, WorkersIterator
from dalilite.plugin.pytorch.workers import WorkerContext

Sample = TypeVar("Sample", covariant=True)


class DataLoader(torch.utils.data.DataLoader, Generic[Sample]):
    """`torch.utils.data.DataLoader`, with its arguments and its batches in its order."""

    def _get_iterator(self) -> Any:
        if not self.num_workers:
            return InProcessIterator(self)
        self.check_worker_number_rationality()
        twin = copy.copy(self)  # So that the user's own attribute stays as it was given.
        twin.multiprocessing_context = WorkerContext(
            self.multiprocessing_context, self.prefetch_factor
        )
        return WorkersIterator(twin)
