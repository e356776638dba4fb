"""The transforms of v2 that are made for boxes and masks."""

from dataclasses import replace
from typing import Any

from torchvision.transforms import v2

from dalilite import fn, math, types

from .._errors import Untranslatable
from .._numbers import below, real, uniform, where, whole
from .._picture import Picture, maybe
from .._steps import MINDS_TARGETS, translates
from .._targets import Boxes, Target
from .._windows import Window, with_shorter_side
from .conversions import held_as_by
from .geometry import fills_of, resized

MINDS_TARGETS.update(
    getattr(v2, name)
    for names in [
        "RandomApply RandomChoice RandomOrder Identity",
        "ToImage ToTensor PILToTensor ToPILImage ToPureTensor ToDtype Normalize",
        "Resize RandomResizedCrop CenterCrop RandomCrop Pad",
        "RandomHorizontalFlip RandomVerticalFlip RandomRotation RandomAffine RandomPerspective",
        "ScaleJitter RandomShortestSize RandomResize RandomZoomOut RandomIoUCrop",
        "ClampBoundingBoxes SanitizeBoundingBoxes ConvertBoundingBoxFormat",
        # These leave masks and boxes as they are.
        "ColorJitter RandomPhotometricDistort Grayscale RandomGrayscale RGB GaussianBlur",
        "RandomInvert RandomPosterize RandomSolarize RandomAdjustSharpness RandomAutocontrast",
        "RandomEqualize RandomChannelPermutation RandomErasing",
    ]
    for name in names.split()
)


def _rounded_down(sides: Any) -> Any:
    return whole(math.floor(sides))


@translates(v2.ScaleJitter)
def _scale_jitter(step: Any, picture: Picture) -> Picture:
    size = real(picture.size())
    ratios = real(step.target_size[::-1]) / size
    # The original works in float32 from here on, which decides whether a side reaches its target.
    ratio = math.min(ratios[0], ratios[1])
    jitter = uniform(*step.scale_range)
    scale = fn.cast(ratio, dtype=types.FLOAT) * fn.cast(jitter, dtype=types.FLOAT)
    return resized(step, held_as_by(step, picture), _rounded_down(picture.size() * scale))


@translates(v2.RandomShortestSize)
def _random_shortest_size(step: Any, picture: Picture) -> Picture:
    size = real(picture.size())
    scale = real(fn.random.choice(step.min_size)) / math.min(size[0], size[1])
    if step.max_size is not None:
        scale = math.min(scale, real(step.max_size) / math.max(size[0], size[1]))
    return resized(step, held_as_by(step, picture), _rounded_down(size * scale))


@translates(v2.RandomResize)
def _random_resize(step: Any, picture: Picture) -> Picture:
    if step.max_size <= step.min_size:
        raise Untranslatable("its range of sizes is empty")
    shorter = step.min_size + below(step.max_size - step.min_size)
    size = with_shorter_side(picture.size(), shorter, None)
    return resized(step, held_as_by(step, picture), size)


@translates(v2.RandomZoomOut)
def _random_zoom_out(step: Any, picture: Picture) -> Picture:
    def zoomed_out(picture: Picture) -> Picture:
        canvas = _rounded_down(picture.size() * uniform(*step.side_range))
        corner = -below(canvas - picture.size(), 2)
        return picture.padded_to(Window(corner, canvas), "constant", *fills_of(step, picture))

    return maybe(step.p, zoomed_out, held_as_by(step, picture))


@translates(v2.RandomIoUCrop)
def _random_iou_crop(step: Any, picture: Picture) -> Picture:
    targets = picture.targets
    boxes = targets.only_boxes()
    if not (0 <= step.min_scale <= step.max_scale <= 1 and step.trials > 0):
        raise Untranslatable("its scales are not between 0 and 1")
    # A box at the origin has its centre in no window.
    corners = (
        boxes.node if targets.kept is None else boxes.node * fn.expand_dims(targets.kept, axes=[1])
    )
    corner, size, is_crop = fn.random_iou_crop(
        corners,
        picture.size(),
        thresholds=step.options,
        scaling=[step.min_scale, step.max_scale],
        aspect_ratio=[step.min_aspect_ratio, step.max_aspect_ratio],
        num_attempts=step.trials,
    )
    centres = (corners[:, :2] + corners[:, 2:]) / 2 - corner[::-1]
    is_inside = (centres > 0) & (centres < size[::-1])
    stays = is_inside[:, :1] & is_inside[:, 1:]

    def emptied_if_outside(part: Target) -> Target:
        if not isinstance(part, Boxes):
            return part
        return part._replace(node=where(is_crop, part.node * stays, boxes.node))

    picture = held_as_by(step, picture).cropped(Window(corner, size))
    return replace(picture, targets=picture.targets.changed(emptied_if_outside))


@translates(v2.ClampBoundingBoxes)
def _clamp_bounding_boxes(step: Any, picture: Picture) -> Picture:
    mode = getattr(step, "clamping_mode", "auto")

    def clamped(part: Target) -> Target:
        if isinstance(part, Boxes) and (part.clamps if mode == "auto" else mode is not None):
            return part.clamped(picture.size())
        return part

    return replace(picture, targets=picture.targets.changed(clamped))


@translates(v2.SanitizeBoundingBoxes)
def _sanitize_bounding_boxes(step: Any, picture: Picture) -> Picture:
    targets = picture.targets
    corners = targets.only_boxes().node
    earlier = [one for one in targets.last_steps if type(one) is type(step)]
    if any(one.labels_getter != step.labels_getter for one in earlier):
        raise Untranslatable("an earlier one finds other labels")
    low, high = corners[:, :2], corners[:, 2:]
    sides = high - low
    fits = (sides >= step.min_size) & (low >= 0) & (high <= picture.size()[::-1])
    kept = fits[:, 0] & fits[:, 1] & (sides[:, 0] * sides[:, 1] >= step.min_area)
    if targets.kept is None:
        targets = targets._replace(kept=kept, last_steps=(*targets.last_steps, step))
    else:
        targets = targets._replace(kept=kept & targets.kept)
    return replace(picture, targets=targets)
