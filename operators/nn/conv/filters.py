"""A convolution's weights as blocks, with a lane for each output channel."""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..kernels.blocks import View, packing
from ..kernels.microkernel import DENSE
from ..kernels.tiles import Four, Vectors, allocate, parts_of
from .problem import Sweep


class FilterLayout(NamedTuple):
    """Where a sweep finds its weights.

    Attributes:
        view: PyTorch's weights, with a section as each image and its outputs as the channels.
        pitches: Those of their blocks.
        channel_step: From the weights for one input channel to the next one's, and `tap_step` from
            one tap's to the next one's.
    """

    view: View
    pitches: Four
    channel_step: int
    tap_step: int

    @classmethod
    @functools.lru_cache(1024)
    def of(cls, sweep: Sweep) -> "FilterLayout":
        """The layout in which the sweep's steps go through memory in order."""
        (sections, outputs), inputs = sweep.sections, sweep.inputs
        taps, lanes = sweep.window.taps, sweep.variant.lanes
        depth = inputs * taps
        plane = (depth | 1) * lanes
        section = parts_of(outputs, lanes) * plane
        if sweep.transposed and sweep.variant.kind == DENSE:
            view = View(
                (sections, inputs, taps, outputs), (outputs * depth, outputs * taps, 1, taps)
            )
            return cls(view, (section, lanes, inputs * lanes, plane), lanes, inputs * lanes)
        view = View((sections, 1, depth, outputs), (outputs * depth, depth, 1, depth))
        return cls(view, (section, 0, lanes, plane), taps * lanes, lanes)

    @property
    def size(self) -> int:
        """The number of elements of all blocks."""
        return self.view.shape[0] * self.pitches[0]


def pack_filters(resources: Resources, sweep: Sweep, weight: Array) -> SetUp[Array]:
    """Copy contiguous weights of PyTorch's shape to their `FilterLayout`."""
    if sweep.transposed and sweep.variant.kind != DENSE:
        grouped = weight.reshape(sweep.groups, sweep.inputs, sweep.outputs, -1)
        weight = np.ascontiguousarray(grouped.swapaxes(1, 2))
    layout = FilterLayout.of(sweep)
    blocks = allocate(resources, [layout.size], weight.dtype)
    yield packing(layout.view, layout.pitches, Vectors.of(weight.dtype)).on(
        array=weight, blocks=blocks
    )
    return blocks
