"""What several test files share."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

import dalilite


def run(graph, *inputs, layout=None, library=dalilite, threads=2, seed=1, **options):
    """Run ``graph(fn, *nodes)`` on one batch of each input. The first input gets `layout`."""

    options |= {"batch_size": len(inputs[0]), "num_threads": threads, "seed": seed}

    @library.pipeline_def(device_id=None, **options)
    def pipeline():
        nodes = [
            library.fn.external_source([batch], cycle=True, layout=None if index else layout)
            for index, batch in enumerate(inputs)
        ]
        return graph(library.fn, *nodes)

    return pipeline().run()


def samples(batch):
    return [np.array(batch[index]) for index in range(len(batch))]


def noise(shape, dtype=np.uint8, seed=0):
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return generator.normal(0, 50, shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return generator.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def picture(height, width, channels=3, seed=0):
    """Smooth colour with grain and sharp edges, so that a codec has all kinds of block to code."""
    generator = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    waves = np.sin(y * generator.random(channels) / 4 + x * generator.random(channels) / 4)
    grain = generator.normal(0, 20, (height, width, channels)) * (x // 16 % 2)
    return np.clip(128 + 90 * waves + grain + 70 * (y // 11 % 3 == 0), 0, 255).astype(np.uint8)


def corners(count, seed=0):
    """Boxes as left, top, right and bottom, in fractions of an image."""
    points = np.random.default_rng(seed).random((count, 2, 2), np.float32)
    return np.sort(points, axis=1).reshape(count, 4)


def as_bytes(content):
    return np.frombuffer(bytes(content), np.uint8)


def encode(image, format="JPEG", **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return as_bytes(stream.getvalue())


def pillow_pixels(content, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(bytes(content))).convert(mode))


def upright_pixels(content):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(bytes(content))))
    return np.asarray(image.convert("RGB"))


def png16(pixels):
    """A 16-bit PNG of 1 to 4 channels, which Pillow cannot write."""

    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return as_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def oriented(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif.tobytes()


def numbered_files(folder, count, classes=1):
    """Files that each hold their own number as text."""
    for index in range(count):
        path = folder / f"class{index * classes // count:03}" / f"{index:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(index))
    return folder


def numbers(batch):
    return [int(sample.tobytes()) for sample in samples(batch)]


def resampled(content, luma_sampling, height, width):
    """A JPEG file's blocks, declared as another sampling and size that Pillow cannot write."""
    data = bytearray(content)
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", height, width)
    data[frame + 11] = luma_sampling
    return as_bytes(data)
