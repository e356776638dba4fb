"""`numba_function`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import MAX_AXES, Batch
from dalilite._engine.batches.enums import DALIDataType, to_numpy_type
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import PythonWork, SetUp, by_priority
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.packing import pack
from dalilite.plugin.numba._compiling import Loop, SampleType, compiled, jitted


def _sample_types(
    role: str, dtypes: Sequence[DALIDataType], ndims: Sequence[int]
) -> tuple[SampleType, ...]:
    if not dtypes or len(dtypes) != len(ndims) or not all(0 <= one <= MAX_AXES for one in ndims):
        raise ValueError(
            f"expected a number of axes up to {MAX_AXES} for each of at least one {role}'s types, "
            f"got {list(ndims)} for {len(dtypes)}"
        )
    if DALIDataType.FLOAT16 in dtypes:
        raise TypeError(f"Numba has no float16, which is an {role}'s type; use fn.cast")
    return tuple(map(SampleType, map(np.dtype, map(to_numpy_type, dtypes)), ndims))


@operator(family="plugin.numba.fn")
def numba_function(
    *inputs: DataNode,
    run_fn: Callable[..., Any],
    out_types: Sequence[DALIDataType],
    in_types: Sequence[DALIDataType],
    outs_ndim: Sequence[int],
    ins_ndim: Sequence[int],
    setup_fn: Callable[..., Any] | None = None,
    batch_processing: bool = False,
    blocks: Sequence[int] | None = None,
    threads_per_block: Sequence[int] | None = None,
) -> DataNode | list[DataNode]:
    """Compile a function with Numba, and run it on the pool without the GIL.

    Args:
        run_fn: ``run_fn(*outputs, *inputs)`` fills in the outputs, which start as zeros. It is
            called for several samples at once. Numba checks no index unless the environment has
            ``NUMBA_BOUNDSCHECK=1``, or the function is an ``njit(boundscheck=True)``.
        out_types: Each output's type; and likewise `in_types`.
        outs_ndim: Each output's number of axes; and likewise `ins_ndim`.
        setup_fn: ``setup_fn(outs, ins)`` writes the outputs' shapes, once a batch: the extent of
            output i for sample j on axis k is ``outs[i][j][k]``. By default, each output has the
            shape of the input of its number.
        batch_processing: Whether `run_fn` is called once a batch, on a list for each argument.
        blocks: For a CUDA kernel, which is refused; and likewise `threads_per_block`.
    """
    if blocks or threads_per_block:
        raise NotImplementedError(
            "dalilite runs no CUDA kernel; give a run_fn for the CPU, and no blocks"
        )
    outputs = _sample_types("output", out_types, outs_ndim)
    expected = _sample_types("input", in_types, ins_ndim)
    if len(inputs) != len(expected):
        raise ValueError(f"expected an input for each of {len(expected)} types, got {len(inputs)}")
    if setup_fn is None and tuple(outs_ndim) != tuple(ins_ndim)[: len(outputs)]:
        raise ValueError("expected a setup_fn, since the outputs cannot have the inputs' shapes")
    compiled(run_fn, outputs, expected, batch_processing)  # A function's faults show here.
    options = {"run": run_fn, "measure": setup_fn, "kinds": [outputs, expected]}
    stage = Node(
        _set_up,
        inputs,
        options | {"is_by_batch": batch_processing},
        len(outputs),
        calls_user_code=True,
        mixes=batch_processing,
    )
    return stage.outputs() if len(outputs) > 1 else stage.outputs()[0]


def _shapes(
    context: OpContext,
    inputs: Sequence[Batch],
    outputs: Sequence[SampleType],
    measure: Callable[..., Any] | None,
) -> Sequence[Array]:
    if measure is None:
        return [batch.shapes for batch in inputs[: len(outputs)]]
    shapes = tuple(np.zeros((len(context), kind.ndim), np.int64) for kind in outputs)
    if len(context):
        jitted(measure, checks_bounds=True)(shapes, tuple(one.shapes.copy() for one in inputs))
    extents = np.hstack(shapes)
    context.require(extents >= 0, lambda row: f"setup_fn gave a negative extent: {extents[row]}")
    return shapes


class _Calls:
    """The calls of a function on some batches, which this keeps alive for as long as it runs.

    Attributes:
        errors: What the function raised, by row.
    """

    def __init__(self, loop: Loop, batches: list[Batch]) -> None:
        self.errors: dict[int, Exception] = {}
        self._loop = loop
        self._batches = batches
        columns = [column for batch in batches for column in (batch.addresses, batch.shapes)]
        self._table = np.ascontiguousarray(np.column_stack(columns))
        self._order = by_priority(np.sum([batch.sizes for batch in batches], axis=0))
        self._tickets = np.zeros(1, np.int64)

    def on_whole_batch(self, _: int) -> None:
        self._loop(self._table, self._order, self._tickets, np.zeros(1, np.int64))

    def on_free_rows(self, _: int) -> None:
        """Take rows until none is left. Several threads may do so at once."""
        current = np.zeros(1, np.int64)
        while self._tickets[0] < len(self._order):
            try:
                self._loop(self._table, self._order, self._tickets, current)
            except Exception as error:
                self.errors[int(current[0])] = error


def _set_up(
    context: OpContext,
    *inputs: Batch,
    run: Callable[..., Any],
    measure: Callable[..., Any] | None,
    kinds: list[tuple[SampleType, ...]],
    is_by_batch: bool,
) -> SetUp[list[Batch]]:
    output_kinds, input_kinds = kinds
    for number, (batch, kind) in enumerate(zip(inputs, input_kinds, strict=True)):
        if (batch.dtype, batch.ndim) != kind:
            raise TypeError(
                f"expected input {number} to be {kind.dtype} with {kind.ndim} axes, as in_types "
                f"and ins_ndim say; got {batch.dtype} with {batch.ndim}"
            )
    all_shapes = _shapes(context, inputs, output_kinds, measure)
    outputs = list(map(context.allocate, all_shapes, (kind.dtype for kind in output_kinds)))
    loop, changes_inputs = compiled(run, output_kinds, input_kinds, is_by_batch)
    given = list(inputs)
    for number, batch in enumerate(inputs if changes_inputs else ()):
        # Other stages, the cache and the user's own arrays may share an input's memory.
        given[number] = yield from pack(batch.shared(batch.layout), context.memory)
    calls = _Calls(loop, [*outputs, *given])
    thread_count = min(1 if is_by_batch else context.resources.threads, len(context))
    work = PythonWork(
        calls.on_whole_batch if is_by_batch else calls.on_free_rows, np.zeros(thread_count)
    )
    yield work
    for error in work.errors.values():
        raise error
    context.reject(calls.errors)
    return outputs
