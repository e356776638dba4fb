"""Pipelines: define a graph once, then take batches from it."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import Token
from typing import Any, NoReturn

from dalilite import seeds
from dalilite.graph import PIPELINE, DataNode, constant
from dalilite.plan import Outputs, Plan
from dalilite.pool import usable_cores
from dalilite.sampling import Sampler
from dalilite.schedule import Schedule
from dalilite.stage import blaming
from dalilite.types import DALIDataType

__all__ = ["DataNode", "Pipeline", "pipeline_def"]

HINTS = frozenset(
    {
        "concurrency",
        "enable_memory_stats",
        "exec_dynamic",
        "experimental_exec_dynamic",
        "py_callback_pickler",
        "py_num_workers",
        "py_start_method",
        "stream_policy",
    }
)
"""Keyword options that tune DALI's executor, and mean nothing here."""

_UNSUPPORTED = frozenset({"checkpoint", "enable_checkpointing", "enable_conditionals"})


def _positive(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"expected a positive whole number, got {name}={value!r}")
    return operator.index(value)


class Pipeline:
    """A graph of operators, and the threads that run it.

    ``for outputs in pipe`` goes through one epoch. `run` is DALI's endless stream.

    Args:
        batch_size: Samples in a full batch.
        num_threads: By default, as many as this process has cores.
        device_id: The GPU that marked outputs are meant for.
        seed: Fixes every random choice. `seed` tells the one in use.
        exec_pipelined: False computes each batch only when it is asked for.
        prefetch_queue_depth: How many batches are computed ahead.
        exec_async: As `exec_pipelined`.
        output_dtype: What each output's type must be; one for all, or a list that may hold None.
        output_ndim: Likewise, its number of axes.
        output_layout: Likewise, its layout.

    The remaining positional options, and those in `HINTS`, are accepted and have no effect.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        num_threads: int | None = None,
        device_id: int | None = None,
        seed: int | None = None,
        exec_pipelined: bool = True,
        prefetch_queue_depth: int | Mapping[str, int] = 2,
        exec_async: bool = True,
        bytes_per_sample: int = 0,
        set_affinity: bool = False,
        max_streams: int | None = None,
        default_cuda_stream_priority: int | None = None,
        *,
        output_dtype: DALIDataType | list[DALIDataType | None] | None = None,
        output_ndim: int | list[int | None] | None = None,
        output_layout: str | list[str | None] | None = None,
        **hints: Any,
    ) -> None:
        for name, value in hints.items():
            if name not in HINTS | _UNSUPPORTED:
                raise TypeError(f"Pipeline has no option {name!r}")
            if name in _UNSUPPORTED and value:
                raise NotImplementedError(f"dalilite does not support {name}")
        if isinstance(prefetch_queue_depth, Mapping):
            prefetch_queue_depth = max(prefetch_queue_depth.values())
        self._batch_size = _positive("batch_size", batch_size)
        self._num_threads = (
            usable_cores() if num_threads is None else _positive("num_threads", num_threads)
        )
        self._device_id = device_id
        self._seed = seeds.fresh_seed() if seed is None or seed == -1 else operator.index(seed)
        self._prefetch_queue_depth = _positive("prefetch_queue_depth", prefetch_queue_depth)
        self._prefetches = exec_pipelined and exec_async
        self._expected = {"dtype": output_dtype, "ndim": output_ndim, "layout": output_layout}
        self._outputs: list[DataNode] | None = None
        self._sinks: list[DataNode] = []
        self._scopes: list[Token[Any]] = []
        self._schedule: Schedule | None = None
        self._stream_ended = False
        self._loops = 0

    # Read-only, as in DALI, where subclasses keep attributes of their own beside them.
    batch_size = max_batch_size = property(operator.attrgetter("_batch_size"))
    num_threads = property(operator.attrgetter("_num_threads"))
    device_id = property(operator.attrgetter("_device_id"))
    seed = property(operator.attrgetter("_seed"))
    prefetch_queue_depth = property(operator.attrgetter("_prefetch_queue_depth"))

    @staticmethod
    def current() -> Pipeline | None:
        """The pipeline that is being defined, if any."""
        pipeline: Pipeline | None = PIPELINE.get()
        return pipeline

    def __enter__(self) -> Pipeline:
        self._scopes.append(PIPELINE.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        PIPELINE.reset(self._scopes.pop())

    def define_graph(self) -> Any:
        """Return the outputs. A subclass may override this in place of calling `set_outputs`."""
        raise ValueError("this pipeline has no outputs; call set_outputs, or use pipeline_def")

    def set_outputs(self, *outputs: Any) -> None:
        """Choose what each step returns: nodes, or constants."""
        if self._schedule is not None:
            raise RuntimeError("the outputs cannot change once the pipeline is built")
        for index, output in enumerate(outputs):
            nested = isinstance(output, list | tuple) and any(
                isinstance(item, DataNode) for item in output
            )
            if nested or output is None:
                raise TypeError(
                    f"expected a node as output {index}, got {output!r}; "
                    "unpack an operator that has several outputs"
                )
        self._outputs = [one if isinstance(one, DataNode) else constant(one) for one in outputs]

    def add_sink(self, edge: DataNode) -> None:
        """Keep a node running although no output needs it."""
        self._sinks.append(edge)

    def build(self) -> None:
        """List the datasets and start the threads. Taking the first batch does this too."""
        self._built()

    def _built(self) -> Schedule:
        if self._schedule is None:
            if self._outputs is None:
                _define(self, self.define_graph)
            plan = Plan(self._outputs or [], self._sinks, self._batch_size, self._seed)
            depth = self._prefetch_queue_depth if self._prefetches else 0
            self._schedule = Schedule(plan, self._num_threads, depth)
        return self._schedule

    def run(self, cuda_stream: object = None, /, **pipeline_inputs: Any) -> Outputs:
        """The next batch of each output. Readers go on into the next epoch to fill it.

        Args:
            cuda_stream: Has no effect.
            pipeline_inputs: Batches for `feed_input`, by name.

        Raises:
            StopIteration: An external source has ended; `reset` starts its next epoch.
        """
        for name, data in pipeline_inputs.items():
            self.feed_input(name, data)
        self._loops += 1
        if not self._stream_ended:
            result, self._stream_ended = self._built().take(looping=False)
            if result is not None:
                return self._deliver(result)
        raise StopIteration

    def reset(self) -> None:
        """Let `run` go on after an external source has ended. Otherwise, do nothing."""
        self._stream_ended = False

    def __iter__(self) -> Iterator[Outputs]:
        """Start the next epoch: every sample once, the last batch short."""
        self._built().start_epoch()
        self._stream_ended = False
        self._loops += 1
        return _Epoch(self)

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        plan = self._built().plan
        if plan.lead is not None:
            return plan.lead.steps
        lengths = [
            -(-length // self._batch_size) if feed.per_sample else length
            for feed in plan.feeds.values()
            if (length := feed.length()) is not None
        ]
        if not lengths or len(lengths) < len(plan.feeds):
            raise TypeError("this pipeline has no length: it has no reader and no sized source")
        return min(lengths)

    def __bool__(self) -> bool:
        return True

    def _deliver(self, result: Outputs | Exception) -> Outputs:
        if isinstance(result, Exception):
            raise result
        for name, expected in self._expected.items():
            if expected is None:
                continue
            wanted = expected if isinstance(expected, list | tuple) else [expected] * len(result)
            if len(wanted) != len(result):
                raise ValueError(f"output_{name} lists {len(wanted)} outputs of {len(result)}")
            for index, (output, want) in enumerate(zip(result, wanted, strict=True)):
                got = output.dtype if name == "dtype" else getattr(output, name)()
                if want is not None and got != want:
                    raise ValueError(
                        f"expected output {index} to have {name} {want!r}, got {got!r}"
                    )
        return result

    def feed_input(
        self,
        data_node: DataNode | str,
        data: Any,
        layout: str | None = None,
        cuda_stream: object = None,
        use_copy_kernel: bool = False,
    ) -> None:
        """Queue a batch for an `external_source` that has no source, given as a node or by name."""
        schedule = self._built()
        for node, feed in schedule.plan.feeds.items():
            if (
                data_node.node is node
                if isinstance(data_node, DataNode)
                else (data_node == node.site.name)
            ):
                with blaming(node.site):
                    feed.push(data, layout, schedule.memory)
                return
        raise KeyError(f"the outputs of this pipeline use no external_source {data_node!r}")

    def reader_meta(self, name: str | None = None) -> dict[str, Any]:
        """The size and sharding of the reader called `name`, or of each named reader."""
        samplers = self._built().plan.samplers
        meta = {node.site.name: _meta(one) for node, one in samplers.items() if node.site.name}
        if name is not None and name not in meta:
            raise KeyError(f"there is no reader named {name!r}; the names are {list(meta)}")
        return meta if name is None else meta[name]

    def epoch_size(self, name: str | None = None) -> int | dict[str, int]:
        """The samples, over all shards, of the reader called `name`, or of each named reader."""
        if name is None:
            return {key: meta["epoch_size_padded"] for key, meta in self.reader_meta().items()}
        return int(self.reader_meta(name)["epoch_size_padded"])

    @staticmethod
    def serialize(*arguments: object, **options: object) -> NoReturn:
        """Not supported."""
        raise NotImplementedError("dalilite does not serialize pipelines; share their source code")

    deserialize = deserialize_and_build = serialize


def _meta(sampler: Sampler) -> dict[str, Any]:
    size, options = len(sampler.dataset), sampler.options
    return {
        "epoch_size": size,
        "epoch_size_padded": size + (-size % options.num_shards if options.pad_last_batch else 0),
        "number_of_shards": options.num_shards,
        "shard_id": options.shard_id,
        "pad_last_batch": options.pad_last_batch,
        "stick_to_shard": options.stick_to_shard or options.shuffle_after_epoch,
    }


class _Epoch(Iterator[Outputs]):
    """One loop over a pipeline. Unlike a generator, it can go on after a batch has raised."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._number, self._over = pipeline, pipeline._loops, False

    def __next__(self) -> Outputs:
        if not self._over:
            if self._number != self._pipeline._loops:
                raise RuntimeError(
                    "this epoch was abandoned, because another loop or run() took over the pipeline"
                )
            result, self._over = self._pipeline._built().take(looping=True)
            if result is not None:
                return self._pipeline._deliver(result)
        raise StopIteration


def _define(pipeline: Pipeline, graph: Callable[[], Any]) -> None:
    with pipeline:
        outputs = graph()
    if outputs is None:
        raise TypeError("expected the pipeline's function to return its outputs, got None")
    pipeline.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))


_OPTIONS = (set(inspect.signature(Pipeline).parameters) | HINTS | _UNSUPPORTED) - {"hints"}


def pipeline_def(fn: Callable[..., Any] | None = None, **options: Any) -> Callable[..., Any]:
    """Turn a function that returns nodes into one that returns a `Pipeline`.

    `Pipeline`'s options can be given here or in each call. A keyword that the function itself
    declares goes to the function.
    """
    if fn is None:
        return functools.partial(pipeline_def, **options)
    pipeline_options = _OPTIONS - set(inspect.signature(fn).parameters)

    @functools.wraps(fn)
    def create(*arguments: Any, **keywords: Any) -> Pipeline:
        overrides = {name: keywords.pop(name) for name in pipeline_options & set(keywords)}
        pipeline = Pipeline(**options | overrides)
        _define(pipeline, lambda: fn(*arguments, **keywords))
        return pipeline

    return create
