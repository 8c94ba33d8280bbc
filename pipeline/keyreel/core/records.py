"""Results as plain data: what tasks return, the catalog keeps and pages show."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from keyreel.core.clock import after, zone
from keyreel.core.files import is_slug, under
from keyreel.core.fingerprint import fingerprint

type Interval = tuple[float, float]
type Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the picture."""
type Track = tuple[tuple[float, float, float, float, float], ...]
"""Times, each with the box at that time."""
type Status = Literal["ok", "partial", "failed", "pending"]
NOT_A_FILE = -1
"""The size of a source that is missing, or is a folder that cannot be listed."""
LABELS = ("person", "vehicle", "animal", "other")
ARRAYS = "arrays"
"""The folder under OUT for the arrays that a caller handed over."""
MARKS, VERDICTS = "marks", "marks/verdicts.csv"
"""Under OUT, what users have said."""
MATRIX_FOLDER = "/"
"""Ends the path of a Zarr matrix, whatever it is called."""


class Source(Struct, frozen=True):
    """One input file, as the listing saw it."""

    name: str
    path: str
    size: int
    modified: float

    @property
    def stamp(self) -> str:
        """While this stays the same, the file is taken to be unchanged and is not opened."""
        return fingerprint(f"{self.path}\0{self.size}\0{self.modified}")

    @property
    def is_matrix(self) -> bool:
        return self.path.endswith(MATRIX_FOLDER) or self.path.lower().endswith(".npy")


class Named(Struct, frozen=True):
    """What a file's path says of it."""

    camera: str = ""
    start: datetime | None = None
    is_undecided: bool = False
    """Its date can be read with the day or the month first, and nothing shows which."""
    fits_pattern: bool = False


type ClockSource = Literal[
    "", "name", "container", "container's end", "container's local time", "export", "undecided"
]


class Clock(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a recording's start came from, and what it takes to work that out again."""

    source: ClockSource = ""
    created: str = ""
    """The container's time."""
    name_timezone: str | None = None
    offset_s: float = 0.0


class Content(Struct, frozen=True):
    """What a file holds, whatever its name and times."""

    hash: str
    packets: int = 0
    prefix: str = ""
    """The hash of all packets but the last, which may be cut off. A file that grows keeps these."""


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
    content: Content | None = None
    origin_s: float = 0.0
    """The container's stamp of the first frame."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class KeyFrame(Struct, frozen=True, kw_only=True):
    frame: int
    time_s: float
    start_s: float
    end_s: float
    score: float
    image: str = ""
    box: Box | None = None
    """The moving region."""


class Whole(Struct, frozen=True, kw_only=True):
    """An event that lies in several recordings, as one."""

    id: str
    """That of its first part."""
    end_s: float
    """From the start of the first part's recording."""
    confidence: float
    box: Box | None
    image: str
    time_s: float
    """That of its picture, counted as `end_s` is."""
    closeup: str = ""
    track: Track = ()
    label: str = ""
    label_confidence: float | None = None
    look: bytes = b""
    embedder: str = ""
    embedding: bytes = b""


class Event(Struct, frozen=True, kw_only=True):
    """One subject or group, from entering to leaving."""

    id: str = ""
    start_s: float
    end_s: float
    frame: int
    """The frame that shows it best."""
    time_s: float
    confidence: float | None = None
    box: Box | None = None
    """Where the subject is in that frame."""
    track: Track = ()
    image: str = ""
    stays: bool = False
    """It stopped moving, and was still in the picture."""
    whole: Whole | None = None
    """Set if this is one recording's part of it."""
    closeup: str = ""
    """A small picture of the subject alone."""
    look: bytes = b""
    """Its colours, as `corpus/look.py` describes them."""
    label: str = ""
    label_confidence: float | None = None
    embedder: str = ""
    """The revision of the model that made its embedding."""
    embedding: bytes = b""


class Spectrum(Struct, frozen=True, kw_only=True):
    values: tuple[float, ...]
    """The leading singular values."""
    band: tuple[int, int]
    """The middle Jenks class: its first component, from 0, and the one past its last."""
    capped: bool = False
    """The band reached past the largest rank that is computed, and was cut there."""


class Blackout(Struct, frozen=True):
    """A stretch in which the camera showed nothing that it could be trusted for."""

    kind: Literal["frozen", "black", "covered", "turned"]
    start_s: float
    end_s: float


class Summary(Struct, frozen=True, kw_only=True):
    keyframes: tuple[KeyFrame, ...] = ()
    events: tuple[Event, ...] = ()
    curve: tuple[int, ...] = ()
    """Peak saliency, 0 to 99, in equal steps over the video."""
    spectrum: Spectrum | None = None
    blackouts: tuple[Blackout, ...] = ()
    exports: tuple[str, ...] = ()
    features: str = ""
    """The name of the table that the frames were chosen from; empty for the activity features."""
    is_share: bool = False
    """Its key-frames are its share of those of a corpus, and may be none."""
    ends: tuple[str, str] = ("", "")
    """Its first and last picture in 6 x 8 greys, as hex, to tell which file it continues."""


class Hit(Struct, frozen=True, kw_only=True):
    id: str = ""
    start_s: float
    end_s: float
    score: float
    peak_s: float
    image: str = ""


class Finding(Struct, frozen=True, kw_only=True):
    """One action of one model in one video."""

    action: str
    score: float
    detected: bool
    hits: tuple[Hit, ...] = ()
    near_misses: tuple[Hit, ...] = ()
    model: str = ""
    model_fingerprint: str = ""


class Problem(Struct, frozen=True, kw_only=True):
    """Why the latest attempt at a recording gave nothing. Earlier results stand beside it."""

    message: str
    pending: bool = False
    retryable: bool = False
    attempts: int = 1
    tried: float = 0.0
    """When, in Unix seconds. For a pending file, when it was first seen as it now is."""
    plan: str = ""
    """The fingerprint of all that was asked for."""


class Recording(Struct, frozen=True, kw_only=True):
    """One file's footage, known by its name and its content, with all its results."""

    id: str
    video: str
    camera: str
    status: Status = "ok"
    message: str = ""
    path: str
    source: str = ""
    """The workflow's source that lists it; empty if a single call did."""
    file: Literal["present", "unverified", "gone", "replaced"] = "present"
    """`unverified`: the file has changed and could not be read since. `replaced`: it holds other footage."""
    stamp: str = ""
    bytes: int = 0
    modified: float = 0.0
    """When the footage was written, in Unix seconds."""
    first_seen: float = 0.0
    content: Content | None = None
    folder: str = ""
    """Its name under stills/ and videos/."""
    store: str = ""
    groups: tuple[str, ...] = ()
    """Where its features are, the latest first: relative to OUT, or absolute in another store."""
    duration_s: float = 0.0
    size: tuple[int, int] = (0, 0)
    codec: str = ""
    origin_s: float = 0.0
    started: datetime | None = None
    name_time: str | None = None
    timezone: str | None = None
    clock: Clock = Clock()
    examined: Interval | None = None
    """Set if only this part of it was."""
    unread: tuple[Interval, ...] = ()
    skipped_s: float = 0.0
    unseen_s: dict[str, float] = {}
    """By frame stage, if it was read with `quick`: the length of what may have been missed."""
    summary: Summary | None = None
    findings: tuple[Finding, ...] | None = None
    notes: dict[str, Any] = {}
    """The small results of stages that have no field of their own, by stage."""
    done: dict[str, str] = {}
    """The fingerprint of each stage whose result is on record."""
    problem: Problem | None = None
    run: int = 0
    """The run that last did something for it."""
    found_in: dict[str, int] = {}
    """The run that first found each of its events, key-frames and hits."""

    @property
    def keyframes(self) -> tuple[KeyFrame, ...]:
        return self.summary.keyframes if self.summary else ()

    @property
    def events(self) -> tuple[Event, ...]:
        return self.summary.events if self.summary else ()

    @property
    def whole_events(self) -> list[Event]:
        """Those that begin in it, each with what its parts in later recordings add."""
        first = (each for each in self.events if not each.whole or each.whole.id == each.id)
        return [replace(each, **asdict(each.whole)) if each.whole else each for each in first]

    def key_of(self, frame: KeyFrame) -> str:
        return f"{self.id[:10]}-f{frame.frame}"

    def with_events(self, events: Iterable[Event]) -> "Recording":
        assert self.summary is not None
        return replace(self, summary=replace(self.summary, events=tuple(events)))

    @property
    def hits(self) -> list[tuple[str, Hit]]:
        return [(finding.action, hit) for finding in self.findings or () for hit in finding.hits]

    @property
    def near_misses(self) -> list[tuple[str, Hit]]:
        return [(each.action, hit) for each in self.findings or () for hit in each.near_misses]

    @property
    def has_results(self) -> bool:
        return self.summary is not None or self.findings is not None or bool(self.notes)

    @property
    def playable_path(self) -> str:
        """Its path, unless other footage lies there, or may."""
        return "" if self.file in ("replaced", "unverified") else self.path

    @property
    def moment(self) -> datetime:
        """When it began or, with no clock, when its file was written."""
        saved = min(max(self.modified, 0), 2**33)
        return self.started or datetime.fromtimestamp(saved, zone(self.timezone))

    def moment_at(self, seconds: float) -> datetime:
        return after(self.moment, seconds, self.timezone) or self.moment

    @property
    def days(self) -> list[str]:
        """All on which it has footage."""
        first = self.moment.date()
        last = self.moment_at(max(0, self.duration_s - 1e-3)).date() if self.started else first
        return [(first + timedelta(n)).isoformat() for n in range(min((last - first).days, 31) + 1)]

    @property
    def day(self) -> str:
        return self.moment.date().isoformat()

    @property
    def saved_array(self) -> str:
        """Relative to OUT, the folder of the array that it was made from, if a caller handed one over."""
        *_, outer, name, end = f"//{self.path}".split("/")
        return f"{ARRAYS}/{name}/" if outer == ARRAYS and is_slug(name) and not end else ""

    @property
    def page(self) -> str:
        return f"videos/{self.folder}.html"

    def groups_under(self, out: str) -> list[str]:
        return [under(out, group) for group in self.groups]

    def files(self) -> set[str]:
        """Its pictures and exports, relative to OUT."""
        shown: tuple[KeyFrame | Event | Hit, ...] = (
            *self.keyframes,
            *self.events,
            *(hit for _, hit in (*self.hits, *self.near_misses)),
        )
        images = {each.image for each in shown} - {""}
        exports = self.summary.exports if self.summary else ()
        closeups = {each.closeup for each in self.events} - {""}
        return images | set(map(thumbnail_of, images)) | closeups | set(exports)


def event_id(recording: str, *parts: object) -> str:
    """An id that stays the same for as long as the event begins at the same time and place."""
    return f"{recording[:10]}-{fingerprint(recording, *parts)[:8]}"


def thumbnail_of(image: str) -> str:
    return image.removesuffix(".jpg") + ".small.jpg"


def unmarked_of(image: str) -> str:
    """A hit's picture without its evidence. A hit of an earlier release has none."""
    return image.removesuffix(".jpg") + ".plain.jpg"


def merged(intervals: Iterable[Interval], gap: float = 1e-3) -> tuple[Interval, ...]:
    """The intervals in order, with those at most `gap` apart joined."""
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return tuple(joined)
