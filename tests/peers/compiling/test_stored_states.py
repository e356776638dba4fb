"""A saved state lists a translation's stages, so changing those would refuse users' states.

``python -m tests.peers.compiling.test_stored_states`` prints the records, for adding a transform.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import timm.data
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

import dalilite
from dalilite import fn, pipeline_def
from tests.helpers.stored_states import make_files

STORED = Path(__file__).parents[2] / "stored/states-2.json"
NORMALIZE = [0.5, 0.4, 0.3], [0.2, 0.3, 0.4]
TRANSFORMS = {
    "training": v1.Compose(
        [
            v1.RandomResizedCrop(8),
            v1.RandomHorizontalFlip(),
            v1.ToTensor(),
            v1.Normalize(*NORMALIZE),
        ]
    ),
    "validation": v2.Compose(
        [v2.Resize(10), v2.CenterCrop(8), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    ),
    "colours": v2.Compose(
        [v2.RandomCrop(8), v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.TrivialAugmentWide()]
    ),
    "timm": timm.data.create_transform(8, is_training=True, auto_augment="rand-m9", re_prob=0.25),
}


def make(name, root):
    fast = dalilite.compile(TRANSFORMS[name])

    @pipeline_def(batch_size=4, seed=7)
    def transformed():
        files, _ = fn.readers.file(file_root=Path(root, "images"), random_shuffle=True)
        return fast(files), fn.get_property(files, key="source_info")

    return transformed()


def names(batches):
    return [Path(np.asarray(one).tobytes().decode()).name for _, paths in batches for one in paths]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_state_with_a_compiled_transform_goes_on(tmp_path, name):
    record = json.loads(STORED.read_text())[name]
    make_files(tmp_path)
    pipe = make(name, tmp_path)

    pipe.load_state_dict(record["state"])

    assert names(pipe) == record["rest"]


def _record(name, root):
    pipe = make(name, root)
    next(loop := iter(pipe))
    return {"state": pipe.state_dict(), "rest": names(loop)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_files(folder)
        print(json.dumps({name: _record(name, folder) for name in TRANSFORMS}))
