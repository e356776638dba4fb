"""Stand-ins for those functions of DALI that can do nothing here."""

from collections.abc import Callable
from typing import NoReturn


def unavailable(name: str, advice: str) -> Callable[..., NoReturn]:
    """A function or a method that only raises, and says what to use."""

    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError(f"dalilite has no {name}: {advice}")

    refuse.__doc__ = f"Not available: {advice}."
    return refuse
