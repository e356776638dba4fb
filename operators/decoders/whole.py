"""The one place that decides whether a file is whole.

Libraries cannot be asked: most decode what is left of a cut-off file without a word, and allocate
whatever a header says. So each format's parser only reports facts, and these rules judge them:

1. Before anything is allocated, a header's `Claim` must fit our limits and the file's length.
2. The checksums that a format has for what is decoded must match.
3. A claim that a file's length cannot rule out, but that is not credible, reserves no memory until
   the file has been decoded.
4. As much must be decoded as was claimed.

Every verdict is a ValueError, which ``on_error="skip"`` takes for the file's own fault.
"""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import inlined

from ..audio.resample import MAX_RATIO, MAX_VALUES

MAX_PIXELS = 178_956_970
"""Larger images are refused from their headers. It is where Pillow refuses them too."""

MAX_SAMPLE_RATE = 1 << 24

ENDLESS = 1 << 62
"""The `least_bytes` of a file that lacks a part whose size is not known."""

_USUAL_RATES = 1_000, 1_000_000
_MOST_UPSAMPLING_FROM_UNUSUAL_RATE = 256


class Claim(NamedTuple):
    """What a header says of its file. Each field is a number, or an array with one for each file.

    Attributes:
        least_bytes: No whole file with this header is shorter.
        pixels: An image's height times its width.
        values: The numbers that it decodes to, over all channels.
        sample_rate: A recording's.
    """

    least_bytes: Any = 0
    pixels: Any = 0
    values: Any = 0
    sample_rate: Any = 0


def require(claim: Claim, size: int) -> None:
    """Raise unless a file of `size` bytes can be what it claims."""
    if _is_ruled_out(claim, size):
        raise refusal(claim, size)


def refusals(claims: Claim, sizes: Array) -> dict[int, ValueError]:
    """What `require` would raise for the files of a batch, by row."""
    errors = {}
    for row in np.flatnonzero(_is_ruled_out(claims, sizes)).tolist():
        claim = Claim._make(int(np.broadcast_to(field, sizes.shape)[row]) for field in claims)
        errors[row] = refusal(claim, int(sizes[row]))
    return errors


def _is_ruled_out(claim: Claim, size: Any) -> Any:
    return _exceeds(size, *claim)


def _exceeds(size: Any, least_bytes: Any, pixels: Any, values: Any, sample_rate: Any) -> Any:
    return (
        (least_bytes > size)
        | (pixels > MAX_PIXELS)
        | (values > MAX_VALUES)
        | (sample_rate > MAX_SAMPLE_RATE)
    )


rules_out = inlined(_exceeds)
"""For compiled code: whether `require` would raise, for a size and the fields of a `Claim`."""


def refusal(claim: Claim, size: int) -> ValueError:
    """The verdict on a file that `rules_out`."""
    if claim.pixels > MAX_PIXELS:
        return ValueError(f"expected at most {MAX_PIXELS:,} pixels, got {claim.pixels:,}")
    if claim.values > MAX_VALUES:
        return ValueError(f"expected at most 2**30 values, got {claim.values:,}")
    if claim.sample_rate > MAX_SAMPLE_RATE:
        return ValueError(f"expected a sample rate of at most 2**24 Hz, got {claim.sample_rate:,}")
    needed = "more" if claim.least_bytes >= ENDLESS else f"at least {claim.least_bytes:,}"
    return cut_off(f"it has {size:,} bytes, and what it describes takes {needed}")


def cut_off(evidence: str) -> ValueError:
    """The verdict on a file that lacks a part."""
    return ValueError(f"the file is cut off (truncated) or damaged: {evidence}")


def require_checksum(computed: int, stored: int, part: str) -> None:
    """Raise unless a part of a file has the checksum that is stored with it."""
    if computed != stored:
        raise ValueError(f"the file is damaged: {part} has a wrong checksum")


def require_all(found: int, claimed: int, unit: str) -> None:
    """Raise if a file turned out to hold less than it claimed."""
    if found < claimed:
        raise cut_off(f"it holds {found:,} of its {claimed:,} {unit}")


def credible_pixels(size: Any) -> Any:
    """The most pixels to reserve memory for on the word of a file of `size` bytes."""
    return np.maximum(256 * size, 1 << 24)


def credible_audio_values(size: Any) -> Any:
    """The most audio values to reserve memory for on the word of a file of `size` bytes."""
    return np.maximum(32 * size, 1 << 20)


def resampling_refusals(values: Array, own_rates: Array, new_rates: Array) -> dict[int, ValueError]:
    """The clips that cannot be resampled through their own fault, by row.

    Where the new rate is not a usual one, the option is at fault, and resampling says so.
    """
    lowest, highest = _USUAL_RATES
    ratios = new_rates / own_rates
    too_low = (own_rates < lowest) & (ratios > _MOST_UPSAMPLING_FROM_UNUSUAL_RATE)
    too_high = ratios * MAX_RATIO < 1
    too_long = values * ratios > MAX_VALUES
    asks_usual_rate = (lowest <= new_rates) & (new_rates <= highest)
    errors = {}
    for row in np.flatnonzero(asks_usual_rate & (too_low | too_high | too_long)).tolist():
        is_absurd = too_low[row] or too_high[row]
        cause = "that sample rate is absurd" if is_absurd else "it would exceed 2**30 values"
        errors[row] = ValueError(
            f"cannot resample a file of {own_rates[row]:g} Hz to {new_rates[row]:g} Hz: {cause}"
        )
    return errors
