"""scikit-learn's handwritten digits as folders of PNG files, and a pipeline over those."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from dalilite import fn, pipeline_def, types
from dalilite.pipeline import DataNode

BATCH_SIZE, MEAN, STD = 32, 73.0, 90.0


def write_digits(root: Path) -> tuple[Path, Path]:
    """A folder for training, and one with every fifth digit for testing."""
    digits = load_digits()
    for index, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = root / ("train" if index % 5 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((15 * image).astype(np.uint8)).save(folder / f"{index}.png")
    return root / "train", root / "test"


@pipeline_def(batch_size=BATCH_SIZE, seed=1)
def digits(root: Path, training: bool) -> tuple[DataNode, DataNode]:
    """Normalized (1, 8, 8) images, shifted by up to a pixel for training, and int64 labels."""
    files, labels = fn.readers.file(file_root=root, random_shuffle=training)
    images = fn.decoders.image(files, output_type=types.GRAY)
    if training:
        start = fn.random.uniform(values=[-1, 0, 1], shape=[2], dtype=types.INT32)
        images = fn.slice(images, start=start, shape=[8, 8], out_of_bounds_policy="pad")
    images = fn.crop_mirror_normalize(images, mean=MEAN, std=STD)
    return images, fn.cast(labels[0], dtype=types.INT64)
