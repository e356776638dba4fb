"""Both loaders under Hugging Face's Accelerate, and so under its `Trainer`.

Accelerate has no hook for other loaders, so two of its names are wrapped once one of ours exists
beside it. For any other loader, both do what they did before.

* `prepare` and `skip_first_batches` take a loader apart, and build PyTorch's own from its parts.
  Its module's name ``DataLoader`` then leads to `_rebuilt`.
* `Accelerator.gather` needs equal batches on all ranks, for which Accelerate repeats samples.
  `Loader` repeats none, so during its loops, `_gather` takes batches of any size.
"""

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch


class _Marked(float):
    """A loader's `timeout`, with what Accelerate is to call in place of PyTorch's loader."""

    builder: Callable[..., Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def marked(timeout: float, builder: Callable[..., Any]) -> float:
    """A `timeout` that leads Accelerate to `builder`. It reads that option, and hands it on."""
    module: Any = sys.modules.get("accelerate.data_loader")
    if module is None:
        return timeout
    if module.DataLoader is torch.utils.data.DataLoader:
        module.DataLoader = _rebuilt
    timeout = _Marked(timeout)
    timeout.builder = builder
    return timeout


def _rebuilt(*arguments: Any, **options: Any) -> Any:
    timeout = options.get("timeout")
    builder = timeout.builder if isinstance(timeout, _Marked) else torch.utils.data.DataLoader
    return builder(*arguments, **options)


class LoopProgress:
    """Tells Accelerate, if it is in use, how far a loop over a `Loader` is, as its own loaders do.

    Attributes:
        end_of_dataloader: Whether the latest batch was the last, so that accumulation must step.
        remainder: 0, which tells `gather_for_metrics` that there are no repeated samples to cut.
    """

    remainder = 0

    def __init__(self, loop: object, batch_size: int) -> None:
        self.end_of_dataloader = False
        self._batch_size = batch_size
        self._latest_size = 0
        self._state: Any = None
        weakref.finalize(loop, self.end).atexit = False  # After a ``break``.

    def note_batch(self, size: int, is_last: bool) -> None:
        """Call this as each batch is handed out."""
        self._latest_size = size
        self.end_of_dataloader = is_last
        states: Any = sys.modules.get("accelerate.state")
        if self._state is None and states and states.is_initialized():
            _wrap_gather(sys.modules["accelerate"].Accelerator)
            self._state = states.GradientState()
            self._state.dataloader_references += [self]

    def end(self) -> None:
        """Make an enclosing loop the active one again."""
        state, self._state = self._state, None
        if state is not None and state.initialized:
            state.dataloader_references = [
                one for one in state.dataloader_references if one is not self
            ]

    def without_surplus(self, values: torch.Tensor) -> torch.Tensor:
        """Cut a loss that was repeated `batch_size` times down to the latest batch's size.

        `Trainer` weighs its batches that way, and leaves the cutting to Accelerate.
        """
        is_repeated_loss = values.shape == (self._batch_size,) and values.is_floating_point()
        return values[: self._latest_size] if is_repeated_loss else values


@functools.cache
def _wrap_gather(accelerator_class: Any) -> None:
    usual = accelerator_class.gather

    @functools.wraps(usual)
    def gather(accelerator: Any, tensor: Any) -> Any:
        progress = accelerator.gradient_state.active_dataloader
        if not isinstance(progress, LoopProgress):
            return usual(accelerator, tensor)

        def gather_one(rows: torch.Tensor) -> Any:
            return _gather(functools.partial(usual, accelerator), progress.without_surplus(rows))

        apply = sys.modules["accelerate.utils"].recursively_apply
        return apply(gather_one, tensor, error_on_other_type=accelerator.num_processes > 1)

    accelerator_class.gather = gather


def _gather(gather_equal: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor) -> Any:
    """All ranks' rows in the order of the ranks, however many each has."""
    if rows.ndim == 0:
        return gather_equal(rows)
    counts = gather_equal(torch.tensor([len(rows)], device=rows.device)).tolist()
    most = max(counts)
    if min(counts) == most:
        return gather_equal(rows)
    padding = rows.new_zeros(most - len(rows), *rows.shape[1:])
    parts = gather_equal(torch.cat([rows, padding])).split(most)
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
