"""The class of each operator, made from its function."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from dalilite import fn
from dalilite._engine.declaring.declare import Operator
from dalilite._engine.graph.nodes import DataNode
from dalilite.fn import _catalogue as catalogue

_SPELLINGS = {
    name.lower(): name
    for name in ["BBox", "COCO", "DL", "MFCC", "MXNet", "RMS", "ROI", "SSD", "TFRecord"]
}
_BY_POSITION = {
    "external_source": ("source", "num_outputs"),
    "python_function": ("function", "num_outputs", "device", "batch_processing"),
    "torch_python_function": ("function", "num_outputs", "device", "batch_processing"),
    "dl_tensor_python_function": ("function", "num_outputs", "device"),
    "numba_function": (
        *("run_fn", "out_types", "in_types", "outs_ndim", "ins_ndim"),
        *("setup_fn", "device", "batch_processing"),
    ),
    "tfrecord": ("path", "index_path", "features"),
}


def positional_options(function: Operator) -> tuple[str, ...]:
    """The options that DALI's class for an operator takes by position."""
    return _BY_POSITION.get(function.__name__, ("device",))


class OperatorClass:
    """Keeps options until it is called with inputs, and perhaps with further options."""

    _function: Operator

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if self._function in catalogue.MISSING:
            self._function()  # It raises, and says why.
        names = positional_options(self._function)
        if len(arguments) > len(names):
            raise TypeError(f"{type(self).__name__} takes only {', '.join(names)} by position")
        self._options = dict(**dict(zip(names, arguments, strict=False)), **options)
        self.device = self._options.get("device", "cpu")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        given = {name: value for name, value in options.items() if value is not None}
        if twice := [name for name in given if self._options.get(name) is not None]:
            raise ValueError(f"{type(self).__name__} got {twice[0]} both when made and when called")
        options = self._options | given
        if self._function is fn.external_source and options.get("batch") is None:
            options["batch"] = not options.get("parallel")  # In DALI, only the class does this.
        return self._function(*inputs, **options)


class Compose:
    """A chain of operators, each called with the outputs of the one before."""

    def __init__(self, op_list: Sequence[Callable[..., Any]]) -> None:
        self._operators = list(op_list)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """`options` go to the first operator."""
        result: Any = inputs
        for operator in self._operators:
            result = operator(*([result] if isinstance(result, DataNode) else result), **options)
            options = {}
        return result


def class_path(path: str) -> str:
    """The name within `ops` for a name within `fn`."""
    family, dot, name = path.rpartition(".")
    words = [_SPELLINGS.get(word, word.capitalize()) for word in name.split("_")]
    return family + dot + "".join(words)


def class_for(function: Operator, name: str, module: str) -> type:
    """The class of an operator, named as DALI spells the function `name`."""
    members = {
        "_function": staticmethod(function),
        "__doc__": function.__doc__,
        "__module__": module,
    }
    return type(class_path(name), (OperatorClass,), members)


def install_all(ops: ModuleType) -> list[str]:
    """Give `ops`, and modules below it, a class for each name in `fn`. Returns its new names."""
    names = set()
    for path, function in catalogue.listed(fn):
        family, dot, name = path.rpartition(".")
        operator_class = class_for(function, name, f"{ops.__name__}{dot}{family}")
        catalogue.install(ops, class_path(path), operator_class)
        names.add(class_path(path).partition(".")[0])
    catalogue.answer_names(ops, lambda: ["Compose", *map(class_path, catalogue.current(fn))])
    return sorted(names)
