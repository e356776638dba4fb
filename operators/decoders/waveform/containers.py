"""Where the header of each simple audio container says that its sound ends.

libsndfile reads all of these only as far as the file goes, and does not tell. Each function gets a
file and the offset of a header in it, and returns the fewest bytes that the file must have.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from dalilite._jit import ceil_div

from .. import whole
from .streams import Bytes
from .wav_header import is_placeholder

_Order = Literal["big", "little"]


def _number(file: Bytes, position: int, size: int, order: _Order = "big") -> int:
    return int.from_bytes(file[position : position + size], order)


class _Chunk(NamedTuple):
    name: bytes
    size: int
    end: int


def _chunks(
    file: Bytes, position: int, name_bytes: int = 4, size_bytes: int = 4, alignment: int = 2
) -> Iterator[_Chunk]:
    """Big-endian chunks, whose sizes leave their own headers out."""
    while (body := position + name_bytes + size_bytes) <= len(file):
        size = _number(file, position + name_bytes, size_bytes)
        yield _Chunk(file[position : position + name_bytes], size, body + size)
        position = body + size + -size % alignment


def _iff(file: Bytes, start: int) -> int:
    """AIFF, AIFF-C, 8SVX and 16SV."""
    for chunk in _chunks(file, start + 12):
        if chunk.name in (b"SSND", b"BODY"):
            return 0 if is_placeholder(chunk.size) else chunk.end
    # Some writers do not pad odd chunks, which libsndfile gets over.
    return start + 8 + _number(file, start + 4, 4)


def _caf(file: Bytes, start: int) -> int:
    least_bytes = 0
    for chunk in _chunks(file, start + 8, size_bytes=8, alignment=1):
        if chunk.name == b"data" and chunk.size == 2**64 - 1:
            return least_bytes
        if chunk.name in (b"data", b"pakt"):
            least_bytes = chunk.end
        if chunk.name == b"caff":
            break
    return least_bytes or whole.ENDLESS


def _wave64(file: Bytes, start: int) -> int:
    position = start + 40
    while position + 24 <= len(file):
        size = _number(file, position + 16, 8, "little")  # With the chunk's header of 24 bytes.
        if file[position : position + 4] == b"data":
            return 0 if size >= 2**63 - 1 or is_placeholder(size) else position + size
        position += max(size + -size % 8, 24)
    return whole.ENDLESS


def _au(file: Bytes, start: int) -> int:
    order: _Order = "big" if file[start : start + 4] == b".snd" else "little"
    size = _number(file, start + 8, 4, order)
    return start + _number(file, start + 4, 4, order) + (0 if is_placeholder(size) else size)


def _sphere(file: Bytes, start: int) -> int:
    stated_size = re.match(rb"\s*(\d{1,6})", file[start + 8 : start + 16])
    header_bytes = int(stated_size[1]) if stated_size else 1024
    text = file[start : start + header_bytes].partition(b"end_head")[0]
    if compression := re.search(rb"embedded-(\w+)", text):
        name = compression[1].decode()
        raise ValueError(f"cannot decode the audio: SPHERE compressed with {name}; use sph2pipe")

    def field(name: bytes, default: int) -> int:
        found = re.search(rb"^%b -\w+ (\d{1,18})" % name, text, re.MULTILINE)
        return int(found[1]) if found else default

    frame_bytes = field(b"channel_count", 1) * field(b"sample_n_bytes", 1)
    return start + header_bytes + field(b"sample_count", 0) * frame_bytes


def _avr(file: Bytes, start: int) -> int:
    channels = 2 if _number(file, start + 12, 2) else 1
    value_bytes = _number(file, start + 14, 2) // 8
    return start + 128 + _number(file, start + 26, 4) * channels * value_bytes


def _voc(file: Bytes, start: int) -> int:
    sound_blocks, terminator = (1, 9), 0
    position = start + _number(file, start + 20, 2, "little")
    while (kind := _number(file, position, 1)) != terminator:
        position += 4 + _number(file, position + 1, 3, "little")
        if kind in sound_blocks:
            return position
    return whole.ENDLESS


def _mat4(file: Bytes, start: int) -> int:
    order: _Order = "big" if _number(file, start, 4) else "little"
    position = start
    for _matrix in "sample rate", "sound":
        kind, rows, columns, _, name_bytes = (
            _number(file, position + 4 * index, 4, order) for index in range(5)
        )
        value_bytes = {0: 8, 1: 4, 2: 4, 3: 2}.get(kind // 10 % 10, 1)
        position += 20 + name_bytes + rows * columns * value_bytes
    return position


def _mat5(file: Bytes, start: int) -> int:
    order: _Order = "big" if file[start + 126 : start + 128] == b"MI" else "little"

    def element_end(position: int) -> int:
        tag = _number(file, position, 4, order)
        is_small = tag >> 16  # Its size and up to four bytes of data are then part of the tag.
        return position + 8 + (0 if is_small else _number(file, position + 4, 4, order))

    # The first matrix is the sample rate. libsndfile misstates the size of the second.
    position = element_end(start + 128) + 8
    for _element in "flags", "dimensions", "name":
        end = element_end(position)
        position = end + -(end - start) % 8
    return element_end(position)


def _mpc2k(file: Bytes, start: int) -> int:
    channels = 2 if _number(file, start + 21, 1) else 1
    return start + 42 + _number(file, start + 30, 4, "little") * channels * 2


def _sds(file: Bytes, start: int) -> int:
    low, middle, high = file[start + 10 : start + 13].ljust(3, b"\0")
    frames = (high << 14) | (middle << 7) | low
    value_bytes = min(max((_number(file, start + 6, 1) + 6) // 7, 1), 4)
    packets = ceil_div(frames, 120 // value_bytes)
    return start + 21 + 127 * packets


def _xi(file: Bytes, start: int) -> int:
    return start + 338 + _number(file, start + 298, 4, "little")


def _wve(file: Bytes, start: int) -> int:
    return start + 32 + _number(file, start + 18, 4)


def _htk(file: Bytes, start: int) -> int:
    return start + 12 + 2 * _number(file, start, 4)


def _unstated(file: Bytes, start: int) -> int:
    """The format has no length, so its files end wherever they end."""
    return 0


class Container(NamedTuple):
    """A format's first bytes, and its function.

    Attributes:
        is_distinct: Whether those bytes are sure to start a file, wherever they stand.
    """

    signature: re.Pattern[bytes]
    least_bytes: Callable[[Bytes, int], int]
    is_distinct: bool


def _container(
    signature: bytes, least_bytes: Callable[[Bytes, int], int], is_distinct: bool = True
) -> Container:
    return Container(re.compile(signature, re.DOTALL), least_bytes, is_distinct)


CONTAINERS = {
    "AIFF": _container(rb"FORM....AIF[FC]", _iff),
    "SVX": _container(rb"FORM....(8SVX|16SV)", _iff),
    "CAF": _container(rb"caff\0\x01", _caf),
    "W64": _container(rb"riff\x2e\x91\xcf\x11", _wave64),
    "AU": _container(rb"\.snd\0|dns\...\0\0", _au),
    "NIST": _container(rb"NIST_1A", _sphere),
    "AVR": _container(rb"2BIT.{10}\0", _avr),
    "VOC": _container(rb"Creative Voice File", _voc),
    "MAT5": _container(rb"MATLAB 5", _mat5),
    "XI": _container(rb"Extended Instrument", _xi),
    "WVE": _container(rb"ALawSoundFile", _wve),
    "PAF": _container(rb" paf|fap ", _unstated),
    "PVF": _container(rb"PVF1", _unstated),
    "IRCAM": _container(rb"\x64\xa3[\0-\x07]\0|\0[\0-\x07]\xa3\x64", _unstated),
    "MAT4": _container(rb"\0\0\x03\xe8(\0\0\0\x01){2}|\0{4}(\x01\0\0\0){2}", _mat4, False),
    "SDS": _container(rb"\xf0\x7e[\0-\x7f]\x01", _sds, False),
    "MPC2K": _container(rb"\x01\x04", _mpc2k, False),
    "HTK": _container(rb".{8}\0\x02\0\0", _htk, False),
}
"""By the names in `formats.AUDIO_FORMATS`."""
