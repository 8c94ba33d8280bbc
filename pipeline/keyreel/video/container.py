"""Opening a video so that it can name no other file or host."""

import contextlib
import errno
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from keyreel.core import files
from keyreel.core.errors import TransientError, VideoError

MAX_PIXELS = 8192 * 8192
# Playlists, concat scripts and image sequences are absent: they open other files.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,ogg,mxf,nut,ivf,dv,rm,wtv,dhav,ifv,hxvs,"
    "h264,hevc,vvc,av1,obu,m4v,mpegvideo,h263,mjpeg,mpjpeg,jpeg_pipe,yuv4mpegpipe"
)
_DEEPEST_REORDER = 16  # frames, which no codec exceeds
LIMITS = {"max_pixels": str(MAX_PIXELS), "threads": "1"}


@contextlib.contextmanager
def open_video(
    path: str, reorder_depth: int | None = None
) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The container and its main video track: the largest one that is not cover art.

    Opening decodes a frame or more to learn how they are reordered, unless `reorder_depth` says.
    """
    with contextlib.ExitStack() as stack:
        try:
            source: Any = (
                stack.enter_context(files.open_binary(path)) if files.is_remote(path) else path
            )
            container = stack.enter_context(
                av.open(
                    source,
                    mode="r",
                    container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "file"},
                    options=LIMITS | ({} if reorder_depth is None else {"skip_frame": "all"}),
                )
            )
        except (av.FFmpegError, OSError) as error:
            raise _cannot_open(error) from None
        track = _main_track(container)
        if (reorder_depth or 0) > track.codec_context.reorder_depth:
            track.codec_context.reorder_depth = min(reorder_depth or 0, _DEEPEST_REORDER)
        yield container, track


def _cannot_open(error: Any) -> VideoError:
    cause = error.strerror or str(error)
    if (
        isinstance(error, MemoryError)
        or not isinstance(error, av.FFmpegError)
        or (isinstance(error, OSError) and error.errno != errno.EINVAL)
    ):
        return TransientError(f"Cannot be read ({cause}). Check its storage, permissions and keys.")
    return VideoError(
        "Not a video that can be opened: it is another kind of file, or the recorder never "
        "finished it. Export it from the recorder again, or remove it."
    )


def _main_track(container: InputContainer) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    tracks = [track for track in container.streams.video if not track.disposition & cover]
    if not tracks:
        raise VideoError("Holds no video track. Remove it, or give the recording with the picture.")
    tracks = [track for track in tracks if track.codec_context is not None]
    if not tracks:
        raise VideoError("Its codec is unknown or encrypted. Export it as H.264 or H.265.")
    track = max(tracks, key=_pixels)
    if _pixels(track) > MAX_PIXELS:
        raise too_large()
    track.codec_context.thread_count = 1
    return track


def _pixels(track: VideoStream) -> int:
    return track.codec_context.width * track.codec_context.height


def too_large() -> VideoError:
    return VideoError("Its frames exceed the limit of 8192 x 8192 pixels. Scale it down first.")
