"""What the operators on a single channel require."""

from dalilite._engine.batches.batch import BatchSpec
from dalilite._engine.stages.context import OpContext


def require_mono(context: OpContext, audio: BatchSpec) -> None:
    """Raise unless each sample has at most one axis longer than 1."""
    if audio.ndim > 1:
        context.require(
            (audio.shapes > 1).sum(axis=1) <= 1,
            lambda row: (
                f"expected mono audio, got shape {audio.shapes[row].tolist()}; decode it with "
                "downmix=True"
            ),
        )
