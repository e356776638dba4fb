"""What users may pass for each annotation. `schema.check` converts it to the annotated type."""

import os
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.outputs.tensors import TensorCPU, TensorListCPU

Array: TypeAlias = NDArray[Any]

class SupportsArray(Protocol):
    def __array__(self) -> Any: ...

class SupportsArrayInterface(Protocol):
    @property
    def __array_interface__(self) -> Any: ...

Bool: TypeAlias = bool | np.bool_
Int: TypeAlias = int | np.integer[Any]
Float: TypeAlias = float | np.integer[Any] | np.floating[Any]
Bools: TypeAlias = Bool | Sequence[Bool] | Array
Ints: TypeAlias = Int | Sequence[Int] | Array
Floats: TypeAlias = Float | Sequence[Float] | Array
DataType: TypeAlias = DALIDataType | np.dtype[Any] | type[np.generic]
Path: TypeAlias = str | os.PathLike[str]

PerSample: TypeAlias = DataNode | TensorListCPU | Array | Sequence[Sequence[Float]]
"""An option that may vary by sample: a node, an eager call's batch, or a constant of any shape."""

Sample: TypeAlias = SupportsArray | SupportsArrayInterface | bytes | bytearray | memoryview
"""One sample for an eager call, such as an array, a tensor, a PIL image or a file's bytes."""

Numbers: TypeAlias = float | list[float] | list[int] | list[list[float]] | tuple[float, ...]
"""A constant input, written in Python."""

Input: TypeAlias = DataNode | Sample | Numbers | Sequence[Any]

Form = TypeVar("Form", TensorListCPU, TensorCPU, list[DataNode], list[Array])
"""A first input whose form the outputs keep."""

class CommonOptions(TypedDict, total=False):
    device: Literal["cpu", "gpu", "mixed"] | str | None
    name: str | None
    preserve: Bool | None
    bytes_per_sample_hint: Ints | None

class CommonOptionsAndSeed(CommonOptions, total=False):
    """For an operator that draws nothing, and so accepts a seed as a hint."""

    seed: Int | None
