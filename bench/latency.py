"""One image at a time, on one thread: ``python -m bench.latency DATA``.

Each contender gets the bytes of the same files in turn, and gives a normalized 224x224 centre crop.
"""

import io
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import dalilite
from bench.timing import race
from dalilite import fn, pipeline_def
from dalilite.auto_aug.rand_augment import rand_augment
from dalilite.recipes import MEAN, STD

ROUNDS, SECONDS = 5, 0.4


def validation(file):
    image = fn.resize(fn.decoders.image(file), resize_shorter=256)
    return fn.crop_mirror_normalize(image, crop=[224, 224], mean=MEAN, std=STD)


def augmented(file):
    image = fn.resize(fn.decoders.image_random_crop(file), size=[224, 224])
    return fn.crop_mirror_normalize(rand_augment(image, n=2, m=9), mean=MEAN, std=STD)


def _peers():
    normalize = np.divide(MEAN, 255).tolist(), np.divide(STD, 255).tolist()
    geometry = [transforms.Resize(256), transforms.CenterCrop(224)]
    pillow = transforms.Compose(
        [*geometry, transforms.ToTensor(), transforms.Normalize(*normalize)]
    )
    steps = [v2.Resize(256), v2.CenterCrop(224), v2.ToDtype(torch.float32, scale=True)]
    tensors = v2.Compose([*steps, v2.Normalize(*normalize, inplace=True)])
    return {
        "Pillow": lambda file: pillow(Image.open(io.BytesIO(file)).convert("RGB")),
        "torchvision": lambda file: tensors(
            decode_image(torch.frombuffer(file, dtype=torch.uint8), ImageReadMode.RGB)
        ),
    }


def _pipeline(graph, files, batch_size):
    """A step that takes all files through a pipeline."""
    arrays = [np.frombuffer(file, np.uint8) for file in files]
    batches = [arrays[start : start + batch_size] for start in range(0, len(arrays), batch_size)]

    @pipeline_def(batch_size=batch_size, num_threads=1, enable_conditionals=True, exec_async=False)
    def pipeline():
        return graph(fn.external_source(batches, cycle=True, no_copy=True))

    pipe = pipeline()
    return lambda: [pipe.run() and None for _ in batches]


def _milliseconds(steps, count):
    rates = race(steps, ROUNDS, SECONDS, prefetches=False)
    return {name: 1e3 / (rate * count) for name, rate in rates.items()}


def main(data):
    torch.set_num_threads(1)
    files = [bytearray(path.read_bytes()) for path in sorted(Path(data).glob("imagenet/*/*"))[:192]]

    def each(function):
        return lambda: [function(file) is None for file in files]

    compiled = dalilite.compile(validation)
    ours = {
        "compiled": each(compiled),
        "a pipeline of batch size 1": _pipeline(validation, files, 1),
        "three eager calls": each(validation),
    }
    peers = {name: each(function) for name, function in _peers().items()}
    times = _milliseconds(ours | peers, len(files))
    print("| Way | ms an image | Ratio |\n|---|---|---|")
    for name, time in times.items():
        print(f"| {name} | {time:.3f} | {min(times[peer] for peer in peers) / time:.2f} |")

    steps = {"alone": each(dalilite.compile(augmented)), "batch": _pipeline(augmented, files, 192)}
    times = _milliseconds(steps, len(files))
    print(f"RandAugment: {times['alone']:.3f} ms compiled, {times['batch']:.3f} ms in a batch")

    with ThreadPoolExecutor(2) as threads:
        calls = itertools.repeat(each(compiled))
        steps = {
            count: lambda count=count: [
                one.result() for one in [threads.submit(next(calls)) for _ in range(count)]
            ]
            for count in (1, 2)
        }
        times = _milliseconds(steps, len(files))
    print(f"Two threads against one: {2 * times[1] / times[2]:.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
