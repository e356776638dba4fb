"""Print the most float32 multiply-adds that a core does in a second: the floor of a dense layer."""

import time

import numpy as np

from dalilite._engine.pool.thread_state import ThreadState
from dalilite._jit import LANES, JobRecord, Thread, Value, fragment, pool_kernel
from dalilite._jit.compiler import native
from dalilite._jit.machine import barrier
from dalilite._jit.vector import fold, multiply_add

_ACCUMULATORS = 12
_STEPS = 1_000_000


@fragment
def _new_sums(seed: Value) -> list[Value]:
    return [(seed + number).broadcast(LANES) for number in range(_ACCUMULATORS)]


@fragment
def _step(sums: list[Value], factor: Value) -> list[Value]:
    sums = [multiply_add(factor.broadcast(LANES), factor, total) for total in sums]
    barrier(sums)
    return sums


@fragment
def _total(sums: list[Value]) -> Value:
    return fold(sum(sums[1:], sums[0]), Value.__add__)


@pool_kernel(number="f4")
def _multiply_in_registers(job: JobRecord, thread: Thread, variant: None) -> int:
    factor = job.number
    sums = _new_sums(factor)
    for _ in range(_STEPS):
        sums = _step(sums, factor)
    job.number = _total(sums)
    return 0


def _seconds() -> float:
    job = _multiply_in_registers.jobs(1, number=np.float32(0.5))
    run = native(_multiply_in_registers)
    start = time.perf_counter()
    run(job.ctypes.data, ThreadState.current().address, 0)
    return time.perf_counter() - start


if __name__ == "__main__":
    fastest = min(_seconds() for _ in range(200))
    print(f"{_STEPS * _ACCUMULATORS * LANES / fastest / 1e9:.1f} billion multiply-adds a second")
