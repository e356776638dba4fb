"""A case for each operator, and the inputs that `bench.operators` runs them on."""

import functools
import importlib
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from tests.helpers import formats
from tests.helpers.archives import example, write_records, write_tar
from tests.helpers.operator_cases import as_lz4
from tests.helpers.recipes import annotate
from tests.helpers.support import as_bytes, corners, encode, noise, picture
from tests.helpers.videos import VP9, encoded, numbered


class Input(NamedTuple):
    """One batch for each input of an operator. The first has the layout."""

    layout: str
    batches: list[list[np.ndarray]]


def _images(count: int, height: int, width: int, channels: int, dtype: str = "uint8") -> Input:
    image = picture(height, width, channels).astype(dtype)
    return Input("HWC", [[image.copy() for _ in range(count)]])


def _noise(layout: str, count: int, shape: tuple[int, ...], dtype: str) -> Input:
    return Input(layout, [[noise(shape, dtype, seed) for seed in range(count)]])


def _changed(name: str, change: Callable[[np.ndarray], np.ndarray], layout: str = "") -> Input:
    first, *others = INPUTS[name]().batches[0]
    return Input(layout, [[change(first)] * (1 + len(others))])


def _boxes(count: int, each: int) -> Input:
    return Input("", [[corners(each)] * count, [np.arange(each, dtype=np.int32)] * count])


def _written(
    save: Callable[[io.BytesIO, np.ndarray], object],
) -> Callable[[np.ndarray], np.ndarray]:
    def write(array: np.ndarray) -> np.ndarray:
        save(stream := io.BytesIO(), array)
        return as_bytes(stream.getvalue())

    return write


@functools.cache
def _webm() -> np.ndarray:
    """VP9, which DALI decodes on the CPU too."""
    return encoded(numbered(64, 240, 320), VP9, "webm")


def _mask(image: np.ndarray) -> np.ndarray:
    y, x = np.indices(image.shape[:2], sparse=True)
    return (y * 5 // len(image) % 2 * (x * 7 // image.shape[1] % 3)).astype(np.uint8)


def _with_maps(name: str) -> Input:
    """Images, and the maps of a lens's barrel distortion."""
    (images,) = INPUTS[name]().batches
    middle = np.reshape(images[0].shape[:2], (2, 1, 1)) / 2
    offsets = np.indices(images[0].shape[:2]) - middle
    y, x = np.float32(middle + offsets * (0.9 + 0.1 * np.square(offsets / middle).sum(axis=0)))
    return Input("HWC", [images, [x] * len(images), [y] * len(images)])


def _compressed(name: str) -> Input:
    """Images of four levels as LZ4 blocks, and their shapes."""
    images = _changed(name, lambda image: image >> 6).batches[0]
    return Input("", [list(map(as_lz4, images)), [np.int32(one.shape) for one in images]])


_FLAC = _written(lambda file, clip: soundfile.write(file, clip / 999, 16000, format="FLAC"))
_POLYGONS = [np.int32([3, 1]), np.int32([[at, 9 * at, 9 * at + 9] for at in range(7)])]

INPUTS: dict[str, Callable[[], Input]] = {
    "tiny": lambda: _images(128, 29, 37, 3),
    "medium": lambda: _images(16, 331, 467, 3),
    "float": lambda: _images(16, 331, 467, 3, "float32"),
    "grey": lambda: _images(16, 414, 302, 1),
    "four": lambda: _images(8, 263, 349, 4, "float32"),
    "clips.webm": lambda: Input("", [[_webm()] * 4]),
    "photo": lambda: _images(1, 3024, 4032, 3),
    "volume": lambda: _noise("DHWC", 2, (67, 93, 81, 1), "float32"),
    "frames": lambda: _noise("FHWC", 8, (8, 97, 131, 3), "uint8"),
    "short": lambda: _noise("", 64, (4001,), "float32"),
    "long": lambda: _noise("", 4, (1_000_003,), "float32"),
    "spectra": lambda: Input("ft", [[abs(noise((257, 803), "float32"))] * 16]),
    "labels": lambda: Input("", [[np.array(at % 10, np.int32) for at in range(128)]]),
    "captions": lambda: Input("", [[as_bytes("un café près de la gare".encode())] * 128]),
    "sizes": lambda: Input("", [[np.int64([375, 500, 3])] * 128]),
    "few-boxes": lambda: _boxes(64, 7),
    "many-boxes": lambda: _boxes(8, 900),
    "points": lambda: _noise("", 16, (50_001, 2), "float32"),
    "polygons": lambda: Input("", [[one] * 64 for one in [*_POLYGONS, noise((63, 2), "f4")]]),
    **{
        f"{name}.mask": functools.partial(_changed, name, _mask)
        for name in ("tiny", "medium", "photo")
    },
    **{
        f"{name}.jpg": functools.partial(_changed, name, encode)
        for name in ("tiny", "medium", "grey", "photo")
    },
    **{
        f"{name}.png": functools.partial(_changed, name, lambda image: encode(_mask(image), "PNG"))
        for name in ("tiny", "medium", "photo")
    },
    **{
        f"{name}.maps": functools.partial(_with_maps, name)
        for name in ("tiny", "medium", "float", "grey", "photo")
    },
    **{f"{name}.lz4": functools.partial(_compressed, name) for name in ("tiny", "medium")},
    **{f"{name}.flac": functools.partial(_changed, name, _FLAC) for name in ("short", "long")},
    **{
        f"{name}.npy": functools.partial(_changed, name, _written(np.save))
        for name in ("tiny", "float")
    },
}

BYTES = "tiny medium photo"
RGB = f"{BYTES} float"
FLAT = f"{RGB} grey four"
ANY = f"{FLAT} volume"
JPEGS = "tiny.jpg medium.jpg grey.jpg photo.jpg"
MASKS = "tiny.mask medium.mask photo.mask"
MAPS = "tiny.maps medium.maps float.maps grey.maps photo.maps"
BOXES = "few-boxes many-boxes"
AUDIO = "short long"
NOTHING = "labels"


class Case(NamedTuple):
    """`call` takes the operator, its library and the inputs. `inputs` are names in `INPUTS`.

    In `CASES`, its key is the operator's name, and after a space what tells several cases apart.
    """

    inputs: str
    call: Callable[..., Any]


def plain(inputs: str, **options: Any) -> Case:
    """The operator on its first input. Text such as ``"types.FLOAT"`` is looked up."""

    def call(op: Any, dali: Any, first: Any, *_: Any) -> Any:
        return op(first, **_looked_up(dali, options))

    return Case(inputs, call)


def source(**options: Any) -> Case:
    """An operator that has no input."""
    return Case(NOTHING, lambda op, dali, _: op(**_looked_up(dali, options)))


def _looked_up(dali: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: getattr(dali.types, value[6:]) if str(value).startswith("types.") else value
        for name, value in options.items()
    }


def _invert(output: np.ndarray, image: np.ndarray) -> None:
    target, source = output.reshape(-1), image.reshape(-1)
    for at in range(len(source)):
        target[at] = 255 - source[at]


def _with_numba(_: None, dali: Any, images: Any) -> Any:
    plugin = importlib.import_module(f"{dali.__name__}.plugin.numba")
    kinds = {"in_types": [dali.types.UINT8], "out_types": [dali.types.UINT8]}
    return plugin.fn.numba_function(images, run_fn=_invert, ins_ndim=[3], outs_ndim=[3], **kinds)


_FILTER = noise((3, 5), "float32") / 200
_ANCHORS = corners(3001).ravel().tolist()
_MIDDLE = {"rel_start": [0.1, 0.2], "rel_shape": [0.7, 0.6], "axis_names": "HW"}

CASES: dict[str, Case] = {
    "audio_resample": plain(AUDIO, in_rate=48000, out_rate=22050),
    "batch_permutation": source(),
    "bb_flip": plain(BOXES, ltrb=True),
    "bbox_paste": plain(BOXES, ratio=1.7, ltrb=True),
    "bbox_rotate": plain(BOXES, angle=25.0, input_shape=[375, 500]),
    "box_encoder": Case(BOXES, lambda op, _, boxes, labels: op(boxes, labels, anchors=_ANCHORS)),
    "brightness": plain(ANY, brightness=1.3),
    "brightness_contrast": plain(ANY, brightness=1.3, contrast=0.8),
    "cast": plain(ANY, dtype="types.INT16"),
    "cast_like": Case(ANY, lambda op, _, x: op(x, np.zeros(1, np.float16))),
    "cat": Case(ANY, lambda op, _, x: op(x, x, axis=1)),
    "clahe": plain(f"{BYTES} grey", tiles_x=5, tiles_y=3, clip_limit=2.5),
    "coord_flip": plain("points", flip_y=1),
    "coord_transform": plain("points", M=[0.5, 0.1, -0.2, 1.1], T=[3.0, 4.0]),
    "color_space_conversion": plain(BYTES, image_type="types.RGB", output_type="types.YCbCr"),
    "color_space_conversion to grey": plain(
        BYTES, image_type="types.RGB", output_type="types.GRAY"
    ),
    "color_twist": plain(RGB, hue=20, saturation=1.2, contrast=0.9),
    "constant": source(fdata=[1.0, 2.0]),
    "contrast": plain(ANY, contrast=1.4),
    "copy": plain(ANY),
    "crop": plain(ANY, crop=[23, 27], crop_pos_x=0.3),
    "crop large": plain("medium float grey four photo", crop=[251, 283]),
    "crop to float": plain("medium grey photo", crop=[251, 283], dtype="types.FLOAT"),
    "crop_mirror_normalize": plain(FLAT, mean=100.0, std=57.0, mirror=1),
    "cutmix": Case(FLAT, lambda op, _, x: op(x, np.float32([0, 1]))),
    "debayer": plain("grey", blue_position=[1, 0]),
    "decoders.audio": plain("short.flac long.flac"),
    "decoders.image": plain(JPEGS),
    "decoders.image_crop": plain(JPEGS, crop=[23, 27]),
    "decoders.image_random_crop": plain(JPEGS),
    "decoders.image_slice": plain(JPEGS, **_MIDDLE),
    "decoders.inflate": Case("tiny.lz4 medium.lz4", lambda op, _, x, shape: op(x, shape=shape)),
    "decoders.mask": plain("tiny.png medium.png photo.png"),
    "decoders.numpy": plain("tiny.npy float.npy"),
    "decoders.video": plain("clips.webm", sequence_length=8, stride=2),
    "decoders.video_random_clip": plain("clips.webm", sequence_length=8, stride=2),
    "decoders.text": plain("captions"),
    "dl_tensor_python_function": plain("tiny medium", function=lambda x: x),
    "dump_image": plain("tiny"),
    "element_extract": plain("frames", element_map=[3]),
    "equalize": plain(f"{BYTES} grey"),
    "erase": plain(ANY, anchor=[0.2, 0.3], shape=[0.3, 0.4], normalized=True, axis_names="HW"),
    "expand_dims": plain("tiny float", axes=[0]),
    "experimental.dilate": plain(FLAT),
    "experimental.dilate 15x15": plain(FLAT, mask_size=[15, 15]),
    "experimental.erode": plain(FLAT, mask_size=[5, 5]),
    "experimental.median_blur": plain(FLAT),
    "experimental.median_blur 5x5": plain(FLAT, window_size=[5, 5]),
    "experimental.median_blur 11x11": plain("medium grey", window_size=[11, 11]),
    "experimental.median_blur 31x31": plain("medium grey", window_size=[31, 31]),
    "experimental.remap": Case(MAPS, lambda op, _, *inputs: op(*inputs, pixel_origin="center")),
    "experimental.resize": plain(FLAT, size=[171, 193], antialias=False),
    "experimental.warp_perspective": plain(FLAT, matrix=[0.9, 0.1, 2, -0.1, 1.1, 3, 1e-5, 0, 1]),
    "external_source": Case("tiny float photo", lambda _, dali, x: x),
    "filter": Case(FLAT, lambda op, _, x: op(x, _FILTER)),
    "flip": plain(ANY),
    "full": Case(NOTHING, lambda op, _, x: op(x, shape=[33, 35])),
    "full_like": Case(ANY, lambda op, _, x: op(x, np.array(3, np.int32))),
    "gaussian_blur": plain(ANY, sigma=1.7),
    "get_property": plain("tiny", key="layout"),
    "grid_mask": plain(FLAT, tile=17, angle=0.3),
    "hsv": plain(RGB, hue=30, value=0.8),
    "hue": plain(RGB, hue=-45),
    "jitter": plain(FLAT, nDegree=4),
    "jpeg_compression_distortion": plain(BYTES, quality=35),
    "kaldi_fbank": plain(AUDIO, num_mel_bins=80),
    "laplacian": plain(ANY, window_size=5),
    "lookup_table": plain(f"{BYTES} grey", keys=[1, 99], values=[0.5, 2.0]),
    "mel_filter_bank": plain("spectra", nfilter=96, sample_rate=22050),
    "mfcc": plain("spectra", n_mfcc=26),
    "mixup": Case(FLAT, lambda op, _, x: op(x, np.float32([0, 1]))),
    "multi_paste": Case(
        FLAT, lambda op, _, x: op(x, x, shapes_rel=np.float32([[1, 1], [0.5, 0.4]]))
    ),
    **{f"nn.{name}": plain("float four") for name in ("relu", "relu6")},
    **{
        f"nn.{name}_pool2d": Case("float four", lambda op, _, x: op(x, 3))
        for name in ("avg", "max")
    },
    "nn.batch_norm": Case("four", lambda op, _, x: op(x, np.zeros(4), np.ones(4))),
    "nn.bias_add": Case("four", lambda op, _, x: op(x, np.ones(4))),
    "nn.conv2d": Case("four", lambda op, _, x: op(x, np.ones((13, 4, 3, 3)))),
    "nn.linear": Case("short", lambda op, _, x: op(x, np.ones((101, 4001)))),
    "nn.lrn": Case("four", lambda op, _, x: op(x, 3)),
    "noise.gaussian": plain(ANY, stddev=9.0),
    "noise.salt_and_pepper": plain(ANY),
    "noise.shot": plain("tiny medium float"),
    "nonsilent_region": plain(AUDIO),
    "normalize": plain(ANY, axis_names="HW"),
    "one_hot": plain("labels tiny.mask medium.mask", num_classes=11),
    "ones": source(shape=[33, 35]),
    "ones_like": plain(ANY),
    "pad": plain(ANY, align=16, axis_names="HW"),
    "paste": plain(BYTES, ratio=1.3, fill_value=[9, 8, 7]),
    "peek_image_shape": plain(JPEGS),
    "per_frame": plain("frames"),
    "permute_batch": Case(
        "tiny float", lambda op, dali, x: op(x, indices=dali.fn.batch_permutation())
    ),
    "pillow.autocontrast": plain(BYTES),
    **{
        f"pillow.{name}": plain(BYTES, factor=1.4)
        for name in ("brightness", "contrast", "saturation", "sharpness")
    },
    "pillow.equalize": plain(BYTES),
    "pillow.gaussian_blur": plain(BYTES, radius=1.7),
    "pillow.grayscale": plain(BYTES),
    "pillow.hue": plain(BYTES, shift=0.1),
    "pillow.posterize": plain(BYTES, bits=3),
    "pillow.solarize": plain(BYTES),
    "pillow.solarize_add": plain(BYTES, addend=50),
    "pillow.transform": plain(BYTES, coefficients=[0.9, 0.1, 2, -0.1, 1.1, 3], resample="bicubic"),
    "power_spectrum": plain("short", nfft=4096),
    "preemphasis_filter": plain(AUDIO),
    "python_function": plain("tiny medium", function=np.negative),
    "random.beta": source(alpha=0.4, beta=2.0, shape=[50]),
    "random.choice": Case(NOTHING, lambda op, *_: op(np.float32([1, 5, 9]), p=[0.5, 0.25, 0.25])),
    "random.coin_flip": source(),
    "random.normal": plain("labels medium"),
    "random.uniform": plain("labels medium"),
    "random_bbox_crop": plain(BOXES, scaling=[0.3, 1], aspect_ratio=[0.5, 2], thresholds=[0, 0.3]),
    "random_crop_generator": plain("sizes"),
    "random_iou_crop": Case(BOXES, lambda op, _, boxes, __: op(boxes * 500, np.int64([500, 500]))),
    "random_resized_crop": plain(FLAT, size=[171, 193]),
    **{
        f"reductions.{name}": plain(ANY, axis_names="HW")
        for name in ("max", "mean", "mean_square", "min", "rms", "sum")
    },
    **{
        f"reductions.{name}": Case(ANY, lambda op, _, x: op(x, np.array(99, np.float32)))
        for name in ("std_dev", "variance")
    },
    "reinterpret": plain("tiny float", dtype="types.INT8"),
    "reshape": plain("tiny float", shape=[-1, 3]),
    "resize": plain(ANY, resize_x=171, resize_y=193),
    "resize_crop_mirror": plain(FLAT, resize_shorter=201, crop=[171, 193], mirror=1),
    "roi_random_crop": source(crop_shape=[9, 9], roi_start=[4, 2], roi_end=[30, 8]),
    "rotate": plain(FLAT, angle=23.0, fill_value=0),
    "saturation": plain(RGB, saturation=0.4),
    "segmentation.random_mask_pixel": plain(MASKS, foreground=1),
    "segmentation.random_object_bbox": plain(MASKS),
    "segmentation.select_masks": Case("polygons", lambda op, _, *inputs: op(*inputs)),
    "sequence_rearrange": plain("frames", new_order=[7, 5, 3, 1, 0]),
    "shapes": plain("tiny float"),
    "slice": plain(ANY, **_MIDDLE),
    "spectrogram": plain(AUDIO, nfft=640, window_length=600, window_step=211),
    "sphere": plain(FLAT),
    "squeeze": plain("grey", axes=[2]),
    "ssd_random_crop": Case("tiny medium", lambda op, _, x: op(x, corners(7), np.int32(range(7)))),
    "stack": Case(ANY, lambda op, _, x: op(x, x)),
    "tensor_resize": plain(ANY, scales=[0.61, 0.77], axes=[0, 1]),
    "to_decibels": plain("spectra"),
    "transforms.combine": Case(NOTHING, lambda op, *_: op(*[np.eye(2, 3, dtype="f4")] * 3)),
    "transforms.crop": source(from_end=[3.0, 4.0]),
    "transforms.rotation": source(angle=31.0, center=[3.0, 4.0]),
    "transforms.scale": source(scale=[3.0, 4.0]),
    "transforms.shear": source(angles=[3.0, 4.0]),
    "transforms.translation": source(offset=[3.0, 4.0]),
    "transpose": plain(FLAT, perm=[2, 0, 1]),
    "warp_affine": plain(FLAT, matrix=[0.9, 0.1, 2, -0.1, 1.1, 3]),
    "water": plain(FLAT),
    "zeros": source(shape=[33, 35]),
    "zeros_like": plain(ANY),
    "numba_function": Case("tiny medium", _with_numba),
    "arithmetic": Case(ANY, lambda _, dali, x: x * 0.5 + 3),
    "math": Case("tiny float", lambda _, dali, x: dali.math.exp(dali.math.sqrt(x))),
    "indexing": Case(ANY, lambda _, dali, x: x[1::2, ::-1]),
}


def write_files(folder: Path) -> None:
    """What the readers read, by paths relative to the working folder."""
    (folder / "class").mkdir()
    image, clip = INPUTS["medium"]().batches[0][0], INPUTS["short"]().batches[0][0]
    content, names = encode(image).tobytes(), [f"class/{number:03}" for number in range(256)]
    for name in names:
        (folder / f"{name}.jpg").write_bytes(content)
        np.save(folder / f"{name}.npy", image[:99])
        (folder / f"{name}.fits").write_bytes(formats.fits_hdu(np.float32(image[..., 0])))
        (folder / f"{name}.flac").write_bytes(_FLAC(clip))
    (folder / "video/0").mkdir(parents=True)
    for number in range(64):
        (folder / f"video/0/{number:03}.jpg").write_bytes(encode(image[:99, :131]))
    (folder / "all.webm").write_bytes(_webm())
    entries = ({"audio_filepath": f"{name}.flac", "text": "a b"} for name in names)
    (folder / "nemo.json").write_text("\n".join(map(json.dumps, entries)))
    annotate(folder / "class", folder / "coco.json")
    write_tar(folder / "all.tar", [(f"{name}.jpg", content) for name in names])
    pq.write_table(pa.table({"image": [content] * len(names)}), folder / "all.parquet")
    formats.write_recordio(folder / "all.rec", [formats.image_record(content, 1)] * len(names))
    formats.write_lmdb(folder / "caffe", [formats.datum(content, 1)] * len(names))
    tensors = formats.tensor_protos(content, np.int32([1]))
    formats.write_lmdb(folder / "caffe2", [tensors] * len(names))
    record = write_records(folder / "all.tfrecord", [example(image=content)]).read_bytes()
    (folder / "all.tfrecord").write_bytes(record * len(names))
    (folder / "all.idx").write_text(
        "".join(f"{at * len(record)} {len(record)}\n" for at in range(256))
    )


CASES |= {
    "io.file.read": Case(NOTHING, lambda op, *_: op(as_bytes(b"class/000.jpg"))),
    "experimental.readers.fits": source(file_root="class", hdu_indices=[1]),
    "readers.caffe": source(path="caffe"),
    "readers.caffe2": source(path="caffe2"),
    "readers.mxnet": source(path="all.rec", index_path="all.rec.idx"),
    "readers.coco": source(file_root="class", annotations_file="coco.json"),
    "readers.dataset": Case(NOTHING, lambda op, *_: op(noise((999, 29, 37, 3)))),
    "readers.file": source(file_root=".", dir_filters=["class"], file_filters=["*.jpg"]),
    "readers.matched": Case(
        NOTHING, lambda op, *_: list(op({"a": "class/*.jpg", "b": "class/*.npy"}).values())
    ),
    "readers.mix": Case(
        NOTHING,
        lambda op, dali, _: op(
            *(dali.fn.readers.file(files=[f"class/00{number}.jpg"]) for number in range(2))
        ),
    ),
    "readers.nemo_asr": source(manifest_filepaths=["nemo.json"]),
    "readers.numpy": source(file_root="class"),
    "readers.sequence": source(file_root="video", sequence_length=2),
    "readers.table": Case(NOTHING, lambda op, *_: op("all.parquet")["image"]),
    "readers.tfrecord": Case(
        NOTHING,
        lambda op, dali, _: op(
            path="all.tfrecord",
            index_path="all.idx",
            features={"image": dali.tfrecord.FixedLenFeature((), dali.tfrecord.string, "")},
        )["image"],
    ),
    "readers.video": source(filenames=["all.webm"], sequence_length=8),
    "readers.video_resize": source(filenames=["all.webm"], sequence_length=8, size=[99, 131]),
    "experimental.readers.video": source(filenames=["all.webm"], sequence_length=8),
    "readers.webdataset": source(paths=["all.tar"], ext=["jpg"]),
}
