"""A batch on its way from one `fn.nn` stage to the next.

Whatever layout its samples claim, it stays NHWC in memory until the chain ends. A convolution
waits until its output is needed, so that later stages can be folded into it.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.packing import pack

from ..expressions.expression import Summand
from ..tensor.rearrange import transposed
from .kernels.channelwise import GRADIENT, map_channels
from .kernels.maps import Maps
from .layers.convolution import Finish

Maker = Callable[[Finish, bool], SetUp[Maps]]
"""Computes maps with a finish, as NCHW if the flag is set and else as NHWC."""


class Features(Summand):
    """Uniform samples, held as `Maps` or still to be made.

    Args:
        shape: That of a sample, as users see it; `planar` says if its channels come first.
        finish: What the maker will do to its results; None if it cannot do anything.
    """

    def __init__(
        self,
        context: OpContext,
        shape: tuple[int, ...],
        like: tuple[np.dtype[Any], str, bool],
        content: Maps | Maker,
        finish: Finish | None = None,
    ) -> None:
        dtype, layout, self.planar = like
        super().__init__(np.full((len(context), len(shape)), shape, np.int64), dtype, layout)
        self.shape, self.like, self.finish = shape, like, finish
        self._context, self._content = context, content

    @classmethod
    def of(cls, context: OpContext, batch: Batch, planar: bool) -> SetUp[Self]:
        """The start of a chain."""
        batch.require_uniform()
        array = (yield from pack(batch, context.memory)).array()
        return cls(
            context, array.shape[1:], (batch.dtype, batch.layout, planar), Maps(array, planar)
        )

    @property
    def channels(self) -> int:
        """How many a sample has."""
        if not self.shape:
            raise ValueError("expected samples with an axis of channels, got scalars")
        return self.shape[0 if self.planar else -1]

    def holding(self, content: Maps | Maker, finish: Finish | None = None) -> Self:
        """Other values of the same shape."""
        return type(self)(self._context, self.shape, self.like, content, finish)

    def maps(self, planar: bool = False) -> SetUp[Maps]:
        """The values. If they are still to be made, that is done in the layout asked for."""
        if not isinstance(self._content, Maps):
            self._content = yield from self._content(self.finish or Finish(), planar)
            self.finish = None
        return self._content

    def shared(self) -> SetUp[Self]:
        yield from self.maps()
        return self

    def _ordered(self, planar: bool) -> SetUp[Array]:
        maps = yield from self.maps(planar and not (self.finish and self.finish.addend is not None))
        if maps.planar == planar:
            return maps.array
        order = (2, 0, 1) if planar else (1, 2, 0)
        return (yield from transposed(self._context, Batch.of(maps.array), order, "")).array()

    def compute(self) -> SetUp[Batch]:
        return Batch.of((yield from self._ordered(self.planar)), self.layout)

    def scaled(self, scale: Array | None, shift: Array) -> Self | None:
        """``x * scale + shift``, if that can be folded into the maker."""
        finish = self.finish
        if finish is None or finish.low < finish.high or finish.addend is not None:
            return None
        if finish.shift is not None:
            shift = shift + (finish.shift if scale is None else finish.shift * scale)
        if finish.scale is not None:
            scale = finish.scale if scale is None else finish.scale * scale
        scale = None if scale is None else scale.astype(self.dtype)
        return self.holding(self._content, Finish(scale, shift.astype(self.dtype)))

    def limited(self, high: float) -> Self | None:
        """`x` limited to ``[0, high]``, if that can be folded into the maker."""
        if (finish := self.finish) is None:
            return None
        high = min(high, finish.high or high)
        return self.holding(self._content, finish._replace(low=0, high=high))

    def plus(self, other: Self) -> SetUp[Self]:
        if other.planar != self.planar:  # Samples without a layout were taken in two ways.
            other = self.holding(Maps((yield from other._ordered(other.planar)), self.planar))
        for one, addend in (self, other), (other, self):
            if (finish := one.finish) and finish.addend is None and finish.low == finish.high:
                values = yield from addend._ordered(False)
                return one.holding(one._content, finish._replace(addend=values))
        maps = yield from self.maps()
        values = yield from other._ordered(maps.planar)
        column, factors = Maps(maps.array.reshape(-1, 1), False), [[0], [1], [0], [1]]
        total = yield from map_channels(self._context.resources, GRADIENT, column, factors, values)
        return self.holding(Maps(total.array.reshape(maps.array.shape), maps.planar))
