"""Full-size upright pictures of exactly the frames that were chosen."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from keyreel.core.arrays import Array
from keyreel.core.errors import VideoError
from keyreel.core.picture import Size, fit, shrink
from keyreel.video.frames import Decoded, Decoder
from keyreel.video.index import PacketRun

_THUMBNAIL_PIXELS = 480 * 270
_reformatter = VideoReformatter()


def upright(decoded: Decoded, size: Size | None = None) -> Array:
    """The frame as BGR with square pixels and no combing; at `size`, if one is given."""
    frame = _deinterlaced(decoded.frame) if decoded.frame.interlaced_frame else decoded.frame
    turns = decoded.quarter_turns
    width, height = decoded.square_size if size is None else size[::-1] if turns % 2 else size
    scaled = _reformatter.reformat(
        frame, width, height, "bgr24", interpolation="BICUBIC", threads=1
    )
    return np.ascontiguousarray(
        np.rot90(scaled.to_ndarray()[:: -1 if decoded.is_mirrored else 1], turns)
    )


def _deinterlaced(frame: av.VideoFrame) -> av.VideoFrame:
    graph = Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1, 25)
    )
    graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


def jpeg(image: Array, quality: int = 88) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def with_thumbnail(image: Array) -> tuple[bytes, bytes]:
    return jpeg(image), jpeg(
        shrink(image, fit((image.shape[1], image.shape[0]), _THUMBNAIL_PIXELS)), 80
    )


def exact_frames(run: PacketRun, numbers: Sequence[int]) -> Iterator[tuple[int, Decoded] | None]:
    """Each of these ascending frames, and None now and then as a sign of life.

    A number whose packet gives no picture of its own (a second field) gets the one then on show.
    """
    waiting, shown = list(numbers)[::-1], None
    for decoded in Decoder(run):
        while waiting and waiting[-1] <= decoded.number:
            number = waiting.pop()
            yield number, decoded if number == decoded.number or shown is None else shown
        if not waiting:
            return
        shown = decoded
        if decoded.number % 64 == 63:
            yield None
    if shown is None:
        raise VideoError(
            f"Frame {waiting[-1]} can no longer be decoded. Check that the file is whole."
        )
    yield from ((number, shown) for number in waiting[::-1])


def render(run: PacketRun, numbers: Sequence[int]) -> Iterator[tuple[int, bytes, bytes] | None]:
    """A helper job: each frame's number, its JPEG and its thumbnail."""
    for found in exact_frames(run, numbers):
        yield found and (found[0], *with_thumbnail(upright(found[1])))


def pixels(
    run: PacketRun, numbers: Sequence[int], size: Size | None
) -> Iterator[tuple[int, Array] | None]:
    """A helper job: each frame's number and its upright RGB pixels."""
    for found in exact_frames(run, numbers):
        yield found and (found[0], cv2.cvtColor(upright(found[1], size), cv2.COLOR_BGR2RGB))
