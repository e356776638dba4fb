"""The same source on both libraries. Their random streams differ, so distributions are compared."""

import numpy as np
import pytest

from tests.helpers.commands import photos
from tests.helpers.recipes import annotate, on_library, write_volumes
from tests.peers.oracle import assert_alike


@pytest.mark.parametrize("name", ["ssd", "efficientnet", "simclr", "nnunet"])
def test_an_example_gives_the_same_on_both(tmp_path, name):
    arguments = [str(photos(tmp_path / "data", 5)), 24]
    if name == "ssd":
        arguments[1] = annotate(arguments[0], tmp_path / "annotations.json")
    if name == "nnunet":
        arguments = [write_volumes(tmp_path, (20, 22, 24), 5), 16]

    def outputs(library):
        define = on_library(name, library, tmp_path)
        pipe = define(*arguments, batch_size=20, num_threads=2, device_id=None, seed=1)
        kinds, means = set(), []
        for _ in range(30):
            batches = pipe.run()
            arrays = [batch.as_array() for batch in batches]
            kinds.add(
                str(
                    [
                        (one.layout(), x.dtype, x.shape)
                        for one, x in zip(batches, arrays, strict=True)
                    ]
                )
            )
            means.append([array.reshape(20, -1).mean(axis=1).round(4) for array in arrays])
        return kinds, np.hstack(means)

    (our_kinds, ours), (their_kinds, theirs) = map(outputs, ["dalilite", "nvidia.dali"])
    assert our_kinds == their_kinds
    for pair in zip(ours, theirs, strict=True):
        assert_alike(*pair)
