"""The transforms that only call others."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torchvision import transforms as v1
from torchvision.transforms import _presets, v2

from .._numbers import permutation, weighted
from .._picture import TENSORS, Change, Picture, maybe, one_of
from .._steps import CHAINS, translated, translates

CHAINS[v1.Compose] = CHAINS[v2.Compose] = lambda step: step.transforms
CHAINS[torch.nn.Sequential] = list


def _changes(steps: Iterable[Any]) -> list[Change]:
    return [functools.partial(translated, step) for step in steps]


@translates(v2.Identity, torch.nn.Identity)
def _identity(step: Any, picture: Picture) -> Picture:
    return picture


@translates(v1.RandomApply, v2.RandomApply)
def _random_apply(step: Any, picture: Picture) -> Picture:
    return maybe(step.p, functools.partial(translated, v1.Compose(step.transforms)), picture)


@translates(v1.RandomChoice, v2.RandomChoice)
def _random_choice(step: Any, picture: Picture) -> Picture:
    weights = step.p or [1] * len(step.transforms)
    return one_of(weighted(weights), _changes(step.transforms), picture)


@translates(v1.RandomOrder, v2.RandomOrder)
def _random_order(step: Any, picture: Picture) -> Picture:
    return in_random_order(_changes(step.transforms), picture)


def in_random_order(changes: list[Change], picture: Picture) -> Picture:
    """All of some changes, in an order of each sample's own."""
    for choice in permutation(len(changes)):
        picture = one_of(choice, changes, picture)
    return picture


@translates(_presets.ImageClassification, _presets.SemanticSegmentation)
def _preset(step: Any, picture: Picture) -> Picture:
    """What ``weights.transforms()`` returns for these tasks."""
    if step.resize_size is not None:
        resize = v1.Resize(step.resize_size, step.interpolation, antialias=step.antialias)
        picture = translated(resize, picture)
    if hasattr(step, "crop_size"):
        picture = translated(v1.CenterCrop(step.crop_size), picture)
    return translated(v1.Normalize(step.mean, step.std), _detection_preset(step, picture))


@translates(_presets.ObjectDetection)
def _detection_preset(step: Any, picture: Picture) -> Picture:
    if picture.holder not in TENSORS:
        picture = translated(v1.PILToTensor(), picture)
    return translated(v1.ConvertImageDtype(torch.float32), picture)
