"""Which layer may import which, and what each module and operator must come with."""

import ast
import graphlib
import importlib.util
import re
import sys
from pathlib import Path

from bench.catalogue import CASES
from dalilite import fn
from dalilite.fn import _catalogue as catalogue

ROOT = Path(__file__).parents[2]
ENGINE = [
    "batches",
    "pool",
    "sampling",
    "stages",
    "rows",
    "outputs",
    "graph",
    "execution",
    "declaring",
]
LAYERS = ["_jit", *(f"_engine.{name}" for name in ENGINE), "operators", "public", "plugin", "cli"]

# An operator's folder may also import whatever those that it lists may import.
DOMAINS = {
    "expressions": set(),
    "external": set(),
    "tensor": {"expressions"},
    **{name: {"tensor"} for name in ["colour", "filters", "geometry", "image", "nn"]},
    "segmentation": {"tensor"},
    "pillow": {"colour", "geometry"},
    "random": {"image"},
    "audio": {"random"},
    "boxes": {"geometry", "random"},
    "decoders": {"audio", "colour", "image"},
    "readers": {"decoders"},
}
# Besides NumPy, each library is for the packages that are named here alone.
LIBRARIES = {
    "astropy": ["operators.readers"],
    "cloudpickle": ["_engine.pool", "_engine.declaring", "pickling", "pipeline"],
    "av": ["operators.decoders.ffmpeg"],
    "fsspec": ["operators.readers"],
    "imagecodecs": ["operators.decoders"],
    "isal": ["operators.decoders"],
    "jax": ["plugin.jax"],
    "llvmlite": ["_jit"],
    "malt": ["_engine.declaring"],
    "numba": ["_jit", "plugin.numba"],
    "paddle": ["plugin.paddle"],
    "PIL": [
        "_engine.outputs",
        "_engine.declaring",
        "operators.decoders",
        "operators.image",
        "operators.readers",
        "compiling",
        "cli",
    ],
    "pyarrow": ["operators.readers.table", "cli.writers"],
    "ray": ["cli"],
    "rich": ["cli"],
    "soundfile": ["operators.decoders", "cli"],
    "tensorflow": ["plugin.tf"],
    "tifffile": ["operators.decoders"],
    "timm": ["compiling"],
    "torch": ["compiling", "experimental", "plugin"],
    "torchvision": ["compiling", "experimental", "plugin"],
    "transformers": ["compiling"],
    "typer": ["cli"],
    "typing_extensions": ["plugin"],
}


def _name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    return name if parts[0] == "dalilite" else f"dalilite.{name}"


# In a checkout, dalilite/operators.py only mounts the folder of that name.
MODULES = {
    _name(path): path for top in ("dalilite", "operators") for path in ROOT.glob(f"{top}/**/*.py")
}
TREES = {name: ast.parse(path.read_bytes()) for name, path in MODULES.items()}


def _imports(module):
    """All modules that one imports: also inside functions, by name, and for type checking."""
    package = module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]
    for statement in ast.walk(TREES[module]):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            base = importlib.util.resolve_name(relative, package)
            members = (f"{base}.{alias.name}" for alias in statement.names)
            yield from (member if member in MODULES else base for member in members)
        elif isinstance(statement, ast.Call) and "import_module" in ast.unparse(statement.func):
            # A lazy package lists its names for type checkers too. The catalogue's are below.
            if module not in ("dalilite._lazy", "dalilite.fn._catalogue"):
                yield ast.literal_eval(statement.args[0])
        elif isinstance(statement, ast.Call) and ast.unparse(statement.func) == "_catalogue.export":
            yield from (f"dalilite.operators.{one}" for one in ast.literal_eval(statement.args[1]))


def _is_in(module, package):
    return f"{module}.".startswith(f"dalilite.{package}.")


def _layer(module):
    found = [layer for layer in LAYERS if _is_in(module, layer)]
    return LAYERS.index(found[0] if found else "public")


def _reach(domain):
    return {domain}.union(*map(_reach, DOMAINS[domain]))


def _may_import(module, target):
    library = target.partition(".")[0]
    if library != "dalilite":
        homes = LIBRARIES.get(library, [])
        return library in {*sys.stdlib_module_names, "numpy"} or any(
            _is_in(module, one) for one in homes
        )
    if _is_in(module, "operators") and _is_in(target, "operators"):
        return target.split(".")[2] in _reach(module.split(".")[2])
    return _layer(target) <= _layer(module)


def test_modules_import_only_their_own_layer_and_those_below():
    pairs = [(module, target) for module in MODULES for target in _imports(module)]
    assert [pair for pair in pairs if not _may_import(*pair)] == []


def test_no_imports_form_a_cycle():
    graph = {module: set(_imports(module)) - {module} for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(MODULES)


def _private_attributes(tree):
    attributes = [one for one in ast.walk(tree) if isinstance(one, ast.Attribute)]
    return [one for one in attributes if one.attr[0] == "_" and one.attr[:2] != "__"]


def _numba_internals(tree):
    """What a module takes from Numba besides its top level, its types and its extension API."""
    public = {"numba", "numba.types", "numba.extending"}
    for one in ast.walk(tree):
        if isinstance(one, ast.Import):
            paths = [alias.name for alias in one.names]
        elif isinstance(one, ast.ImportFrom) and one.module in public:
            paths = [f"{one.module}.{alias.name}" for alias in one.names]
        elif isinstance(one, ast.ImportFrom):
            paths = [one.module or ""]
        else:
            paths = [ast.unparse(one)] if isinstance(one, ast.Attribute) else []
        yield from (path for path in paths if re.match(r"numba\.(core|np|cpython|misc)\b", path))
    owners_and_names = [(ast.unparse(one.value), one.attr) for one in _private_attributes(tree)]
    yield from (name for owner, name in owners_and_names if owner != "self")


def test_one_file_has_all_use_of_numbas_private_api():
    jit = [name for name in MODULES if _is_in(name, "_jit")]
    users = [name for name in jit if list(_numba_internals(TREES[name]))]
    assert users == ["dalilite._jit.numba_internals"]


def test_each_public_module_lists_its_names():
    public = [name for name in MODULES if LAYERS[_layer(name)] == "public" and "._" not in name]
    fronts = [name for name in public if name.count(".") < 2 or _is_in(name, "fn")]
    names = {name: {getattr(one, "id", "") for one in ast.walk(TREES[name])} for name in fronts}
    unlisted = [name for name in fronts if "__all__" not in names[name]]
    assert unlisted == []


def test_the_plugins_and_the_command_line_use_no_private_attribute_of_another_package():
    faults = []
    for package in "plugin", "cli":
        trees = {name: tree for name, tree in TREES.items() if _is_in(name, package)}
        own = {
            one.attr
            for tree in trees.values()
            for one in _private_attributes(tree)
            if ast.unparse(one.value) == "self"
        }
        allowed = own | {"_asdict", "_fields", "_make", "_replace"}
        used = [
            (name, one.attr) for name, tree in trees.items() for one in _private_attributes(tree)
        ]
        faults += [(name, attr) for name, attr in used if attr not in allowed]
    assert faults == []


def test_every_operator_has_a_benchmark():
    assert catalogue.current(fn).keys() - CASES.keys() == set()
