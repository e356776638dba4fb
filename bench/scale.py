"""Start-up with millions of listed files, and memory over a long run.

Run ``python -m bench.scale DATA [MINUTES]``. It reads Linux's ``/proc``.
"""

import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import pipelines

_NAME = "{0:04}/{1:04}/{2:04}/image.jpg"


def _mebibytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def _start(library: str, listed: str) -> None:
    """Print the seconds to the first batch, and the memory then and at its peak."""
    dali, start = importlib.import_module(library), time.perf_counter()

    def graph(fn: object) -> object:
        return tuple(fn.readers.file(file_list=listed, random_shuffle=True))

    pipe = pipelines.build(dali, graph, batch_size=64)
    pipe.run()
    print(f"{time.perf_counter() - start:.2f} | {_mebibytes('VmRSS')} | {_mebibytes('VmHWM')}")


def _start_ups(folder: Path) -> None:
    # Links to the folder itself give one file a million million names.
    (folder / "image.jpg").write_text("image")
    for number in range(1000):
        os.symlink(".", folder / f"{number:04}")
    print(f"Names have {len(_NAME.format(0, 0, 0))} bytes.\n")
    print("| Files | Library | Seconds | MiB | Peak MiB |\n|---|---|---|---|---|")
    for count in 1000, 1000, 1_300_000, 13_000_000:  # The first fills the compile cache.
        with open(folder / "list.txt", "w") as lines:
            for n in range(count):
                lines.write(f"{_NAME.format(n // 10**6, n // 1000 % 1000, n % 1000)} {n % 1000}\n")
        for library in "dalilite", "nvidia.dali":
            code = f"from bench.scale import _start; _start({library!r}, {lines.name!r})"
            printed = subprocess.check_output([sys.executable, "-c", code], text=True)
            print(f"| {count:,} | {library} | {printed.strip()} |", flush=True)


def _soak(root: str, minutes: int) -> None:
    pipe = pipelines.build(
        importlib.import_module("dalilite"),
        pipelines.training,
        root,
        batch_size=64,
        on_error="skip",
    )
    for minute in range(1, minutes + 1):
        end = time.monotonic() + 60
        while time.monotonic() < end:
            for _ in pipe:
                pipe.state_dict()
        print(f"After minute {minute}: {_mebibytes('VmRSS')} MiB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _start_ups(Path(scratch))
    _soak(str(Path(sys.argv[1], "imagenet")), int(sys.argv[2]) if sys.argv[2:] else 10)
