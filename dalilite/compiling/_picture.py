"""An image while a transform is translated: its node, and what the original would hold by then."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from dalilite import fn
from dalilite._engine.batches.enums import FLOAT, FLOAT16, UINT8, DALIDataType
from dalilite._engine.declaring.branches import inside, merged, split
from dalilite._engine.graph.nodes import DataNode

from ._errors import Untranslatable
from ._numbers import Pair, coin, whole
from ._targets import Targets
from ._windows import PADDING_POLICIES, Window


class Holder(Enum):
    """The type in which the original holds an image."""

    PIL = "a PIL image"
    ARRAY = "a NumPy array"
    TENSOR = "a tensor"
    TV_IMAGE = "a torchvision Image"
    PATCHES = "timm's dict of patches"


TENSORS = Holder.TENSOR, Holder.TV_IMAGE


class Scaling(NamedTuple):
    """``(x - mean) / std``, with one value or one for each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def then(self, mean: Any, std: Any) -> Scaling:
        """The scaling that does this one, and then another."""
        joint_mean = np.add(self.mean, np.multiply(mean, self.std))
        return Scaling(tuple(joint_mean.tolist()), tuple(np.multiply(self.std, std).tolist()))


_NO_TARGETS = Targets()


@dataclass(frozen=True)
class Picture:
    """An image in a graph.

    Attributes:
        node: Its values, before `scaling`.
        layout: The node's layout, which need not be the holder's.
        stored: The node's type.
        scaling: What is still to be done to the node's values, if anything. It waits so that it
            can be one pass with the change of type and of layout.
        dtype: The type that the original holds.
        least_side: A lower bound on the height and the width of every sample.
        is_nested: Whether it is one of several inputs, as only torchvision's v2 takes them.
        targets: The masks and boxes among the inputs. The methods here move them too.
    """

    node: DataNode
    holder: Holder
    channels: int
    layout: str = "HWC"
    stored: DALIDataType = UINT8
    scaling: Scaling | None = None
    dtype: DALIDataType = UINT8
    least_side: int = 0
    is_nested: bool = False
    targets: Targets = _NO_TARGETS

    def require(self, *holders: Holder) -> None:
        """Raise unless the original would hold the image in one of these types."""
        if self.holder not in holders:
            raise Untranslatable(f"it gets {self.holder.value}")

    def size(self) -> DataNode:
        """The height and the width, as int64."""
        first = self.layout.index("H")
        return self.node.shape()[first : first + 2]

    def settled(self, layout: str) -> Picture:
        """The picture with its pending `scaling` and `dtype` applied to its node, in `layout`."""
        if self.scaling is None and layout == self.layout:
            return self
        mean, std = self.scaling or Scaling()
        node = fn.crop_mirror_normalize(
            self.node, mean=mean, std=std, dtype=self.dtype, output_layout=layout
        )
        return replace(self, node=node, layout=layout, stored=self.dtype, scaling=None)

    def finished(self) -> Picture:
        """Settled in its holder's layout. Patches have an axis for rows, and one for columns."""
        if self.holder is Holder.PATCHES:
            return self
        return self.settled("CHW" if self.holder in TENSORS else "HWC")

    def scaled(self, mean: Any, std: Any, dtype: DALIDataType) -> Picture:
        """With ``(x - mean) / std`` for each value, as a float type."""
        if dtype not in (FLOAT, FLOAT16):
            raise Untranslatable("it makes neither float32 nor float16")
        if not {np.size(mean), np.size(std)} <= {1, self.channels} or not np.all(std):
            raise Untranslatable("its mean or its deviation does not suit the image")
        scaling = (self.scaling or Scaling()).then(np.ravel(mean), np.ravel(std))
        return replace(self, scaling=scaling, dtype=dtype)

    def flipped(self, horizontal: int | DataNode = 0, vertical: int | DataNode = 0) -> Picture:
        """Mirrored along some axes."""
        node = fn.flip(self.node, horizontal=horizontal, vertical=vertical)
        flips = fn.stack(whole(vertical), whole(horizontal))
        targets = self.targets.changed(lambda part: part.flipped(flips, self.size()))
        return replace(self, node=node, targets=targets)

    def cropped(self, window: Window) -> Picture:
        """A window that must lie inside the image."""
        return self._sliced(window, None, 0)

    def padded_to(
        self, window: Window, mode: str = "constant", fill: Any = 0, mask_fill: Any = 0
    ) -> Picture:
        """A window that may reach outside the image."""
        if mode != "constant":
            return self._sliced(window, mode, 0)
        values = np.ravel(0 if fill is None else fill)
        if len(values) not in (1, self.channels):
            raise Untranslatable("its fill does not suit the image")
        if self.dtype is UINT8 and not ((values >= 0) & (values <= 255)).all():
            raise Untranslatable("its fill is not a byte")
        return self.settled(self.layout)._sliced(window, mode, mask_fill, fill_values=values)

    def padded(self, before: Any, after: Any, mode: str = "constant", *fills: Any) -> Picture:
        """With margins, each of which is a `Pair`."""
        window = Window(-whole(before), self.size() + whole(before) + whole(after))
        return self.padded_to(window, mode, *fills)

    def _sliced(self, window: Window, mode: str | None, mask_fill: Any, **options: Any) -> Picture:
        options["out_of_bounds_policy"] = PADDING_POLICIES[mode] if mode else "error"
        node = fn.slice(
            self.node, start=window.corner, shape=window.size, axis_names="HW", **options
        )
        targets = self.targets.changed(lambda part: part.windowed(window, mode, mask_fill))
        return replace(self, node=node, least_side=_least_side(window.size), targets=targets)

    def resized(self, size: Pair, *, masks_exactly: bool = False, **filtering: Any) -> Picture:
        """Resampled, with options of `fn.resize` for the filter.

        Args:
            masks_exactly: Whether masks get PyTorch's "nearest-exact", and not its "nearest".
        """
        if self.stored is not UINT8:
            raise Untranslatable("it resizes floats")
        image = self if self.layout == "HWC" else self._interleaved()
        node = fn.resize(image.node, size=size, **filtering)
        targets = self.targets.changed(lambda part: part.resized(self.size(), size, masks_exactly))
        return replace(image, node=node, least_side=_least_side(size), targets=targets)

    def _interleaved(self) -> Picture:
        node = fn.crop_mirror_normalize(self.node, dtype=self.stored, output_layout="HWC")
        return replace(self, node=node, layout="HWC")


def _least_side(size: Pair) -> int:
    return 0 if isinstance(size, DataNode) else min(size)


Change = Callable[[Picture], Picture]


def one_of(choice: DataNode, changes: Sequence[Change], picture: Picture) -> Picture:
    """For each sample, the change whose index is `choice`."""
    if len(changes) == 1:
        return changes[0](picture)
    branches = split(choice, range(len(changes)))
    results = []
    for branch, change in zip(branches, changes, strict=True):
        with inside(branch):
            results.append(change(picture))
    if len({(one.holder, one.channels, one.dtype) for one in results}) > 1:
        raise Untranslatable("its choices give different types of image")
    # A merge needs one layout, one type and one pending scaling. Else each branch settles its own.
    if len({(one.layout, one.stored, one.scaling) for one in results}) > 1:
        for index, branch in enumerate(branches):
            with inside(branch):
                results[index] = results[index].finished()
    if len({(one.targets.last_steps, len(one.targets.nodes())) for one in results}) > 1:
        raise Untranslatable("its choices give different types of target")
    nodes = merged(branches, [[one.node, *one.targets.nodes()] for one in results], "the image")
    least_side = min(one.least_side for one in results)
    targets = results[0].targets.with_nodes(nodes[1:])
    return replace(results[0], node=nodes[0], least_side=least_side, targets=targets)


def maybe(probability: float, change: Change, picture: Picture) -> Picture:
    """A change that happens to each sample with a probability."""
    if not 0 < probability < 1:
        return change(picture) if probability > 0 else picture
    return one_of(coin(probability), [lambda same: same, change], picture)
