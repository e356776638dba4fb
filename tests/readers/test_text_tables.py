"""CSV, TSV and JSON Lines, as people save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.tables import read

CLEAN = "name,size,weight\n007,3,1.5\nNA,12,-0.25\ncafé,0,2\n"
EXPECTED = {"name": ["007", "NA", "café"], "size": [3, 12, 0], "weight": [1.5, -0.25, 2.0]}


def file(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=|\r\n" + CLEAN.replace(",", "|"),
        "\n,,\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        ",name,size,weight\n0,007,+3,1.5\n1,NA, 12 ,-2.5e-1\n2,café,0,2.\n",
        '"name","size","weight"\n"007","3","1.5"\n"NA","12","-0.25"\n"café","0","2"\n',
    ],
)
def test_a_variant_gives_the_rows_of_the_clean_file(content, tmp_path):
    assert read(file(tmp_path, content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (CLEAN.encode("cp1252"), "line 4: expected UTF-8.*Windows-1252"),
        (CLEAN.encode("utf-16"), "got UTF-16"),
        (CLEAN.encode("utf-16-le"), "expected UTF-8"),
        ("My cats\n" + CLEAN, "line 2 has 3 cells.*a title"),
        ("My cats,,\n\n" + CLEAN, "line 1.*no name for column 2.*a title"),
        (CLEAN + "\nTotal,15\n", "line 6 has 2 cells"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 4 cells.*decimal comma"),
        (CLEAN.replace("1.5", '"1,5"'), "line 2 of .* has '1,5' in column 'weight'.*decimal comma"),
        ("a;b\n1;2\n3;1.234\n", "line 3 .*thousands separator"),
        ("a\n1.5\n2.5\n(0.5)\n", "line 4 .*is no number"),
        ("a\n1\n#DIV/0!\n", r"\(line 3\): column 'a' is empty"),
        ("a;b\n1;2\n3;1,234\n", "line 3 .*thousands separator"),
        (CLEAN.replace("NA", '"NA'), "line 3 has a cell that starts with a quote"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        ("a,a\n1,2\n", "the name 'a' twice"),
        ("a,b\n", "has no rows"),
        ("\n", "it is empty"),
        ('a,b\n"x\ny",1\n \n\nz,\n', r"row 1 of .* \(line 6\): column 'b' is empty"),
        ("a,b\nx,1.5\ny,NA\n", r"row 1 of .* \(line 3\): column 'b' is empty"),
    ],
)
def test_an_unclear_file_gets_an_error_that_names_the_cause(content, complaint, tmp_path):
    with pytest.raises(ValueError, match=complaint) as caught:
        read(file(tmp_path, content))
    assert "table.csv" in str(caught.value)


@pytest.mark.parametrize(
    "cells",
    [["007", "8"], ["1", "NA"], ["None", "nan"], ["1", "9" * 20], ["1,2,3", "4"], ["0x1F", "2"]],
)
def test_what_would_not_survive_as_a_number_stays_text(cells, tmp_path):
    assert read(file(tmp_path, "\n".join(["x\ty", *(f"{one}\t1" for one in cells)])))["x"] == cells


def test_categories_are_told_apart_as_they_were_typed(tmp_path):
    assert read(file(tmp_path, "v\n1.10\n1.1\n"), categories=["v"]) == {"v": [1, 0]}


@pytest.mark.parametrize("texts", [['"Hello', "there", 'you."'], ['"Hi," he said', "a"]])
def test_unescaped_quotes_in_a_tsv_file_are_text(texts, tmp_path):
    lines = ["id\ttext", *(f"{number}\t{text}" for number, text in enumerate(texts))]
    assert read(file(tmp_path, "\n".join(lines), "table.tsv"))["text"] == texts


_TEXTS = st.text('a ,;"\n\r\té', max_size=6).map(lambda text: f"{text}x{text}")


@given(st.lists(st.tuples(_TEXTS, _TEXTS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_pythons_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("p", "q"), *rows])
    got = read(file(tmp_path_factory.getbasetemp(), text.getvalue()))
    assert list(zip(got["p"], got["q"], strict=True)) == rows


def test_json_lines_keep_strings_as_they_are(tmp_path):
    content = '\ufeff{"day": "2024-01-02", "n": 1}\r\n\r\n{"n": 2.5, "day": "2024-01-03 04:05:06"}'
    expected = {"day": ["2024-01-02", "2024-01-03 04:05:06"], "n": [1.0, 2.5]}
    assert read(file(tmp_path, content, "table.jsonl")) == expected


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"a": "\\"NaN", "b": 1}\n{"a": "", "b": NaN}', r"\(line 2\): column 'b' is empty"),
        ('[{"a": 1}]', "expected JSON Lines"),
        ('{\n "a": 1\n}', "a single object"),
        ('{"a": 1}\n\n{"a": 2,}\n', "expected a JSON object on line 3"),
        ('{"a": 1}\n{"a": "x"}\n', "line 2: .*changed from number to string"),
        ('{"a": 1}\n\n{"b": 2}\n', r"column 'b' is empty"),
    ],
)
def test_bad_json_lines_get_an_error_that_names_the_cause(content, complaint, tmp_path):
    with pytest.raises(ValueError, match=complaint):
        read(file(tmp_path, content, "table.jsonl"))


@pytest.mark.parametrize("other", ["Big cat", "big cat.", "big\xa0cat", "\uff42ig cat"])
def test_a_class_that_is_typed_in_two_ways_is_refused_unless_both_are_named(tmp_path, other):
    (path := tmp_path / "a.csv").write_text(f"kind,n\nbig cat,1\n{other},2\nA,3\na,4\n", "utf-8")
    with pytest.raises(ValueError, match=r"column 'kind' has both .* give all names"):
        read(path, categories=["kind"])
    assert read(path, categories={"kind": ["big cat", other, "A", "a"]})["kind"] == [0, 1, 2, 3]
    path.write_text("kind\nA\na\n")
    assert read(path, categories=["kind"])["kind"] == [0, 1]
