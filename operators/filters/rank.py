"""The rank filters: `fn.experimental.dilate`, `erode` and `median_blur`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import MAX_COORDINATE, Option, layout_of
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step

from ..tensor.frame_loops import FRAMES_AND_PLANES, Frames, with_default_layout
from ..tensor.kernels import window
from . import median_kernel, three_by_three
from .median_kernel import (
    LARGEST_NETWORK,
    MedianVariant,
    medians_by_counting,
    medians_by_histograms,
    medians_by_network,
)
from .morphology_kernel import MorphologyVariant, extremes, fit_window

_LAYOUTS = "HW", "HWC", "FHWC", "CHW", "FCHW", "FHW"
_LINES_PER_PART = 64


class Morphology(NamedTuple):
    """The options of `dilate` and `erode`.

    Args:
        mask_size: The rectangle's (width, height).
        anchor: The (x, y) in it that lies on the output's pixel; -1 for ``extent // 2``.
        iterations: How often to apply it.
        border_mode: What lies outside; see `slice`, where ``"replicate"`` is ``"edge"``. A constant
            border holds a value that never wins.
    """

    mask_size: Wholes = (3, 3)
    anchor: Wholes = (-1, -1)
    iterations: int = 1
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] = "constant"

    def checked(self) -> "Morphology":
        """These options, if they are possible."""
        if not 0 <= self.iterations <= MAX_COORDINATE:
            raise ValueError(f"expected from 0 to below 2**31 iterations, got {self.iterations}")
        return self


@operator(family="fn.experimental")
def dilate(images: DataNode, /, *, morphology: Morphology) -> DataNode:
    """Give each pixel the largest value in a rectangle around it, channel by channel.

    Args:
        images: Images or sequences, with the channels first, last or absent.
    """
    return node(_morph, images, morphology=morphology.checked(), takes_largest=True)


@operator(family="fn.experimental")
def erode(images: DataNode, /, *, morphology: Morphology) -> DataNode:
    """As `dilate`, with the smallest value."""
    return node(_morph, images, morphology=morphology.checked(), takes_largest=False)


def _frames_of(row: RowBuilder, images: Slot, *options: Option) -> tuple[Frames, Slot]:
    """The loop over a sample's frames and planes, and the output."""
    layout_of(images, _LAYOUTS)
    frames = Frames(row, [images], options, FRAMES_AND_PLANES)
    return frames, frames.stack(frames.item(images))


def _ordered_type(images: Slot) -> np.dtype[Any]:
    """The type in which a kernel compares the elements."""
    if images.dtype == np.float16:
        raise TypeError("expected integers, bool, float32 or float64, got float16")
    return np.dtype(np.uint8) if images.dtype == np.bool_ else images.dtype


def _geometry(image: SampleSpec) -> dict[str, Cells | int]:
    """The fields that the jobs of all three filters have."""
    height, width = image.shape[0], image.shape[1]
    channels = image.shape[2] if image.ndim == 3 else 1
    return {"height": height, "width": width, "channels": channels, "stop": height}


def _run_three_by_three(
    row: RowBuilder, image: SampleSpec, variant: three_by_three.Variant, source: Slot, target: Slot
) -> None:
    row.run(
        row.job(three_by_three.filter_lines, **_geometry(image)),
        variant,
        reads={"source": source},
        writes={"target": target},
        nanoseconds=0.2 * variant.dtype.itemsize,
        grain=_LINES_PER_PART,
    )


def _is_three_by_three(size: Cells, anchor: Cells, morphology: Morphology) -> bool:
    """Whether every row's window is centred and 3x3, with a border that adds no value to it."""
    if size.known is None or anchor.known is None:
        return False
    is_centred = size.known.tolist() == [3, 3] and set(anchor.known.tolist()) <= {-1, 1}
    return is_centred and morphology.iterations == 1 and morphology.border_mode != "wrap"


@by_row
def _morph(row: RowBuilder, images: Slot, *, morphology: Morphology, takes_largest: bool) -> Slot:
    images = with_default_layout(images)
    frames, output = _frames_of(row, images, morphology.mask_size, morphology.anchor)
    dtype = _ordered_type(images)
    # Each window holds its own pixel, so repeating the edge is the same as ignoring the outside.
    is_edge = morphology.border_mode in ("constant", "replicate")
    border = window.EDGE if is_edge else window.BORDERS[morphology.border_mode]

    def complaint(at: Failure) -> str:
        return f"expected a positive mask_size and an anchor in it, got {at(size)} and {at(anchor)}"

    def run_separable() -> None:
        job = row.job(extremes, border=border, **_geometry(frames.item(images)))
        scratch = row.cells()
        arguments = size, anchor, morphology.iterations, dtype.itemsize
        row.step(fit_window, *arguments, job, scratch, fails=complaint)
        row.run(
            job,
            MorphologyVariant(dtype, takes_largest),
            reads={"source": source},
            writes={"target": target},
            scratch=scratch,
            nanoseconds=0.25 * dtype.itemsize,
            grain=_LINES_PER_PART,
        )

    with frames.each(output) as current:
        size = numbers(row, "mask_size", current(morphology.mask_size), 2, np.int64, bounded=True)
        anchor = numbers(row, "anchor", current(morphology.anchor), 2, np.int64, bounded=True)
        source, target = current(images), current(output)
        if _is_three_by_three(size, anchor, morphology):
            direct = three_by_three.Variant(dtype, "largest" if takes_largest else "smallest")
            _run_three_by_three(row, frames.item(images), direct, source, target)
        else:
            run_separable()
    return output


@operator(family="fn.experimental")
def median_blur(images: DataNode, /, *, window_size: Wholes = (3, 3)) -> DataNode:
    """Give each pixel the median of a rectangle around it, channel by channel. Edges repeat.

    Args:
        images: As for `dilate`.
        window_size: The rectangle's (width, height): odd, and at most 255. Sides up to 15 are
            fastest, if the window is square or is the same for all samples.
    """
    return node(_median, images, size=window_size)


@row_step
def _choose_network(size: Ints, side: Out[Ints]) -> int:
    """The side of a square window that has a network, or else 0."""
    side[0] = size[0] if size[0] == size[1] and 3 <= size[0] <= LARGEST_NETWORK else 0
    return 0


@by_row
def _median(row: RowBuilder, images: Slot, *, size: Option) -> Slot:
    images = with_default_layout(images)
    frames, output = _frames_of(row, images, size)
    dtype = _ordered_type(images)

    def complaint(at: Failure) -> str:
        return f"expected an odd window_size from 1 to {median_kernel.MAX_SIDE}, got {at(sides)}"

    def run(width: int = 0, height: int = 0) -> None:
        if width == height == 3:
            direct = three_by_three.Variant(dtype, "median")
            _run_three_by_three(row, frames.item(images), direct, source, target)
            return
        takes_histograms = dtype == np.uint8 and not width
        general = medians_by_histograms if takes_histograms else medians_by_counting
        kernel = medians_by_network if width else general
        scratch = row.variable(median_kernel.HISTOGRAM_BYTES * takes_histograms, np.int64)
        job = row.job(kernel, window=sides, **_geometry(frames.item(images)))
        row.step(median_kernel.fit_tile, dtype.itemsize, job, scratch, fails=complaint)
        row.run(
            job,
            MedianVariant(dtype, width, height),
            reads={"source": source},
            writes={"target": target},
            scratch=scratch,
            nanoseconds=0.03 * (width * height or 600) * dtype.itemsize,
            grain=median_kernel.MOST_TILE_LINES,
        )

    with frames.each(output) as current:
        sides = numbers(row, "window_size", current(size), 2, np.int64, bounded=True)
        source, target = current(images), current(output)
        if sides.known is not None:
            width, height = sides.known.tolist()
            odd_sides = range(1, LARGEST_NETWORK + 1, 2)
            has_network = width in odd_sides and height in odd_sides[1:]
            if has_network:
                run(width, height)
            else:
                run()
        else:
            network = folded(row, _choose_network, sides, count=1)[0]
            for side in 0, *range(3, LARGEST_NETWORK + 1, 2):
                with row.when(network, side), row.on_demand():
                    run(side, side)
    return output
