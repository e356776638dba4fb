"""Image and caption pairs, mixed from Parquet and tar shards, with the captions tokenized.

python -m examples.captions 'curated/*.parquet' 'web/*.tar'

The table has the columns ``image`` and ``caption``. The shards have ``.jpg`` and ``.txt`` files.
"""

import argparse

import numpy as np
from tokenizers import Tokenizer

from dalilite import fn, pipeline_def
from dalilite.data_node import DataNode
from dalilite.recipes import MEAN, STD

TOKENIZER = "google-bert/bert-base-uncased"
CONTEXT = 32


@pipeline_def(batch_size=64, on_error="replace")
def pairs(table: str, shards: str, size: int = 224) -> dict[str, DataNode]:
    """A quarter of the samples come from the table, however small it is."""
    tokenizer = Tokenizer.from_pretrained(TOKENIZER)
    tokenizer.enable_truncation(CONTEXT)
    tokenizer.enable_padding(length=CONTEXT)

    def tokenize(caption: str) -> np.ndarray:
        return np.array(tokenizer.encode(caption).ids, np.int64)

    row = fn.readers.table(table, random_shuffle=True)
    file, text = fn.readers.webdataset(paths=shards, ext=["jpg", "txt"], random_shuffle=True)
    file, caption = fn.readers.mix(
        (row["image"], row["caption"]), (file, fn.decoders.text(text)), weights=[1, 3]
    )
    image = fn.decoders.image_random_crop(file, random_area=[0.9, 1])
    image = fn.crop_mirror_normalize(fn.resize(image, size=[size, size]), mean=MEAN, std=STD)
    tokens = fn.python_function(caption, function=tokenize)
    return {"image": image, "tokens": tokens, "caption": caption}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("shards")
    options = parser.parse_args()
    step = pairs(options.table, options.shards).run()
    print(np.asarray(step["image"]).shape, np.asarray(step["tokens"]).shape, step["caption"][:3])
