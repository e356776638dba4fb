"""Tables that pandas and Hugging Face's `datasets` made."""

import datasets
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from PIL import Image

from dalilite import fn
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
