import pickle

import numpy as np
import pytest

import dalilite
from dalilite import fn, pipeline_def, types
from tests.helpers.support import run

TEXTS = ["a cat", "", "café ☕", "two\r\nlines", "007"]
ENCODED = [text.encode() for text in TEXTS]


@pipeline_def(batch_size=3, seed=1)
def over(items, graph):
    return graph(*fn.readers.dataset([(item, number) for number, item in enumerate(items)]))


def named(encoded, number):
    return {"text": fn.decoders.text(encoded), "more": {"number": number, "both": [number, 7]}}


def test_a_dict_of_outputs_gives_a_dict_at_each_step():
    pipe = over(ENCODED, named)
    steps = [*pipe, pickle.loads(pickle.dumps(pipe)).run()]

    assert [step["text"] for step in steps] == [TEXTS[:3], TEXTS[3:], TEXTS[:3]]
    assert list(steps[1]) == ["text", "more"]
    assert np.asarray(steps[1]["more"]["number"]).tolist() == [3, 4]
    assert np.asarray(steps[1]["more"]["both"]).tolist() == [[3, 4], [7, 7]]
    assert (steps[1]["text"].at(1), steps[1]["text"].source_info(1)) == ("007", "item 4")
    assert pickle.loads(pickle.dumps(steps[0]))["text"] == TEXTS[:3]


def test_a_dict_may_stand_in_a_tuple_of_outputs():
    numbers, target = over(ENCODED, lambda _, number: (number, {"task": "count"})).run()
    assert np.asarray(numbers).tolist() == [0, 1, 2]
    assert target == {"task": ["count"] * 3}


@pytest.mark.parametrize("outputs", [{}, {"a": None}])
def test_a_dict_without_a_node_is_refused(outputs):
    with pytest.raises((TypeError, ValueError), match="expected a node"):
        over(ENCODED, lambda *_: outputs)


@pytest.mark.parametrize("by_batch", [False, True])
def test_a_function_takes_and_gives_text(by_batch):
    def graph(encoded, _):
        function = (lambda texts: [one.upper() for one in texts]) if by_batch else str.upper
        text = fn.decoders.text(encoded)
        return fn.python_function(text, function=function, batch_processing=by_batch)

    assert [text for (batch,) in over(ENCODED, graph) for text in batch] == [
        text.upper() for text in TEXTS
    ]


def test_a_byte_order_mark_is_dropped_and_other_encodings_are_bad_samples():
    files = ["é".encode(name) for name in ("utf-8-sig", "latin-1", "utf-16")]
    pipe = over(files, named, on_error="skip")

    assert [step["text"] for step in pipe] == [["é"]]
    assert [one.source for one in pipe.skipped] == ["item 1", "item 2"]
    assert "Latin-1" in pipe.skipped[0].reason
    assert "UTF-16" in pipe.skipped[1].reason


def test_a_batch_of_which_all_is_skipped_is_an_empty_list():
    pipe = over([b"a", b"\xff", b"b"], named, on_error="skip", batch_size=1)
    assert [step["text"] for step in pipe] == [["a"], [], ["b"]]


def test_conditionals_and_permutations_pass_text_on():
    def graph(encoded, number):
        text = fn.decoders.text(encoded)
        if number == 0:
            text = "dropped"
        elif number == 2:
            text = fn.python_function(text, function=str.title)
        return text, fn.permute_batch(text, indices=[4, 3, 2, 1, 0])

    chosen, reversed_ = over(ENCODED, graph, batch_size=5, enable_conditionals=True).run()
    assert chosen == ["dropped", "", "Café ☕", *TEXTS[3:]] == reversed_[::-1]


def test_a_conditional_cannot_choose_between_text_and_bytes():
    def graph(encoded, number):
        return fn.decoders.text(encoded) if number == 0 else encoded

    with pytest.raises(TypeError, match="text from every branch"):
        over(ENCODED, graph, enable_conditionals=True).run()


@pytest.mark.parametrize("texts", [["ab", "cd"], ["ab", "c"]])
def test_other_operators_take_the_bytes_of_text(texts):
    padded, cast = run(lambda fn, text: (fn.pad(text), fn.cast(text, dtype=types.UINT8)), texts)
    assert [one.tobytes().rstrip(b"\0").decode() for one in np.asarray(padded)] == texts
    assert cast.at(0).tolist() == [97, 98]


@pytest.mark.parametrize("by_batch", [False, True])
def test_a_source_may_give_text(by_batch):
    texts = [*TEXTS, "half a pair: \ud83d"]
    source = [texts[:3], texts[3:]] if by_batch else texts
    pipe = pipeline_def(lambda: fn.external_source(source, batch=by_batch), batch_size=3)()
    next(iter(pipe))
    assert [text for (batch,) in pipe for text in batch] == texts


def test_eager_and_compiled_calls_give_text():
    assert fn.decoders.text(ENCODED[2]) == TEXTS[2]
    assert fn.decoders.text(ENCODED) == TEXTS
    assert dalilite.compile(lambda file: fn.decoders.text(file))(ENCODED) == TEXTS
