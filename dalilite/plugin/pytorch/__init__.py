"""dalilite for PyTorch programs. It needs the extra ``dalilite[torch]``."""

from typing import TYPE_CHECKING, Any

from dalilite.plugin.pytorch.data_loader import DataLoader

if TYPE_CHECKING:
    from dalilite.plugin.pytorch.for_pipelines import (
        DALIClassificationIterator,
        DALIGenericIterator,
        DALIRaggedIterator,
        LastBatchPolicy,
        Loader,
        TorchPythonFunction,
        conv2d,
        feed_ndarray,
        fn,
        to_torch_type,
    )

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


def _load(name: str) -> Any:
    # These load on first use, so that a DataLoader's spawned workers start without importing Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dalilite.plugin.pytorch import for_pipelines

    return getattr(for_pipelines, name)


if not TYPE_CHECKING:  # A type checker would take any name for known.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
