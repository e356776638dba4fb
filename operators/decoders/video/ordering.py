"""Whether the order of a video's frames can be told without decoding them."""

from collections.abc import Iterable

import numpy as np

from dalilite._engine.batches.arrays import Array

from .codecs import Codec, Data
from .index import Packets

PEEKED_PACKETS = 32

_MOST_REORDERING = 64
"""A picture that is decoded this long before or after its turn points to a jump in the clock."""


def trusted_ranks(
    codec: Codec, packets: Packets, times: Array, first_packets: Iterable[Data] | None
) -> Array | None:
    """The ranks of packets that are one picture each, or None if only decoding can tell them.

    Args:
        times: When each picture is shown. A muxer that did not know wrote the times of decoding.
        first_packets: Up to `PEEKED_PACKETS`, to find that out; None if the times are certain.
    """
    in_turn = np.arange(len(times))
    order = in_turn if codec.has_reading_order else times.argsort(kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = in_turn
    # Of a stream that lacks its start, a decoder drops the pictures that refer to it.
    if not (len(ranks) and packets.is_key[0] and ranks[0] == 0):
        return None
    if codec.has_reading_order:
        return ranks
    displacement = np.abs(ranks - in_turn).max()
    if displacement > _MOST_REORDERING or not np.diff(times[order]).all():
        return None
    is_doubtful = displacement == 0 and first_packets is not None
    return None if is_doubtful and codec.may_reorder(first_packets or ()) else ranks
