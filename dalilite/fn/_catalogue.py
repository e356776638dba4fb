"""Every operator by its name within `fn`, for `ops`, the reference and the older names."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from inspect import isfunction
from types import ModuleType
from typing import Any, NoReturn

from dalilite._engine.declaring.declare import DECLARATIONS, Operator
from dalilite._engine.graph.spelling import did_you_mean
from dalilite.fn import _aliases as aliases

MISSING: set[Operator] = set()
"""The stand-ins that only say why an operator is missing."""


def listed(family: ModuleType, prefix: str = "") -> Iterator[tuple[str, Operator]]:
    """The operators of a module and of the modules below it, each with its path."""
    for name, member in sorted(vars(family).items()):
        if isinstance(member, ModuleType) and member.__name__ == f"{family.__name__}.{name}":
            yield from listed(member, f"{prefix}{name}.")
        elif (
            isfunction(member)
            and (member in DECLARATIONS or member in MISSING)
            and not name.startswith("_")
        ):
            yield prefix + name, member


def current(fn: ModuleType) -> dict[str, Operator]:
    """The operators that there are, without their older names."""
    return {
        path: operator
        for path, operator in listed(fn)
        if path not in aliases.OPERATORS and operator not in MISSING
    }


def install(family: ModuleType, path: str, member: object) -> None:
    """Give a module a member. Modules on the way there are made, and can be imported."""
    *parents, name = path.split(".")
    for parent in parents:
        full_name = f"{family.__name__}.{parent}"
        child = sys.modules.setdefault(full_name, ModuleType(full_name))
        setattr(family, parent, child)
        family = child
    setattr(family, name, member)


def suggest_names(root: ModuleType, paths: Callable[[], Iterable[str]]) -> None:
    """Have a module, and the modules below it, answer an unknown name with the nearest one.

    `paths` gives the names within `root` that are worth suggesting.
    """

    def refuse(module: ModuleType, name: str) -> NoReturn:
        complaint = f"module {module.__name__!r} has no attribute {name!r}"
        if not name.startswith("_"):  # Tools probe modules for special names all the time.
            root_name = root.__name__.removeprefix("dalilite.")
            known = {f"{root_name}.{path}" for path in paths()}
            known |= {path.rpartition(".")[0] for path in known} - {root_name}
            own_prefix = module.__name__.removeprefix("dalilite.") + "."
            own = sorted(path for path in known if path.startswith(own_prefix))
            complaint += did_you_mean(name, own) or did_you_mean(name, sorted(known))
        # With `name` given, and no `obj`, Python adds no suggestion of its own.
        raise AttributeError(complaint, name=name)

    for full_name, module in list(sys.modules.items()):
        if f"{full_name}.".startswith(f"{root.__name__}.") and "._" not in full_name:
            install(module, "__getattr__", functools.partial(refuse, module))


def _missing(path: str, reason: str) -> Operator:
    def refuse(*inputs: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(f"dalilite has no {path}: {reason}")

    MISSING.add(refuse)
    return refuse


def complete(fn: ModuleType) -> None:
    """Add the older names, the stand-ins for missing operators, and suggestions for typos."""
    for old, new in aliases.OPERATORS.items():
        if not hasattr(fn, old):  # One that has other defaults is an operator of its own.
            install(fn, old, functools.reduce(getattr, new.split("."), fn))
    for reason, paths in aliases.MISSING.items():
        for path in paths:
            install(fn, path, _missing(path, reason))
    suggest_names(fn, lambda: current(fn))
