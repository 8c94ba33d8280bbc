"""What a decoder may leave out, and its report of what it met."""

from msgspec import Struct

from keyreel.core.records import Interval


class Shortcuts(Struct, frozen=True):
    """What decoding may leave out."""

    idle_frames: bool
    deblocking: bool
    quick: bool = False
    """All between two I-frames that look the same."""


class SpanReport(Struct, frozen=True):
    """What decoding met in a stretch of video."""

    unread: tuple[Interval, ...] = ()
    skipped_s: float = 0.0
    unseen_s: float = 0.0
    """The longest stretch that a quick decode skipped."""
