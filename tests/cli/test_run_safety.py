"""`dalilite run` after kills, full disks and changes, and among other people's files."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from tests.helpers.commands import (
    COMMAND,
    command,
    contents,
    manifest,
    photos,
    refusal,
    user_pipeline,
)
from tests.helpers.platforms import link

FORMATS = [["npy"], ["webdataset", "--shard-size", 8], ["parquet", "--shard-size", 8], ["memmap"]]
MORTAL = """calls = iter(range(int(os.environ.get("LIFE", 10**9))))
def live(image):
    if next(calls, None) is None:
        print("stuck", flush=True)
        time.sleep(1000)
    return image
images = fn.resize(fn.decoders.image_random_crop(files), size=[40, 40])
return fn.python_function(images, function=live), labels"""


@pytest.fixture
def data(tmp_path):
    return photos(tmp_path / "data", 40)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def small(data, out, *options):
    return "run", "imagenet-train", data, "-o", out, "--set", "size=40", "--batch-size", 4, *options


@pytest.mark.parametrize("form", FORMATS)
def test_a_killed_run_ends_with_the_same_files(tmp_path, data, out, form):
    start = "run", user_pipeline(tmp_path, MORTAL), data, "--batch-size", 2, "--format", *form, "-o"
    command(*start, tmp_path / "whole")
    whole = contents(tmp_path / "whole")
    with subprocess.Popen(
        [*COMMAND, *map(str, start), out], env=os.environ | {"LIFE": "39"}, stdout=subprocess.PIPE
    ) as run:
        said = run.stdout.readline()
        run.kill()
    assert said.startswith(b"stuck")  # Two threads may say it.
    assert contents(out).items() < whole.items()
    assert "manifest.csv" not in contents(out)
    assert " 0 up to date" not in command(*start, out).stdout
    assert contents(out) == whole


@pytest.mark.parametrize("form", FORMATS)
def test_a_run_that_ran_out_of_room_ends_with_the_same_files(tmp_path, data, out, form):
    resource = pytest.importorskip("resource")
    command(*small(data, tmp_path / "whole", "--format", *form))
    failed = subprocess.run(
        [*COMMAND, *map(str, small(data, out, "--format", *form))],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000)),
        capture_output=True,
        text=True,
    )
    (line,) = failed.stderr.splitlines()
    assert (failed.returncode, "too large" in line, contents(out)) == (1, True, {})
    command(*small(data, out, "--format", *form))
    assert contents(out) == contents(tmp_path / "whole")


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("change", ["replace", "add", "remove", "lose a result"])
def test_after_a_change_the_files_are_those_of_a_fresh_run(tmp_path, data, out, form, change):
    command(*small(data, out, "--format", *form))
    assert "0 written, 40 up to date" in command(*small(data, out, "--format", *form)).stdout
    if change == "remove":
        shutil.rmtree(data / "dog/old")
    elif change == "lose a result":
        os.truncate(out / min(contents(out)), 100)
    else:
        shutil.copy(data / "dog/001.jpg", data / f"cat/00{int(change == 'add')}.jpg")
    command(*small(data, out, "--format", *form))
    command(*small(data, tmp_path / "fresh", "--format", *form))
    assert contents(out) == contents(tmp_path / "fresh")


def test_only_the_batch_of_a_changed_input_is_redone(data, out):
    command(*small(data, out))
    shutil.copy(data / "dog/001.jpg", data / "cat/000.jpg")
    assert "4 written, 36 up to date" in command(*small(data, out)).stdout


@pytest.mark.parametrize(
    ("options", "name"),
    [
        (["--set", "size=8"], "pipeline"),
        (["--seed", 2], "seed"),
        (["--format", "memmap"], "format"),
    ],
)
def test_other_settings_are_refused(data, out, options, name):
    command(*small(data, out))
    before = contents(out)
    assert f"another {name}" in refusal(*small(data, out, *options))
    assert contents(out) == before


def test_the_folder_has_a_version(data, out):
    command(*small(data, out))
    path = out / ".dalilite/settings.json"
    settings = json.loads(path.read_text())
    assert settings["version"] == 1
    path.write_text(json.dumps(settings | {"version": 2}))
    assert "another version" in refusal(*small(data, out))


@pytest.mark.parametrize("name", ["manifest.csv", "dog/001.jpg.npy"])
def test_other_peoples_files_are_never_overwritten(data, out, name):
    (out / "dog").mkdir(parents=True)
    (out / name).write_text("mine")
    for _ in range(2):
        assert "is in the way" in command(*small(data, out), status=1).stderr
        assert (out / name).read_text() == "mine"


def test_nothing_is_written_outside(tmp_path, data, out):
    (data / "cat/list.txt").write_text(f"../dog/001.jpg\n{data}/cat/000.jpg\n")
    before = contents(tmp_path)
    command(*small(data / "cat/list.txt", out))
    assert {name for name in contents(tmp_path) if not name.startswith("out/")} == before.keys()
    assert len(contents(out)) == 3


def test_a_link_that_leads_outside_is_refused(tmp_path, data, out):
    out.mkdir()
    link(out / "cat", data / "cat")
    assert "leads out" in refusal(*small(data, out))
    assert "inside the input" in refusal(*small(data, data / "out"))
    assert not list(data.rglob("*.npy"))


def test_bad_files_are_named_and_the_rest_is_written(data, out):
    good = (data / "cat/000.jpg").read_bytes()
    bad = {"cat/000.jpg": good[:700], "dog/001.jpg": b"", "dog/004.jpg": b"<html>"}
    for name, content in bad.items():
        (data / name).write_bytes(content)
    for _ in range(2):
        errors = command(*small(data, out), status=1).stderr
        assert all(f"dalilite: {name}: " in errors for name in bad)
        assert {row["input"] for row in manifest(out) if row["error"]} == bad.keys()
        assert len(contents(out)) == 38
    for name in bad:
        (data / name).write_bytes(good)
    command(*small(data, out))
    assert np.load(out / "dog/001.jpg.npy").shape == (3, 40, 40)


def test_a_file_that_an_option_does_not_fit_is_a_bad_file(tmp_path, data, out):
    mine = user_pipeline(tmp_path, "return fn.crop(fn.decoders.image(files), crop=[41, 9])")
    assert "cat/000.jpg: " in command("run", mine, data, "-o", out, status=1).stderr
    assert sum(row["status"] == "ok" for row in manifest(out)) == 35


def test_no_input_gets_the_result_of_another_in_place_of_its_own(tmp_path):
    data = photos(tmp_path / "in")
    (data / "cat/000.jpg").write_bytes(b"no image")
    line = refusal("run", "resize", data, "-o", tmp_path / "out", "--set", "on_error=replace")
    assert 'on_error="skip"' in line
    assert not (tmp_path / "out").exists()


def test_a_transform_stops_at_a_bad_file_if_it_is_told_to(tmp_path):
    data = photos(tmp_path / "in")
    (data / "cat/000.jpg").write_bytes(b"no image")
    source = (
        "from dalilite import compile, fn\nplain = compile(lambda file: fn.decoders.image(file))"
    )
    (tmp_path / "mine.py").write_text(source)
    arguments = f"{tmp_path / 'mine.py'}:plain", data, "-o", tmp_path / "out"
    assert "000.jpg" in refusal("run", *arguments, "--set", "on_error=raise")
    assert not (tmp_path / "out").exists()


def test_parquet_gives_no_input_the_number_of_its_neighbour(tmp_path):
    """The first batch has one number for each input. The second has none and two."""
    body = """def numbers(label):
    return np.full([1, 1, 0, 2][label[0]], label[0])
return fn.decoders.image(files), fn.python_function(labels, function=numbers)"""
    data = photos(tmp_path / "in", 4)
    names = sorted(data.rglob("*.jpg"))
    (data / "list.txt").write_text("".join(f"{name} {at}\n" for at, name in enumerate(names)))
    arguments = user_pipeline(tmp_path, body), data / "list.txt", "-o", tmp_path / "out"
    line = refusal("run", *arguments, "--format", "parquet", "--batch-size", 2)
    assert "one number" in line
    assert names[2].name in line
