"""`fn.decoders.audio`."""

from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.types import FLOAT, DALIDataType

from .waveform.decoding import Wanted, decode


@operator(family="fn.decoders")
def audio(
    encoded: DataNode,
    /,
    *,
    downmix: bool = False,
    sample_rate: float | DataNode = 0.0,
    quality: float = 50.0,
    dtype: DALIDataType = FLOAT,
) -> list[DataNode]:
    """Decode WAV, FLAC, Ogg, MP3 or any other format that libsndfile reads.

    Args:
        encoded: The bytes of each file.
        downmix: Whether to average the channels.
        sample_rate: The rate to resample to, in Hz; 0 keeps each file's own.
        quality: As for `fn.audio_resample`.
        dtype: FLOAT, with full scale at 1, or INT16 or INT32.

    Returns:
        The waveforms, of shape (time, channels), or (time,) with `downmix`; and their rates, as
        float32 scalars.
    """
    wanted = Wanted.checked(dtype, downmix, sample_rate, quality)
    return Node(decode, (encoded,), {"wanted": wanted}, num_outputs=2).outputs()
