import numpy as np
import pytest

from dalilite import types
from tests.helpers.support import noise, picture
from tests.peers.oracle import compare, compare_graph, translated

IMAGES = [picture(37, 50), picture(20, 301, seed=1), picture(3, 2)]
VOLUMES = [noise((7, 9, 20, 2)), noise((4, 3, 5, 2))]
SEQUENCES = [np.stack([picture(9, 21, seed=seed) for seed in range(count)]) for count in (3, 2)]
MATRIX = [0.913, 0.217, -3.31, -0.171, 1.093, 2.77]
FILTERS = [types.INTERP_NN, types.INTERP_LINEAR]

# DALI adds up float32 steps along a row, so a place next to a pixel's edge can fall either way.
TIES = {types.INTERP_NN: {"strays": 0.003}, types.INTERP_LINEAR: {"steps": 1, "share": 1e-3}}


@pytest.mark.parametrize("interp_type", FILTERS)
@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 3), ("uint8", 1), ("float32", 3), ("int16", 4), ("uint8", 6)]
)
@pytest.mark.parametrize(
    "options", [{}, {"fill_value": 42, "size": [30.6, 17], "inverse_map": False}]
)
def test_warp_affine(interp_type, dtype, channels, options):
    images = [picture(*image.shape[:2], channels).astype(dtype) for image in IMAGES]
    options = options | TIES[interp_type]
    compare("warp_affine", images, layout="HWC", matrix=MATRIX, interp_type=interp_type, **options)


def test_warp_affine_on_volumes_and_sequences():
    matrices = [np.eye(3, 4, dtype="f4") + noise((3, 4), "f4", seed) / 300 for seed in (1, 2)]
    compare("warp_affine", VOLUMES, matrices, layout="DHWC", steps=1, dtype=types.FLOAT)

    def graph(fn, sequences, angles):
        return fn.warp_affine(sequences, fn.transforms.rotation(angle=fn.per_frame(angles)))

    compare_graph(
        graph, SEQUENCES, [np.float32([5, 9, -20]), np.float32([3, 4])], layout="FHWC", steps=1
    )


@pytest.mark.parametrize("angle", [0, 30, 45, 135, -45, 90, -100, 180, 313.3])
@pytest.mark.parametrize("options", [{}, {"keep_size": True, "fill_value": 0}, {"size": [9, 40]}])
def test_rotate(angle, options):
    compare("rotate", IMAGES, layout="HWC", steps=1, angle=angle, **options)
    options = {"size": [5, 9, 8]} if "size" in options else options
    compare("rotate", VOLUMES, layout="DHWC", steps=1, angle=angle, axis=[1, 2, -0.5], **options)


def test_the_frames_of_a_turned_sequence_share_a_canvas():
    def graph(fn, sequences, angles):
        return fn.rotate(sequences, angle=fn.per_frame(angles))

    compare_graph(
        graph, SEQUENCES, [np.float32([5, 80, 95]), np.float32([3, 40])], layout="FHWC", steps=1
    )


@pytest.mark.parametrize("interp_type", FILTERS)
@pytest.mark.parametrize(
    "options",
    [
        {"fill_value": [1.0, 90.0, 200.0], "size": [25, 60]},
        {"border_mode": "replicate", "pixel_origin": "center"},
        {"border_mode": "reflect", "inverse_map": False},
        {"border_mode": "reflect_101"},
        {"border_mode": "wrap"},
    ],
)
def test_warp_perspective(interp_type, options):
    options = options | {"matrix": [*MATRIX, 0.0011, -0.002, 1.0], "interp_type": interp_type}
    compare("experimental.warp_perspective", IMAGES, layout="HWC", **options | TIES[interp_type])


@pytest.mark.parametrize("interp_type", FILTERS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sphere", {}),
        ("water", {}),
        ("water", {"ampl_x": 3, "freq_y": 0.3, "phase_x": 1, "phase_y": 2}),
    ],
)
def test_displacements(name, options, interp_type):
    options = options | TIES[interp_type] | {"interp_type": interp_type, "fill_value": 9}
    compare(name, IMAGES, layout="HWC", varying={"mask": np.int32([1, 1, 0])}, **options)


@pytest.mark.parametrize(
    "options",
    [{"tile": 8, "ratio": 0.4}, {"tile": 11, "angle": 0.4, "shift_x": 2.3, "shift_y": -4.1}],
)
def test_grid_mask(options):
    compare("grid_mask", IMAGES, layout="HWC", strays=0.003, **options)


@pytest.mark.parametrize("options", [{}, {"paste_x": 0.13, "paste_y": 1.0, "min_canvas_size": 70}])
def test_paste(options):
    ratios = {"ratio": np.float32([1, 1.37, 3.9])}
    compare("paste", IMAGES, layout="HWC", varying=ratios, fill_value=[1, 2, 3], **options)


def test_multi_paste():
    regions = {
        "in_ids": [np.int32([1, 0]), np.int32([0]), np.int32([2, 1, 1])],
        "in_anchors": [np.int32(one) for one in ([[2, 3], [0, 9]], [[5, 5]], [[0, 0]] * 3)],
        "shapes": [
            np.int32(one) for one in ([[9, 9], [7, 12]], [[1, 20]], [[2, 2], [9, 3], [3, 9]])
        ],
        "out_anchors": [np.int32(one) for one in ([[0, 0], [4, 4]], [[9, 0]], [[1, 1]] * 3)],
    }
    compare(
        "multi_paste",
        IMAGES,
        layout="HWC",
        varying=regions,
        output_size=[15, 22],
        dtype=types.FLOAT,
    )
    first, second = ([picture(20, 30, seed=seed)] * 2 for seed in (1, 2))
    shares = {
        "shapes_rel": [np.float32([[1, 1], [0.33, 0.41]])] * 2,
        "in_anchors_rel": [np.float32([[0, 0], [0.29, 0.12]])] * 2,
        "out_anchors_rel": [np.float32([[0, 0], [0.58, 0.49]])] * 2,
    }
    compare("multi_paste", first, second, layout="HWC", varying=shares)
    compare(
        "multi_paste",
        first,
        second,
        layout="HWC",
        varying={"in_anchors_rel": shares["in_anchors_rel"]},
    )


@pytest.mark.parametrize(
    "options",
    [
        {"resize_shorter": 24, "crop": [16, 20], "mirror": 1},
        {"size": [30, 33], "crop_h": 9, "crop_w": 12, "crop_pos_x": 0.2, "mirror": 2},
        {"resize_x": 20, "resize_y": 10, "crop": [14, 14], "mirror": 3},
    ],
)
def test_resize_crop_mirror(options):
    compare("resize_crop_mirror", IMAGES, layout="HWC", steps=1, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"sizes": [11, 23], "axes": [0, 1]},
        {"scales": [0.7, 1.33], "axes": [2, 1], "size_rounding": "ceil", "alignment": [0.0]},
        {"scales": [1.9, 0.8, 0.55, 1.0], "size_rounding": "truncate"},
        {"sizes": [13], "axis_names": "W", "dtype": types.FLOAT},
        {"sizes": [6, 6], "axes": [0, 1], "roi_start": [1, 0], "roi_end": [3.5, 3]},
    ],
)
def test_tensor_resize(options):
    compare("tensor_resize", VOLUMES, layout="DHWC", steps=1, **options)


def test_tensor_resize_keeps_proportions():
    compare("tensor_resize", [noise((9, 20))], steps=1, sizes=[6, 6], mode="not_larger")


@pytest.mark.parametrize(
    ("name", "ndim", "options"),
    [
        ("translation", 2, {"offset": [3.0, -1.5]}),
        ("scale", 3, {"scale": [2.0], "ndim": 3, "center": [1.0, 2.0, 3.0]}),
        ("scale", 2, {"scale": [2.0, -0.5]}),
        ("rotation", 2, {"angle": 33.0, "center": [5.0, 7.0]}),
        ("rotation", 3, {"angle": -70.0, "axis": [1.0, 2.0, 3.0]}),
        ("shear", 2, {"angles": [20.0, -10.0], "center": [1.0, 4.0]}),
        ("shear", 3, {"shear": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]}),
        ("crop", 2, {"from_start": [1.0, 9.0], "from_end": [4.0, 2.0], "to_end": [7.0]}),
        ("crop", 2, {"from_start": [1.0, 9.0], "from_end": [4.0, 2.0], "absolute": True}),
    ],
)
@pytest.mark.parametrize("reverse_order", [False, True])
def test_transforms(name, ndim, options, reverse_order):
    def graph(fn, before):
        alone = getattr(fn.transforms, name)(**options)
        after = getattr(fn.transforms, name)(before, reverse_order=reverse_order, **options)
        return (
            alone,
            after,
            fn.transforms.combine(alone, before, after, reverse_order=reverse_order),
        )

    compare_graph(graph, [noise((ndim, ndim + 1), "f4", seed) for seed in (0, 1)], steps=1)


@pytest.mark.parametrize(
    "options",
    [
        {"M": 2.0},
        {"T": [1.0, 2.0, 3.0]},
        {"M": [1.0, 2, 3, 4, 5, 6], "T": 1.0},
        {"MT": [0.1, 0.2, 0.3, 4]},
    ],
)
@pytest.mark.parametrize("dtype", [types.FLOAT, types.UINT8])
def test_coord_transform(options, dtype):
    def graph(fn, points):
        return fn.coord_transform(points, dtype=translated(fn, dtype), **options)

    compare_graph(graph, [noise((50, 3)), noise((0, 3))], steps=1)
