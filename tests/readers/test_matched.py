import shutil

import pytest

from dalilite import fn, pipeline_def
from tests.engine.test_resume import assert_resumes


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, encoding="utf-8")


def over(image, mask, **options):
    @pipeline_def(batch_size=2, seed=1)
    def pipeline():
        row = fn.readers.matched({"image": image, "mask": mask}, **options)
        return [fn.decoders.text(row[name]) for name in ("image", "mask")]

    return pipeline()


def pairs(pipe):
    return [pair for step in pipe for pair in zip(*step, strict=True)]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (
            ("i/*.jpg", "m/*_mask.png"),
            [
                ("i/1.jpg", "m/1_mask.png"),
                ("i/10.JPG", "m/10_mask.png"),
                ("i/é.jpg", "m/e\u0301_mask.png"),
            ],
        ),
        (("*.png", "*_m.png"), [("a.png", "a_m.png"), ("b.png", "b_m.png")]),
        (("i/**/*.*", "m/**/*.png"), [("i/a.b.jpg", "m/a.b.png"), ("i/x/y/a.tif", "m/x/y/a.png")]),
        (("*/i.{jpg,png}", "*/m.png"), [("a/i.png", "a/m.png"), ("b/i.jpg", "b/m.png")]),
    ],
)
def test_files_are_paired_by_what_the_wildcards_stand_for(patterns, expected, tmp_path):
    write(tmp_path, *(name for pair in expected for name in pair), "i/._1.jpg")
    assert pairs(over(*patterns)) == expected


@pytest.mark.parametrize(
    ("extra", "image", "complaint"),
    [
        ("i/b.jpg", "i/*.jpg", r"i/b\.jpg has no partner in m/\*\.png"),
        ("m/b.png", "i/*.jpg", r"m/b\.png has no partner in i/\*\.jpg"),
        ("i/a.png", "i/*.*", r"i/a\.jpg and i/a\.png would have the same partners"),
        ("x", "i/*.gif", "no file matches"),
        ("x", "*/*.jpg", "equally many wildcards"),
    ],
)
def test_a_file_without_exactly_one_partner_is_an_error(extra, image, complaint, tmp_path):
    write(tmp_path, "i/a.jpg", "m/a.png", extra)
    with pytest.raises((ValueError, FileNotFoundError), match=complaint):
        over(image, "m/*.png").build()


def test_pairs_stay_together_when_shuffled_sharded_and_resumed(tmp_path):
    expected = [(f"d/{number}.a", f"d/{number}.b") for number in range(9)]
    write(tmp_path, *(name for pair in expected for name in pair))
    options = {"random_shuffle": True, "num_shards": 2}
    seen = [
        pair for rank in (0, 1) for pair in pairs(over("d/*.a", "d/*.b", shard_id=rank, **options))
    ]
    assert sorted(seen) == expected != seen

    def bytes_of_pairs():
        return list(fn.readers.matched({"a": "d/*.a", "b": "d/*.b"}, **options).values())

    assert_resumes(pipeline_def(bytes_of_pairs, batch_size=2, seed=1))
    state = over("d/*.a", "d/*.b").state_dict()
    shutil.move("d", "moved")
    over(tmp_path / "moved/*.a", tmp_path / "moved/*.b").load_state_dict(state)
