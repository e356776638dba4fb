"""`fn.flip`."""

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.stages.arguments import Option, flags, layout_of
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged

from ..tensor.box import Box
from ..tensor.kernels.window import copy_window
from .layouts import SEQUENCES_FIRST
from .resample_plan import Resampling


@operator
def flip(
    images: DataNode,
    /,
    *,
    horizontal: int | DataNode = 1,
    vertical: int | DataNode = 0,
    depthwise: int | DataNode = 0,
) -> DataNode:
    """Reverse images, sequences or volumes along some axes.

    Args:
        images: Samples of any type.
        horizontal: Whether to reverse the W axis.
        vertical: Whether to reverse the H axis.
        depthwise: Whether to reverse the D axis, if there is one.
    """
    return node(
        _set_up,
        images,
        absorbs=(Resampling,),
        horizontal=horizontal,
        vertical=vertical,
        depthwise=depthwise,
    )


def _set_up(
    context: OpContext, images: Batch | Resampling, **choices: Option
) -> Staged | Resampling:
    layout = layout_of(images, SEQUENCES_FIRST)
    reverse = np.zeros(images.shapes.shape, np.bool_)
    for letter, (name, choice) in zip("WHD", choices.items(), strict=True):
        if letter in layout:
            reverse[:, layout.index(letter)] = flags(context, name, choice)
    if isinstance(images, Resampling):
        return images.flipped(reverse)
    whole = Box.whole(images.shapes)
    return copy_window(context, images, whole, flip=reverse, layout=layout)
