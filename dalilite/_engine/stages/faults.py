"""Whose fault an error is: one file's, or the program's, the machine's or the network's.

Only a file's own fault may be skipped. Any other fault would also hit the files that follow, and
skipping all of them would silently shorten the epoch.
"""

import errno
import socket
import zipfile
import zlib
from enum import Enum, auto


class Fault(Enum):
    """Where the cause of an error lies."""

    FILE = auto()
    """One file is missing or damaged."""
    FORBIDDEN = auto()
    """One file may not be read. A server may say the same of all files once credentials expire."""
    ACCOUNT = auto()
    """No file can be read with these credentials, or from this bucket."""
    ELSEWHERE = auto()
    """The program, the machine or the network failed. A later attempt may succeed."""


class AccessLost(PermissionError):
    """The credentials open no file."""


class DatasetChanged(ValueError):
    """An archive no longer matches its listing or its index, so none of its samples is safe."""


class Unstorable(ValueError):
    """One sample is past the limits of the format that it is to be written in."""


def _errnos(names: str) -> set[int]:
    return {getattr(errno, name) for name in names.split() if hasattr(errno, name)}


_OF_THE_MACHINE = _errnos("EMFILE ENFILE ENOMEM ENOBUFS ENOSPC EDQUOT EROFS ENODEV EAGAIN")
_OF_THE_NETWORK = _errnos("ENETDOWN ENETUNREACH EHOSTDOWN EHOSTUNREACH ENOTCONN ESTALE EREMOTEIO")
_OF_THE_ACCOUNT = _errnos("EKEYEXPIRED EKEYREVOKED EKEYREJECTED ENOKEY")
_OF_ONE_NAME = _errnos("ENAMETOOLONG EILSEQ EINVAL")

_HTTP_STATUSES = {
    401: Fault.ACCOUNT,
    403: Fault.FORBIDDEN,
    404: Fault.FILE,
    407: Fault.ACCOUNT,
    410: Fault.FILE,
    451: Fault.FORBIDDEN,
}
_FTP_REPLIES = {"530": Fault.ACCOUNT, "550": Fault.FILE}

# S3's error codes that say more than their HTTP status does.
_S3_CODES = {"InvalidObjectState": Fault.FILE, "KeyTooLongError": Fault.FILE} | dict.fromkeys(
    [
        *("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidAccessKeyId"),
        *("SignatureDoesNotMatch", "RequestTimeTooSkewed", "InvalidSecurity", "InvalidPayer"),
        *("AccountProblem", "AllAccessDisabled", "NotSignedUp", "NoSuchBucket"),
    ],
    Fault.ACCOUNT,
)
_MOST_WRAPPERS = 8


def _by_answer(error: BaseException) -> Fault | None:
    """Judge the answer of a server, if `error` holds one.

    The clients are optional packages, so their errors are known by their attributes.
    """
    if type(error).__module__ == "ftplib":
        return _FTP_REPLIES.get(str(error)[:3], Fault.ELSEWHERE)
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        if fault := _S3_CODES.get(response.get("Error", {}).get("Code")):
            return fault
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    elif response is not None:  # requests, httpx
        status = getattr(response, "status_code", None)
    else:  # aiohttp, urllib
        status = getattr(error, "status", None)
    if isinstance(status, int) and 400 <= status < 600:
        return _HTTP_STATUSES.get(status, Fault.ELSEWHERE)
    return None


def _by_system(error: BaseException) -> Fault | None:
    """Judge an error of the operating system, if it concerns more than one file."""
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return Fault.ELSEWHERE
    if isinstance(error, AccessLost):
        return Fault.ACCOUNT
    number = getattr(error, "errno", None)
    if number in _OF_THE_MACHINE or number in _OF_THE_NETWORK:
        return Fault.ELSEWHERE
    return Fault.ACCOUNT if number in _OF_THE_ACCOUNT else None


def _by_cause(error: BaseException) -> Fault | None:
    """Look behind an `OSError`: clients wrap expired tokens and lost connections in those."""
    for _ in range(_MOST_WRAPPERS):
        if fault := _by_answer(error) or _by_system(error):
            return fault
        # An error that the system raised has a number, and is no wrapper for an earlier one.
        has_number = bool(getattr(error, "errno", None))
        wrapped = error.__cause__ or (None if has_number else error.__context__)
        if wrapped is None:
            break
        error = wrapped
    return None


def is_bad_data(error: BaseException) -> bool:
    """Whether an error can be one sample's fault, and not the program's or the machine's."""
    if isinstance(error, OSError):
        return _by_cause(error) in (None, Fault.FILE, Fault.FORBIDDEN)
    if isinstance(error, DatasetChanged):
        return False
    return isinstance(error, ValueError | EOFError | ZeroDivisionError)


def fault_of_request(error: BaseException) -> Fault:
    """Judge a failed request for a remote file. In doubt, the fault is not the file's."""
    if fault := _by_cause(error):
        return fault
    if isinstance(error, PermissionError):
        return Fault.FORBIDDEN
    is_missing = isinstance(error, FileNotFoundError | IsADirectoryError)
    is_damaged = isinstance(error, zipfile.BadZipFile | zlib.error)
    return Fault.FILE if is_missing or is_damaged else Fault.ELSEWHERE


def is_bad_output(error: BaseException) -> bool:
    """Whether a sample could not be written for its own name or size, and not for the disk."""
    if isinstance(error, OSError):
        return error.errno in _OF_ONE_NAME
    return isinstance(error, Unstorable)
