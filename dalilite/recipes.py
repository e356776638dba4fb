"""The command line's built-in pipelines. `data` is its INPUT, or a folder of class folders."""

from collections.abc import Sequence

from dalilite import fn
from dalilite._engine.graph.nodes import DataNode
from dalilite.operators.readers.io.listing import AUDIO_FILTERS, IMAGE_FILTERS
from dalilite.pipeline import pipeline_def

__all__ = ["MEAN", "RECIPES", "STD", "imagenet_train", "imagenet_val", "logmel", "mfcc", "resize"]

Labelled = tuple[DataNode, DataNode]
MEAN = 0.485 * 255, 0.456 * 255, 0.406 * 255
STD = 0.229 * 255, 0.224 * 255, 0.225 * 255

_READER_DIGESTS = {
    (IMAGE_FILTERS, False): "cbc6bf52",
    (IMAGE_FILTERS, True): "28000263",
    (AUDIO_FILTERS, False): "d440ee8f",
}
"""By filters and shuffling, the digest of the reader's options in saved states and output folders.

The filters grow with each format that we decode, which must not turn a recipe into another
pipeline. Whether they find other files is checked apart, by the listing.
"""


def labelled_files(data: str, filters: tuple[str, ...], shuffle: bool = False) -> Labelled:
    """The images or the audio files of `data`, and their labels."""
    files, labels = fn.readers.file(file_root=data, file_filters=filters, random_shuffle=shuffle)
    reader = files.node
    reader.site = reader.site._replace(digest=_READER_DIGESTS[filters, bool(shuffle)])
    return files, labels


@pipeline_def(batch_size=32)
def imagenet_train(data: str, size: int = 224, shuffle: bool = False) -> Labelled:
    """A random crop, resized, perhaps mirrored, and normalized, as float32 CHW."""
    files, labels = labelled_files(data, IMAGE_FILTERS, shuffle)
    images = fn.resize(fn.decoders.image_random_crop(files), size=[size, size])
    mirror = fn.random.coin_flip()
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=mirror), labels


@pipeline_def(batch_size=32)
def imagenet_val(data: str, size: int = 224, shorter: int = 256) -> Labelled:
    """The centre of the image with its shorter side resized, normalized, as float32 CHW."""
    files, labels = labelled_files(data, IMAGE_FILTERS)
    images = fn.resize(fn.decoders.image(files), resize_shorter=shorter)
    return fn.crop_mirror_normalize(images, crop=[size, size], mean=MEAN, std=STD), labels


@pipeline_def(batch_size=32)
def resize(
    data: str,
    size: int | Sequence[int] | None = None,
    longer: int | None = None,
    draft: bool = False,
) -> Labelled:
    """uint8 HWC images. `size` is the shorter side, by default 256, or a height and a width.

    With `draft`, a large JPEG is decoded at a reduced scale, which is faster and a little softer.
    """
    if size is None and longer is None:
        size = 256
    files, labels = labelled_files(data, IMAGE_FILTERS)
    if draft:
        shorter = max(size) if isinstance(size, Sequence) else size
        images = fn.decoders.image(files, draft_shorter=shorter, draft_longer=longer)
    else:
        images = fn.decoders.image(files)
    if isinstance(size, Sequence):
        return fn.resize(images, size=size, resize_longer=longer), labels
    return fn.resize(images, resize_shorter=size, resize_longer=longer), labels


def _log_mel(data: str, rate: int, nfft: int, window: int, step: int, bands: int) -> Labelled:
    files, labels = labelled_files(data, AUDIO_FILTERS)
    audio, _ = fn.decoders.audio(files, downmix=True, sample_rate=rate)
    power = fn.spectrogram(audio, nfft=nfft, window_length=window, window_step=step)
    mel = fn.mel_filter_bank(power, nfilter=bands, sample_rate=rate)
    return fn.to_decibels(mel, reference=1, cutoff_db=-100), labels


@pipeline_def(batch_size=32)
def logmel(
    data: str,
    rate: int = 16000,
    nfft: int = 512,
    window: int = 400,
    step: int = 160,
    bands: int = 80,
) -> Labelled:
    """Mel power in decibels, of mono audio at `rate`, as float32 (bands, frames)."""
    return _log_mel(data, rate, nfft, window, step, bands)


@pipeline_def(batch_size=32)
def mfcc(
    data: str,
    rate: int = 16000,
    nfft: int = 512,
    window: int = 400,
    step: int = 160,
    bands: int = 80,
    coefficients: int = 20,
) -> Labelled:
    """The orthonormal cosine transform of `logmel`, as float32 (coefficients, frames)."""
    decibels, labels = _log_mel(data, rate, nfft, window, step, bands)
    return fn.mfcc(decibels, n_mfcc=coefficients, normalize=True), labels


RECIPES = {
    one.__name__.replace("_", "-"): one
    for one in (imagenet_train, imagenet_val, resize, logmel, mfcc)
}
