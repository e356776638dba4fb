"""dalilite for PyTorch programs. It needs the extra ``dalilite[torch]``."""

from dalilite.plugin.base_iterator import LastBatchPolicy
from dalilite.plugin.pytorch.autograd import conv2d
from dalilite.plugin.pytorch.handover import feed_ndarray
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
    "LastBatchPolicy",
    "Loader",
    "conv2d",
    "feed_ndarray",
]
