"""Compiled transforms against their originals, from files: ``python -m bench.transforms DATA``.

One thread. Each original is timed in the ways that it can be run, and the fastest counts.
"""

import functools
import sys
from pathlib import Path

import soundfile
import torch
import transformers
from PIL import Image
from timm.data import create_transform
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import dalilite
from bench.timing import race

ROUNDS, SECONDS = 3, 0.3
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def _opened(path):
    return Image.open(path).convert("RGB")


def _torchvision(steps_of):
    """A recipe in v1 on Pillow's images, and in v2 on the tensors of torchvision's decoder."""
    pillow = v1.Compose([*steps_of(v1), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    tensors = v2.Compose([*steps_of(v2), *floats])
    return (
        dalilite.compile(pillow),
        lambda path: pillow(_opened(path)),
        lambda path: tensors(decode_image(path, ImageReadMode.RGB)),
    )


def _timm(**options):
    transform = create_transform(224, interpolation="bicubic", **options)
    return dalilite.compile(transform), lambda path: transform(_opened(path))


def _processor(model):
    tensors, pillow = (
        getattr(transformers, f"{model}ImageProcessor{end}")() for end in ("", "Pil")
    )
    ways = dalilite.compile(tensors), tensors, pillow
    return [lambda path, way=way: way(path, return_tensors="pt") for way in ways]


def _whisper():
    extractor = transformers.WhisperFeatureExtractor()
    ways = dalilite.compile(extractor), extractor
    return [lambda clip, way=way: way(clip, sampling_rate=16000) for way in ways]


def _detection():
    """SSD's recipe, with five boxes and their masks."""
    steps = [
        v2.RandomZoomOut(),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.Resize([300, 300]),
    ]
    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    transform = v2.Compose([*steps, v2.SanitizeBoundingBoxes(), *floats])
    fast = dalilite.compile(transform)

    @functools.cache
    def target(path):
        size = _opened(path).size[::-1]
        corners = [[20.0 * at, 10 * at, 30 * at + 50, 20 * at + 60] for at in range(5)]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
        masks = tv_tensors.Mask(torch.ones(5, *size, dtype=torch.uint8))
        return {"boxes": boxes, "masks": masks, "labels": torch.arange(5)}

    return (
        lambda path: fast(path, target(path)),
        lambda path: transform(_opened(path), target(path)),
        lambda path: transform(decode_image(path, ImageReadMode.RGB), target(path)),
    )


def _simclr(T):
    jitter = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    blur = T.RandomApply([T.GaussianBlur(23)], 0.5)
    return [T.RandomResizedCrop(224), jitter, T.RandomGrayscale(0.2), blur]


CASES = {
    "validation": lambda: _torchvision(lambda T: [T.Resize(256), T.CenterCrop(224)]),
    "training": lambda: _torchvision(
        lambda T: [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    ),
    "TrivialAugment": lambda: _torchvision(
        lambda T: [T.RandomResizedCrop(224), T.TrivialAugmentWide()]
    ),
    "SimCLR": lambda: _torchvision(_simclr),
    "timm": lambda: _timm(
        is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    ),
    "SSD": _detection,
    "CLIP": lambda: _processor("CLIP"),
    "Qwen2-VL": lambda: _processor("Qwen2VL"),
    "Whisper": _whisper,
}


def main(data, *names):
    torch.set_num_threads(1)
    paths = [str(path) for path in sorted(Path(data).glob("imagenet/*/*"))[::8][:64]]
    clips = [
        soundfile.read(path, dtype="float32")[0] for path in sorted(Path(data).rglob("*.flac"))[:32]
    ]
    print("| Transform | Compiled, ms | Original, ms | Ratio |\n|---|---|---|---|")
    for name in names or CASES:
        inputs = clips if name == "Whisper" else paths
        steps = {
            place: lambda way=way, inputs=inputs: [way(one) is None for one in inputs]
            for place, way in enumerate(CASES[name]())
        }
        rates = race(steps, ROUNDS, SECONDS, prefetches=False)
        ours, *theirs = (1e3 / (rate * len(inputs)) for rate in rates.values())
        print(f"| {name} | {ours:.2f} | {min(theirs):.2f} | {min(theirs) / ours:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
