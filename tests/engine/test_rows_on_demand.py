"""Row programs that do less: they compile on demand, and know when only a part is used."""

import gc
import weakref

import numpy as np
import pytest

from dalilite._engine.batches.memory import address_of
from dalilite._engine.graph.nodes import node
from dalilite._engine.rows.builder import Lazy, by_row
from dalilite._engine.rows.demand import Demand
from dalilite._jit.row_steps import RowStep
from tests.engine.test_rows import add, first, head, lists
from tests.helpers.support import run


def test_code_is_compiled_when_a_row_first_needs_it(monkeypatch):
    asked, address = [], RowStep.address
    monkeypatch.setattr(
        RowStep, "address", lambda step: asked.append(step.function.__name__) or address(step)
    )

    @by_row
    def sometimes(row, values):
        selector = first(row, values).storage.inline[0]
        is_one, is_two = row.equals(selector, 1), row.equals(selector, 2)
        with row.guarded(is_two), row.on_demand():
            changed = add(row, head(row, values), amount=5)
        return row.merged([(is_one, values), (is_two, changed)], "")

    def outputs(*rows):
        return lists(run(lambda _, x: node(sometimes, x), list(map(np.int64, rows)))[0])

    assert outputs([1], [1, 4]) == [[1], [1, 4]]
    assert "_measure_head" not in asked
    assert outputs([1], [2, 4, 6]) == [[1], [7, 9]]
    assert "_measure_head" in asked


def test_what_a_python_step_returns_outlasts_its_row():
    made, alive = [], []

    def make(address):
        values = np.arange(9)
        made.append(weakref.ref(values))
        address[...] = address_of(values)
        return values

    def look(address):
        gc.collect()
        alive.append(made[-1]() is not None)

    @by_row
    def making(row, values):
        row.python(make, writes=[address := row.cells()])
        row.python(look, [address])
        return values

    run(lambda _, x: node(making, x), [np.int64([1])], exec_async=False)
    assert set(alive) == {True}


class Planned(Lazy):
    pass


@by_row
def same(row, values, *, demand=None):
    return values


def absorbing(values, demand=None):
    return node(same, values, absorbs=(Planned,), demand=demand)


@pytest.mark.parametrize(
    ("use", "is_partial"),
    [
        (lambda fn, x: (absorbing(x), absorbing(x)), True),
        (lambda fn, x: absorbing(absorbing(x, Demand(Planned))), True),
        (lambda fn, x: absorbing(x, Demand(Planned)), False),
        (lambda fn, x: (absorbing(x), node(same, x)), False),
        (lambda fn, x: (absorbing(x), x), False),
        (lambda fn, x: (fn.python_function(absorbing(x), function=np.copy), absorbing(x)), False),
    ],
)
def test_a_demand_is_partial_if_all_consumers_in_the_program_absorb_the_plan(use, is_partial):
    demand = Demand(Planned)
    run(lambda fn, x: use(fn, node(same, x, demand=demand)), [np.int64([1])])
    assert demand.is_partial == is_partial
