"""Finding the image among the inputs of a transform. torchvision's v2 takes any nesting of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils._pytree import tree_flatten, tree_unflatten

from ._inputs import FILE, Form, form_of


class Found(NamedTuple):
    """An image, and the function that puts another in its place among the inputs."""

    image: Any
    form: Form
    replaced: Callable[[Any], Any]


def find_image(inputs: Any) -> Found | None:
    """The one image among some inputs, if there is one and all else passes through as it is."""
    if not isinstance(inputs, tuple | list | dict):
        form = form_of(inputs)
        return form and Found(inputs, form, lambda image: image)
    leaves, structure = tree_flatten(inputs)
    # Text is a path only as the first of several arguments. Elsewhere it may be a caption.
    starts_with_file = isinstance(inputs, tuple) and inputs and isinstance(inputs[0], FILE)
    places = [
        place
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, torch.Tensor | Image.Image | np.ndarray)
        or (place == 0 and starts_with_file)
    ]
    # After the image, v2 takes plain tensors for labels.
    if not places or any(type(leaves[place]) is not torch.Tensor for place in places[1:]):
        return None
    first = places[0]
    if (form := form_of(leaves[first])) is None:
        return None

    def replaced(image: Any) -> Any:
        return tree_unflatten([*leaves[:first], image, *leaves[first + 1 :]], structure)

    return Found(leaves[first], form._replace(is_nested=True), replaced)
