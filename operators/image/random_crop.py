"""`fn.random_resized_crop` and `random_crop_generator`, whose windows the decoder shares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.sampling.seeds import unit
from dalilite._engine.stages.arguments import layout_of
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Doubles, Out, row_step

from ..expressions.elementwise import cast_slot
from ..tensor.windows import Box, Windowed
from .layouts import IMAGES, SEQUENCES
from .resample_plan import HINTS, Filtering, Region, Resampling, spatial_axes


@row_step
def _draw_window(
    key: np.uint64,
    area_range: Doubles,
    ratio_range: Doubles,
    attempts: int,
    anchor: Out[Ints],
    shape: Out[Ints],
) -> int:
    """Narrow the height and the width of a whole image to a random window."""
    full_height, full_width = shape[0], shape[1]
    if full_height < 0 or full_width < 0:
        return 1
    if full_height == 0 or full_width == 0:
        shape[0] = shape[1] = 0
        return 0
    full_area = full_height * full_width
    least_share, most_share = area_range[0], area_range[-1]
    least_ratio, most_ratio = ratio_range[0], ratio_range[-1]

    # If no draw fits, take the largest window of an allowed ratio, within the largest area.
    tall = min(full_height, full_width / least_ratio)
    wide = min(full_width, full_height * most_ratio)
    shrink = math.sqrt(min(1.0, most_share * full_area / (tall * wide)))
    height = max(int(tall * shrink), 1)
    width = max(int(wide * shrink), 1)

    # The key's draws 0 and 1 place the window. Each attempt has the next two, for area and ratio.
    for attempt in range(attempts):
        share = least_share + (most_share - least_share) * unit(key, 2 * attempt + 2)
        ratio = least_ratio * math.exp(
            math.log(most_ratio / least_ratio) * unit(key, 2 * attempt + 3)
        )
        tall = max(np.floor(math.sqrt(share * full_area / ratio) + 0.5), 1.0)
        wide = max(np.floor(math.sqrt(share * full_area * ratio) + 0.5), 1.0)
        if tall <= full_height and wide <= full_width and least_ratio <= wide / tall <= most_ratio:
            height, width = int(tall), int(wide)
            break
    shape[0], shape[1] = height, width
    anchor[0] = int(unit(key, 0) * (full_height - height + 1))
    anchor[1] = int(unit(key, 1) * (full_width - width + 1))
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

    def draw(self, row: RowBuilder, anchor: Cells, shape: Cells) -> None:
        """Draw a window. `shape` comes as the image's height and width."""
        choices = self.random_area, self.random_aspect_ratio, self.num_attempts

        def complaint(at: Failure) -> str:
            return f"expected a height and a width, got {at(shape)}"

        row.step(_draw_window, row.key(), *choices, anchor, shape, fails=complaint)

    def box(self, row: RowBuilder, image: SampleSpec, layout: str) -> Box:
        """A random window of an image, or of each frame of a sequence."""
        spatial = spatial_axes(layout)
        box = Box.along(row, image, dict.fromkeys(range(image.ndim)[spatial]))
        self.draw(row, box.anchor[spatial], box.shape[spatial])
        return box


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
        absorbs=(Windowed,),
        seed=seed,
        size=size,
        windows=windows.checked(),
        filtering=filtering,
    )


@row_step
def _region_of(anchor: Ints, shape: Ints, start: Out[Reals], end: Out[Reals]) -> int:
    for axis in range(len(anchor)):
        start[axis] = anchor[axis]
        end[axis] = anchor[axis] + shape[axis]
    return 0


@by_row
def _set_up(
    row: RowBuilder,
    images: Slot | Windowed,
    *,
    size: Sequence[int],
    windows: RandomWindows,
    filtering: Filtering,
) -> Resampling:
    layout = layout_of(images, IMAGES + SEQUENCES)
    box = windows.box(row, images, layout)
    spatial = spatial_axes(layout)
    sizes = numbers(row, "size", size, 2, np.int64, bounded=True)
    region = Region(row.cells(2, np.float32), row.cells(2, np.float32), sizes)
    row.step(_region_of, box.anchor[spatial], box.shape[spatial], region.start, region.end)
    return Resampling(row, images, layout, region, filtering)


@operator
def random_crop_generator(
    shapes: DataNode, /, *, windows: RandomWindows, seed: int = -1
) -> list[DataNode]:
    """Draw a window as `random_resized_crop` does, and return its int32 anchor and shape.

    Args:
        shapes: Each image's (height, width), or (height, width, channels).
    """
    return Node(_generate, (shapes,), {"windows": windows.checked()}, 2, seed=seed).outputs()


@by_row
def _generate(row: RowBuilder, shapes: Slot, *, windows: RandomWindows) -> list[Slot | Lazy]:
    extents = numbers(row, "shapes", shapes, dtype=np.int64, bounded=True)
    if len(extents) < 2:
        raise ValueError(f"expected a height and a width, got {len(extents)} values")
    anchor = row.cells(2)
    shape = row.copy_of(extents[:2])
    windows.draw(row, anchor, shape)
    return [
        cast_slot(row, row.from_cells(part, [2]), np.dtype(np.int32)) for part in (anchor, shape)
    ]
