"""A region of a ``.npy`` file reads only what it needs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import fn, pipeline_def
from tests.helpers.disk import bytes_read_by, counts_reading
from tests.helpers.support import noise, samples

pytestmark = pytest.mark.usefixtures("guard_pages")


def outputs(folder, cut=lambda arrays: arrays, *, count=1, on_error="raise", **options):
    def graph():
        return cut(fn.readers.numpy(file_root=folder, **options))

    pipe = pipeline_def(graph, batch_size=count, exec_async=False, on_error=on_error)()
    return list(map(samples, pipe.run()))


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([0, 1, 3, 9, 40, 1500]), min_size=1, max_size=4).filter(
        lambda shape: np.prod(shape) < 3e6
    ),
    st.sampled_from(["u1", "<f4", ">i2", "<f8"]),
    st.sampled_from("CF"),
    st.data(),
)
def test_any_box_is_numpys(tmp_path_factory, shape, dtype, order, data):
    array = noise(shape, np.dtype(dtype).newbyteorder("="))
    folder = tmp_path_factory.mktemp("npy")
    np.save(folder / "a.npy", array.astype(dtype, order))
    bounds = [sorted(data.draw(st.integers(0, extent)) for _ in range(2)) for extent in shape]
    starts, ends = zip(*bounds, strict=True)

    ((box,),) = outputs(folder, roi_start=starts, roi_end=ends)

    np.testing.assert_array_equal(box, array[tuple(map(slice, starts, ends))], strict=True)


@pytest.mark.parametrize("order", "CF")
def test_padding_slicing_cropping_and_indexing(tmp_path, order):
    arrays = [noise((50 + number, 2000, 3), seed=number) for number in range(2)]
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array.copy(order))

    def cut(x):
        crop = {"crop": [20, 30], "crop_pos_x": 0, "crop_pos_y": 1}
        return (
            x.shape(),
            x[7],
            x[5:][:9, 100:900:2, 1],
            fn.crop(x, **crop),
            fn.resize(x, size=[9, 9]),
        )

    shapes, *pieces = outputs(tmp_path, cut, count=2)
    options = {"roi_start": [-2], "roi_shape": [5], "roi_axes": [1], "fill_value": 9}
    (padded,) = outputs(tmp_path, count=2, out_of_bounds_policy="pad", **options)

    for row, x in enumerate(arrays):
        assert tuple(shapes[row]) == x.shape
        expected = x[7], x[5:14, 100:900:2, 1], x[-20:, :30], fn.resize(x, size=[9, 9])
        np.testing.assert_equal([piece[row] for piece in pieces], list(expected))
        margins = (0, 0), (2, 0), (0, 0)
        np.testing.assert_array_equal(padded[row], np.pad(x[:, :3], margins, constant_values=9))


@counts_reading
@pytest.mark.parametrize("order", "CF")
def test_little_more_than_the_box_is_read(tmp_path, order):
    np.save(tmp_path / "a.npy", np.zeros((160, 160, 160), np.float32, order))
    box = {"roi_start": [50, 60, 70], "roi_shape": [16, 16, 16]}
    whole_rows = 16 * 16 * 160 * 4

    assert bytes_read_by(lambda: outputs(tmp_path, **box)) < whole_rows + 9999
    assert bytes_read_by(lambda: outputs(tmp_path, lambda x: x[:16, :16, :16])) < whole_rows + 9999
    assert bytes_read_by(lambda: outputs(tmp_path, fn.shapes)) < 9999


def test_a_bad_file_is_an_error_whichever_box_is_taken(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", array := noise((99, 999)))
    (tmp_path / "b.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-1])
    (tmp_path / "c.npy").write_text("<html>")

    with pytest.raises(ValueError, match=r"b\.npy.*cut off"):
        outputs(tmp_path, count=2, roi_end=[2, 2])
    np.testing.assert_equal(
        outputs(tmp_path, count=3, on_error="skip", roi_end=[2, 2]), [[array[:2, :2]]]
    )
