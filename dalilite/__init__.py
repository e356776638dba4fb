"""NVIDIA DALI's data-loading API, on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dalilite import (
        auto_aug,
        backend,
        data_node,
        external_source,
        fn,
        math,
        nn,
        ops,
        pickling,
        pipeline,
        plugin_manager,
        tensors,
        tfrecord,
        types,
    )
    from dalilite._engine.graph.syntax import newaxis
    from dalilite._engine.pool.thread_pool import ThreadPool
    from dalilite.compiling import compile
    from dalilite.pipeline import OperatorConcurrency, Pipeline, StreamPolicy, pipeline_def

__version__ = "2.4.0"
"""The release of DALI whose API this is, since DALI's programs check it. pip tells dalilite's."""

__all__ = [
    "OperatorConcurrency",
    "Pipeline",
    "StreamPolicy",
    "ThreadPool",
    "auto_aug",
    "backend",
    "compile",
    "data_node",
    "external_source",
    "fn",
    "math",
    "newaxis",
    "nn",
    "ops",
    "pickling",
    "pipeline",
    "pipeline_def",
    "plugin_manager",
    "tensors",
    "tfrecord",
    "types",
]

_HOMES = {
    "compile": "compiling",
    "OperatorConcurrency": "pipeline",
    "Pipeline": "pipeline",
    "StreamPolicy": "pipeline",
    "pipeline_def": "pipeline",
    "ThreadPool": "_engine.pool.thread_pool",
    "newaxis": "_engine.graph.syntax",
}


def _load(name: str) -> Any:
    # Names load on first use, so that the command line starts without importing Numba.
    if name in _HOMES:
        return getattr(import_module(f"dalilite.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"dalilite.{name}")
    raise AttributeError(f"module 'dalilite' has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker would take any name for known.
    __getattr__ = _load
