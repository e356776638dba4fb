"""The values of smaller operators, against plain NumPy and SciPy, in guarded memory."""

import io

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.stats

from dalilite import fn, pipeline_def, types
from dalilite.tensors import TensorCPU
from tests.helpers.support import as_bytes, corners, encode, noise, run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")

IMAGE = noise((21, 38, 3))
FLOATS = noise((4, 5, 6), np.float32)
FRAMES = TensorCPU(noise((4, 2, 3, 1)), "FHWC")
POINTS = noise((19, 2), np.float32)
BOXES = corners(7)
LUMA = np.array([0.299, 0.587, 0.114])


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def assert_near(actual, expected, dtype=np.float32):
    """Floats are within 1e-4 of the largest magnitude, and bytes within one step."""
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    if dtype == np.uint8:
        np.testing.assert_allclose(actual, np.rint(expected.clip(0, 255)), atol=1, rtol=0)
    else:
        np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max(), rtol=0)


def drawn(graph, count=2000):
    """Each output of a graph without inputs, as an array with a row for each sample."""
    outputs = run(lambda fn, _: graph(), [np.zeros(1)] * count)
    return [np.array(samples(output)) for output in outputs]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: fn.copy(IMAGE), IMAGE),
        (lambda: fn.shapes(IMAGE), np.int64([21, 38, 3])),
        (lambda: fn.shapes(noise((300, 2)), dtype=types.UINT8), np.uint8([255, 2])),
        (lambda: fn.expand_dims(IMAGE, axes=[0, 3]), IMAGE[None, :, :, None]),
        (lambda: fn.reinterpret(FLOATS, dtype=types.INT16), FLOATS.view(np.int16)),
        (lambda: fn.reinterpret(IMAGE, shape=[-1], dtype=types.INT8), IMAGE.view("i1").ravel()),
        (lambda: fn.zeros_like(FLOATS), np.zeros_like(FLOATS)),
        (lambda: fn.ones_like(IMAGE, dtype=types.FLOAT16), np.ones(IMAGE.shape, np.float16)),
        (lambda: fn.full(np.int16([1, 2]), shape=[3, 2]), np.full((3, 2), [1, 2], np.int16)),
        (
            lambda: fn.full_like(IMAGE, np.float32([-4, 2.5, 300])),
            np.full_like(IMAGE, [0, 3, 255]),
        ),
        (lambda: fn.element_extract(FRAMES, element_map=[2]), np.asarray(FRAMES)[2]),
        (lambda: fn.sequence_rearrange(FRAMES, new_order=[3, 0, 3]), np.asarray(FRAMES)[[3, 0, 3]]),
        (lambda: fn.get_property(FRAMES, key="layout"), as_bytes(b"FHWC")),
        (lambda: fn.reductions.min(IMAGE, axes=[1]), IMAGE.min(axis=1)),
        (lambda: fn.reductions.sum(IMAGE, axes=[0, 2]), IMAGE.sum(axis=(0, 2), dtype=np.uint64)),
        (
            lambda: fn.one_hot(np.int8([2, 0, 5, -1]), num_classes=3, off_value=-1),
            np.float32([[-1, -1, 1], [1, -1, -1], [-1, -1, -1], [-1, -1, -1]]),
        ),
        (
            lambda: fn.lookup_table(np.int16([7, -1, 300, 0]), keys=[7, 300], values=[0.5, 2]),
            np.float32([0.5, 0, 2, 0]),
        ),
        (
            lambda: fn.color_space_conversion(IMAGE, image_type=types.RGB, output_type=types.BGR),
            IMAGE[..., ::-1],
        ),
    ],
)
def test_exact_results(call, expected):
    assert_same(call(), expected)


def test_zeros_and_ones_have_their_shape_and_type():
    zeros, ones = drawn(lambda: (fn.zeros(shape=[2, 3]), fn.ones(dtype=types.FLOAT)), count=2)
    assert_same(zeros, np.zeros((2, 2, 3), np.int32))
    assert_same(ones, np.ones(2, np.float32))


@pytest.mark.parametrize(
    "value", [np.uint8(7), np.int16(0x0101), np.int16(1), np.int64(-1), np.float32(-0.0)]
)
def test_a_large_sample_is_filled_whether_or_not_the_values_bytes_are_equal(value):
    filled = fn.full_like(np.zeros((3001, 2003), value.dtype), np.array(value))
    assert filled.tobytes() == value.tobytes() * 3001 * 2003


def test_per_frame_gives_each_frame_its_own_option():
    frames, gains = noise((3, 4, 5, 3), np.float32), np.float32([0, 1, 2.5])

    def graph(fn, video, values):
        return fn.brightness(video, brightness=fn.per_frame(values))

    (actual,) = run(graph, [frames], [gains], layout="FHWC")
    assert_near(actual.at(0), frames * gains[:, None, None, None])


def test_the_numpy_decoder_reads_what_numpy_saved():
    np.save(stream := io.BytesIO(), np.asfortranarray(FLOATS))
    assert_same(fn.decoders.numpy(as_bytes(stream.getvalue())), FLOATS)


def test_a_dlpack_function_sees_the_samples():
    class Capsule:
        def __init__(self, capsule):
            self.capsule = capsule

        def __dlpack__(self, **options):
            return self.capsule

    def negate(tensor):
        return -np.from_dlpack(tensor if hasattr(tensor, "__dlpack__") else Capsule(tensor))

    def graph(fn, data):
        return fn.dl_tensor_python_function(data, function=negate, batch_processing=False)

    assert_same(run(graph, [FLOATS])[0].at(0), -FLOATS)


def test_a_sequence_has_consecutive_frames(tmp_path):
    frames = noise((4, 5, 6, 3))
    (tmp_path / "clip").mkdir()
    for number, frame in enumerate(frames):
        (tmp_path / f"clip/{number}.png").write_bytes(encode(frame, "PNG"))

    def graph():
        return fn.readers.sequence(file_root=tmp_path, sequence_length=2, stride=2)

    assert_same(pipeline_def(graph, batch_size=2)().run()[0].as_array(), frames[[[0, 2], [1, 3]]])


def test_second_moments():
    values, mean = FLOATS.astype(np.float64), FLOATS.mean(axis=1, keepdims=True)
    assert_near(fn.reductions.mean_square(FLOATS, axes=[1]), (values**2).mean(axis=1))
    assert_near(fn.reductions.variance(FLOATS, mean, axes=[1], ddof=1), values.var(axis=1, ddof=1))


@pytest.mark.parametrize(("axis", "nfft", "power"), [(-1, 64, 2), (-1, 37, 1), (0, 8, 2)])
def test_power_spectrum_is_scipys(axis, nfft, power):
    signals = noise((5, 50), np.float32)
    expected = abs(scipy.fft.rfft(signals.astype(np.float64), nfft, axis)) ** power
    assert_near(fn.power_spectrum(signals, axis=axis, nfft=nfft, power=power), expected)


def test_brightness_and_contrast():
    brighter = fn.brightness(IMAGE, brightness=1.3, brightness_shift=-0.1)
    assert_near(brighter, IMAGE * 1.3 - 25.5, np.uint8)
    assert_near(fn.contrast(IMAGE, contrast=1.4), 128 + 1.4 * (IMAGE - 128.0), np.uint8)


def turned_in_yiq(image, degrees, saturation):
    to_yiq = np.array([LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
    y, i, q = np.moveaxis(image @ to_yiq.T, -1, 0)
    chroma = (i + 1j * q) * saturation * np.exp(-1j * np.radians(degrees))
    return np.stack([y, chroma.real, chroma.imag], axis=-1) @ np.linalg.inv(to_yiq).T


def test_hue_and_saturation_act_on_the_chroma_of_yiq():
    turned = turned_in_yiq(IMAGE, 40, 0.7)
    assert_near(fn.hsv(IMAGE, hue=40, saturation=0.7, value=0.8), 0.8 * turned, np.uint8)
    twisted = fn.color_twist(IMAGE, hue=40, saturation=0.7, brightness=0.8, contrast=1.2)
    assert_near(twisted, 0.8 * (128 + 1.2 * (turned - 128)), np.uint8)


def test_grey_and_studio_range_ycbcr_follow_bt_601():
    luma = IMAGE @ LUMA
    blue, red = (IMAGE[..., 2] - luma) / 1.772, (IMAGE[..., 0] - luma) / 1.402
    ycbcr = np.dstack([luma * 219, blue * 224, red * 224]) / 255 + [16, 128, 128]
    for space, expected in (types.GRAY, luma[..., None]), (types.YCbCr, ycbcr):
        actual = fn.color_space_conversion(IMAGE, image_type=types.RGB, output_type=space)
        assert_near(actual, expected, np.uint8)


def sampled(image, y, x):
    """Bilinear, at places that count from the first pixel's corner, with zeros outside."""
    planes = [
        scipy.ndimage.map_coordinates(plane, [y - 0.5, x - 0.5], order=1, mode="grid-constant")
        for plane in np.moveaxis(image.astype(np.float64), -1, 0)
    ]
    return np.dstack(planes)


def test_water_shifts_by_waves():
    y, x = np.indices(IMAGE.shape[:2])
    waves = {"ampl_x": 3, "freq_x": 0.3, "phase_x": 1, "ampl_y": 2, "freq_y": 0.2}
    expected = sampled(IMAGE, y + 2 * np.cos(0.2 * x), x + 3 * np.sin(0.3 * y + 1))
    assert_near(fn.water(IMAGE, **waves, interp_type=types.INTERP_LINEAR), expected, np.uint8)


def test_sphere_magnifies_the_centre():
    centre = np.array(IMAGE.shape[:2])[:, None, None] / 2
    offsets = np.indices(IMAGE.shape[:2]) + 0.5 - centre
    expected = sampled(IMAGE, *(centre + offsets * np.hypot(*offsets) / 19))
    assert_near(fn.sphere(IMAGE, interp_type=types.INTERP_LINEAR), expected, np.uint8)


def test_grid_mask_clears_a_square_of_each_tile():
    y, x = np.indices(IMAGE.shape[:2])
    is_cleared = ((x - 3) % 8 < 3) & (y % 8 < 3)
    actual = fn.grid_mask(IMAGE, tile=8, ratio=0.3, shift_x=3)
    assert_same(actual, np.where(is_cleared[..., None], 0, IMAGE))


def test_tensor_resize_interpolates_between_pixel_centres():
    expected = scipy.ndimage.zoom(FLOATS, [2, 3, 1], order=1, mode="nearest", grid_mode=True)
    assert_near(fn.tensor_resize(FLOATS, scales=[2, 3], axes=[0, 1]), expected)


def test_boxes_are_flipped_and_pasted():
    left, top, right, bottom = BOXES.T
    flipped = np.column_stack([1 - right, 1 - bottom, 1 - left, 1 - top])
    assert_near(fn.bb_flip(BOXES, vertical=1, ltrb=True), flipped)
    sized = np.column_stack([left, top, right - left, bottom - top])
    assert_near(fn.bb_flip(sized), np.column_stack([1 - right, top, sized[:, 2:]]))
    pasted = fn.bbox_paste(BOXES, ratio=4, paste_x=1, paste_y=0.2, ltrb=True)
    assert_near(pasted, (BOXES + np.tile([3, 0.6], 2)) / 4)


def test_a_rotated_box_holds_its_turned_corners():
    boxes = np.float32([[40, 30, 60, 45], [45, 20, 50, 50]])
    points = boxes[:, [0, 2, 0, 2]] - 50 + 1j * (boxes[:, [1, 1, 3, 3]] - 40)
    turned = points * np.exp(-1j * np.radians(30)) + (50 + 40j)  # y points down.
    x, y = turned.real, turned.imag
    expected = np.column_stack([x.min(1), y.min(1), x.max(1), y.max(1)])
    options = {"input_shape": [80, 100], "keep_size": True, "bbox_normalized": False}
    assert_near(fn.bbox_rotate(boxes, angle=30, **options), expected)


def test_coord_transform_multiplies_and_adds():
    matrix, shift = noise((3, 2), np.float32), np.float32([1, 2, 3])
    assert_near(fn.coord_transform(POINTS, M=matrix.ravel(), T=shift), POINTS @ matrix.T + shift)


CENTRE = np.array([3.0, -4.0])
COSINE, SINE = np.cos(np.radians(31)), np.sin(np.radians(31))


@pytest.mark.parametrize(
    ("name", "options", "move"),
    [
        ("translation", {"offset": [3, -4]}, lambda points: points + CENTRE),
        ("scale", {"scale": [2, 5], "center": CENTRE}, lambda p: (p - CENTRE) * [2, 5] + CENTRE),
        ("rotation", {"angle": 31}, lambda points: points @ [[COSINE, SINE], [-SINE, COSINE]]),
        ("shear", {"shear": [2, 0.5]}, lambda points: points + points[:, ::-1] * [2, 0.5]),
        (
            "crop",
            {"from_start": CENTRE, "from_end": CENTRE + 2, "to_start": [1, 1], "to_end": [5, 7]},
            lambda points: (points - CENTRE) * [2, 3] + 1,
        ),
    ],
)
def test_a_transform_follows_the_one_that_it_is_given(name, options, move):
    before = noise((2, 3), np.float32) / 50
    matrix = getattr(fn.transforms, name)(before, **options)
    points = np.column_stack([POINTS, np.ones(len(POINTS), np.float32)])
    assert_near(points @ matrix.T, move(points @ before.T))


def test_transforms_combine_from_the_first_on():
    first, second = noise((2, 3), np.float32), noise((2, 3), np.float32, seed=1)
    assert_near(fn.transforms.combine(first, second), second @ np.vstack([first, [0, 0, 1]]))
    reverse = fn.transforms.combine(first, second, reverse_order=True)
    assert_near(reverse, first @ np.vstack([second, [0, 0, 1]]))


@pytest.mark.parametrize(("alpha", "beta"), [(0.4, 2.0), (5.0, 1.0)])
def test_beta_has_scipys_distribution(alpha, beta):
    values = fn.random.beta(np.zeros(5000), alpha=alpha, beta=beta, seed=1)
    assert scipy.stats.kstest(values, scipy.stats.beta(alpha, beta).cdf).pvalue > 1e-3


def test_choice_follows_its_chances():
    items, chances = np.int16([[1, 2], [3, 4], [5, 6]]), np.array([0.5, 0.2, 0.3])
    chosen = fn.random.choice(items, p=chances, shape=[5000], seed=1)
    counts = (chosen[:, None] == items).all(axis=2).sum(axis=0)
    assert scipy.stats.chisquare(counts, 5000 * chances).pvalue > 1e-3


def test_salt_and_pepper_overwrite_their_shares_of_whole_pixels():
    grey = np.full((100, 100, 3), 7, np.uint8)
    pixels = fn.noise.salt_and_pepper(grey, prob=0.2, salt_vs_pepper=0.25, seed=1).reshape(-1, 3)
    counts = [(pixels == value).all(axis=1).sum() for value in (7, 255, 0)]
    assert scipy.stats.chisquare(counts, [8000, 500, 1500]).pvalue > 1e-3


def test_generated_windows_have_their_area_and_ratio_and_lie_anywhere_inside():
    ranges = {"random_area": [0.1, 0.3], "random_aspect_ratio": [0.5, 2]}
    anchor, shape = drawn(lambda: tuple(fn.random_crop_generator(np.int32([900, 1200]), **ranges)))
    height, width = shape.T
    room = [900, 1200] - shape
    assert ((anchor >= 0) & (anchor <= room)).all()
    area, log_ratio = height * width / (900 * 1200), np.log2(width / height)
    for share in (area - 0.1) / 0.2, (log_ratio + 1) / 2, *(anchor / room).T:
        assert scipy.stats.kstest(share, "uniform").pvalue > 1e-3


def test_a_window_around_a_region_takes_each_start_that_holds_most_of_it():
    region = {"roi_start": [4, 2], "roi_end": [7, 12], "in_shape": [11, 20]}
    (starts,) = drawn(lambda: fn.roi_random_crop(crop_shape=[8, 6], **region))
    assert set(map(tuple, starts)) == {(y, x) for y in range(4) for x in range(2, 7)}


def test_ssd_random_crop_keeps_boxes_on_what_they_showed():
    image = np.indices((200, 300), np.float32).transpose(1, 2, 0)[..., ::-1] / np.float32(
        [300, 200]
    )
    labels = np.arange(len(BOXES), dtype=np.int32)
    outputs = fn.ssd_random_crop([image] * 30, BOXES, labels, seed=1)
    assert len({crop.shape for crop in outputs[0]}) > 9
    for crop, boxes, kept in zip(*outputs, strict=True):
        start, end = np.tile(crop[0, 0], 2), np.tile(crop[-1, -1] + [1 / 300, 1 / 200], 2)
        assert len(kept)
        # The window is cut at whole pixels, and the boxes follow it before that rounding.
        expected = BOXES[kept].clip(start, end)
        np.testing.assert_allclose(start + boxes * (end - start), expected, atol=1 / 200)
