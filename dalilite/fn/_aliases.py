"""The older names that DALI 2.4 still accepts, and its operators that have no counterpart."""

_DECODERS = "image", "image_crop", "image_random_crop", "image_slice"
_READERS = "coco", "file", "nemo_asr", "numpy", "sequence", "tfrecord", "video"
_PROMOTED = "audio_resample", "debayer", "equalize", "filter", "peek_image_shape", "tensor_resize"

OPERATORS = {
    "audio_decoder": "decoders.audio",
    "coin_flip": "random.coin_flip",
    "experimental.inflate": "decoders.inflate",
    "experimental.resize": "resize",
    "experimental.decoders.video": "decoders.video",
    "fast_resize_crop_mirror": "resize_crop_mirror",
    "normal_distribution": "random.normal",
    "transform_translation": "transforms.translation",
    "uniform": "random.uniform",
    "video_reader_resize": "readers.video_resize",
    **{name.replace("image", "image_decoder"): f"decoders.{name}" for name in _DECODERS},
    **{f"experimental.decoders.{name}": f"decoders.{name}" for name in _DECODERS},
    **{f"{name}_reader": f"readers.{name}" for name in _READERS},
    **{f"{name}_reader": f"readers.{name}" for name in ("caffe", "caffe2", "mxnet")},
    **{f"experimental.{name}": name for name in _PROMOTED},
}
"""Names within `fn`."""

MISSING = {
    "use fn.readers.video, or feed the file to fn.decoders.video with a start_frame": (
        "experimental.inputs.video",
    ),
    "DALI has that only on the GPU": ("optical_flow",),
}
"""By the reason."""
