"""Whole commands over 5,000 files, on two cores: ``python -m bench.commands DATA``.

It needs librosa, and `vipsthumbnail` on the PATH.
"""

import itertools
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNT, ROUNDS, SIDE, QUALITY = 5000, 3, 256, 90
DALILITE = str(Path(sys.executable).with_name("dalilite"))


def _pillow(paths: tuple[str, str]) -> None:
    from PIL import Image

    with Image.open(paths[0]) as image:
        size = [round(side * SIDE / max(image.size)) for side in image.size]
        image.draft("RGB", size)
        image.convert("RGB").resize(size, Image.Resampling.BILINEAR).save(paths[1], quality=QUALITY)


def _librosa(paths: tuple[str, str]) -> None:
    import librosa
    import numpy as np

    audio, rate = librosa.load(paths[0], sr=16000)
    mel = librosa.feature.melspectrogram(
        y=audio, sr=rate, n_fft=512, win_length=400, hop_length=160, n_mels=80
    )
    np.save(f"{paths[1]}.npy", librosa.power_to_db(mel, top_db=None))


def _in_pool(name: str, source: str, out: str) -> None:
    paths = [(f"{source}/{file}", f"{out}/{file}") for file in os.listdir(source)]
    with multiprocessing.Pool(2) as pool:
        pool.map({"Pillow": _pillow, "librosa": _librosa}[name], paths, chunksize=32)


def _copies(files: list[Path], folder: Path, count: int) -> Path:
    folder.mkdir()
    for index, file in zip(range(count), itertools.cycle(files)):
        shutil.copy(file, folder / f"{index:05}{file.suffix}")
    return folder


def _run(commands: list[list[str]], out: Path) -> tuple[float, int]:
    """The seconds until all have ended, and the peak memory of the largest, in MiB."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    os.sync()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    alone = os.environ | dict.fromkeys(["OPENBLAS_NUM_THREADS", "VIPS_CONCURRENCY"], "1")
    start = time.perf_counter()
    children = [subprocess.Popen(command, env=alone, **quiet) for command in commands]
    ends = [os.wait4(child.pid, 0) for child in children]
    assert not any(status for _, status, _ in ends), commands[0][:3]
    return time.perf_counter() - start, max(usage.ru_maxrss for *_, usage in ends) // 1024


def _race(title: str, contenders: dict[str, list[list[str]]], out: Path) -> None:
    """Print a row, with a ratio for each contender whose name starts with ``dalilite``."""
    runs = [{name: _run(one, out) for name, one in contenders.items()} for _ in range(ROUNDS)]
    seconds = {name: statistics.median(run[name][0] for run in runs) for name in contenders}
    ours = [time for name, time in seconds.items() if name.startswith("dalilite")]
    peers = [time for name, time in seconds.items() if not name.startswith("dalilite")]
    listed = "; ".join(f"{name} {time:.2f}" for name, time in seconds.items())
    ratios = "; ".join(f"{min(peers) / time:.2f}" for time in ours) if peers else ""
    print(f"| {title} | {listed} | {ratios} | {runs[-1]['dalilite'][1]} |", flush=True)


def main(data: Path, scratch: Path) -> None:
    out = scratch / "out"

    def ours(recipe: str, source: Path, *options: str) -> list[list[str]]:
        return [[DALILITE, "run", recipe, str(source), "-o", str(out), "--threads=2", *options]]

    def pool(name: str, source: Path) -> list[list[str]]:
        return [[sys.executable, "-m", "bench.commands", name, str(source), str(out)]]

    print("| Command | Seconds | Ratio | dalilite's peak MiB |\n|---|---|---|---|")
    _race("--help", {"dalilite": [[DALILITE, "--help"]]}, out)
    resizing = "--format=jpg", f"--set=longer={SIDE}", f"--quality={QUALITY}"
    for name in "imagenet", "photos":
        images = _copies(sorted(data.glob(f"{name}/*/*")), scratch / name, COUNT)
        files = sorted(map(str, images.iterdir()))
        vips = ["vipsthumbnail", "-s", str(SIDE), "-o", f"{out}/%s.jpg[Q={QUALITY},strip]"]
        contenders = {
            "dalilite": ours("resize", images, *resizing),
            "dalilite's draft": ours("resize", images, *resizing, "--set=draft=true"),
            "Pillow": pool("Pillow", images),
            "vipsthumbnail": [vips + files[0::2], vips + files[1::2]],
        }
        _race(f"resize, {name}", contenders, out)
        shutil.rmtree(images)
    clips = _copies(sorted(data.glob("speech/*/*.flac")), scratch / "speech", COUNT)
    _race("logmel", {"dalilite": ours("logmel", clips), "librosa": pool("librosa", clips)}, out)
    shutil.rmtree(clips)
    many = _copies(sorted(data.glob("imagenet/*/*")), scratch / "many", 4 * COUNT)
    _race("resize, four times as many", {"dalilite": ours("resize", many, *resizing)}, out)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        _in_pool(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(sys.argv[1]), Path(folder))
