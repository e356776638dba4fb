"""Time clips of each video in a folder beside torchcodec, and print a Markdown table.

Clips are resized to 224 by 224 and normalized, on two threads or in two processes. Each sample is
a file that has not been opened before, so that nobody gains from an index that was kept.
"""

import argparse
import functools
import itertools
import random
import statistics
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize
from torchvision.transforms.v2 import functional

import dalilite
from bench.pipelines import MEAN, STD, build
from bench.timing import Step, race
from bench.torch_loaders import Endless, loader

SIZE = [224, 224]
BATCH_SIZE = 4
CLIP_LENGTH = 16
CLIP_STRIDE = 4
SPREAD_LENGTH = 8
_COPIES = 8000
_BATCHES_AHEAD = 2


def _ours(fn: Any, files: list[str], is_spread: bool) -> Any:
    if is_spread:
        clips = fn.experimental.readers.video(
            filenames=files, sequence_length=SPREAD_LENGTH, uniform_sample=True
        )
    else:
        encoded, _ = fn.readers.file(files=files)
        clips = fn.decoders.video_random_clip(
            encoded, sequence_length=CLIP_LENGTH, stride=CLIP_STRIDE
        )
    clips = fn.resize(clips, size=SIZE)
    return fn.crop_mirror_normalize(clips, mean=MEAN, std=STD, output_layout="FCHW")


def _torchcodec(file: str, *, is_spread: bool, resizes_itself: bool) -> torch.Tensor:
    """With approximate seeking, which is the faster kind, and may give other frames."""
    transforms = [Resize(SIZE)] if resizes_itself else None
    decoder = VideoDecoder(file, seek_mode="approximate", transforms=transforms)
    if is_spread:
        numbers = torch.linspace(0, len(decoder) - 1, SPREAD_LENGTH).round().long()
        frames = decoder.get_frames_at(numbers).data
    else:
        span = (CLIP_LENGTH - 1) * CLIP_STRIDE + 1
        start = random.randrange(len(decoder) - span + 1)
        frames = decoder.get_frames_in_range(start, start + span, CLIP_STRIDE).data
    if not resizes_itself:
        frames = functional.resize(frames, SIZE)
    return functional.normalize(frames.contiguous().float(), MEAN, STD, inplace=True)


def _in_threads(files: list[str], work: Callable[[str], Any]) -> Step:
    threads = ThreadPoolExecutor(2)
    started = (threads.submit(work, file) for file in itertools.cycle(files))
    ahead = deque(itertools.islice(started, _BATCHES_AHEAD * BATCH_SIZE))

    def step() -> None:
        for _ in range(BATCH_SIZE):
            ahead.append(next(started))
            ahead.popleft().result()

    return step


def _contenders(files: list[str], is_spread: bool) -> dict[str, Step]:
    """torchcodec's clips are not stacked, and stay in its workers, which spares it those copies."""
    steps = {}
    for resizes_itself, resizer in (True, "its"), (False, "torchvision's"):
        work = functools.partial(_torchcodec, is_spread=is_spread, resizes_itself=resizes_itself)
        steps[f"{resizer} resize in processes"] = loader(Endless(files, work), BATCH_SIZE, len)
        steps[f"{resizer} resize in threads"] = _in_threads(files, work)
    return {"dalilite": build(dalilite, _ours, files, is_spread, batch_size=BATCH_SIZE).run} | steps


def _linked_copies(video: Path, folder: str) -> list[str]:
    links = [Path(folder, f"{number}{video.suffix}") for number in range(_COPIES)]
    for link in links:
        link.symlink_to(video.absolute())
    return list(map(str, links))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.video", description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    options = parser.parse_args()
    print("| Video | Frames | dalilite, clips a second | torchcodec | Its best way | Ratio |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for video, is_spread in itertools.product(options.videos, [False, True]):
        with tempfile.TemporaryDirectory() as folder:
            steps = _contenders(_linked_copies(video, folder), is_spread)
            race(steps, 1, 0)  # All start to prefetch at once, which would slow the first turn.
            rates = race(steps, options.rounds, options.seconds)
            del steps
        ours = rates.pop("dalilite") * BATCH_SIZE
        way = max(rates, key=rates.__getitem__)
        theirs = rates[way] * BATCH_SIZE
        ratios.append(ours / theirs)
        frames = (
            f"{SPREAD_LENGTH} spread" if is_spread else f"{CLIP_LENGTH} at stride {CLIP_STRIDE}"
        )
        cells = video.name, frames, f"{ours:.1f}", f"{theirs:.1f}", way, f"{ratios[-1]:.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
