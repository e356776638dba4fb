"""Where files are: on this machine, or behind a URL that fsspec can read.

Any number of threads may use one `Storage`. Each `fetch` runs on a thread of its own, which alone
completes its future. Connections belong to one process, so a forked child makes new ones.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

from dalilite._engine.stages.faults import AccessLost, Fault, fault_of_request

from .remote import Answer, Remote, Request
from .urls import URL, Address

Options = Mapping[str, Any] | None

_PAUSES = 0.2, 0.8, 3.2
"""The seconds before each new attempt at a request that failed."""


class Storage:
    """Opens paths and URLs alike. `options` are fsspec's, such as keys and an endpoint."""

    def __init__(self, options: Options) -> None:
        self._options = dict(options or {})
        self._process = 0
        self._remotes: dict[Address, Remote] = {}
        self._last_read: str | None = None

    def remote(self, url: str) -> Remote:
        """The file system of a URL."""
        if self._process != os.getpid():
            self._remotes = {}
            self._process = os.getpid()
        origin = Address.of(url).origin
        if origin not in self._remotes:
            # If two threads connect at once, both go on with the first connection.
            self._remotes.setdefault(origin, Remote(origin, self._options))
        return self._remotes[origin]

    def open(self, path: str) -> IO[bytes]:
        """A file to read from, and to seek in."""
        return self.remote(path).open(path) if URL.match(path) else open(path, "rb")

    def read_part(self, path: str, start: int, size: int) -> bytes:
        """Up to `size` bytes of a file, from `start` on."""
        if not URL.match(path):
            with open(path, "rb") as file:
                file.seek(start)
                return file.read(size)
        return self._read_one(Request(path, start, start + size)) if size else b""

    def read_whole(self, path: str) -> bytes:
        """All bytes of a file."""
        return self._read_one(Request(path)) if URL.match(path) else Path(path).read_bytes()

    def _read_one(self, request: Request) -> bytes:
        (answer,) = self.read([request])
        if isinstance(answer, Exception):
            raise answer
        return answer

    def size(self, path: str) -> int:
        """A file's size in bytes."""
        if not URL.match(path):
            return os.path.getsize(path)
        try:
            return self.remote(path).size(path)
        except ImportError:
            raise
        except Exception:
            self._read_one(Request(path, 0, 1))  # This waits out a hiccup, or names the cause.
            return self.remote(path).size(path)

    def scanner(
        self, root: str, is_litter: Callable[[bytes], bool]
    ) -> Callable[[bytes], tuple[list[bytes], list[bytes]]]:
        """List all below a URL at once. Returns what gives a path's subfolders and files."""
        tree: dict[bytes, tuple[list[bytes], list[bytes]]] = {b"": ([], [])}

        def folder_of(path: bytes) -> tuple[list[bytes], list[bytes]]:
            if path not in tree:
                parent, _, name = path.rpartition(b"/")
                folder_of(parent)[0].append(name)
                tree[path] = [], []
            return tree[path]

        # A web page may link to one file twice.
        for path, is_folder in dict.fromkeys(self.remote(root).entries(root, is_litter)):
            if is_folder:
                folder_of(path)
            else:
                parent, _, name = path.rpartition(b"/")
                folder_of(parent)[1].append(name)
        return tree.__getitem__

    def fetch(self, requests: Sequence[Request], others: Iterable[str]) -> "Future[list[Answer]]":
        """Start `read`, on a thread that is none of the pool's."""
        future: Future[list[Answer]] = Future()
        future.set_running_or_notify_cancel()  # Several batches may wait, so none may cancel it.
        self.remote(requests[0].url)  # A missing package or a wrong option is raised at once.

        def run() -> None:
            try:
                future.set_result(self.read(requests, others))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="dalilite-fetch", daemon=True).start()
        return future

    def read(self, requests: Sequence[Request], others: Iterable[str] = ()) -> list[Answer]:
        """Each request's bytes, or else an error whose type tells whether it may be skipped.

        Args:
            others: A few more files of the dataset. If a file is forbidden and so are these, the
                fault is not that file's.
        """
        answers = self._with_retries(requests)
        faults: dict[int, Fault] = {}
        for number, answer in enumerate(answers):
            if isinstance(answer, Exception):
                faults[number] = fault_of_request(answer)
            else:
                self._last_read = requests[number].url
        forbidden = {requests[at].url for at, fault in faults.items() if fault is Fault.FORBIDDEN}
        has_access = not forbidden or self._can_read_besides(forbidden, others)
        for number, fault in faults.items():
            is_lost = fault is Fault.FORBIDDEN and not has_access
            answers[number] = _as_os_error(answers[number], Fault.ACCOUNT if is_lost else fault)
        return list(map(_within_range, requests, answers))

    def _with_retries(self, requests: Sequence[Request]) -> list[Answer]:
        answers: dict[int, Answer] = {}
        wanted = list(range(len(requests)))
        for pause in 0, *_PAUSES:
            time.sleep(pause)
            by_remote = defaultdict(list)
            for number in wanted:
                by_remote[self.remote(requests[number].url)].append(number)
            for remote, numbers in by_remote.items():
                answered = remote.read([requests[number] for number in numbers])
                answers.update(zip(numbers, answered, strict=True))
            wanted = [number for number in wanted if _may_pass(answers[number])]
            if not wanted:
                break
        return [answers[number] for number in range(len(requests))]

    def _can_read_besides(self, forbidden: set[str], others: Iterable[str]) -> bool:
        """Whether the credentials open some file now. They may have expired within the batch."""
        for urls in [self._last_read], others:
            probes = [Request(url, 0, 1) for url in urls if url and url not in forbidden]
            if not all(isinstance(one, Exception) for one in self._with_retries(probes)):
                return True
        return False


def _may_pass(answer: Answer) -> bool:
    return isinstance(answer, Exception) and fault_of_request(answer) is Fault.ELSEWHERE


def _as_os_error(error: object, fault: Fault) -> OSError:
    """A client's error as the built-in one that `is_bad_data` judges in the same way."""
    if fault is Fault.ELSEWHERE:
        return ConnectionError(f"gave up after {len(_PAUSES) + 1} attempts: {error!r}")
    if fault is Fault.ACCOUNT:
        return AccessLost(f"no file can be read; have the credentials expired? ({error})")
    if isinstance(error, OSError):
        return error
    return (PermissionError if fault is Fault.FORBIDDEN else OSError)(str(error))


def _within_range(request: Request, answer: Answer) -> Answer:
    """A server that ignores HTTP's ``Range`` sends the whole file, which fsspec passes on."""
    if isinstance(answer, Exception) or request.start is None or request.end is None:
        return answer
    if len(answer) <= request.end - request.start:
        return answer
    return ConnectionError(
        f"asked for {request.end - request.start} bytes and got {len(answer)}: the server ignores "
        "Range requests; put simplecache:: before the URL to download each archive once"
    )
