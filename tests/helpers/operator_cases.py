"""How to call each operator on small samples, for `test_every_operator`.

Options are chosen to suit a sample of any size where they can, so that a kernel runs on the
smallest ones too. Enumerations and flags are left out: the test tries each of their values.
"""

import io
import json
import operator
from collections.abc import Callable
from typing import NamedTuple

import imagecodecs
import numpy as np
import pyarrow as pa
import soundfile

from dalilite import tfrecord, types
from tests.helpers import formats
from tests.helpers.archives import example, write_records, write_tar
from tests.helpers.support import as_bytes, encode, noise
from tests.helpers.videos import LOSSLESS, encoded


def _in_order(shape, dtype):
    """Values from 0 to 1 that grow along the last axis, as the corners of a box do."""
    values = np.random.default_rng(0).random(shape)
    return (np.sort(values) if shape else np.array(values)).astype(dtype)


def _few_values(shape, dtype):
    return np.array(noise(shape) % 3).astype(dtype)


class Kind(NamedTuple):
    """What an operator usually gets, and how to make samples of another shape or dtype."""

    shape: tuple
    dtype: str
    layout: str = ""
    make: Callable = noise


IMAGES = Kind((19, 37, 3), "uint8", "HWC")
GREY = Kind((6, 38, 1), "uint8", "HWC")
MAPS = Kind((5, 19, 3), "float32", "HWC")
VOLUMES = Kind((3, 5, 19, 1), "float32", "DHWC")
FRAMES = Kind((3, 5, 19, 3), "uint8", "FHWC")
MASKS = Kind((5, 37), "uint8", make=_few_values)
AUDIO = Kind((333,), "float32")
SPECTRA = Kind((17, 21), "float32", "ft")
BOXES = Kind((5, 4), "float32", make=_in_order)
POINTS = Kind((19, 2), "float32")
MATRICES = Kind((2, 3), "float32")
LABELS = Kind((), "int32", make=_few_values)
NUMBERS = Kind((37,), "float32")
WHOLES = Kind((37,), "int32")
SIZES = Kind((3,), "int64", make=lambda *how: np.array(_few_values(*how) * 9).astype(how[1]))


class Case(NamedTuple):
    """One way to call an operator.

    Attributes:
        inputs: From a sample, that sample's value of each input.
        files: For a reader: writes samples into the working folder, and gives more options.
    """

    kind: Kind
    options: dict
    inputs: Callable = lambda sample: [sample]
    files: Callable | None = None


def on(kind, *others, **options):
    """An operator on samples of `kind`, and on further inputs: arrays, or functions of a sample."""

    def inputs(sample):
        return [sample, *(other(sample) if callable(other) else other for other in others)]

    return Case(kind, options, inputs)


def source(**options):
    """An operator that has no input."""
    return Case(LABELS, options, inputs=lambda sample: [])


def decoder(kind, write, **options):
    return Case(kind, options, inputs=lambda sample: [write(sample)])


def reader(kind, files, **options):
    return Case(kind, options, inputs=lambda sample: [], files=files)


def _same(sample):
    return sample


def _reversed(sample):
    return np.flip(sample).copy()


def _a_label_each(boxes):
    return np.arange(boxes.size // 4, dtype=np.int32)


def is_picture(sample):
    return sample.dtype == np.uint8 and sample.shape[2:] in [(1,), (3,)] and sample.size > 0


def as_jpeg(sample):
    """Where the format cannot hold a sample, its bare bytes stand for a bad file."""
    return encode(sample) if is_picture(sample) else as_bytes(sample.tobytes())


def as_png(sample):
    return encode(sample, "PNG") if is_picture(sample) else as_bytes(sample.tobytes())


def as_sound(sample, format="WAV"):
    values = np.nan_to_num(sample.astype(np.float64)).clip(-999, 999).ravel() / 1000
    soundfile.write(stream := io.BytesIO(), values, 8000, "PCM_16", format=format)
    return as_bytes(stream.getvalue())


def as_video(sample):
    is_clip = sample.dtype == np.uint8 and sample.shape[3:] == (3,) and sample.size > 0
    return encoded(sample, LOSSLESS, "matroska") if is_clip else as_bytes(sample.tobytes())


def as_npy(sample):
    np.save(stream := io.BytesIO(), sample)
    return as_bytes(stream.getvalue())


def as_lz4(sample):
    return as_bytes(imagecodecs.lz4_encode(sample.tobytes()))


def _write(name, content):
    with open(name, "wb") as file:
        file.write(bytes(content))
    return name


def _each(samples, suffix, write):
    return [_write(f"{row}.{suffix}", write(sample)) for row, sample in enumerate(samples)]


def _path_of(sample):
    return as_bytes(_write(f"{sample.size}.bin", sample.tobytes()).encode())


def _plain_files(samples, folder):
    return {"files": _each(samples, "bin", np.ndarray.tobytes)}


def _videos(samples, _):
    return {"filenames": _each(samples, "mkv", as_video)}


def _arrays(samples, folder):
    return {"files": _each(samples, "npy", as_npy)}


def _pairs(samples, _):
    for suffix in "ab":
        _each(samples, suffix, np.ndarray.tobytes)
    return {"patterns": {"first": "*.a", "second": "*.b"}}


def _table(samples, _):
    cells = [sample.ravel() for sample in samples]
    return {"source": pa.table({"cells": cells, "files": [one.tobytes() for one in samples]})}


def _tar(samples, folder):
    members = [(f"{row}.bin", sample.tobytes()) for row, sample in enumerate(samples)]
    return {"paths": write_tar(folder / "all.tar", members)}


def _records(samples, folder):
    records = [
        example(raw=sample.tobytes(), numbers=list(range(sample.size))) for sample in samples
    ]
    return {"path": write_records(folder / "all.tfrecord", records)}


def _recordio(samples, folder):
    contents = [formats.image_record(sample.tobytes(), [1, 2]) for sample in samples]
    return {"path": formats.write_recordio(folder / "all.rec", contents)[0]}


def _datums(samples, folder):
    values = [formats.datum(sample.tobytes(), sample.size) for sample in samples]
    return {"path": formats.write_lmdb(folder / "datums", values)}


def _tensor_protos(samples, folder):
    values = [formats.tensor_protos(one.tobytes(), np.int32([one.size])) for one in samples]
    return {"path": formats.write_lmdb(folder / "tensors", values)}


def _fits_files(samples, _):
    return {"files": _each(samples, "fits", formats.fits_hdu)}


def _manifest(samples, folder):
    lines = [{"audio_filepath": name, "text": "a"} for name in _each(samples, "wav", as_sound)]
    return {"manifest_filepaths": _write("all.json", "\n".join(map(json.dumps, lines)).encode())}


def _frames(samples, folder):
    (folder / "video/0").mkdir(parents=True, exist_ok=True)
    for frame in range(len(samples) + 1):
        _write(folder / f"video/0/{frame}.jpg", as_jpeg(samples[0]))
    return {"file_root": folder / "video"}


def _coco(samples, folder):
    images, objects = [], []
    for number, name in enumerate(_each(samples, "jpg", as_jpeg)):
        height, width = (*samples[number].shape, 1, 1)[:2]
        images.append({"id": number, "file_name": name, "height": height, "width": width})
        outline = [[-1, -1, width + 1, 0, width / 2, height + 1]]
        objects.append(
            {"image_id": number, "category_id": 1, "bbox": [0, 0, 1, 1], "segmentation": outline}
        )
    content = {"images": images, "annotations": objects, "categories": [{"id": 1}]}
    return {"file_root": ".", "annotations_file": _write("all.json", json.dumps(content).encode())}


_FEATURES = {
    "raw": tfrecord.FixedLenFeature((), tfrecord.string, ""),
    "numbers": tfrecord.VarLenFeature(tfrecord.int64, 0),
}
_CHANCES = np.float32([0.25, 0.75])
_TURN = [0.9, 0.4, -2, -0.4, 0.9, 3]
_POSITIONS = noise((7, 21), "float32") / 3
_PAST_THE_EDGE = {"crop": [23, 41], "crop_pos_x": 0.3}
_MIDDLE = {"rel_start": [0.1, 0.2], "rel_shape": [0.7, 0.6], "axes": [0, 1]}
_POLYGONS = np.int32([[0, 0, 1], [1, 0, 0]])
_REDUCTIONS = "max", "mean", "mean_square", "min", "rms", "sum"

CASES = {
    "audio_resample": [on(AUDIO, in_rate=48000, out_rate=22050), on(POINTS, scale=0.777)],
    "batch_permutation": [source()],
    "bb_flip": [on(BOXES, vertical=1)],
    "bbox_paste": [on(BOXES, ratio=1.7)],
    "bbox_rotate": [on(BOXES, _a_label_each, angle=25.0, input_shape=[30, 50])],
    "box_encoder": [on(BOXES, _a_label_each, anchors=_in_order((19, 4), "f4").ravel().tolist())],
    "brightness": [on(IMAGES, brightness=1.3)],
    "brightness_contrast": [on(IMAGES, brightness=1.3, contrast=0.8)],
    "cast": [on(NUMBERS, dtype=types.INT16)],
    "cast_like": [on(NUMBERS, np.zeros(1, np.int16))],
    "cat": [on(IMAGES, _reversed, axis=1)],
    "clahe": [on(IMAGES, tiles_x=5, tiles_y=3, clip_limit=2.5)],
    "color_space_conversion": [on(IMAGES, image_type=types.RGB, output_type=types.YCbCr)],
    "color_twist": [on(IMAGES, hue=20, contrast=0.9)],
    "constant": [source(fdata=[1.5, -300.0]), source(idata=[300], shape=[0, 2])],
    "contrast": [on(IMAGES, contrast=1.4)],
    "coord_flip": [on(POINTS, flip_y=1)],
    "coord_transform": [on(POINTS, M=[0.5, 0.1, -0.2, 1.1], T=[3, 4]), on(POINTS, MT=_TURN)],
    "copy": [on(IMAGES)],
    "crop": [on(IMAGES, crop=[1, 1]), on(IMAGES, **_PAST_THE_EDGE, out_of_bounds_policy="pad")],
    "crop_mirror_normalize": [
        on(IMAGES, mean=[100.0], std=[57.0], mirror=1),
        on(IMAGES, **_PAST_THE_EDGE, out_of_bounds_policy="pad", mirror=1, output_layout=""),
    ],
    "cutmix": [on(IMAGES, _CHANCES), on(IMAGES, np.array(1, np.int32), num_classes=3)],
    "debayer": [on(GREY, blue_position=[1, 0])],
    "decoders.audio": [
        decoder(AUDIO, as_sound),
        decoder(AUDIO, lambda sample: as_sound(sample, "FLAC"), sample_rate=5000),
    ],
    "decoders.image": [decoder(IMAGES, as_jpeg), decoder(IMAGES, as_png)],
    "decoders.image_crop": [decoder(IMAGES, as_jpeg, crop=[1, 1])],
    "decoders.image_random_crop": [decoder(IMAGES, as_jpeg)],
    "decoders.image_slice": [decoder(IMAGES, as_jpeg, **_MIDDLE)],
    "decoders.inflate": [
        decoder(NUMBERS, as_lz4, shape=[37], dtype=types.FLOAT),
        decoder(WHOLES, as_lz4, shape=[4, 40], chunk_offsets=[0]),
    ],
    "decoders.mask": [decoder(GREY, as_png), decoder(GREY, as_jpeg, dtype=types.INT32)],
    "decoders.video": [decoder(FRAMES, as_video), decoder(FRAMES, as_video, frames=[4, 0])],
    "decoders.video_random_clip": [decoder(FRAMES, as_video, sequence_length=2)],
    "decoders.text": [on(Kind((37,), "uint8", make=_few_values))],
    "decoders.numpy": [decoder(MAPS, as_npy)],
    "dl_tensor_python_function": [on(IMAGES, function=_same)],
    "dump_image": [on(IMAGES)],
    "element_extract": [on(FRAMES, element_map=[0, 0])],
    "equalize": [on(IMAGES)],
    "erase": [
        on(IMAGES, anchor=[0, 0, 3, 30, 99, 99], shape=[1, 1, 5, 50, 2, 2], fill_value=[9]),
        on(MAPS, anchor=[1, 2], shape=[3, 9], noise_stddev=2.0),
    ],
    "expand_dims": [on(IMAGES, axes=[0])],
    "experimental.dilate": [on(IMAGES), on(IMAGES, mask_size=[31, 9], anchor=[30, 0])],
    "experimental.erode": [on(MAPS, mask_size=[2, 5], iterations=3)],
    "experimental.median_blur": [on(IMAGES), on(IMAGES, window_size=[17, 1])],
    "experimental.readers.fits": [reader(MAPS, _fits_files, hdu_indices=[1])],
    "experimental.remap": [on(IMAGES, _POSITIONS, _reversed(_POSITIONS))],
    "experimental.warp_perspective": [on(IMAGES, matrix=[*_TURN, 0.01, 0, 1], size=[9, 21])],
    "external_source": [
        reader(IMAGES, lambda samples, _: {"source": [samples[:2]], "cycle": True})
    ],
    "filter": [on(MAPS, noise((3, 5), "float32")), on(VOLUMES, noise((2, 1, 1), "float32"))],
    "flip": [on(IMAGES, vertical=1)],
    "full": [on(LABELS, shape=[3, 5]), on(POINTS, shape=[2, 19, 2])],
    "full_like": [on(IMAGES, np.int32([1, 2, 300]))],
    "gaussian_blur": [on(IMAGES, sigma=[1.7]), on(VOLUMES, window_size=[3])],
    "get_property": [on(IMAGES, key="layout")],
    "grid_mask": [on(IMAGES, tile=5, angle=0.3)],
    "hsv": [on(IMAGES, hue=30, value=0.8)],
    "hue": [on(IMAGES, hue=-45)],
    "io.file.read": [decoder(NUMBERS, _path_of)],
    "jitter": [on(IMAGES, nDegree=5)],
    "jpeg_compression_distortion": [on(IMAGES, quality=35)],
    "kaldi_fbank": [
        on(AUDIO, frame_length=0.125, frame_shift=0.0625, snip_edges=False, use_energy=True),
        on(AUDIO, frame_length=2.125, frame_shift=1, round_to_power_of_two=False, dither=1, seed=1),
    ],
    "laplacian": [on(IMAGES, window_size=[5])],
    "lookup_table": [on(IMAGES, keys=[1, 99], values=[0.5, 2.0])],
    "mel_filter_bank": [on(SPECTRA, nfilter=5)],
    "mfcc": [on(SPECTRA, n_mfcc=5), on(SPECTRA, axis=-1)],
    "mixup": [on(IMAGES, _CHANCES)],
    "multi_paste": [
        on(IMAGES, _reversed, shapes_rel=[1, 1, 0.5, 0.4]),
        on(IMAGES, in_ids=[0], output_size=[23, 9]),
    ],
    "nn.avg_pool2d": [on(MAPS, kernel_size=3, padding=1)],
    "nn.batch_norm": [on(MAPS, running_mean=np.zeros(3), running_var=np.ones(3))],
    "nn.bias_add": [on(MAPS, bias=np.ones(3))],
    "nn.conv2d": [on(MAPS, weight=noise((5, 3, 3, 3), "float32"), padding=1)],
    "nn.linear": [on(MAPS, weight=noise((5, 3), "float32"))],
    "nn.lrn": [on(MAPS, size=3)],
    "nn.max_pool2d": [on(MAPS, kernel_size=3, padding=1)],
    "nn.relu": [on(MAPS)],
    "nn.relu6": [on(MAPS)],
    "noise.gaussian": [on(IMAGES, stddev=9.0)],
    "noise.salt_and_pepper": [on(IMAGES, prob=0.5)],
    "noise.shot": [on(IMAGES)],
    "nonsilent_region": [on(AUDIO, window_length=150)],
    "normalize": [on(IMAGES, axes=[0, 1]), on(MAPS, mean=3.0)],
    "one_hot": [on(LABELS, num_classes=3), on(MASKS, num_classes=2, axis=0)],
    "ones": [source(shape=[3, 5])],
    "ones_like": [on(IMAGES)],
    "pad": [on(IMAGES, align=[16], axes=[0, 1], fill_value=7)],
    "paste": [on(IMAGES, ratio=1.3, fill_value=[9], min_canvas_size=3)],
    "peek_image_shape": [decoder(IMAGES, as_jpeg)],
    "per_frame": [on(FRAMES)],
    "permute_batch": [on(IMAGES, indices=[1, 0])],
    "pillow.autocontrast": [on(IMAGES)],
    **{
        f"pillow.{name}": [on(IMAGES, factor=1.4), on(GREY, factor=0.3)]
        for name in ("brightness", "contrast", "saturation", "sharpness")
    },
    "pillow.equalize": [on(IMAGES)],
    "pillow.gaussian_blur": [on(IMAGES, radius=3.3)],
    "pillow.grayscale": [on(IMAGES)],
    "pillow.hue": [on(IMAGES, shift=0.2)],
    "pillow.posterize": [on(IMAGES, bits=3)],
    "pillow.solarize": [on(IMAGES)],
    "pillow.solarize_add": [on(IMAGES, addend=50)],
    "pillow.transform": [on(IMAGES, coefficients=_TURN, size=[9, 21], fill=[7])],
    "power_spectrum": [on(SPECTRA, nfft=32), on(AUDIO)],
    "preemphasis_filter": [on(AUDIO)],
    "python_function": [on(IMAGES, function=_same)],
    "random.beta": [on(NUMBERS, alpha=0.4, beta=2.0)],
    "random.choice": [on(POINTS, shape=[3]), on(LABELS, p=[0.5, 0.5])],
    "random.coin_flip": [on(NUMBERS)],
    "random.normal": [on(NUMBERS), source(shape=[2, 0])],
    "random.uniform": [on(NUMBERS), source(values=[1, 5, 9], shape=[3, 2])],
    "random_iou_crop": [on(BOXES, lambda _: np.int64([3, 2]))],
    "random_bbox_crop": [
        on(BOXES, _a_label_each, scaling=[0.3, 1], thresholds=[0.1], total_num_attempts=9),
        on(BOXES, crop_shape=[5, 5], input_shape=[9, 3], total_num_attempts=9),
    ],
    "random_crop_generator": [on(SIZES)],
    "random_resized_crop": [on(IMAGES, size=[17, 21])],
    "readers.caffe": [reader(NUMBERS, _datums)],
    "readers.caffe2": [reader(NUMBERS, _tensor_protos, label_type=1, num_labels=40)],
    "readers.mxnet": [reader(NUMBERS, _recordio)],
    "readers.coco": [reader(IMAGES, _coco, pixelwise_masks=True)],
    "readers.dataset": [reader(IMAGES, lambda samples, _: {"source": samples})],
    "readers.file": [reader(NUMBERS, _plain_files)],
    "readers.matched": [reader(NUMBERS, _pairs)],
    "readers.mix": [reader(IMAGES, lambda samples, _: {"source": samples})],
    "readers.nemo_asr": [reader(AUDIO, _manifest, sample_rate=5000)],
    "readers.numpy": [reader(MAPS, _arrays), reader(MAPS, _arrays, roi_end=[3], roi_axes=[0])],
    "readers.sequence": [reader(IMAGES, _frames, sequence_length=2)],
    "readers.table": [reader(NUMBERS, _table)],
    "readers.tfrecord": [reader(NUMBERS, _records, features=_FEATURES)],
    "readers.video": [reader(FRAMES, _videos, sequence_length=1)],
    "readers.video_resize": [reader(FRAMES, _videos, sequence_length=1, size=[4, 9])],
    "experimental.readers.video": [reader(FRAMES, _videos, sequence_length=1)],
    "readers.webdataset": [reader(NUMBERS, _tar, ext=["bin"])],
    **{f"reductions.{name}": [on(MAPS, axes=[0, 1])] for name in _REDUCTIONS},
    "reductions.std_dev": [on(MAPS, np.array(3, np.float32), axes=[1])],
    "reductions.variance": [on(MAPS, np.array(3, np.float32))],
    "reinterpret": [on(Kind((5, 8), "uint8"), dtype=types.INT8)],
    "reshape": [on(IMAGES, shape=[-1, 1], layout="WC"), on(IMAGES, src_dims=[2, -1, 0, 1])],
    "resize": [on(IMAGES, resize_x=21, resize_y=17), on(VOLUMES, size=[2, -9, 0])],
    "resize_crop_mirror": [
        on(IMAGES, resize_shorter=11, **_PAST_THE_EDGE, mirror=3),
        on(IMAGES, size=[0, 0], crop=[23, 5], interp_type=types.INTERP_NN),
    ],
    "roi_random_crop": [on(IMAGES, crop_shape=[1, 1, 1], roi_start=[0] * 3, roi_end=[1] * 3)],
    "rotate": [on(IMAGES, angle=23.0, fill_value=9)],
    "saturation": [on(IMAGES, saturation=0.4)],
    "segmentation.random_mask_pixel": [on(MASKS, foreground=1)],
    "segmentation.random_object_bbox": [on(MASKS), on(MASKS, classes=[1, 2], k_largest=2)],
    "segmentation.select_masks": [
        Case(POINTS, {}, lambda vertices: [np.int32([1, 0]), _POLYGONS, vertices]),
        Case(Kind((2, 3), "int32", make=_in_order), {}, lambda one: [np.int32([0]), one, one]),
        on(Kind((1,), "int32", make=_in_order), _POLYGONS, noise((3, 2), "float32")),
    ],
    "sequence_rearrange": [on(FRAMES, new_order=[0, 0])],
    "shapes": [on(IMAGES)],
    "slice": [
        on(IMAGES, **_MIDDLE),
        on(IMAGES, start=[-3, -41], shape=[5, 99], axes=[0, 1], out_of_bounds_policy="pad"),
        on(AUDIO, rel_start=[0.5], axes=[0]),
    ],
    "spectrogram": [
        on(AUDIO, nfft=32, window_length=30, window_step=7),
        on(AUDIO, window_length=7),
    ],
    "sphere": [on(IMAGES)],
    "squeeze": [on(GREY, axes=[2])],
    "ssd_random_crop": [on(IMAGES, _in_order((5, 4), "float32"), np.arange(5, dtype=np.int32))],
    "stack": [on(IMAGES, _reversed, axis=-1)],
    "tensor_resize": [on(MAPS, scales=[0.61, 1.77], axes=[0, 1])],
    "to_decibels": [on(SPECTRA)],
    "transforms.combine": [on(MATRICES, _reversed)],
    "transforms.crop": [source(from_end=[3.0, 4.0]), on(MATRICES, to_end=[3.0, 4.0])],
    "transforms.rotation": [on(MATRICES, angle=31.0, center=[3.0, 4.0])],
    "transforms.scale": [on(MATRICES, scale=[3.0, 4.0], center=[3.0, 4.0])],
    "transforms.shear": [on(MATRICES, angles=[3.0, 4.0])],
    "transforms.translation": [on(MATRICES, offset=[3.0, 4.0])],
    "transpose": [on(IMAGES, perm=[1, 2, 0]), on(SPECTRA)],
    "warp_affine": [on(IMAGES, matrix=_TURN, size=[9, 21])],
    "water": [on(IMAGES)],
    "zeros": [source(shape=[3, 5])],
    "zeros_like": [on(IMAGES)],
}
"""By each operator's name within `fn`."""

_ONE_OPERAND = (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh"),
    *("exp", "fabs", "floor", "log", "log10", "log2", "rsqrt", "sin", "sinh", "sqrt", "tan"),
    "tanh",
)
MATH_CASES = {
    **{name: [on(NUMBERS)] for name in _ONE_OPERAND},
    **{name: [on(NUMBERS, _reversed)] for name in ("atan2", "fpow", "max", "min", "pow")},
    "clamp": [on(MAPS, np.float32([1, 2, 3]), _reversed)],
}
"""By each function's name within `dalilite.math`."""

_TWO_OPERANDS = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"),
    *("lshift", "rshift", "lt", "le", "eq", "ne"),
)
SYNTAX_CASES = {
    **{name: (getattr(operator, f"__{name}__"), on(WHOLES, _reversed)) for name in _TWO_OPERANDS},
    **{name: (getattr(operator, name), on(WHOLES)) for name in ("neg", "invert", "abs")},
    "getitem": (lambda data: data[::-1, 0, 1:], on(IMAGES)),
    "property": (lambda data: data.property("layout"), on(IMAGES)),
    "source_info": (lambda data: data.source_info(), on(IMAGES)),
    "shape": (lambda data: data.shape(), on(IMAGES)),
}
"""By the name of each piece of syntax: a function of nodes that uses it, and a case."""
