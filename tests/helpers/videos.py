"""Videos whose frames show their own numbers, and what a plain decode makes of any video."""

import io
from fractions import Fraction

import av
import numpy as np

from tests.helpers.support import as_bytes, picture

_BITS = 8
_RATE = 25

X264 = "libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}
X264_OPEN = "libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
X265_OPEN = "libx265", {"x265-params": "keyint=12:bframes=3:b-adapt=0:log-level=none:pools=none"}
MPEG4 = "mpeg4", {"g": "12", "bf": "2", "qmax": "4"}
VP9 = "libvpx-vp9", {"g": "12", "cpu-used": "8", "deadline": "realtime"}
LOSSLESS = "ffv1", {}


def numbered(count, height=48, width=64):
    """Frames of a moving picture, with the bits of each one's number in a strip at the top."""
    scene = picture(height, width + count)
    frames = np.stack([scene[:, number : number + width] for number in range(count)])
    bits = (np.arange(count)[:, None] >> (np.arange(width) * _BITS // width)) & 1
    frames[:, : height // 3] = 255 * bits[:, None, :, None]
    return frames


def numbers_in(frames):
    """What `numbered` wrote, in FHWC frames of any size."""
    _, height, width, _ = frames.shape
    centres = (2 * np.arange(_BITS) + 1) * width // (2 * _BITS)
    bits = frames[:, height // 6, centres].mean(axis=-1) > 127
    return (bits << np.arange(_BITS)).sum(axis=1).tolist()


def encoded(
    frames,
    encoder=X264,
    container="mp4",
    *,
    times=None,
    pixel_format="yuv420p",
    muxing=None,
    prepare=lambda stream: None,
):
    """A file's bytes.

    Args:
        frames: RGB arrays, or PyAV's frames.
        times: Each frame's, in 25ths of a second.
        muxing: The muxer's options.
        prepare: Gets the stream before its first frame.
    """
    frames = [
        av.VideoFrame.from_ndarray(frame, "rgb24") if isinstance(frame, np.ndarray) else frame
        for frame in frames
    ]
    codec, options = encoder
    file = io.BytesIO()
    with av.open(file, "w", container, container_options=muxing or {}) as output:
        stream = output.add_stream(codec, _RATE, dict(options))
        stream.codec_context.height = frames[0].height
        stream.codec_context.width = frames[0].width
        stream.codec_context.pix_fmt = pixel_format
        stream.codec_context.thread_count = 1
        prepare(stream)
        for frame, time in zip(frames, times or range(len(frames)), strict=True):
            frame.pts = time
            frame.time_base = Fraction(1, _RATE)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return as_bytes(file.getvalue())


def remuxed(content, change, container="mp4"):
    """A file with the packets that `change` makes of the list of another's."""
    file = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(file, "w", container) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in change([packet for packet in source.demux(video=0) if packet.size]):
            packet.stream = stream
            output.mux(packet)
    return as_bytes(file.getvalue())


def with_packed_b_frames(content):
    """An AVI file of MPEG-4 as DivX and Xvid write it: a B-VOP shares the packet before it."""

    def pack(packets):
        vops = list(map(bytes, packets))
        is_b = [vop[vop.index(b"\0\0\1\xb6") + 4] >> 6 == 2 for vop in vops]
        vops[0] = vops[0].replace(b"\0\0\1\xb6", b"\0\0\1\xb2DivX503b1393p\0\0\1\xb6", 1)
        not_coded = b"\0\0\1\xb6\x50\x4f"
        number = 0
        for place, vop in enumerate(vops):
            is_first_b = is_b[place] and not is_b[place - 1]
            precedes_b = place + 1 < len(vops) and is_b[place + 1]
            contents = [] if is_first_b else [vop]
            if precedes_b and not is_b[place]:
                contents = [vop + vops[place + 1]]
            if is_b[place] and not precedes_b:
                contents.append(not_coded)
            for one in contents:
                packet = av.Packet(one)
                packet.pts = packet.dts = number
                packet.time_base = Fraction(1, _RATE)
                packet.is_keyframe = packets[place].is_keyframe
                number += 1
                yield packet

    return remuxed(content, pack, "avi")


def _by_fields(frame):
    """An interlaced frame as RGB. Each field keeps its own chroma."""
    graph = av.filter.Graph()
    source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=Fraction(1))
    scale = graph.add("scale", interl="1", flags="bilinear+accurate_rnd+full_chroma_int")
    graph.link_nodes(source, scale, graph.add("format", "rgb24"), graph.add("buffersink"))
    graph.push(frame)
    return graph.pull()


def plain_decode(content):
    """All frames from the start as RGB, by swscale's most accurate conversion."""
    exact = av.video.reformatter.Interpolation
    flags = exact.BILINEAR | exact.ACCURATE_RND | exact.FULL_CHR_H_INT
    mixes_fields = not av.__version__.startswith("18.")  # Later, `to_ndarray` ignores interlacing.
    with av.open(io.BytesIO(content)) as container:
        frames = (
            _by_fields(one) if one.interlaced_frame and mixes_fields else one
            for one in container.decode(video=0)
        )
        return np.stack([one.to_ndarray(format="rgb24", interpolation=flags) for one in frames])


def with_sound(waveform, rate, container="mp4", codec="aac", video_frames=0):
    """A file with a float32 waveform of shape (time, channels), after a video stream if any."""
    layout = ["mono", "stereo"][waveform.shape[1] - 1]
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        if video_frames:
            video = output.add_stream("libx264", _RATE, height=48, width=64)
        sound = output.add_stream(codec, rate, layout=layout)
        for frame in numbered(video_frames) if video_frames else ():
            output.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        frame = av.AudioFrame.from_ndarray(waveform.T.copy(), "fltp", layout)
        frame.sample_rate = rate
        frame.pts = 0
        output.mux(sound.encode(frame))
        for stream in output.streams:
            output.mux(stream.encode())
    return as_bytes(file.getvalue())
