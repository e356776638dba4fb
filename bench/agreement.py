"""Classify a folder with timm's ResNet-18 through our DataLoader and PyTorch's, and compare."""

import argparse
import sys
from pathlib import Path

import timm
import torch
from torchvision.datasets import ImageFolder

from dalilite.plugin.pytorch import DataLoader

MODEL = "hf-hub:timm/resnet18.a1_in1k"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.agreement", description=__doc__)
    parser.add_argument("data", type=Path, help="holds imagenet/, with a folder a class")
    model = timm.create_model(MODEL, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    dataset = ImageFolder(parser.parse_args().data / "imagenet", transform)
    loaders = [
        kind(dataset, 20, num_workers=2) for kind in (DataLoader, torch.utils.data.DataLoader)
    ]
    print(loaders[0])

    agreeing, input_gap, logit_gap = 0, 0.0, 0.0
    for (ours, _), (theirs, _) in zip(*loaders, strict=True):
        our_logits, their_logits = model(ours), model(theirs)
        agreeing += int((our_logits.argmax(1) == their_logits.argmax(1)).sum())
        input_gap = max(input_gap, float((ours - theirs).abs().max()))
        logit_gap = max(logit_gap, float((our_logits - their_logits).abs().max()))
    print(f"The same top-1 prediction for {agreeing} of {len(dataset)} images.")
    print(f"The largest difference is {input_gap:.1e} in an input, and {logit_gap:.1e} in a logit.")
    sys.exit(agreeing != len(dataset))


if __name__ == "__main__":
    main()
