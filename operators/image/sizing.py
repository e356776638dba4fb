"""From the options of a resize to the output's size, and the region of the source that it shows."""

import typing
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.graph.option_types import Number, Numbers
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.options import number, numbers
from dalilite._engine.rows.values import Cells
from dalilite._engine.stages.arguments import Option, exclusive, first_given
from dalilite._jit import Scalar, inlined
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Doubles, Out, row_step

from .resample_plan import MAX_REGION, Region

Mode = Literal["default", "stretch", "not_larger", "not_smaller"]
_MODES = typing.get_args(Mode)
_DEFAULT, _STRETCH, _, _NOT_SMALLER = range(4)
_BEFORE_TRUNCATING = {"round": 0.5, "truncate": 0.0, "ceil": 1 - 2.0**-26}
"""What is added to a size before its fraction is dropped.

Sizes are float32, so from 1 on any fraction is at least 2**-23, and "ceil" rounds it up.
"""


class Sizing(NamedTuple):
    """The options that choose the output's size, and the region that it shows.

    Args:
        size: The output's (height, width) or (depth, height, width). 0 leaves an extent to
            `mode`, and a negative one flips its axis.
        resize_x: The width, given apart.
        resize_y: The height, given apart.
        resize_z: The depth, given apart.
        resize_shorter: The shorter side, keeping the aspect ratio.
        resize_longer: The longer side, keeping the aspect ratio.
        mode: ``"default"`` scales missing extents by the average of the others, and ``"stretch"``
            leaves them. ``"not_larger"`` and ``"not_smaller"`` keep the aspect ratio, and fit
            inside or around the size.
        max_size: A limit for all extents, or for each.
        roi_start: Where the region to show starts, in the order of `size`.
        roi_end: Where it ends; before the start, it flips the axis.
        roi_relative: Whether the region is in fractions of the image.
        subpixel_scale: Whether rounding the size adjusts the region, and not the scale.
    """

    size: Numbers | None = None
    resize_x: Number | None = None
    resize_y: Number | None = None
    resize_z: Number | None = None
    resize_shorter: Number | None = None
    resize_longer: Number | None = None
    mode: Mode | None = None
    max_size: Sequence[float] | None = None
    roi_start: Numbers | None = None
    roi_end: Numbers | None = None
    roi_relative: bool = False
    subpixel_scale: bool = True

    def checked(self) -> "Sizing":
        """Raise if the options contradict each other. A side becomes a `size` and a `mode`."""
        sides = {"resize_shorter": self.resize_shorter, "resize_longer": self.resize_longer}
        apart = first_given(self.resize_x, self.resize_y, self.resize_z)
        exclusive(size=self.size, **sides, **{"resize_x, resize_y, resize_z": apart})
        exclusive(mode=self.mode, **sides)
        side = first_given(*sides.values())
        if first_given(self.size, apart, side) is None:
            raise ValueError("expected size, resize_x, resize_y, resize_shorter or resize_longer")
        if (self.roi_start is None) != (self.roi_end is None):
            raise ValueError("expected roi_start and roi_end together")
        if side is None:
            return self
        mode: Mode = "not_smaller" if self.resize_longer is None else "not_larger"
        return self._replace(size=side, mode=mode, resize_shorter=None, resize_longer=None)

    def region(
        self,
        row: RowBuilder,
        extents: Cells,
        rounding: str = "round",
        alignment: Option = 0.5,
        *,
        is_scaled: bool = False,
    ) -> Region:
        """What to resample, for a source of some spatial extents.

        Args:
            rounding: How a size becomes whole.
            alignment: The point of each axis, from 0 to 1, that stays in place when it does.
            is_scaled: Whether `size` holds factors.
        """
        ndim = len(extents)
        region = Region(row.cells(ndim, np.float32), row.cells(ndim, np.float32), row.cells(ndim))
        roi = [
            row.constant([], np.float32)
            if one is None
            else numbers(row, name, one, ndim, bounded=True)
            for name, one in {"roi_start": self.roi_start, "roi_end": self.roi_end}.items()
        ]
        row.step(
            _fit,
            extents,
            self._asked(row, ndim),
            is_scaled,
            *roi,
            self.roi_relative,
            _MODES.index(self.mode or "default"),
            numbers(row, "max_size", self.max_size or 0, ndim, np.float64, bounded=True),
            _BEFORE_TRUNCATING[rounding],
            self.subpixel_scale,
            numbers(row, "alignment", alignment, ndim, bounded=True),
            *region,
        )
        return region

    def _asked(self, row: RowBuilder, ndim: int) -> Cells:
        if self.size is not None:
            return numbers(row, "size", self.size, ndim, bounded=True)
        if ndim == 2 and self.resize_z is not None:
            raise ValueError("resize_z needs volumes, with a D in their layout")
        apart = {"resize_z": self.resize_z, "resize_y": self.resize_y, "resize_x": self.resize_x}
        sizes = [
            number(row, name, first_given(one, 0), bounded=True) for name, one in apart.items()
        ]
        return row.joined(sizes[-ndim:])


@inlined
def _place_roi(start: Scalar, end: Scalar, extent: int, is_relative: bool) -> tuple[Scalar, Scalar]:
    """A region of interest in pixels, as float32."""
    if is_relative:
        start *= np.float32(extent)
        end *= np.float32(extent)
    if extent > 0 and abs(end - start) < np.float32(1e-3):
        # A region of no extent becomes a thousandth of a pixel, as in DALI.
        nudge = np.float32(5e-4 if start <= end else -5e-4)
        return start - nudge, end + nudge
    return start, end


@inlined
def _wish(asked: Scalar, extent: int, is_scaled: bool) -> Scalar:
    """The size that is asked for on one axis, as float32. An empty axis stays empty."""
    return asked * np.float32(extent if is_scaled else min(extent, 1))


@row_step
def _fit(
    extents: Ints,
    asked: Reals,
    is_scaled: bool,
    roi_start: Reals,
    roi_end: Reals,
    roi_relative: bool,
    mode: int,
    limits: Doubles,
    rounding_bias: float,
    keeps_scale: bool,
    alignment: Reals,
    start: Out[Reals],
    end: Out[Reals],
    sizes: Out[Ints],
) -> int:
    """Find the `Region`. An asked size of 0 is left to the mode, and a limit of 0 is none."""
    # The first loop places the region, and gathers the scales that the asked sizes imply. The
    # second gives each axis its size by the mode, and then adjusts the region to the rounded size.
    asked_count = 0
    scale_product = 1.0
    largest_scale = 0.0
    smallest_scale = np.inf
    scale_limit = np.inf
    least_size = 1  # Only an empty source gives an empty output.
    for axis in range(len(extents)):
        end[axis] = extents[axis]
        if len(roi_start):
            start[axis], end[axis] = _place_roi(
                roi_start[axis], roi_end[axis], extents[axis], roi_relative
            )
        span = abs(end[axis] - start[axis])
        wish = _wish(asked[axis], extents[axis], is_scaled)
        if wish:
            scale = np.float64(abs(wish) / span)
            asked_count += 1
            scale_product *= scale
            largest_scale = max(largest_scale, scale)
            smallest_scale = min(smallest_scale, scale)
        if limits[axis] > 0:
            scale_limit = min(scale_limit, limits[axis] / (span or 1))
        least_size = min(least_size, extents[axis])

    # The scale of the axes with no asked size; and that of all axes, where the aspect ratio stays.
    free_scale = scale_product ** (1 / max(asked_count, 1)) if mode == _DEFAULT else 1.0
    common_scale = largest_scale if mode == _NOT_SMALLER else smallest_scale
    common_scale = min(common_scale if asked_count else 1.0, scale_limit)

    for axis in range(len(extents)):
        span = abs(end[axis] - start[axis])
        wish = _wish(asked[axis], extents[axis], is_scaled)
        if mode <= _STRETCH:
            wanted = abs(wish) if wish else span * free_scale
            if limits[axis] > 0:
                wanted = min(wanted, limits[axis])
        else:
            # The axis that sets the scale gets just its asked size, with no rounding error.
            sets_the_scale = wish and abs(wish) / span == common_scale
            wanted = abs(wish) if sets_the_scale else span * common_scale
        exact_size = np.float64(np.float32(min(wanted, 2 * MAX_REGION)))
        sizes[axis] = max(int(exact_size + rounding_bias), least_size)

        near, far = np.float64(start[axis]), np.float64(end[axis])
        if wish < 0:
            near, far = far, near
        if keeps_scale:
            # Grow or shrink the region around one point, as much as rounding changed the size.
            growth = min(sizes[axis] / max(exact_size, 1e-30), 10)
            point = near + (far - near) * alignment[axis]
            near = point + (near - point) * growth
            far = point + (far - point) * growth
        start[axis], end[axis] = near, far
    return 0
