"""`fn.decoders.video` and `video_random_clip`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Whole, Wholes
from dalilite._engine.pool.work import PythonWork, SetUp, in_sequence
from dalilite._engine.sampling.seeds import draw
from dalilite._engine.stages.arguments import Option, coordinates, exclusive, first_given, ragged
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.sample_cache import Unread

from ..ffmpeg.library import pyav
from ..ffmpeg.sources import sources_of
from ..files import Encoded
from .clip import Clip, as_batch, decode
from .indexing import Indexes
from .selection import Padding, PadMode, require_clip_length, too_short

_decoder = operator(family="fn.decoders", hints=["affine", "build_index"])

_Chooser = Callable[[int, int], Array]
"""Gives a row's frames, by the row and the number of frames in its video."""


@_decoder
def video(
    encoded: DataNode,
    /,
    *,
    frames: Wholes | None = None,
    start_frame: Whole | None = None,
    end_frame: Whole | None = None,
    sequence_length: Whole | None = None,
    stride: Whole | None = None,
    padding: Padding,
) -> DataNode:
    """Decode some frames of each video, or all of them, as upright uint8 RGB in layout FHWC.

    Frame N is the Nth of a plain decode from the start. Of a local file, only what the frames need
    is read. This takes the extra ``dalilite[video]``.

    Args:
        encoded: The bytes of each file.
        frames: The frames' numbers, in any order, and with repeats. It excludes the next four.
        start_frame: The first frame; by default, 0.
        end_frame: The frame to stop before; by default, the video's end.
        sequence_length: How many frames to take, in place of `end_frame`.
        stride: From one frame to the next; by default, 1.
    """
    run = {"start_frame": start_frame, "end_frame": end_frame, "stride": stride}
    for name, value in (run | {"sequence_length": sequence_length}).items():
        exclusive(frames=frames, **{name: value})
    exclusive(end_frame=end_frame, sequence_length=sequence_length)
    if frames is not None:
        return _decoded(_listed_clips, encoded, padding, frames=frames)
    return _decoded(_regular_clips, encoded, padding, None, length=sequence_length, **run)


@_decoder
def video_random_clip(
    encoded: DataNode,
    /,
    *,
    sequence_length: Whole,
    stride: Whole = 1,
    pad_mode: PadMode = "none",
    seed: int = -1,
    padding: Padding,
) -> DataNode:
    """Decode a clip from a random start, as `video` does. All starts that fit are equally likely.

    Args:
        encoded: The bytes of each file.
        sequence_length: How many frames to take.
        stride: From one frame to the next.
        pad_mode: As for `video`, where a video is shorter than the clip, which then starts at frame
            0. With ``"none"``, such a video is a bad file.
        seed: Operators with one seed draw alike. -1 derives it from the pipeline's.
    """
    padding = padding._replace(pad_mode=pad_mode)
    return _decoded(_random_clips, encoded, padding, seed, length=sequence_length, stride=stride)


def _decoded(
    set_up: Callable[..., Any],
    encoded: DataNode,
    padding: Padding,
    seed: int | None = None,
    **options: Option,
) -> DataNode:
    pyav()
    encoded.node.feeds_videos = True
    options |= {"padding": padding.checked(), "indexes": Indexes()}
    clips = node(set_up, encoded, absorbs=(Unread,), seed=seed, **options)
    return node(decode, clips, fill=tuple(padding.fill_value), as_rgb=True)


def _clips(
    context: OpContext, encoded: Encoded, indexes: Indexes, choose: _Chooser
) -> SetUp[Batch]:
    source_of = yield from sources_of(encoded)

    def clip(row: int) -> Clip:
        source = source_of(row)
        index = indexes.of(source)
        return Clip(source, index, choose(row, len(index)))

    yield (work := PythonWork(clip, in_sequence(len(context))))
    context.reject(work.errors)
    return as_batch([work.results[row] for row in range(len(context))])


def _at_least(context: OpContext, name: str, value: Option, least: int) -> Sequence[int]:
    """A whole number for each row."""
    values = coordinates(context, name, value, 1, np.int64)[:, 0]
    context.require(values >= least, lambda row: f"expected {name} >= {least}, got {values[row]}")
    return values.tolist()


def _listed_clips(
    context: OpContext, encoded: Encoded, *, frames: Option, padding: Padding, indexes: Indexes
) -> SetUp[Batch]:
    table, lengths = ragged(context, frames, np.float64)
    context.require(
        (table >= 0) & (table < 2**31) & (table == np.trunc(table)),
        lambda row: f"expected frames' numbers from 0 on, got {table[row, : lengths[row]]}",
    )

    def choose(row: int, count: int) -> Array:
        numbers = table[row, : lengths[row]].astype(np.int64)
        if padding.pad_mode == "none" and (numbers >= count).any():
            raise too_short(count, numbers.max() + 1, "pad_mode")
        return padding.applied(numbers, count)

    return _clips(context, encoded, indexes, choose)


def _regular_clips(
    context: OpContext,
    encoded: Encoded,
    *,
    start_frame: Option,
    end_frame: Option,
    length: Option,
    stride: Option,
    padding: Padding,
    indexes: Indexes,
) -> SetUp[Batch]:
    starts = _at_least(context, "start_frame", first_given(start_frame, 0), 0)
    strides = _at_least(context, "stride", first_given(stride, 1), 1)
    ends = None if end_frame is None else _at_least(context, "end_frame", end_frame, 1)
    lengths = None if length is None else _at_least(context, "sequence_length", length, 0)
    if ends is not None:
        context.require(
            np.greater(ends, starts),
            lambda row: f"expected end_frame > start_frame, got {ends[row]} and {starts[row]}",
        )

    def choose(row: int, count: int) -> Array:
        start = starts[row]
        if start >= count:
            raise ValueError(f"it has {count:,} frames, and start_frame is {start:,}")
        if lengths is not None:
            end = start + lengths[row] * strides[row]
        else:
            end = count if ends is None else ends[row]
        if padding.pad_mode == "none":
            end = min(end, count)
        numbers = range(start, end, strides[row])
        require_clip_length(len(numbers))
        return padding.applied(start + numbers.step * np.arange(len(numbers)), count)

    return _clips(context, encoded, indexes, choose)


def _random_clips(
    context: OpContext,
    encoded: Encoded,
    *,
    length: Option,
    stride: Option,
    padding: Padding,
    indexes: Indexes,
) -> SetUp[Batch]:
    lengths = _at_least(context, "sequence_length", length, 1)
    strides = _at_least(context, "stride", stride, 1)
    draws = draw(context.random_keys(), np.zeros(len(context), np.uint64)).tolist()

    def choose(row: int, count: int) -> Array:
        require_clip_length(lengths[row])
        span = (lengths[row] - 1) * strides[row] + 1
        if span > count and padding.pad_mode == "none":
            raise too_short(count, span, "pad_mode")
        start = draws[row] % max(count - span + 1, 1)
        return padding.applied(start + strides[row] * np.arange(lengths[row]), count)

    return _clips(context, encoded, indexes, choose)
