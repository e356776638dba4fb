"""Which folder may import which, and what each operator must come with."""

import ast
import graphlib
import importlib.util
import sys
from pathlib import Path

import pytest

from bench.catalogue import CASES
from dalilite import fn
from dalilite.fn import _catalogue as catalogue

ROOT = Path(__file__).parents[2]
ANYWHERE = sys.stdlib_module_names | {"numpy"}

# An operator's folder may also import the engine, and whatever those that it lists may import.
OPERATORS = {
    "expressions": set(),
    "external": set(),
    "tensor": {"expressions"},
    **{name: {"tensor"} for name in ["audio", "colour", "filters", "geometry", "image", "nn"]},
    "segmentation": {"tensor"},
    "random": {"image"},
    "boxes": {"geometry", "random"},
    "decoders": {"audio", "colour", "image", "imagecodecs", "isal", "PIL", "soundfile", "tifffile"},
    "readers": {"decoders", "fsspec"},
}
ALLOWED = OPERATORS | {
    "jit": {"llvmlite", "numba"},
    "engine": {"jit", "cloudpickle", "malt", "PIL"},
    "api": {"engine", *OPERATORS},
    "plugin": {"api", "torch"},
    "cli": {"api", "PIL", "ray", "rich", "soundfile", "typer"},
}
API = {"__init__", "auto_aug", "fn", "math", "nn", "operators", "ops", "pipeline_def", "recipes"}


def _part(module):
    top, first, second, *_ = *module.split("."), "", ""
    if top != "dalilite":
        return "api" if top == "operators" else top
    if first == "operators" and second in OPERATORS:
        return second
    return "api" if first in API else first if first in ("jit", "plugin", "cli") else "engine"


def _reach(part):
    direct = ALLOWED.get(part, set()) | ({"engine"} if part in OPERATORS else set())
    # A library is for the part that names it alone.
    return {part, *direct, *(far for one in direct for far in _reach(one) if far in ALLOWED)}


def _imports(path, package):
    for statement in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            name = "." * statement.level + (statement.module or "")
            base = importlib.util.resolve_name(name, package)
            yield from (f"{base}.{alias.name}" for alias in statement.names)


@pytest.mark.parametrize(("folder", "prefix"), [("dalilite", ""), ("operators", "dalilite.")])
def test_folders_import_only_those_below_them(folder, prefix):
    graphlib.TopologicalSorter(ALLOWED).prepare()
    faults = []
    for path in (ROOT / folder).rglob("*.py"):
        module = prefix + ".".join(path.relative_to(ROOT).with_suffix("").parts)
        allowed = ANYWHERE | _reach(_part(module))
        names = _imports(path, module.rpartition(".")[0])
        faults += [(module, name) for name in names if _part(name) not in allowed]
    assert faults == []


def test_every_operator_has_a_benchmark():
    assert catalogue.current(fn).keys() - CASES.keys() == set()
