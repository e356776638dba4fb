"""Tables that pandas and Hugging Face's `datasets` made."""

import runpy

import datasets
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from PIL import Image

from dalilite import fn
from tests.helpers.commands import command, manifest, photos
from tests.helpers.support import noise
from tests.helpers.tables import epoch, over, read, values

IMAGES = noise((6, 4, 5, 3))
NAMES = ["zebra", "ant", "moth"]


@pytest.fixture
def animals():
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=NAMES),
        "grid": datasets.Array2D((2, 2), "int16"),
        "captions": [datasets.Value("string")],
    }
    columns = {
        "image": list(map(Image.fromarray, IMAGES)),
        "label": [0, 1, 2, 2, 1, 0],
        "grid": np.arange(24).reshape(6, 2, 2),
        "captions": [["a", "b"]] * 6,
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def decoded(row):
    return {"image": fn.decoders.image(row["image"]), "label": row["label"], "grid": row["grid"]}


@pytest.mark.parametrize("way", ["in memory", "parquet", "arrow"])
def test_a_dataset_gives_what_indexing_it_does(way, animals, tmp_path):
    source = dataset = animals.shuffle(1).select(range(5))
    if way == "parquet":
        dataset.to_parquet(source := tmp_path / "train.parquet")
    elif way == "arrow":
        dataset.save_to_disk(tmp_path, num_shards=2)
        source = tmp_path / "data-*.arrow"
    pipe = over(source, decoded, where=pc.field("label") != 1)
    rows = [row for row in dataset if row["label"] != 1]
    assert epoch(pipe) == {
        name: [np.asarray(row[name]).tolist() for row in rows]
        for name in ("image", "label", "grid")
    }
    assert pipe.classes == NAMES
    over(source, decoded, where=pc.field("label") != 1).load_state_dict(pipe.state_dict())


def test_a_class_label_keeps_its_numbers_unless_names_are_given(animals):
    options = {"columns": []}
    assert read(animals, categories=["label"], **options) == {"label": [0, 1, 2, 2, 1, 0]}
    assert read(animals, categories={"label": sorted(NAMES)}, **options)["label"][:3] == [2, 0, 1]


def test_images_that_a_dataset_holds_as_paths_are_read(tmp_path):
    Image.fromarray(IMAGES[0]).save(path := tmp_path / "a.png")
    dataset = datasets.Dataset.from_dict({"image": [str(path)]}).cast_column(
        "image", datasets.Image()
    )
    (images,) = over(dataset, lambda row: fn.decoders.image(row["image"]), batch_size=1).run()
    assert values(images) == [IMAGES[0].tolist()]


def test_what_the_table_cannot_stand_for_is_refused(animals):
    with pytest.raises(ValueError, match="has a transform"):
        over(animals.with_transform(dict))
    with pytest.raises(TypeError, match=r"one split .*\['train'\]"):
        over(datasets.DatasetDict(train=animals))
    with pytest.raises(TypeError, match="in column 'captions', got list"):
        read(animals)


@pytest.mark.parametrize("way", ["in memory", "parquet", "csv"])
def test_a_data_frame_gives_its_rows(way, tmp_path):
    columns = {"name": ["007", "NA", "b", "c"], "size": [1.5, 2, np.nan, 4], "n": [1, 2, 3, 4]}
    frame = pd.DataFrame(columns).assign(kind=pd.Categorical(list("yxyx"))).iloc[[3, 0, 2, 1]]
    source = tmp_path / f"frame.{way}"
    if way == "in memory":
        source = frame.assign(other=[object()] * 4)
    else:
        getattr(frame, f"to_{way}")(source)
    got = read(source, columns=list(columns), categories=["kind"], on_error="skip")
    assert got == frame.dropna().assign(kind=[0, 1, 0]).to_dict("list")


def test_hugging_face_reads_what_the_command_line_writes(animals, tmp_path):
    animals.to_parquet(tmp_path / "in.parquet")
    options = "--format", "parquet", "--quality", 90, "--set", "size=[8,6]"
    command("run", "resize", tmp_path / "in.parquet", "-o", tmp_path / "out", *options)
    shard = str(tmp_path / "out/shard-000000.parquet")
    written = datasets.Dataset.from_parquet(shard, cache_dir=tmp_path / "cache")
    assert (written[0]["image"].size, written.features["label"].names) == ((6, 8), NAMES)
    others = ["label", "grid", "captions"]
    assert written.select_columns(others).to_dict() == animals.select_columns(others).to_dict()


TRANSFORMS = """import dalilite, numpy as np
from torchvision import transforms as T
from transformers import CLIPImageProcessor

compilable = T.Compose([T.Resize(32), T.CenterCrop(24), T.ToTensor(), T.Lambda(lambda x: x * 2)])
compiled = dalilite.compile(T.Compose([T.Resize(32), T.ToTensor()]))
processor = CLIPImageProcessor(size=32, crop_size=32)
expected = {
    "compilable": compilable,
    "compiled": compiled.original,
    "processor": lambda image: processor(image)["pixel_values"][0],
}
"""


@pytest.mark.parametrize("name", ["compilable", "compiled", "processor"])
def test_the_command_line_takes_a_transform(name, tmp_path):
    (tmp_path / "mine.py").write_text(TRANSFORMS)
    data = photos(tmp_path / "data", 2)
    command("run", f"{tmp_path / 'mine.py'}:{name}", data, "-o", tmp_path / "out")
    original = runpy.run_path(str(tmp_path / "mine.py"))["expected"][name]
    expected = np.asarray(original(Image.open(data / "dog/001.jpg")))
    # The processor resizes with torchvision: one 8-bit step, over CLIP's smallest deviation.
    tolerance = 1 / 255 / 0.26 if name == "processor" else 1e-5
    np.testing.assert_allclose(np.load(tmp_path / "out/dog/001.jpg.npy"), expected, atol=tolerance)
    assert [row["label"] for row in manifest(tmp_path / "out")] == ["0", "1"]
