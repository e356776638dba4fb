"""The plugin for JAX, beside DALI's."""

import os
import subprocess
import sys

import jax
import numpy as np
import nvidia.dali
import nvidia.dali.plugin.jax
import pytest

import dalilite
import dalilite.plugin.jax
from dalilite import fn
from dalilite.plugin.base_iterator import LastBatchPolicy
from dalilite.plugin.jax import DALIGenericIterator, data_iterator
from tests.helpers.support import noise, numbered_files, run
from tests.peers.oracle import compare_graph, library_of


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return str(numbered_files(tmp_path_factory.mktemp("numbers"), 7, classes=7))


def labels(library, root, shard_id=0, num_shards=1):
    shard = {"shard_id": shard_id, "num_shards": num_shards, "pad_last_batch": num_shards > 1}
    return library.fn.readers.file(file_root=root, name="reader", **shard)[1]


def epochs(iterator):
    return [[step["n"].tolist() for step in iterator] for _ in range(2)]


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("pmap_compatible", [None, True])
def test_the_iterator_gives_dalis_arrays(root, shards, pmap_compatible):
    def from_library(library):
        define = library.pipeline_def(labels, batch_size=3, num_threads=1, device_id=None)
        pipes = [define(library, root, shard, shards) for shard in range(shards)]
        iterator = library.plugin.jax.DALIGenericIterator(
            pipes, ["n"], reader_name="reader", auto_reset=True, pmap_compatible=pmap_compatible
        )
        return len(iterator), epochs(iterator)

    assert from_library(dalilite) == from_library(nvidia.dali)


def test_a_decorated_function_resumes_from_checkpoints(root):
    create = data_iterator(
        labels, ["n"], reader_name="reader", last_batch_policy=LastBatchPolicy.PARTIAL
    )
    first = create(dalilite, root, batch_size=3)
    assert isinstance(next(first)["n"], jax.Array)
    second = create(dalilite, root, batch_size=3, checkpoints=first.checkpoints())
    assert [step["n"].ravel().tolist() for step in second] == [[3, 4, 5], [6]]


def test_arrays_keep_their_values_while_later_batches_are_made():
    @data_iterator(output_map=["x"])
    def create():
        return fn.external_source(lambda step: np.full((1, 1 << 17), step, np.uint8))

    iterator = create(batch_size=1)
    held = [next(iterator)["x"] for _ in range(9)]
    assert [int(array.max()) for array in held] == list(range(9))


def test_integers_that_jax_would_wrap_are_refused():
    create = data_iterator(lambda: fn.external_source([np.int64([[2**31]])]), ["x"])
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        next(create(batch_size=1))


def test_joined_batches_must_be_equally_long():
    def pipes(*counts):
        define = dalilite.pipeline_def(lambda count: fn.external_source([noise((count, 1))]))
        return [define(count, batch_size=2) for count in counts]

    with pytest.raises(ValueError, match="use FILL or DROP"):
        DALIGenericIterator(pipes(2, 2), ["x"], 4, last_batch_policy=LastBatchPolicy.PARTIAL)
    with pytest.raises(ValueError, match="batches of one shape"):
        next(DALIGenericIterator(pipes(2, 1), ["x"], 4))


@pytest.mark.parametrize("layouts", [None, ("AB", "")])
def test_a_jax_function_gives_dalis_outputs(layouts):
    def graph(fn, images, gains):
        @library_of(fn).plugin.jax.fn.jax_function(num_outputs=2, output_layouts=layouts)
        @jax.jit
        def scale(images, gains):
            return images * gains[:, None, None], images.sum(axis=1)

        return tuple(scale(images, gains))

    images = list(noise((2, 3, 4), "float32"))
    compare_graph(graph, images, list(np.float32([2, 3])), layout="HW", steps=1)


def test_a_jax_function_of_sharded_arrays():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("batch",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))
    seen = []

    @dalilite.plugin.jax.fn.jax_function(sharding=sharding)
    def centre(batch):
        seen.append(batch.sharding)
        return batch - batch.mean()

    (output,) = run(lambda fn, x: centre(x), list(np.float32([1, 3])))
    assert (output.as_array().tolist(), seen[0]) == ([-1, 1], sharding)


def check_two_devices(root):
    devices = jax.devices()
    mesh = jax.sharding.Mesh(np.array(devices), ("batch",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("batch"))

    def graph(shard_id, num_shards):
        return labels(dalilite, root, shard_id, num_shards).gpu()

    for option, shape in ({"sharding": sharding}, (4, 1)), ({"devices": devices}, (2, 2, 1)):
        iterator = data_iterator(graph, ["n"], reader_name="reader", **option)(batch_size=4)
        arrays = [step["n"] for step in iterator]
        assert [array.shape for array in arrays] == [shape, shape]
        assert [array.ravel().tolist() for array in arrays] == [[0, 1, 3, 4], [2, 2, 5, 6]]
        on_each = {one.device: one.data.ravel().tolist() for one in arrays[0].addressable_shards}
        assert on_each == {devices[0]: [0, 1], devices[1]: [3, 4]}
    assert jax.pmap(jax.numpy.sum)(arrays[0]).tolist() == [1, 7]


def test_each_device_gets_its_own_shard(root):
    program = f"from {__name__} import check_two_devices; check_two_devices({root!r})"
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
