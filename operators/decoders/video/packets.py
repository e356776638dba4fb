"""Getting a video's packets by their numbers in its index."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import IO

import numpy as np

from .. import whole
from ..ffmpeg.library import Decoder, Packet, keep_only, open_container, packets_of, pyav
from ..ffmpeg.sources import read_at
from .codecs import Codec, Data
from .index import Index, prepared
from .scan import NO_TIME, position_of


def _changed() -> ValueError:
    return whole.cut_off("a packet is not where it was when the file was indexed")


class PacketReader(ABC):
    """Reads on from where it was last told to `seek`."""

    def __init__(self, file: IO[bytes], index: Index) -> None:
        self._file = file
        self._index = index

    @abstractmethod
    def new_decoder(self) -> Decoder:
        """A decoder for the packets."""

    def is_entry(self, key: int, codec: Codec) -> bool:
        """Whether one of the index's keys is as good as it says."""
        return True

    def seek(self, key: int) -> None:  # noqa: B027
        """Prepare to read packet 0, or one of the index's keys."""

    @abstractmethod
    def read(self, number: int) -> Data:
        """The bytes of the next packet, which has this number."""

    @abstractmethod
    def as_packet(self, data: Data) -> Packet:
        """What `read` has just given, for a decoder."""

    def close(self) -> None:  # noqa: B027
        """The file stays open."""


class _Direct(PacketReader):
    def new_decoder(self) -> Decoder:
        return self._index.track.new_decoder()

    def is_entry(self, key: int, codec: Codec) -> bool:
        return codec.is_entry(self.read(key))

    def read(self, number: int) -> Data:
        size = self._index.sizes.item(number)
        data = read_at(self._file, self._index.positions.item(number), size)
        if len(data) != size:
            raise _changed()
        return data

    def as_packet(self, data: Data) -> Packet:
        packet = pyav().Packet(len(data))  # Only this way gives the padding that decoders read.
        packet.update(data)
        return packet


class _Demuxed(PacketReader):
    def __init__(self, file: IO[bytes], index: Index) -> None:
        super().__init__(file, index)
        self._open()
        self._latest: Packet = None

    def _open(self) -> None:
        self._container = open_container(self._file)
        self._stream = self._container.streams[self._index.track.number]
        keep_only(self._container, self._stream)
        self._packets: Iterator[Packet] = packets_of(self._container, self._stream)
        self._next = 0

    def new_decoder(self) -> Decoder:
        return prepared(self._stream.codec_context)

    def seek(self, key: int) -> None:
        if key == self._next or self._jump(key):
            return
        # Reading from the start is slow, but it decodes nothing, and is right in any container.
        self.close()
        self._open()
        for number in range(key):
            self.read(number)

    def _jump(self, key: int) -> bool:
        """Have FFmpeg seek. It may land anywhere, so the key is known by its position and size."""
        index = self._index
        assert index.seek_times is not None
        position, size = index.positions.item(key), index.sizes.item(key)
        lookalikes = np.count_nonzero((index.positions == position) & (index.sizes == size))
        if position < 0 or lookalikes > 1 or index.seek_times[key] == NO_TIME:
            return False
        try:
            self._container.seek(index.seek_times.item(key), stream=self._stream)
        except pyav().FFmpegError:
            return False
        self._packets = packets_of(self._container, self._stream)
        for packet in self._packets:
            if (position_of(packet), packet.size) == (position, size):
                self._packets = itertools.chain([packet], self._packets)
                self._next = key
                return True
            if position_of(packet) > position:
                break
        return False

    def read(self, number: int) -> Data:
        assert number == self._next
        self._latest = next(self._packets, None)
        if self._latest is None or self._latest.size != self._index.sizes[number]:
            raise _changed()
        self._next += 1
        return memoryview(self._latest)

    def as_packet(self, data: Data) -> Packet:
        return self._latest

    def close(self) -> None:
        self._container.close()


def reader_of(file: IO[bytes], index: Index) -> PacketReader:
    """A reader that stands at packet 0."""
    return _Direct(file, index) if index.is_direct else _Demuxed(file, index)
