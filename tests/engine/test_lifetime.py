import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from dalilite import fn, pipeline_def
from tests.helpers.archives import write_tar
from tests.helpers.platforms import IS_WINDOWS, KILL, KILLED, forks
from tests.helpers.support import encode, picture
from tests.readers.test_own_datasets import Squares, counting


def is_open(descriptor):
    with contextlib.suppress(OSError):
        return bool(os.fstat(descriptor))
    return False


def leftovers():
    threads = {thread for thread in threading.enumerate() if thread.name.startswith("dalilite")}
    descriptors = set(filter(is_open, range(2048)))
    return threads | set(multiprocessing.active_children()) | descriptors


def eventually(condition):
    for _ in range(200):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("fails", [False, True])
def test_a_dropped_pipeline_leaves_no_thread_process_or_file(tmp_path, fails):
    content = b"bad" if fails else encode(picture(90, 90)).tobytes()
    path = write_tar(tmp_path / "a.tar", [(f"{index}.jpg", content) for index in range(10)])

    @pipeline_def(batch_size=2, cache="1MB")
    def pipeline():
        images = fn.decoders.image(fn.readers.webdataset(paths=path, ext="jpg"))
        return (
            images,
            fn.readers.dataset(Squares(10), parallel=True)[0],
            fn.external_source(counting, batch=False, parallel=True),
        )

    def use():
        with pytest.raises(ValueError, match=r"a.tar:0") if fails else contextlib.nullcontext():
            for _ in pipeline():
                break

    use()
    gc.collect()
    before = leftovers()
    use()
    gc.collect()
    assert eventually(lambda: leftovers() <= before)


PROGRAM = """
import multiprocessing, os, sys, time
import numpy as np
from dalilite import fn, pipeline_def

def stuck(info):
    time.sleep(1000 * (info.iteration > 2))
    return np.ones(1)

pipe = pipeline_def(lambda: fn.external_source(stuck, batch=False, parallel=True), batch_size=2)()
pipe.run()
print(*(child.pid for child in multiprocessing.active_children()), flush=True)
if sys.argv[1] == "stay":
    pipe.run()
"""


def is_running(process):
    if IS_WINDOWS:
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(process))
        except OSError:
            return False
        status = _winapi.WaitForSingleObject(handle, 0)
        _winapi.CloseHandle(handle)
        return status == _winapi.WAIT_TIMEOUT
    state = subprocess.run(["ps", "-o", "stat=", "-p", process], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (None, 0),
        (KILL, KILLED),
        pytest.param(
            signal.SIGINT,
            -signal.SIGINT,
            marks=pytest.mark.skipif(IS_WINDOWS, reason="Ctrl-C cannot be sent to one process"),
        ),
    ],
)
def test_a_program_ends_with_its_workers_although_they_are_stuck(ending, status):
    command = [sys.executable, "-c", PROGRAM, "stay" if ending else "leave"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
    ) as program:
        workers = program.stdout.readline().split()
        if ending:
            os.kill(program.pid, ending)
        assert program.wait(60) == status
    assert workers
    assert eventually(lambda: not any(map(is_running, workers)))


@forks
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_starts_workers_of_its_own():
    pipe = pipeline_def(lambda: fn.readers.dataset(Squares(9), parallel=True)[1], batch_size=2)()
    pipe.run()
    if not (child := os.fork()):
        try:
            os._exit(pipe.run()[0].at(1).item())
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert pipe.run()[0].at(1) == 3
