"""Packing a convolution's weights: the B of the GEMM, with a lane for each output.

Weights that many jobs read are packed beforehand. Where only a few jobs read each weight, as for a
batch of one, each job packs its own into its scratch, and they never travel beyond its cache.
"""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ADDRESS, JobRecord, Ptr, Variant, ceil_div, inlined
from dalilite._jit.machine import pointer

from ..kernels.blocks import Blocks, pack_box, plan_packing
from ..kernels.launch import Fields, allocate
from ..kernels.maps import VIEW_FIELD, View
from ..kernels.tiles import NHWC, NHWC_FIELD, Box, nhwc, offset_at
from .problem import ConvProblem

FILTER_FIELDS = [
    ("weights", ADDRESS),
    ("weight_view", VIEW_FIELD),
    ("weight_pitches", NHWC_FIELD),
    ("weight_buffer_elements", "i8"),  # 0 if `weights` are packed, and else they are `unpacked`.
]
"""The fields that `open_filters` reads."""


class FilterLayout(NamedTuple):
    """Where packed weights are. Each plane has, tap after tap, a vector for each input channel.

    Packing weights is a transposition, as packing an NCHW batch is. So they are described as such
    a batch: n counts sections, h inputs, w taps, and c a section's outputs.

    Attributes:
        view: The `unpacked` weights, as that batch.
        pitches: Those of the packed weights.
    """

    view: View
    pitches: NHWC

    @classmethod
    @functools.lru_cache(1024)
    def of(cls, problem: ConvProblem) -> "FilterLayout":
        """The layout for a problem."""
        inputs = problem.inputs
        outputs = problem.section_channels
        taps = problem.window.taps
        lanes = problem.lanes
        section_size = inputs * taps * outputs
        if problem.transposed and problem.is_dense:  # The weights' first axis is then the inputs.
            strides = NHWC(n=section_size, h=outputs * taps, w=1, c=taps)
        else:
            strides = NHWC(n=section_size, h=taps, w=1, c=inputs * taps)
        # Odd numbers of vectors, for the reason that `pitches_for` gives.
        tap_pitch = (inputs | 1) * lanes
        plane_pitch = (taps | 1) * tap_pitch
        section_pitch = ceil_div(outputs, lanes) * plane_pitch
        pitches = NHWC(n=section_pitch, h=lanes, w=tap_pitch, c=plane_pitch)
        return cls(View(NHWC(problem.sections, inputs, taps, outputs), strides), pitches)

    @property
    def input_pitch(self) -> int:
        """From the vector for one input channel to that for the next."""
        return self.pitches.h

    @property
    def tap_pitch(self) -> int:
        """From the vector for one tap to that for the next."""
        return self.pitches.w

    @property
    def elements(self) -> int:
        """The size of the packed weights."""
        return self.view.shape.n * self.pitches.n

    def fields(self, planes_packed_by_job: int) -> Fields:
        """The `FILTER_FIELDS` for jobs that pack this many planes at once, or none."""
        return {
            "weight_view": self.view,
            "weight_pitches": self.pitches,
            "weight_buffer_elements": planes_packed_by_job * self.pitches.c,
        }


def unpacked(problem: ConvProblem, weight: Array) -> Array:
    """Contiguous weights of PyTorch's shape, as `FilterLayout.view` describes them."""
    if problem.transposed and not (problem.is_dense or problem.is_depthwise):
        # Small groups' outputs must be on one axis, so each group's two channel axes swap.
        by_group = weight.reshape(problem.groups, problem.inputs, problem.outputs, -1)
        return np.ascontiguousarray(by_group.swapaxes(1, 2))
    return weight


def pack_filters(resources: Resources, problem: ConvProblem, weight: Array) -> SetUp[Array]:
    """Copy contiguous weights of PyTorch's shape to their `FilterLayout`."""
    layout = FilterLayout.of(problem)
    packed = allocate(resources, [layout.elements], weight.dtype)
    launch = plan_packing(layout.view, layout.pitches, problem.microkernel.vectors)
    yield launch.on(array=unpacked(problem, weight), blocks=packed)
    return packed


@inlined
def open_filters(
    job: JobRecord, buffer: Ptr, section: int, first: int, count: int, variant: Variant
) -> Ptr:
    """The packed weights for `count` of a section's outputs, from number `first` on."""
    weights = pointer(job.weights, variant.dtype)
    pitches = nhwc(job.weight_pitches)
    if not job.weight_buffer_elements:
        return weights + offset_at(pitches, section, 0, 0, first // variant.lanes)
    shape = job.weight_view.shape
    box = Box(NHWC(section, 0, 0, first), NHWC(1, shape.h, shape.w, count))
    pack_box(weights, job.weight_view, box, Blocks(buffer, pitches), variant.vectors)
    return buffer
