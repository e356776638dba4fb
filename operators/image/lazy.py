"""Images that are not computed yet, so that a later crop can spare the work outside it."""

from abc import abstractmethod
from typing import Self

from dalilite._engine.stages.deferred import Deferred

from ..tensor.box import Box


class LazyImages(Deferred):
    """Images of which any window can be computed alone."""

    @abstractmethod
    def cropped(self, box: Box) -> Self:
        """The plan for a window that lies inside each image and keeps all channels."""
