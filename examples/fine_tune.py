"""Fine-tune a pretrained ResNet-18 on class folders. Only the DataLoader's import is not stock."""

import argparse
from pathlib import Path

import timm
import torch
from torchvision.datasets import ImageFolder

from dalilite.plugin.pytorch import DataLoader

MODEL = "hf-hub:timm/resnet18.a1_in1k"


def fine_tune(root: Path, epochs: int = 5, size: int = 224, batch_size: int = 32) -> float:
    """Train on `root`/train. Returns the accuracy on `root`/val."""
    torch.manual_seed(0)
    augment = timm.data.create_transform(
        size, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    )
    training = ImageFolder(root / "train", augment)
    validation = ImageFolder(root / "val", timm.data.create_transform(size))
    train_loader = DataLoader(training, batch_size, shuffle=True, num_workers=2, drop_last=True)
    val_loader = DataLoader(validation, batch_size, num_workers=2)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model(MODEL, pretrained=True, num_classes=len(training.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for _ in range(epochs):
        for images, labels in train_loader:
            optimizer.zero_grad()
            logits = model(images.to(device))
            torch.nn.functional.cross_entropy(logits, labels.to(device)).backward()
            optimizer.step()

    model.eval()
    with torch.no_grad():
        predictions = [model(images.to(device)).argmax(1).cpu() for images, _ in val_loader]
    return (torch.cat(predictions) == torch.tensor(validation.targets)).float().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="holds train/ and val/, with a folder a class")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    print(f"Accuracy: {fine_tune(options.root, options.epochs):.1%}")
