"""Operators that turn the bytes of files into samples."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "decoders.audio": ["audio"],
        "decoders.image": ["image", "image_crop", "image_random_crop", "image_slice"],
        "decoders.inflate": ["inflate"],
        "decoders.mask": ["mask"],
        "decoders.numpy": ["numpy"],
        "decoders.text": ["text"],
        "decoders.video.decoder": ["video", "video_random_clip"],
    },
)
