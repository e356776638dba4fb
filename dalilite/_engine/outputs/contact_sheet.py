"""Samples as pictures: images, spectrograms and waveforms, on a contact sheet."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._jit import ceil_div

# Sizes in pixels.
_CELL = 224
_GAP = 6
_CAPTION_HEIGHT = 14

_COLUMNS = 6
_MOST_SAMPLES = 24
_LONGEST_CAPTION = 36
_BACKGROUND = 240
_WAVE_COLOUR = [30, 80, 160]
_HEAT = np.array([[0, 0, 8], [70, 16, 110], [180, 50, 90], [248, 140, 30], [252, 252, 170]])


class Shown(Protocol):
    """A pipeline's output."""

    batch: Batch
    to_pixels: Callable[[Array], Array] | None

    def __len__(self) -> int: ...

    def source_info(self, index: int) -> str:
        """Where a sample was read from."""


def _stretched(values: Array) -> Array:
    """The finite values spread from 0 to 1."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return np.nan_to_num((values - low) / (high - low or 1), posinf=1, neginf=0)


def _image(sample: Array, layout: str, to_pixels: Callable[[Array], Array] | None) -> Array:
    """An image as HWC colours from 0 to 255. Of a volume or a sequence, it is the middle plane."""
    if not layout:
        layout = "?" * (sample.ndim - 3) + ("CHW" if sample.shape[-1] > 4 else "HWC")
    middle = tuple(
        slice(None) if axis in "HWC" else size // 2
        for axis, size in zip(layout, sample.shape, strict=True)
    )
    layout = "".join(axis for axis in layout if axis in "HWC")
    plane = sample[middle].transpose([layout.index(axis) for axis in "HWC" if axis in layout])
    channels = 3 if "C" in layout and plane.shape[-1] >= 3 else 1
    plane = np.atleast_3d(plane)[..., :channels].astype(float)
    if to_pixels:
        plane = np.nan_to_num(to_pixels(plane))
    is_in_pixel_range = sample.dtype == np.uint8 or (to_pixels and plane.max() > 1.5)
    if not is_in_pixel_range:
        plane = 255 * _stretched(plane)
    return np.broadcast_to(np.rint(plane).clip(0, 255), (*plane.shape[:2], 3))


def _heat_map(sample: Array, layout: str) -> Array:
    values = (sample.T if layout == "tf" else sample).astype(float)
    if "f" in layout:
        values = values[::-1]  # Low frequencies at the bottom.
        if values.min() >= 0 and values.max() > 0:  # Powers, not decibels yet.
            values = np.log(np.maximum(values, 1e-8 * values.max()))
    steps = np.linspace(0, 1, len(_HEAT))
    return np.stack([np.interp(_stretched(values), steps, colour) for colour in _HEAT.T], axis=-1)


def _waveform(sample: Array) -> Array:
    """The first channel, with a bar from the lowest to the highest value in each column."""
    values = sample.reshape(len(sample), -1)[:, 0].astype(float)
    starts = np.arange(_CELL) * len(values) // _CELL
    bounds = np.array([one.reduceat(values, starts) for one in (np.minimum, np.maximum)])
    low, high = np.rint(_stretched(bounds) * (_CELL // 2 - 1))
    levels = np.arange(_CELL // 2)[::-1, None]
    return np.where(((low <= levels) & (levels <= high))[..., None], _WAVE_COLOUR, _BACKGROUND)


def _picture(batch: Shown, row: int) -> tuple[Image.Image, bool]:
    """A sample's picture, and whether its proportions matter."""
    sample = batch.batch[row]
    layout = batch.batch.layout
    is_image = ("H" in layout and "W" in layout) or (not layout and sample.ndim > 2)
    if not sample.size or (sample.ndim > 2 and not is_image):
        pixels = np.full((1, 1, 3), _BACKGROUND)
    elif is_image:
        pixels = _image(sample, layout, batch.to_pixels)
    elif sample.ndim == 2 and (layout or sample.shape[1] > 8):
        pixels = _heat_map(sample, layout)
    else:
        pixels = _waveform(np.atleast_1d(sample))
    return Image.fromarray(pixels.astype(np.uint8)), is_image


def _are_boxes(batch: Shown) -> bool:
    return batch.batch.ndim == 2 and not batch.batch.layout and batch.batch.extent(1) == 4


def can_show(batch: Shown) -> bool:
    """Whether a batch holds more than labels, boxes or text."""
    if batch.batch.is_text:
        return False
    return bool(len(batch)) and batch.batch.largest > 4 and not _are_boxes(batch)


def _cell(batch: Shown, row: int, boxes: Array | None) -> Image.Image:
    picture, is_image = _picture(batch, row)
    is_tiny = max(picture.size) < _CELL / 2
    smoothing = Image.Resampling.NEAREST if is_tiny else Image.Resampling.BILINEAR
    if not is_image:
        return picture.resize((_CELL, _CELL // 2), smoothing)
    zoom = _CELL / max(picture.size)
    cell = picture.resize([max(round(side * zoom), 1) for side in picture.size], smoothing)
    if boxes is not None and boxes.size:
        # Left, top, right and bottom: as shares of the image, as DALI has them, or else in pixels.
        scale = np.tile(cell.size, 2) if boxes.max() <= 1.5 else zoom
        corners = np.nan_to_num(boxes * scale).clip(-1, _CELL)
        for box in np.sort(corners.reshape(-1, 2, 2), axis=1):
            ImageDraw.Draw(cell).rectangle(box.ravel().tolist(), outline="lime", width=2)
    return cell


def contact_sheet(outputs: Sequence[Shown], count: int = _MOST_SAMPLES) -> Image.Image:
    """The first samples of each output that `can_show`, with the boxes of another drawn on them."""
    boxes = next((one for one in outputs if len(one) and _are_boxes(one)), None)
    cells = [
        (_cell(batch, row, boxes.batch[row] if boxes else None), batch.source_info(row))
        for row in range(min(count, len(outputs[0])))
        for batch in filter(can_show, outputs)
    ]
    if not cells:
        raise ValueError(
            "there is nothing to show: no output has images, spectrograms or waveforms"
        )
    column_width = _CELL + _GAP
    row_height = max(cell.height for cell, _ in cells) + _CAPTION_HEIGHT + _GAP
    width = min(len(cells), _COLUMNS) * column_width + _GAP
    height = ceil_div(len(cells), _COLUMNS) * row_height + _GAP
    sheet = Image.new("RGB", (width, height), "white")
    for index, (cell, name) in enumerate(cells):
        row, column = divmod(index, _COLUMNS)
        left = _GAP + column * column_width
        top = _GAP + row * row_height
        sheet.paste(cell, (left, top))
        ImageDraw.Draw(sheet).text((left, top + cell.height + 1), _caption(name), "black")
    return sheet


def _caption(name: str) -> str:
    caption = "".join(letter if letter.isprintable() else "?" for letter in name)
    if len(caption) > _LONGEST_CAPTION:
        return "..." + caption[-(_LONGEST_CAPTION - 3) :]
    return caption
