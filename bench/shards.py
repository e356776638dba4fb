"""Start-up and memory with a thousand shards of 10,000 small images each, for one rank.

Run ``python -m bench.shards``. The shards are links to one file, so one listing serves them all.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

_SHARDS = 1000
_SAMPLES = 10_000


def _start(pattern: str, options: dict[str, Any]) -> None:
    """Print the seconds from here to the first batch, and the peak MiB after 200 more."""
    start = time.perf_counter()
    import dalilite
    from bench import pipelines

    options = {"random_shuffle": True, "shard_id": 3, "num_shards": 8} | options

    def graph(fn: Any) -> Any:
        if pattern.endswith(".tar"):
            files, labels = fn.readers.webdataset(paths=pattern, ext=["jpg", "cls"], **options)
            return fn.decoders.image(files), labels
        import pyarrow.compute as pc

        where = pc.field("label") < 800 if "categories" in options else None
        row = fn.readers.table(pattern, where=where, **options)
        return row | {"image": fn.decoders.image(row["image"])}

    pipe = pipelines.build(dalilite, graph, batch_size=1024)
    pipe.run()
    pipe.state_dict()
    seconds = time.perf_counter() - start
    for _ in range(200):
        pipe.run()
    # `getrusage` would count the parent's memory from before the fork.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(f"{seconds:.1f} | {int(peak) // 1024}")


def _row(name: str, pattern: Path, **options: Any) -> None:
    code = f"from bench.shards import _start; _start({str(pattern)!r}, {options})"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    print(f"| {name} | {printed.strip()} |", flush=True)


def _linked(shard: Path) -> Path:
    """The pattern of a thousand links to a file."""
    (folder := shard.with_suffix("")).mkdir()
    for number in range(_SHARDS):
        os.link(shard, folder / f"{number:04}{shard.suffix}")
    return folder / f"*{shard.suffix}"


def main(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from tests.helpers.archives import write_tar

    generator = np.random.default_rng(0)
    images = []
    for pixels in generator.integers(0, 256, (_SAMPLES, 8, 8, 3), np.uint8):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        images.append(file.getvalue())
    labels = generator.integers(0, 1000, len(images))
    members = []
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        members += (f"{number:09}.jpg", image), (f"{number:09}.cls", b"%d" % label)
    tars = _linked(write_tar(folder / "archive.tar", members))

    files = [{"bytes": image, "path": None} for image in images]
    table = pa.table({"image": files, "label": labels, "kind": [f"k{n % 37}" for n in labels]})
    print("| Shards | Seconds | Peak MiB |\n|---|---|---|")
    for rows in _SAMPLES, 100:
        pq.write_table(table, shard := folder / f"{rows}.parquet", row_group_size=rows)
        name, pattern = f"Parquet in row groups of {rows:,}", _linked(shard)
        _row(name, pattern)
        _row(f"{name}, with where and categories", pattern, categories=["kind"])
    _row("Parquet, with a split", pattern, split=(0, 0.8))

    _row("One small tar, which compiles", write_tar(folder / "small.tar", members[:200]))
    _row("One tar, not yet listed", tars.with_name("0000.tar"))
    _row("One tar", tars.with_name("0000.tar"))
    _row("Tars", tars)
    _row("Tars, on the only rank", tars, shard_id=0, num_shards=1)
    _row("Tars, with a window", tars, shuffle_window=10_000)
    _row("Tars, with a split", tars, split=(0, 0.8))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
