"""The checked mode fails where a set-up function and its kernel disagree, and only there."""

import gc
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import dalilite
from dalilite import operators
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
from tests.helpers.support import encode, noise, picture, pillow_pixels, run


@pool_kernel(source=ADDRESS, taken="i8", scratch="i8", found="i8")
def _touch(job, thread, variant):
    """Take some scratch, write so much of it, and report the scratch's first byte."""
    job.found = pointer(thread.scratch, np.uint8)[0]
    take_scratch(thread.scratch, np.uint8, job.taken)
    for index in range(job.scratch):
        pointer(thread.scratch, np.uint8)[index] = 1
    return 0


def work_of(call, rows=2, **options):
    return KernelWork(call, cost=np.ones(rows), **{"nanoseconds": 0} | options)


def touching(reserved, **fields):
    return KernelCall(_touch, _touch.jobs(2, **fields), scratch=reserved)


def test_a_kernel_may_use_all_that_was_reserved():
    work_of(touching(100, taken=100, scratch=100)).run_here()


@pytest.mark.parametrize("fields", [{"scratch": [100, 101]}, {"taken": [101, 0]}])
def test_one_byte_more_of_scratch_fails(fields):
    with pytest.raises(AssertionError, match="_touch used more than the 100 bytes of scratch"):
        work_of(touching(100, **fields)).run_here()


def test_a_thread_without_room_fails_before_the_kernel_runs():
    call = touching(1 << 30, found=-1)
    work = work_of(call)
    np.frombuffer(work._words, drain_rows.fields)["memory"] = work._memory = 0
    with pytest.raises(AssertionError, match="on a thread without"):
        work.run_here()
    assert call.jobs["found"].tolist() == [-1, -1]


def test_work_that_is_relayed_is_checked_too():
    brief = work_of(touching(8, scratch=9), nanoseconds=1e5)
    with ThreadPool(2) as pool, pytest.raises(AssertionError, match="more than the 8 bytes"):
        Relay(pool.queue).run(brief)


def test_an_operator_that_reserves_too_little_fails_even_when_skipping():
    def set_up(context, data):
        yield work_of(touching(8, scratch=9))
        return data

    with pytest.raises(AssertionError, match="used more than the 8 bytes"):
        run(lambda fn, data: node(set_up, data), [noise(3)] * 2, on_error="skip")


def test_each_row_finds_poison_in_its_scratch():
    call = touching(8, scratch=8)
    with guarded_engine(poison=0x77):
        work_of(call).run_here()
    assert call.jobs["found"].tolist() == [0x77, 0x77]


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        (np.zeros(2, [("source", "i8")]), "_touch takes jobs of"),
        (np.zeros(2, _touch.fields.newbyteorder()), "_touch takes jobs of"),
        (_touch.jobs(2), r"jobs of shape \(2,\) for 3 rows"),
    ],
)
def test_jobs_must_fit_their_kernel_and_their_work(jobs, message):
    with pytest.raises(AssertionError, match=message):
        work_of(KernelCall(_touch, jobs), rows=3)


def test_a_call_must_hold_what_its_jobs_point_into():
    memory = noise(99)
    first, second = Batch.of(memory[None, :9]), memory[50:]
    call = touching(0, source=[first.addresses[0], address_of(second) + 48])

    work_of(call.holding(first, second))
    for holds in [(), (first,), (second,), (first, memory[50:60])]:
        with pytest.raises(AssertionError, match="`source` outside the memory that its call holds"):
            work_of(call.holding(*holds))


def test_every_field_that_a_kernel_points_at_is_declared_as_an_address():
    """Only those are checked. A kernel's helpers are taken to lie in its own module."""
    for module in pkgutil.walk_packages(operators.__path__, "dalilite.operators."):
        importlib.import_module(module.name)
    kernels = [one for one in gc.get_objects() if isinstance(one, PoolKernel)]
    kernels = [one for one in kernels if one.function.__module__.startswith("dalilite.")]
    undeclared = set()
    for kernel in kernels:
        source = inspect.getsource(inspect.getmodule(kernel.function))
        for name in re.findall(r"\bpointer\(job\.(\w+)[, ]", source):
            is_a_number = name in kernel.fields.names and not kernel.fields[name].shape
            if is_a_number and name not in kernel.address_fields:
                undeclared.add((kernel.function.__module__, kernel.function.__name__, name))
    assert len(kernels) > 40
    assert undeclared == set()


@pytest.mark.parametrize("is_relayed", [False, True])
def test_work_keeps_its_memory_alive_until_it_ends_and_no_longer(is_relayed):
    memory = noise(9)
    watcher = weakref.ref(memory)
    work = work_of(touching(0, source=address_of(memory)).holding(memory), nanoseconds=1e5)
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


@pool_kernel(capacity="i8", thread="i8", waiting=ADDRESS)
def _note_thread(job, thread, variant):
    """Note the thread, once a second one has come too, or a while has passed."""
    waiting = pointer(job.waiting, np.int64)
    fetch_add(waiting, 1)
    for _ in range(1 << 26):
        if load_shared(waiting) > 1:
            break
    job.capacity, job.thread = thread.capacity, address(thread)
    return 0


def test_a_helper_with_too_little_memory_gets_more():
    with ThreadPool(2) as pool, guarded_engine():
        relay = Relay(pool.queue)
        for _ in range(500):  # On a busy machine, a helper may come too early or too late.
            waiting = np.array([0])
            jobs = _note_thread.jobs(2, waiting=address_of(waiting))
            call = KernelCall(_note_thread, jobs, scratch=1 << 20, holds=(waiting,))
            assert relay.run(work_of(call, nanoseconds=1e5))
            if jobs["thread"][0] != jobs["thread"][1]:
                break
    assert jobs["thread"][0] != jobs["thread"][1]
    assert (jobs["capacity"] >= 1 << 20).all()


def test_helpers_take_rows_of_a_program_that_needs_python():
    files = [encode(picture(40 + at, 50), "PNG") for at in range(12)]
    expected = [pillow_pixels(file)[:, ::-1] for file in files]
    flipped = dalilite.compile(lambda file: dalilite.fn.flip(dalilite.fn.decoders.image(file)))
    for _ in range(100):
        np.testing.assert_equal(flipped(files), expected)
