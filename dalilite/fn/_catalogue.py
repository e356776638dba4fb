"""Every operator by its name within `fn`, for `ops`, the reference and the older names.

An operator's module is imported when its name is first used. Importing all of them would add a
quarter to the time until a program's first batch.
"""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from inspect import isfunction
from operator import attrgetter
from types import ModuleType

from dalilite._engine.declaring.declare import DECLARATIONS, Operator
from dalilite._engine.graph.spelling import did_you_mean
from dalilite._unavailable import unavailable
from dalilite.fn import _aliases as aliases

MISSING: set[Operator] = set()
"""The stand-ins that only say why an operator is missing."""


_LOADERS: dict[str, dict[str, Callable[[], Operator]]] = defaultdict(dict)
"""By a module's name and then a member's, what gives that member on its first use."""


def _imported(home: str, name: str) -> Operator:
    return getattr(import_module(f"dalilite.operators.{home}"), name)


def export(module_name: str, homes: Mapping[str, Sequence[str]]) -> list[str]:
    """Give a module operators, and return their names.

    Args:
        module_name: The module within `fn`.
        homes: For each module within `operators`, its names: "name", or "name as other_name".
    """
    loaders = _LOADERS[module_name]
    for home, entries in homes.items():
        for entry in entries:
            name, _, other_name = entry.partition(" as ")
            loaders[other_name or name] = functools.partial(_imported, home, name)
    return list(loaders)


def _names_in(module: ModuleType) -> list[str]:
    return sorted({*vars(module), *_LOADERS[module.__name__]})


def listed(family: ModuleType, prefix: str = "") -> Iterator[tuple[str, Operator]]:
    """The operators of a module and of the modules below it, each with its path."""
    for name in _names_in(family):
        member = getattr(family, name)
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


def _parent_of(family: ModuleType, path: str) -> tuple[ModuleType, str]:
    """The module that holds a path's last name, and that name. Missing modules are made."""
    *parents, name = path.split(".")
    for parent in parents:
        full_name = f"{family.__name__}.{parent}"
        child = sys.modules.setdefault(full_name, ModuleType(full_name))
        setattr(family, parent, child)
        family = child
    return family, name


def install(family: ModuleType, path: str, member: object) -> None:
    """Give a module a member. Modules on the way there are made, and can be imported."""
    setattr(*_parent_of(family, path), member)


def answer_names(root: ModuleType, paths: Callable[[], Iterable[str]]) -> None:
    """Have a module and those below it load their operators, and answer a typo with a suggestion.

    `paths` gives the names within `root` that are worth suggesting.
    """

    def find(module: ModuleType, name: str) -> Operator:
        if load := _LOADERS[module.__name__].get(name):
            setattr(module, name, operator := load())
            return operator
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
            install(module, "__getattr__", functools.partial(find, module))
            install(module, "__dir__", functools.partial(_names_in, module))


def complete(fn: ModuleType) -> None:
    """Add the older names, the stand-ins for missing operators, and suggestions for typos."""
    for old, new in aliases.OPERATORS.items():
        family, name = _parent_of(fn, old)
        # One that has other defaults is an operator of its own, and so is there already.
        _LOADERS[family.__name__].setdefault(name, functools.partial(attrgetter(new), fn))
    for reason, paths in aliases.MISSING.items():
        for path in paths:
            stand_in = unavailable(path, reason)
            MISSING.add(stand_in)
            install(fn, path, stand_in)
    answer_names(fn, lambda: current(fn))
