"""Audio files for tests, with a FLAC writer that uses the features that encoders seldom do."""

import io

import numpy as np
import soundfile

from tests.helpers.support import as_bytes


def tone(frames, channels=1, seed=0):
    generator = np.random.default_rng(seed)
    waves = np.sin(np.arange(frames)[:, None] * generator.uniform(0.01, 0.3, channels))
    return (0.6 * waves + 0.02 * generator.normal(size=(frames, channels))).astype(np.float32)


def write(values, format="WAV", subtype=None, rate=16000, **options):
    stream = io.BytesIO()
    soundfile.write(stream, values, rate, subtype, format=format, **options)
    return as_bytes(stream.getvalue())


def soundfile_values(content, dtype="float32"):
    return soundfile.read(io.BytesIO(bytes(content)), dtype=dtype, always_2d=True)[0]


def without_length(content):
    data = bytearray(content)
    data[21:26] = bytes([data[21] & 0xF0, 0, 0, 0, 0])
    return as_bytes(data)


def crc(data, polynomial, width):
    state = 0
    for byte in data:
        state ^= byte << width - 8
        for _ in range(8):
            state = (state << 1 ^ polynomial * (state >> width - 1)) & (1 << width) - 1
    return state.to_bytes(width // 8)


def _field(value, width):
    return format(int(value) & (1 << width) - 1, f"0{width}b") if width else ""


def _packed(bits):
    return np.packbits(np.frombuffer(bits.encode(), np.uint8) & 1).tobytes()


def _residual(residual, order, generator):
    count, method = order + len(residual), int(generator.integers(2))
    levels = [level for level in range(5) if count % 2**level == 0 and count >> level > order]
    level = int(generator.choice(levels))
    bits = _field(method, 2) + _field(level, 4)
    for part in np.split(residual, np.arange(1, 2**level) * (count >> level) - order):
        folded = np.where(part < 0, -2 * part - 1, 2 * part).tolist()
        width = max(folded).bit_length()
        parameter = max(width - int(generator.integers(7)), 0)
        if parameter >= 15 + 16 * method or generator.random() < 0.15:
            bits += "1" * (4 + method) + _field(width, 5) + "".join(_field(r, width) for r in part)
        else:
            codes = ("0" * (r >> parameter) + "1" + _field(r, parameter) for r in folded)
            bits += _field(parameter, 4 + method) + "".join(codes)
    return bits


def _subframe(values, depth, generator):
    lowest = int(np.bitwise_or.reduce(values))
    wasted = (lowest & -lowest).bit_length() - 1 if lowest else 0
    values, depth = values >> wasted, depth - wasted
    flag = "1" + "0" * (wasted - 1) + "1" if wasted else "0"
    order = int(generator.integers(min(len(values), generator.choice([5, 13, 33]))))
    if (values == values[0]).all():
        return _field(0, 7) + flag + _field(values[0], depth)
    if generator.random() < 0.1:
        return _field(1, 7) + flag + "".join(_field(value, depth) for value in values)
    if order == 0 or (order < 5 and generator.random() < 0.5):
        kind, described, residual = 8 + order, "", np.diff(values, order)
    else:
        precision = int(generator.integers(2, 16))
        weights = generator.integers(-(2 ** (precision - 1)), 2 ** (precision - 1), order)
        described = _field(precision - 1, 4) + _field(precision, 5)
        described += "".join(_field(weight, precision) for weight in weights)
        predicted = np.convolve(values, weights, "valid")[:-1] >> precision
        kind, residual = 31 + order, values[order:] - predicted
    warm_up = "".join(_field(value, depth) for value in values[:order])
    return _field(kind, 7) + flag + warm_up + described + _residual(residual, order, generator)


def flac_frames(values, depth, blocks, generator):
    """The stream's header and its frames, the latter without their checksums."""
    fixed, channels = len(set(blocks[:-1])) <= 1 and blocks[-1] <= blocks[0], values.shape[1]
    sizes = _field(max(blocks) if fixed else 16, 16) + _field(max(blocks), 16) + "0" * 48
    facts = (
        _field(16000, 20) + _field(channels - 1, 3) + _field(depth - 1, 5) + _field(len(values), 36)
    )
    frames, first = [], 0
    for index, count in enumerate(blocks):
        parts, depths = list(values[first : first + count].T), [depth] * channels
        assignment = int(generator.choice([1, 8, 9, 10])) if channels == 2 else channels - 1
        if assignment >= 8:
            left, right = parts
            parts = [
                [left, left - right],
                [left - right, right],
                [left + right >> 1, left - right],
            ][assignment - 8]
            depths[assignment != 9] += 1
        number = chr(index if fixed else first).encode("utf-8", "surrogatepass")
        header = bytes([0xFF, 0xF8 + (not fixed), 0x70, assignment << 4]) + number
        header += (count - 1).to_bytes(2)
        body = "".join(_subframe(*pair, generator) for pair in zip(parts, depths, strict=True))
        frames.append(header + crc(header, 0x07, 8) + _packed(body))
        first += count
    return b"fLaC\x80\0\0\x22" + _packed(sizes + facts) + bytes(16), frames


def flac_file(header, frames):
    return as_bytes(header + b"".join(bytes(frame) + crc(frame, 0x8005, 16) for frame in frames))
