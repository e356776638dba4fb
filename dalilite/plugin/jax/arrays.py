"""NumPy's arrays as JAX's."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from dalilite._engine.batches.arrays import Array


def on_device(array: Array, device: Any = None) -> Any:
    """An array on a device; by default on the CPU, where nothing is copied."""
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if narrow != array.dtype and array.dtype.kind in "iu":
        limits = np.iinfo(narrow)
        if array.min(initial=0) < limits.min or array.max(initial=0) > limits.max:
            raise OverflowError(f"JAX would wrap these integers to {narrow}; set jax_enable_x64")
    return jax.device_put(array, device or jax.local_devices(backend="cpu")[0])


def devices_of(sharding: Any) -> list[Any]:
    """A sharding's devices in all processes, in the order of their shards of the dataset."""
    return sorted(sharding.device_set, key=lambda device: device.id)


def sharded(shards: Sequence[Any], sharding: Any) -> Any:
    """One array of all devices' batches, from a batch for each of this process's devices."""
    devices = devices_of(sharding)
    own = [device for device in devices if device in sharding.addressable_devices]
    placed = [jax.device_put(*pair) for pair in zip(shards, own, strict=True)]
    count, *sample_shape = shards[0].shape
    shape = (len(devices) * count, *sample_shape)
    return jax.make_array_from_single_device_arrays(shape, sharding, placed)


def stacked(shards: Sequence[Any]) -> Any:
    """Batches along a new first axis, as `jax.pmap` takes them. Each stays on its device."""
    devices = [shard.device for shard in shards]
    if len(set(devices)) < len(devices):
        return jax.numpy.stack([jax.device_put(shard, devices[0]) for shard in shards])
    mesh = jax.sharding.Mesh(np.array(devices), ("device",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("device"))
    shape = (len(shards), *shards[0].shape)
    return jax.make_array_from_single_device_arrays(shape, sharding, [one[None] for one in shards])
