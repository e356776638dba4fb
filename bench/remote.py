"""Training from an S3 server on loopback, 30 ms away, beside local files.

Run ``python -m bench.remote DATA``, with SeaweedFS's `weed` on the PATH. The server and the proxy
that delays it share the machine's cores, so this also times S3 with no delay, and the delay alone.
"""

import functools
import sys
import time
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

import dalilite
from bench import pipelines
from bench.cases import Data
from bench.timing import race
from tests.remote.proxy import proxy
from tests.remote.server import options_for, s3_server

_BATCH, _DELAY = 64, 0.03


class _Distant(LocalFileSystem):
    """Local files behind a delay: latency, without a server that takes its share of the cores."""

    protocol = "distant"

    def __init__(self, delay: float, **options: object) -> None:
        super().__init__(**options)
        self.delay = delay

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return super()._strip_protocol(path.removeprefix("distant://"))

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        time.sleep(self.delay)
        with open(self._strip_protocol(path), "rb") as file:
            file.seek(start or 0)
            return file.read(-1 if end is None else end - start)


def _compare(name: str, local: str, remote: str, ports: list[int], **options: object) -> None:
    sources = [(local, None), *((remote, options_for(port)) for port in ports)]
    sources.append((f"distant://{Path(local).absolute()}", {"delay": _DELAY}))
    steps = {}
    for index, (root, storage) in enumerate(sources):
        graph = functools.partial(pipelines.training, storage_options=storage, **options)
        steps[str(index)] = pipelines.build(dalilite, graph, root, batch_size=_BATCH).run
    near, *others = race(steps, 3, 2.0).values()
    print(
        f"| {name} | {near * _BATCH:,.0f} |",
        *(f"{rate / near:.0%} |" for rate in others),
        flush=True,
    )


def main(root: Path) -> None:
    data = Data(root)
    fsspec.register_implementation("distant", _Distant)
    with s3_server() as port, proxy(port) as quick, proxy(port, _DELAY) as slow:
        system, ports = fsspec.filesystem("s3", **options_for(port)), [quick, slow]
        system.put(data.tar, "data/imagenet.tar")
        print(
            "| Data | Local, a second | S3 | S3, 30 ms away | Delay alone |\n|---|---|---|---|---|"
        )
        _compare("tar, in order", data.tar, "s3://data/imagenet.tar", ports, random_shuffle=False)
        _compare("tar, shuffled", data.tar, "s3://data/imagenet.tar", ports)
        for name, folder in {"imagenet": data.imagenet, "photos": data.photos}.items():
            system.put(f"{folder}/", f"data/{name}/", recursive=True)
            _compare(f"{name}, files", folder, f"s3://data/{name}", ports)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
