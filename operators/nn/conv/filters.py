"""Packing a convolution's weights: the B of the GEMM, with a lane for each output."""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ceil_div

from ..kernels.blocks import plan_packing
from ..kernels.launch import allocate
from ..kernels.maps import View
from ..kernels.tiles import NHWC
from .problem import ConvProblem


class FilterLayout(NamedTuple):
    """Where packed weights are. Each plane has one vector for each tap of each input channel.

    Packing weights is a transposition, as packing an NCHW batch is. So they are described as such
    a batch: a section is an image, its outputs are the channels, and the steps of k are pixels.

    Attributes:
        view: Contiguous weights of PyTorch's shape, as that batch.
        pitches: Those of the packed weights.
        input_pitch: From the vector for one input channel to that for the next.
        tap_pitch: From the vector for one tap to that for the next.
    """

    view: View
    pitches: NHWC
    input_pitch: int
    tap_pitch: int

    @classmethod
    @functools.lru_cache(1024)
    def of(cls, problem: ConvProblem) -> "FilterLayout":
        """The layout in which the steps of k go through memory in order."""
        inputs = problem.inputs
        outputs = problem.section_channels
        taps = problem.window.taps
        lanes = problem.lanes
        depth = inputs * taps
        plane_pitch = (depth | 1) * lanes  # Odd, for the reason that `pitches_for` gives.
        section_pitch = ceil_div(outputs, lanes) * plane_pitch
        if problem.transposed and problem.is_dense:
            # The weights' first axis is this problem's inputs. A phase uses only some taps, so
            # each tap's vectors are kept together.
            shape = NHWC(problem.sections, inputs, taps, outputs)
            strides = NHWC(n=outputs * depth, h=outputs * taps, w=1, c=taps)
            pitches = NHWC(n=section_pitch, h=lanes, w=inputs * lanes, c=plane_pitch)
            return cls(View(shape, strides), pitches, input_pitch=pitches.h, tap_pitch=pitches.w)
        shape = NHWC(problem.sections, 1, depth, outputs)
        strides = NHWC(n=outputs * depth, h=depth, w=1, c=depth)
        pitches = NHWC(n=section_pitch, h=0, w=lanes, c=plane_pitch)
        return cls(View(shape, strides), pitches, input_pitch=taps * lanes, tap_pitch=lanes)

    @property
    def elements(self) -> int:
        """The size of the packed weights."""
        return self.view.shape.n * self.pitches.n


def pack_filters(resources: Resources, problem: ConvProblem, weight: Array) -> SetUp[Array]:
    """Copy contiguous weights of PyTorch's shape to their `FilterLayout`."""
    if problem.transposed and not problem.is_dense:
        # Small groups' outputs must be on one axis, so each group's two channel axes swap first.
        by_group = weight.reshape(problem.groups, problem.inputs, problem.outputs, -1)
        weight = np.ascontiguousarray(by_group.swapaxes(1, 2))
    layout = FilterLayout.of(problem)
    packed = allocate(resources, [layout.elements], weight.dtype)
    launch = plan_packing(layout.view, layout.pitches, problem.microkernel.vectors)
    yield launch.on(array=weight, blocks=packed)
    return packed
