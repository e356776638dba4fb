"""Where a tile's results go: the C of the GEMM.

An NHWC target is written in place, as blocks whose planes interleave. For an NCHW target, each
panel is computed into a buffer of blocks, and then unpacked.
"""

from typing import NamedTuple

from dalilite._jit import JobRecord, Ptr, Variant, inlined
from dalilite._jit.machine import pointer

from ..kernels.blocks import Blocks, pitches_for, unpack_box
from ..kernels.epilogue import EPILOGUE_FIELDS
from ..kernels.maps import VIEW_FIELD, View
from ..kernels.tiles import NHWC, NHWC_FIELD, Box, nhwc, offset_of
from .problem import ConvProblem

TARGET_FIELDS = [
    *EPILOGUE_FIELDS,
    ("target_view", VIEW_FIELD),
    ("target_pitches", NHWC_FIELD),
    ("buffer_elements", "i8"),
]
"""The target's address, the epilogue, and a `TargetPlan`. These must be a job's first fields."""


class TargetPlan(NamedTuple):
    """How the target is written for tiles of one size.

    Attributes:
        target_pitches: Those of the buffer, or of the target if it is written in place.
        buffer_elements: The scratch for the buffer; 0 if the target is written in place.
    """

    target_view: View
    target_pitches: NHWC
    buffer_elements: int

    @classmethod
    def of(cls, problem: ConvProblem, size: NHWC) -> "TargetPlan":
        """For boxes of up to `size`, which has whole vectors of channels."""
        view = problem.target
        if not view.is_planar:
            return cls(view, view.strides._replace(c=problem.lanes), 0)
        pitches = pitches_for(NHWC(*map(min, size, view.shape)), problem.lanes)
        return cls(view, pitches, size.c // problem.lanes * pitches.c)


@inlined
def open_target(job: JobRecord, buffer: Ptr, box: Box, variant: Variant) -> Blocks:
    """Where to put the results for a box of the target."""
    start = buffer
    if not job.buffer_elements:
        start = pointer(job.target, variant.dtype)
        start += offset_of(nhwc(job.target_view.strides), box.corner)
    return Blocks(start, nhwc(job.target_pitches))


@inlined
def close_target(job: JobRecord, results: Blocks, box: Box, variant: Variant) -> None:
    """Move the results to the target, unless `open_target` put them there."""
    if job.buffer_elements:
        target = pointer(job.target, variant.dtype)
        unpack_box(target, job.target_view, box, results, variant.vectors)
