"""Transcribe a folder of speech with Whisper, from input features that a pipeline computes."""

import argparse
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from dalilite import fn, math, pipeline_def
from dalilite.pipeline import DataNode

RATE, SECONDS, WINDOW, STEP, BANDS = 16_000, 30, 400, 160, 80


@pipeline_def(batch_size=8)
def features(root: Path) -> DataNode:
    """The (80, 3000) log-mel spectrogram of each clip's first 30 seconds."""
    files, _ = fn.readers.file(file_root=root)
    audio, _ = fn.decoders.audio(files, downmix=True, sample_rate=RATE)
    audio = fn.slice(audio, start=0, shape=RATE * SECONDS, axes=0, out_of_bounds_policy="pad")
    periodic_hann = np.hanning(WINDOW + 1)[:-1]
    power = fn.spectrogram(audio, window_length=WINDOW, window_step=STEP, window_fn=periodic_hann)
    mel = fn.mel_filter_bank(power, nfilter=BANDS, sample_rate=RATE)[:, :-1]
    logs = fn.to_decibels(mel, multiplier=1, reference=1, cutoff_db=-10)
    return (math.max(logs, fn.reductions.max(logs) - 8) + 4) / 4


def transcribe(root: Path, name: str) -> dict[str, str]:
    """Each file's English text."""
    processor = WhisperProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name)
    texts = {}
    for (batch,) in features(root):
        tokens = model.generate(torch.from_dlpack(batch), language="en")
        for row, text in enumerate(processor.batch_decode(tokens, skip_special_tokens=True)):
            texts[batch.source_info(row)] = text.strip()
    return texts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of audio files, or of folders of them")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name or a folder")
    options = parser.parse_args()
    for file, text in transcribe(options.folder, options.model).items():
        print(f"{file}\t{text}")
