"""A look at a group of pictures without decoding it: its I-frame, and a few packets on top of that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import av
from av.video.stream import VideoStream

from keyreel.video.difference import looks_the_same
from keyreel.video.frames import Decoded
from keyreel.video.idle import MOST_SPOTS


@dataclass(frozen=True)
class SpotCheck:
    i_frame: Decoded | None = None
    clear: bool = False
    """Every spot gave a picture, and the same as the I-frame."""


class SpotChecker:
    """It has a decoder of its own, so that the main one can go on if the picture has changed."""

    def __init__(self, options: dict[str, str]) -> None:
        # Gaps scramble the order of pictures, and a decoder drops late ones unless it holds them all.
        self._options = options | {"has_b_frames": str(MOST_SPOTS + 1)}
        self._decoder: Any = None

    def check(
        self,
        track: VideoStream,
        packets: Sequence[av.Packet[VideoStream] | None],
        number: int,
        like: Decoded,
    ) -> SpotCheck:
        """`packets` are I-frame `number` and its spots. `like` tells how the video is shown."""
        if None in packets:
            return SpotCheck()
        if self._decoder is None:
            self._decoder = av.CodecContext.create(track.codec_context.name, "r")
            self._decoder.extradata, self._decoder.thread_count = track.codec_context.extradata, 1
            self._decoder.options = dict(self._options)
        try:
            frames = [
                frame for packet in (*packets, None) for frame in self._decoder.decode(packet)
            ]
        except av.FFmpegError:
            frames = []
        self._decoder.flush_buffers()
        whole = [
            replace(like, number=number, frame=frame) for frame in frames if not frame.is_corrupt
        ]
        first = next((each for each in whole if each.frame.key_frame), None)
        if first is None or len(whole) != len(packets):
            return SpotCheck(first)
        spots = (each for each in whole if each is not first)
        return SpotCheck(first, all(looks_the_same(first.picture, each.picture) for each in spots))
