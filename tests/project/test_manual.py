import re

import pytest

from dalilite import fn
from dalilite.fn import _catalogue as catalogue
from tests.helpers.manual import ROOT, pages, run_page


@pytest.mark.parametrize("page", pages(with_torch=False))
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_the_overview_names_every_operator():
    named = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/operators.md").read_text("utf-8")))
    assert [path for path in catalogue.current(fn) if not {path, path.split(".")[-1]} & named] == []
