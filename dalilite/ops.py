"""DALI's class API: ``ops.Resize(size=[8, 8])(images)`` is ``fn.resize(images, size=[8, 8])``."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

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
    "tfrecord": ("path", "index_path", "features"),
}


class _Operator:
    """Keeps options until it is called with inputs, and perhaps with further options."""

    _function: Operator

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if self._function in catalogue.MISSING:
            self._function()
        names = _BY_POSITION.get(self._function.__name__, ("device",))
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
    """Operators in a row, each called with the outputs of the one before."""

    def __init__(self, op_list: Sequence[Callable[..., Any]]) -> None:
        self._operators = list(op_list)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """`options` go to the first operator."""
        result: Any = inputs
        for operator in self._operators:
            result = operator(*([result] if isinstance(result, DataNode) else result), **options)
            options = {}
        return result


def _class_path(path: str) -> str:
    """The name within `ops` for a name within `fn`."""
    family, dot, name = path.rpartition(".")
    return (
        family + dot + "".join(_SPELLINGS.get(word, word.capitalize()) for word in name.split("_"))
    )


def class_for(function: Operator, name: str, module: str) -> type:
    """The class of an operator, named as DALI spells the function `name`."""
    members = {"_function": staticmethod(function), "__doc__": function.__doc__}
    return type(_class_path(name), (_Operator,), members | {"__module__": module})


for _path, _function in catalogue.listed(fn):
    _family, _dot, _name = _path.rpartition(".")
    _class = class_for(_function, _name, f"{__name__}{_dot}{_family}")
    catalogue.install(sys.modules[__name__], _class_path(_path), _class)

__all__ = ["Compose"]
__all__ += sorted({_class_path(path).partition(".")[0] for path, _ in catalogue.listed(fn)})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
