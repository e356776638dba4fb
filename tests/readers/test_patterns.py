import pytest

from dalilite import fn, pipeline_def, tfrecord
from dalilite.operators.readers.io.patterns import expanded
from dalilite.operators.readers.io.storage import Storage
from tests.helpers.archives import example, write_records, write_tar
from tests.helpers.support import numbers

NAMES = ["a-08.x", "a-09.x", "a-10.X", "b1.x", "b[1].x", "d[0]/e/f.x", "d[0]/g.x"]
LITTER = ["._a-09.x", "@eaDir/a.x"]


@pytest.fixture(autouse=True)
def _among_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(NAMES + LITTER):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(number))


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        ("*.x", [0, 1, 2, 3, 4]),
        ("a-{08..09}.x", [0, 1]),
        ("{b1,a-0?}.x", [3, 0, 1]),
        ("a-*.{x,X}", [0, 1, 2]),
        ("a-0[!0-8].x", [1]),
        ("b[1].x", [4]),
        ("d[0]/*.x", [6]),
        ("*/*.x", [6]),
        ("d*/**/*.x", [5, 6]),
        ("**/*.x", range(7)),
    ],
)
def test_a_pattern_gives_its_files_in_order(pattern, places):
    assert expanded([pattern], Storage(None)) == [NAMES[place] for place in places]


def test_no_match_is_an_error():
    with pytest.raises(FileNotFoundError, match=r"no file matches the pattern \*\.tar"):
        pipeline_def(lambda: fn.readers.webdataset(paths="*.tar", ext="x"), batch_size=1)().build()


def test_readers_expand_patterns(tmp_path):
    for number in range(3):
        write_tar(tmp_path / f"{number:02}.tar", [("a.txt", b"%d" % number)])
        write_records(tmp_path / f"{number}.tfrecord", [example(text=b"%d" % number)])
    features = {"text": tfrecord.FixedLenFeature((), tfrecord.string, "")}
    for graph in (
        lambda: fn.readers.webdataset(paths="{00..02}.tar", ext="txt"),
        lambda: fn.readers.tfrecord(path=tmp_path / "*.tfrecord", features=features)["text"],
        lambda: fn.readers.file(file_root=tmp_path, files="a-*.x")[0],
        lambda: fn.readers.file(files=["a-*.x", "a-*.X"])[0],
    ):
        assert [numbers(batch) for (batch,) in pipeline_def(graph, batch_size=4)()] == [[0, 1, 2]]
