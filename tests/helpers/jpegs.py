"""A plain JPEG writer after T.81, for the files that Pillow reads but cannot write."""

import collections
import itertools
import struct
from typing import NamedTuple

import numpy as np

from tests.helpers.support import as_bytes


class Scan(NamedTuple):
    components: tuple
    first: int = 0
    last: int = 63
    high: int = 0
    low: int = 0
    restart: int = 0


def random_blocks(height, width, sampling, generator):
    """For each component, zigzag coefficients by block, from empty blocks to full ones."""
    h_max, v_max = sampling[0]
    rows, columns = -(-height // (8 * v_max)), -(-width // (8 * h_max))
    planes = []
    for h_samp, v_samp in sampling:
        shape = rows * v_samp, columns * h_samp
        density = generator.choice([0, 0, 0.03, 0.3, 1], (*shape, 1))
        values = generator.laplace(0, 2 + 60 / np.arange(1, 65), (*shape, 64)).astype(int)
        values *= generator.random(values.shape) < density
        values[..., 0] = generator.integers(-300, 300, shape)
        planes.append(values)
    return planes


def random_script(components, generator):
    """Progressive scans that bring every bit, in bands and groups of components of any size."""

    def scans(members, first, last):
        depth = int(generator.integers(4))
        bits = [(0, depth), *((bit + 1, bit) for bit in reversed(range(depth)))]
        return [Scan(members, first, last, *two, generator.choice([0, 0, 1, 5])) for two in bits]

    split = int(generator.integers(components))
    groups = [tuple(part) for part in (range(split), range(split, components)) if part]
    dc = [scans(group, 0, 0) for group in groups]
    queues = [one[1:] for one in dc]
    for component in range(components):
        edges = sorted({1, 64, *generator.integers(1, 64, generator.integers(3)).tolist()})
        queues += [scans((component,), a, b - 1) for a, b in itertools.pairwise(edges)]
    script = [one[0] for one in dc]
    while queues := [one for one in queues if one]:
        script.append(queues[generator.integers(len(queues))].pop(0))
    return script


def _value(table, run, value):
    """A symbol of a table, and the bits after it."""
    size = abs(value).bit_length()
    bits = f"{value if value > 0 else value + (1 << size) - 1:0{size}b}" if size else ""
    return (table, 16 * run + size), bits


def _ac_tokens(table, band, low, refines):
    """A band's tokens up to its last new coefficient; whether it needs an EOB; and later bits."""
    magnitudes = [abs(value) >> low for value in band]
    new = [k for k, one in enumerate(magnitudes) if (one == 1 if refines else one)]
    tokens, run, corrections = [], 0, ""
    for k, magnitude in enumerate(magnitudes):
        if magnitude and new and k <= new[-1]:
            while run > 15:
                tokens.append(((table, 0xF0), corrections))
                run, corrections = run - 16, ""
        if k in new:
            symbol, bits = _value(table, run, magnitude if band[k] > 0 else -magnitude)
            tokens.append((symbol, bits + corrections))
            run, corrections = 0, ""
        elif magnitude:
            corrections += str(magnitude & 1)
        else:
            run += 1
    return tokens, len(band) - 1 not in new, corrections


def _interval_tokens(scan, blocks):
    """Each token is a symbol or None, and some plain bits."""
    tokens, predictions, ended = [], collections.Counter(), []

    def end_run():
        if ended:
            symbol = 0x10 + component, 16 * (len(ended).bit_length() - 1)
            tokens.append((symbol, f"{len(ended):b}"[1:] + "".join(ended)))
            ended.clear()

    for component, block in blocks:
        if scan.first == 0 and scan.high:
            tokens.append((None, str(block[0] >> scan.low & 1)))
        elif scan.first == 0:
            tokens.append(_value(component, 0, (block[0] >> scan.low) - predictions[component]))
            predictions[component] = block[0] >> scan.low
        if scan.last:
            band = block[max(scan.first, 1) : scan.last + 1]
            own, needs_end, corrections = _ac_tokens(0x10 + component, band, scan.low, scan.high)
            if own:
                end_run()
            tokens += own
            ended += [corrections] * needs_end
            if scan.first == 0:
                end_run()
    end_run()
    return tokens


def _mcus(scan, planes, height, width, sampling):
    if len(scan.components) == 1:
        (component,) = scan.components
        rows = -(-height * sampling[component][1] // (8 * sampling[0][1]))
        columns = -(-width * sampling[component][0] // (8 * sampling[0][0]))
        blocks = planes[component][:rows, :columns].reshape(-1, 64).tolist()
        return [[(component, block)] for block in blocks]
    rows, columns = np.array(planes[0].shape[:2]) // sampling[0][::-1]
    return [
        [
            (component, planes[component][row * v_samp + v, column * h_samp + h].tolist())
            for component in scan.components
            for h_samp, v_samp in [sampling[component]]
            for v, h in np.ndindex(v_samp, h_samp)
        ]
        for row, column in np.ndindex(rows, columns)
    ]


def _segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _tables(symbols):
    """DHT segments, and each symbol's code. The rarer symbols get codes of up to 16 bits."""
    segments, codes = b"", {}
    for table in sorted({table for table, _ in symbols}):
        ranked = [symbol for (own, symbol), _ in symbols.most_common() if own == table]
        lengths = [min(2 + rank // 2 + (rank > 0), 16) for rank in range(len(ranked))]
        next_code = 0  # Padded to 16 bits.
        for symbol, length in zip(ranked, lengths, strict=True):
            codes[table, symbol] = f"{next_code:016b}"[:length]
            next_code += 1 << (16 - length)
        counts = [lengths.count(length) for length in range(1, 17)]
        segments += _segment(0xC4, bytes([table, *counts, *ranked]))
    return segments, codes


def write_jpeg(planes, height, width, sampling, script, padding="1", progressive=True):
    """A file of `random_blocks`. Each component has tables of its own."""
    content = b"\xff\xd8"
    frame = struct.pack(">BHHB", 8, height, width, len(planes))
    for component, (h_samp, v_samp) in enumerate(sampling):
        content += _segment(0xDB, bytes([component, *(1 + (np.arange(64) + component) % 3)]))
        frame += bytes([component + 1, 16 * h_samp + v_samp, component])
    content += _segment(0xC2 if progressive else 0xC1, frame)
    for scan in script:
        mcus = _mcus(scan, planes, height, width, sampling)
        step = scan.restart or len(mcus)
        intervals = [
            _interval_tokens(scan, [block for mcu in mcus[at : at + step] for block in mcu])
            for at in range(0, len(mcus), step)
        ]
        used = collections.Counter(symbol for one in intervals for symbol, _ in one if symbol)
        tables, codes = _tables(used)
        selectors = [byte for one in scan.components for byte in (one + 1, 0x11 * one)]
        bands = [scan.first, scan.last, 16 * scan.high + scan.low]
        content += tables + _segment(0xDD, struct.pack(">H", scan.restart))
        content += _segment(0xDA, bytes([len(scan.components), *selectors, *bands]))
        for number, tokens in enumerate(intervals):
            bits = "".join(codes.get(symbol, "") + plain for symbol, plain in tokens)
            bits += padding * (-len(bits) % 8)
            content += bytes([0xFF, 0xD0 + (number - 1) % 8]) if number else b""
            content += int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    return as_bytes(content + b"\xff\xd9")
