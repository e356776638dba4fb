"""Users' programs under mypy, with the generated stubs."""

import shutil
import subprocess
import sys

import pytest

from dalilite._stubs.files import generate, stubs_on_disk
from tests.helpers.manual import ROOT, pages, programs

OTHER_LIBRARIES = [
    *("accelerate", "datasets", "fastapi", "huggingface_hub", "jax", "keras", "lightning", "numba"),
    *("paddle", "safetensors", "scipy", "sklearn", "tensorflow", "timm", "tokenizers", "torch"),
    *("torchvision", "transformers", "uvicorn"),
]
"""They may not be installed."""
SETTINGS = f"""
[mypy]
mypy_path = {ROOT}
follow_imports = silent
check_untyped_defs = True
warn_unused_ignores = True
[mypy-dalilite.operators.*,{",".join(f"{name}.*" for name in OTHER_LIBRARIES)}]
follow_imports = skip
follow_imports_for_stubs = True
ignore_missing_imports = True
"""


@pytest.fixture(scope="module")
def mypy(tmp_path_factory):
    home = tmp_path_factory.mktemp("mypy")
    (home / "mypy.ini").write_text(SETTINGS)

    def errors_in(folder):
        options = ["--config-file", home / "mypy.ini", "--cache-dir", home, "--no-error-summary"]
        command = [sys.executable, "-m", "mypy", *options, "."]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return (done.stdout + done.stderr).splitlines()

    return errors_in


def test_the_stubs_are_current():
    expected, found = generate(), stubs_on_disk()
    stale = [path.name for path in expected | found if expected.get(path) != found.get(path)]
    assert not stale, "run `make stubs`"


def test_results_have_their_types_and_mistakes_are_errors(mypy, tmp_path):
    shutil.copy(ROOT / "tests/helpers/typed_program.py", tmp_path)
    assert mypy(tmp_path) == []


def test_the_examples_type_check(mypy, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert mypy(tmp_path) == []


USERS_PAGES = {*pages(with_torch=False), *pages(with_torch=True)} - {"docs/architecture.md"}


@pytest.mark.parametrize("page", sorted(USERS_PAGES))
def test_the_code_of_a_page_type_checks(page, mypy, tmp_path):
    for name, text in programs(page).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert mypy(tmp_path) == []
