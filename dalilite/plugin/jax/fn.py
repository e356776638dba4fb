"""The operator that calls a function on JAX's arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.stages.context import OpContext
from dalilite.operators.external.python_function import FunctionOptions, record_function
from dalilite.plugin.jax import arrays

__all__ = ["jax_function"]


def jax_function(
    function: Callable[..., Any] | None = None,
    num_outputs: int = 1,
    output_layouts: str | Sequence[str] | None = None,
    sharding: Any = None,
    device: str | None = None,
    preserve: bool = True,
) -> Callable[..., Any]:
    """Turn a function of batches, each as one of JAX's arrays, into an operator.

    Args:
        function: Takes and returns arrays whose first axis counts the samples.
        num_outputs: How many it returns.
        output_layouts: By default, an output with as many axes as the input in its place has that
            one's layout.
        sharding: Over processes of one device each: the function then sees the batches of all.
        device: ``"gpu"`` only marks the outputs. By default they are marked as the inputs are.
        preserve: Whether it runs even if no output needs it.
    """
    if sharding is not None and len(sharding.addressable_devices) != 1:
        raise ValueError("expected a sharding that has one device in each process")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def record(*inputs: DataNode) -> Any:
            return _jax_function(
                *inputs,
                function=functools.partial(_call_on_arrays, function, sharding),
                num_outputs=num_outputs,
                output_layouts=output_layouts,
                device=device,
                preserve=preserve,
            )

        return record

    return decorate if function is None else decorate(function)


def _call_on_arrays(
    function: Callable[..., Any], sharding: Any, *inputs: list[Array]
) -> tuple[Array, ...]:
    given = [arrays.on_device(np.stack(samples)) for samples in inputs]
    if sharding is not None:
        given = [arrays.sharded([one], sharding) for one in given]
    returned = function(*given)
    if not isinstance(returned, tuple | list):
        returned = () if returned is None else (returned,)
    return tuple(
        np.asarray(one if sharding is None else one.addressable_data(0)) for one in returned
    )


@operator(family="plugin.jax.fn")
def _jax_function(
    *inputs: DataNode,
    function: Callable[..., Any],
    num_outputs: int,
    output_layouts: Sequence[str] | None = None,
) -> DataNode | list[DataNode] | None:
    calling = FunctionOptions(function, num_outputs, True, output_layouts or ())
    if (recorded := record_function(inputs, calling)) is None or output_layouts is not None:
        return recorded
    outputs = recorded if isinstance(recorded, list) else [recorded]
    for place, model in enumerate(inputs[:num_outputs]):
        outputs[place] = node(_with_layout_of, outputs[place], model)
    return outputs if num_outputs > 1 else outputs[0]


def _with_layout_of(context: OpContext, output: Batch, model: Batch) -> Batch:
    return output.shared(model.layout) if output.ndim == model.ndim else output
