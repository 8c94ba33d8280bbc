"""Helper jobs that compose pictures: contact sheets, and short H.264 videos."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import av
import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.picture import Size, fit, shrink
from keyreel.video.frames import Decoder
from keyreel.video.index import PacketRun, frame_times, typical_step
from keyreel.video.shots import Shot
from keyreel.video.stills import jpeg, upright

CLIP_PIXELS = 1280 * 720
_MIXED_SIZE, _STILL_S = (1280, 720), 2.0
_MILLISECOND = Fraction(1, 1000)


def caption(image: Array, text: str) -> Array:
    """Write in the bottom left corner, on a dark plate."""
    scale = max(0.4, image.shape[0] / 1000)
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


def contact_sheet(tiles: Sequence[tuple[str, bytes]], title: str) -> Iterator[bytes]:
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
    for place, (image, (text, _)) in enumerate(zip(images, tiles, strict=True)):
        top, left = 4 + place // columns * (height + 4), 4 + place % columns * (width + 4)
        sheet[top : top + height, left : left + width] = caption(
            cv2.resize(image, (width, height)), text
        )
    yield jpeg(np.vstack([caption(np.full((24, *sheet.shape[1:]), 24, np.uint8), title), sheet]))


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


def end_to_end(
    parts: Sequence[tuple[PacketRun, range]], sizes: Sequence[Size]
) -> Iterator[tuple[float, int, float, Array]]:
    """Each frame's time in the whole, its part, its time in that part's video, and its picture."""
    clock = 0.0
    for place, ((run, frames), size) in enumerate(zip(parts, sizes, strict=True)):
        shift, step = None, typical_step(frame_times(run.packets), 0.04)
        for seconds, image in timed_images(run, frames, size):
            shift = clock - seconds if shift is None else shift
            yield seconds + shift, place, seconds, image
            clock = seconds + shift + step


def recap(shots: Sequence[Shot], note: str) -> Iterator[bytes | None]:
    """Shots of any shapes, each with bars where it does not fill the picture."""
    sizes = {shot.size for shot in shots}
    size = fit(shots[0].size, CLIP_PIXELS) if len(sizes) == 1 else _MIXED_SIZE

    def images() -> Iterator[tuple[float, Array]]:
        clock = now = 0.0
        for shot in shots:
            inner = _inside(shot.size, size)
            for at, seconds, image in _images_of(shot, inner):
                whole = np.zeros((*size[::-1], 3), np.uint8)
                left, top = np.subtract(size, inner) // 2
                whole[top : top + inner[1], left : left + inner[0]] = image
                yield (
                    (now := clock + at),
                    caption(whole, f"{shot.caption.at(seconds)}   {note}".strip()),
                )
            clock = now + 0.04

    yield from encode(images(), size)


def _inside(size: Size, outer: Size) -> Size:
    scale = min(outer[0] / size[0], outer[1] / size[1])
    return max(2, min(outer[0], round(size[0] * scale))), max(
        2, min(outer[1], round(size[1] * scale))
    )


def _images_of(shot: Shot, size: Size) -> Iterator[tuple[float, float, Array]]:
    if shot.frames is not None:
        yield from (
            (at, seconds, image) for at, _, seconds, image in end_to_end([shot.frames], [size])
        )
    elif shot.still is not None:
        image = cv2.imdecode(np.frombuffer(shot.still[1], np.uint8), cv2.IMREAD_COLOR)
        shown = np.zeros((*size[::-1], 3), np.uint8) if image is None else shrink(image, size)
        yield from ((at, shot.still[0], shown) for at in np.arange(0, _STILL_S, 0.2).tolist())
