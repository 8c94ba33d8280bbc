"""A part of a recap, as it is described to the helper that draws it."""

from dataclasses import dataclass

from keyreel.core.captions import Caption
from keyreel.video.index import PacketRun


@dataclass(frozen=True)
class Shot:
    caption: Caption
    size: tuple[int, int]
    frames: tuple[PacketRun, range] | None = None
    still: tuple[float, bytes] | None = None
    """In place of frames: a time, and the JPEG of it."""
