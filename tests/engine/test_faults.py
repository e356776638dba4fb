"""Which errors from a user's function are one sample's, and so are skipped."""

import errno
import socket
import urllib.error

import numpy as np
import pytest

from dalilite import fn, pipeline_def


def wrapped(error, cause):
    error.__cause__ = cause
    return error


def http_error(status):
    return urllib.error.HTTPError("http://127.0.0.1/a.jpg", status, "", {}, None)


def s3_error(code, status):
    """As s3fs raises it: botocore's error, which holds the answer, is the cause."""
    cause = Exception(code)
    cause.response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return wrapped(PermissionError(code), cause)


def kept(error):
    def fail_on_one(number):
        if number == 1:
            raise error
        return number

    @pipeline_def(batch_size=3, on_error="skip")
    def pipeline():
        return fn.python_function(fn.readers.dataset(np.arange(3)), function=fail_on_one)

    return pipeline().run()[0].as_array().tolist()


@pytest.mark.parametrize(
    "error",
    [
        OSError("cannot identify image file"),
        OSError(errno.EIO, "a bad sector"),
        PermissionError(errno.EACCES, "not ours"),
        wrapped(ValueError("given up on by the user"), TimeoutError()),
        http_error(403),
        http_error(404),
        s3_error("AccessDenied", 403),
    ],
)
def test_a_files_own_fault_is_skipped(error):
    assert kept(error) == [0, 2]


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ESTALE, "the NFS server has lost the export"),
        OSError(errno.ENOTCONN, "the FUSE daemon has died"),
        OSError(errno.EHOSTUNREACH, "no route"),
        wrapped(urllib.error.URLError("no such host"), socket.gaierror()),
        wrapped(FileNotFoundError("a.jpg"), ConnectionRefusedError()),
        http_error(401),
        http_error(429),
        http_error(503),
        s3_error("ExpiredToken", 400),
        s3_error("InvalidAccessKeyId", 403),
    ],
)
def test_what_would_hit_every_file_is_raised(error):
    with pytest.raises(type(error)):
        kept(error)
