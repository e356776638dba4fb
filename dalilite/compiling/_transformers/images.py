"""Compiled image processors: their inputs and their outputs."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from transformers.image_processing_base import BatchFeature
from transformers.image_utils import SizeDict

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.execution.subgraph import Subgraph
from dalilite._engine.graph.nodes import DataNode

from .._errors import Untranslatable
from .._inputs import FILE, RGB_FILE, Form, array_of, file_name, form_of, form_of_node, opened
from .._picture import Holder, Picture
from . import recipes
from .compiled import Compiled, graph_of, run_on
from .recipes import Recipe, Settings, Size

_BY_MODEL: dict[str, Recipe] = {
    **dict.fromkeys(["ViT", "CLIP", "Siglip", "Bit"], recipes.standard),
    "ConvNext": recipes.convnext,
    "Qwen2VL": recipes.qwen2_vl,
}
IMAGE_PROCESSORS = {
    f"{model}ImageProcessor{backend}": recipe
    for model, recipe in _BY_MODEL.items()
    for backend in ("", "Pil")
}
"""The recipe of each class, by its name."""

_UPRIGHT_FILE = RGB_FILE._replace(turns=True)
_JPEG_START, _PNG_START = b"\xff\xd8\xff", b"\x89PNG"
_PNG_BIT_DEPTH_AT = 24


class _Sample(NamedTuple):
    form: Form
    array: Array
    file: str | None


@functools.lru_cache(64)
def _graph(recipe: Recipe, settings: Settings, form: Form) -> Subgraph | str:
    """A graph with the recipe's outputs in their order, or else why there is none."""
    try:
        return graph_of(lambda node: list(recipe(form.picture(node), settings).values()))
    except Untranslatable as obstacle:
        return str(obstacle)


def _quick_to_hash(option: Any) -> Any:
    if isinstance(option, SizeDict):
        return Size._make(getattr(option, name) for name in Size._fields)
    return tuple(option) if isinstance(option, list) else option


def _leaves(images: Any) -> Iterator[Any]:
    if isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4:
        for image in images:
            yield from _leaves(image)
    else:
        yield images


def _is_plain_file(content: bytes) -> bool:
    """Whether every decoder makes the same upright RGB pixels of a file."""
    if content.startswith(_PNG_START):
        return content[_PNG_BIT_DEPTH_AT : _PNG_BIT_DEPTH_AT + 1] == b"\x08"
    # Pillow alone also obeys an orientation in XMP data, which comes in one segment near the start.
    return content.startswith(_JPEG_START) and content.find(b"tiff:Orientation", 0, 1 << 18) < 0


def _as_the_original_takes(images: Any) -> Any:
    if isinstance(images, list | tuple):
        return [_as_the_original_takes(image) for image in images]
    if isinstance(images, str | os.PathLike):
        return os.fspath(images)
    return opened(images) if isinstance(images, FILE) else images


class CompiledImageProcessor(Compiled):
    """See `dalilite.compile`. On a node it returns a dict of nodes, with no axis for the batch."""

    def obstacle(self: Any) -> str:
        graph = _graph(self._recipe(), self._settings(vars(self)), RGB_FILE)
        return graph if isinstance(graph, str) else ""

    def _recipe(self) -> Recipe:
        return IMAGE_PROCESSORS[type(self).__name__]

    def _settings(self: Any, options: Mapping[str, Any]) -> Settings:
        values: list[Any] = [options.get(name) for name in Settings._fields[1:]]
        return Settings(self.backend, *map(_quick_to_hash, values))

    def __call__(self: Any, images: Any, *others: Any, **options: Any) -> Any:
        if not isinstance(images, DataNode):
            return self.preprocess(images, *others, **options)
        form = form_of_node(options.pop("channels", None), _UPRIGHT_FILE)
        return self.preprocess(form.picture(images), *others, **options)

    def _preprocess_image_like_inputs(self: Any, images: Any, *others: Any, **options: Any) -> Any:
        """Where the original has checked its options, and turns to the images."""
        if isinstance(images, Picture):
            return self._recorded(images, options)
        refusal = None
        try:
            if not others and (features := self._features(images, options)) is not None:
                return features
        except ValueError as error:
            refusal = error
        # If the original refuses an image too, users' code expects its error.
        try:
            features = self.original_class._preprocess_image_like_inputs(
                self, _as_the_original_takes(images), *others, **options
            )
        except Exception as error:
            if refusal:
                error.add_note(str(refusal))
            raise
        if refusal:
            raise refusal
        return features

    def _recorded(self, picture: Picture, options: Mapping[str, Any]) -> dict[str, DataNode]:
        try:
            return self._recipe()(picture, self._settings(options))
        except Untranslatable as obstacle:
            raise ValueError(f"{type(self).__name__} cannot take nodes: {obstacle}") from None

    def _sample(self: Any, image: Any, options: Mapping[str, Any]) -> _Sample | None:
        """An image as a graph takes it. The original prepares the unusual ones."""
        file = file_name(image)
        if isinstance(image, str | os.PathLike):
            if os.path.isfile(image) and _is_plain_file(content := Path(image).read_bytes()):
                return _Sample(_UPRIGHT_FILE, array_of(content, _UPRIGHT_FILE), file)
            image = self.fetch_images(os.fspath(image))
        form = form_of(image)
        if form and form.channels == 1 and form.is_encoded and options.get("do_convert_rgb"):
            form = RGB_FILE
        if not (form and form.channels == 3 and _is_taken_plainly(image, form, options)):
            planes = np.asarray(self.process_image(image, **options))
            if planes.dtype != np.uint8 or len(planes) not in (1, 3) or not planes.size:
                return None
            return _Sample(Form(Holder.TENSOR, len(planes), "CHW"), planes, file)
        return _Sample(form, array_of(image, form), file)

    def _features(self: Any, images: Any, options: Mapping[str, Any]) -> BatchFeature | None:
        """None if the original must do the work."""
        if options.get("device") not in (None, "cpu"):
            return None
        samples = [self._sample(image, options) for image in _leaves(images)]
        if not samples or None in samples:
            return None
        places: dict[Form, list[int]] = defaultdict(list)
        for place, sample in enumerate(samples):
            places[sample.form].append(place)
        groups = []
        for form, own in places.items():
            if isinstance(graph := _graph(self._recipe(), self._settings(options), form), str):
                return None
            _, arrays, files = zip(*(samples[place] for place in own), strict=True)
            groups.append(run_on(graph, arrays, form.layout, files))
        order = np.argsort(np.concatenate(list(places.values()))) if len(groups) > 1 else None
        outputs = [_in_order(batches, order) for batches in zip(*groups, strict=True)]
        return self._as_features(outputs, options.get("return_tensors"))

    def _as_features(self: Any, outputs: list[Any], tensor_type: Any) -> BatchFeature:
        pixels = outputs[0]
        data: dict[str, Any]
        if self._recipe() is recipes.qwen2_vl:
            data = {"pixel_values": _concatenated(pixels), "image_grid_thw": _stacked(outputs[1])}
        elif tensor_type is not None and isinstance(pixels, Batch) and pixels.uniform:
            data = {"pixel_values": pixels.array()}
        else:
            data = {"pixel_values": [pixels[row] for row in range(len(pixels))]}
        if self.backend == "torchvision":
            data = {name: _as_tensors(arrays) for name, arrays in data.items()}
        return BatchFeature(data, tensor_type)


def _is_taken_plainly(image: Any, form: Form, options: Mapping[str, Any]) -> bool:
    """Whether the original would see the same three channels in an image as `form` does."""
    if isinstance(image, Image.Image):
        return "transparency" not in image.info
    if form.holder is Holder.PIL:
        return True
    is_guessed_planar = image.shape[0] in (1, 3, 4)
    is_planar = form.holder is not Holder.ARRAY
    return options.get("input_data_format") is None and is_guessed_planar == is_planar


def _in_order(batches: tuple[Batch, ...], order: Array | None) -> Batch | list[Array]:
    if order is None:
        return batches[0]
    arrays = [batch[row] for batch in batches for row in range(len(batch))]
    return [arrays[index] for index in order]


def _stacked(samples: Batch | list[Array]) -> Array:
    return samples.array() if isinstance(samples, Batch) else np.stack(samples)


def _concatenated(samples: Batch | list[Array]) -> Array:
    if isinstance(samples, Batch):
        return samples.flat().reshape(-1, samples.shapes[0, -1])
    return np.concatenate(samples)


def _as_tensors(arrays: Any) -> Any:
    import torch

    return list(map(torch.from_numpy, arrays)) if type(arrays) is list else torch.from_numpy(arrays)
