"""`dalilite warmup`."""

import tempfile
from pathlib import Path

from dalilite._jit import cache
from dalilite.cli.console import printable
from dalilite.cli.loading import load
from dalilite.cli.options import Job
from dalilite.cli.running import keep_running
from dalilite.cli.sample_data import write_samples, write_sounds
from dalilite.recipes import RECIPES

_BATCHES = 10


def warm_up(job: Job | None) -> None:
    """Compile what a job needs, or else what the recipes do on the usual kinds of file."""
    with tempfile.TemporaryDirectory() as scratch:
        if job is None:
            write_sounds(write_samples(Path(scratch), per_class=2))
            jobs = [Job.of(name, [scratch], batch_size=1) for name in RECIPES]
        else:
            jobs = [job]
        for one in jobs:
            keep_running(load(one), batches=_BATCHES)
    with tempfile.TemporaryFile(dir=cache.folder()):  # This fails if the cache cannot be written.
        print(f"The compile cache is in {printable(str(cache.folder()))}")
