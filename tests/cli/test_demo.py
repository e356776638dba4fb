import subprocess
import sys

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from dalilite.cli import app


def demo(*arguments):
    return CliRunner().invoke(app, ["demo", "--seconds", "0", *map(str, arguments)])


def test_the_demo_needs_no_data(tmp_path):
    result = demo("--sheet", tmp_path / "sheet.png")
    assert "images a second" in result.stdout
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20


def test_the_sheet_shows_the_users_images_in_their_own_colours(tmp_path):
    (tmp_path / "data").mkdir()
    Image.new("RGB", (50, 40), (200, 30, 90)).save(tmp_path / "data/a.png")

    assert demo(tmp_path / "data", "--sheet", tmp_path / "sheet.png").exit_code == 0
    assert Image.open(tmp_path / "sheet.png").getpixel((100, 100)) == (200, 30, 90)


def test_a_bad_file_gets_one_line(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    result = demo(tmp_path, "--sheet", tmp_path / "sheet.png")
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert "page.jpg" in line


def test_importing_loads_nothing_heavy():
    code = "import sys, dalilite.cli; print({'numba', 'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
