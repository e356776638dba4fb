"""Log-mel batches for training a speech recognizer, with speed perturbation and SpecAugment."""

import argparse
from pathlib import Path

import numpy as np

from dalilite import fn, pipeline_def, types
from dalilite.pipeline import DataNode

RATE, BANDS, MASKS = 16_000, 80, 2


def mask(features: DataNode, axis: str, widest: float) -> DataNode:
    """Zero `MASKS` stripes across an axis, each at most the share `widest` of it."""
    widths = fn.random.uniform(range=[0, widest], shape=[MASKS])
    starts = fn.random.uniform(range=[0, 1], shape=[MASKS]) * (1 - widths)
    return fn.erase(features, anchor=starts, shape=widths, axis_names=axis, normalized=True)


@pipeline_def(batch_size=16)
def training(root: Path) -> tuple[DataNode, DataNode, DataNode]:
    """Padded (80, frames) features, each clip's own number of frames, and its speed."""
    files, _ = fn.readers.file(file_root=root, random_shuffle=True)
    speed = fn.random.uniform(values=[0.9, 1.0, 1.1])
    # Fewer samples, played at the usual rate, are faster and higher speech.
    audio, _ = fn.decoders.audio(files, downmix=True, sample_rate=RATE / speed)
    power = fn.spectrogram(
        fn.preemphasis_filter(audio), nfft=512, window_length=320, window_step=160
    )
    mel = fn.mel_filter_bank(power, nfilter=BANDS, sample_rate=RATE)
    features = fn.normalize(fn.to_decibels(mel, cutoff_db=-80), axis_names="t")
    frames = features.shape(dtype=types.INT32)[1]
    features = mask(mask(features, "f", 27 / BANDS), "t", 0.05)
    return fn.pad(features, axis_names="t"), frames, speed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of audio files, or of folders of them")
    for features, frames, _ in training(parser.parse_args().folder):
        print(f"batch of shape {np.shape(features.as_array())}, frames {np.asarray(frames)}")
