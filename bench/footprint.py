"""Start-up time and peak memory, each in a new process: ``python -m bench.footprint DATA``."""

import importlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import pipelines


def _child(library: str, root: str, epochs: int) -> None:
    """Print a line after the first batch, then the peak memory in MiB after each epoch."""
    pipe = pipelines.build(
        importlib.import_module(library), pipelines.training, root, batch_size=64
    )
    pipe.run()
    print(flush=True)
    steps = -(-len(list(Path(root).glob("*/*"))) // 64)
    for _ in range(epochs):
        for _ in range(steps):
            _held = pipe.run()  # A training loop holds one batch while it asks for the next.
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)


def _measure(library: str, root: str, epochs: int, cache: str) -> tuple[float, list[str]]:
    command = [sys.executable, "-m", "bench.footprint", library, root, str(epochs)]
    start, environment = time.perf_counter(), os.environ | {"DALILITE_CACHE_DIR": cache}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as child:
        child.stdout.readline()
        return time.perf_counter() - start, child.stdout.read().split()


def main(data: str) -> None:
    root = str(Path(data, "imagenet"))
    with tempfile.TemporaryDirectory() as cache:
        print(f"dalilite, first batch, cold cache: {_measure('dalilite', root, 0, cache)[0]:.1f} s")
        for library in "dalilite", "nvidia.dali":
            start = statistics.median(_measure(library, root, 0, cache)[0] for _ in range(5))
            print(f"{library}, first batch: {start:.2f} s")
            peaks = _measure(library, root, 100, cache)[1]
            shown = ", ".join(f"{peaks[epoch - 1]} after {epoch}" for epoch in (1, 2, 5, 10, 100))
            print(f"{library}, peak MiB by epoch: {shown}")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1])
    else:
        _child(sys.argv[1], sys.argv[2], int(sys.argv[3]))
