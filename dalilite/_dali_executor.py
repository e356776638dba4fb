"""The part of `Pipeline` that only DALI's programs need: the controls of DALI's executor."""

import json
import os
from contextlib import nullcontext
from enum import Enum, auto
from pathlib import Path
from typing import Any, TypedDict

from dalilite._engine.batches.enums import NO_TYPE, DALIDataType
from dalilite._engine.execution.driver import Driver
from dalilite._engine.execution.plan import reachable
from dalilite._engine.outputs.steps import Step
from dalilite._unavailable import unavailable


class Hints(TypedDict, total=False):
    """Keyword options that tune DALI's executor, and mean nothing here."""

    concurrency: object
    enable_checkpointing: object
    enable_memory_stats: object
    exec_dynamic: object
    experimental_exec_dynamic: object
    py_callback_pickler: object
    stream_policy: object


class StreamPolicy(Enum):
    """The values of the option ``stream_policy``, which has no effect."""

    SINGLE = auto()
    PER_BACKEND = auto()
    PER_OPERATOR = auto()
    UNSPECIFIED = auto()


class OperatorConcurrency(Enum):
    """The values of the option ``concurrency``, which has no effect."""

    NONE = auto()
    BACKEND = auto()
    FULL = auto()
    UNSPECIFIED = auto()


class PipelineAPIType(Enum):
    """DALI's three ways of running a pipeline. Here they may be mixed."""

    BASIC = 0
    ITERATOR = 1
    SCHEDULED = 2


_PROFILE = "print(pipe.profile()) tells where the time goes"
_SHARE_SOURCE = "pickle the pipeline, or share its source code"


class ExecutorControls:
    """DALI's way of running a pipeline step by step, and of looking into it."""

    # What holds here, whichever values the options of these names had.
    concurrency = OperatorConcurrency.FULL
    default_cuda_stream_priority = 0
    enable_memory_stats = False
    exec_dynamic = True  # A batch stays valid for as long as it is held.
    exec_separated = False
    max_streams = -1
    set_affinity = False
    stream_policy = StreamPolicy.UNSPECIFIED

    _scheduled = False

    # `Pipeline` has these two. It is no ABC, so that a subclass may have any metaclass.
    def _built(self) -> Driver:
        raise NotImplementedError

    def run(self, cuda_stream: object = None, /, **pipeline_inputs: Any) -> Step:
        raise NotImplementedError

    def schedule_run(self) -> None:
        """Let `outputs` hand out batches."""
        self._scheduled = True

    def outputs(self, cuda_stream: object = None) -> Step:
        """As `run`, after `schedule_run`. A batch stays valid for as long as it is held."""
        if not self._scheduled:
            raise RuntimeError("no batch is scheduled; call schedule_run first, or use run")
        return self.run()

    share_outputs = outputs

    def release_outputs(self) -> None:
        """Nothing: a batch's memory comes back when its last view is dropped."""

    def empty(self) -> bool:
        """Whether no batch is scheduled."""
        return not self._scheduled or self._built().stream_ended

    def input_feed_count(self, input_name: str) -> int:
        """How many batches an input needs before the first run."""
        return 1

    def enable_api_check(self, enable: bool) -> None:
        """Nothing: `run`, `schedule_run` and iterators may always be mixed."""

    # These two are private in DALI, but users' own iterators call them.
    _prefetch = schedule_run

    def _check_api_type_scope(self, type: PipelineAPIType) -> nullcontext[None]:
        return nullcontext()

    def output_dtype(self) -> list[DALIDataType | None]:
        """For each output, the type that the option of this name demands, or None."""
        return [None if one == NO_TYPE else one for one in self._built().expected("dtype")]

    def output_ndim(self) -> list[int | None]:
        """For each output, the number of axes that the option of this name demands, or None."""
        return self._built().expected("ndim")

    def save_graph_to_dot_file(
        self,
        filename: str | os.PathLike[str],
        *,
        show_tensors: bool = False,
        show_ids: object = None,
        use_colors: bool = False,
    ) -> None:
        """Write the stages that the outputs need, for Graphviz.

        Args:
            show_tensors: Whether each edge tells which output it is.
            show_ids: Has no effect, as in DALI.
            use_colors: Whether the stages that are marked for the GPU are green.
        """
        lines = ["digraph pipeline {"]
        for node in reachable(self._built().plan.outputs):
            label = json.dumps(str(node.site), ensure_ascii=False)
            colour = "green" if use_colors and node.site.device == "gpu" else "black"
            lines.append(f"  {node.serial} [label={label}, color={colour}];")
            for source in node.dependencies():
                edge_label = f" [label={source.index}]" if show_tensors else ""
                lines.append(f"  {source.node.serial} -> {node.serial}{edge_label};")
        Path(filename).write_text("\n".join([*lines, "}\n"]), encoding="utf-8")

    executor_statistics = unavailable("executor_statistics", _PROFILE)
    external_source_shm_statistics = unavailable("external_source_shm_statistics", _PROFILE)
    output_stream = unavailable("output_stream", "outputs are ready when they are handed out")
    serialize = unavailable("serialize", _SHARE_SOURCE)
    deserialize = deserialize_and_build = unavailable("deserialize", _SHARE_SOURCE)
