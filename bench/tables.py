"""ImageNet training from Parquet and from captioned tar shards: cases of ``python -m bench``."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import dalilite
from bench import pipelines
from bench.timing import Step
from tests.helpers.archives import write_tar

BATCH = 64
_SHARDS = 8
_SAMPLES_PER_SHARD = 800
"""With ImageNet's sizes, the shards are about three times what the table reader keeps."""
_ROW_GROUP = 100
"""As the Hugging Face Hub writes images."""


def _shards(root: str) -> Iterator[list[bytes]]:
    """The files of each shard. None is twice in a row group, which would store it once."""
    contents = itertools.cycle([path.read_bytes() for path in sorted(Path(root).glob("*/*"))])
    return (list(itertools.islice(contents, _SAMPLES_PER_SHARD)) for _ in range(_SHARDS))


def as_files(root: str, folder: Path) -> str:
    for number, files in enumerate(_shards(root)):
        (folder / str(number)).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(files):
            (folder / f"{number}/{index}.jpg").write_bytes(content)
    return str(folder)


def as_parquet(root: str, folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    for number, files in enumerate(_shards(root)):
        images = [{"bytes": content, "path": f"{index}.jpg"} for index, content in enumerate(files)]
        table = pa.table({"image": images, "label": [number] * len(files)})
        pq.write_table(table, folder / f"{number}.parquet", row_group_size=_ROW_GROUP)
    return str(folder / "*.parquet")


def as_captioned_tars(root: str, folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    for number, files in enumerate(_shards(root)):
        members = []
        for index, content in enumerate(files):
            caption = f"Photo {index} of an animal, taken near a café on a sunny day".encode()
            members += (f"{index:05}.jpg", content), (f"{index:05}.txt", caption)
        write_tar(folder / f"{number}.tar", members)
    return str(folder / f"{{0..{_SHARDS - 1}}}.tar")


def from_parquet(pattern: str) -> Step:
    def graph(fn: Any) -> Any:
        row = fn.readers.table(pattern, random_shuffle=True)
        return {"image": pipelines.augmented(fn, row["image"]), "label": row["label"]}

    pipe = pipelines.build(dalilite, graph, batch_size=BATCH)
    for _ in pipe:  # The first epoch fills the window.
        pass
    return pipe.run


def from_captioned_tars(pattern: str) -> Step:
    def graph(fn: Any) -> Any:
        files, texts = fn.readers.webdataset(paths=pattern, ext=["jpg", "txt"], random_shuffle=True)
        return {"image": pipelines.augmented(fn, files), "caption": fn.decoders.text(texts)}

    return pipelines.build(dalilite, graph, batch_size=BATCH).run


def _by_torchvision(content: bytes) -> Any:
    """Faster than Pillow, which both libraries decode with by default."""
    import torch
    from torchvision.io import decode_image

    from bench.torch_loaders import TRAINING

    return TRAINING(decode_image(torch.frombuffer(bytearray(content), dtype=torch.uint8), "RGB"))


def through_datasets(pattern: str, cache: Path) -> Step:
    """From its memory-mapped Arrow copy, whose making is not timed."""
    import datasets
    import torch

    def transform(rows: dict[str, Any]) -> dict[str, Any]:
        return rows | {"image": [_by_torchvision(image["bytes"]) for image in rows["image"]]}

    datasets.disable_progress_bars()
    dataset = datasets.Dataset.from_parquet(pattern, cache_dir=str(cache)).with_transform(transform)
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=10**9)
    torch.set_num_threads(1)
    return iter(
        torch.utils.data.DataLoader(dataset, BATCH, sampler=sampler, num_workers=2)
    ).__next__


def through_webdataset(pattern: str) -> Step:
    import torch
    import webdataset

    samples = webdataset.WebDataset(pattern, resampled=True, shardshuffle=False).shuffle(1000)
    pairs = samples.to_tuple("jpg", "txt").map_tuple(_by_torchvision, bytes.decode)
    torch.set_num_threads(1)
    return iter(torch.utils.data.DataLoader(pairs, BATCH, num_workers=2)).__next__
