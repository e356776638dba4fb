"""`dalilite check`, `preview`, `profile` and `warmup`, and the same in Python."""

import io
import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from PIL import Image

from dalilite import fn, pipeline_def, recipes
from dalilite.cli import console
from dalilite.cli.check.printing import lines_of
from tests.helpers.commands import COMMAND, clips, command, photos, user_pipeline
from tests.helpers.support import pillow_pixels


def test_check_reports_what_pillow_and_soundfile_find(tmp_path):
    clips(photos(tmp_path) / "sounds")
    shutil.copy(tmp_path / "cat/000.jpg", tmp_path / "dog/twin.jpg")
    Image.new("L", (5, 90), 9).save(tmp_path / "cat/grey.jpg", "PNG")
    images = [pillow_pixels(path.read_bytes()).reshape(-1, 3) for path in tmp_path.rglob("*.jpg")]
    sound = np.concatenate([soundfile.read(path)[0] for path in tmp_path.glob("sounds/*")])
    (tmp_path / "dog/cut.jpg").write_bytes((tmp_path / "cat/000.jpg").read_bytes()[:-300])

    report = json.loads(command("check", tmp_path, "--json", status=1).stdout)

    assert [one["file"] for one in report["unreadable"]] == ["dog/cut.jpg"]
    assert report["duplicates"] == [["cat/000.jpg", "dog/twin.jpg"]]
    assert report["classes"] == {"cat": 4, "dog": 6, "sounds": 3}
    assert report["images"]["formats"] == {"JPEG": 8, "PNG": 1}
    assert (report["images"]["height"]["max"], report["images"]["width"]["min"]) == (90, 5)
    assert report["images"]["mean"] == pytest.approx(np.concatenate(images).mean(0))
    assert report["images"]["std"] == pytest.approx(np.concatenate(images).std(0))
    assert report["audio"]["formats"] == {"WAV": 2, "FLAC": 1}
    assert report["audio"]["std"] == pytest.approx([sound.std()])
    assert "cat/000.jpg = dog/twin.jpg" in command("check", tmp_path, status=1).stdout


def test_a_preview_undoes_normalization_and_draws_boxes(tmp_path):
    (tmp_path / "data").mkdir()
    Image.new("RGB", (40, 40), (200, 30, 90)).save(tmp_path / "data/a.png")
    body = (
        "images = fn.crop_mirror_normalize(fn.decoders.image(files), mean=[1, 90, 3], std=50)\n"
        "return images, np.float32([[0.25, 0.25, 0.75, 0.75]])"
    )
    command("preview", user_pipeline(tmp_path, body), tmp_path / "data", "-o", tmp_path / "a.png")
    sheet = Image.open(tmp_path / "a.png")
    assert (sheet.getpixel((118, 118)), sheet.getpixel((62, 118))) == ((200, 30, 90), (0, 255, 0))


def test_a_notebook_shows_low_frequencies_at_the_bottom(tmp_path):
    soundfile.write(tmp_path / "low.wav", np.sin(np.arange(16000) / 10) / 2, 16000)
    decibels, labels = recipes.logmel(str(tmp_path), batch_size=1).run()
    column = np.asarray(Image.open(io.BytesIO(decibels._repr_png_())))[6:118, 100].sum(axis=1)
    assert column.argmax() > 90
    assert labels._repr_png_() is None


def test_a_profile_names_what_was_fused_and_traces_each_job(tmp_path):
    trace = tmp_path / "trace.json"
    options = "--seconds", 0, "--batch-size", 4, "-o", trace
    report = command("profile", "imagenet-train", photos(tmp_path / "data"), *options).stdout
    fused = "resize + crop_mirror_normalize"
    assert fused in report
    assert "Bottleneck: " in report
    jobs = [
        one["args"] for one in json.loads(trace.read_text())["traceEvents"] if fused in str(one)
    ]
    assert {job["job"] for job in jobs} == {0, 1, 2, 3}
    assert all(job["priority"] > 0 for job in jobs)


def test_a_traced_job_has_a_priority_that_grows_with_its_size(tmp_path):
    batch = [np.zeros(size, np.uint8) for size in (3000, 9000, 5000)]
    graph = pipeline_def(lambda: fn.pad(fn.external_source([batch]), align=2, shape=[1]))
    pipe = graph(batch_size=3, num_threads=1)
    with pipe.profile() as profile:
        list(pipe)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    # An earlier pass over the rows works out their sizes.
    *_, first, second, third = (one["args"] for one in events if one["name"] == "pad")
    assert [first["job"], second["job"], third["job"]] == [1, 2, 0]
    assert first["priority"] > second["priority"] > third["priority"] > 0
    assert (profile.batches, profile.samples) == (1, 3)
    assert 0 < profile.waited <= profile.elapsed


def test_after_warmup_a_run_compiles_nothing(tmp_path):
    environment = os.environ | {"DALILITE_CACHE_DIR": str(tmp_path / "cache")}
    job = [user_pipeline(tmp_path, "return fn.pad(files)"), photos(tmp_path / "data")]
    subprocess.run([*COMMAND, "warmup", *job], env=environment, check=True)
    warm = set(os.listdir(tmp_path / "cache"))
    subprocess.run([*COMMAND, "run", *job, "-o", tmp_path / "out"], env=environment, check=True)
    assert set(os.listdir(tmp_path / "cache")) == warm != set()


def test_a_count_of_millions_is_printed_in_full():
    report = {"classes": {"cat": 1_281_167}, "duplicates": [], "unreadable": []}
    assert "cat 1,281,167" in next(lines_of(report))


def test_the_time_that_is_left_may_be_days(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(console, "time", clock)
    with console.progress(26) as advance:
        clock.monotonic = lambda: 3600
        advance(1)
    assert "1 day, 1:00:00 left" in capsys.readouterr().err
