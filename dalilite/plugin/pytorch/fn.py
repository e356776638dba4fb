"""The operator that calls a function on PyTorch's tensors."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

from dalilite import fn
from dalilite._engine.declaring.declare import Operator, operator
from dalilite._engine.graph.nodes import DataNode
from dalilite.operators.external.python_function import FunctionOptions, record_function

__all__ = ["torch_python_function"]

Signature = TypeVar("Signature")


def _typed_as(model: Signature) -> Callable[[Operator], Signature]:
    """Reuse the stub of an operator with the same options, so that writing stubs needs no torch."""
    return lambda function: cast(Signature, function)


def _tensors(given: Any) -> Any:
    return list(map(_tensors, given)) if isinstance(given, list) else torch.from_numpy(given)


@_typed_as(fn.python_function)
@operator(family="plugin.pytorch.fn")
def torch_python_function(
    *inputs: DataNode, calling: FunctionOptions
) -> DataNode | list[DataNode] | None:
    """As `fn.python_function`, with tensors in the host's memory in place of arrays."""
    return record_function(inputs, calling.given_through(_tensors))
