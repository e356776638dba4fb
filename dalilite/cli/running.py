"""Taking batches from a pipeline, for the commands that show or time it."""

import time

from dalilite.cli.console import complain
from dalilite.pipeline import Pipeline


def keep_running(pipe: Pipeline, *, seconds: float = 0, batches: int = 1) -> None:
    """Take batches, epoch after epoch, for at least `seconds` and at least `batches` times."""
    end = time.perf_counter() + seconds
    taken = 0
    while taken < batches or time.perf_counter() < end:
        try:
            pipe.run()
        except StopIteration:
            pipe.reset()
        taken += 1


def report_skipped(pipe: Pipeline) -> None:
    """Tell of each sample that was left out so far."""
    for sample in pipe.skipped:
        complain(f"skipped: {sample.reason}")
