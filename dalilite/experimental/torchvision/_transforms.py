"""The transforms. Each only holds torchvision's, which `Compose` compiles."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torchvision.transforms import v2

from dalilite.compiling import compile
from dalilite.experimental.torchvision._devices import placed, pop_device
from dalilite.pipeline import OPTIONS

_SEEDING = "dalilite has no seed here: random transforms follow torch.manual_seed"


class Operator:
    """A step for `Compose`, with the arguments of torchvision's class of its name, and `device`.

    Attributes:
        steps: What it is in torchvision.
    """

    _before: ClassVar[Sequence[Any]] = ()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if options.pop("seed", -1) != -1:
            raise NotImplementedError(_SEEDING)
        name = next(one.__name__ for one in type(self).mro() if one.__module__ == __name__)
        original = getattr(v2, name)
        arguments, self.device = pop_device(original, arguments, options)
        self.steps = [*self._before, original(*arguments, **options)]


def _steps_of(operators: Sequence[Operator]) -> list[Any]:
    for one in operators:
        if not isinstance(one, Operator):
            raise TypeError(
                f"expected this package's transforms, got {one!r:.80}; dalilite.compile takes any"
            )
    return [step for one in operators for step in one.steps]


class CenterCrop(Operator): ...


class ColorJitter(Operator): ...


class GaussianBlur(Operator): ...


class Grayscale(Operator): ...


class Pad(Operator): ...


class PILToTensor(Operator): ...


class RandomCrop(Operator): ...


class RandomGrayscale(Operator): ...


class RandomHorizontalFlip(Operator): ...


class RandomResizedCrop(Operator): ...


class RandomVerticalFlip(Operator): ...


class Resize(Operator): ...


class ToPILImage(Operator): ...


class Normalize(Operator):
    """As in DALI, it also takes PIL images and integers, whose values it does not scale first."""

    _before = v2.PILToTensor(), v2.ToDtype(torch.float32)


class ToPureTensor(Operator):
    """As in DALI, it also turns a PIL image into a tensor."""

    _before = (v2.PILToTensor(),)


class RandomApply(Operator):
    """Apply all of `op_list` with the probability `p`."""

    def __init__(self, op_list: Sequence[Operator], p: float = 0.5, device: str = "cpu") -> None:
        super().__init__(_steps_of(op_list), p, device=device)


class Compose:
    """Transforms a PIL image or a CHW tensor; or each image of an NCHW tensor by itself.

    `batch_size`, `num_threads` and `Pipeline`'s other options have no effect.
    """

    def __init__(
        self,
        op_list: Sequence[Operator],
        batch_size: int | None = None,
        num_threads: int | None = None,
        **options: Any,
    ) -> None:
        if options.get("seed") not in (None, -1):
            raise NotImplementedError(_SEEDING)
        if unknown := options.keys() - OPTIONS:
            raise TypeError(f"Compose has no option {min(unknown)!r}")
        self.op_list = op_list
        self._compiled = compile(v2.Compose(_steps_of(op_list) or [v2.Identity()]))
        self._device = "gpu" if any(one.device == "gpu" for one in op_list) else "cpu"

    def __call__(self, data_input: Any) -> Any:
        if not (isinstance(data_input, torch.Tensor) and data_input.ndim == 4):
            return placed(self._compiled(data_input), self._device)
        images = list(map(self._compiled, data_input))
        if isinstance(images[0], torch.Tensor):
            return placed(torch.stack(images), self._device)
        return images if len(images) > 1 else images[0]

    def __repr__(self) -> str:
        return repr(self._compiled)
