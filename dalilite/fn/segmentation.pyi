# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Any, Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptions, CommonOptionsAndSeed, Float, Floats, Form, Input, Int, Ints, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import SegmentationRandomMaskPixelOptions, SegmentationRandomObjectBBoxOptions, SegmentationSelectMasksOptions

@overload
def random_mask_pixel(
    masks: DataNode | Numbers,
    /,
    *,
    foreground: Int | PerSample | None = 0,
    threshold: Float | PerSample | None = None,
    value: Int | PerSample | None = None,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def random_mask_pixel(masks: Form, /, **kwargs: Unpack[SegmentationRandomMaskPixelOptions]) -> Form: ...
@overload
def random_mask_pixel(masks: Sample, /, **kwargs: Unpack[SegmentationRandomMaskPixelOptions]) -> Array: ...

@overload
def random_object_bbox(
    masks: DataNode | Numbers,
    /,
    *,
    foreground_prob: Float | PerSample | None = 1.0,
    background: Int | PerSample | None = None,
    classes: Ints | PerSample | None = None,
    class_weights: Floats | PerSample | None = None,
    ignore_class: Bool | None = False,
    threshold: Ints | PerSample | None = None,
    k_largest: Int | None = None,
    format: Literal["anchor_shape", "start_end", "box"] | None = "anchor_shape",
    output_class: Bool | None = False,
    seed: Int | None = -1,
    cache_objects: object = ...,
    **kwargs: Unpack[CommonOptions],
) -> Any: ...
@overload
def random_object_bbox(masks: Form, /, **kwargs: Unpack[SegmentationRandomObjectBBoxOptions]) -> Any: ...
@overload
def random_object_bbox(masks: Sample, /, **kwargs: Unpack[SegmentationRandomObjectBBoxOptions]) -> Any: ...

@overload
def select_masks(mask_ids: DataNode, polygons: Input, vertices: Input, /, *, reindex_masks: Bool | None = False, **kwargs: Unpack[CommonOptionsAndSeed]) -> list[DataNode]: ...
@overload
def select_masks(mask_ids: Form, polygons: Input, vertices: Input, /, **kwargs: Unpack[SegmentationSelectMasksOptions]) -> list[Form]: ...
@overload
def select_masks(mask_ids: Sample | float, polygons: Sample | Numbers, vertices: Sample | Numbers, /, **kwargs: Unpack[SegmentationSelectMasksOptions]) -> list[Array]: ...
@overload
def select_masks(mask_ids: Input, polygons: Input, vertices: Input, /, **kwargs: Unpack[SegmentationSelectMasksOptions]) -> list[DataNode]: ...
