"""What `dalilite run` takes, and what it writes."""

import io
import tarfile

import numpy as np
import pytest
import scipy.fft
import soundfile
from PIL import Image

from dalilite import fn, pipeline_def
from tests.helpers.commands import (
    clips,
    command,
    contents,
    manifest,
    photos,
    refusal,
    user_pipeline,
)
from tests.helpers.platforms import IS_WINDOWS
from tests.helpers.support import pillow_pixels, samples

DECODE = "return fn.decoders.image(files), labels"


@pytest.fixture
def data(tmp_path):
    return photos(tmp_path / "data")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def pixels(path):
    return pillow_pixels(path.read_bytes())


def test_each_input_gives_an_array_at_its_own_path(tmp_path, data, out):
    command("run", user_pipeline(tmp_path, DECODE), data, "-o", out)
    rows = manifest(out)
    assert [row["input"] for row in rows] == sorted(
        path.relative_to(data).as_posix() for path in data.rglob("*.jpg")
    )
    for row in rows:
        expected = pixels(data / row["input"])
        assert row["output"] == f"{row['input']}.npy"
        assert row["label"] == str(int(row["input"].startswith("dog")))
        assert row["shape"] == "x".join(map(str, expected.shape))
        np.testing.assert_array_equal(np.load(out / row["output"]), expected, strict=True)


@pytest.mark.parametrize("size", ["size=10", "longer=15"])
def test_resize_takes_a_draft_that_is_no_smaller_than_its_result(tmp_path, out, size):
    data = photos(tmp_path / "data", count=1)
    with Image.open(data / "cat/000.jpg") as image:
        image.draft("RGB", (15, 10))
        expected = np.asarray(image)

    command("run", "resize", data, "-o", out, "--set", size, "--set", "draft=true")

    np.testing.assert_array_equal(np.load(out / "cat/000.jpg.npy"), expected, strict=True)


def test_further_arrays_get_a_number(tmp_path, data, out):
    body = "images = fn.decoders.image(files)\nreturn images, fn.flip(images)"
    command("run", user_pipeline(tmp_path, body), data, "-o", out)
    expected = pixels(data / "cat/000.jpg")[:, ::-1]
    np.testing.assert_array_equal(np.load(out / "cat/000.jpg.1.npy"), expected)


def test_the_validation_recipe_matches_pillow(tmp_path, out):
    (tmp_path / "data").mkdir()
    y, x = np.mgrid[:512, :768]
    image = Image.fromarray(np.dstack([y // 2, x // 3, (x + y) // 5]).astype(np.uint8))
    image.save(tmp_path / "data/a.png")
    command("run", "imagenet-val", tmp_path / "data", "-o", out)
    centre = np.asarray(image.resize((384, 256), Image.Resampling.BILINEAR))[16:240, 80:304]
    expected = (centre / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    actual = np.load(out / "a.png.npy")
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected.transpose(2, 0, 1), atol=1 / 255 / 0.224 + 1e-6)


def test_the_training_recipe_follows_its_seed_on_any_threads(tmp_path, data):
    for name, options in {"a": [], "b": ["--threads", 1], "c": ["--seed", 1]}.items():
        command("run", "imagenet-train", data, "-o", tmp_path / name, "--set", "size=16", *options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")
    assert np.load(tmp_path / "a/cat/000.jpg.npy").shape == (3, 16, 16)


def test_mfcc_is_the_cosine_transform_of_logmel(tmp_path):
    sounds = clips(tmp_path / "sounds")
    for recipe in "logmel", "mfcc":
        command("run", recipe, sounds, "-o", tmp_path / recipe, "--set", "bands=40")
    decibels = np.load(tmp_path / "logmel/1.flac.npy")
    assert decibels.shape == (40, 19)
    expected = scipy.fft.dct(decibels, axis=0, norm="ortho")[:20]
    np.testing.assert_allclose(np.load(tmp_path / "mfcc/1.flac.npy"), expected, atol=1e-3)


def test_png_files_are_exact(tmp_path, data, out):
    command("run", user_pipeline(tmp_path, DECODE), data, "-o", out, "--format", "png")
    np.testing.assert_array_equal(pixels(out / "cat/000.jpg.png"), pixels(data / "cat/000.jpg"))


def test_jpeg_files_are_pillows(tmp_path, data, out):
    mine = user_pipeline(tmp_path, DECODE)
    command("run", mine, data, "-o", out, "--format", "jpg", "--quality", 60)
    Image.open(data / "cat/000.jpg").save(expected := io.BytesIO(), "JPEG", quality=60)
    np.testing.assert_array_equal(pixels(out / "cat/000.jpg"), pillow_pixels(expected.getvalue()))


@pytest.mark.parametrize("dtype", ["FLOAT", "INT16"])
def test_wav_files_keep_samples_and_rate(tmp_path, out, dtype):
    sounds = clips(tmp_path / "sounds")
    mine = user_pipeline(tmp_path, f"return fn.decoders.audio(files, dtype=types.{dtype})")
    command("run", mine, sounds, "-o", out, "--format", "wav")
    actual, rate = soundfile.read(out / "1.flac.wav")
    assert rate == 16000
    np.testing.assert_array_equal(actual, soundfile.read(sounds / "1.flac")[0])


def test_shards_hold_arrays_and_labels(tmp_path, data, out):
    options = "--format", "webdataset", "--shard-size", 4, "--batch-size", 2
    command("run", user_pipeline(tmp_path, DECODE), data, "-o", out, *options)
    shards = sorted(out.glob("*.tar"))
    pipe = pipeline_def(fn.readers.webdataset, batch_size=7)(paths=shards, ext=["npy", "cls"])
    assert len(shards) == 2
    for row, array, label in zip(manifest(out), *map(samples, pipe.run()), strict=True):
        path, key = row["output"].split(":")
        with tarfile.open(out / path) as archive:
            assert archive.extractfile(f"{key}.npy").read() == array.tobytes()
        np.testing.assert_array_equal(np.load(io.BytesIO(array)), pixels(data / row["input"]))
        assert label.tobytes().decode() == row["label"]


def test_one_array_has_a_row_for_each_input(tmp_path, data, out):
    (data / "cat/001.jpg").write_text("<html>")
    mine = user_pipeline(tmp_path, "return fn.decoders.image(files)[:8, :9]")
    command("run", mine, data, "-o", out, "--format", "memmap", "--batch-size", 3, status=1)
    array = np.load(out / "data.npy", mmap_mode="r")
    assert array.shape == (8, 8, 9, 3)
    for row, stored in zip(manifest(out), array, strict=True):
        expected = pixels(data / row["input"])[:8, :9] if row["status"] == "ok" else 0
        np.testing.assert_array_equal(stored, expected)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_file_list_is_an_input(tmp_path, data, out, labelled):
    label = " 5" * labelled
    (data / "list.txt").write_bytes(f"\ufeffdog/001.jpg{label}\r\n\r\ncat/000.jpg{label}".encode())
    command("run", "resize", data / "list.txt", "-o", out)
    assert [(row["output"], row["label"]) for row in manifest(out)] == [
        (f"{name}.npy", "5" if labelled else "-1") for name in ("dog/001.jpg", "cat/000.jpg")
    ]


def test_archives_are_an_input(tmp_path, data, out):
    (data / "dog/001.cls").write_text("4")
    for name in "cat", "dog":
        with tarfile.open(tmp_path / f"{name}.tar", "w") as archive:
            archive.add(data / name, name)
    command("run", user_pipeline(tmp_path, DECODE), tmp_path / "*.tar", "-o", out)
    rows = manifest(out)
    assert sorted(row["label"] for row in rows) == ["-1"] * 6 + ["4"]
    (row,) = (row for row in rows if row["label"] == "4")
    np.testing.assert_array_equal(np.load(out / row["output"]), pixels(data / "dog/001.jpg"))


def test_names_stay_text_in_the_manifest(tmp_path, data, out):
    names = ["=1+1.jpg", "-2.jpg", "@a.jpg", "+b.jpg", "c,é.jpg"]
    if not IS_WINDOWS:  # It allows no such names.
        names += ['c,"d".jpg', "é\n.jpg"]
    for name in names:
        (data / name).write_bytes((data / "cat/000.jpg").read_bytes())
    command("run", "resize", data, "-o", out)
    rows = manifest(out)[7:]
    assert {(data / row["input"]).name for row in rows} == set(names)
    assert not any(row[column][0] in "=+-@" for row in rows for column in ("input", "output"))
    assert all((out / row["output"]).is_file() for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["imagenet"], "one of imagenet-train"),
        (["absent.py:f"], "absent.py"),
        (["resize", "--set", "width=3"], "no parameter 'width'; it has size, longer"),
        (["resize", "--set", "size"], "NAME=VALUE"),
        (["resize", "--set", "size=big"], "big"),
        (["resize", "--quality", 5], "--quality needs --format jpg"),
        (["imagenet-val", "--format", "jpg"], "needs uint8 images"),
        (["logmel"], "found no files"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(data, out, arguments, message):
    assert message in refusal("run", arguments[0], data, "-o", out, *arguments[1:])
    assert not out.exists()


def test_a_mistake_in_the_users_file_names_its_line(tmp_path, data, out):
    line = refusal("run", user_pipeline(tmp_path, "return undefined"), data, "-o", out)
    assert "mine.py:7: NameError" in line
