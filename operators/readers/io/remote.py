"""One of fsspec's file systems: connecting to it, listing it and reading from it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import IO, Any, NamedTuple

from .urls import Address

Answer = bytes | Exception
AT_ONCE = 128

_LOGINS = "ftp", "sftp", "ssh", "smb"
"""The protocols that log in once for each thread. Servers allow only a few logins at a time."""
_LOGINS_AT_ONCE = 8

_FLAT = "s3", "s3a", "gs", "gcs", "az", "abfs", "hf", "zip"
"""The protocols whose `find` takes all names from one listing, which cannot lose a folder."""
_MOST_LINKS = 8

_VERSIONS = {"etag", "generation", "sha256", "blob_id", "mtime", "modify", "last-modified"}
"""What the file systems call the facts that change with a file's content, in lower case."""

_FRESH = {"use_listings_cache": False, "skip_instance_cache": True}


class Request(NamedTuple):
    """A file, or its bytes from `start` to `end`."""

    url: str
    start: int | None = None
    end: int | None = None


class Entry(NamedTuple):
    """A file or a folder, by its path below the folder that was listed."""

    path: bytes
    is_folder: bool


class Remote:
    """The file system at one origin, for one process.

    An asynchronous file system is shared by all threads. Of one that blocks, each thread has its
    own. A chain is used by one thread at a time, because fsspec's caches and archives have no
    locks: a second reader would see a file that is half downloaded.
    """

    def __init__(self, origin: Address, options: dict[str, Any]) -> None:
        self._origin = origin
        self._options = options
        self._own = threading.local()
        self._turn = threading.Lock()
        system = self._own.system = _connect(origin, options)
        self._shared = system if origin.is_chain or system.async_impl else None
        threads = _LOGINS_AT_ONCE if origin.protocol in _LOGINS else AT_ONCE
        self._readers = ThreadPoolExecutor(threads, "dalilite-read")

    @property
    def system(self) -> Any:
        """The calling thread's `fsspec.AbstractFileSystem`."""
        if self._shared is not None:
            return self._shared
        if not hasattr(self._own, "system"):
            self._own.system = _connect(self._origin, self._options)
        return self._own.system

    def path(self, url: str) -> str:
        """What the file system calls the file at a URL."""
        address = Address.of(url)
        return self.system._strip_protocol(f"{address.protocol}://{address.path}")

    def read(self, requests: Sequence[Request]) -> list[Answer]:
        """Try each request once."""
        if self._origin.is_chain:
            with self._turn:
                return list(map(self._read_one, requests))
        if not self.system.async_impl:
            return list(self._readers.map(self._read_one, requests))
        urls, starts, ends = zip(*requests, strict=True)
        paths = list(map(self.path, urls))
        return self.system.cat_ranges(
            paths, list(starts), list(ends), on_error="return", batch_size=AT_ONCE
        )

    def _read_one(self, request: Request) -> Answer:
        try:
            if not self._origin.caches:
                path = self.path(request.url)
                return self.system.cat_file(path, start=request.start, end=request.end)
            with self._open_cached(self.path(request.url)) as file:
                start = file.seek(request.start or 0)
                return file.read(-1 if request.end is None else request.end - start)
        except Exception as error:
            return error

    def size(self, url: str) -> int:
        """A file's size in bytes."""
        with self._turn if self._origin.is_chain else nullcontext():
            size = self.system.size(self.path(url))
        if size is None:
            raise ConnectionError(f"the server does not tell the size of {url}")
        return size

    def version(self, url: str) -> tuple[int, object] | None:
        """A file's size, and what differs after any change to it, if the server tells that."""
        if self._origin.is_chain:
            return None
        try:
            facts = self.system.info(self.path(url))
        except Exception:
            return None  # Reading the file will tell why.
        marks = sorted((key, str(facts[key])) for key in facts if key.lower() in _VERSIONS)
        return (facts.get("size") or 0, (url, marks)) if marks else None

    def open(self, url: str) -> IO[bytes]:
        """A file to read from, and to seek in. Those of a chain are for one thread at a time."""
        path = self.path(url)
        return self._open_cached(path) if self._origin.caches else self.system.open(path, "rb")

    def _open_cached(self, path: str) -> IO[bytes]:
        cache = self.system
        try:
            return cache.open(path, "rb")
        except FileNotFoundError:
            # fsspec's caches report an unreachable server as a missing file. Get the true error.
            cache.fs.cat_file(path, start=0, end=1)
            raise ConnectionError(f"the server did not answer for {path}") from None
        except BaseException:
            # They also keep a download that broke off, and would hand it out as the whole file.
            if kept := cache._check_file(path):
                os.unlink(kept if isinstance(kept, str) else kept[1])
            raise

    def entries(self, url: str, is_litter: Callable[[bytes], bool]) -> Iterator[Entry]:
        """The files and folders below `url`. A folder that cannot be listed is an error.

        Folders that are litter may be left unlisted.
        """
        root = self.path(url)
        listed: Iterator[tuple[str, bool]]
        if self._origin.protocol in _FLAT:
            found = self.system.find(root, withdirs=True, detail=True)
            listed = ((name, facts["type"] == "directory") for name, facts in found.items())
        else:
            listed = self._walk(root, is_litter, links=0)
        prefix = f"{root.strip('/')}/".lstrip("/")
        for name, is_folder in listed:
            path = name.strip("/")
            if path and path.startswith(prefix):
                yield Entry(os.fsencode(path.removeprefix(prefix)), is_folder or name.endswith("/"))

    def files_in(self, url: str, is_litter: Callable[[bytes], bool]) -> list[bytes]:
        """The names of the files in one folder."""
        paths = (one["name"] for one in self._list(self.path(url)) if one["type"] != "directory")
        names = {os.fsencode(path.rpartition("/")[2]) for path in paths}
        return [name for name in names if name and not is_litter(name)]

    def _list(self, folder: str) -> list[dict[str, Any]]:
        try:
            entries = self.system.ls(folder, detail=True)
            if not entries and self._origin.protocol == "ftp":
                self.system.ftp.dir(folder, str)  # fsspec takes a refusal for an empty folder.
        except Exception as error:
            kind = type(error) if type(error) in (FileNotFoundError, PermissionError) else OSError
            raise kind(f"cannot list {folder}: {error}") from error
        return entries

    def _walk(
        self, folder: str, is_litter: Callable[[bytes], bool], links: int
    ) -> Iterator[tuple[str, bool]]:
        """fsspec's own walk leaves out links, and any folder whose listing fails.

        Args:
            links: How many links lead to `folder`. Servers do not tell which of them go in circles.
        """
        if links > _MOST_LINKS:
            raise ValueError(f"the links to folders on the way to {folder} go in a circle")
        for facts in self._list(folder):
            name = facts["name"].rstrip("/")
            is_below = name.strip("/") != folder.strip("/")
            if not is_below or is_litter(os.fsencode(name.rpartition("/")[2])):
                continue
            is_link = facts["type"] not in ("file", "directory")
            is_folder = facts["type"] == "directory" or (is_link and self.system.isdir(name))
            yield name, is_folder
            if is_folder:
                yield from self._walk(name, is_litter, links + is_link)


def _connect(origin: Address, given: dict[str, Any]) -> Any:
    try:
        import fsspec
    except ImportError:
        raise ImportError(
            f"reading {origin.protocol}:// needs the extra dalilite[remote]"
        ) from None
    if origin.is_chain:
        # Each link takes its options from under its protocol's name.
        protocols = {origin.protocol, Address.of(origin.container.rpartition("::")[2]).protocol}
        options = given | {name: _FRESH | given.get(name, {}) for name in protocols}
        return fsspec.url_to_fs(str(origin), **options | _FRESH)[0]
    options = _FRESH | given
    if origin.protocol in ("s3", "s3a"):
        # s3fs would use ten connections, and ask for each file's size before it reads it.
        pool = {"max_pool_connections": 4 * AT_ONCE} | given.get("config_kwargs", {})
        options = {"max_concurrency": 1} | options | {"config_kwargs": pool}
    if "::" in origin.path:  # An IPv6 address, which `url_to_fs` would split as a chain.
        return fsspec.filesystem(origin.protocol, **options)
    return fsspec.url_to_fs(str(origin), **options)[0]
