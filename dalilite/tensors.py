"""Batches and samples, as users see them. The names are DALI's."""

from dalilite._engine.outputs.steps import TextList
from dalilite._engine.outputs.tensors import TensorCPU, TensorGPU, TensorListCPU, TensorListGPU

__all__ = ["TensorCPU", "TensorGPU", "TensorListCPU", "TensorListGPU", "TextList"]
