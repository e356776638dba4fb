"""The plugin's names that need the operators, and so Numba."""

from typing import TYPE_CHECKING

import dalilite.plugin.pytorch.fn as fn
from dalilite.ops._classes import class_for
from dalilite.plugin.base_iterator import LastBatchPolicy
from dalilite.plugin.pytorch.autograd import conv2d
from dalilite.plugin.pytorch.handover import feed_ndarray, to_torch_type
from dalilite.plugin.pytorch.iterators import (
    DALIClassificationIterator,
    DALIGenericIterator,
    DALIRaggedIterator,
)
from dalilite.plugin.pytorch.loader import Loader

if TYPE_CHECKING:
    from dalilite.ops import PythonFunction as TorchPythonFunction
else:
    TorchPythonFunction = class_for(fn.torch_python_function, "torch_python_function", __package__)

__all__ = [
    "DALIClassificationIterator",
    "DALIGenericIterator",
    "DALIRaggedIterator",
    "LastBatchPolicy",
    "Loader",
    "TorchPythonFunction",
    "conv2d",
    "feed_ndarray",
    "fn",
    "to_torch_type",
]
