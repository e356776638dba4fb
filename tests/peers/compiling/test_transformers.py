"""Compiled processors of Hugging Face, against their originals."""

import copy
import io
import pickle

import numpy as np
import pytest
import soundfile
import torch
import transformers
from PIL import Image

import dalilite
from tests.helpers.support import encode, noise, picture, run, samples
from tests.peers.compiling.comparing import FILES, assert_same, opened, saved

CONFIGURATIONS = [
    ("ViT", {}),
    ("ViT", {"do_resize": False, "do_rescale": False, "do_normalize": False}),
    ("CLIP", {}),
    ("CLIP", {"size": 40, "crop_size": {"height": 51, "width": 33}, "resample": 0}),
    ("Siglip", {"size": {"height": 30, "width": 70}, "resample": 1}),
    ("Bit", {"size": {"shortest_edge": 256}}),
    ("ConvNext", {"size": {"shortest_edge": 64}}),
    ("ConvNext", {}),
    ("Qwen2VL", {}),
    ("Qwen2VL", {"min_pixels": 12000, "max_pixels": 20000, "patch_size": 16}),
]
backends = pytest.mark.parametrize("backend", ["", "Pil"])


def processor_of(model, backend, **options):
    return getattr(transformers, f"{model}ImageProcessor{backend}")(**options)


def assert_same_features(actual, expected, backend):
    """Pillow's values are the same, and PyTorch's are within two levels."""
    assert type(actual) is type(expected)
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert type(actual[name]) is type(values)
        for ours, theirs in zip(actual[name], values, strict=True):
            is_exact = backend == "Pil" or name != "pixel_values"
            assert_same(ours, theirs, levels=0 if is_exact else 2 / 255 / 0.26)


@backends
@pytest.mark.parametrize(("model", "options"), CONFIGURATIONS)
def test_each_configuration(model, options, backend):
    original = processor_of(model, backend, **options)
    fast = dalilite.compile(original)
    assert repr(fast).endswith(": compiled")
    images = [opened(file) for file in FILES]
    assert_same_features(fast(FILES), original(images), backend)
    for kind in "pt", "np":
        expected = original(images[:1] * 2, return_tensors=kind)
        assert_same_features(
            fast(images=[FILES[0], images[0]], return_tensors=kind), expected, backend
        )
        assert_same_features(fast(FILES[:1] * 2, return_tensors=kind), expected, backend)


@backends
def test_every_kind_of_input_in_one_list(tmp_path, backend):
    kinds = [
        ("RGB", "JPEG"),
        ("L", "JPEG"),
        ("CMYK", "JPEG"),
        ("RGB", "PNG"),
        ("RGBA", "PNG"),
        ("P", "PNG"),
    ]
    for number, kind in enumerate(kinds):
        (tmp_path / str(number)).write_bytes(saved(*kind))

    def inputs():
        paths = [str(tmp_path / str(number)) for number in range(len(kinds))]
        unread = [Image.open(io.BytesIO(saved(*kind))) for kind in kinds]
        arrays = [picture(40, 50), noise((3, 40, 50)), noise((40, 50, 1)), noise((3, 9, 3))]
        return [*paths, *unread, *arrays, torch.from_numpy(noise((3, 20, 30)))]

    original = processor_of("CLIP", backend, size=32, crop_size=32)
    assert_same_features(dalilite.compile(original)(inputs()), original(inputs()), backend)


@pytest.mark.parametrize(
    "options", [{"size": {"height": 9, "width": 7}}, {"do_pad": True}, {"image_mean": 0.1}]
)
def test_options_of_a_call_count(options):
    original = processor_of("ViT", "Pil")
    actual = dalilite.compile(original)(FILES[0], **options)
    assert_same_features(actual, original(opened(FILES[0]), **options), "Pil")


def test_what_qwen_refuses_is_refused():
    with pytest.raises(ValueError, match="aspect ratio"):
        dalilite.compile(processor_of("Qwen2VL", ""))(encode(picture(2, 401)).tobytes())


def test_it_is_copied_saved_and_changed_as_the_original_is(tmp_path):
    original = processor_of("CLIP", "Pil")
    fast = copy.deepcopy(pickle.loads(pickle.dumps(dalilite.compile(original))))
    fast.do_center_crop = original.do_center_crop = False
    assert_same_features(fast(FILES), original([opened(file) for file in FILES]), "Pil")
    fast.save_pretrained(tmp_path)
    assert type(original).from_pretrained(tmp_path).to_dict() == original.to_dict()


def test_a_composite_processor_has_its_parts_compiled(tmp_path):
    tokenizer = transformers.CLIPTokenizer()
    original = transformers.CLIPProcessor(processor_of("CLIP", "Pil"), tokenizer)
    fast = dalilite.compile(original)
    assert repr(fast.image_processor).endswith(": compiled")
    call = {"text": ["a cat"], "images": opened(FILES[0]), "return_tensors": "pt"}
    assert_same_features(fast(**call), original(**call), "Pil")
    fast.save_pretrained(tmp_path)
    assert (
        transformers.CLIPProcessor.from_pretrained(tmp_path).image_processor.crop_size.width == 224
    )


def test_another_processor_runs_as_it_is():
    original = processor_of("DeiT", "Pil")
    fast = dalilite.compile(original)
    assert "runs as it is" in repr(fast)
    assert_same_features(fast(opened(FILES[0])), original(opened(FILES[0])), "Pil")


def test_on_a_node_it_joins_the_pipeline():
    original = processor_of("Qwen2VL", "Pil")
    files = [np.frombuffer(file, np.uint8) for file in FILES]
    patches, grids = run(lambda fn, x: tuple(dalilite.compile(original)(x).values()), files)
    expected = original([opened(file) for file in FILES])
    assert_same(np.concatenate(samples(patches)), expected["pixel_values"])
    assert_same(np.stack(samples(grids)), expected["image_grid_thw"])


def speech(count):
    time = np.arange(count) / 16000
    return np.float32(np.sin(2000 * time**1.3) * 0.3) + noise((count,), "float32") / 9000


@pytest.mark.parametrize("bands", [80, 128])
@pytest.mark.parametrize(
    "options", [{}, {"return_attention_mask": True, "return_tensors": "pt"}, {"padding": "longest"}]
)
def test_whisper(bands, options):
    original = transformers.WhisperFeatureExtractor(bands, chunk_length=2)
    fast = dalilite.compile(original)
    clips = [speech(count) for count in (1, 9001, 31700, 32000, 40000)] + [np.zeros(500)]
    for given in clips, clips[1], clips[1].tolist():
        actual, expected = (one(given, sampling_rate=16000, **options) for one in (fast, original))
        assert list(actual) == list(expected)
        for name, values in expected.items():
            assert_same(actual[name], values, levels=1e-4 * float(abs(values).max()))


def test_whisper_takes_files_and_refuses_another_rate():
    original = transformers.WhisperFeatureExtractor()
    soundfile.write(stream := io.BytesIO(), speech(9000), 16000, "FLOAT", format="WAV")
    expected = original(speech(9000), sampling_rate=16000)["input_features"]
    assert_same(dalilite.compile(original)(stream.getvalue())["input_features"], expected, 1e-4)
    with pytest.raises(ValueError, match="sampling rate"):
        dalilite.compile(original)(speech(9000), sampling_rate=8000)


@pytest.mark.parametrize("options", [{}, {"truncation": False, "padding": "longest"}])
def test_whisper_takes_files_among_samples_and_with_any_options(tmp_path, options):
    original = transformers.WhisperFeatureExtractor(chunk_length=1)
    long, short = speech(20000), speech(9000)
    soundfile.write(path := tmp_path / "long.wav", long, 16000, "FLOAT")
    for given, clips in (path, long), ([short, str(path)], [short, long]):
        expected = original(clips, sampling_rate=16000, **options)["input_features"]
        actual = dalilite.compile(original)(given, sampling_rate=16000, **options)
        assert_same(actual["input_features"], expected, 1e-4)
