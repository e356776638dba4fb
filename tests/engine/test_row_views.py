"""Outputs of row programs that are views of their inputs, and what set-ups know of inputs."""

import numpy as np

from dalilite import fn, pipeline_def
from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import node
from dalilite._engine.rows.builder import by_row
from dalilite._engine.rows.options import number
from dalilite._engine.rows.signatures import signature_of
from tests.helpers.support import run


@by_row
def flattened(row, values):
    return row.reshaped(values, (None,), shape=row.size(values)[:])


@by_row
def second_element(row, values):
    return row.view(values, row.constant(values.dtype.itemsize), ())


def test_an_input_in_another_shape_is_handed_out_without_a_copy():
    made = np.arange(400).reshape(2, 10, 20)
    (output,) = run(lambda _, x: node(flattened, node(lambda _, __: Batch.of(made), x)), made)
    assert output.shape() == [(200,), (200,)]
    assert np.shares_memory(output.as_array(), made)


def test_views_of_read_only_memory_are_read_only():
    data, seen = np.arange(200).reshape(2, 100), []
    data.flags.writeable = False

    def note(context, batch):
        seen.append(batch[0].flags.writeable)
        return batch

    @pipeline_def(batch_size=2, exec_pipelined=False)
    def pipeline():
        values = fn.external_source([data], no_copy=True)
        return tuple(node(note, node(view, values)) for view in (flattened, second_element))

    assert pipeline().run()[1].as_array().tolist() == [1, 101]
    assert seen == [False, False]


def test_an_option_is_read_in_the_type_of_its_view():
    @by_row
    def bits_as_number(row, values):
        floats = row.from_cells(row.variable([1.0], np.float32), ())
        bits = row.reshaped(floats, (), dtype=np.int32)
        return row.from_cells(number(row, "bits", bits), ())

    assert run(lambda _, x: node(bits_as_number, x), np.zeros(1))[0].at(0) == 0x3F800000


def test_an_extent_that_is_1_in_every_row_is_fixed():
    ragged = Batch.borrow([np.zeros((1, 1, 90)), np.zeros((1, 2, 70))])
    assert signature_of(ragged).extents == (1, None, None)


def test_a_program_that_only_renames_axes_needs_no_frames(monkeypatch):
    monkeypatch.setattr("dalilite._engine.rows.program.Run", None)
    (output,) = run(lambda _, x: fn.per_frame(fn.copy(x)), np.arange(400).reshape(2, 10, 20))
    assert (output.layout(), output.at(1)[0, 0]) == ("F*", 200)
