"""float32 samples that are still held as narrower integers, such as 16-bit audio in its files."""

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred

from ..expressions.expression import apply


class Scaled(Deferred):
    """`values` times `gain`, a power of two. Kernels that read `values` move half the memory."""

    def __init__(self, context: OpContext, values: Batch, gain: float) -> None:
        super().__init__(values.shapes, np.float32, values.layout)
        self.context, self.values, self.gain = context, values, gain

    def compute(self) -> SetUp[Batch]:
        product = yield from apply(self.context, "mul", self.values, np.float32(self.gain))
        return (yield from product.compute())

    def shared(self) -> SetUp["Scaled"]:
        yield from ()
        return self


def unscaled(audio: Batch | Scaled) -> tuple[Batch, float]:
    """The values in memory, and what to multiply them by."""
    return (audio.values, audio.gain) if isinstance(audio, Scaled) else (audio, 1.0)
