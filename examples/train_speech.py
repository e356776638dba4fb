"""CTC training on batches of similar length, which goes on from its checkpoint on any ranks.

torchrun --nproc-per-node 2 -m examples.train_speech clips.csv checkpoint.pt

The table has the columns ``audio``, of paths, and ``text``. Stop it at any time, and start it again
with another number of processes: the epoch still has each clip once.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

from dalilite import fn, pipeline_def
from dalilite.data_node import DataNode
from dalilite.plugin.pytorch import Loader

LETTERS = "_ 'ABCDEFGHIJKLMNOPQRSTUVWXYZ"
"""The first is CTC's blank."""
MEL_BINS = 80


def spelled(text: str) -> np.ndarray:
    return np.array([LETTERS.index(one) for one in text.upper() if one in LETTERS[1:]], np.int64)


@pipeline_def(batch_size=32)
def speech(table: Path, seconds: float) -> dict[str, DataNode]:
    """A batch has up to `seconds` of audio, its padding included."""
    row = fn.readers.table(
        table, files=["audio"], bucket_by="duration", max_padded=seconds, random_shuffle=True
    )
    audio, _ = fn.decoders.audio(row["audio"], downmix=True, sample_rate=16000)
    features = fn.normalize(fn.kaldi_fbank(audio, num_mel_bins=MEL_BINS), axes=[0], epsilon=1e-5)
    letters = fn.python_function(row["text"], function=spelled)
    return {
        "features": fn.pad(features),
        "frames": features.shape()[0],
        "letters": fn.pad(letters),
        "lengths": letters.shape()[0],
        "text": row["text"],
    }


def train(
    table: Path, checkpoint: Path, *, epochs: int = 10, seconds: float = 200, save_every: int = 100
) -> Iterator[tuple[list[str], float]]:
    """Yields each step's transcripts and its loss."""
    layers = nn.Conv1d(MEL_BINS, 128, 9, padding=4), nn.ReLU(), nn.Conv1d(128, len(LETTERS), 1)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters())
    loader = Loader(speech(table, seconds), shard=True)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    saved = torch.load(checkpoint) if checkpoint.exists() else {"epoch": 0}
    for name in parts.keys() & saved.keys():
        parts[name].load_state_dict(saved[name])

    for epoch in range(saved["epoch"], epochs):
        for number, step in enumerate(loader, 1):
            scores = model(step["features"].transpose(1, 2)).permute(2, 0, 1).log_softmax(2)
            loss = nn.functional.ctc_loss(scores, step["letters"], step["frames"], step["lengths"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if number % save_every == 0 and distributed.get_rank() == 0:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save(states | {"epoch": epoch}, partial := checkpoint.with_suffix(".partial"))
                partial.replace(checkpoint)
            yield step["text"], loss.item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("checkpoint", type=Path)
    options = parser.parse_args()
    distributed.init_process_group("gloo")
    for texts, loss in train(options.table, options.checkpoint):
        print(f"Rank {distributed.get_rank()}: {len(texts)} clips, loss {loss:.2f}")
    distributed.destroy_process_group()
