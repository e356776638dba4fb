"""dalilite for PyTorch programs. It needs the extra ``dalilite[torch]``."""

from typing import TYPE_CHECKING

from dalilite._lazy import load_on_first_use as _load_on_first_use
from dalilite.plugin.pytorch.data_loader import DataLoader

if TYPE_CHECKING:
    from dalilite.ops import PythonFunction as TorchPythonFunction
    from dalilite.plugin.base_iterator import LastBatchPolicy
    from dalilite.plugin.pytorch import fn
    from dalilite.plugin.pytorch.autograd import conv2d
    from dalilite.plugin.pytorch.handover import feed_ndarray, to_torch_type
    from dalilite.plugin.pytorch.iterators import (
        DALIClassificationIterator,
        DALIGenericIterator,
        DALIRaggedIterator,
    )
    from dalilite.plugin.pytorch.loader import Loader

__all__ = [
    "DALIClassificationIterator",
    "DALIGenericIterator",
    "DALIRaggedIterator",
    "DataLoader",
    "LastBatchPolicy",
    "Loader",
    "TorchPythonFunction",
    "conv2d",
    "feed_ndarray",
    "fn",
    "to_torch_type",
]

# So that a DataLoader's spawned workers start without importing Numba.
_load_on_first_use(
    __name__,
    {
        "DALIClassificationIterator": ".iterators",
        "DALIGenericIterator": ".iterators",
        "DALIRaggedIterator": ".iterators",
        "LastBatchPolicy": "..base_iterator",
        "Loader": ".loader",
        "TorchPythonFunction": ".classes",
        "conv2d": ".autograd",
        "feed_ndarray": ".handover",
        "to_torch_type": ".handover",
    },
)
