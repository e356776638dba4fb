"""`fn.random_resized_crop` and `random_crop_generator`, whose windows the decoder shares."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp, in_sequence
from dalilite._engine.sampling.seeds import unit
from dalilite._engine.stages.arguments import coordinates, layout_of
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.handover import Streamed
from dalilite._jit import pool_kernel

from ..tensor.box import Box
from .layouts import IMAGES, SEQUENCES
from .resample_plan import HINTS, Filtering, Resampling, spatial_axes


@pool_kernel(
    key="u8",
    extents=("i8", 2),
    area=("f8", 2),
    ratio=("f8", 2),
    attempts="i8",
    anchor=("i8", 2),
    shape=("i8", 2),
)
def _draw_window(job: Any, thread: Any, variant: None) -> int:
    full_height, full_width = job.extents[0], job.extents[1]
    if full_height == 0 or full_width == 0:
        return 0
    least, most, full_area = job.ratio[0], job.ratio[1], full_height * full_width
    # If no draw fits, take the largest window of an allowed ratio, within the largest area.
    tall, wide = min(full_height, full_width / least), min(full_width, full_height * most)
    shrink = math.sqrt(min(1.0, job.area[1] * full_area / (tall * wide)))
    height, width = max(int(tall * shrink), 1), max(int(wide * shrink), 1)
    for attempt in range(job.attempts):
        share = job.area[0] + (job.area[1] - job.area[0]) * unit(job.key, 2 * attempt + 2)
        ratio = least * math.exp(math.log(most / least) * unit(job.key, 2 * attempt + 3))
        tall = max(np.floor(math.sqrt(share * full_area / ratio) + 0.5), 1.0)
        wide = max(np.floor(math.sqrt(share * full_area * ratio) + 0.5), 1.0)
        if tall <= full_height and wide <= full_width and least <= wide / tall <= most:
            height, width = int(tall), int(wide)
            break
    job.shape[0], job.shape[1] = height, width
    job.anchor[0] = int(unit(job.key, 0) * (full_height - height + 1))
    job.anchor[1] = int(unit(job.key, 1) * (full_width - width + 1))
    return 0


class RandomWindows(NamedTuple):
    """The options that random crop windows are drawn by.

    Args:
        random_area: The range of the window's share of the image, drawn uniformly.
        random_aspect_ratio: The range of its width over its height, drawn log-uniformly.
        num_attempts: How many draws may fail to fit before the largest allowed window is taken.
    """

    random_area: Sequence[float] = (0.08, 1.0)
    random_aspect_ratio: Sequence[float] = (3 / 4, 4 / 3)
    num_attempts: int = 10

    def checked(self) -> "RandomWindows":
        """Raise unless both ranges run from a positive number up to another, or the same."""
        for name in ("random_area", "random_aspect_ratio"):
            span = getattr(self, name)
            lowest = 0 if name == "random_area" else 1e-9
            if len(span) not in (1, 2) or not lowest <= span[0] <= span[-1] < 1e9 or not span[-1]:
                raise ValueError(f"expected a positive range [low, high], got {name}={span}")
        return self

    def draw(self, context: OpContext, extents: Array) -> SetUp[Box]:
        """A window inside each (height, width)."""
        jobs = _draw_window.jobs(
            len(context),
            key=context.random_keys(),
            extents=extents,
            area=[self.random_area[0], self.random_area[-1]],
            ratio=[self.random_aspect_ratio[0], self.random_aspect_ratio[-1]],
            attempts=self.num_attempts,
        )
        call = KernelCall(_draw_window, jobs)
        yield KernelWork(call, cost=in_sequence(len(context)), nanoseconds=50 * len(context))
        return Box(jobs["anchor"], jobs["shape"])


@operator(hints=HINTS)
def random_resized_crop(
    images: DataNode,
    /,
    *,
    size: Sequence[int],
    windows: RandomWindows,
    seed: int = -1,
    filtering: Filtering,
) -> DataNode:
    """Resize a random window of each image, or the same window of each frame of a sequence.

    Args:
        images: uint8, int16, uint16 or float32 samples.
        size: The output's (height, width), or one number for both.
        seed: Operators with one seed draw alike. -1 derives it from the pipeline's.
    """
    if len(size) not in (1, 2) or min(size) < 1:
        raise ValueError(f"expected one or two positive extents, got size={size}")
    return node(
        _set_up,
        images,
        absorbs=(Streamed,),
        seed=seed,
        size=size,
        windows=windows.checked(),
        filtering=filtering,
    )


def _set_up(
    context: OpContext,
    images: Batch | Streamed,
    *,
    size: Sequence[int],
    windows: RandomWindows,
    filtering: Filtering,
) -> SetUp[Resampling]:
    layout = layout_of(images, IMAGES + SEQUENCES)
    box = yield from windows.draw(context, images.shapes[:, spatial_axes(layout)])
    region = box.anchor.astype(np.float32), (box.anchor + box.shape).astype(np.float32)
    sizes = coordinates(context, "size", size, 2, np.int64)
    return Resampling.plan(context, images, layout, region, sizes, filtering)


@operator
def random_crop_generator(
    shapes: DataNode, /, *, windows: RandomWindows, seed: int = -1
) -> list[DataNode]:
    """Draw a window as `random_resized_crop` does, and return its int32 anchor and shape.

    Args:
        shapes: Each image's (height, width), or (height, width, channels).
    """
    return Node(_generate, (shapes,), {"windows": windows.checked()}, 2, seed=seed).outputs()


def _generate(context: OpContext, shapes: Batch, *, windows: RandomWindows) -> SetUp[list[Batch]]:
    # With no rows, nothing tells how many values a shape has.
    extents = coordinates(context, "shapes", shapes, None if len(context) else 2, np.int64)
    if extents.shape[1] < 2 or (extents < 0).any():
        raise ValueError(f"expected a height and a width, got {extents[:1].tolist()}")
    return [
        Batch.of(part.astype(np.int32))
        for part in (yield from windows.draw(context, extents[:, :2]))
    ]
