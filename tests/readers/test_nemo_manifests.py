"""Where `fn.readers.nemo_asr` finds a manifest's recordings and texts."""

import json

import numpy as np
import pytest
import soundfile

from dalilite import fn
from tests.helpers.archives import read_epoch


def write_clip(path, level):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.full(100, level), 16000)


def read(folder, entries, on_error="raise", **options):
    """The level and the text of each clip."""
    lines = (json.dumps({"audio_filepath": "wavs/0.wav"} | entry) for entry in entries)
    (folder / "manifest.json").write_text("\n".join(lines))
    options |= {"manifest_filepaths": folder / "manifest.json", "read_sample_rate": False}
    clips, *texts = read_epoch(lambda: fn.readers.nemo_asr(**options), on_error=on_error)
    return [clip[0] for clip in clips], [text.tobytes().decode() for one in texts for text in one]


@pytest.fixture
def val(tmp_path, monkeypatch):
    write_clip(tmp_path / "val/wavs/0.wav", 0.5)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "val"


def test_a_path_with_two_different_files_is_an_error(tmp_path, val):
    assert read(val, [{}, {"audio_filepath": "val/wavs/0.wav"}])[0] == [0.5, 0.5]
    write_clip(tmp_path / "wavs/0.wav", 0.25)
    with pytest.raises(ValueError, match=r"line 1 of .*manifest.json, wavs/0.wav is one file in"):
        read(val, [{}], "skip")


def test_a_path_with_one_file_in_both_places_is_read(tmp_path, val, monkeypatch):
    write_clip(tmp_path / "wavs/0.wav", 0.5)
    assert read(val, [{}])[0] == [0.5]
    monkeypatch.chdir(val)
    assert read(val, [{}])[0] == [0.5]


def test_a_text_may_be_in_a_file_or_only_normalized(tmp_path, val):
    (val / "a.txt").write_bytes("\ufeffdéjà vu\r\n".encode())
    (tmp_path / "b.txt").write_text("two\nlines\n")
    entries = [{"text_filepath": "a.txt"}, {"text_filepath": "b.txt"}, {}]
    entries += [{"text": "own", "text_filepath": "a.txt"}, {"normalized_text": "normal"}]
    assert read(val, entries)[1] == ["déjà vu", "two lines", "", "own", "normal"]


def test_a_text_file_is_a_bad_sample_only_if_it_is_needed(val):
    entries = [{"text_filepath": "gone.txt"}, {"text": "here"}]
    with pytest.raises(FileNotFoundError, match=r"gone.txt"):
        read(val, entries)
    assert read(val, entries, "skip") == ([0.5], ["here"])
    assert read(val, entries, read_text=False) == ([0.5, 0.5], [])
