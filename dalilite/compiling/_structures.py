"""Finding the image and its targets among a transform's inputs. v2 takes any nesting of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms import v2

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import DataNode

from ._inputs import FILE, Form, array_of, form_of, held_in, size_of
from ._picture import Holder
from ._targets import Boxes, Masks, Target

_MASK_TYPES = {
    getattr(torch, name): np.dtype(name)
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float32")
}
_FORMATS = tv_tensors.BoundingBoxFormat
_TO_CORNERS = {
    _FORMATS.XYXY: np.eye(4, dtype=np.float32),
    _FORMATS.XYWH: np.kron([[1, 1], [0, 1]], np.eye(2)).astype(np.float32),
    _FORMATS.CXCYWH: np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)).astype(np.float32),
}
"""For each upright format, the matrix that turns its rows into those of XYXY."""
_FROM_CORNERS = {name: np.linalg.inv(matrix) for name, matrix in _TO_CORNERS.items()}
_CHANGED_BY = {
    v2.ConvertBoundingBoxFormat: tv_tensors.BoundingBoxes,
    v2.ToDtype: tv_tensors.TVTensor,
    v2.ToPureTensor: tv_tensors.TVTensor,
}
"""For each class of `Targets.last_steps` but the sanitizer, the type of target that it changes."""


class TargetForm(NamedTuple):
    """What decides the graph for masks, of a type, or else for boxes."""

    mask_type: np.dtype[Any] | None
    is_whole: bool = False
    clamps: bool = False

    def target(self, node: DataNode) -> Target:
        """The start of a translation, on a node of such targets."""
        if self.mask_type is None:
            return Boxes(node, self.is_whole, self.clamps)
        return Masks(node, self.mask_type)


def _target_form(leaf: Any) -> TargetForm | None:
    if type(leaf) is tv_tensors.Mask and leaf.is_cpu and leaf.ndim >= 2:
        return TargetForm(_MASK_TYPES[leaf.dtype]) if leaf.dtype in _MASK_TYPES else None
    if type(leaf) is not tv_tensors.BoundingBoxes or not leaf.is_cpu or leaf.requires_grad:
        return None
    is_whole = leaf.dtype in (torch.int32, torch.int64) and leaf.format is _FORMATS.XYXY
    if not (is_whole or (leaf.dtype == torch.float32 and leaf.format in _TO_CORNERS)):
        return None
    return TargetForm(None, is_whole, getattr(leaf, "clamping_mode", "soft") is not None)


def _target_size(leaf: Any) -> tuple[int, ...]:
    return tuple(leaf.shape[-2:] if type(leaf) is tv_tensors.Mask else leaf.canvas_size)


def _target_batch(leaf: Any) -> Batch:
    array = leaf.numpy()
    if type(leaf) is tv_tensors.BoundingBoxes:
        return Batch.borrow([array.astype(np.float32) @ _TO_CORNERS[leaf.format]], "")
    frames = np.ascontiguousarray(array).reshape(-1, *array.shape[-2:], 1)
    return Batch.borrow([frames.view(np.uint8)], "FHWC")


def _like(leaf: Any, array: Array, size: tuple[int, ...]) -> Any:
    """A graph's output as the type of mask or boxes that `leaf` is, for an image of `size`."""
    if type(leaf) is tv_tensors.Mask:
        masks = array.view(_MASK_TYPES[leaf.dtype]).reshape(*leaf.shape[:-2], *size)
        return tv_tensors.wrap(torch.from_numpy(masks), like=leaf)
    boxes = torch.from_numpy(array @ _FROM_CORNERS[leaf.format]).to(leaf.dtype)
    return tv_tensors.wrap(boxes, like=leaf, canvas_size=size)


class Found(NamedTuple):
    """The image and the targets among some inputs.

    Attributes:
        leaves: The inputs, flattened.
        structure: Their nesting, unless there is only the image.
        places: Among the leaves: the image's, and then each target's.
    """

    leaves: list[Any]
    structure: TreeSpec | None
    places: list[int]
    form: Form
    target_forms: tuple[TargetForm, ...] = ()

    @property
    def image(self) -> Any:
        """The input that is the image."""
        return self.leaves[self.places[0]]

    def batches(self) -> list[Batch]:
        """The arguments of the graph."""
        image = Batch.borrow([array_of(self.image, self.form)], self.form.layout)
        return [image, *(_target_batch(self.leaves[place]) for place in self.places[1:])]

    def replaced(self, holder: Holder, arrays: Sequence[Array], last_steps: Sequence[Any]) -> Any:
        """The inputs, with the graph's outputs in place of its arguments."""
        image = held_in(holder, arrays[0])
        if self.structure is None:
            return image
        leaves, size = self.leaves.copy(), size_of(image)
        leaves[self.places[0]] = image
        for place, array in zip(self.places[1:], arrays[1:], strict=False):
            leaves[place] = _like(leaves[place], array, size)
        for step in last_steps:
            if type(step) is v2.SanitizeBoundingBoxes:
                leaves = self._sanitized(step, leaves, torch.from_numpy(arrays[-1]))
                continue
            for place in self.places[1:]:
                if isinstance(leaves[place], _CHANGED_BY[type(step)]):
                    leaves[place] = step.transform(leaves[place], {})
        return tree_unflatten(leaves, self.structure)

    def _sanitized(self, step: Any, leaves: list[Any], kept: torch.Tensor) -> list[Any]:
        labels = step._labels_getter(tree_unflatten(leaves, self.structure))
        labels = [labels] if isinstance(labels, torch.Tensor) else labels
        if not all(isinstance(one, torch.Tensor) and len(one) == len(kept) for one in labels or ()):
            raise ValueError(f"expected tensors of labels for {len(kept)} boxes")
        return [step.transform(leaf, {"valid": kept, "labels": labels}) for leaf in leaves]


def find_image(inputs: Any) -> Found | None:
    """None unless there is one image, and all else follows it or passes through as it is."""
    if not isinstance(inputs, tuple | list | dict):
        form = form_of(inputs)
        return form and Found([inputs], None, [0], form)
    leaves, structure = tree_flatten(inputs)
    # Text is a path only as the first of several arguments. Elsewhere it may be a caption.
    starts_with_file = isinstance(inputs, tuple) and inputs and isinstance(inputs[0], FILE)
    target_forms = {place: one for place, leaf in enumerate(leaves) if (one := _target_form(leaf))}
    others = [
        place
        for place, leaf in enumerate(leaves)
        if (isinstance(leaf, torch.Tensor | Image.Image | np.ndarray) and place not in target_forms)
        or (place == 0 and starts_with_file)
    ]
    # After the image, v2 takes plain tensors for labels.
    if not others or any(type(leaves[place]) is not torch.Tensor for place in others[1:]):
        return None
    image = leaves[others[0]]
    if (form := form_of(image)) is None:
        return None
    sizes = {_target_size(leaves[place]) for place in target_forms}
    if sizes and (form.holder is Holder.ARRAY or sizes != {size_of(image)}):
        return None
    places = [others[0], *target_forms]
    form = form._replace(is_nested=True)
    return Found(leaves, structure, places, form, tuple(target_forms.values()))
