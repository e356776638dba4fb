"""Keeping Lightning's count of an epoch's batches right when a `Loader` resumes in another layout.

Lightning restores how many batches the saved run took, and ends the epoch when that count reaches
the loader's length. On more ranks, or with larger batches, it would end too soon and lose samples.
It offers loaders no hook, so its fit loop is found among the callers of `load_state_dict`.
"""

import dataclasses
import inspect
import traceback
from collections.abc import Sized

_RESTORING_FUNCTION = "_load_combined_loader_states"


def set_batches_left(loader: Sized, count: int) -> None:
    """If Lightning is now restoring this loader, have it end the epoch after `count` batches."""
    callers = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    restoring = next((one for one in callers if one.f_code.co_name == _RESTORING_FUNCTION), None)
    if restoring is None:
        return
    fit_loop = restoring.f_locals["self"]
    # Among several loaders, the count is not any single one's.
    if fit_loop.trainer.train_dataloader is not loader:
        return
    progress = fit_loop.epoch_loop.batch_progress
    # After an epoch's last batch, Lightning is still in that epoch, and the loader in the next.
    done = len(loader) if progress.is_last_batch else max(len(loader) - count, 0)
    # Its counters differ by one if it saved within a batch's hooks, and must go on doing so.
    counters = progress.current
    shift = done - counters.processed
    for field in dataclasses.fields(counters):
        setattr(counters, field.name, getattr(counters, field.name) + shift)
