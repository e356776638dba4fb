"""A batch on its way from one `fn.nn` stage to the next.

Whatever layout its samples claim, it stays NHWC in memory until the chain ends. Convolutions and
poolings wait until their output is needed, so that later stages can be folded into an epilogue, and
consecutive layers can run depth first.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.packing import pack

from ..expressions.summand import Summand
from ..tensor.rearrange import transposed
from .kernels.channel_maps import add_arrays
from .kernels.epilogue import Epilogue
from .kernels.maps import Maps
from .layers.sequence import Layer, run_layers


class Pending(NamedTuple):
    """Maps, and the layers that they have yet to go through."""

    source: Maps
    layers: tuple[Layer, ...]


class Features(Summand):
    """Samples of one shape, which are computed or still pending.

    Attributes:
        shape: That of a sample, as users see it.
        planar: Whether the channels come first in `shape`. The content may have the other layout.
    """

    def __init__(
        self,
        context: OpContext,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        layout: str,
        planar: bool,
        content: Maps | Pending,
    ) -> None:
        super().__init__(np.full((len(context), len(shape)), shape, np.int64), dtype, layout)
        self.shape = shape
        self.planar = planar
        self._context = context
        self._content = content

    @classmethod
    def of(cls, context: OpContext, batch: Batch, planar: bool) -> SetUp[Self]:
        """The start of a chain."""
        batch.require_uniform()
        array = (yield from pack(batch, context.memory)).array()
        return cls(context, array.shape[1:], batch.dtype, batch.layout, planar, Maps(array, planar))

    @property
    def channels(self) -> int:
        """How many a sample has."""
        if not self.shape:
            raise ValueError("expected samples with an axis of channels, got scalars")
        return self.shape[0 if self.planar else -1]

    def holding(self, content: Maps | Pending, shape: tuple[int, ...] | None = None) -> Self:
        """Other values of the same type and layout, and by default of the same shape."""
        if shape is None:
            twin = copy.copy(self)
            twin._content = content
            return twin
        return type(self)(self._context, shape, self.dtype, self.layout, self.planar, content)

    def then(self, layer: Layer) -> Self:
        """The pending output of one more layer."""
        images = Maps.shape_of((len(self._context), *self.shape), self.planar)
        shape = Maps.array_shape(layer.operation.output_shape(images), self.planar)[1:]
        content = self._content
        source, layers = content if isinstance(content, Pending) else (content, ())
        return self.holding(Pending(source, (*layers, layer)), shape)

    def maps(self, planar: bool = False) -> SetUp[Maps]:
        """The values, in either layout. Pending layers give NCHW if `planar`, and else NHWC."""
        if isinstance(self._content, Pending):
            source, layers = self._content
            self._content = yield from run_layers(self._context.resources, source, layers, planar)
        return self._content

    def shared(self) -> SetUp[Self]:
        yield from self.maps()
        return self

    def compute(self) -> SetUp[Batch]:
        return Batch.of((yield from self._array(self.planar)), self.layout)

    def _array(self, planar: bool) -> SetUp[Array]:
        """The values, as NCHW if `planar` and else as NHWC."""
        has_addend = self._epilogue is not None and self._epilogue.addend is not None
        maps = yield from self.maps(planar and not has_addend)
        if maps.planar == planar:
            return maps.array
        order = (2, 0, 1) if planar else (1, 2, 0)
        return (yield from transposed(self._context, Batch.of(maps.array), order, "")).array()

    @property
    def _epilogue(self) -> Epilogue | None:
        """The last pending layer's, if there is such a layer and it takes one."""
        return self._content.layers[-1].epilogue if isinstance(self._content, Pending) else None

    @property
    def _affine_epilogue(self) -> Epilogue | None:
        """The last pending layer's, if it only scales and shifts so far."""
        epilogue = self._epilogue
        if epilogue is None or epilogue.clamps or epilogue.addend is not None:
            return None
        return epilogue

    def _with_epilogue(self, epilogue: Epilogue) -> Self:
        assert isinstance(self._content, Pending)
        source, (*earlier, last) = self._content
        return self.holding(Pending(source, (*earlier, last._replace(epilogue=epilogue))))

    def fold_affine(self, scale: Array | None, shift: Array) -> Self | None:
        """``x * scale + shift``, if that can be folded into a pending layer. Both have its type."""
        earlier = self._affine_epilogue
        if earlier is None:
            return None
        if earlier.shift is not None:
            shift = shift + (earlier.shift if scale is None else earlier.shift * scale)
        if earlier.scale is not None:
            scale = earlier.scale if scale is None else earlier.scale * scale
        return self._with_epilogue(Epilogue(scale, shift))

    def fold_rectifier(self, high: float) -> Self | None:
        """`x` limited to ``[0, high]``, if that can be folded into a pending layer."""
        earlier = self._epilogue
        if earlier is None:
            return None
        if earlier.clamps:
            high = min(high, earlier.high)
        return self._with_epilogue(earlier._replace(low=0, high=high))

    def plus(self, other: Self) -> SetUp[Self]:
        if other.planar != self.planar:  # Samples without a layout were taken in two ways.
            other = self.holding(Maps((yield from other._array(other.planar)), self.planar))
        for term, addend in (self, other), (other, self):
            if (epilogue := term._affine_epilogue) is not None:
                values = yield from addend._array(planar=False)
                return term._with_epilogue(epilogue._replace(addend=values))
        maps = yield from self.maps()
        values = yield from other._array(maps.planar)
        total = yield from add_arrays(self._context.resources, maps.array, values)
        return self.holding(Maps(total, maps.planar))
