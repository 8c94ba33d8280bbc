"""A look at a group of pictures without decoding it: its I-frame, and a few of its other packets.

An H.264 packet is decoded straight on top of its I-frame. An H.265 packet whose references are
missing is decoded on plain grey. Either way, the picture shows what that packet adds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.video.stream import VideoStream

from keyreel.core.arrays import Array
from keyreel.core.grid import GRID, text_line
from keyreel.core.picture import Picture
from keyreel.video.difference import changed_cells
from keyreel.video.frames import Decoded

_AT_ONCE = 8  # spots; a decoder holds at most 16 pictures
_GREY = Picture((np.full((2, 2), 128, np.uint8),) * 3)


class SpotChecker:
    """It has a decoder of its own, so that the main one can go on if the picture has changed."""

    def __init__(self, options: dict[str, str], has_clock: bool) -> None:
        # Gaps scramble the order of pictures, and a decoder drops late ones unless it holds them all.
        self._options = options | {"has_b_frames": str(_AT_ONCE + 1)}
        self._decoder: Any = None
        self._clock: Array | None = None if has_clock else np.zeros(GRID, bool)

    def check(
        self,
        track: VideoStream,
        key: av.Packet[VideoStream],
        spots: Mapping[int, av.Packet[VideoStream]],
        like: Decoded,
    ) -> tuple[Decoded | None, int]:
        """The I-frame, and the number of the last spot that changes the picture, or -1.

        `like` has the I-frame's number, and tells how the video is shown.
        """
        numbers, is_on_grey = list(spots), track.codec_context.name == "hevc"
        i_frame, changes = None, dict[int, Array]()
        for some in [numbers[at : at + _AT_ONCE] for at in range(0, len(numbers), _AT_ONCE)] or [
            []
        ]:
            chosen = {number: spots[number] for number in some}
            if not is_on_grey:
                frames = self._decode(track, {like.number: key} | chosen)
            else:
                frames = (
                    {} if i_frame else self._decode(track, {like.number: key})
                ) | self._decode(track, chosen)
            if i_frame is None:
                if like.number not in frames or frames[like.number].is_corrupt:
                    return None, max(numbers, default=-1)
                i_frame = replace(like, frame=frames[like.number])
            for number in filter(frames.__contains__, some):
                picture = replace(like, frame=frames[number]).picture
                changes[number] = changed_cells(_GREY if is_on_grey else i_frame.picture, picture)
        if changes:
            self._find_clock(np.any(list(changes.values()), axis=0))
        doubted = (n for n in numbers if n not in changes or not self._is_clock(changes[n]))
        return i_frame, max(doubted, default=-1)

    def looks_the_same(self, first: Picture, second: Picture) -> bool:
        self._find_clock(changed := changed_cells(first, second))
        return self._is_clock(changed)

    def _is_clock(self, changed: Array) -> bool:
        return not (changed if self._clock is None else changed & ~self._clock).any()

    def _find_clock(self, changed: Array) -> None:
        self._clock = text_line(changed) if self._clock is None else self._clock

    def _decode(
        self, track: VideoStream, packets: Mapping[int, av.Packet[VideoStream]]
    ) -> dict[int, av.VideoFrame]:
        if self._decoder is None:
            self._decoder = av.CodecContext.create(track.codec_context.name, "r")
            self._decoder.extradata, self._decoder.thread_count = track.codec_context.extradata, 1
            on_grey = {"flags": "output_corrupt"} if track.codec_context.name == "hevc" else {}
            self._decoder.options = self._options | on_grey
        for number, packet in packets.items():
            packet.pts, packet.dts = number, None
        every: Sequence[Any] = [*packets.values(), None] if packets else []
        try:
            return {frame.pts: frame for each in every for frame in self._decoder.decode(each)}
        except av.FFmpegError:
            return {}
        finally:
            self._decoder.flush_buffers()
