"""The checked mode fails where a set-up function and its kernel disagree, and only there."""

import contextlib
import gc
import inspect
import os
import re
import subprocess
import sys
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler, address_of
from dalilite._engine.graph.nodes import node
from dalilite._engine.pool import checks
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.relay import Relay
from dalilite._engine.pool.thread_pool import ThreadPool
from dalilite._engine.pool.work import KernelWork, drain_rows
from dalilite._jit import ADDRESS, PoolKernel, pool_kernel
from dalilite._jit.machine import address, fetch_add, load_shared, pointer, take_scratch
from tests.helpers.guards import guarded_engine
from tests.helpers.support import noise, run


@pool_kernel(source=ADDRESS, carved="i8", scratch="i8", handover="i8", found="i8")
def _touch(job, worker, form):
    """Carve some scratch, write so much of each area, and report the scratch's first byte."""
    job.found = pointer(worker.scratch, np.uint8)[0]
    take_scratch(worker.scratch, np.uint8, job.carved)
    for index in range(job.scratch):
        pointer(worker.scratch, np.uint8)[index] = 1
    for index in range(job.handover):
        pointer(worker.handover, np.uint8)[index] = 1
    return 0


def table(*calls, rows=2, **options):
    return KernelWork(*calls, cost=np.ones(rows), **{"nanoseconds": 0} | options)


def touching(reserved, **fields):
    return KernelCall(_touch, _touch.jobs(2, **fields), scratch=reserved)


def test_a_kernel_may_use_all_that_was_reserved():
    table(touching(100, carved=100, scratch=100, handover=70), handover=70).run_here()


@pytest.mark.parametrize("fields", [{"scratch": [100, 101]}, {"carved": [101, 0]}])
def test_one_byte_more_of_scratch_fails(fields):
    with pytest.raises(AssertionError, match="_touch used more than the 100 bytes of scratch"):
        table(touching(100, **fields)).run_here()


def test_a_call_cannot_borrow_the_scratch_of_another_in_its_table():
    with pytest.raises(AssertionError, match="more than the 8 bytes"):
        table(touching(999), touching(8, scratch=9)).run_here()


def test_one_byte_more_of_handover_fails():
    with pytest.raises(AssertionError, match="past the 70 bytes of its handover"):
        table(touching(0, handover=71), handover=70).run_here()


def test_scratch_that_lies_on_the_handover_area_fails_before_the_kernel_runs():
    call = touching(8, found=-1)
    work = table(call, handover=70)
    np.frombuffer(work._words, drain_rows.fields, count=1)["scratch_offset"] = 64
    with pytest.raises(AssertionError, match="overlaps the handover area"):
        work.run_here()
    assert call.jobs["found"].tolist() == [-1, -1]


def test_a_table_that_is_relayed_is_checked_too():
    brief = table(touching(8, scratch=9), nanoseconds=1e5)
    with ThreadPool(2) as pool, pytest.raises(AssertionError, match="more than the 8 bytes"):
        Relay(pool.queue).run(brief)


def test_an_operator_that_reserves_too_little_fails_even_when_skipping():
    def set_up(context, data):
        yield table(touching(8, scratch=9))
        return data

    with pytest.raises(AssertionError, match="used more than the 8 bytes"):
        run(lambda fn, data: node(set_up, data), [noise(3)] * 2, on_error="skip")


def test_each_row_finds_poison_in_its_scratch():
    call = touching(8, scratch=8)
    with guarded_engine(poison=0x77):
        table(call).run_here()
    assert call.jobs["found"].tolist() == [0x77, 0x77]


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        (np.zeros(2, [("source", "i8")]), "_touch takes jobs of"),
        (np.zeros(2, _touch.fields.newbyteorder()), "_touch takes jobs of"),
        (_touch.jobs(2), r"jobs of shape \(2,\) for 3 rows"),
    ],
)
def test_jobs_must_fit_their_kernel_and_their_table(jobs, message):
    with pytest.raises(AssertionError, match=message):
        table(KernelCall(_touch, jobs), rows=3)


def test_a_call_must_hold_what_its_jobs_point_into():
    memory = noise(99)
    first, second = Batch.of(memory[None, :9]), memory[50:]
    call = touching(0, source=[first.addresses[0], address_of(second) + 48])

    table(call.holding(first, second))
    for holds in [(), (first,), (second,), (first, memory[50:60])]:
        with pytest.raises(AssertionError, match="`source` outside the memory that its call holds"):
            table(call.holding(*holds))


def test_every_field_that_a_kernel_points_at_is_declared_as_an_address():
    """Only those are checked. A kernel's helpers are taken to lie in its own module."""
    kernels = [one for one in gc.get_objects() if isinstance(one, PoolKernel)]
    kernels = [one for one in kernels if one.function.__module__.startswith("dalilite.")]
    undeclared = set()
    for kernel in kernels:
        source = inspect.getsource(inspect.getmodule(kernel.function))
        for name in re.findall(r"\b(?:pointer|resolve)\(job\.(\w+)[, ]", source):
            is_a_number = name in kernel.fields.names and not kernel.fields[name].shape
            if is_a_number and name not in kernel.address_fields:
                undeclared.add((kernel.function.__module__, kernel.function.__name__, name))
    assert len(kernels) > 40
    assert undeclared == set()


@pytest.mark.parametrize("is_relayed", [False, True])
def test_a_table_keeps_its_memory_alive_until_it_ends_and_no_longer(is_relayed):
    memory = noise(9)
    watcher = weakref.ref(memory)
    work = table(touching(0, source=address_of(memory)).holding(memory), nanoseconds=1e5)
    del memory
    assert watcher() is not None
    if is_relayed:
        with ThreadPool(2) as pool:
            assert Relay(pool.queue).run(work)
    else:
        work.run_here()
    assert watcher() is None


def test_a_chain_of_kernels_leaves_no_memory_to_the_garbage_collector():
    def chain(fn, images):
        erased = fn.erase(fn.brightness(images), anchor=[0, 0], shape=[1, 1])
        return fn.pad(fn.normalize(fn.copy(fn.erase(erased)) * 2), align=4)

    def take(_, size):
        watchers.append(weakref.ref(memory := np.empty(size, np.uint8)))
        return memory

    watchers = []
    run(chain, [noise((5, 5, 3))])  # Compiling leaves cycles of its own.
    gc.collect()
    gc.disable()
    try:
        with mock.patch.object(Recycler, "take", take):
            run(chain, [noise((5, 5, 3))], exec_pipelined=False)
        assert len(watchers) > 1
        assert sum(watcher() is not None for watcher in watchers) <= 1  # At most the output.
    finally:
        gc.enable()


def test_the_mode_is_on_in_tests_and_their_processes_and_otherwise_off():
    def is_on(environment):
        script = "from dalilite._engine.pool import checks; print(checks.enabled)"
        root = Path(__file__).parents[2]
        return subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root)

    assert checks.enabled
    assert is_on(os.environ).strip() == b"True"
    assert is_on(os.environ | {"DALILITE_CHECKED": ""}).strip() == b"False"


@pool_kernel(scratch="i8", handover="i8", thread="i8", waiting=ADDRESS)
def _note_areas(job, worker, form):
    """Note where the areas are, once a second thread has come too, or a while has passed."""
    waiting = pointer(job.waiting, np.int64)
    fetch_add(waiting, 1)
    for _ in range(1 << 26):
        if load_shared(waiting) > 1:
            break
    job.scratch, job.handover, job.thread = worker.scratch, worker.handover, address(worker)
    return 0


def noting(scratch, handover, *, waits):
    waiting = np.array([0 if waits else 1])
    jobs = _note_areas.jobs(2, waiting=address_of(waiting))
    call = KernelCall(_note_areas, jobs, scratch=scratch, holds=(waiting,))
    return table(call, handover=handover, nanoseconds=1e5), jobs


def relayed_with_help(pool, scratch, handover):
    """On a busy machine, a helper may come too early or too late, so this tries again."""
    relay = Relay(pool.queue)
    for _ in range(500):
        work, jobs = noting(scratch, handover, waits=True)
        assert relay.run(work)
        if jobs["thread"][0] != jobs["thread"][1]:
            return jobs
    pytest.fail("no helper ever took a row")


@pytest.mark.parametrize("is_guarded", [False, True])
def test_helping_with_one_table_does_not_move_the_areas_of_the_next(is_guarded):
    def on_the_pool():
        work, jobs = noting(100, 5000, waits=False)
        pool.add_work(lambda _: work.run_here())
        pool.wait_for_work()
        return jobs

    with ThreadPool(1) as pool, guarded_engine() if is_guarded else contextlib.nullcontext():
        before = on_the_pool()
        pool.queue.num_threads = 2  # The caller counts as one, so the only thread must help.
        jobs = relayed_with_help(pool, 100, 0)
        after = on_the_pool()

    assert before["thread"][0] in jobs["thread"]
    assert (after["scratch"] - after["handover"] >= 5000).all()


def test_a_helper_with_too_little_memory_gets_more():
    with ThreadPool(2) as pool, guarded_engine():
        jobs = relayed_with_help(pool, 1 << 20, 1 << 20)
    assert (jobs["scratch"] - jobs["handover"] >= 1 << 20).all()
