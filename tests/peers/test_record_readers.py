"""The MXNet and Caffe readers against DALI. Its FITS reader needs a GPU's driver, so Astropy."""

import numpy as np
import nvidia.dali
import pytest
from astropy.io import fits

import dalilite
from tests.helpers import formats
from tests.helpers.archives import read_epoch
from tests.helpers.support import encode, noise, picture, samples

FILES = [encode(picture(16 + 9 * number, 112)).tobytes() for number in range(11)]
PIXELS = [noise((3 + number, 50, 3), seed=number) for number in range(11)]


def compare(name, **options):
    def stream(library):
        @library.pipeline_def(batch_size=4, num_threads=1, device_id=None)
        def pipeline():
            outputs = getattr(library.fn.readers, name)(name="r", **options)
            return tuple(outputs) if isinstance(outputs, list) else outputs

        pipe = pipeline()
        batches = [batch for _ in range(4) for batch in pipe.run()]
        described = [
            (batch.layout(), one.dtype, one.shape, one.tobytes())
            for batch in batches
            for one in samples(batch)
        ]
        names = (
            [one.source_info() for one in pipe.run()[0]]
            if options.get("image_available", True)
            else []
        )
        return described, names, pipe.reader_meta("r")

    assert stream(dalilite) == stream(nvidia.dali)


@pytest.mark.parametrize("shard", [{}, {"shard_id": 1, "num_shards": 2, "pad_last_batch": True}])
def test_mxnet(tmp_path, shard):
    contents = [*FILES, b"abcd" + formats.MAGIC + b"efg"]
    records = [
        formats.image_record(one, [at, 0.5] if at % 3 else at) for at, one in enumerate(contents)
    ]
    path, index = formats.write_recordio(tmp_path / "a.rec", records)
    compare("mxnet", path=path, index_path=index, **shard)


@pytest.mark.parametrize(
    ("images", "options"),
    [
        (FILES, {}),
        (PIXELS, {}),
        (FILES, {"label_available": False}),
        (FILES, {"image_available": False}),
    ],
)
def test_caffe(tmp_path, images, options):
    values = [formats.datum(image, number - 2) for number, image in enumerate(images)]
    paths = [formats.write_lmdb(tmp_path / f"db{at}", values[at : at + 6]) for at in (0, 6)]
    compare("caffe", path=paths, **options)


@pytest.mark.parametrize(
    ("images", "tensors", "options"),
    [
        (FILES, [np.int32([-3])], {}),
        (PIXELS, [np.float32([2.5]), np.int32([1, 2, 3, 4])], {"bbox": True}),
        ([one[..., 0] for one in PIXELS], [], {"label_type": 4}),
        (
            FILES,
            [np.float32([1, 2, 3]), np.int64([2**40]), np.float32([])],
            {"label_type": 2, "additional_inputs": 2},
        ),
    ],
)
def test_caffe2(tmp_path, images, tensors, options):
    # DALI fails on all sparse labels, so tests/readers has those.
    values = [formats.tensor_protos(image, *tensors) for image in images]
    compare("caffe2", path=formats.write_lmdb(tmp_path / "db", values), **options)


def _scaled(dtype):
    hdu = fits.ImageHDU(noise((5, 7), dtype))
    hdu.header.update(BSCALE=0.25, BZERO=-3.5, BLANK=int(hdu.data[1, 2]))
    return hdu


def test_fits(tmp_path):
    dtypes = "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"
    hdus = [fits.ImageHDU(noise((2, 31, 17), dtype)) for dtype in dtypes]
    hdus += [_scaled("i2"), _scaled("i4"), fits.CompImageHDU(noise((40, 50), "i2"))]
    hdus[0].header.extend([("HISTORY", "BZERO   = 5 and END")] * 50)
    table = fits.BinTableHDU.from_columns([fits.Column("a", "PJ()", array=[[1] * 999, [2]])])
    fits.HDUList([fits.PrimaryHDU(), table, *hdus]).writeto(
        path := tmp_path / "a.fits", checksum=True
    )
    indices = list(range(3, 3 + len(hdus)))

    def read():
        reader = dalilite.fn.experimental.readers.fits
        return read_epoch(lambda: tuple(reader(file_root=tmp_path, hdu_indices=indices)))

    for index, (actual,) in zip(indices, read(), strict=True):
        expected = fits.getdata(path, index - 1, memmap=False)
        expected = expected.astype(expected.dtype.newbyteorder("="))
        np.testing.assert_array_equal(actual, expected, strict=True)

    content = bytearray(path.read_bytes())
    content[content.index(hdus[0].data.tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="DATASUM is wrong"):
        read()
