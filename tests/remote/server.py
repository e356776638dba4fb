"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on the PATH."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

import fsspec

KEYS = {"key": "dalilite", "secret": "only-for-tests"}


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def options_for(port):
    endpoint = {
        "endpoint_url": f"http://127.0.0.1:{port}",
        "client_kwargs": {"region_name": "us-east-1"},
    }
    return KEYS | endpoint | {"config_kwargs": {"proxies": {}}}


@contextlib.contextmanager
def s3_server():
    """Yields the port of a server that has an empty bucket called ``data``."""
    services = [
        f"{name}.port{kind}"
        for name in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(services, _free_ports(len(services)), strict=True))
    credentials = [{"accessKey": KEYS["key"], "secretKey": KEYS["secret"]}]
    identity = {
        "name": "tests",
        "credentials": credentials,
        "actions": ["Admin", "Read", "List", "Write"],
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"),
    ):
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
        command += ["-s3.config=s3.json", "-master.volumeSizeLimitMB=256", "-volume.max=20"]
        command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-volume.minFreeSpace=10MiB"]
        command += ["-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        with (
            open(Path(folder, "log"), "w+") as log,
            subprocess.Popen(command, cwd=folder, stderr=log) as server,
        ):
            try:
                _wait_for(server, ports["s3.port"], log)
                yield ports["s3.port"]
            finally:
                server.kill()


def _wait_for(server, port, log):
    for _ in range(600):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            fsspec.filesystem("s3", **options_for(port)).call_s3("create_bucket", Bucket="data")
            return
        if server.poll() is not None:
            break
        time.sleep(0.1)
    log.seek(0)
    raise RuntimeError(f"weed did not start:\n{log.read()[-3000:]}")
