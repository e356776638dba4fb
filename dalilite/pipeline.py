"""Pipelines: define a graph once, then take batches from it."""

from __future__ import annotations

import functools
import inspect
import json
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar, Token
from pathlib import Path
from types import ModuleType
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NamedTuple,
    ParamSpec,
    Unpack,
    overload,
)

import cloudpickle

from dalilite._dali_executor import ExecutorControls, Hints, OperatorConcurrency, StreamPolicy
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.declaring.conditionals import with_conditionals
from dalilite._engine.declaring.exempt import do_not_convert
from dalilite._engine.execution.checkpoint import State, from_json, save
from dalilite._engine.execution.driver import Driver
from dalilite._engine.execution.plan import Plan, reachable
from dalilite._engine.execution.profiling import Profile
from dalilite._engine.execution.schedule import Schedule
from dalilite._engine.graph import schema
from dalilite._engine.graph.nodes import PIPELINE, DataNode, constant_or_text
from dalilite._engine.graph.spelling import did_you_mean
from dalilite._engine.outputs.steps import Step, Structure
from dalilite._engine.pool.cores import usable_cores
from dalilite._engine.pool.locks import ProcessLock
from dalilite._engine.pool.processes import ProcessOptions, StartMethod
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.sampling.sampler import LastBatch, Sampler
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.sample_cache import SampleCache, byte_count
from dalilite._engine.stages.skipping import Skipped
from dalilite._jit import align_up, ceil_div
from dalilite._jit.cache import writing

if TYPE_CHECKING:
    from dalilite._stubs.pipeline_options import PipelineFactory, PipelineOptions

__all__ = [
    "DataNode",
    "OperatorConcurrency",
    "Pipeline",
    "StreamPolicy",
    "do_not_convert",
    "experimental",
    "pipeline_def",
]

Arguments = ParamSpec("Arguments")


HINTS = Hints.__optional_keys__

_PUSHED: ContextVar[tuple[Token[Any], ...]] = ContextVar("pipelines being defined", default=())


def _count(name: str, value: Any, least: int = 1) -> int:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if not hasattr(value, "__index__") or value < least:
        kind = "a positive whole number" if least else "a whole number from 0"
        raise ValueError(f"expected {kind}, got {name}={value!r}")
    return operator.index(value)


class Pipeline(ExecutorControls):
    """A graph of operators, and the threads that run it.

    ``for outputs in pipe`` goes through one epoch. `run` is DALI's endless stream. Threads that
    share a pipeline take turns, and each gets the results for the inputs that it gave to `run`.

    Args:
        batch_size: Samples in a full batch.
        num_threads: By default, as many as this process has cores to itself.
        device_id: The GPU that marked outputs are meant for.
        seed: Fixes every random choice. `seed` tells the one in use.
        exec_pipelined: False computes each batch only when it is asked for.
        prefetch_queue_depth: How many batches are computed ahead.
        exec_async: As `exec_pipelined`.
        on_error: ``"skip"`` leaves a bad sample out of all outputs, and lists it in `skipped`.
            ``"replace"`` puts a good one in its place too, so that batches stay full.
        cache: How much memory to keep decoded samples in, such as ``"8GiB"``.
        enable_conditionals: Whether ``if``, ``and``, ``or`` and ``not`` decide sample by sample.
        checkpoint: Where to go on from, as `checkpoint` returned it.
        py_num_workers: The processes of each parallel source; by default, `num_threads`. With 0,
            it runs as any other source does.
        py_start_method: How they start; by default ``"fork"`` on Linux, and else ``"spawn"``.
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
        on_error: Literal["raise", "skip", "replace"] = "raise",
        cache: str | int | None = None,
        enable_conditionals: bool = False,
        checkpoint: str | bytes | None = None,
        py_num_workers: int | None = None,
        py_start_method: StartMethod | None = None,
        output_dtype: DALIDataType | list[DALIDataType | None] | None = None,
        output_ndim: int | list[int | None] | None = None,
        output_layout: str | list[str | None] | None = None,
        **hints: Unpack[Hints],
    ) -> None:
        for name in hints:
            if name not in HINTS:
                raise TypeError(
                    f"Pipeline has no option {name!r}{did_you_mean(name, sorted(OPTIONS))}"
                )
        if isinstance(prefetch_queue_depth, Mapping):
            prefetch_queue_depth = max(prefetch_queue_depth.values())
        self._batch_size = _count("batch_size", batch_size)
        self._num_threads = (
            usable_cores() if num_threads in (None, -1) else _count("num_threads", num_threads)
        )
        self._device_id = device_id
        self._conditionals = enable_conditionals
        self._seed = seeds.fresh_seed() if seed is None or seed == -1 else operator.index(seed)
        self._prefetch_queue_depth = _count("prefetch_queue_depth", prefetch_queue_depth)
        self._prefetches = exec_pipelined and exec_async
        self._expected = {"dtype": output_dtype, "ndim": output_ndim, "layout": output_layout}
        self._on_error = schema.check("on_error", Literal["raise", "skip", "replace"], on_error)
        self._cache_bytes = None if cache is None else byte_count(cache)
        if py_num_workers is None:
            py_num_workers = self._num_threads
        self._process_options = ProcessOptions(
            processes=_count("py_num_workers", py_num_workers, least=0),
            start_method=schema.check("py_start_method", StartMethod | None, py_start_method),
            batch_size=self._batch_size,
        )
        self._saved: State | None = None if checkpoint is None else from_json(checkpoint)
        self.is_restored_from_checkpoint = checkpoint is not None
        self._shard: tuple[int, int] | None = None
        self._outputs: list[DataNode] | None = None
        self._structure = Structure(())
        self._sinks: list[DataNode] = []
        self._driver: Driver | None = None
        self._building = ProcessLock()

    # Options are read-only, as in DALI, where subclasses keep attributes of their own beside them.
    @property
    def batch_size(self) -> int:
        """The samples in a full batch."""
        return self._batch_size

    max_batch_size = batch_size

    @property
    def num_threads(self) -> int:
        """The threads of the pool."""
        return self._num_threads

    @property
    def device_id(self) -> int | None:
        """The GPU that marked outputs are meant for."""
        return self._device_id

    @property
    def prefetch_queue_depth(self) -> int:
        """How many batches are computed ahead."""
        return self._prefetch_queue_depth

    cpu_queue_size = gpu_queue_size = prefetch_queue_depth

    @property
    def exec_pipelined(self) -> bool:
        """Whether batches are computed before they are asked for."""
        return self._prefetches

    exec_async = exec_pipelined

    @property
    def enable_conditionals(self) -> bool:
        """Whether ``if``, ``and``, ``or`` and ``not`` decide sample by sample."""
        return self._conditionals

    @property
    def py_num_workers(self) -> int:
        """The processes of each parallel source."""
        return self._process_options.processes

    @property
    def py_start_method(self) -> StartMethod | None:
        """How those processes start, if that was given."""
        return self._process_options.start_method

    @property
    def num_outputs(self) -> int:
        """How many outputs each step has. This builds the pipeline."""
        return len(self._built().plan.outputs)

    @property
    def seed(self) -> int:
        """The seed in use, also when none was given. Loading a state brings its seed along."""
        return self._built().plan.seed if self._driver or self._saved else self._seed

    @property
    def skipped(self) -> list[Skipped]:
        """The source and the reason of each sample that was left out so far, once each."""
        return list(self._driver.schedule.skip_counter.skipped.values()) if self._driver else []

    # Not a property, so that a subclass may still keep an attribute of this common name.
    @functools.cached_property
    def classes(self) -> list[str] | None:
        """The first reader's class names in label order, or None. This builds the pipeline."""
        sampler = next(iter(self._built().plan.samplers.values()), None)
        names = None if sampler is None else sampler.dataset.classes
        return None if names is None else list(names)

    @staticmethod
    def current() -> Pipeline | None:
        """The pipeline that is being defined, if any."""
        owner = PIPELINE.get()
        return owner if isinstance(owner, Pipeline) else None

    def __enter__(self) -> Pipeline:
        self.push_current(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.pop_current()

    @staticmethod
    def push_current(pipeline: Pipeline | None) -> None:
        """Start defining a pipeline, as entering its ``with`` block does."""
        _PUSHED.set((*_PUSHED.get(), PIPELINE.set(pipeline)))

    @staticmethod
    def pop_current() -> None:
        """Undo the latest `push_current`."""
        *earlier, latest = _PUSHED.get()
        PIPELINE.reset(latest)
        _PUSHED.set(tuple(earlier))

    def define_graph(self) -> Any:
        """Return the outputs. A subclass may override this in place of calling `set_outputs`."""
        raise ValueError("this pipeline has no outputs; call set_outputs, or use pipeline_def")

    def iter_setup(self) -> None:
        """A subclass may `feed_input` one batch here, or end the epoch with StopIteration."""

    def set_outputs(self, *outputs: Any) -> None:
        """Choose what each step returns: nodes, constants, or dicts of those.

        A step is a tuple with an item for each argument. For a single dict, it is a dict.
        """
        if self._driver is not None:
            raise RuntimeError("the outputs cannot change once the pipeline is built")
        nodes: list[DataNode] = []
        numbers = [_numbered(output, str(index), nodes) for index, output in enumerate(outputs)]
        is_dict = len(outputs) == 1 and isinstance(outputs[0], Mapping)
        self._structure = Structure(numbers[0] if is_dict else tuple(numbers))
        self._outputs = nodes

    def add_sink(self, edge: DataNode) -> None:
        """Keep a node running although no output needs it."""
        self._sinks.append(edge)

    def build(self) -> None:
        """List the datasets and start the threads. Taking the first batch does this too."""
        self._built()

    start_py_workers = build

    def _built(self) -> Driver:
        if self._driver is None:
            with self._building.get():
                self._driver = self._driver or self._new_driver()
        return self._driver

    def _new_driver(self) -> Driver:
        if self._outputs is None:
            _define(self, self.define_graph)
        plan = Plan(self._outputs or [], self._sinks, self._batch_size, self._seed)
        if self._cache_bytes and not any(node.caches for node in plan.nodes):
            raise ValueError("cache needs a decoder that reads straight from a reader")
        if self._shard:
            plan.shard(*self._shard)
        cache = SampleCache(self._cache_bytes) if self._cache_bytes else None
        resources = Resources(
            Recycler(),
            self._num_threads,
            skips=self._on_error != "raise",
            cache=cache,
            replaces=self._on_error == "replace",
        )
        depth = self._prefetch_queue_depth if self._prefetches else 0
        schedule = Schedule(plan, resources, self._process_options, depth)
        if type(self).iter_setup is not Pipeline.iter_setup:
            schedule.refill = weakref.WeakMethod(self.iter_setup)
        driver = Driver(schedule, self._expected)
        if self._saved is not None:
            driver.load(self._saved)
        return driver

    def profile(self) -> Profile:
        """Where the time has gone so far. Print it; or use it in a ``with`` block, for a trace."""
        return self._built().schedule.profile

    def state_dict(self) -> State:
        """The position after the last batch that was handed out, as a small dict for JSON."""
        return save(self._built().schedule)

    def load_state_dict(self, state_dict: State) -> None:
        """Make the next loop, or `run`, go on from a `state_dict` with the very same batches.

        With another `num_shards` or `batch_size`, the ranks together get the rest of the epoch.

        Raises:
            ValueError: The dataset or the graph has changed, or the old ranks' orders are unknown.
        """
        self._built().load(state_dict)

    def checkpoint(self, filename: str | os.PathLike[str] | None = None) -> bytes:
        """`state_dict` as JSON, for the option ``checkpoint``. With a name, it is saved too."""
        content = json.dumps(self.state_dict()).encode()
        if filename is not None:
            # A crash while writing must not destroy the previous checkpoint.
            with writing(Path(filename)) as file:
                file.write(content)
        return content

    def __getstate__(self) -> bytes:
        saved = self.state_dict() if self._driver else self._saved
        attributes = self.__dict__ | {"_driver": None, "_saved": saved}
        # The nodes go first, each after its inputs, so that a deep graph needs no deep recursion.
        return cloudpickle.dumps((reachable([*(self._outputs or []), *self._sinks]), attributes))

    def __setstate__(self, pickled: bytes) -> None:
        _nodes, attributes = cloudpickle.loads(pickled)
        self.__dict__.update(attributes)

    def run(self, cuda_stream: object = None, /, **pipeline_inputs: Any) -> Step:
        """The next batch of each output. Readers go on into the next epoch to fill it.

        Args:
            cuda_stream: Has no effect.
            pipeline_inputs: Batches for `feed_input`, by name.

        Raises:
            StopIteration: An external source has ended; `reset` starts its next epoch.
        """
        outputs = self._built().run(pipeline_inputs)
        return self._structure.step(outputs)

    def reset(self) -> None:
        """Let `run` go on after an external source has ended. Otherwise, do nothing."""
        if self._driver is not None:
            self._driver.stream_ended = False

    def __iter__(self) -> Iterator[Step]:
        """Start the next epoch: every sample once, the last batch short."""
        loop = self._built().start_loop(self)
        return map(self._structure.step, loop)

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        plan = self._built().plan
        if plan.epoch_sampler is not None:
            return self._built().schedule.loop_length(LastBatch.EXACT)
        lengths = [
            ceil_div(length, self._batch_size) if feed.per_sample else length
            for feed in plan.feeds.values()
            if (length := feed.length()) is not None
        ]
        if not lengths or len(lengths) < len(plan.feeds):
            raise TypeError("this pipeline has no length: it has no reader and no sized source")
        return min(lengths)

    def __bool__(self) -> bool:
        return True

    def feed_input(
        self,
        data_node: DataNode | str,
        data: Any,
        layout: str | None = None,
        cuda_stream: object = None,
        use_copy_kernel: bool = False,
    ) -> None:
        """Queue a batch for an `external_source` that has no source, given as a node or by name."""
        self._built().push(data_node, data, layout)

    def reader_meta(self, name: str | None = None) -> dict[str, Any]:
        """The size and sharding of the reader called `name`, or of each named reader.

        A reader within a mix stands for the mix.
        """
        plan = self._built().plan
        meta = {
            member.site.name: _reader_meta(sampler)
            for node, sampler in plan.samplers.items()
            for member in plan.readers.members_of(node)
            if member.site.name
        }
        if name is not None and name not in meta:
            raise KeyError(f"there is no reader named {name!r}; the names are {list(meta)}")
        return meta if name is None else meta[name]

    @overload
    def epoch_size(self, name: str) -> int: ...
    @overload
    def epoch_size(self, name: None = None) -> dict[str, int]: ...
    def epoch_size(self, name: str | None = None) -> int | dict[str, int]:
        """The samples, over all shards, of the reader called `name`, or of each named reader."""
        if name is None:
            return {key: meta["epoch_size_padded"] for key, meta in self.reader_meta().items()}
        return int(self.reader_meta(name)["epoch_size_padded"])


def _numbered(output: Any, name: str, nodes: list[DataNode], *, in_dict: bool = False) -> Any:
    """Add an output's nodes to `nodes`. Returns its nesting, with their numbers in their places."""
    if isinstance(output, Mapping):
        if not output:
            raise ValueError(f"expected a node in output {name}, got an empty dict")
        return {
            key: _numbered(item, repr(key), nodes, in_dict=True) for key, item in output.items()
        }
    has_nodes = isinstance(output, list | tuple) and any(
        isinstance(item, DataNode | Mapping) for item in output
    )
    if has_nodes and in_dict:
        return [_numbered(item, name, nodes, in_dict=True) for item in output]
    if has_nodes or output is None:
        raise TypeError(
            f"expected a node as output {name}, got {output!r}; "
            "unpack an operator that has several outputs"
        )
    nodes.append(constant_or_text(output))
    return len(nodes) - 1


def _reader_meta(sampler: Sampler) -> dict[str, Any]:
    size = sampler.size
    options = sampler.options
    return {
        "epoch_size": size,
        "epoch_size_padded": align_up(size, options.num_shards) if options.pad_last_batch else size,
        "number_of_shards": options.num_shards,
        "shard_id": options.shard_id,
        "pad_last_batch": options.pad_last_batch,
        "stick_to_shard": options.stick_to_shard or options.shuffle_after_epoch,
    }


def driver_of(pipeline: Pipeline) -> Driver:
    """For the plugins and the command line: what runs a pipeline, which is built if need be."""
    return pipeline._built()


def structure_of(pipeline: Pipeline) -> Structure:
    """For the plugins and the command line: how a pipeline's outputs are nested and named."""
    pipeline.build()
    return pipeline._structure


def with_options(
    pipeline: Pipeline, batch_size: int, num_threads: int | None, prefetch_queue_depth: int | None
) -> Pipeline:
    """For the plugins: a pipeline of the same graph that has not run. None leaves an option."""
    twin = object.__new__(type(pipeline))
    vars(twin).update(vars(pipeline), _driver=None, _batch_size=_count("batch_size", batch_size))
    twin._process_options = twin._process_options._replace(batch_size=twin.batch_size)
    twin._num_threads = _count("num_threads", num_threads or pipeline.num_threads)
    twin._prefetch_queue_depth = prefetch_queue_depth or pipeline.prefetch_queue_depth
    return twin


def give_shard(pipeline: Pipeline, shard_id: int, num_shards: int) -> None:
    """Make every reader of a pipeline read one shard, before any batch is taken."""
    driver = pipeline._driver
    if driver is not None and pipeline._shard != (shard_id, num_shards):
        if driver.schedule.position.cursor != Cursor():
            raise RuntimeError(
                "a pipeline cannot be sharded after it has given batches, or loaded a state"
            )
        driver.schedule.drop_prefetched()
        driver.plan.shard(shard_id, num_shards)
    pipeline._shard = shard_id, num_shards


def _define(pipeline: Pipeline, graph: Callable[..., Any], /, *given: Any, **named: Any) -> None:
    with pipeline:
        outputs = with_conditionals(graph)(*given, **named)
    if outputs is None:
        raise TypeError("expected the pipeline's function to return its outputs, got None")
    pipeline.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))


OPTIONS = (set(inspect.signature(Pipeline).parameters) | HINTS) - {"hints"}
"""The names of all of `Pipeline`'s options."""


class Definition(NamedTuple):
    """What `pipeline_def` was given."""

    function: Callable[..., Any]
    options: dict[str, Any]


DEFINITIONS = weakref.WeakKeyDictionary[Callable[..., Any], Definition]()
"""The definition of each function that `pipeline_def` has made."""


@overload
def pipeline_def(
    fn: Callable[Arguments, Any], **options: Unpack[PipelineOptions]
) -> PipelineFactory[Arguments, Pipeline]: ...
@overload
def pipeline_def(
    fn: None = None, **options: Unpack[PipelineOptions]
) -> Callable[[Callable[Arguments, Any]], PipelineFactory[Arguments, Pipeline]]: ...
def pipeline_def(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Turn a function that returns nodes into one that returns a `Pipeline`.

    `Pipeline`'s options can be given here or in each call. A keyword that the function itself
    declares goes to the function.
    """
    if fn is None:
        return functools.partial(pipeline_def, **options)
    parameters = inspect.signature(fn).parameters
    pipeline_options = OPTIONS - set(parameters)
    takes_any_keyword = any(one.kind is one.VAR_KEYWORD for one in parameters.values())

    @functools.wraps(fn)
    def create(*arguments: Any, **keywords: Any) -> Pipeline:
        overrides = {name: keywords.pop(name) for name in pipeline_options & set(keywords)}
        unknown = keywords.keys() - parameters.keys()
        if unknown and not takes_any_keyword:
            name = min(unknown)
            suggestion = did_you_mean(name, [*parameters, *sorted(pipeline_options)])
            raise TypeError(f"neither the function nor Pipeline has an option {name!r}{suggestion}")
        pipeline = Pipeline(**options | overrides)
        _define(pipeline, fn, *arguments, **keywords)
        return pipeline

    DEFINITIONS[create] = Definition(fn, options)
    return create


experimental = ModuleType(f"{__name__}.experimental", "Where older programs find `pipeline_def`.")
vars(experimental).update(pipeline_def=pipeline_def)
sys.modules[experimental.__name__] = experimental
