import os
import unicodedata
from unittest import mock

import numpy as np
import pytest

from dalilite import fn, pipeline_def
from dalilite.operators.readers.io import reading
from tests.helpers.platforms import link
from tests.helpers.support import numbered_files, numbers, samples


def reader(batch_size=100, **options):
    return pipeline_def(lambda: fn.readers.file(**options), batch_size=batch_size)()


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))
    return root


def listed(**options):
    ((files, labels),) = reader(**options)
    assert labels.as_array().dtype == np.int32
    assert labels.shape() == [(1,)] * len(labels)
    names = [os.fsdecode(sample.tobytes()) for sample in samples(files)]
    return list(zip(names, labels.as_array().ravel().tolist(), strict=True))


def test_folders_and_files_sort_by_bytes(tmp_path):
    names = ["Cat/z.jpg", "b10/B.jpg", "b10/a.jpg", "b9/a.jpg"]
    assert listed(file_root=make(tmp_path, *names)) == list(zip(names, [0, 1, 1, 2], strict=True))


def test_litter_is_not_data_and_shifts_no_label(tmp_path):
    litter = [
        ".git/a.jpg",
        "__MACOSX/a/._x.jpg",
        "a/._x.jpg",
        "a/.cache/y.jpg",
        "._a.jpg",
        "notes.txt",
    ]
    make(tmp_path, "a/x.jpg", "b/x.jpg", "b/Thumbs.db", *litter)
    assert listed(file_root=tmp_path) == [("a/x.jpg", 0), ("b/x.jpg", 1)]


def test_an_empty_class_keeps_its_label(tmp_path):
    (make(tmp_path, "a/x.jpg", "c/x.jpg") / "b").mkdir()
    assert listed(file_root=tmp_path) == [("a/x.jpg", 0), ("c/x.jpg", 2)]


def test_every_decodable_suffix_and_any_name_is_read(tmp_path):
    suffixes = [
        "jpg",
        "JPEG",
        "png",
        "GIF",
        "webp",
        "avif",
        "tif",
        "bmp",
        "ppm",
        "jp2",
        "wav",
        "flac",
        "mp3",
        "ogg",
    ]
    names = [f"é t/a b {index}.{suffix}" for index, suffix in enumerate(suffixes)]
    names += ["é t/deep/er/x.jpg"]
    assert sorted(listed(file_root=make(tmp_path, *names))) == sorted((name, 0) for name in names)


def test_a_file_is_not_taken_for_one_whose_name_is_its_utf8_in_a_code_page(tmp_path):
    names = ["é.jpg".encode().decode("cp1252"), "é.jpg", "猫.jpg"]
    assert listed(file_root=make(tmp_path, *names)) == [(name, 0) for name in names]


def test_a_list_that_is_not_utf8_names_the_file_that_is_not_found(tmp_path):
    (make(tmp_path, "café.jpg") / "list.txt").write_bytes("café.jpg 0".encode("cp1252"))
    with pytest.raises(FileNotFoundError, match=r"readers.file.*caf.\.jpg"):
        listed(file_list=tmp_path / "list.txt")


def test_a_folder_of_files_alone_has_label_0(tmp_path):
    make(tmp_path, "b.png", "a.jpg", "annotations/a.json")
    assert listed(file_root=tmp_path) == [("a.jpg", 0), ("b.png", 0)]


def test_files_beside_class_folders_are_an_error_with_a_remedy(tmp_path):
    make(tmp_path, "a/x.jpg", "stray.jpg")
    with pytest.raises(ValueError, match=r"readers.file.*stray.jpg.*dir_filters"):
        listed(file_root=tmp_path)
    assert listed(file_root=tmp_path, dir_filters="*") == [("a/x.jpg", 0)]


def test_filters(tmp_path):
    make(tmp_path, "cat/x.bin", "cat/y.BIN", "cow/z.jpg", "dog/x.bin", "Cub/x.bin")
    options = {"file_root": tmp_path, "file_filters": ["*.bin"], "dir_filters": ["c*"]}

    assert listed(**options) == [("Cub/x.bin", 0), ("cat/x.bin", 1), ("cat/y.BIN", 1)]
    assert listed(**options, case_sensitive_filter=True) == [("cat/x.bin", 0)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "elsewhere/x.jpg", "root/a/y.jpg")
    link(tmp_path / "root/b", tmp_path / "elsewhere")
    link(tmp_path / "root/a/again", tmp_path / "root")
    assert listed(file_root=tmp_path / "root") == [("root/a/y.jpg", 0), ("elsewhere/x.jpg", 1)]


@pytest.mark.parametrize("name", ["a/gone.jpg", "gone"])
def test_a_dangling_link_is_an_error(tmp_path, name):
    link(make(tmp_path, "a/x.jpg") / name, tmp_path / "nothing")
    with pytest.raises(FileNotFoundError, match="gone"):
        listed(file_root=tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg 3\nd/é.jpg -1\n",
        "\ufeffa b.jpg 3\r\nd/é.jpg -1",
        "a b.jpg\t3\rd/é.jpg\t-1\r",
        "\n  a b.jpg   3  \n\n \t\n./d/é.jpg -1\n\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (make(tmp_path, "a b.jpg", "d/é.jpg") / "list.txt").write_bytes(text.encode())
    assert listed(file_list=tmp_path / "list.txt") == [("a b.jpg", 3), ("d/é.jpg", -1)]


@pytest.mark.parametrize("line", ["a.jpg", "a.jpg cat", "a.jpg,3", "a.jpg 1.5", "7", "a\0.jpg 1"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "list.txt").write_text(f"a.jpg 0\n\n{line}\n")
    with pytest.raises(ValueError, match=r"line 3 of .*list.txt"):
        listed(file_list=tmp_path / "list.txt")


def test_files_and_labels(tmp_path):
    make(tmp_path, "a", "b")
    assert listed(files=["b", tmp_path / "a"], file_root=tmp_path) == [("b", 0), ("a", 1)]
    assert listed(files=np.array([str(tmp_path / "a")]), labels=np.array([7])) == [("a", 7)]


def test_a_full_path_is_read_without_the_gil(tmp_path):
    make(tmp_path, "a")
    with mock.patch.object(reading, "_read_one", side_effect=AssertionError):
        assert listed(files=[tmp_path / "a"]) == [("a", 0)]


@pytest.mark.parametrize(("name", "error"), [("lost.jpg", FileNotFoundError), ("folder", OSError)])
def test_an_unreadable_file_is_named(tmp_path, name, error):
    make(tmp_path, "a.jpg", "folder/b.jpg")
    with pytest.raises(error, match=rf"readers.file.*{name}"):
        listed(files=["a.jpg", name], file_root=tmp_path)


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="found no files"):
        listed(file_root=tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        listed(file_root=tmp_path / "nowhere")


def test_files_of_very_different_sizes(tmp_path):
    sizes = [0, 1, 10, 3_000_000, 0, 70_000, 5, 9_000_000]
    contents = [np.random.default_rng(size).bytes(size) for size in sizes]
    for index, content in enumerate(contents):
        (tmp_path / f"{index}.jpg").write_bytes(content)

    read = [one.tobytes() for files, _ in reader(2, file_root=tmp_path) for one in samples(files)]
    assert read == contents


def test_changing_the_working_folder_changes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(numbered_files(tmp_path / "data", 9).parent)
    pipe = reader(1, file_root="data")
    pipe.build()
    monkeypatch.chdir(tmp_path / "data")
    assert [numbers(files)[0] for files, _ in pipe] == list(range(9))


def test_source_info_follows_the_sample(tmp_path):
    make(tmp_path, "a/x.jpg", "b/y.jpg")
    pipe = pipeline_def(lambda: fn.pad(fn.readers.file(file_root=tmp_path)[0]), batch_size=2)()
    assert [sample.source_info() for sample in pipe.run()[0]] == ["a/x.jpg", "b/y.jpg"]


def test_paths_to_read_may_be_padded_with_zeros_but_hold_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(b"one")
    (tmp_path / "bcd").write_bytes(b"two")
    padded = np.array([b"a", b"bcd"]).view(np.uint8).reshape(2, 3)
    assert [one.tobytes() for one in fn.io.file.read(list(padded))] == [b"one", b"two"]
    with pytest.raises(ValueError, match="zero byte inside"):
        fn.io.file.read(np.frombuffer(b"a\0b", np.uint8))


@pytest.mark.parametrize(
    "litter",
    ["@eaDir", "#recycle", "@Recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found"],
)
def test_the_folders_of_a_nas_or_a_system_are_no_classes(tmp_path, litter):
    make(tmp_path, "cat/x.jpg", "ox/x.jpg", f"{litter}/x.jpg", f"cat/{litter}/x.jpg/THUMB.jpg")
    assert listed(file_root=tmp_path) == [("cat/x.jpg", 0), ("ox/x.jpg", 1)]


@pytest.mark.parametrize("forms", [["NFC"], ["NFD"], ["NFC", "NFD"]])
def test_labels_do_not_depend_on_how_accents_are_spelt(tmp_path, forms):
    classes = ["fourmi", "zèbre", "âne", "écureuil"]  # By code point, as in ImageFolder.
    expected = {
        (unicodedata.normalize(form, f"{name}/{form}.jpg"), label)
        for form in forms
        for label, name in enumerate(classes)
    }
    assert set(listed(file_root=make(tmp_path, *dict(expected)))) == expected
    assert len(listed(file_root=tmp_path, dir_filters="é*")) == len(forms)


def test_what_soundfile_writes_under_its_usual_suffix_is_listed(tmp_path):
    suffixes = ["aif", "aiff", "au", "caf", "oga", "opus", "rf64", "sph", "voc", "w64", "SPH"]
    names = [f"{number:02}.{suffix}" for number, suffix in enumerate(suffixes)]
    make(tmp_path, *names, "wav", "a.wav.txt")
    assert listed(file_root=tmp_path) == [(name, 0) for name in names]


def _labels_and_classes(**options):
    pipe = pipeline_def(lambda: fn.readers.file(**options)[1], batch_size=9)()
    return [label for (batch,) in pipe for label in batch.as_array().ravel().tolist()], pipe.classes


def test_given_classes_make_validation_agree_with_training(tmp_path):
    for name in "train/ant", "train/e\u0301lan", "train/moth", "val/moth", "val/élan":
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.jpg").touch()
    _, classes = _labels_and_classes(file_root=tmp_path / "train")
    assert classes == ["ant", "moth", "élan"]
    assert _labels_and_classes(file_root=tmp_path / "val", classes=classes) == ([1, 2], classes)
    assert _labels_and_classes(file_root=tmp_path / "val/moth") == ([0], None)
    with pytest.raises(ValueError, match=r"class of .*ant/a\.jpg is not among the 2"):
        _labels_and_classes(file_root=tmp_path / "train", classes=classes[1:])
    with pytest.raises(ValueError, match="has only files"):
        _labels_and_classes(file_root=tmp_path / "val/moth", classes=classes)
    with pytest.raises(ValueError, match="is not among the 3"):
        _labels_and_classes(files=[tmp_path / "val/moth/a.jpg"], labels=[3], classes=classes)
