"""`dalilite profile`."""

from pathlib import Path

from dalilite.cli.console import printable
from dalilite.cli.loading import load
from dalilite.cli.options import Job
from dalilite.cli.running import keep_running, report_skipped

_TRACED_BATCHES = 10


def print_profile(job: Job, out: Path, seconds: float) -> None:
    """Print the report of an untraced run, and save the trace of a few more batches."""
    pipe = load(job)
    # The first batches compile, which is not to be part of the picture.
    keep_running(pipe, batches=2 + pipe.prefetch_queue_depth)
    profile = pipe.profile()
    profile.restart()
    keep_running(pipe, seconds=seconds)
    print(profile)
    with profile:
        keep_running(pipe, batches=_TRACED_BATCHES)
    profile.save(out)
    report_skipped(pipe)
    print(f"Saved a trace to {printable(str(out))}; open it at https://ui.perfetto.dev")
