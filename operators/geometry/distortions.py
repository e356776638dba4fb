"""The warps that are no matrix: `fn.water`, `sphere`, `grid_mask`, `jitter` and `remap`."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import INTERP_LINEAR, INTERP_NN, DALIInterpType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Whole
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import channels_of, require_equal, shape_of
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import flag, number
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import LANES, align_up
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..expressions.elementwise import cast_slot
from ..tensor.frame_loops import Frames, with_default_layout
from . import mappings
from .matrices import as_type
from .warp_kernel import MAX_SIDE, PLAIN, TORCH
from .warp_plan import IMAGES, Parameters, Sampling, Size, record, size_of, warped

_USUAL_WAVE_LENGTH = 1 << 13
"""Images whose sides are up to this share one table of `water`'s shifts."""

_MOST_SHIFTS = 1 << 16
"""`jitter` draws 24 bits for each shift, so among more the chances would differ noticeably."""


@operator
def water(
    images: DataNode,
    /,
    *,
    ampl_x: float = 10.0,
    ampl_y: float = 10.0,
    freq_x: float = 2 * np.pi / 128,
    freq_y: float = 2 * np.pi / 128,
    phase_x: float = 0.0,
    phase_y: float = 0.0,
    mask: Whole = 1,
    fill_value: float = 0.0,
    interp_type: DALIInterpType = INTERP_NN,
) -> DataNode:
    """Shift x by ``ampl_x * sin(freq_x * y + phase_x)``, and y likewise by a cosine of x.

    Args:
        mask: 0 leaves an image as it is.
        fill_value: What lies outside the image.
        interp_type: INTERP_NN or INTERP_LINEAR.
    """
    waves = [_Wave(np.sin, ampl_x, freq_x, phase_x), _Wave(np.cos, ampl_y, freq_y, phase_y)]
    return record(_water, images, interp_type, waves=waves, mask=mask, fill=fill_value)


class _Wave(NamedTuple):
    function: Callable[[Array], Array]
    amplitude: float
    frequency: float
    phase: float

    def sampled(self, count: int) -> Array:
        """Its float32 values at 0, 1, 2 and so on."""
        angles = self.frequency * np.arange(count, dtype=np.float32) + self.phase
        return self.amplitude * self.function(angles)


@row_step
def _measure_waves(size: Ints, length: Out[Ints]) -> int:
    side = min(max(size[0], size[1]), MAX_SIDE)  # The kernel refuses a longer one.
    length[0] = max(align_up(side, LANES), _USUAL_WAVE_LENGTH)
    return 0


def _wave_table(row: RowBuilder, waves: list[_Wave], size: Cells) -> Slot:
    """Both waves, each for at least the longer side, and for whole vectors."""

    def tabulate(table: Array) -> None:
        table[:] = [wave.sampled(table.shape[1]) for wave in waves]

    usual = np.empty((2, _USUAL_WAVE_LENGTH), np.float32)
    tabulate(usual)
    shape = row.shape((2, None))
    row.step(_measure_waves, size, shape[1:])
    is_usual = row.equals(shape[1], _USUAL_WAVE_LENGTH)
    is_long = row.equals(is_usual, 0)
    with row.guarded(is_long):
        long = row.sample(np.float32, (2, None), shape=shape)
        row.python(tabulate, writes=[long])
    return row.merged([(is_usual, row.fixed(usual)), (is_long, long)], "")


@by_row
def _water(
    row: RowBuilder, images: Slot, *, waves: list[_Wave], mask: Option, **sampling: Any
) -> Slot:
    images = with_default_layout(images)
    size = size_of(row, images, IMAGES)
    table = _wave_table(row, waves, size.cells)

    def parameters(mask: Option) -> Parameters:
        values = table.shape[1], flag(row, "mask", mask)
        return Parameters(row.joined([as_type(row, one, np.float32) for one in values]), (table,))

    return warped(row, images, size, Sampling(**sampling), mappings.waves, parameters, mask=mask)


@operator
def sphere(
    images: DataNode,
    /,
    *,
    mask: Whole = 1,
    fill_value: float = 0.0,
    interp_type: DALIInterpType = INTERP_NN,
) -> DataNode:
    """Magnify the centre: radius r shows what lay at ``r**2 / half_side``. Options as `water`."""
    return record(_sphere, images, interp_type, mask=mask, fill=fill_value)


@row_step
def _shape_sphere(size: Ints, is_applied: bool, parameters: Out[Reals]) -> int:
    """For `mappings.radial`. An infinite radius and a base of 1 leave the image as it is."""
    parameters[0] = size[1] / 2
    parameters[1] = size[0] / 2
    parameters[2] = max(size[0] // 2, size[1] // 2, 1) if is_applied else np.inf
    parameters[3] = 0 if is_applied else 1
    return 0


@by_row
def _sphere(row: RowBuilder, images: Slot, *, mask: Option, **sampling: Any) -> Slot:
    images = with_default_layout(images)
    size = size_of(row, images, IMAGES)

    def parameters(mask: Option) -> Parameters:
        return Parameters(folded(row, _shape_sphere, size.cells, flag(row, "mask", mask), count=4))

    return warped(row, images, size, Sampling(**sampling), mappings.radial, parameters, mask=mask)


@operator
def grid_mask(
    images: DataNode,
    /,
    *,
    tile: Whole = 100,
    ratio: Number = 0.5,
    angle: Number = 0.0,
    shift_x: Number = 0.0,
    shift_y: Number = 0.0,
) -> DataNode:
    """Set a grid of squares to zero (Chen et al., 2020).

    Args:
        tile: The grid's period, in pixels.
        ratio: A square's side, as a share of that.
        angle: How far the grid is turned about the origin, in radians.
        shift_x: How far it is then moved; and likewise `shift_y`.
    """
    options: dict[str, Option] = {
        "ratio": ratio,
        "angle": angle,
        "shift_x": shift_x,
        "shift_y": shift_y,
    }
    return node(_grid, images, seed=None, tile=tile, **options)


@row_step
def _lay_grid(
    tile: np.float32,
    ratio: np.float32,
    angle: np.float32,
    shift_x: np.float32,
    shift_y: np.float32,
    parameters: Out[Reals],
) -> int:
    """For `mappings.grid`."""
    if tile <= 0:
        return 1
    cosine = np.float32(np.cos(np.float64(angle))) / tile
    sine = np.float32(np.sin(np.float64(angle))) / tile
    parameters[0], parameters[1], parameters[2] = cosine, -sine, -shift_x / tile
    parameters[3], parameters[4], parameters[5] = sine, cosine, -shift_y / tile
    parameters[6] = ratio
    return 0


@by_row
def _grid(row: RowBuilder, images: Slot, **options: Option) -> Slot:
    def parameters(**own: Option) -> Parameters:
        tile, *others = (number(row, name, option, bounded=True) for name, option in own.items())
        values = folded(
            row,
            _lay_grid,
            tile,
            *others,
            count=7,
            fails=lambda at: f"expected a positive tile, got {at(tile)}",
        )
        return Parameters(values)

    sampling = Sampling(is_linear=False, fill=0)
    size = size_of(row, images, IMAGES)
    return warped(row, images, size, sampling, mappings.grid, parameters, **options)


@operator(hints=["fill_value", "interp_type"])
def jitter(images: DataNode, /, *, nDegree: int = 2, mask: Whole = 1, seed: int = -1) -> DataNode:
    """Replace each pixel by a random neighbour, or by the nearest pixel if that lies outside.

    Args:
        nDegree: Among how many whole shifts to choose along each axis, from ``-(nDegree // 2)`` on.
        mask: 0 leaves an image as it is.
    """
    if not 0 < nDegree <= _MOST_SHIFTS:
        raise ValueError(f"expected nDegree from 1 to {_MOST_SHIFTS}, got {nDegree}")
    return node(_jitter, images, seed=seed, count=nDegree, mask=mask)


@row_step
def _limit_jitter(size: Ints, count: int, is_applied: bool, parameters: Out[Reals]) -> int:
    """For `mappings.jittered`."""
    parameters[0] = size[0]
    parameters[1] = size[1]
    parameters[2] = count if is_applied else 1
    return 0


@by_row
def _jitter(row: RowBuilder, images: Slot, *, count: int, mask: Option) -> Slot:
    images = with_default_layout(images)
    size = size_of(row, images, IMAGES)
    key = row.from_cells(row.key(), [1])

    def parameters(mask: Option) -> Parameters:
        values = folded(row, _limit_jitter, size.cells, count, flag(row, "mask", mask), count=3)
        return Parameters(values, (key,))

    sampling = Sampling(is_linear=False, fill=None)
    return warped(row, images, size, sampling, mappings.jittered, parameters, mask=mask)


@operator(family="fn.experimental")
def remap(
    images: DataNode,
    mapx: DataNode,
    mapy: DataNode,
    /,
    *,
    interp: DALIInterpType = INTERP_LINEAR,
    pixel_origin: Literal["corner", "center"] = "corner",
) -> DataNode:
    """``output[y, x] = images[mapy[y, x], mapx[y, x]]``. Outside an image lie zeros.

    Args:
        images: Images or sequences.
        mapx: Of shape (height, width), perhaps with one channel, or with frames. The output has
            that size.
        mapy: Likewise.
        interp: INTERP_NN or INTERP_LINEAR.
        pixel_origin: Whether (0, 0) is the first pixel's corner, or as in OpenCV its centre.
    """
    style = TORCH if pixel_origin == "center" else PLAIN
    return record(_remap, images, interp, mapx=mapx, mapy=mapy, fill=0, style=style)


def _size_of_map(row: RowBuilder, positions: Slot) -> SampleSpec:
    """The height and the width of each frame of a map."""
    frame = Frames(row, [positions]).item(positions)
    is_plane = frame.ndim == 2 or (frame.ndim == 3 and channels_of(positions) == 1)
    if not is_plane or frame.layout not in ("", "HW", "HWC"):
        raise ValueError(
            "expected maps of shape (height, width), with at most one channel; got "
            f"{frame.ndim} axes with layout {frame.layout!r}"
        )
    return SampleSpec(frame.dtype, frame.extents[:2], "", frame.shape[:2])


@by_row
def _remap(row: RowBuilder, images: Slot, *, mapx: Slot, mapy: Slot, **sampling: Any) -> Slot:
    images = with_default_layout(images)
    size_of(row, images, IMAGES)
    of_x, of_y = _size_of_map(row, mapx), _size_of_map(row, mapy)

    def complaint(at: Failure) -> str:
        return f"expected maps of one size, got {at(of_x.shape)} and {at(of_y.shape)}"

    def parameters(**maps: Slot) -> Parameters:
        return Parameters(as_type(row, of_x.shape, np.float32), tuple(maps.values()))

    require_equal(row, shape_of(of_x), shape_of(of_y), complaint)
    maps = {"x": cast_slot(row, mapx, np.float32), "y": cast_slot(row, mapy, np.float32)}
    size = Size(of_x.shape, of_x.extents)
    return warped(row, images, size, Sampling(**sampling), mappings.looked_up, parameters, **maps)
