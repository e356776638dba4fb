"""The operators that mix neighbouring pixels."""

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import product, total
from dalilite._engine.rows.values import Cells, Job, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import PoolKernel

from . import filter_kernels as kernels
from .arithmetic import Library
from .set_up import by_frame, channel_count

_LINES_PER_PART = 32


def _job(
    row: RowBuilder, kernel: PoolKernel, image: Slot, channels: int, **fields: Cells | int
) -> Job:
    height, width = image.shape[0], image.shape[1]
    return row.job(kernel, height=height, width=width, channels=channels, stop=height, **fields)


@operator(family="fn.pillow")
def sharpness(images: DataNode, /, *, factor: Number, as_torchvision: bool = False) -> DataNode:
    """As `brightness`, for the distance from a smoothed image: ``ImageEnhance.Sharpness``.

    The outermost pixels stay as they are.
    """
    return node(_sharpen, images, factor=factor, library=Library(as_torchvision))


@by_row
def _sharpen(row: RowBuilder, images: Slot, *, factor: Option, library: Library) -> Slot:
    channels = channel_count(row, images)

    def emit(source: Slot, target: Slot, factor: Cells) -> None:
        row.run(
            _job(row, kernels.sharpen, source, channels, factor=factor),
            library,
            reads={"source": source},
            writes={"target": target},
            grain=_LINES_PER_PART,
            fails=lambda at: f"expected a finite factor, got {at(factor)}",
        )

    return by_frame(row, images, emit, "factor", factor)


@operator(family="fn.pillow")
def gaussian_blur(images: DataNode, /, *, radius: Number) -> DataNode:
    """Blur as ``ImageFilter.GaussianBlur`` does: by three box filters along each axis.

    Args:
        images: Grey or RGB images or sequences of uint8, with the channels last.
        radius: The standard deviation, from 0 to 250 pixels.
    """
    return node(_blur, images, radius=radius)


@by_row
def _blur(row: RowBuilder, images: Slot, *, radius: Option) -> Slot:
    channels = channel_count(row, images)

    def emit(source: Slot, target: Slot, sigma: Cells) -> None:
        scratch = total(row, [product(row, [source.shape[1], channels]), kernels.BLUR_SCRATCH])
        directions = [False] * kernels.PASSES + [True] * kernels.PASSES
        results = [*(row.like(source) for _ in directions[1:]), target]
        for is_vertical, result in zip(directions, results, strict=True):
            row.run(
                _job(row, kernels.blur_once, source, channels, sigma=sigma, vertical=is_vertical),
                reads={"source": source},
                writes={"target": result},
                scratch=scratch,
                nanoseconds=0.1,
                grain=_LINES_PER_PART,
                fails=lambda at: (
                    f"expected a radius from 0 to {kernels.MAX_SIGMA}, got {at(sigma)}"
                ),
            )
            source = result

    return by_frame(row, images, emit, "radius", radius)
