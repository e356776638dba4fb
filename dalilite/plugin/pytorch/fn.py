"""The operator that calls a function on PyTorch's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dalilite import fn
from dalilite._engine.declaring.declare import DECLARATIONS, operator
from dalilite._engine.graph.nodes import DataNode


def _tensors(given: Any) -> Any:
    return list(map(_tensors, given)) if isinstance(given, list) else torch.from_numpy(given)


@operator(family="plugin.pytorch.fn")
def torch_python_function(
    *inputs: DataNode,
    function: Callable[..., Any],
    num_outputs: int = 1,
    batch_processing: bool = False,
    output_layouts: Sequence[str] = (),
) -> DataNode | list[DataNode] | None:
    """As `fn.python_function`, with tensors in the host's memory in place of arrays."""
    return DECLARATIONS[fn.python_function].function(
        *inputs,
        function=lambda *given: function(*map(_tensors, given)),
        num_outputs=num_outputs,
        batch_processing=batch_processing,
        output_layouts=output_layouts,
    )
