"""Row programs, on small operators that are written here."""

import threading
from typing import Annotated

import numpy as np
import pytest

from dalilite import fn, pipeline_def
from dalilite._engine.graph.nodes import node
from dalilite._engine.pool import checks
from dalilite._engine.rows import execution
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import by_row
from dalilite._engine.rows.options import listed, number, numbers
from dalilite._engine.sampling.seeds import unit
from dalilite._jit import ADDRESS, pool_kernel
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import POISON, pointer, take_scratch
from dalilite._jit.row_steps import Doubles, Out, Record, row_step
from tests.helpers.support import noise, run, samples

pytestmark = pytest.mark.usefixtures("mode")


@pytest.fixture(params=["guarded", "unchecked"])
def mode(request, monkeypatch):
    if request.param == "guarded":
        request.getfixturevalue("guard_pages")
        yield
        return
    poison = POISON[0]
    monkeypatch.setattr(checks, "enabled", False)
    POISON[0] = 0
    yield
    POISON[0] = poison


@pool_kernel(source=ADDRESS, target=ADDRESS, start="i8", stop="i8", amount="i8")
def _add(job, thread, variant):
    source, target = pointer(job.source, np.int64), pointer(job.target, np.int64)
    staged, _ = take_scratch(thread.scratch, np.int64, 1)
    for at in range(job.start, job.stop):
        if source[at] == 13:
            return 1
        staged[0] = source[at] + job.amount
        target[at] = staged[0]
    return 0


@by_row
def add(row, values, *, amount, scratch=72, nanoseconds=1):
    output = row.like(values)
    job = row.job(_add, stop=row.size(values), amount=number(row, "amount", amount, np.int64))
    row.run(
        job,
        reads={"source": values},
        writes={"target": output},
        scratch=scratch,
        nanoseconds=nanoseconds,
        grain=4,
        fails=lambda at: ValueError("thirteen"),
    )
    return output


@row_step
def _measure_head(values: Ints, shape: Out[Ints]) -> int:
    shape[0] = values[0]
    return 0 if 0 <= values[0] <= len(values) else 1


@by_row
def head(row, values):
    """As many elements as the first one says."""
    shape = row.shape([None])
    row.step(_measure_head, values, shape, fails=lambda at: f"cannot take {at(shape)}")
    return row.view(values, row.constant(0), (None,), shape=shape)


ROWS = [np.arange(2, 102) + 100 * (np.arange(100) > 0), np.int64([1, 20]), np.int64([3, 4, 5, 6])]


def lists(batch):
    return [sample.tolist() for sample in samples(batch)]


def test_a_chain_gives_each_output_whether_or_not_its_shape_is_known_early():
    def graph(_, values, amounts):
        once = node(add, values, amount=amounts)
        twice = node(add, node(add, once, amount=-1), amount=1)
        return once, node(head, twice), node(add, node(head, twice), amount=5), node(head, values)

    amounts = [np.uint8(0), np.uint8(1), np.uint8(0)]
    outputs = run(graph, ROWS, amounts)
    once = [row + amount for row, amount in zip(ROWS, amounts, strict=True)]
    assert lists(outputs[0]) == [row.tolist() for row in once]
    assert lists(outputs[1]) == [row[: row[0]].tolist() for row in once]
    assert lists(outputs[2]) == [(row[: row[0]] + 5).tolist() for row in once]
    assert lists(outputs[3]) == [row[: row[0]].tolist() for row in ROWS]


def test_later_batches_of_late_shapes_do_not_overwrite_earlier_ones():
    def graph():
        values = fn.external_source(lambda step: [row + 200 * step * (row > 3) for row in ROWS])
        return fn.python_function(node(head, node(add, values, amount=0)), function=np.copy)

    pipe = pipeline_def(graph, batch_size=3)()
    for step in range(4):
        expected = [(row + 200 * step * (row > 3))[: row[0]].tolist() for row in ROWS]
        assert lists(pipe.run()[0]) == expected


def test_a_long_chain_takes_turns_with_two_buffers():
    def graph():
        values = fn.external_source([[np.arange(100, 200)]])
        for _ in range(50):
            values = node(add, values, amount=1)
        return values

    pipe = pipeline_def(graph, batch_size=1)()
    assert pipe.run()[0].at(0).tolist() == list(range(150, 250))
    ((program, _, _),) = pipe._built().plan.turns[-1].stages._built.values()
    assert program._code.buffer_count == 2


def test_a_lopsided_batch_runs_its_kernels_in_parts(monkeypatch):
    parts, in_parts = [], execution.Run._in_parts
    monkeypatch.setattr(
        execution.Run, "_in_parts", lambda *given: parts.append(1) or in_parts(*given)
    )

    def graph(_, values):
        return node(add, node(add, values, amount=1, nanoseconds=1e4), amount=2, nanoseconds=1e4)

    rows = [np.arange(100, 1101), np.int64([1]), np.int64([])]
    assert lists(run(graph, rows, exec_async=False)[0]) == [(row + 3).tolist() for row in rows]
    assert len(parts) >= 2
    rows[0][500] = 12
    assert lists(run(graph, rows, on_error="skip")[0]) == [[4], []]


def test_bad_data_is_skipped_and_an_option_that_does_not_fit_is_not():
    rows = [np.int64([1, 13]), np.int64([1, 2]), np.int64([13])]
    with pytest.raises(ValueError, match="sample 0 of epoch 0: thirteen") as caught:
        run(lambda _, values: node(add, values, amount=1), rows)
    assert len(caught.value.others) == 1
    assert lists(run(lambda _, x: node(add, x, amount=1), rows, on_error="skip")[0]) == [[2, 3]]
    with pytest.raises(ValueError, match=r"sample 2 of epoch 0: cannot take \[13\]"):
        run(lambda _, values: node(head, values), rows, on_error="skip")


def test_branches_run_on_their_own_rows_around_a_plain_operator():
    @pipeline_def(batch_size=3, enable_conditionals=True)
    def pipeline():
        values = fn.external_source([ROWS])
        # The condition is known only in the late pass.
        if node(first, node(add, values, amount=-1)):
            values = node(add, values, amount=20)
            values = fn.python_function(values, function=np.flip)
            values = node(add, values, amount=100)
        else:
            values = node(head, values)
        return node(add, values, amount=1)

    assert lists(pipeline().run()[0]) == [(ROWS[0][::-1] + 121).tolist(), [2], [127, 126, 125, 124]]


@row_step
def _take_first(values: Ints, value: Out[Ints]) -> int:
    value[0] = values[0]
    return 0


@by_row
def first(row, values):
    row.step(_take_first, values, value := row.cells())
    return row.from_cells(value, ())


def test_a_branch_that_does_not_suit_the_type_raises_only_if_a_row_takes_it():
    @by_row
    def refuse(row, values):
        raise TypeError("not for these")

    @pipeline_def(batch_size=1, enable_conditionals=True, on_error="skip")
    def pipeline():
        values = fn.external_source([[np.int64([0])], [np.int64([1])]])
        return node(refuse, values) if node(first, values) else values

    pipe = pipeline()
    assert lists(pipe.run()[0]) == [[0]]
    with pytest.raises(TypeError, match="not for these"):
        pipe.run()


def test_a_python_step_runs_only_for_its_rows_and_on_the_pool():
    threads = []

    def negate(values, output):
        threads.append((threading.current_thread().name[:8], values[-1]))
        output[:] = -values

    @by_row
    def fall_back(row, values):
        output, status = row.like(values), row.cells()
        job = row.job(_add, stop=row.size(values))
        links = {"reads": {"source": values}, "writes": {"target": output}}
        row.run(job, **links, scratch=72, status=status, nanoseconds=1e6)
        with row.when(status):
            row.python(negate, [values], [output])
        return output

    rows = [np.int64([1, 13]), np.int64([1, 2, 3])]
    assert lists(run(lambda _, x: node(add, node(fall_back, x), amount=1), rows)[0]) == [
        [0, -12],
        [2, 3, 4],
    ]
    assert set(threads) == {("dalilite", 13)}


TOTAL = np.dtype([("sum", "f8"), ("noise", "f8")])


@row_step
def _total(values: Doubles, key: np.uint64, total: Out[Annotated[Record, TOTAL, 0]]) -> int:
    for value in values:
        total.sum += value
    total.noise = unit(key, 0)
    return 0


@by_row
def noisy_sum(row, *, values):
    total = row.cells(dtype=TOTAL)
    row.step(_total, listed(row, "values", values, np.float64), row.key(), total)
    return row.from_cells(total.field("sum"), ())


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_options_of_any_type_and_length_are_converted(dtype):
    rows = [np.array(values).astype(dtype) for values in ([1.5, -2, 100], [], [7])]
    (sums,) = run(lambda _, values: node(noisy_sum, values=values, seed=-1), rows)
    assert lists(sums) == [row.astype(float).sum() for row in rows]


def test_a_plain_set_up_can_run_a_row_set_up():
    def plain(context, values):
        (output,) = yield from run_by_row(context, add, values, amount=2)
        return output

    assert lists(run(lambda _, values: node(plain, values), ROWS[1:])[0]) == [[3, 22], [5, 6, 7, 8]]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_step_that_indexes_out_of_bounds_raises():
    with pytest.raises(AssertionError, match="indexed outside an array"):
        run(lambda _, values: node(first, values), [np.int64([])])


def test_the_checked_mode_sees_scratch_that_was_not_reserved(guard_pages):
    checks.enable()
    with pytest.raises(AssertionError, match="more scratch than was reserved"):
        run(lambda _, values: node(add, values, amount=1, scratch=0), [np.int64([1])])


def test_a_program_is_cut_where_a_stage_needs_a_length_that_only_the_batch_shows():
    @by_row
    def count(row, *, values):
        return row.from_cells(row.constant(len(numbers(row, "values", values))), ())

    def graph(_, values):
        return node(count, values=node(head, values))

    assert lists(run(graph, [np.int64([2, 5, 6]), np.int64([2, 7])])[0]) == [2, 2]
    with pytest.raises(ValueError, match="equally many values of values"):
        run(graph, [np.int64([3, 5, 6]), np.int64([2, 7])])


def test_an_option_may_have_many_values_for_each_sample():
    images, means = noise((2, 3, 4, 80), np.float32), noise((2, 80), np.float32)

    def graph(fn, images, means):
        return fn.crop_mirror_normalize(images, mean=means * 1, output_layout="HWC")

    (output,) = run(graph, list(images), list(means))
    np.testing.assert_array_equal(samples(output), images - means[:, None, None])
