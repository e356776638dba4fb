"""`dalilite run` and `check` give every input once and right, or refuse."""

import io
import json
import os
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from PIL import Image
from typer.testing import CliRunner

from dalilite.cli import app, cluster
from tests.helpers.archives import write_tar
from tests.helpers.commands import command, contents, manifest, photos, refusal, user_pipeline
from tests.helpers.platforms import link

DECODE = "return fn.decoders.image(files), labels"


def grey(level, size=(8, 8)):
    Image.new("RGB", size, (level,) * 3).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def levels_and_labels(tmp_path, out, data, status=0):
    mine = user_pipeline(tmp_path, DECODE)
    command("run", mine, data, "-o", out, "--format", "memmap", status=status)
    levels = np.load(out / "data.npy")[:, 0, 0, 0].tolist()
    return list(zip(levels, [row["label"] for row in manifest(out)], strict=True))


@pytest.mark.parametrize("arrange", [list, lambda pair: pair[::-1]])
@pytest.mark.parametrize(
    "keys", [["0", "1", "0"], ["0", "0", "0"], ["a", "a.v2", "a.v2.1"], ["x.1", "x.2", "v1.0/x"]]
)
def test_each_image_of_a_tar_gets_its_own_label(tmp_path, out, keys, arrange):
    pairs = ([(f"{key}.png", grey(at)), (f"{key}.cls", b"%d" % at)] for at, key in enumerate(keys))
    data = write_tar(tmp_path / "a.tar", [file for pair in pairs for file in arrange(pair)])
    assert levels_and_labels(tmp_path, out, data) == [(0, "0"), (1, "1"), (2, "2")]


def test_a_label_serves_all_images_of_its_sample_wherever_they_lie(tmp_path, out):
    files = [("a.left.png", grey(0)), ("b.png", grey(1)), ("a.right.png", grey(2))]
    files += [
        ("c.1.png", grey(3)),
        ("c.2.cls", b"9"),
        ("b.cls", b"\xef\xbb\xbf5\r\n"),
        ("a.cls", b"4"),
    ]
    data = write_tar(tmp_path / "a.tar", files)
    assert levels_and_labels(tmp_path, out, data) == [(0, "4"), (1, "5"), (2, "4"), (3, "-1")]


def test_a_label_that_could_be_either_images_is_refused(tmp_path, out):
    data = write_tar(tmp_path / "a.tar", [("0.png", grey(0)), ("0.cls", b"1"), ("0.png", grey(1))])
    assert "several samples are called 0" in refusal("run", "resize", data, "-o", out)


def test_links_in_a_tar_are_inputs(tmp_path, out):
    files = [("0.png", grey(7)), ("0.cls", b"3"), ("1.png", "0.png"), ("1.cls", "0.cls")]
    data = write_tar(tmp_path / "a.tar", [*files, ("2.png", "../blobs/2")])
    assert levels_and_labels(tmp_path, out, data, status=1) == [(7, "3"), (7, "3"), (0, "")]
    assert "a link to a file that the archive lacks" in manifest(out)[2]["error"]


@pytest.mark.parametrize("loose", ["preview.png", "plots/loss.png", "logs/run.txt"])
@pytest.mark.parametrize("shard", ["0.tar", "more/0.TAR"])
def test_shards_among_loose_files_are_not_left_out(tmp_path, out, loose, shard):
    for name in loose, shard:
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "data" / loose).write_bytes(grey(0))
    write_tar(tmp_path / "data" / shard, [("0.png", grey(1))])
    assert f"{shard} lies among loose" in refusal("run", "resize", tmp_path / "data", "-o", out)


def test_an_archive_that_is_unpacked_beside_itself_is_passed_over(tmp_path, out):
    data = photos(tmp_path / "data")
    for name, inner in ("cat", "."), ("dog", "dog"):
        with tarfile.open(data / f"{name}.tar", "w") as archive:
            archive.add(data / name, inner)
    assert "Passed over: 2 (.tar 2)" in command("run", "resize", data, "-o", out).stdout
    assert len(manifest(out)) == 7


def test_no_shard_of_a_folder_or_of_the_arguments_is_left_out(tmp_path, out):
    (data := tmp_path / "data/@eaDir").mkdir(parents=True)
    data = data.parent
    for name in "0.tar", "1.TAR", "2.tar":
        write_tar(data / name, [("0.png", grey(1))])
    (data / "0.tar.idx").touch()
    assert "3 written" in command("run", "resize", data, "-o", out).stdout
    assert "there is no" in refusal("run", "resize", data / "*.tar", data / "9.tar", "-o", out)
    (data / "3.tar.gz").write_bytes(b"\x1f\x8b\x08")
    assert "compressed with gzip" in refusal("run", "resize", data, "-o", out)


def test_a_lost_class_folder_shifts_no_label(tmp_path, out):
    link(photos(tmp_path / "data") / "cow", tmp_path / "unmounted")
    assert "cow is a link to nothing" in refusal("run", "resize", tmp_path / "data", "-o", out)


def members_of(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_rewritten_shards_keep_their_other_members(tmp_path, out):
    files = [("a.png", grey(0)), ("a.txt", b"a caption"), ("a.meta.json", b"{}"), ("a.cls", b"3")]
    files += [("a.v2.png", grey(1)), ("a.v2.cls", b"cat"), ("a.v2.npy", b"an embedding")]
    data = write_tar(tmp_path / "a.tar", [*files, ("README", b"no sample's")])
    said = command("run", "resize", data, "-o", out, "--format", "webdataset").stdout
    members = members_of(out / "shard-000000.tar")
    assert [np.load(io.BytesIO(members.pop(f"{key:09}.npy"))).max() for key in (0, 1)] == [0, 1]
    assert members == {
        "000000000.cls": b"3",
        "000000000.txt": b"a caption",
        "000000000.meta.json": b"{}",
        "000000001.cls": b"-1",
        "000000001.input.cls": b"cat",
        "000000001.input.npy": b"an embedding",
    }
    assert "Passed over: 1 ((no suffix) 1)" in said


def test_the_members_that_a_webdataset_reader_does_not_ask_for_are_kept(tmp_path, out):
    files = [("a.png", grey(0)), ("a.txt", b"one"), ("a.cls", b"3")]
    data = write_tar(tmp_path / "a.tar", [*files, ("b.png", grey(1)), ("b.txt", "gone")])
    mine = user_pipeline(
        tmp_path, "return fn.decoders.image(fn.readers.webdataset(paths=data, ext='png'))"
    )
    command("run", mine, data, "-o", out, "--format", "webdataset", status=1)
    members = members_of(out / "shard-000000.tar")
    del members["000000000.npy"]
    assert members == {"000000000.txt": b"one", "000000000.cls": b"3"}
    assert "txt is a link to nothing" in manifest(out)[1]["error"]


@pytest.mark.parametrize(
    "names", [["cat/a.png", "cat/A.png"], ["Cat/a.png", "cat/a.png"], ["é.png", "e\u0301.png"]]
)
def test_names_that_the_disk_confuses_are_refused(tmp_path, out, monkeypatch, names):
    for level, name in enumerate(names):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(grey(level))
    if len(contents(tmp_path / "data")) < 2:
        pytest.skip("this disk cannot hold the inputs")
    command("run", "resize", tmp_path / "data", "-o", out)
    assert [np.load(out / f"{name}.npy").max() for name in names] == [0, 1]

    def exists_on_a_mac(path):
        found = (str(one).lower().replace("e\u0301", "é") for one in tmp_path.rglob("*"))
        return str(path).lower().replace("e\u0301", "é") in found

    monkeypatch.setattr(os.path, "lexists", exists_on_a_mac)
    line = refusal("run", "resize", tmp_path / "data", "-o", tmp_path / "mac")
    assert all(f"{name}.npy" in line for name in names)
    assert os.listdir(tmp_path / "mac") == []


@pytest.mark.parametrize("format", ["npy", "wav"])
def test_segments_of_one_recording_each_get_a_file(tmp_path, out, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    signal = np.arange(16000, dtype=np.float32) / 16384
    for name in "a.wav", "b.wav":
        soundfile.write(name, signal, 16000, "FLOAT")
    segments = {
        "a.wav@0-0.5": ({"duration": 0.5}, signal[:8000]),
        "a.wav@0.5-0.75": ({"offset": 0.5, "duration": 0.25}, signal[8000:12000]),
        "a.wav@0-end": ({}, signal),
        "b.wav": ({"offset": 0.5}, signal[8000:]),
    }
    lines = [json.dumps({"audio_filepath": name[:5]} | one) for name, (one, _) in segments.items()]
    (tmp_path / "m.json").write_text("\n".join(lines))
    mine = user_pipeline(tmp_path, "return fn.readers.nemo_asr(manifest_filepaths=data)[:2]")
    command("run", mine, "m.json", "-o", out, "--format", format)
    assert [row["input"] for row in manifest(out)] == list(segments)
    for row, (_, expected) in zip(manifest(out), segments.values(), strict=True):
        path = out / row["output"]
        stored = np.load(path) if format == "npy" else soundfile.read(path)[0]
        np.testing.assert_array_equal(stored, expected)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_an_image_too_large_for_jpeg_fails_alone(tmp_path, out, batch_size):
    (data := tmp_path / "data").mkdir()
    for name, size in ("a", (65501, 1)), ("b", (65500, 1)), ("c", (8, 8)):
        (data / f"{name}.png").write_bytes(grey(90, size))
    mine = user_pipeline(
        tmp_path, "images = fn.decoders.image(files)\nreturn images[:, :8], images"
    )
    for _ in range(2):
        arguments = "-o", out, "--format", "jpg", "--batch-size", batch_size
        assert "a.png: cannot write it" in command("run", mine, data, *arguments, status=1).stderr
        assert [row["status"] for row in manifest(out)] == ["failed", "ok", "ok"]
        assert [name for name in contents(out) if name.startswith("a")] == []
    assert Image.open(out / "b.png.1.jpg").size == (65500, 1)


def test_check_counts_the_files_that_it_passes_over(tmp_path):
    data = photos(tmp_path / "data")
    for name in "cat/a.heic", "dog/old/b.HEIC", "notes.txt", "dog/LICENSE", "cat/.DS_Store":
        (data / name).touch()
    soundfile.write(data / "cat/purr.aiff", np.zeros(99), 8000)
    report = json.loads(command("check", data, "--json").stdout)
    assert report["passed_over"] == {".heic": 2, ".txt": 1, "(no suffix)": 1}
    assert (report["files"], report["audio"]["formats"]) == (8, {"AIFF": 1})
    assert "Passed over: 4 (.heic 2, " in command("check", data).stdout
    files = [("0.png", grey(0)), ("0.cls", b"1"), ("1.heic", b""), ("1.cls", b"2")]
    report = json.loads(command("check", write_tar(tmp_path / "a.tar", files), "--json").stdout)
    assert report["passed_over"] == {".heic": 1, ".cls": 1}


@pytest.mark.parametrize("first_cpus", [0, 2])
def test_a_cluster_that_grows_is_used(first_cpus):
    started, finished, in_flight = [], [], []

    def get(unit):
        in_flight.append(len(started) - len(finished))
        finished.append(unit)
        return {"unit": unit}

    def start(_, unit):
        started.append(unit)
        return unit

    ray = SimpleNamespace(
        nodes=lambda: [{"Resources": {"CPU": first_cpus}}],
        cluster_resources=lambda: {"CPU": 50 if len(finished) >= 10 else first_cpus},
        remote=lambda **_: lambda _: SimpleNamespace(remote=start),
        get=get,
    )
    records = cluster._spread(ray, b"", range(400), threads=1)
    assert [record["unit"] for record in records] == list(range(400))
    assert max(in_flight[:10]) < 10
    assert 50 <= in_flight[12] < 400


def test_a_member_whose_name_is_not_utf8_is_an_input(tmp_path, out):
    members = [("caf\udce9.png", grey(7)), ("caf\udce9.cls", b"3"), ("a.\udce9", b"")]
    data = write_tar(tmp_path / "data.tar", members, tarfile.GNU_FORMAT)
    command("run", user_pipeline(tmp_path, DECODE), data, "-o", out, "--format", "memmap")
    assert np.load(out / "data.npy")[:, 0, 0, 0].tolist() == [7]
    assert b"caf\xe9" in (out / "manifest.csv").read_bytes()


def test_a_report_may_hold_names_that_the_outputs_encoding_lacks(tmp_path):
    """On Windows, output that goes to a file or a pipe is in the code page."""
    (tmp_path / "猫.png").write_bytes(b"")
    (tmp_path / "a.png").write_bytes(grey(0))
    result = CliRunner("cp1252").invoke(app, ["check", str(tmp_path)])
    assert r"\u732b.png" in result.stdout


def test_members_whose_names_windows_forbids_each_get_a_file(tmp_path, out):
    names = ["12:30.png", "why?.png", "aux.png", "C:/a.png", "etc./a.png", "etc/a.png"]
    members = [(name, grey(level)) for level, name in enumerate(names)]
    command("run", "resize", write_tar(tmp_path / "data.tar", members), "-o", out)
    outputs = [row["output"] for row in manifest(out)]
    assert [np.load(out / output).max() for output in outputs] == list(range(6))
    assert set(outputs) == contents(out).keys() - {"manifest.csv"}
