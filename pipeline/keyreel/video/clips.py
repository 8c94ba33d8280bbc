"""Helper jobs that compose pictures: contact sheets, and short H.264 videos."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import av
import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.clock import offset_text
from keyreel.core.picture import Size, fit
from keyreel.video.frames import Decoder
from keyreel.video.index import PacketRun
from keyreel.video.stills import jpeg, upright

CLIP_PIXELS = 1280 * 720
_MILLISECOND = Fraction(1, 1000)


def caption(image: Array, text: str) -> Array:
    """Write in the bottom left corner, on a dark plate."""
    scale = max(0.4, image.shape[0] / 900)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    image[-height - 10 :, : width + 10] //= 4
    return cv2.putText(
        image,
        text,
        (5, len(image) - 6),
        cv2.FONT_HERSHEY_SIMPLEX,
        scale,
        (255, 255, 255),
        1,
        cv2.LINE_AA,
    )


def contact_sheet(tiles: Sequence[tuple[float, bytes]]) -> Iterator[bytes]:
    images = [
        np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))
        for _, data in tiles
    ]
    height, width = images[0].shape[:2]
    columns = min(6, math.ceil(len(images) ** 0.5))
    sheet = np.full(
        (math.ceil(len(images) / columns) * (height + 4) + 4, columns * (width + 4) + 4, 3),
        24,
        np.uint8,
    )
    for place, (image, (seconds, _)) in enumerate(zip(images, tiles, strict=True)):
        top, left = 4 + place // columns * (height + 4), 4 + place % columns * (width + 4)
        sheet[top : top + height, left : left + width] = caption(
            cv2.resize(image, (width, height)), offset_text(seconds)
        )
    yield jpeg(sheet)


def timed_images(run: PacketRun, frames: range, size: Size) -> Iterator[tuple[float, Array]]:
    times = run.times()
    for decoded in Decoder(run):
        if decoded.number >= frames.stop:
            return
        if decoded.number >= frames.start:
            yield times[decoded.number], upright(decoded, size)


def encode(images: Iterable[tuple[float, Array]], size: Size) -> Iterator[bytes | None]:
    """An MP4 file in blocks, after signs of life. Images come with their times in seconds."""
    with tempfile.TemporaryFile() as file:
        with av.open(file, "w", format="mp4") as container:
            track = container.add_stream(
                "libx264",
                rate=25,
                options={"preset": "veryfast", "crf": "25", "threads": "1", "bf": "0"},
            )
            assert isinstance(track, av.VideoStream)
            context = track.codec_context
            (context.width, context.height), context.time_base = size, _MILLISECOND
            stamp = -1
            for count, (seconds, image) in enumerate(images):
                frame = av.VideoFrame.from_ndarray(image, format="bgr24")
                frame.pts = stamp = max(stamp + 1, round(seconds * 1000))
                frame.time_base = _MILLISECOND
                container.mux(track.encode(frame))
                if count % 16 == 0:
                    yield None
            container.mux(track.encode())
        file.seek(0)
        yield from iter(lambda: file.read(4 << 20), b"")


def recap(pieces: Sequence[tuple[PacketRun, range]], source_size: Size) -> Iterator[bytes | None]:
    size = fit(source_size, CLIP_PIXELS)

    def images() -> Iterator[tuple[float, Array]]:
        clock = 0.0
        for run, frames in pieces:
            shift = None
            for seconds, image in timed_images(run, frames, size):
                shift = clock - seconds if shift is None else shift
                yield seconds + shift, caption(image, offset_text(seconds))
                clock = seconds + shift + 0.04

    yield from encode(images(), size)
