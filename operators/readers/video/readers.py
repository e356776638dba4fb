"""`fn.readers.video`, `video_resize` and `fn.experimental.readers.video`."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, RGB, UINT8, DALIDataType, DALIImageType, YCbCr
from dalilite._engine.declaring.declare import DECLARATIONS, operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.pool.work import PythonWork, SetUp, in_sequence
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.context import OpContext

from ...decoders.ffmpeg.library import pyav
from ...decoders.video.clip import as_batch, decode
from ...decoders.video.selection import FILL, Padding, PadMode
from ...expressions.elementwise import Planned, apply, converted
from ...image import resample_plan
from ...image.resample_plan import Filtering
from ...image.resize import resize
from ...image.sizing import Sizing
from ..io.file_list import HINTS
from .dataset import Clips, Cutting
from .files import Bounds, VideoFiles

_reader = functools.partial(operator, locating=["labels", "storage_options"])
_GPU_HINTS = (*HINTS, "additional_decode_surfaces", "skip_vfr_check")


class _Clipping(NamedTuple):
    """The options that all video readers have.

    Args:
        sequence_length: The frames of a clip.
        stride: From one frame of a clip to the next.
        step: From one clip's first frame to the next one's; if negative, `sequence_length` times
            `stride`.
        image_type: RGB, or YCbCr for the stream's own values.
        enable_frame_num: Whether to return int32 frame numbers: ``"scalar"`` or True for the first
            frame's, of shape ``(1,)``, or ``"sequence"`` for each frame's. Constant padding has -1.
        enable_timestamps: Whether to return each frame's float64 seconds from the video's first
            frame. Constant padding has -1.
    """

    sequence_length: int
    stride: int = 1
    step: int = -1
    image_type: DALIImageType = RGB
    enable_frame_num: Literal["none", "scalar", "sequence"] | bool = "none"
    enable_timestamps: bool = False


class _Classic(NamedTuple):
    """The options of the readers that DALI has only for the GPU.

    Args:
        pad_sequences: Whether clips that reach past the end are read too, padded with zeros.
        dtype: UINT8 or FLOAT.
        normalized: Whether FLOAT goes up to 1, and not to 255.
        channels: Always 3.
        file_list_frame_num: Whether a list's bounds are frames' numbers, and not seconds.
        file_list_include_preceding_frame: Whether bounds in seconds are rounded outward to frames,
            and not inward.
    """

    pad_sequences: bool = False
    dtype: DALIDataType = UINT8
    normalized: bool = False
    channels: int = 3
    file_list_frame_num: bool = False
    file_list_include_preceding_frame: bool = False

    def read(self, files: VideoFiles, clipping: _Clipping, sampling: Sampling) -> list[DataNode]:
        """The outputs, with the clips still as uint8."""
        if self.dtype not in (UINT8, FLOAT):
            raise TypeError(f"expected dtype to be UINT8 or FLOAT, got {self.dtype.name}")
        if self.channels != 3 or (self.normalized and self.dtype is UINT8):
            raise ValueError("expected channels=3, and normalized only with dtype=types.FLOAT")
        is_inward = self.file_list_frame_num or not self.file_list_include_preceding_frame
        cutting = Cutting(
            clipping.sequence_length,
            clipping.stride,
            clipping.step,
            reach=(clipping.sequence_length - 1) * clipping.stride + 1,
            padding=Padding("constant" if self.pad_sequences else "none"),
            most_padded=None,
            remedy="pad_sequences=True",
        )
        bounds = Bounds(
            self.file_list_frame_num, start_goes_up=is_inward, end_goes_up=not is_inward
        )
        return _read(files, bounds, cutting, clipping, sampling)

    def finished(self, clips: DataNode, others: list[DataNode]) -> DataNode | list[DataNode]:
        """The outputs, with the clips in the type that was asked for."""
        if self.dtype is FLOAT:
            clips = node(_as_floats, clips, is_normalized=self.normalized)
        return [clips, *others] if others else clips


@by_row
def _as_floats(row: RowBuilder, clips: Slot, *, is_normalized: bool) -> Planned:
    floats = converted(row, clips, np.dtype(np.float32))
    return apply(row, "truediv", floats, np.float32(255)) if is_normalized else floats


@_reader(family="fn.readers", hints=_GPU_HINTS)
def video(
    *, files: VideoFiles, clipping: _Clipping, classic: _Classic, sampling: Sampling
) -> DataNode | list[DataNode]:
    """Cut videos into clips, and decode those as `fn.decoders.video` does.

    A video that cannot be read, or is too short for a clip that is not padded, is one bad sample.

    Returns:
        The clips, in layout FHWC; then their int32 labels of shape ``(1,)``, unless there are only
        `filenames`; then the frame numbers and the timestamps, if those are enabled.
    """
    clips, *others = classic.read(files, clipping, sampling)
    return classic.finished(clips, others)


@_reader(family="fn.readers", hints=[*_GPU_HINTS, *resample_plan.HINTS])
def video_resize(
    *,
    dtype: DALIDataType = UINT8,
    files: VideoFiles,
    clipping: _Clipping,
    classic: _Classic,
    sizing: Sizing,
    filtering: Filtering,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """`video` and then `fn.resize`."""
    classic = classic._replace(dtype=dtype)
    clips, *others = classic.read(files, clipping, sampling)
    filtering = filtering._replace(dtype=dtype)
    resized = DECLARATIONS[resize].function(clips, sizing=sizing, filtering=filtering)
    return classic.finished(resized, others)


def _experimental(
    *,
    uniform_sample: bool = False,
    pad_mode: PadMode = "none",
    fill_value: Sequence[int] = (0,),
    file_list_format: Literal["timestamps", "frames"] = "timestamps",
    file_list_rounding: Literal[
        "start_down_end_up", "start_up_end_down", "all_up", "all_down"
    ] = "start_down_end_up",
    file_list_include_end: bool = False,
    files: VideoFiles,
    clipping: _Clipping,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """As `fn.readers.video`, but a whole stride must follow a clip's last frame, as in DALI.

    Args:
        uniform_sample: Whether each video gives one clip, spread evenly from its first frame to its
            last. `stride`, `step` and `pad_mode` then play no part, and no video is opened before
            its turn.
        pad_mode: As for `fn.decoders.video`. Unless it is ``"none"``, one more clip starts after
            the last whole one.
        fill_value: As for `fn.decoders.video`.
        file_list_format: Whether a list's bounds are seconds or frames' numbers.
        file_list_rounding: Which frame a bound between two frames means.
        file_list_include_end: Whether the frame at a list's end is read too.
    """
    cutting = Cutting(
        clipping.sequence_length,
        clipping.stride,
        clipping.step,
        reach=clipping.sequence_length * clipping.stride,
        padding=Padding(pad_mode, fill_value),
        most_padded=1,
        remedy="pad_mode",
        is_spread=uniform_sample,
    )
    bounds = Bounds(
        are_frames=file_list_format == "frames",
        start_goes_up=file_list_rounding in ("start_up_end_down", "all_up"),
        end_goes_up=file_list_rounding in ("start_down_end_up", "all_up"),
        includes_end=file_list_include_end,
    )
    clips, *others = _read(files, bounds, cutting, clipping, sampling)
    return [clips, *others] if others else clips


_experimental.__name__ = "video"
experimental_video = _reader(_experimental, family="fn.experimental.readers", hints=HINTS)


def _read(
    files: VideoFiles, bounds: Bounds, cutting: Cutting, clipping: _Clipping, sampling: Sampling
) -> list[DataNode]:
    pyav()
    if clipping.image_type not in (RGB, YCbCr):
        raise ValueError(f"expected image_type to be RGB or YCbCr, got {clipping.image_type.name}")
    files = files.checked()
    listed = functools.partial(Clips, files, bounds, cutting.checked(), sampling)
    reading = Node(_set_up, num_outputs=5, reader=(listed, sampling), label_output=1)
    records, labels, first_numbers, numbers, times = reading.outputs()
    colours: dict[str, Any] = {
        "fill": tuple(cutting.padding.fill_value),
        "as_rgb": clipping.image_type is RGB,
    }
    optional = [
        (labels, files.has_labels),
        (first_numbers, clipping.enable_frame_num in ("scalar", True)),
        (numbers, clipping.enable_frame_num == "sequence"),
        (times, clipping.enable_timestamps),
    ]
    return [node(decode, records, **colours), *(one for one, is_given in optional if is_given)]


def _set_up(context: OpContext) -> SetUp[list[Batch]]:
    dataset: Clips = context.state
    dataset.expect_threads(context.resources.threads)
    indices = context.indices.tolist()
    yield (work := PythonWork(lambda row: dataset.clip(indices[row]), in_sequence(len(indices))))
    context.reject(work.errors)
    clips = [work.results[row] for row in range(len(indices))]
    numbers = np.empty((len(clips), dataset.clip_length), np.int32)
    times = np.empty(numbers.shape)
    for row, clip in enumerate(clips):
        numbers[row] = clip.frames
        times[row] = np.where(clip.frames == FILL, -1, clip.index.times[clip.frames])
    assert dataset.labels is not None
    columns = dataset.labels[context.indices, None], numbers[:, :1].copy(), numbers, times
    return [as_batch(clips), *map(Batch.of, columns)]
