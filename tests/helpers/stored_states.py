"""Pipelines whose states a release has stored, in ``stored/states-VERSION.json``.

With that release installed, ``python tests/helpers/stored_states.py FILE`` writes such a file. It
has some states of each pipeline, and a checksum of each batch that then followed.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from dalilite import fn, pipeline_def, types

COUNT = 11


def make_files(root):
    for index in range(COUNT):
        for kind in "images", "masks":
            path = Path(root, kind, f"class{index % 2}", f"{index:02}.bmp")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (20 + index, 24), (index, 2 * index, len(kind))).save(path)


def _read(root, kind="images", **options):
    return fn.readers.file(file_root=Path(root, kind), **options)


def _training(root):
    files, labels = _read(root, random_shuffle=True)
    images = fn.resize(fn.decoders.image_random_crop(files), size=[8, 8])
    mirror = fn.random.coin_flip(probability=0.3)
    images = fn.crop_mirror_normalize(images, std=[2.0, 4.0, 8.0], mirror=mirror, dtype=types.FLOAT)
    return fn.cast(fn.reductions.max(images) + 0.25, dtype=types.INT32), labels * np.int32([1, 3])


def _branching(root):
    files, labels = _read(root, class_balanced=True)
    if fn.random.coin_flip():
        labels = labels + 10
    return files, labels


def _by_position(info):
    if info.idx_in_epoch >= COUNT:
        raise StopIteration
    return np.int32([info.epoch_idx, info.idx_in_epoch])


def _capsules(root, **options):
    return fn.dl_tensor_python_function(_read(root)[0], function=lambda given: given, **options)


GRAPHS = {
    "training": _training,
    "branching": _branching,
    "sharded": lambda root: _read(root, random_shuffle=True, shard_id=1, num_shards=2),
    "padded": lambda root: _read(root, num_shards=2, pad_last_batch=True, stick_to_shard=True),
    "weights in a range": lambda root: _read(root, sample_weights=range(COUNT)),
    "dataset": lambda root: fn.readers.dataset(list(range(COUNT)), random_shuffle=True),
    "function": lambda root: fn.external_source(_by_position, batch=False),
    "list": lambda root: fn.external_source(list(np.arange(COUNT)), batch=False),
    "capsules by sample": lambda root: _capsules(root, batch_processing=False),
    "capsules by batch": lambda root: _capsules(root, batch_processing=True),
    "shuffle_after_epoch": lambda root: _read(root, shuffle_after_epoch=True),
    "shuffle_after_epoch, sharded": lambda root: _read(
        root, shuffle_after_epoch=True, shard_id=1, num_shards=2
    ),
}


def make(name, root, **options):
    options = {"batch_size": 4, "enable_conditionals": name == "branching"} | options
    return pipeline_def(GRAPHS[name], **options)(root)


def checksums(outputs):
    """One for each sample, over all outputs."""
    rows = zip(*([np.asarray(sample).tobytes() for sample in one] for one in outputs), strict=True)
    return [zlib.crc32(b"".join(row)) for row in rows]


def _record(name, root, steps):
    pipe = make(name, root, seed=7)
    list(pipe)
    loop = iter(pipe)
    for _ in range(steps):
        next(loop)
    state = pipe.state_dict()
    rest, following = (list(map(checksums, batches)) for batches in (loop, pipe))
    return {"graph": name, "state": state, "rest": rest, "following": following}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_files(folder)
        records = [_record(name, folder, steps) for name in GRAPHS for steps in (1, 2)]
    Path(sys.argv[1]).write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n")
