import _thread
import gc
import json
import threading
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import ThreadPool, fn, pipeline_def, types
from dalilite._engine.batches.batch import Batch
from dalilite._engine.pool import work
from dalilite._engine.pool.relay import Relay
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import CompiledWork
from dalilite._engine.stages.packing import copying
from tests.helpers.support import noise, run, samples


def fail(error):
    def job(_):
        raise error

    return job


@given(st.lists(st.integers(-3, 3), max_size=30))
def test_highest_priority_first_and_ties_in_order(priorities):
    order = []
    with ThreadPool(1) as pool:
        for index, priority in enumerate(priorities):
            pool.add_work(lambda _, index=index: order.append(index), priority)
        assert order == []
        pool.run_all()
    assert order == sorted(range(len(priorities)), key=lambda index: -priorities[index])


def test_descending_sequence_numbers_are_first_in_first_out():
    order = []
    with ThreadPool(1) as pool:
        for index in range(50):
            pool.add_work(lambda _, index=index: order.append(index), -index)
    assert order == list(range(50))


def test_unsigned_priorities_do_not_wrap():
    order = []
    with ThreadPool(1) as pool:
        for size in np.array([0, 5, 9], np.uint64):
            pool.add_work(lambda _, size=size: order.append(size), size)
    assert order == [9, 5, 0]


def test_later_urgent_work_overtakes_queued_work():
    order, started, release = [], threading.Event(), threading.Event()
    with ThreadPool(1) as pool:
        pool.add_work(lambda _: (started.set(), release.wait()), 9)
        pool.add_work(lambda _: order.append("low"), 1)
        pool.run_all(wait=False)
        started.wait()
        pool.add_work(lambda _: order.append("high"), 2)
        pool.run_all(wait=False)
        release.set()
    assert order == ["high", "low"]


def test_each_worker_has_its_own_index():
    seen, together = {}, threading.Barrier(3, timeout=30)
    with ThreadPool(3) as pool:
        for _ in range(3):
            pool.add_work(
                lambda index: (together.wait(), seen.update({index: threading.get_ident()}))
            )
    assert sorted(seen) == [0, 1, 2]
    assert len(set(seen.values())) == 3


def test_waiting_starts_held_work_and_work_that_jobs_add():
    done = []
    with ThreadPool(2) as pool:
        pool.add_work(lambda _: pool.add_work(done.append))
        pool.wait_for_work()
        assert len(done) == 1


def test_the_first_error_carries_the_others_and_none_leaks():
    done, errors = [], [KeyError("a"), ValueError("b"), SystemExit("c")]
    with ThreadPool(1) as pool:
        for error in errors:
            pool.add_work(fail(error))
        pool.add_work(done.append)
        with pytest.raises(KeyError, match="Also failed: ValueError: b") as caught:
            pool.run_all()
        assert caught.value.others == errors[1:]

        pool.add_work(done.append)
        pool.run_all()
    assert done == [0, 0]


def test_ctrl_c_drops_what_has_not_started_and_the_pool_stays_usable():
    done, release = [], threading.Event()

    def interrupted(_):
        _thread.interrupt_main()
        release.wait()
        raise ValueError("this belongs to the abandoned run")

    with ThreadPool(1) as pool:
        pool.add_work(interrupted, 1)
        pool.add_work(lambda _: done.append("dropped"))
        with pytest.raises(KeyboardInterrupt):
            pool.run_all()
        release.set()
        pool.add_work(lambda _: done.append("next"))
    assert done == ["next"]


def test_a_job_cannot_wait_for_its_own_pool():
    with ThreadPool(1) as pool:
        pool.add_work(lambda _: pool.wait_for_work())
        with pytest.raises(RuntimeError, match="its own pool"):
            pool.run_all()


def test_threads_end_with_the_pool():
    before = set(threading.enumerate())
    with ThreadPool(2) as closed:
        dropped = ThreadPool(2)
    del dropped
    gc.collect()

    assert set(threading.enumerate()) <= before
    with pytest.raises(RuntimeError, match="closed"):
        closed.add_work(print)


def test_bad_arguments():
    with pytest.raises(ValueError, match="num_threads=0"):
        ThreadPool(0)
    with ThreadPool(1) as pool, pytest.raises(ValueError, match="NaN"):
        pool.add_work(print, float("nan"))


def first_kernel_work(graph, *inputs, threads):
    """The first `KernelWork` of a batch, whose `turn` the compiled loop fills in, with its jobs."""
    found, create = [], work.KernelWork.__init__

    def record(kernel_work, *calls, **options):
        create(kernel_work, *calls, **options)
        found.append((kernel_work, calls[0].jobs))

    with mock.patch.object(work.KernelWork, "__init__", record):
        outputs = run(graph, *inputs, threads=threads)
    return *found[0], outputs


def test_pad_starts_with_the_largest_output(tmp_path):
    inputs = [noise(size) for size in (900, 10, 500, 20, 30)]
    lengths = [np.int32([size]) for size in (1000, 9_000_000, 700, 5000, 5000)]

    @pipeline_def(batch_size=5, num_threads=1)
    def pipeline():
        return fn.pad(fn.external_source([inputs]), shape=fn.external_source([lengths]))

    with (pipe := pipeline()).profile() as profile:
        pipe.run()
    profile.save(tmp_path / "trace.json")

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    jobs = [event["args"]["job"] for event in events if "job" in event["args"]]
    assert jobs[-5:] == [1, 3, 4, 0, 2]


def test_equal_chunks_run_in_order():
    inputs = [noise(size) for size in (70_000, 10, 20_000_000)]

    chunks, jobs, (output,) = first_kernel_work(
        lambda fn, data: fn.cast(data, dtype=types.INT16), inputs, threads=2
    )

    started = jobs[np.argsort(chunks.turn)]
    assert len(started) > 5
    assert started["stop"][:2].tolist() == [70_000, 10]
    assert started["start"][2:].tolist() == [0, *started["stop"][2:-1]]
    np.testing.assert_array_equal(np.concatenate(samples(output)), np.concatenate(inputs))


def tiles(count, threads):
    source, target = (Batch.of(np.full((count, 1), value, np.uint8)) for value in (1, 0))
    cost = work.in_sequence(count)
    divided = work.KernelWork(copying(source, target), cost=cost, nanoseconds=1e6, are_alike=True)
    divided.divide_among(threads)
    return divided


@given(st.integers(1, 40), st.integers(1, 9), st.data())
def test_a_thread_takes_its_own_share_first_and_then_every_other_row(count, threads, data):
    share = data.draw(st.integers(0, threads - 1))
    divided, thread = tiles(count, threads), ThreadState()
    thread.prefer(share)

    divided.drain(thread, interruptible=False)

    first = share * count // threads
    assert divided.turn.tolist() == [(row - first) % count for row in range(count)]


def test_threads_that_steal_from_shares_take_each_row_once():
    divided = tiles(200_000, threads=5)
    divided.turn[:] = -1

    def drain(index):
        thread = ThreadState.current()
        thread.prefer(index)
        divided.drain(thread, interruptible=False)

    with ThreadPool(3) as pool:
        for _ in range(3):
            pool.add_work(drain)

    np.testing.assert_array_equal(np.sort(divided.turn), np.arange(200_000))


def test_python_functions_start_with_the_largest_sample():
    sizes = []

    def note(sample):
        sizes.append(len(sample))
        return sample

    run(
        lambda fn, data: fn.python_function(data, function=note),
        [noise(n) for n in (2, 9, 5)],
        threads=1,
    )
    assert sizes[:3] == [9, 5, 2]


def test_an_eager_call_inside_a_job_runs_on_that_thread():
    threads, drain = set(), work.KernelWork.drain

    def watched(table, *arguments, **options):
        threads.add(threading.get_ident())
        return drain(table, *arguments, **options)

    def job(_):
        threads.add(threading.get_ident())
        with mock.patch.object(work.KernelWork, "drain", watched):
            fn.flip([noise((2000, 2000, 3))] * 2)

    gc.collect()  # No earlier test's pipeline may still be prefetching.
    with ThreadPool(1) as pool:
        pool.add_work(job)
    assert len(threads) == 1


def test_a_helper_who_has_just_stopped_spinning_joins_the_next_work():
    """The host still counts on that helper, and so calls no other."""
    has_stopped, is_on_offer, is_back = (threading.Event() for _ in range(3))

    def spin(thread):
        if has_stopped.is_set():
            is_back.set()
        has_stopped.set()
        is_on_offer.wait(10)

    def drain(thread, interruptible):
        is_on_offer.set()
        is_back.wait(10)

    work = mock.Mock(CompiledWork, order=[0, 1], nanoseconds=1e6, address=0, drain=drain)
    work.loop = mock.Mock(address=lambda: 0)
    with ThreadPool(2) as pool:
        relay = Relay(pool.queue)
        relay._spin = spin
        relay._call_helpers(1)
        has_stopped.wait(10)
        assert relay.run(work)

    assert is_back.is_set()
