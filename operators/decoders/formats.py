"""The formats that we decode, and the suffixes of their files.

Decoders tell a format by content. The suffixes say which files in a folder are data.
"""

from itertools import chain

IMAGE_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".pnm", ".ppm", ".pgm", ".pbm", ".pfm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    "AVIF": (".avif", ".avifs"),
}
"""By Pillow's name for each."""

AUDIO_FORMATS = {
    "WAV": (".wav", ".wave", ".bwf"),
    "RF64": (".rf64",),
    "W64": (".w64",),
    "FLAC": (".flac",),
    "OGG": (".ogg", ".oga", ".opus"),
    "MP3": (".mp3", ".mp2"),
    "AIFF": (".aiff", ".aif", ".aifc"),
    "AU": (".au", ".snd"),
    "CAF": (".caf",),
    "NIST": (".sph", ".nist"),
    "AVR": (".avr",),
    "IRCAM": (".ircam", ".sf"),
    "PAF": (".paf",),
    "PVF": (".pvf",),
    "SDS": (".sds",),
    "SVX": (".svx", ".8svx"),
    "VOC": (".voc",),
    "WVE": (".wve",),
    "XI": (".xi",),
    # The suffixes of these usually mean something else: features, matrices, and Musepack.
    "HTK": (),
    "MAT4": (),
    "MAT5": (),
    "MPC2K": (),
}
"""By libsndfile's name for each."""

FFMPEG_AUDIO_FORMATS = {"M4A": (".m4a", ".m4b"), "AAC": (".aac",)}
"""These take the extra for video."""

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".flv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".m2v", ".vob", ".wmv", ".asf", ".ogv", ".ivf"),
    *(".mxf", ".nut", ".dv", ".h264", ".264", ".h265", ".265", ".hevc", ".obu", ".y4m"),
)
IMAGE_SUFFIXES = tuple(chain.from_iterable(IMAGE_FORMATS.values()))
AUDIO_SUFFIXES = tuple(chain(*AUDIO_FORMATS.values(), *FFMPEG_AUDIO_FORMATS.values()))
