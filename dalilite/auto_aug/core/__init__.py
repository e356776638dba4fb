"""What policies are made of, for writing your own."""

from dalilite.auto_aug.core.augmentation import Augmentation, augmentation, select, signed_bin
from dalilite.auto_aug.core.policy import Policy

_Augmentation = Augmentation

__all__ = ["Augmentation", "Policy", "_Augmentation", "augmentation", "select", "signed_bin"]
