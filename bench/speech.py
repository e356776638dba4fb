"""Kaldi's features, and pieces of long recordings, beside the usual libraries for them."""

import functools
import itertools
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import kaldi_native_fbank
import numpy as np
import soundfile
import torch
from torchaudio.compliance import kaldi

import dalilite
from bench import pipelines
from bench.pipelines import build
from bench.timing import Step
from bench.torch_loaders import Endless, loader

MEL_BINS = 80
PIECE_FRAMES = 2 * 16000
PIECES_IN_A_BATCH = 32


def _in_processes(items: Sequence[Any], work: Callable[[Any], Any], batch_size: int) -> Step:
    """The results stay in the two workers, which spares the peer the cost of sending them."""
    return loader(Endless(items, work), batch_size, len)


def _native_fbank(clip: list[float]) -> Any:
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = MEL_BINS
    extractor = kaldi_native_fbank.OnlineFbank(options)
    extractor.accept_waveform(16000, clip)
    extractor.input_finished()
    return np.stack([extractor.get_frame(index) for index in range(extractor.num_frames_ready)])


def fbank(clips: list[np.ndarray]) -> dict[str, Step]:
    """Each contender gets the clips as the type that it takes fastest."""

    def ours(fn: Any, audio: Any) -> Any:
        return fn.kaldi_fbank(audio, num_mel_bins=MEL_BINS)

    tensors = [torch.from_numpy(clip)[None] for clip in clips]
    torchaudios = functools.partial(kaldi.fbank, num_mel_bins=MEL_BINS)
    lists = [clip.tolist() for clip in clips]
    return {
        "dalilite": build(dalilite, pipelines.alone, clips, ours, batch_size=len(clips)).run,
        "torchaudio": _in_processes(tensors, torchaudios, len(clips)),
        "kaldi-native-fbank": _in_processes(lists, _native_fbank, len(clips)),
    }


def _random_pieces(fn: Any, files: list[str]) -> Any:
    encoded, _ = fn.readers.file(files=files)
    audio, _ = fn.decoders.audio(encoded, downmix=True)
    latest_start = audio.shape()[0] - PIECE_FRAMES
    start = fn.cast(fn.random.uniform(range=[0, 1]) * latest_start, dtype=dalilite.types.INT64)
    return audio[start : start + PIECE_FRAMES]


def _seek_and_read(file: str) -> np.ndarray:
    with soundfile.SoundFile(file) as sound:
        sound.seek(random.randrange(sound.frames - PIECE_FRAMES))
        return sound.read(PIECE_FRAMES, "float32")


def pieces(root: str) -> dict[str, Step]:
    """Two random seconds of each file, as float32."""
    recordings = sorted(map(str, Path(root).glob("*/*")))
    files = list(itertools.islice(itertools.cycle(recordings), 16 * PIECES_IN_A_BATCH))
    threads = ThreadPoolExecutor(2)
    halves = files[: PIECES_IN_A_BATCH // 2], files[PIECES_IN_A_BATCH // 2 : PIECES_IN_A_BATCH]
    return {
        "dalilite": build(dalilite, _random_pieces, files, batch_size=PIECES_IN_A_BATCH).run,
        "soundfile in processes": _in_processes(files, _seek_and_read, PIECES_IN_A_BATCH),
        "soundfile in threads": lambda: list(
            threads.map(lambda half: list(map(_seek_and_read, half)), halves)
        ),
    }
