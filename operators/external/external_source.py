"""`fn.external_source`."""

from collections.abc import Sequence
from typing import Any, Literal, NoReturn

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import SITE, DataNode, Node
from dalilite._engine.stages.context import OpContext

from .feeds import BatchSource, Expected, Intake, PushedInput, SampleSource
from .parallel import Parallel
from .sources import open_source


@operator(
    hints=["cuda_stream", "use_copy_kernel"],
    locating=["source", "parallel", "prefetch_queue_depth"],
)
def external_source(
    source: Any = None,
    num_outputs: int | None = None,
    *,
    batch: bool = True,
    batch_info: bool = False,
    cycle: bool | Literal["no", "quiet", "raise"] = False,
    layout: Sequence[str | None] = (),
    dtype: Sequence[DALIDataType | None] = (),
    ndim: Sequence[int | None] = (),
    no_copy: bool = False,
    repeat_last: bool = False,
    blocking: bool = False,
    parallel: bool = False,
    prefetch_queue_depth: int = 1,
) -> DataNode | list[DataNode]:
    """Bring the user's own arrays into the pipeline.

    The source is called on the thread that takes batches from the pipeline, a few batches ahead.
    StopIteration ends its epoch. Each ``for`` loop over the pipeline starts it again.

    Args:
        source: A function, an iterable or a generator function. A function may take one argument:
            the iteration, or a `SampleInfo` or `BatchInfo`. Without a source, name the operator
            and use `Pipeline.feed_input`.
        num_outputs: If given, the source gives that many items at a time, and a list is returned.
            Without a source, each of them is fed by itself.
        batch: Whether it gives batches, as arrays or lists of arrays, and not single samples.
        batch_info: Whether a function that gives batches takes a `BatchInfo`.
        cycle: At an iterable's end, ``"quiet"`` or True starts it again at once, and ``"raise"``
            after `Pipeline.run` has raised StopIteration.
        layout: The layout of every output, or of each.
        dtype: The type that every output, or each, must have.
        ndim: Likewise, its number of axes.
        no_copy: Whether to read the user's arrays in place. They must then stay unchanged until
            their batch has come out.
        repeat_last: Without a source: whether to use the last batch again when none is queued.
        blocking: Without a source: whether to wait for another thread to feed a batch.
        parallel: Whether the source runs in the pipeline's worker processes. A function must then
            take its position, and the global generators of `random`, NumPy and PyTorch are seeded
            for each call. An iterable runs in one process.
        prefetch_queue_depth: With `parallel`, how many more batches the workers make ahead.
    """
    count = 1 if num_outputs is None else num_outputs
    if count < 1:
        raise ValueError(f"expected at least one output, got num_outputs={num_outputs}")
    expected = zip(*(_each(one, count) for one in (layout, dtype, ndim)), strict=True)
    intake = Intake([Expected(*one) for one in expected], num_outputs is not None, no_copy)
    if source is None:
        if cycle or parallel:
            raise ValueError("cycle and parallel need a source")
        if count > 1 and SITE.get().name:
            raise ValueError("one name cannot stand for several outputs; feed each by its node")
        intakes = (Intake([one], is_tuple=False, no_copy=no_copy) for one in intake.outputs)
        feeds = (PushedInput(one, repeat_last, blocking) for one in intakes)
        outputs = [Node(_set_up, feed=one).outputs()[0] for one in feeds]
    else:
        if repeat_last:
            raise ValueError("repeat_last is for feed_input, and excludes a source")
        opened = open_source(source, "quiet" if cycle is True else cycle or "no")
        opened = Parallel(opened, max(prefetch_queue_depth, 1)) if parallel else opened
        feed = BatchSource(opened, intake, batch_info) if batch else SampleSource(opened, intake)
        outputs = Node(_set_up, num_outputs=count, feed=feed).outputs()
    return outputs[0] if num_outputs is None else outputs


def _each(values: Sequence[Any], count: int) -> list[Any]:
    if len(values) > count:
        raise ValueError(f"expected values for at most {count} outputs, got {values}")
    return list(values) * count if len(values) == 1 else [*values, *[None] * (count - len(values))]


def _set_up(context: OpContext) -> NoReturn:
    raise AssertionError("the outputs of a fed stage come with the batch's request")
