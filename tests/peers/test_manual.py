import pytest

from tests.helpers.manual import pages, run_page


@pytest.mark.parametrize("page", pages(with_torch=True))
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)
