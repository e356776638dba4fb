"""From a dataset and a reader's options to its orders."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.buckets import Bucketed, Pools
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.memo import remembers
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.order import Drawn, InOrder, Layout, Order, Shuffled
from dalilite._engine.sampling.splits import in_split
from dalilite._engine.sampling.windows import Window, Windowed


class Ordering(ABC):
    """What is known of a reader's order before the ranks, the batch size and the seed are.

    Attributes:
        size: The samples of an epoch, over all shards.
        gives_each_once: Whether an epoch has each sample that the options select exactly once.
        digest: A hash of whatever else than options and listing decides the order; mostly empty.
    """

    size: int
    gives_each_once: bool
    digest = ""

    @abstractmethod
    def order(self, layout: Layout) -> Order:
        """All epochs' orders."""


class Reader(NamedTuple):
    """A listed reader, or a mix.

    Attributes:
        pairing: Equal for the readers of one source of a mix that must get the same seed.
    """

    dataset: Dataset
    ordering: Ordering
    options: Sampling
    pairing: int


def selection_of(dataset: Dataset, options: Sampling) -> Array | None:
    """The indices of the samples in a reader's `split`, if it has one."""
    if options.split is None:
        return None
    is_selected = in_split(dataset.name_hashes(), options.split)
    is_selected[list(dataset.lost_shards)] = True  # Every split has lost samples with them.
    if not is_selected.any():
        raise ValueError(f"split={options.split} has none of the {len(dataset)} samples")
    return np.flatnonzero(is_selected)


def window_of(dataset: Dataset, options: Sampling) -> int | None:
    """The window that a reader asks for, or that its dataset needs to be read out of order."""
    return options.shuffle_window or dataset.default_window


class ReaderOrdering(Ordering):
    """The ordering of one reader, or of several whose samples are paired by their indices.

    Args:
        readers: Each one's dataset and options. The first that has buckets decides the order.
        selection: The indices to read, if not all.
    """

    def __init__(
        self, readers: Sequence[tuple[Dataset, Sampling]], selection: Array | None
    ) -> None:
        dataset, options = max(readers, key=lambda reader: reader[1].has_buckets)
        self._options = options
        self._selection = selection
        self.size = len(dataset) if selection is None else len(selection)
        self._is_streamed = any(one.default_window for one, _ in readers)
        self._shares = self._cumulative_shares(dataset) if options.draws else None
        is_out_of_order = (options.shuffles or options.has_buckets) and not options.draws
        self._window = self._shared_window(readers) if is_out_of_order else None
        self.gives_each_once = not options.draws
        self._pools = None
        facts = [] if selection is None else [selection]
        if options.has_buckets:
            self._pools = Pools.of(self._bucket_numbers(dataset), self._window, options)
            facts += [self._pools.line, self._pools.numbers]
        if self._window is not None:
            size, block_starts, most_open_blocks = self._window
            facts += [block_starts, np.array([size, most_open_blocks])]
        if facts:
            digests = b"".join(hashlib.sha256(fact.data).digest() for fact in facts)
            self.digest = hashlib.sha256(digests).hexdigest()[:16]

    @remembers(3)
    def order(self, layout: Layout) -> Order:
        common = self._selection, self._options, layout
        if self._pools is not None:
            return Bucketed(self._pools, *common)
        if self._shares is not None:
            return Drawn(self._shares, *common)
        if self._window is not None:
            return Windowed(self._window, *common)
        order = (Shuffled if self._options.shuffles else InOrder)(self.size, *common)
        order.is_streamed = self._is_streamed
        return order

    def _selected(self, values: Array) -> Array:
        return values if self._selection is None else values[self._selection]

    def _shared_window(self, readers: Sequence[tuple[Dataset, Sampling]]) -> Window | None:
        """The smallest window that any reader needs, counted in selected samples."""
        windows = [(size, one) for one, options in readers if (size := window_of(one, options))]
        if not windows:
            return None
        size, dataset = min(windows, key=lambda window: window[0])
        size = min(size, len(dataset))
        starts = dataset.blocks(size)
        most_open = min(one.most_open_blocks for _, one in windows)
        for _, one in windows:
            one.expect_window(size, 1 if self._options.has_buckets else most_open)
        if self._selection is not None:
            starts = np.unique(self._selection.searchsorted(starts))
        return Window(max(size * self.size // len(dataset), 1), starts, most_open)

    def _cumulative_shares(self, dataset: Dataset) -> Array:
        """For each sample, the chance of drawing it or an earlier one."""
        given = self._options.sample_weights
        weights = np.ones(len(dataset)) if given is None else np.asarray(given).astype(np.float64)
        if weights.shape != (len(dataset),):
            raise ValueError(f"expected {len(dataset)} sample_weights, got shape {weights.shape}")
        weights = self._selected(weights)
        if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError("expected sample_weights that are finite, not negative and not all 0")
        if self._options.class_balanced:
            if dataset.labels is None:
                raise ValueError("class_balanced needs labels before reading; give sample_weights")
            classes = np.unique(self._selected(dataset.labels), return_inverse=True)[1]
            totals = np.bincount(classes, weights)
            weights /= np.where(totals > 0, totals, 1)[classes]
        shares = weights.cumsum()
        return shares / shares[-1]

    def _bucket_numbers(self, dataset: Dataset) -> Array:
        given, max_padded = self._options.bucket_by, self._options.max_padded
        numbers = dataset.numbers(given) if isinstance(given, str) else np.asarray(given)
        if numbers.shape != (len(dataset),) or numbers.dtype.kind not in "biuf":
            raise ValueError(
                f"expected bucket_by to have a number for each of {len(dataset)} samples, got "
                f"{numbers.dtype} of shape {numbers.shape}"
            )
        numbers = self._selected(numbers).astype(np.float64)
        if isinstance(given, str) and (is_bad := np.isnan(numbers)).any():
            # Among the usual ones, bad samples neither fill whole batches nor stretch any.
            numbers[is_bad] = 0 if is_bad.all() else np.median(numbers[~is_bad])

        def first(is_faulty: Array) -> str:
            member = int(is_faulty.argmax())
            index = member if self._selection is None else int(self._selection[member])
            return f"{numbers[member]:g} for {dataset.locate(index)}"

        if (is_invalid := ~(np.isfinite(numbers) & (numbers >= 0))).any():
            raise ValueError(
                f"expected bucket_by to be finite and not negative, got {first(is_invalid)}"
            )
        if max_padded is not None and (is_too_large := numbers > max_padded).any():
            raise ValueError(
                f"bucket_by is {first(is_too_large)}, which no batch within "
                f"max_padded={max_padded:g} can hold; raise that to {numbers.max():g}, or leave "
                "such samples out"
            )
        return numbers
