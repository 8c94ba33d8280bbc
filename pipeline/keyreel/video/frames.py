"""Decoding a run of packets into numbered frames, carrying on past damage."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from keyreel.core.arrays import Array
from keyreel.core.errors import VideoError
from keyreel.core.picture import Picture, Size
from keyreel.video.container import LIMITS, open_video, too_large
from keyreel.video.index import (
    FLAGS,
    NUMBER,
    POSITION,
    SIZE,
    STAMP,
    Flag,
    PacketRun,
    first_shown,
    flagged,
)

_SOUGHT_BY_BYTE = ("mpegts", "mpeg", "h264", "hevc", "m4v", "mpegvideo", "mjpeg")
_PLANAR = {f"yuv{kind}{layout}p" for kind in ("", "j") for layout in (420, 422, 444)}
_reformatter = VideoReformatter()


@dataclass(frozen=True)
class Decoded:
    number: int
    frame: av.VideoFrame
    damaged: bool
    pixel_aspect: float
    quarter_turns: int
    is_mirrored: bool
    """It is flipped top to bottom before it is turned."""
    idle_until: int = 0
    """If set, this stands for the frames after its own and before that number."""

    def repeated_until(self, number: int) -> Decoded:
        repeat = replace(self, idle_until=number)
        vars(repeat)["picture"] = self.picture  # descriptors know a repeat by its very picture
        return repeat

    @property
    def square_size(self) -> Size:
        """The size with square pixels, before turning. No side shrinks."""
        stretch = self.pixel_aspect if 0.1 <= self.pixel_aspect <= 10 else 1.0
        width, height = self.frame.width, self.frame.height
        return (
            (round(width * stretch), height) if stretch >= 1 else (width, round(height / stretch))
        )

    @cached_property
    def picture(self) -> Picture:
        frame = self.frame
        if frame.format.name not in _PLANAR:
            frame = _reformatter.reformat(frame, format="yuv420p", threads=1)
        luma, blue, red = (
            _view(each)[:: -1 if self.is_mirrored else 1] for each in frame.planes[:3]
        )
        return Picture((luma, blue, red), self.quarter_turns, frame.color_range == ColorRange.JPEG)


def _view(plane: Any) -> Array:
    """A plane's pixels without its padding, and without a copy."""
    padded = np.frombuffer(plane, np.uint8, plane.line_size * plane.height)
    return padded.reshape(plane.height, -1)[:, : plane.width]


def read_packets(run: PacketRun) -> Generator[tuple[VideoStream, av.Packet[VideoStream]]]:
    """The run's packets. A seek is trusted only if it leads to the very packet in the table."""
    for seek in (True, False) if run.first else (False,):
        with open_video(run.path, run.reorder_depth) as (container, track):
            packets = (
                _from_seek(container, track, run.packets[0])
                if seek
                else itertools.islice(_demux(container, track), run.first, None)
            )
            if packets is not None:
                yield from (
                    (track, packet) for packet in itertools.islice(packets, len(run.packets))
                )
                return


def _demux(container: InputContainer, track: VideoStream) -> Iterator[av.Packet[VideoStream]]:
    try:
        yield from (packet for packet in container.demux(track) if packet.size)
    except av.InvalidDataError, av.EOFError, IndexError:
        return  # probing met the same end, and reported it


def _from_seek(
    container: InputContainer, track: VideoStream, entry: Array
) -> Iterator[av.Packet[VideoStream]] | None:
    position = int(entry[POSITION])
    if position < 0:
        return None
    try:
        if container.format.name in _SOUGHT_BY_BYTE:
            container.seek(position, unsupported_byte_offset=True)
        else:
            container.seek(int(entry[STAMP]), stream=track)
    except av.FFmpegError:
        return None
    packets = _demux(container, track)
    for packet in packets:
        if (packet.pos, packet.size) == (position, entry[SIZE]):
            return itertools.chain([packet], packets)
        if (packet.pos or 0) > position:
            break
    return None


class Decoder:
    """Decodes one run. `failed` gathers the frames whose packets were refused."""

    def __init__(self, run: PacketRun, deblock: bool = True) -> None:
        self.run = run
        # Deblocking is a fifth of the time, and is mostly lost in the downscaling.
        self.options = LIMITS | ({} if deblock else {"skip_loop_filter": "all"})
        self.failed: list[int] = []
        self.unneeded: list[int] = []
        self._numbers = run.packets[:, NUMBER].tolist()
        self._keys = flagged(run.packets, Flag.KEY).tolist()
        self._first = int(first_shown(run.packets)[0])
        self._next = self._first
        self._damaged = False
        self._is_mirrored: bool | None = None

    def __iter__(self) -> Iterator[Decoded]:
        for place, (track, packet) in enumerate(read_packets(self.run)):
            yield from self.decode(track, packet, place)
            if place == len(self._numbers) - 1:
                yield from self.decode(track, None, place)

    def resume_after(self, number: int) -> None:
        """Frames up to this one are no longer expected."""
        self._first, self._next = number, number + 1

    def decode(
        self, track: VideoStream, packet: av.Packet[VideoStream] | None, place: int
    ) -> Iterator[Decoded]:
        """The frames that this packet releases; None drains the decoder."""
        if not track.codec_context.is_open:
            track.codec_context.options = dict(self.options)
        if packet is not None:
            # The decoder hands the stamp on, which tells each frame's packet.
            packet.pts, packet.dts = place, None
        try:
            frames = track.codec_context.decode(packet)
        except av.FFmpegError:
            if packet is not None and self._numbers[place] >= self._first:
                self.failed.append(self._numbers[place])
                self._damaged = True
            return
        for frame in frames:
            origin = place if frame.pts is None else frame.pts
            number = self._numbers[origin]
            if self.run.counted and number >= 0:
                closed = self.run.packets[origin, FLAGS] & int(Flag.CLOSED)
                number = max(self._next, number if closed else 0)
            if number < self._next:
                continue
            self._next = number + 1
            healed = self._keys[origin] and number > max(self.failed[-16:], default=-1)
            self._damaged = frame.is_corrupt or (self._damaged and not healed)
            if self._is_mirrored is None:
                self._is_mirrored = _is_mirrored(frame)
            yield Decoded(
                number,
                frame,
                self._damaged,
                float(track.sample_aspect_ratio or track.codec_context.sample_aspect_ratio or 1),
                round(frame.rotation / 90) % 4,
                self._is_mirrored,
            )


def _is_mirrored(frame: av.VideoFrame) -> bool:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return bool(a * d < b * c)


def first_picture(run: PacketRun) -> tuple[Size, int, bool]:
    """The upright size of the first frame that decodes, and the turns and the flip that set it upright."""
    for decoded in Decoder(run):
        turns = decoded.quarter_turns
        return (
            decoded.square_size[::-1] if turns % 2 else decoded.square_size,
            turns,
            decoded.is_mirrored,
        )
    with open_video(run.path) as (_, track):
        if not track.codec_context.width and av.logging.get_last_error():
            raise too_large()
    raise VideoError("None of its frames can be decoded. Export it from the recorder again.")
