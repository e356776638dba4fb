"""`fn.pillow.transform`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, constant, node
from dalilite._engine.graph.option_types import Numbers
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, require_type

from ..geometry.warp_kernel import FADING, PILLOW, TORCH
from ..geometry.warp_plan import IMAGES, Parameters, Sampling, asked_size, size_of, warped
from ..tensor.frame_loops import count_per_frame
from . import mappings

_AFFINE, _PERSPECTIVE = 6, 8
"""How many coefficients each kind of map has."""


@operator(family="fn.pillow")
def transform(
    images: DataNode,
    /,
    *,
    coefficients: Numbers,
    size: Numbers | None = None,
    resample: Literal["nearest", "bilinear", "bicubic"] = "nearest",
    fill: Sequence[float] = (),
    as_torchvision: bool = False,
    fused_grid: bool = False,
) -> DataNode:
    """Warp as ``Image.transform`` does with ``AFFINE`` or ``PERSPECTIVE``.

    The nearest neighbours are Pillow's very pixels. Interpolated bytes are within one level.

    Args:
        images: Images or sequences. To interpolate as Pillow does, they must be uint8.
        coefficients: The first six or eight entries of the 3x3 matrix that takes an output's
            (x, y) to the input's. Both count from the corner. Give a node as float64.
        size: The output's (height, width); by default the input's.
        fill: What lies outside the input: one value, or one for each channel; by default 0.
        as_torchvision: Whether to compute as torchvision does on tensors. It has no bicubic warp.
            With a `fill`, its edges fade into that twice over.
        fused_grid: With that, whether to find positions by fused multiply-adds, as PyTorch does on
            some CPUs. It decides which of two equally near pixels is taken.
    """
    if as_torchvision and resample == "bicubic":
        raise ValueError("expected nearest or bilinear with as_torchvision, got bicubic")
    if fused_grid and not as_torchvision:
        raise ValueError("expected as_torchvision with fused_grid")
    fades = len(fill) > 0 and resample == "bilinear"
    return node(
        _set_up,
        images,
        coefficients=coefficients,
        size=size,
        resample=resample,
        fill=constant(np.array(fill), "C") if len(fill) > 1 else (*fill, 0)[0],
        style=(FADING if fades else TORCH) if as_torchvision else PILLOW,
        is_fused=fused_grid,
    )


@by_row
def _set_up(
    row: RowBuilder,
    images: Slot,
    *,
    coefficients: Option,
    size: Option,
    resample: str,
    fill: Option,
    style: int,
    is_fused: bool,
) -> Slot:
    is_nearest = resample == "nearest"
    if style == PILLOW and not is_nearest:
        require_type(images, "uint8")
    count = count_per_frame("coefficients", coefficients)
    if count not in (_AFFINE, _PERSPECTIVE):
        raise ValueError(f"expected {_AFFINE} or {_PERSPECTIVE} coefficients, got {count}")
    own_size = size_of(row, images, IMAGES)
    canvas = asked_size(row, size, 2) or own_size

    def parameters(coefficients: Option) -> Parameters:
        given = numbers(row, "coefficients", coefficients, count, np.float64)
        last_row = row.constant([0, 0, 1][count - _AFFINE :], np.float64)
        matrix = row.joined([given, last_row])
        if style == PILLOW:
            return mappings.pillow_terms(row, matrix, canvas.cells, is_nearest and count == _AFFINE)
        return mappings.torch_grid(
            row, matrix, own_size.cells, canvas.cells, count == _AFFINE, is_fused
        )

    if style == PILLOW:
        mapping = mappings.pillow_affine if count == _AFFINE else mappings.pillow_projective
    else:
        mapping = mappings.torch_affine if count == _AFFINE else mappings.torch_projective
    sampling = Sampling(not is_nearest, fill, is_cubic=resample == "bicubic", style=style)
    return warped(row, images, canvas, sampling, mapping, parameters, coefficients=coefficients)
