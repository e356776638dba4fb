"""AutoAugment, RandAugment and TrivialAugment, for uint8 HWC images or sequences of them."""

from dalilite.auto_aug import augmentations, auto_augment, core, rand_augment, trivial_augment

__all__ = ["augmentations", "auto_augment", "core", "rand_augment", "trivial_augment"]
