"""The text of each generated stub."""

import inspect
import re
import typing
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import dalilite
from dalilite import fn, math
from dalilite._engine.declaring.declare import DECLARATIONS
from dalilite._stubs.annotations import exact_type
from dalilite._stubs.operator_stub import OperatorStub
from dalilite.fn import _aliases as aliases
from dalilite.fn import _catalogue as catalogue
from dalilite.ops import _classes as classes
from dalilite.pipeline import HINTS, Pipeline

_PACKAGE = Path(dalilite.__file__).parent
_MARK = "# Written by `make stubs` from the declarations. Do not edit.\n"
_HEADER = f"""{_MARK}# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false
"""

_ALIASES = """Array Bool Bools CommonOptions CommonOptionsAndSeed DataType Float Floats Form Input
Int Ints Numbers Path PerSample Sample"""
_IMPORTS = {
    "collections.abc": "Callable Iterable Mapping Sequence",
    "typing": "Any Generic Literal ParamSpec Protocol TypedDict TypeVar Unpack overload",
    "dalilite._stubs.aliases": _ALIASES,
    "dalilite.data_node": "DataNode",
    "dalilite.ops._classes": "OperatorClass",
    "dalilite.tfrecord": "Feature",
    "dalilite.types": "DALIDataType DALIImageType DALIInterpType",
}
"""Where a stub finds the names that annotations use. Add any class that a new option takes."""

_OPTIONS_MODULE = "_stubs.options"


def stubs_on_disk() -> dict[Path, str]:
    """The generated stubs that the package has now."""
    texts = {path: path.read_text(encoding="utf-8") for path in _PACKAGE.rglob("*.pyi")}
    return {path: text for path, text in texts.items() if text.startswith(_MARK)}


def generate() -> dict[Path, str]:
    """The stubs that the package should have."""
    bodies = _operator_modules() | {"_stubs.pipeline_options": _pipeline_options()}
    options = re.findall(r"^class (\w+)", "\n".join(bodies[_OPTIONS_MODULE]), re.MULTILINE)
    imports = _IMPORTS | {f"dalilite.{_OPTIONS_MODULE}": " ".join(options)}
    stubs = {}
    for module, lines in bodies.items():
        below = [name for name in bodies if _module_of(name) == module]
        children = sorted(name.rpartition(".")[2] for name in below)
        exports = [f"from dalilite.{module} import {child} as {child}" for child in children]
        body = "\n".join(lines).strip()
        path = _PACKAGE.joinpath(*module.split("."))
        if children or (path / "__init__.py").exists():
            path /= "__init__"
        head = [*_imports_for(body, imports), *exports]
        stubs[path.with_suffix(".pyi")] = "\n".join([_HEADER, *head, "", body]).strip() + "\n"
    return stubs


def _module_of(path: str) -> str:
    return path.rpartition(".")[0]


def _imports_for(body: str, imports: dict[str, str]) -> Iterable[str]:
    defined = set(re.findall(r"^class (\w+)", body, re.MULTILINE))
    needed = set(re.findall(r"\w+", body)) - defined
    if "= dalilite." in body:
        yield "import dalilite"
    for module, names in imports.items():
        if used := [name for name in names.split() if name in needed]:
            yield f"from {module} import {', '.join(used)}"


def _operator_modules() -> dict[str, list[str]]:
    """The lines of each module of `fn`, `ops` and `math`, and of their options' module."""
    bodies = defaultdict[str, list[str]](list)
    bodies["ops"] += ["from dalilite.ops._classes import Compose as Compose", ""]
    bodies["ops"] += ['_Outputs = TypeVar("_Outputs")', ""]

    def place(path: str) -> tuple[list[str], str]:
        """The lines of the module that holds `path`, and the name that it has there."""
        *modules, name = path.split(".")
        for depth in range(1, len(modules)):
            bodies.setdefault(".".join(modules[:depth]), [])
        return bodies[".".join(modules)], name

    for path, operator in catalogue.current(fn).items():
        dict_name = classes.class_path(path.replace(".", "_")) + "Options"
        stub = OperatorStub(DECLARATIONS[operator], dict_name)
        bodies[_OPTIONS_MODULE] += stub.typed_dict()
        lines, name = place(f"fn.{path}")
        lines += stub.function(name)
        lines, name = place(f"ops.{classes.class_path(path)}")
        summary = f"The class for `fn.{path}`, which describes the options."
        lines += stub.operator_class(name, summary, classes.positional_options(operator))

    for root, spelling in ("fn", str), ("ops", classes.class_path):
        for old, new in aliases.OPERATORS.items():
            old_path, new_path = f"{root}.{spelling(old)}", f"{root}.{spelling(new)}"
            if _module_of(old_path) not in bodies:  # It holds only older names.
                old_path, new_path = _module_of(old_path), _module_of(new_path)
            lines, name = place(old_path)
            alias = f"{name} = dalilite.{new_path}"
            if alias not in lines:
                lines.append(alias)

    for name, operator in catalogue.listed(math):
        bodies["math"] += OperatorStub(DECLARATIONS[operator], "").function(
            name, operator.__doc__ or ""
        )
    return bodies


def _pipeline_options() -> list[str]:
    """The options of `Pipeline`, and the function that `pipeline_def` makes, which takes them."""
    annotations = typing.get_type_hints(Pipeline.__init__)
    names = [name for name in inspect.signature(Pipeline).parameters if name != "hints"]
    options = [f"{name}: {exact_type(annotations[name])}" for name in names]
    return [
        '_P = ParamSpec("_P")',
        '_Pipeline = TypeVar("_Pipeline", covariant=True)',
        "",
        "class PipelineOptions(TypedDict, total=False):",
        *(f"    {option}" for option in options),
        *(f"    {name}: object" for name in sorted(HINTS)),
        "",
        "class PipelineFactory(Protocol[_P, _Pipeline]):",
        "    __name__: str",
        "    @overload",
        "    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Pipeline: ...",
        "    # Types cannot add keywords to a ParamSpec, so this one takes any other argument.",
        "    @overload",
        "    def __call__(",
        "        self,",
        "        *args: Any,",
        *(f"        {option} = ...," for option in options),
        "        **kwargs: Any,",
        "    ) -> _Pipeline: ...",
    ]
