"""URLs as fsspec reads them, which may be chains such as ``zip://train::s3://bucket/a.zip``."""

import os
import posixpath
import re
from typing import NamedTuple

URL = re.compile(r"((?:[a-z]+::)*)([A-Za-z][A-Za-z0-9+.-]+)://")
"""The start of a URL: the caches in front of it, and its protocol."""

_CONTAINERS = "zip", "tar", "libarchive", "dir", "reference"
"""The protocols whose files lie in another file or folder, which may be a plain path."""

_HOSTLESS = "file", "local", "memory"


class Address(NamedTuple):
    """The parts of ``simplecache::zip://train/a.jpg::s3://bucket/a.zip``.

    Attributes:
        caches: ``simplecache::``, or nothing.
        protocol: ``zip``.
        path: ``train/a.jpg``. It starts with the host or the bucket, if the protocol has one.
        container: ``::s3://bucket/a.zip``, or nothing.
    """

    caches: str
    protocol: str
    path: str
    container: str

    @classmethod
    def of(cls, url: str) -> "Address":
        """Split a URL. A plain path gets the protocol ``file``."""
        if not (start := URL.match(url)):
            return cls("", "file", url, "")
        caches, protocol = start.groups()
        rest = url[start.end() :]
        path, separator, container = rest.partition("::")
        # Two colons may also be part of a file's name, or of an IPv6 address.
        if protocol in _CONTAINERS or URL.match(container):
            return cls(caches, protocol, path, separator + container)
        return cls(caches, protocol, rest, "")

    def __str__(self) -> str:
        return f"{self.caches}{self.protocol}://{self.path}{self.container}"

    @property
    def is_chain(self) -> bool:
        """Whether one file system is read through another."""
        return bool(self.caches or self.container)

    @property
    def is_local(self) -> bool:
        """Whether `path` is one on this machine."""
        return self.protocol in ("file", "local")

    @property
    def origin(self) -> "Address":
        """The address without the file's own path, which is equal for all of one file system."""
        host = "" if self.container or self.protocol in _HOSTLESS else self.path.partition("/")[0]
        return self._replace(path=host)


def join(folder: str, name: str) -> str:
    """The path or the URL of `name`, which is relative to `folder` unless it is absolute."""
    if URL.match(name):
        return name
    if not URL.match(folder):
        return os.path.join(folder, name)
    if name.startswith("/"):
        return name
    address = Address.of(folder)
    path = posixpath.join(address.path, name)
    if name.startswith(("./", "../")):  # Object stores would take the dots for part of the key.
        path = posixpath.normpath(path)
    return str(address._replace(path=path))


def parent(file: str) -> str:
    """The folder that holds a file, given its path or its URL."""
    if not URL.match(file):
        return os.path.dirname(file)
    address = Address.of(file)
    return str(address._replace(path=posixpath.dirname(address.path)))
