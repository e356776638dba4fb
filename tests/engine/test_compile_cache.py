"""Each test runs new processes on a copy of the source, with a cache of its own."""

import dis
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dalilite._jit.fingerprint import global_names

CHECKOUT = Path(__file__).parents[2]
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


def test_a_change_in_the_vector_layer_makes_old_code_stale(start, tmp_path):
    assert output(start()) == "[3 3]"
    vector = tmp_path / "dalilite/_jit/vector.py"
    vector.write_text(vector.read_text().replace('intrinsic("round"', 'intrinsic("rint"'))
    assert output(start()) == "[2 2]"


OWN_KERNEL = """
import helpers
import numpy as np
from dalilite._jit import batch_helper
from helpers import OFFSETS

@batch_helper
def answer(x: int) -> int:
    return helpers.scaled(x) + OFFSETS[1]

print(answer(10))
"""
HELPERS = """
import numba
import numpy as np

FACTOR = 2
OFFSETS = np.array([0, 1])

@numba.njit
def scaled(x):
    return x * FACTOR
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("FACTOR = 2", "FACTOR = 30", "301"), ("x * F", "x  + F", "13"), ("0, 1]", "0, 50]", "70")],
)
def test_a_kernel_outside_the_package_follows_what_it_uses(start, tmp_path, old, new, expected):
    (tmp_path / "helpers.py").write_text(HELPERS)
    assert output(start(OWN_KERNEL)) == "21"
    (tmp_path / "helpers.py").write_text(HELPERS.replace(old, new))
    assert output(start(OWN_KERNEL)) == expected


def test_only_what_shapes_the_code_compiles_it_again(start, tmp_path):
    def files_after(**variables):
        assert output(start(**variables)) == "[3 3]"
        return len(list((tmp_path / "cache").iterdir()))

    count = files_after()
    cast = tmp_path / "operators/tensor/cast.py"
    cast.write_text(f"# A comment.\n{cast.read_text()}")
    assert files_after(NUMBA_NUM_THREADS="1", PYTHONHASHSEED="7") == count
    assert files_after(NUMBA_OPT="1") == 2 * count


def test_code_that_is_long_unused_goes_and_other_files_stay(start, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    days_unused = {f"{'a' * 40}.bin": 40, f"{'b' * 40}.bin": 20, "notes.bin": 40}
    for name, days in days_unused.items():
        (cache / name).touch()
        os.utime(cache / name, (0, time.time() - days * 24 * 3600))
    assert output(start()) == "[3 3]"
    assert [(cache / name).exists() for name in days_unused] == [False, True, True]


def test_globals_are_read_from_bytecode_as_dis_reads_them():
    for function in shutil.copyfile, shutil.move, subprocess.run:
        loads = [one for one in dis.get_instructions(function) if one.opname == "LOAD_GLOBAL"]
        assert global_names(function.__code__) == [one.argval for one in loads]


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


@pytest.mark.long
@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="compares with this machine's own CPU")
def test_code_for_another_cpu_is_kept_apart_and_is_right(start, tmp_path):
    script = """
from dalilite import fn, types
from tests.helpers.support import *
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
