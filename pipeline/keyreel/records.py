"""Results as plain data: what tasks return, the ledger keeps and pages show."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, TypeAlias

from msgspec import Struct

from keyreel import clock

Interval: TypeAlias = tuple[float, float]
Status: TypeAlias = Literal["ok", "partial", "failed", "pending"]
EXPLANATION_MARK = b"\x00\x00\x00\x1bfreeKeyreel explanation"
"""Ends an explanation, so that the next may replace it. To a player it is an empty MP4 box."""


class Source(Struct, frozen=True):
    """One input file, as the listing saw it."""

    name: str
    path: str
    size: int
    modified: float


class Footage(Struct, frozen=True, kw_only=True):
    """What probing learns of a video."""

    frames: int
    duration_s: float
    width: int
    height: int
    codec: str
    created: str
    counted: bool
    """Its stamps do not give the presentation order, so frames are counted as they come."""
    unread: tuple[Interval, ...]
    deblocking_matters: bool
    """Without its loop filter, a small or coarsely coded moving picture drifts visibly."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class Shortcuts(Struct, frozen=True):
    """What decoding may leave out."""

    idle_frames: bool
    deblocking: bool


class SpanReport(Struct, frozen=True):
    """What decoding met in a stretch of video."""

    unread: tuple[Interval, ...] = ()
    skipped_s: float = 0.0


class KeyFrame(Struct, frozen=True, kw_only=True):
    frame: int
    time_s: float
    start_s: float
    end_s: float
    score: float
    image: str = ""
    box: tuple[float, float, float, float] | None = None
    """The moving region: left, top, right and bottom, as shares of the picture."""


class Spectrum(Struct, frozen=True, kw_only=True):
    values: tuple[float, ...]
    """The leading singular values."""
    band: tuple[int, int]
    """The middle Jenks class: its first component, from 0, and the one past its last."""
    capped: bool = False
    """The band reached past the largest rank that is computed, and was cut there."""


class Blackout(Struct, frozen=True):
    """A stretch in which the camera showed nothing that it could be trusted for."""

    kind: Literal["frozen", "black", "covered"]
    start_s: float
    end_s: float


class Summary(Struct, frozen=True, kw_only=True):
    keyframes: tuple[KeyFrame, ...] = ()
    curve: tuple[int, ...] = ()
    """Peak saliency, 0 to 99, in equal steps over the video."""
    spectrum: Spectrum | None = None
    events_left_out: int = 0
    blackouts: tuple[Blackout, ...] = ()
    exports: tuple[str, ...] = ()


class Hit(Struct, frozen=True, kw_only=True):
    start_s: float
    end_s: float
    score: float
    peak_s: float
    image: str = ""


class Finding(Struct, frozen=True, kw_only=True):
    """One action in one video."""

    action: str
    score: float
    detected: bool
    hits: tuple[Hit, ...] = ()


class VideoResult(Struct, frozen=True, kw_only=True):
    video: str
    status: Status
    message: str = ""
    path: str
    store: str = ""
    duration_s: float = 0.0
    size: tuple[int, int] = (0, 0)
    codec: str = ""
    started: datetime | None = None
    timezone: str | None = None
    modified: float = 0.0
    """When the file was last written, in Unix seconds."""
    unread: tuple[Interval, ...] = ()
    skipped_s: float = 0.0
    summary: Summary | None = None
    findings: tuple[Finding, ...] | None = None
    may_pass: bool = False
    """It failed for a reason that may be gone by the next run."""

    @property
    def keyframes(self) -> tuple[KeyFrame, ...]:
        return self.summary.keyframes if self.summary else ()

    @property
    def hits(self) -> list[tuple[str, Hit]]:
        return [(finding.action, hit) for finding in self.findings or () for hit in finding.hits]

    @property
    def camera(self) -> str:
        return self.video.rpartition("/")[0]

    @property
    def day(self) -> str:
        """The day on which it began or, with no clock, on which its file was last written."""
        saved = min(max(self.modified, 0), 2**33)
        return (
            (self.started or datetime.fromtimestamp(saved, clock.zone(self.timezone)))
            .date()
            .isoformat()
        )

    def files(self) -> set[str]:
        """What was written under OUT for this video, relative to OUT."""
        images = {frame.image for frame in self.keyframes} | {hit.image for _, hit in self.hits}
        images -= {""}
        return (
            images
            | set(map(thumbnail_of, images))
            | set(self.summary.exports if self.summary else ())
        )


def thumbnail_of(image: str) -> str:
    return image.removesuffix(".jpg") + ".small.jpg"


def merged(intervals: Iterable[Interval], gap: float = 1e-3) -> tuple[Interval, ...]:
    """The intervals in order, with those at most `gap` apart joined."""
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return tuple(joined)
