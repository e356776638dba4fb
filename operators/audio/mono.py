"""What the operators on a single channel require."""

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.values import SampleSpec
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import row_step


@row_step
def _check_mono(shape: Ints) -> int:
    long_axes = 0
    for extent in shape:
        long_axes += extent > 1
    return int(long_axes > 1)


def require_mono(row: RowBuilder, audio: SampleSpec) -> None:
    """Fail the rows that have more than one axis longer than 1."""

    def complaint(at: Failure) -> str:
        return f"expected mono audio, got shape {at(audio.shape)}; decode it with downmix=True"

    if sum(extent is None or extent > 1 for extent in audio.extents) > 1:
        row.step(_check_mono, audio.shape, fails=complaint)
