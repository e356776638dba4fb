"""Loops in row programs."""

import numpy as np
import pytest

from dalilite._engine.graph.nodes import node
from dalilite._engine.rows import execution
from dalilite._engine.rows.builder import by_row
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step
from tests.engine.test_rows import add, lists, mode  # noqa: F401
from tests.helpers.support import run

pytestmark = pytest.mark.usefixtures("mode")


@row_step
def _line_offset(index: int, width: int, offset: Out[Ints]) -> int:
    offset[0] += 8 * index * width
    return 0


@by_row
def add_line_numbers(row, table, *, nanoseconds=1):
    """Adds each line's number to it, by way of three samples of the loop's own."""
    output = row.like(table)
    with row.repeated(table.shape[0], [output]) as index:
        row.step(_line_offset, index, table.shape[1], offset := row.cells())
        line, target = (
            row.view(one, offset, table.extents[1:], shape=table.shape[1:])
            for one in (table, output)
        )
        for amount in 1, row.from_cells(row.copy_of(index), ()), -1:
            line = add(row, line, amount=amount, nanoseconds=nanoseconds)
        row.copy_sample(target, line)
    return output


@pytest.mark.parametrize("shapes", [[(3, 70), (0, 70), (40, 99), (1, 1)], [(3, 2)] * 2])
@pytest.mark.parametrize("nanoseconds", [1, 1e6])
def test_each_iteration_writes_its_own_part(shapes, nanoseconds):
    def graph(_, tables):
        tables = node(add, tables, amount=1)
        return node(add, node(add_line_numbers, tables, nanoseconds=nanoseconds), amount=-1)

    tables = [100 + np.arange(np.prod(shape)).reshape(shape) for shape in shapes]
    expected = [(table + np.arange(len(table))[:, None]).tolist() for table in tables]
    assert lists(run(graph, tables)[0]) == expected


def test_threads_share_a_costly_loop_and_its_failure_is_its_rows(monkeypatch):
    calls, in_parts = [], execution.Run._loop_in_parts
    monkeypatch.setattr(
        execution.Run, "_loop_in_parts", lambda *given: calls.append(1) or in_parts(*given)
    )
    tables = [np.full((1, 70), 20), np.full((50, 70), 20)]
    tables[1][33, 5] = 12

    def graph(_, tables):
        return node(add_line_numbers, tables, nanoseconds=1e4)

    with pytest.raises(ValueError, match="sample 1 of epoch 0: thirteen"):
        run(graph, tables)
    assert calls
    assert lists(run(graph, tables, on_error="skip")[0]) == [tables[0].tolist()]
