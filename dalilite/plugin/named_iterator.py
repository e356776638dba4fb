"""DALI's iterator over named outputs, whatever the framework."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from dalilite._engine.execution.interpreter import Outputs
from dalilite.pipeline import Pipeline
from dalilite.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from dalilite.tensors import TensorListCPU


class NamedIterator(_DaliBaseIterator):
    """Gives a list with a dict of tensors for each pipeline.

    `output_map` names the outputs. Text is a list of `str`. `dynamic_shape` has no effect.
    `_DaliBaseIterator` describes the other options.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool | None = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy | None = None,
        prepare_first_batch: bool = True,
    ) -> None:
        self.output_map = list(output_map)
        super().__init__(
            pipelines,
            size,
            reader_name,
            auto_reset,
            fill_last_batch,
            last_batch_padded,
            last_batch_policy,
            prepare_first_batch,
        )
        counts = {pipe.num_outputs for pipe in self._pipes}
        if counts != {len(set(output_map))} or len(set(output_map)) < len(output_map):
            raise ValueError(
                f"expected {max(counts)} distinct names, one an output, got output_map={output_map}"
            )

    def _convert(self, pipeline: Pipeline, outputs: Outputs) -> dict[str, Any]:
        converted = (
            batch.batch.texts()
            if batch.batch.is_text
            else self._tensor(index, batch, pipeline.device_id)
            for index, batch in enumerate(outputs)
        )
        return dict(zip(self.output_map, converted, strict=True))

    @abstractmethod
    def _tensor(self, index: int, batch: TensorListCPU, device_id: int | None) -> Any:
        """Output number `index` of a pipeline with that `device_id`, as the framework's tensor."""


class ClassificationIterator(NamedIterator):
    """A `NamedIterator` whose two outputs are named ``data`` and ``label``."""

    def __init__(
        self, pipelines: Pipeline | Sequence[Pipeline], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(pipelines, ["data", "label"], *arguments, **options)
