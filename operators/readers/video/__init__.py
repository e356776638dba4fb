"""The readers that cut videos into clips."""

from .readers import experimental_video, video, video_resize

__all__ = ["experimental_video", "video", "video_resize"]
