"""DALI's iterators, which give a dict of tensors for each pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dalilite._engine.execution.interpreter import Outputs
from dalilite.pipeline import Pipeline
from dalilite.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from dalilite.plugin.pytorch.handover import marked_device, on_device, split_into_samples
from dalilite.tensors import TensorListCPU


class DALIGenericIterator(_DaliBaseIterator):
    """Gives a list with a dict of tensors for each pipeline, without copying on the CPU.

    `output_map` names the outputs. Text is a list of `str`. One that is marked for the GPU goes to
    the pipeline's `device_id`, if CUDA is there. `dynamic_shape` has no effect. `_DaliBaseIterator`
    describes the other options.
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
        return {
            name: batch.batch.texts()
            if batch.batch.is_text
            else self._tensor(index, batch, marked_device(batch, pipeline.device_id))
            for index, (name, batch) in enumerate(zip(self.output_map, outputs, strict=True))
        }

    def _tensor(self, index: int, batch: TensorListCPU, device: torch.device | None) -> Any:
        return on_device(batch.as_array(), device)


class DALIClassificationIterator(DALIGenericIterator):
    """A `DALIGenericIterator` whose two outputs are named ``data`` and ``label``."""

    def __init__(
        self, pipelines: Pipeline | Sequence[Pipeline], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(pipelines, ["data", "label"], *arguments, **options)


class DALIRaggedIterator(DALIGenericIterator):
    """A `DALIGenericIterator` for outputs whose samples differ in shape.

    `output_types` has a tag for each output: `DENSE_TAG` for one tensor, `SPARSE_LIST_TAG` for a
    list of them, or `SPARSE_COO_TAG` for a sparse tensor with a row for each sample of one axis.
    """

    DENSE_TAG = "dense"
    SPARSE_LIST_TAG = "sparse_list"
    SPARSE_COO_TAG = "sparse_coo"

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        output_types: Sequence[str] | None = None,
        *arguments: Any,
        **options: Any,
    ) -> None:
        self._tags = list(output_types or [self.DENSE_TAG] * len(output_map))
        known = {self.DENSE_TAG, self.SPARSE_LIST_TAG, self.SPARSE_COO_TAG}
        if len(self._tags) != len(output_map) or not known.issuperset(self._tags):
            raise ValueError(f"expected one of {sorted(known)} for each output, got {output_types}")
        super().__init__(pipelines, output_map, size, reader_name, *arguments, **options)

    def _tensor(self, index: int, batch: TensorListCPU, device: torch.device | None) -> Any:
        if self._tags[index] == self.DENSE_TAG:
            return super()._tensor(index, batch, device)
        if self._tags[index] == self.SPARSE_LIST_TAG:
            return split_into_samples(on_device(batch.batch.flat(), device), batch)
        if batch.ndim() != 1:
            raise ValueError(f"SPARSE_COO_TAG needs samples of one axis, got {batch.ndim()}")
        longest = batch.batch.largest
        is_present = np.arange(longest) < batch.batch.sizes[:, None]
        indices = on_device(np.array(np.nonzero(is_present)), device)
        values = on_device(batch.batch.flat(), device)
        return torch.sparse_coo_tensor(
            indices, values, (len(batch), longest), check_invariants=False
        )
