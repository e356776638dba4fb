"""Every format gives all of its bands and right values, or an error that names the cause."""

import io
import itertools
import struct
import subprocess
import sys
import tracemalloc
from unittest import mock

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from dalilite import fn, pipeline_def, types
from dalilite._engine.batches.memory import Recycler
from dalilite.operators.decoders.formats import IMAGE_FORMATS, IMAGE_SUFFIXES
from tests.helpers.pngs import chunks_of, file_of
from tests.helpers.support import (
    as_bytes,
    encode,
    noise,
    picture,
    pillow_pixels,
    resampled,
    run,
    samples,
)

LAYOUTS = {
    "grey": ("minisblack", 1, ()),
    "inverted grey": ("miniswhite", 1, ()),
    "grey and alpha": ("minisblack", 2, (2,)),
    "two bands": ("minisblack", 2, (0,)),
    "three bands": ("minisblack", 3, (0, 0)),
    "thirteen bands": ("minisblack", 13, (0,) * 12),
    "RGB": ("rgb", 3, ()),
    "RGBA": ("rgb", 4, (2,)),
    "RGB and infrared": ("rgb", 4, (0,)),
    "RGBA and a band": ("rgb", 5, (2, 0)),
    "RGB and three bands": ("rgb", 6, (0, 0, 0)),
    "RGB and five bands": ("rgb", 8, (0,) * 5),
}
STORAGE = [
    {},
    {"compression": "lzw"},
    {"compression": "zlib", "predictor": True, "tile": (16, 16)},
    {"bigtiff": True, "rowsperstrip": 4},
]


def tiff(values, photometric, extra=(), planar=False, **options):
    stream = io.BytesIO()
    if values.shape[2] > 1:
        options["planarconfig"] = "separate" if planar else "contig"
        values = values.transpose(2, 0, 1) if planar else values
    else:
        values = values[..., 0]
    tifffile.imwrite(stream, values, photometric=photometric, extrasamples=extra or None, **options)
    return as_bytes(stream.getvalue())


def with_tags(content, **tags):
    with tifffile.TiffFile(stream := io.BytesIO(bytes(content))) as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value)
    return as_bytes(stream.getvalue())


def test_every_suffix_that_pillow_has_for_our_formats_is_listed():
    kinds = {*IMAGE_FORMATS, "MPO"}
    known = {suffix for suffix, kind in Image.registered_extensions().items() if kind in kinds}
    assert known <= set(IMAGE_SUFFIXES)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_tiff_of_any_layout_has_all_bands_and_right_values(layout, dtype):
    photometric, bands, extra = LAYOUTS[layout]
    values = noise((19, 21, bands), dtype)
    values = np.abs(values) % 1 if dtype[0] == "f" else values
    expected = values.astype(float) / (1 if dtype[0] == "f" else np.iinfo(dtype).max)
    expected = 1 - expected if photometric == "miniswhite" else expected
    colour = expected[..., :3] if bands >= 3 else expected[..., [0, 0, 0]]

    for planar, order, storage in itertools.product([False, True], "<>", STORAGE):
        content = tiff(values, photometric, extra, planar, byteorder=order, **storage)
        every_band = fn.decoders.image(content, output_type=types.ANY_DATA, dtype=types.FLOAT)
        as_bytes_too = fn.decoders.image(content, output_type=types.ANY_DATA)
        window = fn.decoders.image_slice(content, start=[3, 2], shape=[9, 15])

        case = f"{planar=} {order} {storage}"
        np.testing.assert_allclose(every_band, expected, atol=1e-6, err_msg=case)
        np.testing.assert_allclose(as_bytes_too, expected * 255, atol=1, err_msg=case)
        np.testing.assert_allclose(window, colour[2:17, 3:12] * 255, atol=1, err_msg=case)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_of_many_bands_is_turned_as_pillow_turns_three(orientation):
    values, tag = noise((9, 14, 7)), [(274, "H", 1, orientation)]
    expected = pillow_pixels(tiff(values[..., :3], "rgb", extratags=tag))
    content = tiff(values, "minisblack", extratags=tag)

    window = fn.decoders.image_slice(content, start=[1, 2], shape=[5, 6])
    np.testing.assert_array_equal(window, expected[2:8, 1:6])


@pytest.mark.parametrize("planar", [False, True])
def test_premultiplied_alpha_is_divided_out(planar):
    content = tiff(np.full((2, 2, 4), [20, 40, 0, 51], np.uint8), "rgb", (1,), planar)
    assert fn.decoders.image(content, output_type=types.ANY_DATA)[0, 0].tolist() == [
        100,
        200,
        0,
        51,
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *(
            (tiff(noise((4, 4, 1), one), "minisblack"), "signed and 32")
            for one in ("i1", "i2", "u4")
        ),
        (tiff(noise((4, 4, 5)), "separated", (0,)), "decodes only as grey or RGB"),
    ],
    ids=["int8", "int16", "uint32", "CMYK and a band"],
)
def test_tiff_that_has_no_right_values_is_refused_by_name(content, cause):
    with pytest.raises(ValueError, match=cause):
        fn.decoders.image(content, output_type=types.ANY_DATA)


def jpeg2000(values, bits, container="jp2"):
    options = {"bitspersample": bits, "codecformat": container, "planar": False, "level": 0}
    return as_bytes(imagecodecs.jpeg2k_encode(values, reversible=True, **options))


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("bits", [4, 8, 9, 12, 16])
def test_jpeg_2000_of_any_depth_keeps_white(bits, channels, container):
    white = 2**bits - 1
    values = noise((9, 14, channels), np.uint8 if bits <= 8 else np.uint16) & white
    values[0] = white
    content = jpeg2000(values, bits, container)

    deep = fn.decoders.image(content, output_type=types.ANY_DATA, dtype=types.UINT16)
    shallow = fn.decoders.image(content, output_type=types.ANY_DATA)

    np.testing.assert_array_equal(deep, np.rint(values / white * 65535))
    np.testing.assert_allclose(shallow, values / white * 255, atol=0.51)


_WITHOUT_THE_EXTRA = """
import sys
sys.modules["imagecodecs"] = None
import numpy as np
from dalilite import fn, types
for path in sys.argv[1:]:
    for space in types.RGB, types.ANY_DATA:
        try:
            print(fn.decoders.image(np.fromfile(path, "u1"), output_type=space)[0, 0].tolist())
        except ValueError as error:
            print("the extra" if "dalilite[codecs]" in str(error) else error)
"""


def test_without_the_extra_a_file_is_right_or_the_error_names_the_extra(tmp_path):
    bands, white = np.full((4, 4, 4), [1, 2, 3, 4], np.uint8), np.full((4, 4, 3), 65535, np.uint16)
    floats = np.full((4, 4, 1), 0.2, np.float32)
    cases = [
        (tiff(bands, "rgb", (0,), compression="zlib"), [1, 2, 3], [1, 2, 3, 4]),
        (tiff(bands, "rgb", (0,), compression="lzw"), [1, 2, 3], "the extra"),
        (tiff(white, "rgb", compression="lzw"), [255] * 3, [255] * 3),
        (tiff(floats, "minisblack", byteorder=">", compression="zlib"), [51] * 3, [51]),
        (tiff(floats, "minisblack", byteorder=">", compression="lzw"), *["the extra"] * 2),
        (tiff(floats.repeat(3, 2), "rgb", compression="zlib", predictor=3), *["the extra"] * 2),
        (tiff(floats.repeat(3, 2), "rgb", compression="zstd"), *["the extra"] * 2),
        (jpeg2000(white, 16), *["the extra"] * 2),
        (jpeg2000(white[..., 0] >> 4, 12), [255] * 3, [255]),
    ]
    paths = [tmp_path / str(index) for index in range(len(cases))]
    for path, (content, *_) in zip(paths, cases, strict=True):
        path.write_bytes(content)

    printed = subprocess.check_output([sys.executable, "-c", _WITHOUT_THE_EXTRA, *paths], text=True)

    expected = [str(one) for _, *results in cases for one in results]
    if sys.version_info >= (3, 14):  # It has Zstandard itself.
        expected[12:14] = ["[51, 51, 51]"] * 2
    assert printed.splitlines() == expected


@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated|TIFF)")
@pytest.mark.parametrize(
    "content",
    [
        encode(picture(20, 24), "JPEG2000", tile_size=(16, 16)),
        encode(picture(20, 24), "JPEG2000", no_jp2=True),
        jpeg2000(noise((8, 8, 3), np.uint16), 16),
        tiff(noise((8, 8, 5)), "minisblack", rowsperstrip=2),
        tiff(noise((20, 20, 2)), "minisblack", tile=(16, 16), compression="zlib", planar=True),
        encode(picture(20, 24), "TIFF", compression="tiff_lzw"),
    ],
    ids=["JP2 tiles", "codestream", "deep JP2", "TIFF strips", "TIFF tiles", "LZW"],
)
def test_every_cut_is_an_error_even_for_the_first_corner(content):
    for size in range(len(content)):
        with pytest.raises(ValueError, match=r"cut off|cannot decode"):
            fn.decoders.image_slice(content[:size], start=[0, 0], shape=[2, 2])


def claiming(kind, side):
    """A small file whose header says that it is a square of this side."""
    image = picture(16, 16)
    if kind in ("JPEG", "progressive"):
        data = bytearray(encode(image, progressive=kind == "progressive"))
        frame = data.index(b"\xff\xc0" if kind == "JPEG" else b"\xff\xc2")
        struct.pack_into(">HH", data, frame + 5, side, side)
    elif kind == "PNG":
        (name, header), *rest = chunks_of(encode(image, kind))
        data = file_of([(name, struct.pack(">II", side, side) + header[8:]), *rest])
    elif kind.startswith("TIFF"):
        compression = {"TIFF": None, "TIFF strip": "zlib", "TIFF bands": "zlib"}[kind]
        image = noise((16, 16, 5)) if kind == "TIFF bands" else image
        data = tiff(image, "rgb", compression=compression)
        data = with_tags(data, ImageWidth=side, ImageLength=side)
        data = with_tags(data, RowsPerStrip=side) if compression else data
    elif kind == "PPM":
        data = b"P6 %d %d 255\n" % (side, side) + image.tobytes()
    else:
        data = bytearray(encode(image, kind))
        if kind == "BMP":
            struct.pack_into("<ii", data, 18, side, side)
        elif kind == "GIF":
            struct.pack_into("<HH", data, 6, side, side)
        elif kind == "WEBP":
            struct.pack_into("<HH", data, 26, side, side)
        elif kind == "AVIF":
            struct.pack_into(">II", data, data.index(b"ispe") + 8, side, side)
        else:
            struct.pack_into(">II", data, data.index(b"ihdr") + 4, side, side)
            struct.pack_into(">II", data, data.index(b"\xff\x4f\xff\x51") + 8, side, side)
    return as_bytes(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [2000, 13000])
@pytest.mark.parametrize("kind", [*IMAGE_FORMATS, "progressive", "TIFF strip", "TIFF bands"])
def test_a_size_that_the_file_cannot_hold_is_a_bad_file(tmp_path, kind, side):
    take, taken = Recycler.take, [0]

    def counted(memory, size):
        taken.append(size)
        return take(memory, size)

    for index in range(4):
        content = claiming(kind, side) if index % 2 else encode(picture(16, 16))
        (tmp_path / f"{index}.jpg").write_bytes(content)
    pipe = pipeline_def(
        lambda: fn.decoders.image(fn.readers.file(file_root=tmp_path)[0]),
        batch_size=4,
        on_error="skip",
    )()

    with mock.patch.object(Recycler, "take", counted):
        assert pipe.run()[0].shape() == [(16, 16, 3)] * 2
    assert max(taken) < 30e6


def test_a_large_flat_image_is_not_taken_for_a_false_claim():
    flat = Image.new("L", (4200, 4200), 7)
    options = {"PNG": {}, "GIF": {}, "WEBP": {"lossless": True}, "AVIF": {"speed": 10}}
    options |= {"JPEG": {"progressive": True}, "TIFF": {"compression": "tiff_adobe_deflate"}}
    for kind, own in options.items():
        content = encode(flat, kind, optimize=True, **own)
        assert (fn.decoders.image_crop(content, crop=[2, 2]) == 7).all()


@pytest.mark.parametrize("restart", [0, 2])
def test_a_jpeg_whose_blocks_end_before_its_last_row_is_not_painted_grey(restart):
    content = encode(picture(96, 64), restart_marker_blocks=restart)
    ended_early = as_bytes(bytes(content[: len(content) * 2 // 3]) + b"\xff\xd9")
    for bad in resampled(content, 0x22, 200, 64), ended_early:
        with pytest.raises(ValueError, match="cut off"):
            fn.decoders.image(bad)
        with pytest.raises(ValueError, match="cut off"):
            fn.decoders.image_crop(bad, crop=[4, 4], crop_pos_y=1)


def test_a_header_alone_still_has_a_shape():
    for kind in "JPEG", "PNG", "JPEG2000":
        start = encode(noise((300, 400, 3)), kind)[:700]
        assert fn.peek_image_shape(start).tolist() == [300, 400, 3]


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return as_bytes(stream.getvalue())


@pytest.mark.parametrize("shape", [(10**9,), (2**39, 2**39), (2**32, 2**32, 1)])
def test_a_shape_that_a_npy_file_cannot_hold_takes_no_memory(shape):
    stream = io.BytesIO()
    header = {"descr": ">f4", "fortran_order": True, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    content = as_bytes(stream.getvalue() + bytes(64))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cut off"):
            fn.decoders.numpy(content, dtype=types.FLOAT64)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_npy_files_of_mixed_types_are_converted_exactly():
    large = 2**62 + 1
    files = [npy(np.int64([[large]])), npy(np.float32([[2.5, -1]])), npy(np.uint64([[2**64 - 1]]))]
    (arrays,) = run(lambda fn, files: fn.decoders.numpy(files, dtype=types.INT64), files)
    assert [one.tolist() for one in samples(arrays)] == [[[large]], [[3, -1]], [[2**63 - 1]]]
