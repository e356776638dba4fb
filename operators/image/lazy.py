"""Images that are not computed yet, so that a later crop can spare the work outside it."""

from abc import abstractmethod
from typing import Self

from dalilite.batch import Array, Deferred
from dalilite.work import Call, Steps

from ..tensor.slice import Box


class LazyImages(Deferred):
    """Images of which any window can be computed alone."""

    @abstractmethod
    def cropped(self, box: Box) -> Self:
        """The plan for a window that lies inside each image and keeps all channels."""


class LazySource(LazyImages):
    """HWC images that can be handed to the next kernel while they are still in the CPU's cache."""

    @abstractmethod
    def feed(self, consumer: Call, cost: Array) -> Steps[None]:
        """Run `consumer` on each image.

        This sets each job's `source` to the image's address, or to 0 for `worker.handover`. `cost`
        is the consumer's time for each row, in nanoseconds.
        """
