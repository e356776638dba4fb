"""`fn.python_function` and `dl_tensor_python_function`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array, Sample, own_copy
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.python_jobs import map_on_pool
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.stages.context import OpContext, Outcomes
from dalilite._engine.stages.packing import copied


class FunctionOptions(NamedTuple):
    """The options of the operators that call a user's function.

    Args:
        function: Returns an array or a `str` for each output.
        num_outputs: How many outputs there are. With none, the function still runs.
        batch_processing: Whether it is called once a batch, on lists of samples, to return lists.
        output_layouts: The layouts of the first outputs; a single one is for all.
    """

    function: Callable[..., Any]
    num_outputs: int = 1
    batch_processing: bool = False
    output_layouts: Sequence[str] = ()

    def given_through(self, convert: Callable[[Any], Any]) -> "FunctionOptions":
        """The same options, for a function that takes what `convert` makes of each array."""
        function = self.function

        def converted(given: Sample | list[Sample]) -> Any:
            if isinstance(given, list):
                return [one if isinstance(one, str) else convert(one) for one in given]
            return given if isinstance(given, str) else convert(given)

        return self._replace(function=lambda *arguments: function(*map(converted, arguments)))


@operator
def python_function(
    *inputs: DataNode, calling: FunctionOptions
) -> DataNode | list[DataNode] | None:
    """Call a Python function on the pool.

    Calls for single samples run on several threads at once, the largest first, so the function
    must not depend on their order. With `batch_processing`, or with no inputs, calls come one at a
    time and in order.

    Args:
        inputs: Passed as NumPy arrays, or text as `str`. Each is a copy, which the function may
            change.
    """
    return record_function(inputs, calling)


@operator(hints=["synchronize_stream"], stored_defaults={"batch_processing": False})
def dl_tensor_python_function(
    *inputs: DataNode, batch_processing: bool = True, calling: FunctionOptions
) -> DataNode | list[DataNode] | None:
    """As `python_function`, with DLPack capsules in the host's memory in place of arrays.

    It is called once a batch unless `batch_processing` is False.
    """
    calling = calling._replace(batch_processing=batch_processing)
    return record_function(inputs, calling.given_through(np.ndarray.__dlpack__))


def record_function(
    inputs: tuple[DataNode, ...], calling: FunctionOptions
) -> DataNode | list[DataNode] | None:
    """Record the stage that calls a user's function, and return its outputs."""
    count = calling.num_outputs
    layouts = list(calling.output_layouts)
    if count < 0 or len(layouts) > max(count, 1):
        raise ValueError(f"got {len(layouts)} layouts for num_outputs={count}")
    if len(layouts) == 1:
        layouts *= count
    layouts += [""] * (count - len(layouts))
    stage = Node(
        _by_batch if calling.batch_processing else _by_sample,
        inputs,
        {"function": calling.function, "layouts": layouts},
        count,
        ordered=calling.batch_processing or not inputs,
        calls_user_code=True,
    )
    if not count:
        stage.preserve()
        return None
    return stage.outputs() if count > 1 else stage.outputs()[0]


def _unpack(returned: Any, count: int) -> Sequence[Any]:
    """What the function returned, as one item for each of `count` outputs."""
    if count == 1 and not (isinstance(returned, tuple) and len(returned) == 1):
        returned = [returned]
    if count == 0 and returned is None:
        return []
    if not isinstance(returned, tuple | list) or len(returned) != count:
        raise TypeError(f"expected the function to return {count} outputs, got {returned!r:.80}")
    return returned


def _by_sample(
    context: OpContext, *inputs: Batch, function: Callable[..., Any], layouts: list[str]
) -> SetUp[list[Batch]]:
    def call(row: int) -> list[Sample]:
        returned = function(*(own_copy(batch.sample(row)) for batch in inputs))
        # Copies, because the function may write its next result into the same array.
        return [own_copy(output) for output in _unpack(returned, len(layouts))]

    cost = sum((batch.sizes for batch in inputs), np.zeros(len(context), np.int64))

    def compute(rows: Array) -> SetUp[Outcomes]:
        work = PythonWork(call, cost, rows, serial=not inputs)
        yield work
        return work.results, work.errors

    return _batches((yield from context.once(compute)), layouts)


def _batches(samples: list[Sequence[Sample]], layouts: list[str]) -> list[Batch]:
    """A batch for each output, from each row's outputs."""
    return [
        Batch.borrow([outputs[index] for outputs in samples], layout)
        for index, layout in enumerate(layouts)
    ]


def _by_batch(
    context: OpContext, *inputs: Batch, function: Callable[..., Any], layouts: list[str]
) -> SetUp[list[Batch]]:
    fresh: list[Batch] = []

    def compute(rows: Array) -> SetUp[Outcomes]:
        # After a skip, no row is new, and the function is not called again.
        outputs = (yield from _called(context, function, inputs, layouts)) if len(rows) else []
        if len(rows) == len(context):
            fresh.extend(outputs)
        return {row: (outputs, row) for row in rows.tolist()}, {}

    places = yield from context.once(compute)
    return fresh or _batches([[one.sample(row) for one in made] for made, row in places], layouts)


def _called(
    context: OpContext, function: Callable[..., Any], inputs: Sequence[Batch], layouts: list[str]
) -> SetUp[list[Batch]]:
    """Call a function on lists of samples. It gets copies, and what it returns is copied too.

    The stage is `ordered`, so the function's next call comes after those copies have ended.
    """
    arguments = []
    for batch in inputs:
        own = yield from copied(batch, context.memory)
        arguments.append(own.samples())

    def call(lists: Sequence[Any]) -> list[Batch]:
        returned = _unpack(function(*lists), len(layouts))
        return list(map(Batch.borrow, map(_listed, returned), layouts))

    [borrowed] = yield from map_on_pool(call, [arguments])
    outputs = []
    for batch in borrowed:
        if len(batch) != len(context):
            raise ValueError(
                f"expected the function to return {len(context)} samples, got {len(batch)}"
            )
        outputs.append((yield from copied(batch, context.memory)))
    return outputs


def _listed(samples: Iterable[Any]) -> list[Any]:
    """A generator may write each sample into one array, so its samples are copied as they come."""
    is_stored = isinstance(samples, list | tuple | np.ndarray)
    return list(samples if is_stored else map(own_copy, samples))
