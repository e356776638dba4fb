"""DALI's iterator for JAX, which joins the batches of all pipelines."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from dalilite.pipeline import Pipeline, pipeline_def
from dalilite.plugin.base_iterator import LastBatchPolicy
from dalilite.plugin.jax import arrays
from dalilite.plugin.named_iterator import NamedIterator
from dalilite.tensors import TensorListCPU
from dalilite.types import CPU_ONLY_DEVICE_ID


class DALIGenericIterator(NamedIterator):
    """Gives one dict of arrays a step, without copying on the CPU.

    An output that is marked for the GPU goes to JAX's local device number `device_id`. The batches
    of several pipelines are stacked along a new first axis, as `jax.pmap` takes them.
    `NamedIterator` describes the other options.

    Args:
        last_batch_policy: FILL keeps all shapes the same. PARTIAL is for a single pipeline.
        sharding: Joins the batches along their first axis instead, as one array on its devices.
            It needs a pipeline for each of this process's devices.
        pmap_compatible: Whether a single pipeline's batch gets the new axis too.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
        sharding: Any = None,
        pmap_compatible: bool | None = None,
    ) -> None:
        count = 1 if isinstance(pipelines, Pipeline) else len(pipelines)
        if sharding is not None and count != len(sharding.addressable_devices):
            raise ValueError(
                f"expected a pipeline for each of {len(sharding.addressable_devices)} local "
                f"devices of the sharding, got {count}"
            )
        if last_batch_policy is LastBatchPolicy.PARTIAL and (count > 1 or sharding is not None):
            raise ValueError("batches that are joined must be equally long; use FILL or DROP")
        self._sharding = sharding
        self._stacks = count > 1 or bool(pmap_compatible)
        super().__init__(
            pipelines,
            output_map,
            size,
            reader_name,
            auto_reset,
            last_batch_padded=last_batch_padded,
            last_batch_policy=last_batch_policy,
            prepare_first_batch=prepare_first_batch,
        )

    def _tensor(self, index: int, batch: TensorListCPU, device_id: int | None) -> Any:
        is_marked = batch.device == "gpu" and device_id != CPU_ONLY_DEVICE_ID
        if not is_marked or self._sharding is not None:
            return arrays.on_device(batch.as_array())
        devices = jax.local_devices()
        number = max(device_id or 0, 0)
        if devices[0].platform == "cpu":  # A program for several GPUs runs without any, too.
            number %= len(devices)
        return arrays.on_device(batch.as_array(), devices[number])

    def __next__(self) -> dict[str, Any]:  # type: ignore[override]
        parts = super().__next__()
        return {name: self._joined([part[name] for part in parts]) for name in self.output_map}

    def _joined(self, shards: list[Any]) -> Any:
        if self._sharding is None and not self._stacks:
            return shards[0]
        if isinstance(shards[0], list):  # Text.
            return shards if self._sharding is None else [text for one in shards for text in one]
        if len(shapes := {shard.shape for shard in shards}) > 1:
            raise ValueError(
                f"expected batches of one shape from all pipelines, got {sorted(shapes)}; "
                'pad the samples, and use on_error="replace" in place of "skip"'
            )
        if self._sharding is None:
            return arrays.stacked(shards)
        return arrays.sharded(shards, self._sharding)


def data_iterator(
    pipeline_fn: Callable[..., Any] | None = None,
    output_map: Sequence[str] = (),
    size: int = -1,
    reader_name: str | None = None,
    auto_reset: str | bool | None = False,
    last_batch_padded: bool = False,
    last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
    prepare_first_batch: bool = True,
    sharding: Any = None,
    devices: Sequence[Any] | None = None,
    pmap_compatible: bool | None = None,
) -> Callable[..., Any]:
    """Turn a function that returns nodes into one that returns a `DALIGenericIterator`.

    The result takes the function's arguments, `Pipeline`'s options, and the `checkpoints` of an
    earlier iterator. With `sharding`, or with `devices` for `jax.pmap`, each device has a pipeline:
    `batch_size` then counts the samples of all, and the function gets `shard_id` and `num_shards`.
    """
    if sharding is not None and devices is not None:
        raise ValueError("expected only one of sharding and devices")
    if pmap_compatible is None:
        pmap_compatible = devices is not None

    def decorate(function: Callable[..., Any]) -> Callable[..., DALIGenericIterator]:
        @functools.wraps(function)
        def create(
            *arguments: Any, checkpoints: Sequence[bytes] | None = None, **options: Any
        ) -> DALIGenericIterator:
            chosen = devices if sharding is None else arrays.devices_of(sharding)
            variants = [options] if chosen is None else _for_each_device(chosen, options)
            if checkpoints and len(checkpoints) != len(variants):
                raise ValueError(f"expected {len(variants)} checkpoints, got {len(checkpoints)}")
            for variant, checkpoint in zip(variants, checkpoints or (), strict=False):
                variant["checkpoint"] = checkpoint
            return DALIGenericIterator(
                [pipeline_def(function)(*arguments, **variant) for variant in variants],
                output_map,
                size,
                reader_name,
                auto_reset,
                last_batch_padded,
                last_batch_policy,
                prepare_first_batch,
                sharding,
                pmap_compatible,
            )

        return create

    return decorate if pipeline_fn is None else decorate(pipeline_fn)


def _for_each_device(devices: Sequence[Any], options: dict[str, Any]) -> list[dict[str, Any]]:
    """The options of a pipeline for each of `devices` that this process has."""
    if (batch_size := options.get("batch_size") or 0) < len(devices):
        raise ValueError(f"expected a batch_size for all {len(devices)} devices, got {batch_size}")
    local = jax.local_devices()
    common = options | {"batch_size": batch_size // len(devices), "num_shards": len(devices)}
    return [
        common | {"shard_id": shard_id, "device_id": local.index(device)}
        for shard_id, device in enumerate(devices)
        if device in local
    ]
