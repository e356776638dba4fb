"""`RandomRotation`, `RandomAffine` and `RandomPerspective`."""

from typing import Any

from torchvision import transforms as v1
from torchvision.transforms import v2

from dalilite import math

from .. import _warps as warps
from .._errors import Untranslatable
from .._numbers import below, real, rounded, uniform
from .._picture import TENSORS, Holder, Picture, maybe
from .._steps import takes_structures, translates
from .._warps import Point, Warp
from .colours import drawn
from .conversions import held_as_by
from .geometry import fills_of, filter_of, is_nearest_exact


def warped_by(step: Any, picture: Picture, warp: Warp) -> Picture:
    """With a step's `interpolation` and `fill`."""
    kind = filter_of(step.interpolation)
    if picture.holder in TENSORS and is_nearest_exact(step.interpolation):
        raise Untranslatable("it has the filter 'nearest-exact'")
    return warps.warped(held_as_by(step, picture), warp, kind, *fills_of(step, picture))


@translates(v1.RandomRotation, v2.RandomRotation)
def _random_rotation(step: Any, picture: Picture) -> Picture:
    warp = warps.rotation(picture, drawn(step.degrees), step.center)
    if step.expand:
        low, high = step.degrees
        # Only v1 on a tensor has no short cut for right angles.
        has_short_cut = picture.holder is Holder.PIL or takes_structures(step)
        is_right_angle = low == high and low % 90 == 0 and step.center is None
        warp = warps.expanded(picture, warp, is_transposition=has_short_cut and is_right_angle)
    return warped_by(step, picture, warp)


@translates(v1.RandomAffine, v2.RandomAffine)
def _random_affine(step: Any, picture: Picture) -> Picture:
    shares = step.translate or (0, 0)
    x, y = (
        real(rounded(uniform(-share, share) * side))
        for share, side in zip(shares, warps.sides_of(picture), strict=True)
    )
    shear_bounds = [*(step.shear or ()), 0, 0, 0, 0]
    shears = drawn(shear_bounds[:2]), drawn(shear_bounds[2:4])
    scale = drawn(step.scale or (1, 1))
    warp = warps.affine(picture, drawn(step.degrees), (x, y), scale, shears, step.center)
    return warped_by(step, picture, warp)


@translates(v1.RandomPerspective, v2.RandomPerspective)
def _random_perspective(step: Any, picture: Picture) -> Picture:
    def distorted(picture: Picture) -> Picture:
        sides = warps.sides_of(picture)

        def moved_inward(*is_far: bool) -> Point:
            """A corner, which lies at the far end of the x axis or not, and likewise of y."""
            coordinates = []
            for side, far in zip(sides, is_far, strict=True):
                inset = below(math.floor(math.floor(side / 2) * real(step.distortion_scale)) + 1)
                coordinates.append(side - 1 - inset if far else real(inset))
            return coordinates[0], coordinates[1]

        clockwise = [(False, False), (True, False), (True, True), (False, True)]
        corners = [moved_inward(*corner) for corner in clockwise]
        return warped_by(step, picture, warps.perspective(picture, corners))

    return maybe(step.p, distorted, picture)
