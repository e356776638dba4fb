"""Whisper's feature extractor."""

import functools
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from transformers import BatchFeature

from dalilite import fn, math
from dalilite._engine.execution.subgraph import Subgraph
from dalilite._engine.graph.nodes import DataNode

from .._inputs import FILE, content_of, file_name
from .compiled import Compiled, graph_of, run_on

_HIGHEST_HERTZ = 8000
_FLOOR_DECIBELS = -100
_RANGE_DECIBELS = 80

_USUAL_OPTIONS = {
    "truncation": True,
    "padding": "max_length",
    "pad_to_multiple_of": None,
    "max_length": None,
    "do_normalize": None,
    "device": "cpu",
}


class _Settings(NamedTuple):
    """Attributes of the extractor."""

    sampling_rate: int
    n_samples: int
    n_fft: int
    hop_length: int
    feature_size: int


def _decoded(files: DataNode, rate: int) -> DataNode:
    audio, _ = fn.decoders.audio(files, sample_rate=rate, downmix=True)
    return audio


def _features(node: DataNode, settings: _Settings, is_file: bool) -> list[DataNode]:
    """The log-mel spectrogram of a clip that is cut or padded, and the clip's own length."""
    rate, most_samples, window, hop, bands = settings
    if is_file:
        node = _decoded(node, rate)
    length = node.shape()
    # Frames that see only padding need no transform.
    heard = math.min(length + window, most_samples)
    clip = fn.slice(node, shape=heard, axes=[0], out_of_bounds_policy="pad")
    hann = np.hanning(window + 1)[:-1]
    power = fn.spectrogram(clip, nfft=window, window_length=window, window_step=hop, window_fn=hann)
    mel = fn.mel_filter_bank(power, sample_rate=rate, nfilter=bands, freq_high=_HIGHEST_HERTZ)
    decibels = fn.slice(
        fn.to_decibels(mel, reference=1, cutoff_db=_FLOOR_DECIBELS),
        shape=[most_samples // hop],
        axes=[1],
        out_of_bounds_policy="pad",
        fill_values=_FLOOR_DECIBELS,
    )
    decibels = math.max(decibels, fn.reductions.max(decibels) - _RANGE_DECIBELS)
    return [decibels * (1 / 40) + 1, length]


@functools.lru_cache(16)
def _graph(settings: _Settings, is_file: bool) -> Subgraph:
    return graph_of(lambda node: _features(node, settings, is_file))


@functools.lru_cache(16)
def _decoding_graph(rate: int) -> Subgraph:
    return graph_of(lambda node: [_decoded(node, rate)])


def _samples_of(clip: Any, rate: int) -> Any:
    """A clip as the original takes it."""
    if not isinstance(clip, FILE):
        return clip
    (audio,) = run_on(_decoding_graph(rate), [content_of(clip)], "", [file_name(clip)])
    return audio[0]


def _clips_of(speech: Any) -> list[Any]:
    is_list = isinstance(speech, list | tuple) and speech and not isinstance(speech[0], Real)
    return list(speech) if is_list or (type(speech) is np.ndarray and speech.ndim > 1) else [speech]


class CompiledWhisper(Compiled):
    """See `dalilite.compile`. It also takes audio files, which it mixes down and resamples."""

    def obstacle(self: Any) -> str:
        if self.dither or self.padding_value or self.padding_side != "right":
            return "it dithers, or does not pad with silence at the end"
        if self.return_attention_mask or self.sampling_rate < 2 * _HIGHEST_HERTZ:
            return "it returns a mask by default, or has a low sampling rate"
        return ""

    def __call__(self: Any, raw_speech: Any, *others: Any, **options: Any) -> Any:
        settings = _Settings(*(getattr(self, name) for name in _Settings._fields))
        is_usual = not (others or self.obstacle())
        is_usual &= all(options.get(name, one) == one for name, one in _USUAL_OPTIONS.items())
        is_usual &= options.get("sampling_rate") in (None, self.sampling_rate)
        if isinstance(raw_speech, DataNode):
            if not is_usual or options.get("return_attention_mask"):
                raise ValueError("Whisper's extractor takes nodes only with its usual options")
            is_file = options.get("channels") is None
            return {"input_features": _features(raw_speech, settings, is_file)[0]}

        clips = _clips_of(raw_speech)
        are_files = [isinstance(clip, FILE) for clip in clips]
        graph_decodes = is_usual and all(are_files)
        if any(are_files) and not graph_decodes:
            raw_speech = clips = [_samples_of(clip, self.sampling_rate) for clip in clips]
        if graph_decodes:
            arrays = list(map(content_of, clips))
        elif is_usual:
            arrays = [np.asarray(clip, np.float32) for clip in clips]
        if not is_usual or not clips or any(array.ndim != 1 for array in arrays):
            return self.original_class.__call__(self, raw_speech, *others, **options)
        files = [file_name(clip) for clip in clips]
        features, lengths = run_on(_graph(settings, graph_decodes), arrays, "", files)
        data = {"input_features": features.array()}
        if options.get("return_attention_mask"):
            starts = np.arange(self.nb_max_frames) * self.hop_length
            data["attention_mask"] = (starts < lengths.array()).astype(np.int32)
        return BatchFeature(data, options.get("return_tensors"))
