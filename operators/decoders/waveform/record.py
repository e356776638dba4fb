"""The record that describes one audio file to all kernels."""

import numpy as np

from dalilite._jit import ADDRESS
from dalilite._jit.machine import record_at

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
    ("scratch", "i8"),  # The bytes that its decoder takes.
    # For WAV: the codec's tag; and where the writer left the length out, that field's offset.
    ("tag", "i8"),
    ("size_field", "i8"),
    # For FLAC: the frames in the largest block; whether all but the last have as many; how the
    # first FLAC frame codes the rate; and whether the frames differ from what the header says.
    ("max_block", "i8"),
    ("has_fixed_blocks", "i8"),
    ("rate_code", "i8"),
    ("is_irregular", "i8"),
    # What `inspection` adds: the clip that is wanted of the file, and how it is made.
    ("first", "i8"),
    ("shape", "i8", (2,)),
    ("own_rate", "f4"),
    ("new_rate", "f4"),
    ("is_resampled", "i8"),
    ("needs_floats", "i8"),
]
RECORDING = np.dtype(FIELDS, align=True)
recording_at = record_at(RECORDING)

DECODING_FIELDS = [
    ("recording", ADDRESS),
    ("target", ADDRESS),
    ("target_first", "i8"),
    ("start", "i8"),
    ("stop", "i8"),
    ("downmix", "?"),
]
"""Those of a job that decodes the frames `start` to `stop`. Frame `target_first` goes to `target`.

Only float32 can be mixed down.
"""

DECLINED = 1
"""The status of such a job if the file is not as its record says, so libsndfile must look at it."""
