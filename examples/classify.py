"""Classify images with a published ResNet-18 or MobileNetV2, built from pipeline stages alone."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from dalilite import fn, pipeline_def, types
from dalilite.pipeline import DataNode

Weights = dict[str, np.ndarray]


def convolve(
    x: DataNode, weights: Weights, conv: str, norm: str, stride: int = 1, depthwise: bool = False
) -> DataNode:
    """A convolution that keeps the size, or divides it by `stride`, and its batch norm."""
    filters = weights[f"{conv}.weight"]
    groups = len(filters) if depthwise else 1
    x = fn.nn.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2, groups=groups)
    mean, variance = weights[f"{norm}.running_mean"], weights[f"{norm}.running_var"]
    return fn.nn.batch_norm(x, mean, variance, weights[f"{norm}.weight"], weights[f"{norm}.bias"])


def classifier(x: DataNode, weights: Weights, name: str) -> DataNode:
    """Logits from the mean of the last 7x7 maps."""
    features = fn.reshape(fn.nn.avg_pool2d(x, 7), shape=[-1])
    return fn.nn.linear(features, weights[f"{name}.weight"], weights[f"{name}.bias"])


def resnet18(x: DataNode, weights: Weights) -> DataNode:
    x = fn.nn.max_pool2d(fn.nn.relu(convolve(x, weights, "conv1", "bn1", 2)), 3, 2, 1)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = fn.nn.relu(convolve(x, weights, f"{block}.conv1", f"{block}.bn1", stride))
        if stride == 2:
            x = convolve(x, weights, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = fn.nn.relu(convolve(y, weights, f"{block}.conv2", f"{block}.bn2") + x)
    return classifier(x, weights, "fc")


def mobilenet_v2(x: DataNode, weights: Weights) -> DataNode:
    x = fn.nn.relu6(convolve(x, weights, "conv_stem", "bn1", 2))
    x = fn.nn.relu6(convolve(x, weights, "blocks.0.0.conv_dw", "blocks.0.0.bn1", depthwise=True))
    x = convolve(x, weights, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (count, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)], 1):
        for index in range(count):
            block, step = f"blocks.{stage}.{index}", 1 if index else stride
            y = fn.nn.relu6(convolve(x, weights, f"{block}.conv_pw", f"{block}.bn1"))
            y = fn.nn.relu6(convolve(y, weights, f"{block}.conv_dw", f"{block}.bn2", step, True))
            y = convolve(y, weights, f"{block}.conv_pwl", f"{block}.bn3")
            x = y + x if index else y
    return classifier(fn.nn.relu6(convolve(x, weights, "conv_head", "bn2")), weights, "classifier")


NETWORKS = {"timm/resnet18.a1_in1k": resnet18, "timm/mobilenetv2_100.ra_in1k": mobilenet_v2}


def prepare(files: DataNode, settings: dict[str, Any]) -> DataNode:
    """The network's input, by its published settings."""
    side = int(224 / settings["crop_pct"])
    images = fn.resize(
        fn.decoders.image(files), resize_shorter=side, interp_type=types.INTERP_CUBIC
    )
    mean, std = (255 * np.array(settings[name]) for name in ("mean", "std"))
    return fn.crop_mirror_normalize(
        images, crop=[224, 224], mean=mean, std=std, output_layout="HWC"
    )


@pipeline_def(batch_size=32)
def classify(file_list: Path, name: str) -> tuple[DataNode, DataNode, DataNode]:
    """The logits, the listed labels, and the network's inputs."""
    settings = json.loads(Path(hf_hub_download(name, "config.json")).read_bytes())["pretrained_cfg"]
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    files, labels = fn.readers.file(file_list=file_list)
    images = prepare(files, settings)
    return NETWORKS[name](images, weights), labels, images


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_list", type=Path, help="a file name and its ImageNet class a line")
    parser.add_argument("--model", choices=NETWORKS, default=next(iter(NETWORKS)))
    options = parser.parse_args()
    right = [
        np.asarray(logits).argmax(axis=1) == np.asarray(labels)[:, 0]
        for logits, labels, _ in classify(options.file_list, options.model)
    ]
    print(f"{options.model}: top-1 accuracy {np.concatenate(right).mean():.1%}")
