"""A pipeline in place of PyTorch's DataLoader."""

import operator
import os
from collections.abc import Iterator, Sized
from typing import Any, Self

import torch
from torch import distributed

from dalilite._engine.execution.checkpoint import State
from dalilite._engine.execution.interpreter import Outputs
from dalilite.pipeline import Pipeline, driver_of, give_shard
from dalilite.plugin.pytorch.handover import marked_device, on_device, samples
from dalilite.tensors import TensorListCPU


def _rank() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, once `torch.distributed` is set up."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


class Loader:
    """Each loop is one epoch of a pipeline, as a tuple of tensors a step.

    On the CPU nothing is copied. An output whose samples differ in shape is a list of tensors.

    Args:
        pipe: The pipeline.
        device: Where to put every output. By default, only those marked for the GPU move.
        shard: Among several ranks, True gives each its own shard of every reader, and False gives
            each all samples. One of the two is needed there, unless the reader has `num_shards`.
    """

    def __init__(
        self,
        pipe: Pipeline,
        device: str | int | torch.device | None = None,
        shard: bool | None = None,
    ) -> None:
        self.pipeline = pipe
        self.batch_size = pipe.batch_size
        self._shard = shard
        self._device = None if device is None else torch.device(device)
        if shard:
            if _rank() is None and int(os.environ.get("WORLD_SIZE", "1")) > 1:
                raise RuntimeError("shard=True needs torch.distributed.init_process_group() first")
            rank, ranks = _rank() or (0, 1)
            give_shard(pipe, rank, ranks)
            if driver_of(pipe).plan.epoch_sampler is None:
                raise ValueError("shard=True needs a reader; an external_source must shard itself")
        self._require_choice()

    def _require_choice(self) -> None:
        """Raise if several ranks would each get all samples, unless the user asked for that."""
        _, ranks = _rank() or (0, 1)
        sampler = driver_of(self.pipeline).plan.epoch_sampler
        is_unsharded = sampler is not None and sampler.options.num_shards == 1
        if self._shard is None and ranks > 1 and is_unsharded:
            raise ValueError(
                f"there are {ranks} ranks, and the reader names no shards; pass shard=True to "
                "split the samples among them, or shard=False to give each all of them"
            )

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        self._require_choice()
        return map(self._convert, driver_of(self.pipeline).start_loop(self.pipeline))

    def _convert(self, outputs: Outputs) -> tuple[Any, ...]:
        return tuple(map(self._tensors, outputs))

    def _tensors(self, batch: TensorListCPU) -> torch.Tensor | list[torch.Tensor]:
        device = self._device or marked_device(batch, self.pipeline.device_id)
        if batch.is_dense_tensor():
            return on_device(batch.as_array(), device)
        return samples(batch, device)

    def __len__(self) -> int:
        return len(self.pipeline)

    @property
    def dataset(self) -> Sized:
        """The first reader's listing, whose length counts the samples of all shards."""
        if (sampler := driver_of(self.pipeline).plan.epoch_sampler) is None:
            raise AttributeError("this pipeline has no reader, and so no dataset")
        return sampler.dataset

    @property
    def sampler(self) -> Self:
        """This loader, so that ``loader.sampler.set_epoch(epoch)`` keeps working."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. A loaded state that lies in it goes on where it was.

        A loop counts as the next until it has given a batch. Without this call, each loop is the
        epoch after the one before.
        """
        if operator.index(epoch) < 0:
            raise ValueError(f"expected an epoch from 0, got {epoch}")
        driver_of(self.pipeline).set_epoch(operator.index(epoch))

    def state_dict(self) -> State:
        """As `Pipeline.state_dict`."""
        return self.pipeline.state_dict()

    def load_state_dict(self, state_dict: State) -> None:
        """As `Pipeline.load_state_dict`."""
        self.pipeline.load_state_dict(state_dict)
