import itertools
import threading

import numpy as np
import pytest

from dalilite import fn, pipeline_def, types
from tests.helpers.support import noise, run, samples


def source(*arguments, batch_size=2, **options):
    return pipeline_def(lambda: fn.external_source(*arguments, **options), batch_size=batch_size)()


def values(outputs):
    return outputs[0].as_array().ravel().tolist()


def epoch(pipe):
    return [values(outputs) for outputs in pipe]


BATCHES = [np.array([0, 1]), np.array([2, 3]), np.array([4, 5]), np.array([6, 7]), np.array([8])]
EXPECTED = [batch.tolist() for batch in BATCHES]


def generate():
    yield from BATCHES


def by_iteration(iteration):
    if iteration == len(BATCHES):
        raise StopIteration
    return BATCHES[iteration]


class Rewinding:
    def __iter__(self):
        self.position = 0
        return self

    def __next__(self):
        self.position += 1
        return by_iteration(self.position - 1)


@pytest.mark.parametrize("given", [BATCHES, generate, by_iteration, Rewinding()])
def test_each_loop_is_a_whole_epoch(given):
    pipe = source(given)
    assert epoch(pipe) == epoch(pipe) == EXPECTED
    next(iter(pipe))
    assert epoch(pipe) == EXPECTED


def test_an_iterator_loses_nothing_to_prefetching_and_says_when_it_is_used_up():
    pipe = source(generate())
    first = [values(next(iter(pipe))), values(pipe.run()), values(next(iter(pipe)))]
    assert first + epoch(pipe) == EXPECTED
    with pytest.raises(ValueError, match="used up"):
        epoch(pipe)


@pytest.mark.parametrize(("cycle", "after_reset"), [("raise", [[0, 1]]), ("no", [])])
def test_run_stops_until_reset(cycle, after_reset):
    def drain():
        return [values(outputs) for outputs in iter(pipe.run, None)]

    pipe = source(BATCHES[:1], cycle=cycle)
    assert (drain(), drain()) == ([[0, 1]], [])
    pipe.reset()
    assert drain() == after_reset


def test_cycling_quietly():
    pipe = source(BATCHES[:2], cycle=True)
    assert [values(pipe.run()) for _ in range(3)] == [[0, 1], [2, 3], [0, 1]]


def test_a_source_of_samples_gets_its_position_and_ends_with_a_short_batch():
    def sample(info):
        if info.idx_in_epoch == 3:
            raise StopIteration
        return np.array([info.epoch_idx, info.iteration, info.idx_in_batch])

    pipe = source(sample, batch=False)
    assert epoch(pipe) == [[0, 0, 0, 0, 0, 1], [0, 1, 0]]
    assert epoch(pipe)[1] == [1, 1, 0]


def test_batch_info_and_len():
    pipe = source(lambda info: np.array([[info.epoch_idx, info.iteration]]), batch_info=True)
    assert [values(pipe.run()) for _ in range(2)] == [[0, 0], [0, 1]]
    assert (len(source(BATCHES)), len(source(range(7), batch=False))) == (5, 4)
    with pytest.raises(TypeError, match="no length"):
        len(pipe)


@pytest.mark.parametrize("form", ["array", "list", "samples"])
def test_a_source_may_reuse_its_buffer(form):
    def reusing():
        buffer = np.zeros((1, 1), int)
        for number in range(6):
            buffer[:] = number
            yield {"array": buffer, "list": list(buffer), "samples": buffer[0]}[form]

    pipe = source(reusing, batch=form != "samples")
    assert sum(epoch(pipe), []) == list(range(6))  # noqa: RUF017


@pytest.mark.parametrize("no_copy", [False, True])
def test_any_strides_and_byte_order(no_copy):
    array = noise((2, 6, 4), np.int16)
    for batch in array[:, ::2, ::-1], list(array.swapaxes(1, 2)), array.astype(">i2"):
        (output,) = source([batch], no_copy=no_copy).run()
        np.testing.assert_array_equal(output.as_array(), batch)
        assert not np.shares_memory(output.as_array(), array)


def test_several_outputs_with_layouts():
    item = [noise((2, 3)), noise((4, 1))], np.float32([1, 2])
    first, second = source([item], 2, layout=["HW", None], dtype=[types.UINT8, types.FLOAT]).run()
    assert (first.layout(), first.shape(), second.layout()) == ("HW", [(2, 3), (4, 1)], "")


@pytest.mark.parametrize(
    ("item", "options", "message"),
    [
        (np.zeros((3, 1)), {}, "at most batch_size=2"),
        ([], {}, "empty batch"),
        ([np.zeros(1), np.zeros((1, 1))], {}, "one number of axes"),
        ([np.zeros(1, int), np.zeros(1)], {}, "one dtype"),
        (np.array(["a"]), {}, "integers, floats or booleans"),
        (np.zeros((1, 1)), {"dtype": types.UINT8}, "got float64"),
        (np.zeros((1, 1)), {"ndim": 2}, "ndim=2"),
        (np.zeros((1, 1)), {"layout": "HW"}, "does not fit"),
        (np.zeros((1, 1)), {"num_outputs": 2}, "expected 2 outputs"),
    ],
)
def test_bad_data_is_refused(item, options, message):
    with pytest.raises((ValueError, TypeError), match=f"external_source.*{message}"):
        source([item], **options).run()


def test_a_sources_error_comes_with_its_own_batch():
    pipe = source(lambda iteration: np.array([1 // (2 - iteration)]))
    assert [values(pipe.run()) for _ in range(2)] == [[0], [1]]
    with pytest.raises(ZeroDivisionError, match="external_source"):
        pipe.run()


def test_sources_of_samples_stay_aligned_at_the_end():
    @pipeline_def(batch_size=2)
    def pipeline():
        endless = fn.external_source(itertools.count(), batch=False)
        return endless, fn.external_source(range(3), batch=False)

    pipe = pipeline()
    assert epoch(pipe) + epoch(pipe) == [[0, 1], [2], [3, 4], [5]]


def test_feed_input():
    pipe = source(name="x")
    pipe.feed_input("x", BATCHES[0])
    pipe.feed_input("x", BATCHES[1])
    assert [values(pipe.run()), values(pipe.run()), values(pipe.run(x=BATCHES[2]))] == EXPECTED[:3]
    with pytest.raises(RuntimeError, match="call feed_input"):
        pipe.run()
    assert values(pipe.run(x=BATCHES[3])) == EXPECTED[3]
    with pytest.raises(KeyError, match="'y'"):
        pipe.feed_input("y", BATCHES[0])


def test_repeat_last_is_safe_from_changes_to_an_output():
    pipe = source(name="x", repeat_last=True)
    pipe.run(x=BATCHES[1])[0].as_array()[:] = 0
    assert [values(pipe.run()), values(pipe.run(x=BATCHES[2]))] == EXPECTED[1:3]


def test_blocking_waits_for_another_thread():
    pipe = source(name="x", blocking=True)
    pipe.build()
    threading.Timer(0.05, pipe.feed_input, ["x", BATCHES[0]]).start()
    assert values(pipe.run()) == [0, 1]


def test_python_function_outputs_and_layouts():
    def graph(fn, data):
        options = {"num_outputs": 2, "output_layouts": ["W", ""]}
        return fn.python_function(data, function=lambda x: (x[::-1], x.sum()), **options)

    backward, total = run(graph, [np.arange(3), np.arange(2)])
    assert [sample.tolist() for sample in samples(backward)] == [[2, 1, 0], [1, 0]]
    assert (backward.layout(), total.as_array().tolist()) == ("W", [3, 1])


def test_a_function_that_changes_its_input_harms_no_other_stage():
    def graph(fn, data):
        return fn.python_function(data, function=lambda x: np.add(x, 1, out=x)), data

    assert [batch.as_array().tolist() for batch in run(graph, np.array([[1]]))] == [[[2]], [[1]]]


@pytest.mark.parametrize("whole", [False, True])
def test_functions_with_state_are_called_in_order(whole):
    counter = itertools.count()
    function = (lambda: [next(counter) for _ in range(4)]) if whole else counter.__next__
    graph = lambda: fn.python_function(function=function, batch_processing=whole)  # noqa: E731
    pipe = pipeline_def(graph, batch_size=4, num_threads=3)()
    assert [number for _ in range(50) for number in values(pipe.run())] == list(range(200))


def test_a_function_without_outputs_still_runs():
    seen = []

    def graph(fn, data):
        fn.python_function(data, function=seen.append, num_outputs=0)
        return data

    run(graph, np.array([5]))
    assert seen[0] == 5


def test_stop_iteration_in_a_function_does_not_end_the_epoch():
    def graph():
        return fn.python_function(fn.external_source(BATCHES), function=lambda _: next(iter([])))

    with pytest.raises(RuntimeError, match="StopIteration"):
        list(pipeline_def(graph, batch_size=2)())


@pytest.mark.parametrize("returning", [list, iter])
def test_a_batch_function_may_change_its_inputs_and_reuse_its_results(returning):
    batches = np.arange(24).reshape(4, 2, 3)
    results = np.empty((2, 3), np.int64)

    def negate(samples):
        for sample, result in zip(samples, results, strict=True):
            np.negative(sample, out=result)
            sample[:] = 0
        return returning(results)

    @pipeline_def(batch_size=2, num_threads=2)
    def graph():
        data = fn.external_source(list(batches), no_copy=True)
        return fn.python_function(data, function=negate, batch_processing=True), data

    negated, given = zip(*graph(), strict=True)

    np.testing.assert_array_equal(given, np.arange(24).reshape(4, 2, 3))
    np.testing.assert_array_equal(negated, -batches)
