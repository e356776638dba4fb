"""A policy of AutoAugment."""

from collections.abc import Sequence
from dataclasses import dataclass

from dalilite.auto_aug.core.augmentation import Augmentation


@dataclass
class Policy:
    """Sub-policies, of which each sample gets a random one.

    Attributes:
        sub_policies: Each is some steps: an augmentation, its chance, and its magnitude's number.
    """

    name: str
    num_magnitude_bins: int
    sub_policies: Sequence[Sequence[tuple[Augmentation, float, int | None]]]

    def __post_init__(self) -> None:
        self.sub_policies = tuple(map(tuple, self.sub_policies))
        for one, chance, number in (step for steps in self.sub_policies for step in steps):
            has_bin = one.mag_range is None or number in range(self.num_magnitude_bins)
            if not (0 <= chance <= 1 and has_bin):
                raise ValueError(
                    f"expected a chance from 0 to 1 and a bin below {self.num_magnitude_bins} for "
                    f"{one.name}, got {chance} and {number}"
                )

    @property
    def augmentations(self) -> dict[str, Augmentation]:
        """By name. If two have the same, all get a number before theirs."""
        found = dict.fromkeys(step[0] for steps in self.sub_policies for step in steps)
        named = {one.name: one for one in found}
        if len(named) < len(found):
            named = {f"{number}__{one.name}": one for number, one in enumerate(found)}
        return dict(sorted(named.items()))
