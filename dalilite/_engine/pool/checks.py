"""The checked mode, which verifies what the set-up functions and their kernels agree on.

``DALILITE_CHECKED=1`` turns it on. It runs the same machine code as any other run, and raises
AssertionError where:

* a call's jobs do not have its kernel's fields, or there is not a job for each row;
* an `ADDRESS` in a job lies outside the memory that its call holds;
* a kernel writes or takes more scratch than its call reserved;
* a thread runs a kernel that its memory has no room for.

It also fills the scratch area with a poison byte first, so that no result can rest on what an
earlier kernel left there.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.thread_state import RED_ZONE
from dalilite._jit import BytePtr, JobRecord, PoolKernel, Thread, inlined, pool_kernel
from dalilite._jit.machine import POISON, call_kernel, pointer, set_bytes

enabled = False

_CANARY = 0x5C
"""What fills a red zone while a kernel runs. It must differ from the poison."""

_NO_ROOM, _SCRATCH_OVERRUN = 1, 2


def enable(poison: int = 0xA5) -> None:
    """Check all kernel work from now on, and fill the threads' scratch with the byte `poison`."""
    global enabled
    assert poison not in (0, _CANARY)
    enabled = True
    POISON[0] = poison


if os.environ.get("DALILITE_CHECKED") == "1":
    enable()


def _name(kernel: PoolKernel) -> str:
    return f"{kernel.function.__module__}.{kernel.function.__qualname__}"


def _bounds(held: Iterable[object]) -> tuple[Array, Array]:
    """Where each array, and each sample of each batch, starts and ends."""
    spans = [np.empty((0, 2), np.int64)]
    for memory in held:
        if isinstance(memory, Batch):
            ends = memory.addresses + memory.sizes * memory.dtype.itemsize
            spans.append(np.column_stack([memory.addresses, ends]))
        elif isinstance(memory, np.ndarray):
            spans.append(np.array([byte_bounds(memory)], np.int64))
    starts, ends = np.concatenate(spans).T
    return starts, ends


def _check_addresses(call: KernelCall, jobs: Array) -> None:
    starts, ends = _bounds(call.holds)
    order = starts.argsort()
    # Spans may overlap. `reach[n]` is the farthest end of the `n` spans that start first.
    reach = np.concatenate([[0], np.maximum.accumulate(ends[order])])
    for field in call.kernel.address_fields:
        addresses = jobs[field][jobs[field] != 0]  # 0 stands for no memory.
        spans_before = starts[order].searchsorted(addresses, "right")
        is_held = addresses <= reach[spans_before]
        if not is_held.all():
            raise AssertionError(
                f"a job of {_name(call.kernel)} has a `{field}` outside the memory that its call "
                "holds"
            )


def _check_jobs(call: KernelCall, count: int, rows: Array) -> None:
    """Raise unless the call can run on `rows`, of `count` rows in all."""
    jobs = call.jobs
    kernel = call.kernel
    if jobs.dtype != kernel.fields:
        raise AssertionError(f"{_name(kernel)} takes jobs of {kernel.fields}, got {jobs.dtype}")
    if jobs.shape not in ((count,), (1,)):
        raise AssertionError(f"{_name(kernel)} has jobs of shape {jobs.shape} for {count} rows")
    if call.scratch < 0:
        raise AssertionError(f"{_name(kernel)} reserves {call.scratch} bytes of scratch")
    if len(rows):
        _check_addresses(call, jobs if len(jobs) == 1 else jobs[rows])


@inlined
def mark_red_zone(red_zone: BytePtr) -> None:
    """Fill the bytes that follow an area, before a kernel runs."""
    set_bytes(red_zone, _CANARY, RED_ZONE)


@inlined
def is_intact(red_zone: BytePtr) -> bool:
    """Whether a marked red zone is still as it was."""
    intact = True
    for index in range(RED_ZONE):
        intact &= red_zone[index] == _CANARY
    return intact


@pool_kernel(function="i8", first_job="i8", job_stride="i8", scratch="i8", poison="i8", fault="i8")
def _call_checked(check: JobRecord, thread: Thread, variant: None) -> int:
    """Call a kernel on its job for the thread's row, with a red zone after its scratch.

    All threads share one `check`. They write only its `fault`, and never clear that.
    """
    if check.scratch + RED_ZONE > thread.capacity:
        check.fault = _NO_ROOM
        return -1
    scratch = pointer(thread.scratch, np.uint8)
    set_bytes(scratch, check.poison, check.scratch)
    mark_red_zone(scratch + check.scratch)
    status = call_kernel(check.function, check.first_job + thread.row * check.job_stride, thread)
    if not is_intact(scratch + check.scratch):
        check.fault = _SCRATCH_OVERRUN
    return status


class WorkCheck:
    """Checks a `KernelWork`'s call before it runs, and stands between the pool and the kernel.

    Args:
        count: The number of rows.
        rows: The rows that will run.

    Attributes:
        words: The kernel, first job and job stride for `drain_rows` to use in place of the call's.
    """

    def __init__(self, call: KernelCall, count: int, rows: Array) -> None:
        _check_jobs(call, count, rows)
        self._name = _name(call.kernel)
        self._record = _call_checked.jobs(
            1,
            function=call.kernel.address(call.variant),
            first_job=address_of(call.jobs),
            job_stride=call.job_stride,
            scratch=call.scratch,
            poison=POISON[0],
        )
        self.words = _call_checked.address(), address_of(self._record), 0

    def raise_faults(self) -> None:
        """Raise if the kernel has broken a rule in any of the rows that have ended."""
        fault = self._record["fault"][0]
        scratch = self._record["scratch"][0]
        if fault == _NO_ROOM:
            raise AssertionError(f"{self._name} ran on a thread without {scratch} bytes of scratch")
        if fault == _SCRATCH_OVERRUN:
            raise AssertionError(
                f"{self._name} used more than the {scratch} bytes of scratch that its call reserved"
            )
