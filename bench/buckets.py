"""The padding in batches of speech, with and without ``bucket_by``.

Run ``python -m bench.buckets DATA``. Each clip is a random 30% to 100% of one of DATA's.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import dalilite
from bench import pipelines

_CLIPS = 2000
_WAYS: dict[str, dict[str, Any]] = {
    "Shuffled": {},
    "bucket_by": {"bucket_by": "duration"},
    "bucket_by, max_padded=200": {"bucket_by": "duration", "max_padded": 200},
    "bucket_by, on one of 8 ranks": {"bucket_by": "duration", "num_shards": 8},
}


def _measure(folder: str, options: dict[str, Any]) -> str:
    def graph(fn: Any) -> Any:
        files, _ = fn.readers.file(file_root=folder, random_shuffle=True, **options)
        return fn.decoders.audio(files, downmix=True)[0].shape()[0]

    start = time.perf_counter()
    pipe = pipelines.build(dalilite, graph, batch_size=32)
    pipe.build()
    seconds = time.perf_counter() - start
    batches = [np.array(lengths) for (lengths,) in pipe]
    padded = sum(len(lengths) * lengths.max() for lengths in batches)
    return f"{1 - np.concatenate(batches).sum() / padded:.1%} | {len(batches)} | {seconds:.2f}"


def main(root: Path) -> None:
    clips = [
        soundfile.read(file, dtype="int16")[0] for file in sorted(root.glob("speech/*/*.flac"))
    ]
    shares = np.random.default_rng(0).uniform(0.3, 1, _CLIPS)
    print("| Order | Padding | Batches | Seconds to build |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for number, share in enumerate(shares):
            clip = clips[number % len(clips)]
            soundfile.write(f"{folder}/{number}.wav", clip[: int(share * len(clip))], 16000)
        for name, options in _WAYS.items():
            _measure(folder, options)  # This compiles.
            print(f"| {name} | {_measure(folder, options)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
