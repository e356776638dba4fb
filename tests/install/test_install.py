import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_installed_package_runs_the_demo_and_has_its_types(tmp_path, way):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    call(sys.executable, "-m", "venv", "venv")
    python = tmp_path / "venv/bin/python"
    package = f"git+{CHECKOUT.as_uri()}"
    if way == "wheel":
        call(python, "-m", "pip", "wheel", "--no-deps", CHECKOUT)
        (package,) = tmp_path.glob("dalilite-*-py3-none-any.whl")
    call(python, "-m", "pip", "install", package)

    assert "images a second" in call(tmp_path / "venv/bin/dalilite", "demo", "--seconds", "0")
    assert (tmp_path / "dalilite-demo.png").exists()
    where = call(python, "-c", "import dalilite.operators as o; print(o.__file__)")
    assert Path(where.strip()).is_relative_to(tmp_path.resolve())

    shutil.copy(CHECKOUT / "tests/helpers/typed_program.py", tmp_path)
    checker = [sys.executable, "-m", "mypy", "--warn-unused-ignores", "--python-executable", python]
    assert "Success" in call(*checker, "typed_program.py")
