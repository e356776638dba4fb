import errno

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def
from dalilite._engine.graph.nodes import node
from tests.helpers.sounds import tone, write
from tests.helpers.support import encode, picture, samples

GOOD = [encode(picture(30 + index, 40, seed=index)).tobytes() for index in range(12)]
FLAWS = {
    "missing": None,
    "empty": b"",
    "cut": GOOD[0][:700],
    "page": b"<html>",
    "png": encode(picture(40, 40), "PNG").tobytes()[:900],
}


def folder_with(folder, flaws):
    files = [folder / f"{index}.jpg" for index in range(len(GOOD))]
    for index, file in enumerate(files):
        if (content := FLAWS[flaws[index]] if index in flaws else GOOD[index]) is not None:
            file.write_bytes(content)
    return files


@pipeline_def(batch_size=4, seed=3)
def training(files, **options):
    content, labels = fn.readers.file(files=files, **options)
    images = fn.resize(fn.decoders.image_random_crop(content), size=[8, 8])
    return (
        fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip()),
        labels,
        fn.random.normal(),
    )


def by_label(batches):
    return [
        {
            int(label[0]): (image.tobytes(), noise.item())
            for image, label, noise in zip(*map(samples, outputs), strict=True)
        }
        for outputs in batches
    ]


@given(
    st.dictionaries(st.integers(0, 11), st.sampled_from(list(FLAWS)), max_size=5),
    st.integers(1, 2),
    st.booleans(),
)
def test_bad_samples_leave_all_outputs_and_change_nothing_else(
    tmp_path_factory, flaws, ranks, shuffle
):
    clean, spoilt = (folder_with(tmp_path_factory.mktemp("images"), one) for one in ({}, flaws))
    skipped = []
    for rank in range(ranks):
        options = {"shard_id": rank, "num_shards": ranks, "random_shuffle": shuffle}
        pipe = training(spoilt, on_error="skip", **options)
        whole = by_label(training(clean, **options))
        assert by_label(pipe) == [
            {n: one for n, one in batch.items() if n not in flaws} for batch in whole
        ]
        skipped += pipe.skipped
    assert sorted(source for source, _ in skipped) == sorted(str(spoilt[index]) for index in flaws)
    assert all(source in reason and "test_skipping.py:" in reason for source, reason in skipped)


def test_by_default_a_bad_file_raises(tmp_path):
    with pytest.raises(
        ValueError, match=r"image_random_crop at .*test_skipping.py:\d+, on .*5.jpg"
    ):
        list(training(folder_with(tmp_path, {5: "cut"})))


def test_a_batch_of_only_bad_files_is_empty_and_keeps_its_shape(tmp_path):
    pipe = training(folder_with(tmp_path, dict.fromkeys(range(4, 8), "page")), on_error="skip")
    for _ in range(2):
        assert [np.asarray(images).shape for images, _, _ in pipe] == [
            (n, 3, 8, 8) for n in (4, 0, 4)
        ]
    assert len(pipe.skipped) == 4


def test_only_batches_that_were_handed_out_are_recorded(tmp_path):
    pipe = training(folder_with(tmp_path, {5: "cut"}), on_error="skip")
    pipe.run()
    assert pipe.skipped == []


def test_a_skipped_sample_does_not_reach_an_earlier_cross_sample_operator():
    def check(row):
        if row[0] == 9:
            raise ValueError("nine")
        return row

    @pipeline_def(batch_size=3, on_error="skip")
    def pipeline():
        rows = fn.external_source([[np.full(size, size) for size in (1, 9, 2)]])
        return fn.pad(rows), fn.python_function(rows, function=check)

    ((padded, _),) = pipe = pipeline()
    assert np.asarray(padded).tolist() == [[1, 0], [2, 2]]
    assert pipe.skipped[0].source == "sample 1 of epoch 0"


@pytest.mark.parametrize("whole", [False, True])
def test_the_users_function_sees_no_sample_twice(tmp_path, whole):
    seen = []

    def note(labels):
        seen.extend(np.ravel(labels).tolist())
        return labels

    @pipeline_def(batch_size=12, on_error="skip", exec_async=False)
    def pipeline():
        content, labels = fn.readers.file(files=folder_with(tmp_path, {1: "page", 2: "cut"}))
        return fn.python_function(labels, function=note, batch_processing=whole), fn.decoders.image(
            content
        )

    assert np.ravel(pipeline().run()[0]).tolist() == [0, *range(3, 12)]
    assert sorted(seen) == list(range(12))


@pytest.mark.parametrize(
    "error",
    [
        TypeError(),
        KeyError(),
        NameError(),
        AssertionError(),
        MemoryError(),
        OSError(errno.EMFILE, "files"),
        TimeoutError(),
    ],
)
def test_faults_of_the_program_or_the_machine_are_never_skipped(error):
    def fail(value):
        if value == 1:
            raise error
        return value

    def graph():
        return fn.python_function(fn.external_source([np.arange(3)]), function=fail)

    with pytest.raises(type(error)):
        pipeline_def(graph, batch_size=3, on_error="skip")().run()


def test_a_crop_that_does_not_fit_is_not_skipped(tmp_path):
    def graph():
        return fn.decoders.image_crop(
            fn.readers.file(files=folder_with(tmp_path, {}))[0], crop=[99, 99]
        )

    with pytest.raises(ValueError, match="out of bounds"):
        pipeline_def(graph, batch_size=3, on_error="skip")().run()


@pytest.mark.parametrize("count", [12, 5000])
def test_an_epoch_in_which_nearly_all_fails_stops_with_the_cause(tmp_path, count):
    files = folder_with(tmp_path, {})[:1] + [tmp_path / "gone.jpg"] * (count - 1)
    for take in list, lambda pipe: [pipe.run() for _ in range(30)]:
        with pytest.raises(
            ValueError, match=r"(11|999|1000) of this epoch's.*gone.jpg.*No such file"
        ):
            take(training(files, batch_size=12 if count == 12 else 100, on_error="skip"))


def test_bad_audio_is_skipped_too():
    clips = [
        write(tone(500), "FLAC"),
        write(tone(300))[:-9],
        write(tone(40), "OGG")[:60],
        write(tone(200)),
    ]

    def graph():
        return fn.decoders.audio(fn.external_source([clips]), sample_rate=8000)

    audio, rates = pipeline_def(graph, batch_size=4, on_error="skip")().run()
    assert (audio.shape(), len(rates)) == ([(250, 1), (100, 1)], 2)


def test_the_first_few_skips_and_each_epochs_count_are_logged(caplog):
    def buggy(value):
        return 1 // int(value % 2)

    def graph():
        return fn.python_function(fn.readers.dataset(range(40)), function=buggy)

    pipe = pipeline_def(graph, batch_size=8, on_error="skip")()
    for _ in range(2):
        assert sum(len(values) for (values,) in pipe) == 20
    assert len(caplog.messages) == 7
    assert all("on item" in line and "by zero" in line for line in caplog.messages[:5])
    assert all("skipped 20 of this epoch's 40 samples" in line for line in caplog.messages[5:])


def test_a_batch_of_no_rows_passes_stages_that_cannot_know_its_type():
    def image(value):
        if value < 2:
            raise ValueError("no image")
        return np.zeros((4, 4, 3), np.uint8)

    @pipeline_def(batch_size=2, on_error="skip", enable_conditionals=True)
    def pipeline():
        values = fn.readers.dataset(range(4))
        images = fn.python_function(values, function=image, output_layouts="HWC")
        if values > 2:
            images = fn.flip(images)
        return fn.resize(images, size=[2, 2]), values

    assert [(len(images), len(values)) for images, values in pipeline()] == [(0, 0), (2, 2)]


def test_an_operators_own_fault_on_a_batch_of_no_rows_is_raised():
    def refuse(stage, values):
        if len(stage):
            stage.reject(dict.fromkeys(range(len(stage)), ValueError("bad")))
        raise IndexError("no rows")

    graph = pipeline_def(lambda: node(refuse, fn.external_source([np.arange(2)])))
    with pytest.raises(IndexError, match="no rows"):
        graph(batch_size=2, on_error="skip").run()
