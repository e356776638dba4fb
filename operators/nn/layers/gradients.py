"""The three gradients of a layer that has weights and a bias."""

from collections.abc import Sequence
from typing import NamedTuple

from dalilite._engine.batches.arrays import Array

Gradients = tuple[Array | None, Array | None, Array | None]
"""Those of the input, the weights and the bias. One that is not wanted is None."""


class Wanted(NamedTuple):
    """Which gradients to compute."""

    input: bool
    weight: bool
    bias: bool

    @classmethod
    def of(cls, output_mask: Sequence[bool]) -> "Wanted":
        """Check the user's flags."""
        if len(output_mask) != 3:
            raise ValueError(f"expected three flags, got output_mask={list(output_mask)}")
        return cls(*output_mask)
