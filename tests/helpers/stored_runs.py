"""What release 0.1.0 (commit 8b6cfee) stored about some small inputs: output folders and states.

``tests/stored/runs-1.zip`` holds both, with the inputs. It must never be written again by a later
commit. It came from ``python tests/helpers/stored_runs.py ZIP``, with that commit on the
``PYTHONPATH``, so this file uses only the public API.
"""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
from PIL import Image

from dalilite import fn, pipeline_def, recipes, tfrecord
from dalilite.cli import app

# The records of a run hold an archive's absolute path. On Linux, this one is the same anywhere.
HERE = "/proc/self/cwd"
_KILLED = 9
_SMALL = "--set", "size=8"

RUNS = {
    "npy": ["imagenet-train", "images", "--set", "size=4", "--set", "shuffle=true"],
    "mels": ["logmel", "sounds", "--set", "bands=4"],
    "jpg": ["resize", "images", *_SMALL, "--format", "jpg"],
    "png": ["resize", "images/list.txt", *_SMALL, "--format", "png"],
    "wav": ["mine.py:speech", "speech.json", "--format", "wav"],
    "webdataset": [
        "resize",
        f"{HERE}/plain.tar",
        *_SMALL,
        "--format",
        "webdataset",
        "--shard-size",
        "2",
    ],
    "memmap": [
        "imagenet-val",
        "images",
        "--set",
        "size=4",
        "--set",
        "shorter=8",
        "--format",
        "memmap",
    ],
}
"""Each is stored as ``finished/NAME`` and as ``interrupted/NAME``."""

WRONG_RUNS = {
    "labels": ["resize", f"{HERE}/dotted.tar", *_SMALL, "--format", "memmap"],
    "captions": ["resize", f"{HERE}/captions.tar", *_SMALL, "--format", "webdataset"],
    "links": ["resize", f"{HERE}/links.tar", *_SMALL],
    "nas": ["resize", "nas", *_SMALL],
    "accents": ["resize", "reordered", *_SMALL],
    "formats": ["logmel", "mixed", "--set", "bands=4"],
    "texts": ["mine.py:texts", "texts.json"],
}
"""Stored as ``wrong/NAME``: that release lost or mislabelled some of these inputs."""

_NUMBER = {"n": tfrecord.FixedLenFeature([1], tfrecord.int64, 0)}
_SHUFFLED = {"random_shuffle": True}


def _pipeline(reader):
    return lambda: pipeline_def(reader, batch_size=2, seed=1)()


def _folder(root):
    return _pipeline(lambda: fn.readers.file(file_root=root, **_SHUFFLED))


def _tar(path, **options):
    return _pipeline(lambda: fn.readers.webdataset(paths=path, ext="png", **_SHUFFLED, **options))


PIPELINES = {
    "folder": _folder("images"),
    "accents": _folder("accents"),
    "training recipe": lambda: recipes.imagenet_train("images", 4, True, batch_size=2, seed=1),
    "validation recipe": lambda: recipes.imagenet_val("images", batch_size=2, seed=1),
    "speech recipe": lambda: recipes.logmel("sounds", batch_size=2, seed=1),
    "tar": _tar("captions.tar"),
    "indexed tar": _tar("plain.tar", index_paths="plain.idx"),
    "records": _pipeline(lambda: fn.readers.tfrecord(path="a.rec", features=_NUMBER)["n"]),
    "texts": _pipeline(lambda: fn.readers.nemo_asr(manifest_filepaths="texts.json", **_SHUFFLED)),
    "sequences": _pipeline(lambda: fn.readers.sequence(file_root="reordered", sequence_length=1)),
}
"""``states.json`` has each one's state after its first batch, and the other samples' names."""

WRONG_PIPELINES = {
    "nas": _folder("nas"),
    "reordered": _folder("reordered"),
    "mixed": _folder("mixed"),
    "links": _tar("links.tar"),
}
"""Likewise, but that release listed other samples or labels than the inputs have."""

_MINE = """from dalilite import fn

def speech(data):
    return fn.readers.nemo_asr(manifest_filepaths=data, read_text=False)

def texts(data):
    return fn.readers.nemo_asr(manifest_filepaths=data)[2]
"""


@contextlib.contextmanager
def timeless():
    """The records of a run cover its inputs' times of change, which no copy can keep."""
    stat = os.stat

    def without_times(*arguments, **options):
        facts = stat(*arguments, **options)
        named = {name: getattr(facts, name) for name in ("st_mtime", "st_ctime", "st_blksize")}
        return os.stat_result(tuple(facts), named | {"st_mtime_ns": 0, "st_ctime_ns": 0})

    with mock.patch("os.stat", without_times):
        yield


def arguments_of(run, out):
    return ["run", *run, "--batch-size", "2", "-o", out]


def names_in(pipe):
    """Those of the samples that are left of the epoch."""
    provenances = [step[0]._provenance for step in pipe]
    return [one.dataset.name(index) for one in provenances for index in one.indices.tolist()]


def _write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def _image(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def _clip(seed, format="WAV"):
    signal = np.random.default_rng(seed).uniform(-0.5, 0.5, 640)
    soundfile.write(stream := io.BytesIO(), signal, 16000, format=format)
    return stream.getvalue()


def _write_inputs():
    sys.path.append(str(Path(__file__).parents[2]))
    from tests.helpers.archives import example, tar_index, write_records, write_tar

    folders = {
        "images": ["cat", "dog"],
        "nas": ["cat", "dog"],
        "accents": ["cat", "ze\u0300bre"],
        "reordered": ["e\u0301cureuil", "fourmi"],
    }
    for number in range(6):
        for root, classes in folders.items():
            _write(f"{root}/{classes[number % 2]}/{number}.png", _image(number))
        _write(f"sounds/{number}.wav", _clip(number))
        _write(f"sounds/{number}.txt", b"clip %d" % number)
        _write(
            f"mixed/{number}.{['wav', 'aiff'][number % 2]}",
            _clip(number, ["WAV", "AIFF"][number % 2]),
        )
    _write("nas/@eaDir/note", b"")
    _write("nas/cat/@eaDir/0.png/SYNOPHOTO_THUMB_M.png", _image(9))
    lines = (f"{['cat', 'dog'][number % 2]}/{number}.png {number}\n" for number in range(6))
    _write("images/list.txt", "".join(lines).encode())
    for name, key in ("speech", "offset"), ("texts", "text_filepath"):
        values = [0.01 if key == "offset" else f"sounds/{number}.txt" for number in range(6)]
        entries = (
            {"audio_filepath": f"sounds/{at}.wav", key: one} for at, one in enumerate(values)
        )
        _write(f"{name}.json", "\n".join(map(json.dumps, entries)).encode())
    _write("mine.py", _MINE.encode())

    def samples(keys, *suffixes):
        for number, key in enumerate(keys):
            yield f"{key}.png", _image(number)
            yield from ((f"{key}.{suffix}", b"%d" % number) for suffix in suffixes)

    plain = write_tar(Path("plain.tar"), samples("012345", "cls"), tarfile.GNU_FORMAT)
    _write("plain.idx", tar_index(plain.read_bytes()).encode())
    write_tar(Path("dotted.tar"), samples(["a", "b", "c", "c.v2", "d", "a"], "cls"))
    write_tar(Path("captions.tar"), samples("0123", "cls", "txt"))
    write_tar(Path("links.tar"), [("first.png", "2.png"), *samples("0123")])
    write_records(Path("a.rec"), [example(n=[number]) for number in range(6)])


def _run(life, *arguments):
    """The command, which dies in place of completing the record of the unit `life`."""
    replace, completing = os.replace, f"units/{life}.json"

    def mortal_replace(source, target):
        if str(target).endswith(completing) and os.path.exists(target):
            os._exit(_KILLED)
        replace(source, target)

    with timeless(), mock.patch("os.replace", mortal_replace):
        app(list(arguments))


def _store(archive):
    _write_inputs()
    kinds = [("finished", RUNS, "-1"), ("interrupted", RUNS, "1"), ("wrong", WRONG_RUNS, "-1")]
    for kind, runs, life in kinds:
        for name, run in runs.items():
            command = [sys.executable, "-P", __file__, life, *arguments_of(run, f"{kind}/{name}")]
            assert subprocess.run(command).returncode == _KILLED * (kind == "interrupted")
    states = {}
    for name, create in (PIPELINES | WRONG_PIPELINES).items():
        batches = iter(pipe := create())
        next(batches)
        state = pipe.state_dict()
        (pipe := create()).load_state_dict(state)
        states[name] = {"state": state, "rest": names_in(pipe)}
    _write("states.json", json.dumps(states, indent=1).encode())
    shutil.make_archive(archive.removesuffix(".zip"), "zip")


if __name__ == "__main__" and len(sys.argv) > 2:
    _run(*sys.argv[1:])
elif __name__ == "__main__":
    target = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _store(target)
