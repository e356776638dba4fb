"""Today's code on the output folders, and the readers' states, of the first release."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from dalilite import fn, pipeline_def
from tests.helpers.commands import command, contents
from tests.helpers.stored_runs import (
    HERE,
    PIPELINES,
    RUNS,
    WRONG_PIPELINES,
    WRONG_RUNS,
    arguments_of,
    names_in,
    timeless,
)
from tests.helpers.support import pillow_pixels

pytestmark = pytest.mark.skipif(not os.path.isdir(HERE), reason="the stored runs are Linux's")


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    """Unpack everything, and tell each output folder where its input now is."""
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/runs-1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    for kind, runs in ("finished", RUNS), ("interrupted", RUNS), ("wrong", WRONG_RUNS):
        for name, (_, data, *_) in runs.items():
            path = Path(kind, name, ".dalilite/settings.json")
            settings = json.loads(path.read_text())
            path.write_text(json.dumps(settings | {"input": [os.path.realpath(data)]}))


def run(arguments, out):
    with timeless():
        return command(*arguments_of(arguments, out)).stdout


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_folder_is_up_to_date(name):
    before = contents(out := Path("finished", name))
    assert "0 written, 6 up to date" in run(RUNS[name], out)
    assert contents(out) == before


@pytest.mark.parametrize("name", RUNS)
def test_an_interrupted_folder_ends_as_that_release_would_have_ended_it(name):
    out, finished = Path("interrupted", name), Path("finished", name)
    assert "4 written, 2 up to date" in run(RUNS[name], out)
    assert contents(out).keys() == contents(finished).keys()
    for path, expected in contents(finished).items():
        if path.endswith(".npy"):  # Within one 8-bit step, since CPUs round differently.
            np.testing.assert_allclose(np.load(out / path), np.load(finished / path), atol=0.018)
        elif path.endswith(".png"):  # Builds of zlib compress differently.
            actual = pillow_pixels((out / path).read_bytes())
            np.testing.assert_array_equal(actual, pillow_pixels(expected))
        else:
            assert (out / path).read_bytes() == expected


@pytest.mark.parametrize("name", WRONG_RUNS)
def test_a_folder_with_lost_or_mislabelled_inputs_is_put_right(name):
    before = contents(out := Path("wrong", name))
    run(WRONG_RUNS[name], out)
    run(WRONG_RUNS[name], Path("fresh"))
    assert contents(out) == contents(Path("fresh")) != before


def stored_state(name):
    return json.loads(Path("states.json").read_text())[name]


@pytest.mark.parametrize("name", PIPELINES)
def test_a_state_goes_on_with_the_rest_of_its_epoch(name):
    (pipe := PIPELINES[name]()).load_state_dict(stored_state(name)["state"])
    assert names_in(pipe) == stored_state(name)["rest"] != []


@pytest.mark.parametrize("name", WRONG_PIPELINES)
def test_a_state_for_other_samples_or_labels_is_refused(name):
    with pytest.raises(ValueError, match=r"the dataset of fn.readers.\w+ at .* has changed"):
        WRONG_PIPELINES[name]().load_state_dict(stored_state(name)["state"])


def test_such_a_state_goes_on_with_a_list_of_the_files_that_it_was_for():
    Path("old.txt").write_text("0.wav 0\n2.wav 0\n4.wav 0\n")

    @pipeline_def(batch_size=2, seed=1)
    def pipeline():
        return fn.readers.file(file_root="mixed", file_list="old.txt", random_shuffle=True)

    (pipe := pipeline()).load_state_dict(stored_state("mixed")["state"])
    assert names_in(pipe) == stored_state("mixed")["rest"]
