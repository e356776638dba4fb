"""ImageNet training through tf.data, SPDL and TurboLoader, each on two threads."""

import asyncio
import itertools
import math
import random
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import torch

from bench.pipelines import MEAN, STD
from bench.timing import Step


def _files(root: str) -> list[str]:
    return sorted(map(str, Path(root).glob("*/*")))


def tf_data(root: str, batch_size: int, *, exact: bool) -> Step:
    """With `exact`, it has the others' inverse DCT and antialiasing, which its defaults do not."""
    import tensorflow as tf

    def prepare(path: Any) -> Any:
        content = tf.io.read_file(path)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(content),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            area_range=[0.08, 1],
            use_image_if_no_bounding_boxes=True,
        )
        window, method = tf.concat([start[:2], size[:2]], 0), "INTEGER_ACCURATE" if exact else ""
        image = tf.image.decode_and_crop_jpeg(content, window, 3, dct_method=method)
        image = tf.image.random_flip_left_right(tf.image.resize(image, [224, 224], antialias=exact))
        # As rows, because broadcasting over three channels is slow.
        rows = (tf.reshape(image, [224, -1]) - MEAN * 224) * [1 / one for one in STD * 224]
        return tf.reshape(rows, [224, 224, 3])

    options = tf.data.Options()
    options.threading.private_threadpool_size, options.threading.max_intra_op_parallelism = 2, 1
    options.deterministic = False
    images = tf.data.Dataset.from_tensor_slices(_files(root)).repeat().map(prepare, 2)
    return iter(images.batch(batch_size).prefetch(2).with_options(options)).__next__


def spdl(root: str, batch_size: int) -> Step:
    """FFmpeg, which must be installed, decodes, crops, resizes and mirrors."""
    from spdl import io
    from spdl.pipeline import PipelineBuilder

    mean, scale = (torch.tensor(one)[:, None, None] for one in (MEAN, [1 / one for one in STD]))

    def prepare(path: str) -> torch.Tensor:
        area, ratio = random.uniform(0.08, 1), math.exp(random.uniform(-1, 1) * math.log(4 / 3))
        width, height = (f"sqrt(iw*ih*{area * one})" for one in (ratio, 1 / ratio))
        steps = [
            f"crop='min(iw,{width})':'min(ih,{height})'"
            f":(iw-ow)*{random.random()}:(ih-oh)*{random.random()}",
            "scale=224:224:flags=bilinear",
            *["hflip"] * random.getrandbits(1),
            "format=rgb24",
        ]
        pixels = io.to_torch(io.load_image(path, filter_desc=",".join(steps)))
        return pixels.permute(2, 0, 1).contiguous()

    def load(_: int) -> torch.Tensor:
        images = [prepare(next(files)) for _ in range(batch_size)]
        return torch.stack(images).float().sub_(mean).mul_(scale)

    async def orders() -> AsyncIterator[int]:
        # Its queues would otherwise hold a dozen batches, and fill during the others' turns.
        for number in itertools.count():
            while number >= len(taken) + 4:
                await asyncio.sleep(0.01)
            yield number

    files, taken = itertools.cycle(_files(root)), []
    builder = PipelineBuilder().add_source(orders()).pipe(load, concurrency=2).add_sink(2)
    pipeline = builder.build(num_threads=2)
    pipeline.start()
    return lambda: taken.append(len(pipeline.get_item(timeout=60)))


def turboloader(archive: str, batch_size: int) -> Step:
    """It does less than the others, and takes a thread for every core, so give the process two.

    Its decoding is approximate, it decodes large images at a reduced scale, and it fills in a
    cut-off file. It reads only tar archives, and gives no labels.
    """
    import turboloader

    loader = turboloader.DataLoader(
        archive,
        batch_size=batch_size,
        num_workers=2,
        image_size=224,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        shuffle=True,
        train_aug=True,
    )
    return itertools.chain.from_iterable(itertools.repeat(loader)).__next__
