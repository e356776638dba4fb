"""The speech cases through torchaudio, fed by soundfile, in a DataLoader."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import soundfile
import torch
from torch.nn.utils.rnn import pad_sequence
from torchaudio import functional, transforms

from bench.timing import Step
from bench.torch_loaders import Endless, loader

_FRAMING = {"n_fft": 512, "win_length": 320, "hop_length": 160}
SPECTROGRAM = transforms.Spectrogram(**_FRAMING)


def resampler(old: int, new: int) -> Any:
    return transforms.Resample(old, new, lowpass_filter_width=16)  # As many lobes as DALI's.


def from_files(root: str, batch_size: int) -> Step:
    mel = transforms.MelSpectrogram(**_FRAMING, n_mels=80, norm="slaney", mel_scale="slaney")

    def prepare(file: Path) -> torch.Tensor:
        audio = torch.from_numpy(soundfile.read(file, dtype="float32")[0])
        # Trimming by blocks is coarser, and cheaper, than DALI's sliding window.
        power = audio[: len(audio) // 512 * 512].view(-1, 512).square().mean(1)
        loud = (power >= 1e-6 * power.max()).nonzero()
        audio = functional.preemphasis(audio[512 * loud[0] : 512 * (loud[-1] + 1)])
        decibels = mel(audio).clamp_(min=1e-20).log10_().mul_(10)
        deviation, mean = torch.std_mean(decibels, 1, keepdim=True)
        return decibels.sub_(mean).div_(deviation).T

    files = sorted(Path(root).glob("*/*"))
    return loader(Endless(files, prepare), batch_size, lambda clips: pad_sequence(clips, True))


def alone(batch: Sequence[Any], work: Any) -> Step:
    """The results stay in the workers, which spares PyTorch the cost of sending them."""
    return loader(Endless(list(map(torch.from_numpy, batch)), work), len(batch), len)
