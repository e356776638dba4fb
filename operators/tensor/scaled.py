"""float32 samples that are still held as narrower integers, such as 16-bit audio in its files."""

import numpy as np

from dalilite.batch import Batch, Deferred
from dalilite.stage import Stage
from dalilite.work import Steps

from ..expressions.expression import apply


class Scaled(Deferred):
    """`values` times `gain`, a power of two. Kernels that read `values` move half the memory."""

    def __init__(self, stage: Stage, values: Batch, gain: float) -> None:
        super().__init__(values.shapes, np.float32, values.layout)
        self.stage, self.values, self.gain = stage, values, gain

    def compute(self) -> Steps[Batch]:
        product = yield from apply(self.stage, "mul", self.values, np.float32(self.gain))
        return (yield from product.compute())

    def shared(self) -> Steps["Scaled"]:
        yield from ()
        return self


def unscaled(audio: Batch | Scaled) -> tuple[Batch, float]:
    """The values in memory, and what to multiply them by."""
    return (audio.values, audio.gain) if isinstance(audio, Scaled) else (audio, 1.0)
