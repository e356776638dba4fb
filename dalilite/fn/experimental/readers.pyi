# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack
from dalilite._stubs.aliases import Bool, CommonOptions, Float, Floats, Int, Ints, Path
from dalilite.types import DALIImageType

def video(
    *,
    uniform_sample: Bool | None = False,
    pad_mode: Literal["none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"] | None = "none",
    fill_value: Ints | None = (0,),
    file_list_format: Literal["timestamps", "frames"] | None = "timestamps",
    file_list_rounding: Literal["start_down_end_up", "start_up_end_down", "all_up", "all_down"] | None = "start_down_end_up",
    file_list_include_end: Bool | None = False,
    filenames: Path | Sequence[Path] | None = None,
    file_root: Path | None = None,
    file_list: Path | None = None,
    labels: Ints | None = None,
    storage_options: Mapping[str, Any] | None = None,
    sequence_length: Int,
    stride: Int | None = 1,
    step: Int | None = -1,
    image_type: DALIImageType | None = DALIImageType.RGB,
    enable_frame_num: Literal["none", "scalar", "sequence"] | Bool | None = "none",
    enable_timestamps: Bool | None = False,
    random_shuffle: Bool | None = False,
    shuffle_after_epoch: Bool | None = False,
    shuffle_after_epoch_seed: Int | None = None,
    shuffle_window: Int | None = None,
    shard_id: Int | None = 0,
    num_shards: Int | None = 1,
    stick_to_shard: Bool | None = False,
    pad_last_batch: Bool | None = False,
    split: Floats | None = None,
    sample_weights: Any = None,
    class_balanced: Bool | None = False,
    bucket_by: Any = None,
    max_padded: Float | None = None,
    seed: Int | None = -1,
    dont_use_mmap: object = ...,
    initial_fill: object = ...,
    lazy_init: object = ...,
    prefetch_queue_depth: object = ...,
    read_ahead: object = ...,
    skip_cached_images: object = ...,
    tensor_init_bytes: object = ...,
    **kwargs: Unpack[CommonOptions],
) -> Any: ...
