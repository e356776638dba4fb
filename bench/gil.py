"""How long ImageNet training holds the GIL for each batch: ``python -m bench.gil DATA``.

All of the process's CPU time counts as held, but for the compiled calls that release the GIL. That
includes waking threads, so it is an upper bound. Only one thread can hold the GIL, so scaling stops
where the threads would need it all the time.
"""

import sys
import time
from pathlib import Path
from unittest import mock

import dalilite
from bench import pipelines
from dalilite._engine.pool import work
from dalilite._engine.rows import execution
from dalilite._jit.compiler import native

SAMPLES = 8192


def _measure(root: str, batch_size: int) -> tuple[float, float]:
    """Milliseconds of CPU time for a batch: with the GIL, and in all."""
    free: list[float] = []

    def timing(kernel, releases_gil):
        def timed(*arguments):
            start = time.thread_time()
            status = native(kernel)(*arguments)
            free.append(time.thread_time() - start)
            return status

        return timed if releases_gil else native(kernel, False)

    with mock.patch.object(work, "native", timing), mock.patch.object(execution, "native", timing):
        pipe = pipelines.build(dalilite, pipelines.training, root, batch_size=batch_size)
        for _ in range(6):
            pipe.run()
        free.clear()
        start, batches = time.process_time(), SAMPLES // batch_size
        for _ in range(batches):
            pipe.run()
        total = time.process_time() - start
        return 1e3 * (total - sum(free)) / batches, 1e3 * total / batches


def main(data: str) -> None:
    print("| Batch | ms with the GIL | ms in all | Scaling stops at |")
    print("|---" * 4 + "|")
    for batch_size in 64, 256, 512, 1024:
        held, total = _measure(str(Path(data, "imagenet")), batch_size)
        print(f"| {batch_size} | {held:.2f} | {total:.0f} | {total / held:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1])
