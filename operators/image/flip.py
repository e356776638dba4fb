"""`fn.flip`."""

import numpy as np

from dalilite.arguments import Option, flags, layout_of
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.fusion import Staged
from dalilite.graph import DataNode, node
from dalilite.stage import Stage

from ..tensor.box import Box
from ..tensor.window import copy_window
from .layouts import SEQUENCES_FIRST
from .resampling import Resampling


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


def _set_up(stage: Stage, images: Batch | Resampling, **choices: Option) -> Staged | Resampling:
    layout = layout_of(images, SEQUENCES_FIRST)
    reverse = np.zeros(images.shapes.shape, np.bool_)
    for letter, (name, choice) in zip("WHD", choices.items(), strict=True):
        if letter in layout:
            reverse[:, layout.index(letter)] = flags(stage, name, choice)
    if isinstance(images, Resampling):
        return images.flipped(reverse)
    whole = Box.whole(images.shapes)
    return copy_window(stage, images, whole, flip=reverse, layout=layout)
