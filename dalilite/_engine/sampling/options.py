"""The options for order, which all readers share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Sampling:
    """The options that all readers share.

    Args:
        random_shuffle: Whether to shuffle the whole dataset, anew each epoch.
        shuffle_after_epoch: Whether to shuffle in an order that no `seed` changes, so that all
            readers of equal length stay paired.
        shuffle_after_epoch_seed: With the epoch, decides that order, and which samples make up
            each shard. It must be the same on all ranks.
        shuffle_window: Shuffles blocks of neighbouring samples, and then each sample among this
            many, so that reads are long. Large Parquet tables are shuffled like that by default.
        shard_id: Which shard to read, from 0.
        num_shards: How many parts the dataset is split into.
        stick_to_shard: Whether to read the same samples every epoch, and not move on a shard.
        pad_last_batch: Whether to repeat each shard's last sample to fill its last batch.
        split: The share of the samples to read, such as ``(0, 0.8)`` or ``(0.8, 1)``. A hash of
            each sample's name decides, so adding files moves none.
        sample_weights: A weight for each sample. An epoch is then as many independent draws, from
            the whole dataset, as it has samples.
        class_balanced: Whether to draw like that, with every label equally likely.
        bucket_by: A number for each sample, a column's name, or ``"duration"`` for seconds of
            audio. Each batch then has samples of similar numbers.
        max_padded: With `bucket_by`, the most that a batch's size times its largest number may be.
        seed: Decides the order within a shard, or the draws. -1 derives it from the pipeline's.
    """

    LOCATING: ClassVar = ("shard_id", "num_shards")

    random_shuffle: bool = False
    shuffle_after_epoch: bool = False
    shuffle_after_epoch_seed: int | None = None
    shuffle_window: int | None = None
    shard_id: int = 0
    num_shards: int = 1
    stick_to_shard: bool = False
    pad_last_batch: bool = False
    split: Sequence[float] | None = None
    sample_weights: Any = None
    class_balanced: bool = False
    bucket_by: Any = None
    max_padded: float | None = None
    seed: int = -1

    def __post_init__(self) -> None:
        if not 0 <= self.shard_id < self.num_shards:
            raise ValueError(
                f"expected 0 <= shard_id < num_shards, got shard_id={self.shard_id} and "
                f"num_shards={self.num_shards}"
            )
        if self.shuffle_after_epoch and self.stick_to_shard:
            raise ValueError("shuffle_after_epoch excludes stick_to_shard")
        if self.draws and self.stick_to_shard:
            raise ValueError("sample_weights and class_balanced exclude stick_to_shard")
        if self.draws and (self.shuffle_window is not None or self.has_buckets):
            raise ValueError(
                "sample_weights and class_balanced exclude shuffle_window and bucket_by"
            )
        if self.shuffle_window is not None and self.shuffle_window < 1:
            raise ValueError(f"expected at least 1, got shuffle_window={self.shuffle_window}")
        split = self.split
        if split is not None and not (len(split) == 2 and 0 <= split[0] < split[1] <= 1):
            raise ValueError(
                f"expected a start and a later end from 0 to 1, such as (0.8, 1), got split={split}"
            )
        self._check_buckets()

    def _check_buckets(self) -> None:
        if self.max_padded is not None and not self.has_buckets:
            raise ValueError("max_padded needs bucket_by")
        if self.max_padded is not None and not 0 < self.max_padded < math.inf:
            raise ValueError(f"expected a positive number, got max_padded={self.max_padded}")
        if self.has_buckets and self.pad_last_batch:
            raise ValueError(
                "bucket_by excludes pad_last_batch; all ranks take equally many steps without it"
            )

    @property
    def draws(self) -> bool:
        """Whether samples are drawn by weight."""
        return self.class_balanced or self.sample_weights is not None

    @property
    def has_buckets(self) -> bool:
        """Whether batches are made of similar samples, and so differ in size."""
        return self.bucket_by is not None

    @property
    def shuffles(self) -> bool:
        """Whether the order is random."""
        return self.shuffle_after_epoch or self.is_seeded

    @property
    def is_seeded(self) -> bool:
        """Whether the order depends on the reader's seed."""
        has_only_window = self.shuffle_window is not None and not self.shuffle_after_epoch
        return self.random_shuffle or self.draws or has_only_window

    @property
    def shared_seed(self) -> int:
        """The seed that is the same on all ranks."""
        return self.shuffle_after_epoch_seed or 0
