"""Masks and boxes that follow an image through a translation, as under torchvision's v2."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite import fn, math, types
from dalilite._engine.graph.nodes import DataNode

from ._errors import Untranslatable
from ._numbers import Pair, real, truncated, where
from ._windows import PADDING_POLICIES, Window


class Masks(NamedTuple):
    """Some masks of one type, as uint8 of layout FHWC: a pixel's channels are its bytes."""

    node: DataNode
    dtype: np.dtype[Any]

    def flipped(self, flips: DataNode, size: DataNode) -> Masks:
        """Mirrored along the height and the width, as `flips` says."""
        return self._replace(node=fn.flip(self.node, vertical=flips[0], horizontal=flips[1]))

    def windowed(self, window: Window, mode: str | None, fill: Any) -> Masks:
        """A window, with a padding mode if it may reach outside."""
        fill_bytes = self._bytes_of(fill)
        options: dict[str, Any] = {"out_of_bounds_policy": PADDING_POLICIES[mode]} if mode else {}
        if mode == "constant":
            options["fill_values"] = fill_bytes
        node = fn.slice(self.node, start=window.corner, shape=window.size, axes=[1, 2], **options)
        return self._replace(node=node)

    def resized(self, old: DataNode, new: Pair, is_exact: bool) -> Masks:
        """By PyTorch's nearest neighbours, of one kind or the other."""
        kind: Any = "nearest-exact" if is_exact else "nearest"
        return self._replace(node=fn.resize(self.node, size=new, torch_filter=kind))

    def warped(self, coefficients: DataNode, fill: Any, *, fused_grid: bool) -> Masks:
        """By PyTorch's nearest neighbours. See `fn.pillow.transform`."""
        node = fn.pillow.transform(
            self.node,
            coefficients=coefficients,
            fill=self._bytes_of(fill),
            as_torchvision=True,
            fused_grid=fused_grid,
        )
        return self._replace(node=node)

    def _bytes_of(self, fill: Any) -> list[int]:
        if np.ndim(fill):
            raise Untranslatable("its fill for masks is not one number")
        return list(np.array([fill or 0]).astype(self.dtype).tobytes())


def _for_corners(pair: Any) -> DataNode:
    """A height's and a width's number, as float32 for x, y, x and y."""
    across_first = fn.cast(real(pair)[::-1], dtype=types.FLOAT)
    return fn.cat(across_first, across_first)


class Boxes(NamedTuple):
    """Upright boxes, as float32 of shape (count, 4): left, top, right and bottom.

    Attributes:
        is_whole: Whether the original holds integers, and so truncates after each step.
        clamps: Whether they are cut to the image after it is cropped or padded.
    """

    node: DataNode
    is_whole: bool
    clamps: bool

    def flipped(self, flips: DataNode, size: DataNode) -> Boxes:
        """As `Masks.flipped`."""
        opposite = _for_corners(size) - fn.cat(self.node[:, 2:], self.node[:, :2], axis=1)
        return self._replace(node=where(_for_corners(flips), opposite, self.node))

    def windowed(self, window: Window, mode: str | None, fill: Any) -> Boxes:
        """As `Masks.windowed`."""
        if mode not in (None, "constant"):
            raise Untranslatable("boxes can only be padded with a constant")
        moved = self._replace(node=self.node - _for_corners(window.corner))
        return moved.clamped(window.size) if self.clamps else moved

    def clamped(self, size: Pair) -> Boxes:
        """Cut to an image's size."""
        return self._replace(node=math.min(math.max(self.node, 0), _for_corners(size)))

    def resized(self, old: DataNode, new: Pair, is_exact: bool) -> Boxes:
        """As `Masks.resized`."""
        return self.at(self.node * _for_corners(real(new) / real(old)))

    def warped(self, matrix: list[list[DataNode]], size: DataNode) -> Boxes:
        """Around their corners, once a 3x3 matrix has moved those within an image of `size`."""
        left, top, right, bottom = (self.node[:, side : side + 1] for side in range(4))
        x, y = fn.cat(left, right, right, left, axis=1), fn.cat(top, top, bottom, bottom, axis=1)
        *moved, depth = (per_x * x + per_y * y + constant for per_x, per_y, constant in matrix)
        moved = [coordinate / depth for coordinate in moved]
        extremes = [
            extreme(one, axes=[1])
            for extreme in (fn.reductions.min, fn.reductions.max)
            for one in moved
        ]
        boxes = self._replace(node=fn.stack(*extremes, axis=1))
        return self.at((boxes.clamped(size) if self.clamps else boxes).node)

    def at(self, corners: DataNode) -> Boxes:
        """With other corners, truncated if need be."""
        if self.is_whole:
            corners = truncated(corners)
        return self._replace(node=corners)


Target = Masks | Boxes


class Targets(NamedTuple):
    """All that follows one image.

    Attributes:
        kept: After boxes were sanitized, which of them stay. The others are dropped at the end.
        last_steps: Steps whose work on the targets and the labels is done on the finished tensors.
        can_move: False once such a step has changed a target's type.
    """

    parts: tuple[Target, ...] = ()
    kept: DataNode | None = None
    last_steps: tuple[Any, ...] = ()
    can_move: bool = True

    def changed(self, change: Callable[[Any], Target]) -> Targets:
        """With a change to each part."""
        if self.parts and not self.can_move:
            raise Untranslatable("an earlier step has changed the targets' types")
        return self._replace(parts=tuple(map(change, self.parts)))

    def only_boxes(self) -> Boxes:
        """The boxes of a step that needs some."""
        boxes = [part for part in self.parts if isinstance(part, Boxes)]
        if len(boxes) != 1 or not self.can_move:
            raise Untranslatable("it needs one set of boxes")
        return boxes[0]

    def nodes(self) -> list[DataNode]:
        """The node of each part, and then `kept` if it is set."""
        return [part.node for part in self.parts] + ([] if self.kept is None else [self.kept])

    def with_nodes(self, nodes: list[DataNode]) -> Targets:
        """The same targets on other nodes, given in the order of `nodes()`."""
        parts = (part._replace(node=node) for part, node in zip(self.parts, nodes, strict=False))
        return self._replace(parts=tuple(parts), kept=None if self.kept is None else nodes[-1])
