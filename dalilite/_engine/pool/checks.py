"""The checked mode, which verifies what the set-up functions and their kernels agree on.

``DALILITE_CHECKED=1`` turns it on. It runs the same machine code as any other run, and raises
AssertionError where:

* a call's jobs do not have its kernel's fields, or there is not a job for each row;
* an `ADDRESS` in a job lies outside the memory that its call holds;
* a kernel writes or takes more scratch than its call reserved, or writes past the handover area;
* a thread runs a kernel on areas that overlap, or that its memory has no room for.

It also fills both areas with a poison byte first, so that no result can rest on what an earlier
kernel left in them.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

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

_MISPLACED, _SCRATCH_OVERRUN, _HANDOVER_OVERRUN = 1, 2, 3
_FAULTS = {
    _MISPLACED: "was given a scratch area that overlaps the handover area, or leaves its memory",
    _SCRATCH_OVERRUN: "used more than the {scratch} bytes of scratch that its call reserved",
    _HANDOVER_OVERRUN: "wrote past the {handover} bytes of its handover area",
}


def enable(poison: int = 0xA5) -> None:
    """Check all kernel work from now on, and fill the threads' areas with the byte `poison`."""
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
        # 0 stands for no memory, and a negative address counts from the handover area.
        addresses = jobs[field][jobs[field] > 0]
        spans_before = starts[order].searchsorted(addresses, "right")
        is_held = addresses <= reach[spans_before]
        if not is_held.all():
            raise AssertionError(
                f"a job of {_name(call.kernel)} has a `{field}` outside the memory that its call "
                "holds"
            )


def _check_jobs(call: KernelCall, count: int, rows: Array) -> None:
    """Raise unless the call can run on `rows`, of `count` rows in all."""
    jobs, kernel = call.jobs, call.kernel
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


@pool_kernel(
    function="i8",
    first_job="i8",
    job_stride="i8",
    handover="i8",
    scratch="i8",
    poison="i8",
    starts_row="?",
    fault="i8",
)
def _call_checked(check: JobRecord, thread: Thread, variant: None) -> int:
    """Call a kernel on its job for the thread's row, between red zones.

    All threads share one `check` for each call. They write only its `fault`, and never clear that.
    """
    handover_end = thread.handover + check.handover
    scratch_end = thread.scratch + check.scratch
    overlaps = thread.scratch < handover_end + RED_ZONE
    if overlaps or scratch_end + RED_ZONE > thread.handover + thread.capacity:
        check.fault = _MISPLACED
        return -1
    if check.starts_row:
        set_bytes(pointer(thread.handover, np.uint8), check.poison, check.handover)
    set_bytes(pointer(thread.scratch, np.uint8), check.poison, check.scratch)
    mark_red_zone(pointer(handover_end, np.uint8))
    mark_red_zone(pointer(scratch_end, np.uint8))

    status = call_kernel(check.function, check.first_job + thread.row * check.job_stride, thread)

    if not is_intact(pointer(scratch_end, np.uint8)):
        check.fault = _SCRATCH_OVERRUN
    if not is_intact(pointer(handover_end, np.uint8)):
        check.fault = _HANDOVER_OVERRUN
    return status


class WorkCheck:
    """Checks a `KernelWork`'s calls before they run, and stands between the pool and the kernels.

    Args:
        calls: What each row runs.
        count: The number of rows.
        rows: The rows that will run.
        handover: The bytes of the handover area.
    """

    def __init__(self, calls: Sequence[KernelCall], count: int, rows: Array, handover: int) -> None:
        for call in calls:
            _check_jobs(call, count, rows)
        self._kernels = [call.kernel for call in calls]
        self._records = _call_checked.jobs(
            len(calls),
            function=[call.kernel.address(call.variant) for call in calls],
            first_job=[address_of(call.jobs) for call in calls],
            job_stride=[call.job_stride for call in calls],
            handover=handover,
            scratch=[call.scratch for call in calls],
            poison=POISON[0],
            starts_row=np.arange(len(calls)) == 0,
        )

    def words(self) -> list[int]:
        """The `CALL` records for `drain_rows`, in which `_call_checked` stands for each kernel."""
        words = []
        for index in range(len(self._records)):
            words += [_call_checked.address(), address_of(self._records[index:]), 0]
        return words

    def raise_faults(self) -> None:
        """Raise if a kernel has broken a rule in any of the rows that have ended."""
        for kernel, record in zip(self._kernels, self._records, strict=True):
            if fault := record["fault"]:
                sizes = {"scratch": record["scratch"], "handover": record["handover"]}
                raise AssertionError(f"{_name(kernel)} {_FAULTS[fault].format(**sizes)}")
