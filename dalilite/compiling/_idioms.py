"""Users' own functions that are common enough to be known by their bytecode.

Many transforms begin with ``lambda image: image.convert("RGB")``. As a foreign step, it would leave
all decoding to Pillow.
"""

import dis
import functools
from types import CodeType, FunctionType
from typing import Any

from torchvision.transforms import Lambda


class ConvertToRGB:
    """Stands in for a function that only converts a PIL image to RGB."""

    def __call__(self, image: Any) -> Any:
        return image.convert("RGB")


def _returning_early(image: Any) -> Any:
    if image.mode != "RGB":
        return image.convert("RGB")
    return image


def _assigning(image: Any) -> Any:
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image


_SPELLINGS = [
    lambda image: image.convert("RGB"),
    lambda image: image.convert("RGB") if image.mode != "RGB" else image,
    lambda image: image if image.mode == "RGB" else image.convert("RGB"),
    _returning_early,
    _assigning,
]


@functools.lru_cache(64)
def _behaviour(code: CodeType) -> list[Any]:
    """What a function does, whatever its names, its docstring and its place in a file."""
    instructions = [
        (one.opname, one.arg if one.opcode in dis.haslocal else one.argval)
        for one in dis.get_instructions(code)
    ]
    return [code.co_argcount, code.co_kwonlyargcount, *instructions]


def stand_in_for(step: Any) -> Any:
    """A step with a translation that does the same, or else the step itself."""
    function = step.lambd if type(step) is Lambda else step
    if type(function) is not FunctionType:
        return step
    known = (_behaviour(spelling.__code__) for spelling in _SPELLINGS)
    return ConvertToRGB() if _behaviour(function.__code__) in known else step
