# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from collections.abc import Mapping
from typing import Any, Literal, ParamSpec, Protocol, TypedDict, TypeVar, overload
from dalilite.types import DALIDataType

_P = ParamSpec("_P")
_Pipeline = TypeVar("_Pipeline", covariant=True)

class PipelineOptions(TypedDict, total=False):
    batch_size: int | None
    num_threads: int | None
    device_id: int | None
    seed: int | None
    exec_pipelined: bool
    prefetch_queue_depth: int | Mapping[str, int]
    exec_async: bool
    bytes_per_sample: int
    set_affinity: bool
    max_streams: int | None
    default_cuda_stream_priority: int | None
    on_error: Literal["raise", "skip", "replace"]
    cache: str | int | None
    enable_conditionals: bool
    checkpoint: str | bytes | None
    py_num_workers: int | None
    py_start_method: Literal["fork", "spawn", "forkserver"] | None
    output_dtype: DALIDataType | list[DALIDataType | None] | None
    output_ndim: int | list[int | None] | None
    output_layout: str | list[str | None] | None
    concurrency: object
    enable_checkpointing: object
    enable_memory_stats: object
    exec_dynamic: object
    experimental_exec_dynamic: object
    py_callback_pickler: object
    stream_policy: object

class PipelineFactory(Protocol[_P, _Pipeline]):
    __name__: str
    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Pipeline: ...
    # Types cannot add keywords to a ParamSpec, so this one takes any other argument.
    @overload
    def __call__(
        self,
        *args: Any,
        batch_size: int | None = ...,
        num_threads: int | None = ...,
        device_id: int | None = ...,
        seed: int | None = ...,
        exec_pipelined: bool = ...,
        prefetch_queue_depth: int | Mapping[str, int] = ...,
        exec_async: bool = ...,
        bytes_per_sample: int = ...,
        set_affinity: bool = ...,
        max_streams: int | None = ...,
        default_cuda_stream_priority: int | None = ...,
        on_error: Literal["raise", "skip", "replace"] = ...,
        cache: str | int | None = ...,
        enable_conditionals: bool = ...,
        checkpoint: str | bytes | None = ...,
        py_num_workers: int | None = ...,
        py_start_method: Literal["fork", "spawn", "forkserver"] | None = ...,
        output_dtype: DALIDataType | list[DALIDataType | None] | None = ...,
        output_ndim: int | list[int | None] | None = ...,
        output_layout: str | list[str | None] | None = ...,
        **kwargs: Any,
    ) -> _Pipeline: ...
