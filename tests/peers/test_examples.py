import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from examples import classify, fine_tune, train_depthwise, train_pytorch, whisper
from tests.helpers.sounds import tone, write
from tests.helpers.support import encode, picture, samples


def test_whisper_features_match_the_transformers_extractor(tmp_path):
    clips = [tone(frames, seed=frames)[:, 0] for frames in (100, 51_234, 500_000)]
    for index, clip in enumerate(clips):
        (tmp_path / f"{index}.wav").write_bytes(write(clip, subtype="FLOAT"))
    extractor = transformers.WhisperFeatureExtractor()

    ((batch,),) = whisper.features(tmp_path)

    expected = extractor(clips, sampling_rate=16000, return_tensors="np").input_features
    np.testing.assert_allclose(samples(batch), expected, rtol=0, atol=1e-3, strict=True)


@pytest.mark.parametrize("name", classify.NETWORKS)
def test_published_networks_give_timms_logits(tmp_path, name):
    for index in range(3):
        (tmp_path / f"{index}.jpg").write_bytes(encode(picture(300, 250 + 50 * index, seed=index)))
    (tmp_path / "list.txt").write_text("0.jpg 0\n1.jpg 0\n2.jpg 0\n")
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()

    ((logits, _, images),) = classify.classify(tmp_path / "list.txt", name)

    with torch.no_grad():
        expected = model(torch.from_dlpack(images).permute(0, 3, 1, 2))
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)


def test_classifying_does_not_import_pytorch():
    code = "import sys, examples.classify; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    "module", ["dalilite.plugin.pytorch", pytest.param("torch.utils.data", marks=pytest.mark.long)]
)
def test_fine_tuning_learns_with_either_import(tmp_path, module):
    for number in range(48):
        stripes = np.sin(np.arange(80) / (1.5 + number / 50)) * 80 + 128
        pixels = np.broadcast_to(stripes, (80, 80)).astype(np.uint8)
        part, is_level = "train" if number % 3 else "val", number % 2
        path = tmp_path / part / f"class{is_level}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.T if is_level else pixels).convert("RGB").save(path)
    source = Path(fine_tune.__file__).read_text()
    assert source.count("dalilite") == 1
    program = {"__name__": "program"}
    exec(source.replace("dalilite.plugin.pytorch", module), program)

    torch.manual_seed(0)
    assert program["fine_tune"](tmp_path, epochs=9, size=32, batch_size=8) > 0.9


@pytest.mark.long
def test_a_depthwise_network_learns_the_digits():
    assert train_depthwise.train(epochs=6) > 0.9


@pytest.mark.long
def test_a_pipeline_trains_as_well_as_a_data_loader():
    ours, theirs = train_pytorch.compare(epochs=8)
    assert ours > max(theirs - 0.02, 0.95)


@pytest.mark.long
@pytest.mark.parametrize("name", ["train_jax", "train_keras"])
def test_other_frameworks_learn_from_a_pipeline(name):
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    command, root = [sys.executable, "-m", f"examples.{name}"], Path(__file__).parents[2]
    printed = subprocess.check_output(command, cwd=root, env=environment, text=True)
    assert float(printed.split()[-1].rstrip("%")) > 90
