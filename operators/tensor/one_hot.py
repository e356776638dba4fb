"""`fn.one_hot`."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import output_dtype, saturated, untyped
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, Pointer, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer

_RUN = 1 << 12


class _Form(NamedTuple):
    source: np.dtype[Any]
    unit: np.dtype[Any]


@fragment
def _class_at(source: Pointer) -> Value:
    return convert(source.load(), np.float64)


@pool_kernel(
    source=ADDRESS, target=ADDRESS, outer="i8", inner="i8", classes="i8", on="i8", off="i8"
)
def _encode(job: Any, thread: Any, variant: _Form) -> int:
    # Runs of whole blocks of `classes` by `inner` are filled, and marked while they are cached.
    source, target = pointer(job.source, variant.source), pointer(job.target, variant.unit)
    inner, classes, on, off = job.inner, job.classes, job.on, job.off
    step = max(_RUN // max(classes * inner, 1), 1)
    for start in range(0, job.outer, step):
        blocks = min(step, job.outer - start)
        for at in range(blocks * classes * inner):
            target[at] = off
        for _ in range(blocks):
            for at in range(inner):
                number = _class_at(source + at)
                if -1 < number < classes:
                    target[int(number) * inner + at] = on
            source, target = source + inner, target + classes * inner
    return 0


@operator
def one_hot(
    labels: DataNode,
    /,
    *,
    num_classes: int,
    axis: int | None = None,
    axis_name: str = "",
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: DALIDataType = FLOAT,
) -> DataNode:
    """Add an axis on which only each label's own place is marked. Other labels mark none.

    Args:
        labels: Classes. Without `axis`, a sample of one element counts as a scalar.
        num_classes: The new axis's extent.
        axis: Where it goes; by default, last.
        axis_name: Its letter. Without one, the output has no layout.
        on_value: The mark.
        off_value: All other elements.
        dtype: The output's type.
    """
    if num_classes < 0 or len(axis_name) > 1:
        raise ValueError(f"expected a count and one letter, got {num_classes} and {axis_name!r}")
    options = {"axis": axis, "name": axis_name, "values": (on_value, off_value), "dtype": dtype}
    return node(one_hot_batch, labels, absorbs=(), seed=None, classes=num_classes, **options)


def one_hot_batch(
    context: OpContext,
    labels: Batch,
    *,
    classes: int,
    axis: int | None = None,
    name: str = "",
    values: tuple[float, float] = (1, 0),
    dtype: DALIDataType = FLOAT,
) -> SetUp[Batch]:
    """The set-up function of `one_hot`."""
    if axis is None and labels.ndim and not len(context):
        return untyped()  # Only a sample would tell whether it counts as a scalar.
    if axis is None and (labels.sizes == 1).all():
        labels = labels.reshaped(labels.shapes[:, :0])
    axis = -1 if axis is None else axis
    if not -labels.ndim - 1 <= axis <= labels.ndim:
        raise ValueError(f"expected a place among {labels.ndim} axes, got axis={axis}")
    axis, target = axis % (labels.ndim + 1), output_dtype(dtype, np.float32)
    layout = name and labels.layout[:axis] + name + labels.layout[axis:]
    before, after = labels.shapes[:, :axis], labels.shapes[:, axis:]
    shapes = np.hstack([before, np.full((len(context), 1), classes), after])
    output = context.allocate(shapes, target, layout)
    on, off = saturated(np.array(values), target).view(f"i{target.itemsize}")
    jobs = _encode.jobs(
        len(context),
        source=labels.addresses,
        target=output.addresses,
        outer=before.prod(axis=1),
        inner=after.prod(axis=1),
        classes=classes,
        on=on,
        off=off,
    )
    call = KernelCall(_encode, jobs, _Form(labels.dtype, on.dtype), holds=(labels, output))
    yield KernelWork(call, cost=output.sizes, nanoseconds=0.2 * output.total + labels.total)
    return output
