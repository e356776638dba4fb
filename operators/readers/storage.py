"""Where files are: on this machine, or behind a URL that fsspec can read."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

Options = Mapping[str, Any] | None
Request = tuple[str, int | None, int | None]
"""A URL, and the start and the end of the bytes wanted; both None for all."""

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_PAUSES = 0.2, 0.8, 3.2
"""The seconds before each new attempt at a request that failed."""

_FINAL = FileNotFoundError, PermissionError, IsADirectoryError
_AT_ONCE = 128


class Storage:
    """Opens paths and URLs alike. `options` are fsspec's, such as keys and an endpoint."""

    def __init__(self, options: Options) -> None:
        self._options = dict(options or {})
        self._process, self._shared = 0, dict[str, Any]()

    def system(self, url: str) -> Any:
        """The file system of a URL. Of one that blocks, each thread has its own."""
        if self._process != os.getpid():
            self._process, self._shared, self._own = os.getpid(), {}, threading.local()
            self._readers = ThreadPoolExecutor(_AT_ONCE, "dalilite-read")
        protocol, own = url.partition("://")[0], vars(self._own)
        if protocol not in self._shared and protocol not in own:
            system = _connect(protocol, self._options)
            (self._shared if system.async_impl else own)[protocol] = system
        return self._shared[protocol] if protocol in self._shared else own[protocol]

    def open(self, path: str) -> IO[bytes]:
        """A file to read from, and to seek in."""
        return self.system(path).open(path, "rb") if URL.match(path) else open(path, "rb")

    def scanner(self, root: str) -> Callable[[bytes], tuple[list[bytes], list[bytes]]]:
        """List all below a URL at once. Returns what gives a path's subfolders and files."""
        system = self.system(root)
        base = system._strip_protocol(root).rstrip("/") + "/"
        tree: dict[bytes, tuple[list[bytes], list[bytes]]] = {b"": ([], [])}

        def folder_of(path: bytes) -> tuple[list[bytes], list[bytes]]:
            if path not in tree:
                parent, _, name = path.rpartition(b"/")
                folder_of(parent)[0].append(name)
                tree[path] = [], []
            return tree[path]

        for found, facts in system.find(root, withdirs=True, detail=True).items():
            if found.startswith(base) and (
                path := os.fsencode(found.removeprefix(base).rstrip("/"))
            ):
                parent, _, name = path.rpartition(b"/")
                if facts["type"] == "directory" or found.endswith("/"):
                    folder_of(path)
                else:
                    folder_of(parent)[1].append(name)
        return tree.__getitem__

    def fetch(self, requests: Sequence[Request]) -> "Future[list[bytes | Exception]]":
        """Start reading, on a thread that is none of the pool's."""
        future: Future[list[bytes | Exception]] = Future()
        system = self.system(requests[0][0])

        def attempt(some: list[Request]) -> list[bytes | Exception]:
            if not system.async_impl:
                return list(self._readers.map(self._read, some))
            columns = map(list, zip(*some, strict=True))
            return system.cat_ranges(*columns, on_error="return", batch_size=_AT_ONCE)

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(_with_retries(attempt, requests))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=run, name="dalilite-fetch", daemon=True).start()
        return future

    def _read(self, request: Request) -> bytes | Exception:
        try:
            return self.system(request[0]).cat_file(*request)
        except Exception as error:
            return error


def _connect(protocol: str, given: dict[str, Any]) -> Any:
    try:
        import fsspec
    except ImportError:
        raise ImportError(f"reading {protocol}:// needs the extra dalilite[remote]") from None
    options = {"use_listings_cache": False, "skip_instance_cache": True} | given
    if protocol in ("s3", "s3a"):
        # s3fs would use ten connections, and ask for each file's size before it reads it.
        pool = {"max_pool_connections": 4 * _AT_ONCE} | given.get("config_kwargs", {})
        options = {"max_concurrency": 1} | options | {"config_kwargs": pool}
    return fsspec.filesystem(protocol, **options)


def _with_retries(
    attempt: Callable[[list[Request]], list[bytes | Exception]], requests: Sequence[Request]
) -> list[bytes | Exception]:
    answers: dict[int, bytes | Exception] = {}
    wanted = list(range(len(requests)))
    for pause in 0, *_PAUSES:
        time.sleep(pause)
        answers.update(zip(wanted, attempt([requests[index] for index in wanted]), strict=True))
        wanted = [index for index in wanted if not isinstance(answers[index], (bytes, *_FINAL))]
        if not wanted:
            break
    for index in wanted:
        answers[index] = ConnectionError(
            f"gave up after {len(_PAUSES) + 1} attempts: {answers[index]!r}"
        )
    return list(answers.values())
