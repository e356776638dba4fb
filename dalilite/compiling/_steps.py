"""The table from a step's class to its translation. Each library's module fills in its part."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ._errors import Untranslatable
from ._idioms import stand_in_for
from ._picture import Holder, Picture

Translation = Callable[[Any, Picture], Picture]
T = TypeVar("T", bound=Translation)

TRANSLATIONS: dict[type, Translation] = {}
"""By exact class, since a subclass may do anything."""

MINDS_TARGETS: set[type] = set()
"""The classes whose translations do to masks and boxes what the originals do, even nothing."""

CHAINS: dict[type, Callable[[Any], Iterable[Any]]] = {}
"""For each class that only calls other steps in turn, what lists those."""


def translates(*classes: type) -> Callable[[T], T]:
    """Enter a function of a step and a picture in the table."""

    def enter(translation: T) -> T:
        TRANSLATIONS.update(dict.fromkeys(classes, translation))
        return translation

    return enter


def takes_structures(step: Any) -> bool:
    """Whether a step is of torchvision's v2, and so finds the image among several inputs."""
    return any(one.__module__.startswith("torchvision.transforms.v2") for one in type(step).mro())


def flattened(step: Any) -> Iterator[Any]:
    """The steps of a transform, with chains taken apart."""
    if (parts_of := CHAINS.get(type(step))) is None:
        yield stand_in_for(step)
        return
    for part in parts_of(step):
        yield from flattened(part)


def translated(step: Any, picture: Picture) -> Picture:
    """Record what a step does. Raises `Untranslatable`."""
    for part in flattened(step):
        if (translation := TRANSLATIONS.get(type(part))) is None:
            raise Untranslatable(f"{name_of(part)} has no translation")
        if picture.holder is Holder.PATCHES:
            raise Untranslatable(f"it gets {picture.holder.value}")
        if picture.is_nested and not takes_structures(part):
            raise Untranslatable("it takes a single image")
        if picture.targets.parts and type(part) not in MINDS_TARGETS:
            raise Untranslatable(f"{name_of(part)} has no translation for masks and boxes")
        picture = translation(part, picture)
    return picture


def name_of(step: Any) -> str:
    """A function's name, or an object's class."""
    return getattr(step, "__name__", type(step).__name__)
