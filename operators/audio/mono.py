"""What the operators on a single channel require."""

from dalilite.batch import Samples
from dalilite.stage import Stage


def require_mono(stage: Stage, audio: Samples) -> None:
    """Raise unless each sample has at most one axis longer than 1."""
    if audio.ndim > 1:
        stage.require(
            (audio.shapes > 1).sum(axis=1) <= 1,
            lambda row: (
                f"expected mono audio, got shape {audio.shapes[row].tolist()}; decode it with "
                "downmix=True"
            ),
        )
