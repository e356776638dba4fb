"""A window in each sample of a batch."""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.stages.context import OpContext
from dalilite._jit.batch_helpers import IntTable, batch_helper


@batch_helper
def _all_inside(anchor: IntTable, shape: IntTable, extents: IntTable) -> bool:
    for row in range(len(extents)):
        for axis in range(extents.shape[1]):
            if anchor[row, axis] < 0 or anchor[row, axis] + shape[row, axis] > extents[row, axis]:
                return False
    return True


class Box(NamedTuple):
    """Where each window starts, and its shape, with a column for each axis."""

    anchor: Array
    shape: Array

    @classmethod
    def whole(cls, extents: Array) -> "Box":
        """Windows of the whole samples, in new arrays."""
        return cls(np.zeros(extents.shape, np.int64), extents.copy())

    def inside(self, extents: Array) -> bool:
        """Whether every window stays within its sample."""
        return _all_inside(*self, extents)

    def trimmed(self, extents: Array) -> "Box":
        """The part that lies within the sample."""
        start = np.minimum(np.maximum(self.anchor, 0), extents)
        end = np.maximum(np.minimum(self.anchor + self.shape, extents), start)
        return Box(start, end - start)

    def obeying(self, context: OpContext, extents: Array, policy: str) -> "Box":
        """The windows after an out-of-bounds policy has refused or trimmed them."""
        if policy == "error" and not self.inside(extents):
            context.require(
                (self.anchor >= 0) & (self.anchor + self.shape <= extents),
                lambda row: (
                    f"a window of shape {self.shape[row].tolist()} at {self.anchor[row].tolist()} "
                    f"is out of bounds for a sample of shape {extents[row].tolist()}"
                ),
            )
        return self.trimmed(extents) if policy == "trim_to_shape" else self
