"""Made-up photographs, of about the size and the detail of ImageNet's, and made-up sounds."""

from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageDraw

_CLASSES = {"triangles": 3, "squares": 4, "hexagons": 6, "discs": 48}


def _picture(generator: np.random.Generator, sides: int) -> Image.Image:
    width, height = generator.permutation([500, int(generator.integers(300, 500))]).tolist()
    corners = Image.fromarray(generator.integers(40, 220, (2, 2, 3), np.uint8))
    image = corners.resize((width, height), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)
    for _ in range(12):
        x, y, radius, turn = generator.uniform([0, 0, 20, 0], [width, height, 80, 360]).tolist()
        colour = tuple(generator.integers(20, 236, 3).tolist())
        pen.regular_polygon((x, y, radius), sides, turn, fill=colour, outline=(20, 20, 20))
    grain = generator.integers(0, 20, (height, width, 1), np.uint8)
    return Image.fromarray(np.asarray(image) + grain)


def write_samples(root: Path, per_class: int = 48) -> Path:
    """Fill `root` with class folders of JPEG files."""
    generator = np.random.default_rng(0)
    for name, sides in _CLASSES.items():
        (root / name).mkdir()
        for index in range(per_class):
            _picture(generator, sides).save(root / name / f"{index:03}.jpg", quality=95)
    return root


def write_sounds(root: Path) -> None:
    """Add a tone in each common kind of audio file."""
    tone = 0.5 * np.sin(np.arange(8000) / 5)
    for rate, channels in (16000, 1), (44100, 2):
        for suffix in "wav", "flac":
            soundfile.write(root / f"{rate}.{suffix}", np.tile(tone, (channels, 1)).T, rate)
