import itertools
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import transformers

from examples import captions
from tests.helpers.archives import write_tar
from tests.helpers.sounds import tone, write
from tests.helpers.support import encode


def test_mixed_images_keep_their_captions_and_tokens(tmp_path):
    def image(level):
        return bytes(encode(np.full((40, 50, 3), level, np.uint8)))

    def caption(level):
        return f"Un café gris, number {level}" + " and more" * (level % 20)

    levels = range(0, 10, 2)
    files = [{"bytes": image(level), "path": None} for level in levels]
    table = pa.table({"image": files, "caption": list(map(caption, levels))})
    pq.write_table(table, tmp_path / "a.parquet")
    for first in 100, 200:
        members = []
        for level in range(first, first + 38, 2):
            members.append((f"{level}.jpg", b"bad" if level == 110 else image(level)))
            members.append((f"{level}.txt", caption(level).encode()))
        write_tar(tmp_path / f"{first}.tar", members)
    tokenizer = transformers.AutoTokenizer.from_pretrained(captions.TOKENIZER)
    options = {"padding": "max_length", "truncation": True, "max_length": captions.CONTEXT}

    pipe = captions.pairs(f"{tmp_path}/*.parquet", f"{tmp_path}/*.tar", 32, batch_size=16, seed=1)
    seen = []
    for step in itertools.chain(pipe, pipe):
        reds = np.asarray(step["image"])[:, 0, 0, 0] * captions.STD[0] + captions.MEAN[0]
        shown = reds.round().astype(int).tolist()
        assert step["caption"] == list(map(caption, shown))
        expected = tokenizer(step["caption"], **options).input_ids
        assert np.asarray(step["tokens"]).tolist() == expected
        seen += shown
    assert len(seen) == 2 * 43
    assert len(set(seen)) == 42
    assert abs(sum(level < 100 for level in seen) - len(seen) / 4) < 3


def test_speech_that_is_killed_on_two_ranks_goes_on_with_three(tmp_path):
    texts = [" ".join(letters) for letters in itertools.product("abcdefgh", repeat=2)]
    for number in range(len(texts)):
        clip = tone(4000 + 250 * number, seed=number)
        (tmp_path / f"{number}.flac").write_bytes(write(clip, "FLAC"))
    rows = (f"{number}.flac,{text}\n" for number, text in enumerate(texts))
    (tmp_path / "clips.csv").write_text("audio,text\n" + "".join(rows))

    command = [sys.executable, "-m", "tests.peers.killed_ranks", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=500)

    old, new = (
        [json.loads((tmp_path / f"{rank} of {ranks}.json").read_text()) for rank in range(ranks)]
        for ranks in (2, 3)
    )
    # The checkpoint is from the third step, so the fourth is taken again.
    steps = [*list(zip(*old, strict=True))[:3], *zip(*new, strict=True)]
    seen = [text for step in steps for batch, _ in step for text in batch]
    assert sorted(seen[: len(texts)]) == texts
    assert Counter(seen) == dict.fromkeys(texts, 2)
    losses = [np.mean([loss for _, loss in step]) for step in steps]
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
