"""An operation on images, with the magnitudes that it comes in."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, overload

import numpy as np

from dalilite import fn
from dalilite._engine.declaring import branches
from dalilite._engine.declaring.conditionals import with_conditionals
from dalilite._engine.graph.nodes import DataNode, constant
from dalilite.operators.colour.lookup import row_of


@dataclass(frozen=True)
class SignedBin:
    """A magnitude's number, and whether the magnitude is negated. Either may vary by sample."""

    bin: Any
    random_sign: Any

    def __getitem__(self, index: int) -> "SignedBin":
        number = self.bin if isinstance(self.bin, int) else self.bin[index]
        return SignedBin(number, self.random_sign[index])


def signed_bin(
    magnitude_bin: Any, random_sign: Any = None, seed: int | None = None, shape: Any = None
) -> SignedBin:
    """Add a sign to a bin: the one given, or else random ones of a `shape`."""
    if random_sign is None:
        return SignedBin(magnitude_bin, fn.random.coin_flip(seed=seed, shape=shape))
    if seed is not None or shape is not None:
        raise ValueError("random_sign excludes seed and shape")
    return SignedBin(magnitude_bin, random_sign)


@dataclass(frozen=True, eq=False)
class Augmentation:
    """A function of images and a parameter, which is called with a magnitude's number instead.

    Attributes:
        op: The function. It gets those of a call's further options that it declares.
        mag_range: The first and the last magnitude, or an array of all, or None for no parameter.
        randomly_negate: Whether a magnitude is negated half of the time.
        mag_to_param: Makes the parameter, of one shape and type, from a magnitude.
        param_device: Has no effect.
        name: By default, the function's.
    """

    op: Callable[..., Any]
    mag_range: Any = None
    randomly_negate: bool | None = None
    mag_to_param: Callable[[Any], Any] | None = None
    param_device: str | None = None
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.op.__name__)

    def augmentation(
        self, *settings: Any, augmentation_cls: Any = None, **named: Any
    ) -> "Augmentation":
        """The same function with other settings, from `mag_range` on."""
        current = {field.name: getattr(self, field.name) for field in fields(self)}
        _op, *setting_names = current
        changes = dict(zip(setting_names, settings, strict=False), **named)
        return (augmentation_cls or type(self))(**(current | changes))

    def takes(self, option: str) -> bool:
        """Whether the function declares an option."""
        parameters = list(inspect.signature(self.op).parameters.values())[2:]
        return any(one.name == option or one.kind is one.VAR_KEYWORD for one in parameters)

    def __call__(
        self,
        data: DataNode,
        *,
        magnitude_bin: Any = None,
        num_magnitude_bins: int | None = None,
        **options: Any,
    ) -> Any:
        given = {name: value for name, value in options.items() if self.takes(name)}
        parameter = self._parameter(magnitude_bin, num_magnitude_bins)
        return with_conditionals(self.op)(data, parameter, **given)

    def _parameter(self, chosen: Any, count: int | None) -> DataNode | None:
        """Each sample's parameter for its `chosen` bin, from a table by magnitude and sign."""
        if (magnitudes := self.mag_range) is None:
            return None
        if not isinstance(magnitudes, np.ndarray) and count is not None:
            low, high = magnitudes
            magnitudes = np.linspace(low, high, count, dtype=np.float32)
        is_listed = isinstance(magnitudes, np.ndarray) and count in (None, len(magnitudes))
        if chosen is None or not is_listed:
            raise ValueError(f"{self.name} needs a magnitude_bin, and num_magnitude_bins that fits")
        if not isinstance(chosen, SignedBin):
            chosen = signed_bin(chosen) if self.randomly_negate else SignedBin(chosen, 0)
        number = chosen.bin
        if not isinstance(number, DataNode):
            magnitudes = magnitudes[[number]]
        convert = self.mag_to_param or np.array
        signs = [1, -1] if self.randomly_negate else [1]
        table = np.array([[convert(sign * one) for sign in signs] for one in magnitudes])
        sign = chosen.random_sign if self.randomly_negate else 0
        return row_of(number if isinstance(number, DataNode) else constant(0), sign, table=table)


@overload
def augmentation(function: Callable[..., Any], **settings: Any) -> Augmentation: ...
@overload
def augmentation(**settings: Any) -> Callable[[Callable[..., Any]], Augmentation]: ...
def augmentation(
    function: Callable[..., Any] | None = None, *, augmentation_cls: Any = None, **settings: Any
) -> Any:
    """Decorate a function to make an `Augmentation`, whose attributes the settings are."""
    if function is None:
        return functools.partial(augmentation, augmentation_cls=augmentation_cls, **settings)
    return (augmentation_cls or Augmentation)(function, **settings)


def select(
    ops: Sequence[Callable[..., Any]], selected_op_idx: Any, *op_args: Any, **op_kwargs: Any
) -> Any:
    """Call, for each sample, the one of `ops` that its index chooses."""
    calls = [functools.partial(with_conditionals(one), *op_args, **op_kwargs) for one in ops]
    if not isinstance(selected_op_idx, DataNode):
        return calls[selected_op_idx]()
    return branches.select(selected_op_idx, dict(enumerate(calls)))
