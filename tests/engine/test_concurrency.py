"""Threads that share a pipeline, Ctrl-C at any moment, forks, and shares of the cores."""

import contextlib
import functools
import gc
import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dalilite import ThreadPool, fn, pipeline_def
from dalilite._engine.batches.memory import Recycler, address_of
from dalilite._engine.execution import schedule
from dalilite._engine.pool import cores
from dalilite._engine.pool.relay import Relay
from tests.helpers.platforms import forks


def slowly(value):
    time.sleep(0.001)
    return value


def values(batches):
    return [value for (batch,) in batches for value in np.asarray(batch).tolist()]


def test_threads_that_share_a_loop_get_each_batch_once():
    graph = pipeline_def(lambda: fn.python_function(fn.readers.dataset(range(60)), function=slowly))
    loop = iter(graph(batch_size=2, num_threads=2))
    with ThreadPoolExecutor(4) as threads:
        shares = list(threads.map(values, [loop] * 4))
    assert sorted(itertools.chain(*shares)) == list(range(60))


@pipeline_def(batch_size=1, num_threads=2)
def summing():
    x, y = fn.external_source(name="x"), fn.external_source(name="y", ndim=1)
    return fn.python_function(x + y, function=slowly)


def test_threads_that_run_one_pipeline_get_their_own_results():
    pipe = summing()

    def serve(number):
        return pipe.run(x=np.int32([[number]]), y=np.int32([[1000]]))[0].at(0).item()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(serve, range(100))) == list(range(1000, 1100))


def test_a_run_that_fails_leaves_no_input_for_the_next():
    pipe = summing()
    with pytest.raises(ValueError, match="ndim=1"):
        pipe.run(x=np.int32([[1]]), y=np.int32([1]))
    with pytest.raises(RuntimeError, match="no batch is queued"):
        pipe.run(x=np.int32([[2]]))
    assert pipe.run(x=np.int32([[3]]), y=np.int32([[10]]))[0].at(0).item() == 13


def interrupted(action, moment):
    """Raise KeyboardInterrupt at one of the moments where Python handles signals, if it has that
    many: as a function starts, and as one that is written in C returns."""
    moments = itertools.count()

    def watch(frame, event, argument):
        # From 3.14 on, profilers see a `with` statement's call. Handling a signal there is a bug
        # of CPython's (gh-148874), which 3.15 does not have.
        if event == "c_return" and argument.__name__ == "__enter__":
            return
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    # Raising removes the profiler. Numba crashes if that strikes a finalizer within its call.
    gc.disable()
    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return False


def by_position(info):
    if info.idx_in_epoch == 4:
        raise StopIteration
    return np.int64(info.idx_in_epoch)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "graph",
    [
        lambda: fn.readers.dataset(range(4)),
        lambda: fn.python_function(fn.readers.dataset(range(4)), function=slowly),
        lambda: fn.external_source(by_position, batch=False, parallel=True),
        lambda: fn.python_function(
            fn.external_source(list(np.arange(4)), batch=False),
            function=list,
            batch_processing=True,
        ),
    ],
    ids=["light", "on the pool", "in processes", "ordered"],
)
def test_after_ctrl_c_at_any_moment_the_next_loop_is_a_whole_epoch(graph):
    pipe = pipeline_def(graph, batch_size=2, num_threads=2, py_num_workers=1)()
    list(pipe)
    for moment in itertools.count():
        was_hit = interrupted(lambda: list(pipe), moment)
        assert values(pipe) == [0, 1, 2, 3], moment
        if not was_hit:
            break
    assert moment > 20  # How many there are depends on which batches were ready.


def test_after_ctrl_c_at_any_moment_a_thread_pool_still_runs_jobs():
    with ThreadPool(2) as pool:

        def run(job):
            for _ in range(2):
                pool.add_work(job)
            pool.run_all()

        for moment in range(60):
            interrupted(functools.partial(run, slowly), moment)
            both = threading.Barrier(2)
            run(lambda _, both=both: both.wait(20))
            assert not both.broken


def test_calls_that_come_one_at_a_time_do_not_overlap_after_a_break():
    running, overlaps = threading.Lock(), []

    def alone(batch):
        if not running.acquire(blocking=False):
            overlaps.append(batch)
            return batch
        time.sleep(0.02)
        running.release()
        return batch

    def graph():
        return fn.python_function(
            fn.readers.dataset(range(9)), function=alone, batch_processing=True
        )

    pipe = pipeline_def(graph, batch_size=1, num_threads=3)()
    for _ in range(5):
        assert values([next(iter(pipe))]) == [0]
        time.sleep(0.005)  # The next batch's call begins.
    assert overlaps == []


@forks
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_waits_for_a_job_that_is_importing(tmp_path, monkeypatch):
    (tmp_path / "slow_to_load.py").write_text("import time\ntime.sleep(0.5)\nSTEP = 10\n")
    monkeypatch.syspath_prepend(tmp_path)

    def late(value):
        return value and value * __import__("slow_to_load").STEP

    graph = pipeline_def(lambda: fn.python_function(fn.readers.dataset(range(3)), function=late))
    loop = iter(graph(batch_size=1, num_threads=2))
    next(loop)
    while "slow_to_load" not in sys.modules:
        time.sleep(0.001)
    if not (child := os.fork()):
        threading.Timer(20, os._exit, [2]).start()
        with contextlib.suppress(Exception):
            os._exit(values(loop) != [10, 20])
        os._exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert values(loop) == [10, 20]


@forks
def test_a_child_that_exits_leaves_its_parents_workers():
    program = """
import os, sys
from dalilite import fn, pipeline_def
loop = iter(pipeline_def(lambda: fn.readers.dataset(range(40), parallel=True), batch_size=4)())
next(loop)
if not (child := os.fork()):
    sys.exit()
os.waitpid(child, 0)
print(len(list(loop)))
"""
    command = [sys.executable, "-W", "ignore", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("9\n", "")


def test_exit_in_the_middle_of_a_batch_is_quiet():
    """Where a library keeps modules alive, Python ends by setting their globals to None."""
    program = """
import sys
from dalilite import fn, pipeline_def
graph = lambda: fn.gaussian_blur(fn.random.uniform(shape=[300, 300]), sigma=9)
pipe = pipeline_def(graph, batch_size=512, num_threads=2)()
pipe.run()
sys.kept = list(sys.modules.values())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


V1 = {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("own", "files", "variables", "expected"),
    [
        (16, {"job/step/cpu.max": "max 100000"}, {}, 16),
        (16, {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, {}, 3),
        (16, V1, {}, 3),
        (16, {"cpu.max": "20000 100000"}, {}, 1),
        (16, {}, {"LOCAL_WORLD_SIZE": "4"}, 4),
        (4, {}, {"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}, 4),
        (16, {"cpu.max": "800000 100000"}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 2),
        (16, {}, {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}, 8),
        (16, {}, {"WORLD_SIZE": "64", "MASTER_ADDR": "head"}, 16),
    ],
)
def test_default_threads_respect_quotas_and_other_ranks(
    tmp_path, monkeypatch, own, files, variables, expected
):
    for name, text in (files | {"own": "3:memory:/\n2:cpu,cpuacct:/gone\n0::/job/step\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_quota_cores", cores._quota_cores.__wrapped__)
    monkeypatch.setattr(cores, "_allowed_cores", lambda process: 16 if process else own)
    monkeypatch.setattr(os, "environ", variables)
    assert summing(num_threads=None).num_threads == expected


@pytest.fixture
def tight_loop(monkeypatch):
    """Whatever the machine's speed, batches stay with their caller. Notes what the relay did."""
    monkeypatch.setattr(schedule, "_TIGHT_LOOP_SECONDS", 1e9)
    monkeypatch.setattr(schedule, "_LIGHT_SECONDS", 1e9)
    monkeypatch.setattr(schedule, "_WORTH_HELP_SECONDS", 0)
    shared, run = [], Relay.run

    def noting(relay, work):
        shared.append(is_done := run(relay, work))
        return is_done

    monkeypatch.setattr(Relay, "run", noting)
    return shared


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_tight_loop_shares_its_kernels_and_survives_ctrl_c(tight_loop):
    images = np.random.default_rng(0).integers(0, 256, (2, 4, 150, 150, 3), np.uint8)
    graph = pipeline_def(lambda: fn.flip(fn.external_source(list(images), layout="HWC")))
    pipe = graph(batch_size=4, num_threads=2)
    for moment in itertools.count():
        np.testing.assert_array_equal([batch for (batch,) in pipe], images[:, :, :, ::-1])
        if not interrupted(lambda: list(pipe), moment):
            break
    assert any(tight_loop)


def test_after_ctrl_c_at_any_moment_memory_is_still_recycled():
    memory = Recycler()
    for moment in itertools.count():
        was_hit = interrupted(lambda: memory.take(1 << 20), moment)
        first = address_of(memory.take(1 << 20))
        second = address_of(memory.take(1 << 20))
        assert first == second
        if not was_hit:
            break
