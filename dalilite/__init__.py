"""NVIDIA DALI's data-loading API, on the CPU."""

from typing import TYPE_CHECKING

from dalilite._lazy import load_on_first_use as _load_on_first_use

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

# So that the command line starts without importing Numba.
_load_on_first_use(
    __name__,
    {
        "OperatorConcurrency": ".pipeline",
        "Pipeline": ".pipeline",
        "StreamPolicy": ".pipeline",
        "ThreadPool": "._engine.pool.thread_pool",
        "compile": ".compiling",
        "newaxis": "._engine.graph.syntax",
        "pipeline_def": ".pipeline",
    },
)
