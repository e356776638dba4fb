"""Running the command line, and looking at what it leaves."""

import csv
import sys

import numpy as np
import soundfile
from PIL import Image
from typer.testing import CliRunner

from dalilite.cli import app
from tests.helpers.support import picture

COMMAND = [sys.executable, "-c", "from dalilite.cli import app; app()"]


def command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == status, result.output
    return result


def refusal(*arguments):
    """The one line that a command fails with."""
    (line,) = command(*arguments, status=1).stderr.splitlines()
    return line


def photos(folder, count=7):
    """Classes `cat` and `dog`, the second with a folder of its own."""
    for index in range(count):
        path = folder / ["cat", "dog", "dog/old"][index % 3] / f"{index:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(40 + index % 9, 60, seed=index)).save(path)
    return folder


def clips(folder):
    folder.mkdir()
    for index, suffix in enumerate(["wav", "flac", "wav"]):
        signal = np.random.default_rng(index).uniform(-0.5, 0.5, 3000 + index)
        soundfile.write(folder / f"{index}.{suffix}", signal, 16000)
    return folder


def manifest(out):
    with open(out / "manifest.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(out):
    """Every file of a run's results."""
    paths = (path.relative_to(out) for path in out.rglob("*") if path.is_file())
    return {
        path.as_posix(): (out / path).read_bytes()
        for path in paths
        if ".dalilite" not in path.parts
    }


def user_pipeline(folder, body, parameters=""):
    """The name, for the command line, of a function that reads `files` and `labels`."""
    (folder / "mine.py").write_text(
        "import os, signal, time\nimport numpy as np\nfrom dalilite import fn, types\n\n"
        f"def mine(data{parameters}):\n"
        "    files, labels = fn.readers.file(file_root=data)\n"
        + "".join(f"    {line}\n" for line in body.splitlines())
    )
    return f"{folder / 'mine.py'}:mine"
