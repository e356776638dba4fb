"""Each test runs new processes on a copy of the source, with a cache of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
SCRIPT = """
import numpy as np
from dalilite import fn, types
print(fn.cast(np.float32([2.5] * 40), dtype=types.INT16)[::39])
"""


@pytest.fixture
def start(tmp_path):
    for folder in "dalilite", "operators":
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)

    def launch(script=SCRIPT, stderr=None, **variables):
        settings = {"PYTHONPATH": str(tmp_path), "DALILITE_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.Popen(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | settings | variables,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    return launch


def output(process):
    return process.communicate(timeout=300)[0].strip()


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_only_a_cold_start_says_that_it_is_compiling(start):
    def said():
        reading, writing = os.openpty()
        assert output(start(stderr=writing)) == "[3 3]"
        os.write(writing, b"end")
        text = os.read(reading, 9999).decode()
        os.close(reading), os.close(writing)
        return text

    assert said().count("compiling") == 1
    assert said() == "end"


def test_a_change_in_any_file_makes_old_code_stale(start, tmp_path):
    assert output(start()) == "[3 3]"
    vector = tmp_path / "dalilite/jit/vector.py"
    vector.write_text(vector.read_text().replace('intrinsic("round"', 'intrinsic("rint"'))
    assert output(start()) == "[2 2]"


def test_processes_share_a_cache_and_survive_its_damage(start, tmp_path):
    assert [output(process) for process in [start() for _ in range(3)]] == ["[3 3]"] * 3
    first, second, third, *_ = sorted((tmp_path / "cache").iterdir())
    first.write_bytes(first.read_bytes()[:-9])
    second.write_bytes(third.read_bytes())
    third.write_bytes(b"")
    assert output(start()) == "[3 3]"


def test_an_unwritable_cache_only_costs_time(start, tmp_path):
    (tmp_path / "file").touch()
    assert output(start(DALILITE_CACHE_DIR=str(tmp_path / "file/cache"))) == "[3 3]"


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="compares with this machine's own CPU")
def test_code_for_another_cpu_is_kept_apart_and_is_right(start, tmp_path):
    script = """
from dalilite import fn, types
from tests.support import *
content = encode(picture(70, 90))
assert (fn.decoders.image(content) == pillow_pixels(content)).all()
half = fn.resize(np.full((40, 80, 3), 7, np.uint8), size=[20, 40])
print(fn.crop_mirror_normalize(half, std=2, dtype=types.FLOAT16).mean())
"""
    assert output(start()) == "[3 3]"
    before = len(list((tmp_path / "cache").iterdir()))
    assert output(start(NUMBA_CPU_NAME="generic")) == "[3 3]"
    assert len(list((tmp_path / "cache").iterdir())) == 2 * before

    shutil.copytree(CHECKOUT / "tests", tmp_path / "tests")
    assert output(start(script, NUMBA_CPU_NAME="generic")) == "3.5"
