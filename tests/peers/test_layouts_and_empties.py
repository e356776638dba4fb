"""Inputs without a layout, empty lists as options, and empty samples, beside DALI."""

import numpy as np
import pytest

from tests.helpers.operator_cases import CASES
from tests.helpers.support import noise, picture, run
from tests.peers.oracle import compare

IMAGE = picture(8, 10)
TAKE_SEQUENCES = [
    *("brightness", "brightness_contrast", "color_space_conversion", "color_twist", "contrast"),
    *("debayer", "equalize", "experimental.warp_perspective", "hsv", "hue", "saturation"),
    *("jpeg_compression_distortion", "rotate", "warp_affine", "resize", "flip"),
]


@pytest.mark.parametrize(
    ("name", "frames"),
    [(name, ()) for name in [*TAKE_SEQUENCES, "clahe", "paste", "sphere", "water", "grid_mask"]]
    + [(name, (2,)) for name in TAKE_SEQUENCES],
)
def test_an_input_without_a_layout_gives_dalis_layout(name, frames):
    case = CASES[name][0]
    sample = np.zeros((*frames, *case.kind.shape), case.kind.dtype)
    compare(name, [sample], steps=1, **case.options)


def test_four_bare_axes_are_a_volume_where_the_options_say_so():
    def graph(fn, volume):
        return fn.rotate(volume, angle=9, axis=[1, 0, 0]), fn.warp_affine(
            volume, matrix=np.eye(4)[:3]
        )

    assert [one.layout() for one in run(graph, [noise((3, 4, 5, 1))])] == ["DHWC", "DHWC"]


@pytest.mark.parametrize("options", [{}, {"shape": [2]}, {"shape": [2, 2]}])
def test_a_choice_keeps_the_layout_of_its_items(options):
    compare("random.choice", [IMAGE[:1]], layout="HWC", **options)


NO_WHOLES, NO_REALS = np.zeros(0, np.int32), np.zeros(0, np.float32)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("slice", {"start": [], "shape": [3, 4]}),
        ("slice", {"start": [1, 2], "shape": []}),
        ("slice", {"start": [1, 2], "end": []}),
        ("slice", {"rel_start": [], "rel_end": [], "axes": []}),
        ("slice", {"start": [1, 2, 0], "shape": [3, 4, 2], "axes": []}),
        ("slice", {"start": [1, 2, 0], "shape": [3, 4, 2], "axis_names": ""}),
        ("pad", {"shape": [], "align": [], "axes": []}),
        ("rotate", {"angle": 90, "axis": []}),
        ("erase", {"anchor": [], "shape": []}),
    ],
)
def test_an_empty_list_is_an_option_left_out(name, options):
    compare(name, [IMAGE, IMAGE[1:]], layout="HWC", **options)


def test_an_empty_list_from_a_node_is_left_out_for_that_sample():
    images = [IMAGE, IMAGE[1:]]
    lists = {"start": [NO_WHOLES, np.int32([1, 2])], "shape": [np.int32([3, 4]), NO_WHOLES]}
    (ours,) = run(
        lambda fn, x, *box: fn.slice(x, **dict(zip(lists, box, strict=True))),
        images,
        *lists.values(),
    )
    np.testing.assert_array_equal(ours.at(0), images[0][:4, :3])
    np.testing.assert_array_equal(ours.at(1), images[1][2:, 1:])
    empty = [NO_WHOLES] * 2
    compare("slice", images, layout="HWC", varying={"axes": empty}, start=[1, 2, 0])
    compare("pad", images, layout="HWC", varying={"shape": empty, "align": empty})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resize", {"size": [5, 6]}),
        ("resize", {"resize_x": 6}),
        ("resize", {"resize_shorter": 6}),
        ("resize", {"size": [5, 6], "mode": "stretch"}),
        ("tensor_resize", {"sizes": [5, 6], "axes": [0, 1]}),
        ("rotate", {"angle": 30, "fill_value": 9}),
        ("warp_affine", {"matrix": [1.0, 0, 0, 0, 1, 0], "size": [3, 40], "fill_value": 9}),
    ],
)
def test_empty_images_among_others(name, options, guard_pages):
    images = [IMAGE[:0, :0], IMAGE[:0], IMAGE, IMAGE[:, :0]]
    compare(name, [one.copy() for one in images], layout="HWC", steps=1, **options)


def test_an_empty_signal_is_padded_to_nfft():
    compare("power_spectrum", [NO_REALS, noise(5, "float32")], nfft=8, steps=1)


@pytest.mark.parametrize("size", [25, 31])
def test_the_widest_windows_of_laplacian(size):
    sample = noise((40, 40), "float32")
    compare("laplacian", [sample], window_size=size, normalized_kernel=True, steps=1)
