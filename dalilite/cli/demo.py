"""`dalilite demo`."""

import tempfile
import time
from pathlib import Path

import numpy as np

from dalilite import fn
from dalilite.cli.sample_data import write_samples
from dalilite.cli.sheet import contact_sheet
from dalilite.graph import DataNode
from dalilite.pipeline import pipeline_def

MEAN = np.array([0.485, 0.456, 0.406]) * 255
STD = np.array([0.229, 0.224, 0.225]) * 255


@pipeline_def(batch_size=64, seed=1)
def _train(root: Path) -> tuple[DataNode, DataNode]:
    files, labels = fn.readers.file(file_root=root, random_shuffle=True)
    images = fn.resize(fn.decoders.image_random_crop(files), size=[224, 224])
    mirror = fn.random.coin_flip()
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=mirror), labels


def run_demo(data: Path | None, sheet: Path, seconds: float) -> None:
    """Time the pipeline on `data`, or on generated images."""
    if data is None:
        with tempfile.TemporaryDirectory() as folder:
            print("Generating sample images.")
            run_demo(write_samples(Path(folder)), sheet, seconds)
        return
    pipe = _train(data)
    first = np.asarray(pipe.run()[0])[:32].transpose(0, 2, 3, 1)
    # Batches that were prefetched by now would flatter the rate.
    for _ in range(pipe.prefetch_queue_depth):
        pipe.run()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or not count:
        count += len(pipe.run()[0])
    print(
        f"Decoded, cropped, resized, mirrored and normalized {count:,} images in {elapsed:.1f} s: "
        f"{count / elapsed:,.0f} images a second on {pipe.num_threads} threads."
    )
    contact_sheet(np.rint(first * STD + MEAN).clip(0, 255).astype(np.uint8)).save(sheet)
    print(f"Saved a contact sheet of the first batch to {sheet}")
