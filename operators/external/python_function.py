"""`fn.python_function` and `dl_tensor_python_function`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import DECLARATIONS, operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.context import OpContext, Outcomes


@operator
def python_function(
    *inputs: DataNode,
    function: Callable[..., Any],
    num_outputs: int = 1,
    batch_processing: bool = False,
    output_layouts: Sequence[str] = (),
) -> DataNode | list[DataNode] | None:
    """Call a Python function on the pool.

    Calls for single samples run on several threads at once, the largest first, so the function
    must not depend on their order. With `batch_processing`, or with no inputs, calls come one at a
    time and in order.

    Args:
        inputs: Passed as NumPy arrays. Each is a copy, which the function may change.
        function: Returns an array for each output.
        num_outputs: How many. With none, the function still runs.
        batch_processing: Whether it is called once a batch, on lists of arrays, to return lists.
        output_layouts: The layouts of the first outputs; a single one is for all.
    """
    if num_outputs < 0 or len(output_layouts) > max(num_outputs, 1):
        raise ValueError(f"got {len(output_layouts)} layouts for num_outputs={num_outputs}")
    layouts = list(output_layouts) * (num_outputs if len(output_layouts) == 1 else 1)
    options = {"function": function, "layouts": (layouts + [""] * num_outputs)[:num_outputs]}
    context = Node(
        _by_batch if batch_processing else _by_sample,
        inputs,
        options,
        num_outputs,
        ordered=batch_processing or not inputs,
    )
    if not num_outputs:
        context.preserve()
        return None
    return context.outputs() if num_outputs > 1 else context.outputs()[0]


def _capsules(given: Array | list[Array]) -> Any:
    return list(map(_capsules, given)) if isinstance(given, list) else given.__dlpack__()


@operator(hints=["synchronize_stream"], stored_defaults={"batch_processing": False})
def dl_tensor_python_function(
    *inputs: DataNode,
    function: Callable[..., Any],
    num_outputs: int = 1,
    batch_processing: bool = True,
    output_layouts: Sequence[str] = (),
) -> DataNode | list[DataNode] | None:
    """As `python_function`, with DLPack capsules in the host's memory in place of arrays.

    It is called once a batch unless `batch_processing` is False.
    """
    return DECLARATIONS[python_function].function(
        *inputs,
        function=lambda *given: function(*map(_capsules, given)),
        num_outputs=num_outputs,
        batch_processing=batch_processing,
        output_layouts=output_layouts,
    )


def _unpack(returned: Any, count: int) -> Sequence[Any]:
    if count == 1 and not (isinstance(returned, tuple) and len(returned) == 1):
        returned = [returned]
    if count == 0 and returned is None:
        return []
    if not isinstance(returned, tuple | list) or len(returned) != count:
        raise TypeError(f"expected the function to return {count} outputs, got {returned!r:.80}")
    return returned


def _kept(sample: Any) -> Array:
    # A copy, because the function may write its next result into the same array.
    return plain(sample).copy()


def _by_sample(
    context: OpContext, *inputs: Batch, function: Callable[..., Any], layouts: list[str]
) -> SetUp[list[Batch]]:
    def call(row: int) -> list[Array]:
        returned = function(*(batch[row].copy() for batch in inputs))
        return [_kept(output) for output in _unpack(returned, len(layouts))]

    cost = sum((batch.sizes for batch in inputs), np.zeros(len(context), np.int64))

    def compute(rows: Array) -> SetUp[Outcomes]:
        jobs = PythonWork(call, cost, rows, serial=not inputs)
        yield jobs
        return jobs.results, jobs.errors

    return _batches((yield from context.once(compute)), layouts)


def _batches(samples: list[Sequence[Array]], layouts: list[str]) -> list[Batch]:
    return [Batch.borrow([one[at] for one in samples], layout) for at, layout in enumerate(layouts)]


def _by_batch(
    context: OpContext, *inputs: Batch, function: Callable[..., Any], layouts: list[str]
) -> SetUp[list[Batch]]:
    def call(_: int) -> list[list[Array]]:
        returned = function(
            *([batch[row].copy() for row in range(len(context))] for batch in inputs)
        )
        return [list(map(_kept, output)) for output in _unpack(returned, len(layouts))]

    def compute(rows: Array) -> SetUp[Outcomes]:
        # After a skip, no row is new, and the function is not called again.
        jobs = PythonWork(call, np.zeros(min(len(rows), 1)))
        yield jobs
        if jobs.errors:
            raise jobs.errors[0]
        outputs = jobs.results.get(0, [])
        for samples in outputs:
            if len(samples) != len(context):
                raise ValueError(
                    f"expected the function to return {len(context)} samples, got {len(samples)}"
                )
        return {row: [samples[row] for samples in outputs] for row in rows.tolist()}, {}

    return _batches((yield from context.once(compute)), layouts)
