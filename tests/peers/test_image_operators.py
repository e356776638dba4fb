import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import types
from tests.helpers.support import encode, noise, picture
from tests.peers.oracle import compare, compare_graph, translated

f32, i32 = np.float32, np.int32
LAYOUTS = ["HWC", "CHW", "FHWC", "FCHW", "CFHW", "DHWC", "CDHW", "FDHWC", "FCDHW", "CFDHW"]
FILTERS = list(types.DALIInterpType)
MEAN, STD = [120.0, 110.0, 100.0], [60.0, 50.0, 40.0]


def batch(layout="HWC", dtype="u1", channels=3):
    sizes = [{"F": 2, "D": 7, "H": 23, "W": 41}, {"F": 3, "D": 5, "H": 37, "W": 18}]
    shapes = [[size.get(name, channels) for name in layout] for size in sizes]
    return [noise(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(layout):
    extents = [4, 11, 16] if "D" in layout else [11, 16]
    data = {"layout": layout}
    if len(layout) < 5:  # DALI refuses the others.
        compare("crop", batch(layout), **data, crop=extents, crop_pos_x=0.3, crop_pos_z=1.0)
    if not layout.startswith("CF"):
        compare("flip", batch(layout), **data, vertical=1, varying={"depthwise": i32([1, 0])})
    compare("resize", batch(layout), **data, size=extents, steps=1)
    for output_layout in (
        layout,
        layout[::-1],
        "C" + layout.replace("C", ""),
        layout.replace("C", "") + "C",
    ):
        options = {"mean": MEAN, "std": STD, "crop": extents, "output_layout": output_layout}
        compare(
            "crop_mirror_normalize",
            batch(layout),
            **data,
            **options,
            steps=1,
            varying={"mirror": i32([1, 0])},
        )


@pytest.mark.parametrize("layout", ["HWC", "FHWC"])
@pytest.mark.parametrize(
    ("name", "options"), [("crop", {"crop": [2, 2]}), ("flip", {}), ("resize", {"size": [5, 5]})]
)
def test_layout_is_assumed_as_in_dali(name, options, layout):
    compare(name, batch(layout), steps=1, **options)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_flip_every_pixel_size(dtype, channels):
    compare("flip", batch("HWC", dtype, channels), layout="HWC")


@pytest.mark.parametrize(
    "options",
    [
        {"crop_h": 5.9, "crop_w": 8.0},
        {"crop": [0, 7], "crop_pos_x": 1.0},
        {"crop": [8, 8], "rounding": "truncate"},
        {"crop": [30, 30], "out_of_bounds_policy": "pad", "fill_values": [1.0, 2.0, 3.0]},
        {"crop": [30, 30], "out_of_bounds_policy": "pad", "rounding": "truncate"},
        {"crop": [30, 30], "out_of_bounds_policy": "trim_to_shape"},
        {"crop": [8, 8], "dtype": types.FLOAT},
        {"crop": [8, 8], "dtype": types.FLOAT16},
        {"varying": {"crop": f32([[3, 4], [5, 6]]), "crop_pos_y": f32([0.1, 0.9])}},
        {"varying": {"crop_h": f32([3, 4]), "crop_w": f32([5, 6]), "crop_pos_x": f32([0, 1])}},
    ],
)
@pytest.mark.parametrize("name", ["crop", "crop_mirror_normalize"])
def test_crop_options(name, options):
    compare(name, batch(), layout="HWC", **options)


def test_a_third_crop_size_cuts_frames():
    compare("crop", batch("FHWC"), layout="FHWC", crop=[1, 4, 4], crop_pos_z=1.0)


@pytest.mark.parametrize("output_layout", ["HWC", "CHW"])
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    "options",
    [
        {"dtype": types.FLOAT16, "pad_output": True},
        {"dtype": types.UINT8, "scale": 64.0, "shift": 128.0},
        {"dtype": types.INT8, "scale": 90.0},
        {"crop": [30, 31], "out_of_bounds_policy": "pad", "fill_values": [7.0, 8.0, 9.0]},
        {"crop": [30, 31], "out_of_bounds_policy": "pad", "fill_values": 7.0, "pad_output": True},
        {"out_of_bounds_policy": "pad", "fill_values": [1.0, 2.0, 3.0, 4.0], "pad_output": True},
    ],
)
def test_crop_mirror_normalize_options(options, layout, output_layout):
    options = options | {"mean": MEAN, "std": STD, "output_layout": output_layout}
    compare(
        "crop_mirror_normalize",
        batch(layout),
        layout=layout,
        steps=1,
        **options,
        varying={"mirror": i32([1, 0])},
    )


@pytest.mark.parametrize("output_layout", ["HWC", "CHW"])
@pytest.mark.parametrize(
    ("dtype", "channels"), [("i2", 1), ("u2", 4), ("i4", 2), ("f2", 3), ("f4", 20)]
)
def test_crop_mirror_normalize_inputs(dtype, channels, output_layout):
    varying = {"mean": noise((2, channels), f32), "std": f32([[2], [3]]), "mirror": i32([0, 1])}
    images = batch("HWC", dtype, channels)
    compare(
        "crop_mirror_normalize",
        images,
        layout="HWC",
        steps=1,
        output_layout=output_layout,
        varying=varying,
    )


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("kind", FILTERS)
@settings(max_examples=12)
@given(st.lists(st.integers(1, 300), min_size=4, max_size=4), st.integers(1, 4))
def test_resize_filters(kind, dtype, antialias, extents, channels):
    image = noise((*extents[:2], channels), dtype)
    options = {"size": extents[2:], "interp_type": kind, "antialias": antialias}
    compare("resize", [image], layout="HWC", steps=kind is not types.INTERP_NN, **options)


@pytest.mark.parametrize("kind", FILTERS)
def test_resize_volumes(kind):
    compare(
        "resize", batch("DHWC", "f4"), layout="DHWC", size=[9, 10, 30], interp_type=kind, steps=1
    )


@pytest.mark.parametrize("dtype", ["i2", "u2"])
def test_resize_16_bits(dtype):
    compare("resize", batch(dtype=dtype), layout="HWC", size=[30, 30], steps=1)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 12},
        {"size": [0, 20]},
        {"size": [0, 0]},
        {"size": [10.5, 20.4]},
        {"size": [10.5, 20.4], "subpixel_scale": False},
        {"size": [-10, 20]},
        {"size": [0, 20], "mode": "stretch"},
        {"size": [30, 20], "mode": "not_larger"},
        {"size": [30, -20], "mode": "not_smaller"},
        {"size": [30, 0], "mode": "not_smaller", "max_size": [100, 40]},
        {"size": [30, 50], "max_size": 35},
        {"resize_x": 15},
        {"resize_y": -15},
        {"resize_x": 15, "resize_y": 90},
        {"resize_shorter": 32},
        {"resize_shorter": 32, "max_size": 50},
        {"resize_longer": 17},
        {"resize_x": 0.2},
        {"size": [9, 9], "roi_start": [2.5, 3], "roi_end": [20, 15]},
        {"size": [9, 0], "roi_start": [0.9, 0.1], "roi_end": [0.2, 1.2], "roi_relative": True},
        {"size": [9, 9], "roi_start": [4, 4], "roi_end": [4, 9]},
        {"size": [9, 60], "min_filter": types.INTERP_LANCZOS3, "mag_filter": types.INTERP_NN},
        {"size": [9, 60], "interp_type": types.INTERP_CUBIC, "mag_filter": types.INTERP_LINEAR},
        {"size": [9, 60], "mag_filter": types.INTERP_CUBIC},
        {"size": [9, 9], "save_attrs": True},
        {
            "varying": {
                "size": f32([[5, 9], [40, 3]]),
                "roi_start": f32([[0, 1], [2, 3]]),
                "roi_end": f32([[9, 8], [7, 9]]),
            }
        },
        {"varying": {"resize_shorter": f32([12, 50])}},
    ],
)
def test_resize_options(options):
    compare("resize", batch(), layout="HWC", dtype=types.FLOAT, steps=1, **options)


@pytest.mark.parametrize(
    "options", [{"resize_z": 3}, {"resize_x": 9, "resize_y": 20}, {"resize_longer": 20}]
)
def test_resize_volume_sizes(options):
    compare("resize", batch("CDHW"), layout="CDHW", dtype=types.FLOAT, steps=1, **options)


@pytest.mark.parametrize("layout", LAYOUTS[:5])
def test_random_resized_crop_of_the_whole_image(layout):
    image = noise([{"C": 3, "F": 2}.get(name, 40) for name in layout])
    options = {"random_area": [1.0, 1.0], "random_aspect_ratio": [1.0, 1.0], "size": [17, 25]}
    compare("random_resized_crop", [image], layout=layout, steps=1, **options)


def test_the_fused_validation_chain_is_within_one_step():
    def graph(fn, files):
        images = fn.resize(fn.decoders.image(files), resize_shorter=64)
        return fn.crop_mirror_normalize(
            images, crop=[56, 56], mirror=1, dtype=translated(fn, types.UINT8)
        )

    files = [encode(picture(150, 200), subsampling=2), encode(picture(333, 100), "PNG")]
    compare_graph(graph, files, steps=1)
