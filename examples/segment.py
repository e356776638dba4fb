"""Semantic segmentation from ``images/*.jpg`` and the palette masks in ``masks/*.png``.

python -m examples.segment FOLDER
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from dalilite import fn, pipeline_def, types
from dalilite.data_node import DataNode
from dalilite.recipes import MEAN, STD

IGNORED = 255
"""Pascal VOC's label for outlines, which the loss leaves out. Padding gets it too."""


@pipeline_def(batch_size=16)
def training(root: Path, size: int = 512) -> dict[str, DataNode]:
    """A random scale, crop and flip, the same for each image and its mask."""
    files = fn.readers.matched(
        {"image": f"{root}/images/*.jpg", "mask": f"{root}/masks/*.png"}, random_shuffle=True
    )
    shorter = fn.random.uniform(range=[0.5 * size, 2 * size])
    image = fn.resize(fn.decoders.image(files["image"]), resize_shorter=shorter)
    # Any other filter would blend class numbers into those of other classes.
    mask = fn.decoders.mask(files["mask"])
    mask = fn.resize(mask, resize_shorter=shorter, interp_type=types.INTERP_NN)
    window: dict[str, Any] = {
        "crop": [size, size],
        "crop_pos_x": fn.random.uniform(range=[0, 1]),
        "crop_pos_y": fn.random.uniform(range=[0, 1]),
        "mirror": fn.random.coin_flip(),
        "out_of_bounds_policy": "pad",
    }
    image = fn.crop_mirror_normalize(image, mean=MEAN, std=STD, **window)
    mask = fn.crop_mirror_normalize(mask, dtype=types.UINT8, fill_values=IGNORED, **window)
    return {"image": image, "mask": fn.cast(mask[0], dtype=types.INT64)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    counts = np.zeros(IGNORED + 1, np.int64)
    for step in training(options.folder):
        counts += np.bincount(np.asarray(step["mask"]).ravel(), minlength=len(counts))
    for label in np.flatnonzero(counts):
        print(f"Class {label}: {counts[label] / counts.sum():.1%} of the pixels")
