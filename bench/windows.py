"""Training from shards on an S3 server on loopback: shuffled, against the same in order.

Run ``python -m bench.windows DATA [SECONDS]``, with SeaweedFS's `weed` on the PATH.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import fsspec

import dalilite
from bench import pipelines, tables
from bench.timing import race
from tests.remote.proxy import proxy
from tests.remote.server import options_for, s3_server

_WINDOW = 1000
_DELAY = 0.03


def _tars(fn: Any, options: dict[str, Any]) -> Any:
    files, texts = fn.readers.webdataset(
        paths="s3://data/tars/*.tar", ext=["jpg", "txt"], **options
    )
    return pipelines.augmented(fn, files), fn.decoders.text(texts)


def _parquet(fn: Any, options: dict[str, Any]) -> Any:
    row = fn.readers.table("s3://data/parquet/*.parquet", **options)
    return pipelines.augmented(fn, row["image"]), row["label"]


def _compare(graph: Any, port: int, seconds: float) -> str:
    orders = {
        "in order": {},
        "window": {"shuffle_window": _WINDOW},
        "random_shuffle": {"random_shuffle": True},
    }
    storage = {"storage_options": options_for(port)}
    steps = {
        name: pipelines.build(dalilite, graph, options | storage, batch_size=tables.BATCH).run
        for name, options in orders.items()
    }
    for step in steps.values():
        for _ in range(40):  # Until the windows are full.
            step()
    in_order, *others = race(steps, 3, seconds).values()
    shares = (f"{rate / in_order:.0%}" for rate in others)
    return " | ".join([f"{in_order * tables.BATCH:,.0f}", *shares])


def main(root: Path, seconds: float) -> None:
    with s3_server() as port, proxy(port, _DELAY) as distant:
        with tempfile.TemporaryDirectory() as scratch:
            tables.as_captioned_tars(str(root / "imagenet"), Path(scratch, "tars"))
            tables.as_parquet(str(root / "imagenet"), Path(scratch, "parquet"))
            fsspec.filesystem("s3", **options_for(port)).put(f"{scratch}/", "data/", recursive=True)
        print(f"| Data | Delay | In order, a second | shuffle_window={_WINDOW} | random_shuffle |")
        print("|---|---|---|---|---|")
        for name, graph in {"tar": _tars, "Parquet": _parquet}.items():
            for delay, own_port in {"none": port, "30 ms": distant}.items():
                print(f"| {name} | {delay} | {_compare(graph, own_port, seconds)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 3.0)
