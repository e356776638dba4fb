"""`dalilite run --ray`, on real instances that listen on loopback."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from dalilite.cli.cluster import confined
from tests.helpers.commands import COMMAND, command, contents, photos, user_pipeline

# Every Python process of a test refuses to look up another host, and notes the attempt.
GUARD = """import os, sys
def guard(event, arguments):
    if event == "socket.getaddrinfo" and not str(arguments[0]).startswith(("127.", "localhost")):
        with open(os.environ["CONTACTS"], "a") as log:
            print(arguments[0], file=log)
        raise OSError("only loopback")
sys.addaudithook(guard)
"""

# The `ray` command. Ray listens on every interface unless a node's address is 127.0.0.1, and it
# swaps that for an outer one wherever it allows a second node.
RAY = """from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda *_: "127.0.0.1"
main()
"""

# Notes each node that works. The first worker to see a ninth image obeys a note named "die".
WITNESSED = """calls, notes = iter(range(8)), os.path.dirname(__file__) + "/notes/"
def witness(image):
    if ray := __import__("sys").modules.get("ray"):
        open(notes + ray.get_runtime_context().get_node_id(), "w").close()
        time.sleep(0.05)
        if next(calls, None) is None and os.path.exists(notes + "die"):
            os.unlink(notes + "die")
            os.kill(os.getpid(), signal.SIGKILL)
    return image
images = fn.resize(fn.decoders.image_random_crop(files), size=[20, 20])
return fn.python_function(images, function=witness), labels"""


@pytest.fixture(scope="module", autouse=True)
def contacts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    (folder / "sitecustomize.py").write_text(GUARD)
    (log := folder / "contacts").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("CONTACTS", str(log))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        yield
    assert log.read_text() == ""


@contextlib.contextmanager
def node(*options):
    start = [sys.executable, "-u", "-c", RAY, "start", "--block", "--disable-usage-stats"]
    start += ["--num-cpus=1", "--object-store-memory=80000000", "--node-ip-address=127.0.0.1"]
    with tempfile.NamedTemporaryFile("r") as log:
        process = subprocess.Popen(
            [*start, *options], stdout=log, stderr=log, start_new_session=True
        )
        try:
            while "Ray runtime started" not in (said := Path(log.name).read_text()):
                assert process.poll() is None, said
                time.sleep(0.2)
            yield
        finally:
            process.terminate()
            process.wait()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def cluster(contacts):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:
        home = {"HOME": os.environ["HOME"]}
        stack.enter_context(confined())
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        head = "--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"
        stack.enter_context(node(*head))
        stack.enter_context(node(f"--address=127.0.0.1:{port}"))
        os.environ.update(home)
        yield f"127.0.0.1:{port}"


def run_both_ways(tmp_path, address, *form):
    data = photos(tmp_path / "data", 120)
    (data / "cat/000.jpg").write_text("<html>")
    start = "run", user_pipeline(tmp_path, WITNESSED), data, "--batch-size", 4, "--format", *form
    command(*start, "-o", tmp_path / "here", status=1)
    arguments = map(str, [*start, "-o", tmp_path / "there", "--ray", address])
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=240)
    assert "119 written" in result.stdout, result.stderr
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_a_local_instance_writes_the_same_files(tmp_path):
    (tmp_path / "notes").mkdir()
    run_both_ways(tmp_path, "local", "npy")
    assert len(os.listdir(tmp_path / "notes")) == 1


@pytest.mark.parametrize("form", [["npy"], ["webdataset", "--shard-size", 12], ["memmap"]])
def test_two_nodes_write_the_same_files_though_a_worker_dies(tmp_path, cluster, form):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/die").touch()
    run_both_ways(tmp_path, cluster, *form)
    assert [len(name) for name in os.listdir(tmp_path / "notes")] == [56, 56]
