"""What a reader lists: numbered samples, and what each is called."""

from abc import ABC, abstractmethod

from dalilite.batch import Array
from dalilite.processes import Workers


class Dataset(ABC):
    """Numbered samples. A reader adds only the way from an index to a sample.

    Attributes:
        labels: Each sample's class, if that is known without reading it.
        home: Where the dataset is, which tells two of equal `fingerprint` apart.
        lead_time: How many more samples should be in flight, because reading them takes long.
    """

    labels: Array | None = None
    home: object = None
    lead_time = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's name within the dataset, which is its `source_info`."""

    def locate(self, index: int) -> str:
        """Where the user finds a sample."""
        return self.name(index)

    def output_name(self, index: int) -> str:
        """A path for what is made from a sample."""
        return self.name(index)

    def stamp(self, index: int) -> object:
        """Plain values that change when a sample does."""
        return self.name(index)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the listing, which stays the same when the dataset is moved."""

    def start(self, workers: Workers) -> None:  # noqa: B027
        """Start any processes that it needs. This is called again after a fork."""
