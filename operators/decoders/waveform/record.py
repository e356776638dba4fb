"""The record that describes one audio file to all kernels."""

import numpy as np

from dalilite._jit import ADDRESS, Record, inlined
from dalilite._jit.machine import record_at

from .. import whole

OTHER, PCM, FLAC = range(3)
"""Who decodes a file: libsndfile, or one of our two decoders."""

FIELDS = [
    # Where the file is. `source` has the first `held` of its `size` bytes, or else its path.
    ("source", ADDRESS),
    ("held", "i8"),
    ("size", "i8"),
    ("is_on_disk", "i8"),
    # How many FLAC frames the parser looks at: one of `flac_search.UNCHECKED` and so on.
    ("scrutiny", "i8"),
    # What the parsers find. The sound lies from byte `start` up to byte `end`.
    ("kind", "i8"),
    ("frames", "i8"),
    ("channels", "i8"),
    ("rate", "i8"),
    ("bits", "i8"),
    ("is_float", "i8"),
    ("start", "i8"),
    ("end", "i8"),
    ("least_bytes", "i8"),  # As in `whole.Claim`.
    ("is_doubtful", "i8"),  # Whether Python must look at it before a decoder of ours may.
    # For WAV: the codec's tag; and where the writer left the length out, that field's offset.
    ("tag", "i8"),
    ("size_field", "i8"),
    # For FLAC: the frames in the largest block; whether all but the last have as many; how the
    # first FLAC frame codes the rate; whether the frames differ from what the header says; and the
    # bytes of scratch that the decoder takes.
    ("max_block", "i8"),
    ("has_fixed_blocks", "i8"),
    ("rate_code", "i8"),
    ("is_irregular", "i8"),
    ("scratch", "i8"),
    # The clip that is wanted of the file, and how it is made. `inspection` has the last word.
    ("first", "i8"),
    ("shape", "i8", (2,)),
    ("own_rate", "f4"),
    ("new_rate", "f4"),
    ("is_resampled", "i8"),
    ("needs_floats", "i8"),
]
RECORDING = np.dtype(FIELDS, align=True)
recording_at = record_at(RECORDING)

_credible_values = inlined(whole.credible_audio_values)


@inlined
def conclude(recording: Record, kind: int) -> None:
    """What each parser ends with. The clip is taken to be the whole file, as it is."""
    recording.kind = kind
    recording.shape[0] = recording.frames
    recording.shape[1] = recording.channels
    recording.own_rate = recording.rate
    size = recording.size
    values = recording.frames * recording.channels
    is_ruled_out = whole.rules_out(size, 0, 0, values, recording.rate)
    is_suspect = is_ruled_out or values > _credible_values(size)
    recording.is_doubtful = kind == OTHER or recording.is_irregular != 0 or is_suspect


DECODING_FIELDS = [
    ("recording", ADDRESS),
    ("target", ADDRESS),
    ("target_first", "i8"),
    ("start", "i8"),
    ("stop", "i8"),
    ("downmix", "?"),
]
"""The fields of a job that decodes the frames `start` to `stop`.

Frame `target_first` goes to `target`. Only float32 can be mixed down.
"""

DECLINED = 1
"""The status of such a job if the file is not as its record says, so libsndfile must look at it."""
