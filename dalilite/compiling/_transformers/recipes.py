"""What each image processor does to one image."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from PIL.Image import Resampling

from dalilite import fn, math, types
from dalilite._engine.graph.nodes import DataNode

from .._errors import Untranslatable
from .._numbers import Pair, real, rounded, where, whole
from .._picture import Picture
from .._windows import Window, with_shorter_side

_LONGEST_ASPECT = 200
"""Qwen2-VL refuses an image whose one side is more than this many times the other."""
_LEAST_SQUASHED_SIDE = 384
"""From this size on, ConvNeXt squashes the whole image, and crops nothing."""


class Size(NamedTuple):
    """The fields of a `SizeDict` that choose a way of resizing."""

    height: int | None
    width: int | None
    shortest_edge: int | None
    longest_edge: int | None
    max_height: int | None


class Settings(NamedTuple):
    """A processor's options for one call, under their own names. Sizes are of the type `Size`."""

    backend: str
    do_resize: bool | None
    size: Any
    resample: Any
    do_center_crop: bool | None
    crop_size: Any
    do_rescale: bool | None
    rescale_factor: float
    do_normalize: bool | None
    image_mean: Any
    image_std: Any
    do_pad: bool | None
    crop_pct: float
    patch_size: int
    merge_size: int
    temporal_patch_size: int


Recipe = Callable[[Picture, Settings], dict[str, DataNode]]


def _resized(picture: Picture, size: Pair, settings: Settings) -> Picture:
    if not isinstance(settings.resample, int):
        raise Untranslatable("its filter is not given as one of Pillow's")
    kind = Resampling(settings.resample)
    if settings.backend == "pil":
        return picture.resized(size, pillow_filter=kind)
    if kind in (Resampling.BOX, Resampling.HAMMING):
        raise Untranslatable(f"PyTorch has no {kind.name} filter")
    name = "nearest-exact" if kind is Resampling.NEAREST else kind.name.lower()
    return picture.resized(size, torch_filter=name)


def _with_shorter_side(picture: Picture, side: int, settings: Settings) -> Picture:
    resized = _resized(picture, with_shorter_side(picture.size(), side, None), settings)
    return replace(resized, least_side=side)


def _central_part(picture: Picture, size: Sequence[int], settings: Settings) -> Picture:
    """Of an odd margin of padding, the backends give the extra pixel to different sides."""
    spare = picture.size() - whole(size)
    if picture.least_side >= max(size):
        return picture.cropped(Window(spare // 2, size))
    return picture.padded_to(Window(spare >> 1 if settings.backend == "pil" else spare // 2, size))


def _normalized(picture: Picture, settings: Settings) -> Picture:
    if settings.do_rescale:
        picture = picture.scaled(0, 1 / settings.rescale_factor, types.FLOAT)
    if settings.do_normalize:
        picture = picture.scaled(settings.image_mean, settings.image_std, types.FLOAT)
    return picture


def _cropped_planes(picture: Picture, settings: Settings) -> dict[str, DataNode]:
    if settings.do_center_crop:
        crop = settings.crop_size
        if not (crop.height and crop.width):
            raise Untranslatable("its crop has no height and width")
        picture = _central_part(picture, [crop.height, crop.width], settings)
    return {"pixel_values": _normalized(picture, settings).settled("CHW").node}


def standard(picture: Picture, settings: Settings) -> dict[str, DataNode]:
    """ViT, CLIP, SigLIP, and BiT, whose processor DINOv2 uses."""
    size = settings.size
    if settings.do_pad:
        raise Untranslatable("it pads")
    if not settings.do_resize:
        return _cropped_planes(picture, settings)
    if size.shortest_edge and not size.longest_edge:
        return _cropped_planes(_with_shorter_side(picture, size.shortest_edge, settings), settings)
    if size.shortest_edge or size.max_height or not (size.height and size.width):
        raise Untranslatable("its size has an upper bound")
    return _cropped_planes(_resized(picture, [size.height, size.width], settings), settings)


def convnext(picture: Picture, settings: Settings) -> dict[str, DataNode]:
    """ConvNeXt, whose processor ResNet uses too."""
    if settings.do_resize:
        if not (side := settings.size.shortest_edge):
            raise Untranslatable("its size has no shortest edge")
        if side >= _LEAST_SQUASHED_SIDE:
            picture = _resized(picture, [side, side], settings)
        else:
            picture = _with_shorter_side(picture, int(side / settings.crop_pct), settings)
            picture = _central_part(picture, [side, side], settings)
    return _cropped_planes(picture, settings)


def _in_whole_blocks(size: DataNode, block: int, least_area: int, most_area: int) -> DataNode:
    """The nearest size of whole blocks with an area between two bounds, counted in blocks."""
    sides = real(size)
    area = sides[0] * sides[1]
    nearest = rounded(sides / block)
    shrunk = math.max(math.floor(sides / math.sqrt(area / real(most_area)) / block), 1)
    grown = math.ceil(sides * math.sqrt(real(least_area) / area) / block)
    nearest_area = nearest[0] * nearest[1] * block**2
    not_shrunk = where(nearest_area < whole(least_area), whole(grown), nearest)
    return where(nearest_area > whole(most_area), whole(shrunk), not_shrunk)


def qwen2_vl(picture: Picture, settings: Settings) -> dict[str, DataNode]:
    """A row for each patch, with those of a block of `merge_size` squared next to each other."""
    patch, merge = settings.patch_size, settings.merge_size
    block = patch * merge
    if not (settings.do_resize and settings.size.shortest_edge and settings.size.longest_edge):
        raise Untranslatable("it does not resize to an area")
    if not (settings.do_rescale or settings.do_normalize):
        raise Untranslatable("it does not make floats")
    size = picture.size()
    blocks = _in_whole_blocks(size, block, settings.size.shortest_edge, settings.size.longest_edge)
    picture = _normalized(_resized(picture, blocks * block, settings), settings)
    # An image that is too narrow gets no rows here, and so is refused.
    rows = blocks[:1] * (math.max(size[0], size[1]) <= _LONGEST_ASPECT * math.min(size[0], size[1]))
    # The pixels move while they are bytes, so that the floats are written only once.
    shape = fn.cat(rows, whole([merge, patch]), blocks[1:], whole([merge, patch, picture.channels]))
    pixels = fn.reshape(picture.node, shape=shape)
    patches = fn.transpose(pixels, perm=[0, 3, 1, 4, 2, 5, 6])
    patches = fn.reshape(patches, shape=[-1, 1, patch * patch, picture.channels], layout="FHWC")
    frames = fn.cat(*[patches] * settings.temporal_patch_size, axis=2)
    planes = replace(picture, node=frames, layout="FHWC").settled("FCHW").node
    width = picture.channels * settings.temporal_patch_size * patch * patch
    return {
        "pixel_values": fn.reshape(planes, shape=[-1, width]),
        "image_grid_thw": fn.cat(whole([1]), blocks * merge),
    }
