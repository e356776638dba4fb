"""The items of a user's dataset, as one sample for each output."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dalilite._engine.batches.arrays import Array, Sample, own_copy

from .io.storage import Storage

Keys = tuple[Any, ...]
"""The way from an item to one of its values."""

_GREY_MODES = "1", "L", "P", "I;16"
_PROBED_ITEMS = 8


class Field(NamedTuple):
    """One output.

    Attributes:
        is_colour: Whether the first items have shown that its images are RGB.
        is_8_bit: Whether those are uint8, as Pillow's are.
    """

    keys: Keys
    is_colour: bool = False
    is_8_bit: bool = True


class Indexed(NamedTuple):
    """A palette image: a mask's numbers, or a picture if it lies among colour ones."""

    indices: Array
    palette: Array


def _is_file(value: Any) -> bool:
    """Whether a value is Hugging Face's ``{bytes, path}``."""
    return isinstance(value, Mapping) and value.keys() == {"bytes", "path"}


def _keys_within(value: Any, keys: Keys) -> Iterator[Keys]:
    if isinstance(value, Mapping) and not _is_file(value):
        for key, item in value.items():
            yield from _keys_within(item, (*keys, key))
    else:
        yield keys


def keys_of(item: Any) -> list[Keys]:
    """The way to each value of an item. Dicts may be nested; an inner tuple is an array."""
    if not isinstance(item, Mapping | tuple):
        return [()]
    entries = item.items() if isinstance(item, Mapping) else enumerate(item)
    return [keys for key, value in entries for keys in _keys_within(value, (key,))]


def _value(item: Any, keys: Keys) -> Any:
    for key in keys:
        is_dotted = isinstance(key, str) and isinstance(item, Mapping) and key not in item
        item = _value(item, tuple(key.split("."))) if is_dotted and "." in key else item[key]
    return item


def field_of(source: Any, first: Any, keys: Keys) -> Field:
    """Judge a field by the first item; after a grey image, which may be a stray, by a few more."""
    value = _value(first, keys)
    if not isinstance(value, Image.Image):
        shape = tuple(getattr(value, "shape", ()))
        is_8_bit = str(getattr(value, "dtype", "")).endswith("uint8")
        return Field(keys, is_colour=shape[2:] == (3,), is_8_bit=is_8_bit)
    if value.mode not in _GREY_MODES:
        return Field(keys, is_colour=value.mode == "RGB")
    for index in range(1, len(source), 1 + len(source) // _PROBED_ITEMS):
        with contextlib.suppress(Exception):  # A bad item is reported in its turn.
            if _value(source[index], keys).mode == "RGB":
                return Field(keys, is_colour=True)
    return Field(keys)


def _sample(value: Any, field: Field) -> Sample | Indexed:
    """A copy, because the dataset may reuse its array, or the user change the batch."""
    if _is_file(value):
        if value["bytes"] is None and not value["path"]:
            raise ValueError("expected a file's bytes or its path, got neither")
        is_embedded = value["bytes"] is not None
        value = (
            value["bytes"] if is_embedded else Storage(None).read_whole(os.fspath(value["path"]))
        )
    if isinstance(value, Image.Image):
        if value.mode == "P":
            colours = np.array(value.getpalette() or [], np.uint8).reshape(-1, 3)
            return Indexed(np.array(value), np.pad(colours, [(0, 256 - len(colours)), (0, 0)]))
        if field.is_colour and value.mode not in (*_GREY_MODES, "RGB"):
            value = value.convert("RGB")
    sample = own_copy(value)
    if not isinstance(sample, str) and sample.dtype.kind not in "biuf":
        raise TypeError(
            f"expected numbers, bytes or text, got {value!r:.80}; choose others with fields"
        )
    return sample


def samples_of(source: Any, fields: Sequence[Field], index: int) -> list[Sample | Indexed]:
    """Read one item."""
    item = source[index]
    return [_sample(_value(item, field.keys), field) for field in fields]


def _as_colour(sample: Array | Indexed) -> Array:
    if isinstance(sample, Indexed):
        return sample.palette[sample.indices]
    if sample.ndim != 2:
        return sample
    return sample[..., None].repeat(3, axis=2)


def _in_8_bits(image: Array) -> Array:
    """A 1-bit or a 16-bit image as uint8, with white at 255."""
    if image.dtype == np.bool_:
        return image.astype(np.uint8) * 255
    return np.rint(image / 257).astype(np.uint8) if image.dtype == np.uint16 else image


def alike(samples: Sequence[Any], field: Field, layout: str) -> list[Sample]:
    """One field's samples, ready to form a batch: a grey image among colour ones becomes RGB."""
    arrays = [one.indices if isinstance(one, Indexed) else one for one in samples]
    greys = [row for row, one in enumerate(arrays) if getattr(one, "ndim", 0) == 2]
    if not greys:
        return arrays
    colours = [one for one in arrays if getattr(one, "shape", ())[2:] == (3,)]
    if colours or field.is_colour:
        is_8_bit = colours[0].dtype == np.uint8 if colours else field.is_8_bit
        for row in greys:
            arrays[row] = _as_colour(samples[row])
            arrays[row] = _in_8_bits(arrays[row]) if is_8_bit else arrays[row]
    elif layout == "HWC":
        for row in greys:
            arrays[row] = arrays[row][..., None]
    return arrays
