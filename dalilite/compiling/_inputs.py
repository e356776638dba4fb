"""From the objects that a transform gets to arrays, and from arrays to those that it returns."""

import io
import os
import sys
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile

from dalilite import fn
from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import GRAY
from dalilite._engine.declaring.compiled import file_bytes
from dalilite._engine.graph.nodes import DataNode

from ._patches import patch_tensors
from ._picture import Holder, Picture

FILE = (str, os.PathLike, bytes, bytearray, memoryview)
_CHANNELS = {"L": 1, "RGB": 3}


class Form(NamedTuple):
    """What decides the graph for an image.

    Attributes:
        layout: The axes of its uint8 array, or "" for a file's bytes.
        is_nested: As in `Picture`.
        turns: Whether a file is turned upright, as its EXIF data says.
    """

    holder: Holder
    channels: int
    layout: str
    is_nested: bool = False
    turns: bool = False

    @property
    def is_encoded(self) -> bool:
        """Whether the graph gets a file's bytes, and decodes them."""
        return not self.layout

    def picture(self, node: DataNode) -> Picture:
        """The start of a translation, on a node of such images."""
        if self.is_encoded and self.channels == 1:
            node = fn.decoders.image(node, output_type=GRAY, adjust_orientation=False)
        elif self.is_encoded:
            node = fn.decoders.image(node, as_pillow=not self.turns)
        else:
            node = fn.reshape(node, src_dims=[0, 1, 2], layout=self.layout)
        layout = self.layout or "HWC"
        return Picture(node, self.holder, self.channels, layout, is_nested=self.is_nested)


RGB_FILE = Form(Holder.PIL, 3, "")


def form_of_node(channels: int | None, file_form: Form = RGB_FILE) -> Form:
    """A node has files, unless it is said to have HWC pixels with `channels` channels."""
    if channels not in (None, *_CHANNELS.values()):
        raise ValueError(f"expected 1 or 3 channels, got {channels}")
    return file_form if channels is None else Form(Holder.PIL, channels, "HWC")


def _as_pillow_takes(file: Any) -> Any:
    return file if isinstance(file, str | os.PathLike) else io.BytesIO(file)


def opened(file: Any) -> Image.Image:
    """What a path or bytes stand for."""
    with Image.open(_as_pillow_takes(file)) as image:
        return image.convert("RGB")


def _is_unread(image: Image.Image) -> bool:
    """Whether Pillow would now decode the image's file in the plain way."""
    if not (isinstance(image, ImageFile.ImageFile) and image.tile and image.fp):
        return False
    is_plain = image.format in ("JPEG", "PNG") and not image.decoderconfig and not image.tell()
    return is_plain and (image.mode == "RGB" or not ImageFile.LOAD_TRUNCATED_IMAGES)


def form_of(image: Any) -> Form | None:
    """None for anything but a grey or RGB image of bytes that has some pixels."""
    if isinstance(image, FILE):
        return RGB_FILE
    if isinstance(image, Image.Image):
        if image.mode not in _CHANNELS or 0 in image.size:
            return None
        return Form(Holder.PIL, _CHANNELS[image.mode], "" if _is_unread(image) else "HWC")
    if type(image) is np.ndarray:
        if image.dtype != np.uint8 or image.ndim < 2 or not image.size:
            return None
        channels = {(): 1, (1,): 1, (3,): 3}.get(image.shape[2:])
        return None if channels is None else Form(Holder.ARRAY, channels, "HWC")
    return _tensor_form(image)


def _tensor_form(image: Any) -> Form | None:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(image, torch.Tensor):
        return None
    if type(image) is torch.Tensor:
        holder = Holder.TENSOR
    elif type(image) is getattr(sys.modules.get("torchvision.tv_tensors"), "Image", None):
        holder = Holder.TV_IMAGE
    else:
        return None
    shape = image.shape
    if image.dtype != torch.uint8 or not image.is_cpu or len(shape) != 3 or 0 in shape:
        return None
    if shape[0] not in _CHANNELS.values():
        return None
    # torchvision's decoders give interleaved pixels behind the axes of planes.
    return Form(holder, shape[0], "HWC" if image.stride(0) == 1 else "CHW")


def content_of(file: Any) -> Array:
    """The bytes of a file, given as its path or as those bytes."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb", buffering=0) as stream:
            file = stream.read()
    return np.frombuffer(file, np.uint8)


def array_of(image: Any, form: Form) -> Array:
    """An image of some form, as its graph takes it."""
    if form.is_encoded:
        return content_of(file_bytes(image) if isinstance(image, ImageFile.ImageFile) else image)
    if form.holder in (Holder.PIL, Holder.ARRAY):
        return np.atleast_3d(image)
    planes = image.numpy()
    return planes.transpose(1, 2, 0) if form.layout == "HWC" else planes


def size_of(image: Any) -> tuple[int, ...]:
    """The height and the width of a file's image, a PIL image or a tensor."""
    if isinstance(image, FILE):
        with Image.open(_as_pillow_takes(image)) as unread:
            return unread.height, unread.width
    return (image.height, image.width) if isinstance(image, Image.Image) else tuple(image.shape[1:])


def file_name(image: Any) -> str | None:
    """The path of an image's file, if it has one."""
    path = image if isinstance(image, str | os.PathLike) else getattr(image, "filename", None)
    return os.fsdecode(path) if path else None


def held_in(holder: Holder, array: Array) -> Any:
    """The array of a finished picture, in its holder."""
    if holder is Holder.PIL:
        return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    if holder is Holder.ARRAY:
        return array
    if holder is Holder.PATCHES:
        return patch_tensors(array)
    tensor = sys.modules["torch"].from_numpy(array)
    if holder is Holder.TENSOR:
        return tensor
    return tensor.as_subclass(sys.modules["torchvision.tv_tensors"].Image)
