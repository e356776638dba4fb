"""RecordIO, LMDB and FITS files for tests."""

import itertools
import shutil
import struct

import lmdb
import numpy as np

from tests.helpers.archives import sized, varint

MAGIC = struct.pack("<I", 0xCED7230A)


def image_record(content, label):
    """With one label, or with a list of them."""
    labels = np.float32(label if np.ndim(label) else [])
    return (
        struct.pack("<IfQQ", len(labels), 0 if len(labels) else label, 0, 0)
        + labels.tobytes()
        + content
    )


def framed(record):
    """As dmlc-core's writer, which cuts a record at each aligned magic number."""
    cuts = [
        at for at in range(0, len(record) * (MAGIC in record), 4) if record[at : at + 4] == MAGIC
    ]
    pieces = [
        record[start + 4 : end] for start, end in itertools.pairwise([-4, *cuts, len(record)])
    ]
    roles = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", role << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for role, piece in zip(roles, pieces, strict=True)
    )


def recordio_index(records):
    offsets = itertools.accumulate((len(framed(one)) for one in records[:-1]), initial=0)
    return "".join(f"{key}\t{offset}\n" for key, offset in enumerate(offsets))


def write_recordio(path, records):
    """Returns the paths of the file and of its index."""
    path.write_bytes(b"".join(map(framed, records)))
    (index := path.with_name(f"{path.name}.idx")).write_text(recordio_index(records))
    return str(path), str(index)


def write_lmdb(folder, values):
    """`values` is a dict, or else they are numbered."""
    shutil.rmtree(folder, ignore_errors=True)
    if not isinstance(values, dict):
        values = {b"%08d" % number: value for number, value in enumerate(values)}
    with lmdb.open(str(folder), 1 << 28, sync=False) as database, database.begin(write=True) as txn:
        for key, value in values.items():
            txn.put(key, value)
    return str(folder)


def _whole(field, number):
    return varint(field << 3) + varint(number)


def datum(image, label=None):
    """Of a file's bytes, or of HWC pixels."""
    if isinstance(image, bytes):
        message = sized(4, image) + _whole(7, 1)
    else:
        extents = b"".join(map(_whole, (2, 3, 1), image.shape))
        message = extents + sized(4, image.tobytes()) + _whole(7, 0)
    return message + (b"" if label is None else _whole(5, label))


def _tensor_proto(values):
    if isinstance(values, bytes):
        return _whole(2, 4) + sized(6, values)
    dims = b"".join(_whole(1, extent) for extent in values.shape)
    if values.dtype == np.float32:  # This is the default type.
        return dims + sized(3, values.tobytes())
    if values.dtype == np.uint8:
        return dims + _whole(2, 3) + sized(5, values.tobytes())
    kind, field = (2, 4) if values.dtype == np.int32 else (10, 10)
    return dims + _whole(2, kind) + sized(field, b"".join(map(varint, values.ravel().tolist())))


def tensor_protos(*tensors):
    """Each is a file's bytes, or an array."""
    return b"".join(sized(1, _tensor_proto(one)) for one in tensors)


def fits_hdu(image, first=("SIMPLE", "T"), **others):
    """Its bits are stored as they are, whatever FITS makes of the type."""
    bits = 8 * image.itemsize * (-1 if image.dtype.kind == "f" else 1)
    axes = {f"NAXIS{axis + 1}": extent for axis, extent in enumerate(reversed(image.shape))}
    cards = dict([first]) | {"BITPIX": bits, "NAXIS": image.ndim} | axes | others
    lines = [*(f"{key:8}= {value:>20}" for key, value in cards.items()), "END"]
    header = "".join(line.ljust(80) for line in lines).encode()
    data = image.astype(image.dtype.newbyteorder(">")).tobytes() if image.ndim else b""
    return header + b" " * (-len(header) % 2880) + data + bytes(-len(data) % 2880)
