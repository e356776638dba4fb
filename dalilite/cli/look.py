"""`dalilite preview`, `profile` and `warmup`."""

import tempfile
import time
from pathlib import Path

from dalilite._engine.outputs.contact_sheet import contact_sheet
from dalilite._jit import cache
from dalilite.cli.console import complain, printable
from dalilite.cli.loading import load
from dalilite.cli.options import Job
from dalilite.cli.sample_data import write_samples, write_sounds
from dalilite.pipeline import Pipeline, driver_of
from dalilite.recipes import RECIPES

_TRACED_BATCHES = 10


def _report_skipped(pipe: Pipeline) -> None:
    for _, reason in pipe.skipped:
        complain(f"skipped: {reason}")


def save_preview(job: Job, out: Path) -> None:
    """Save a contact sheet of the first batch."""
    pipe = load(job)
    outputs = next(driver_of(pipe).start_loop(pipe), None)
    if outputs is None:
        raise ValueError("the pipeline gives no batch")
    _report_skipped(pipe)
    contact_sheet(outputs, pipe.batch_size).save(out)
    print(f"Saved a contact sheet of {len(outputs[0])} samples to {printable(str(out))}")


def keep_running(pipe: Pipeline, seconds: float, least: int = 1) -> None:
    """Take batches, epoch after epoch, for at least so many seconds and batches."""
    end = time.perf_counter() + seconds
    while least > 0 or time.perf_counter() < end:
        try:
            pipe.run()
        except StopIteration:
            pipe.reset()
        least -= 1


def print_profile(job: Job, out: Path, seconds: float) -> None:
    """Print the report of an untraced run, and save the trace of a few more batches."""
    pipe = load(job)
    keep_running(pipe, 0, 2 + pipe.prefetch_queue_depth)  # Compiling is not part of the picture.
    profile = pipe.profile()
    profile.restart()
    keep_running(pipe, seconds)
    print(profile)
    with profile:
        keep_running(pipe, 0, _TRACED_BATCHES)
    profile.save(out)
    _report_skipped(pipe)
    print(f"Saved a trace to {printable(str(out))}; open it at https://ui.perfetto.dev")


def warm_up(job: Job | None) -> None:
    """Compile what a job needs, or else what the recipes do on the usual kinds of file."""
    with tempfile.TemporaryDirectory() as scratch:
        if job is None:
            write_sounds(write_samples(Path(scratch), per_class=2))
        for one in (
            [job] if job else [Job.of(name, [scratch], None, 1, None, None) for name in RECIPES]
        ):
            keep_running(load(one), 0, 10)
    with tempfile.TemporaryFile(dir=cache.folder()):  # This fails if the cache cannot be written.
        print(f"The compile cache is in {printable(str(cache.folder()))}")
