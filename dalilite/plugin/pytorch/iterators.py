"""DALI's iterators, which give a dict of tensors for each pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dalilite.pipeline import Pipeline
from dalilite.plugin.named_iterator import ClassificationIterator, NamedIterator
from dalilite.plugin.pytorch.handover import marked_device, on_device, split_into_samples
from dalilite.tensors import TensorListCPU


class DALIGenericIterator(NamedIterator):
    """Gives a list with a dict of tensors for each pipeline, without copying on the CPU.

    An output that is marked for the GPU goes to the pipeline's `device_id`, if CUDA is there.
    `NamedIterator` describes the options.
    """

    def _tensor(self, index: int, batch: TensorListCPU, device_id: int | None) -> Any:
        return on_device(batch.as_array(), marked_device(batch, device_id))


class DALIClassificationIterator(ClassificationIterator, DALIGenericIterator):
    """A `DALIGenericIterator` whose two outputs are named ``data`` and ``label``."""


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

    def _tensor(self, index: int, batch: TensorListCPU, device_id: int | None) -> Any:
        if self._tags[index] == self.DENSE_TAG:
            return super()._tensor(index, batch, device_id)
        device = marked_device(batch, device_id)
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
