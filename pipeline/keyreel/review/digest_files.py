"""A digest as one file: a page that needs nothing else, or a video."""

import base64
import contextlib
from collections.abc import Iterator, Sequence

from keyreel.core import files
from keyreel.core.captions import Caption
from keyreel.core.clock import wall_seconds
from keyreel.core.errors import DamagedStoreError, VideoError
from keyreel.core.records import thumbnail_of
from keyreel.review import footage, pages
from keyreel.review.alarms import Alarm
from keyreel.review.moments import Moment
from keyreel.stages.exports import RECAP_HALF_S
from keyreel.store.catalog import Catalog
from keyreel.video import helper
from keyreel.video.shots import Shot

_TIMEOUT_S = 60.0


def page(
    out: str, shown: Sequence[Moment], total: int, title: str, alarms: Sequence[Alarm] = ()
) -> bytes:
    def inline(image: str) -> str:
        return base64.b64encode(files.read(f"{out}/{image}") or b"").decode() if image else ""

    figures = [
        (
            each,
            [
                inline(image)
                for image in dict.fromkeys([each.image and thumbnail_of(each.image), each.small])
            ],
        )
        for each in shown
    ]
    style = (pages.ASSETS / "keyreel.css").read_text("utf-8")
    return pages.render(
        "digest.html", figures=figures, total=total, title=title, alarms=alarms, style=style
    ).encode()


def video(catalog: Catalog, out: str, shown: Sequence[Moment], total: int) -> Iterator[bytes]:
    """The seconds around each picture or, where its footage has gone, the picture itself."""
    shots = []
    for each in sorted(shown, key=lambda each: wall_seconds(each.recording.moment_at(each.time_s))):
        start_s, end_s = max(0, each.time_s - RECAP_HALF_S), each.time_s + RECAP_HALF_S
        still = files.read(f"{out}/{each.image}") if each.image else None
        own = (
            [Shot(Caption.of(each.recording), each.recording.size, still=(each.time_s, still))]
            if still
            else []
        )
        with contextlib.suppress(VideoError, DamagedStoreError):
            pieces = footage.pieces_from(catalog, out, each.recording, start_s, end_s)
            pieces = [piece for piece in pieces if piece.start_s < piece.end_s]
            own = [
                Shot(Caption.of(p.recording), p.recording.size, p.frames()) for p in pieces
            ] or own
        shots += own
    if not shots:
        raise VideoError(
            "None of those events has footage or a picture left. Write an .html digest."
        )
    note = f"{len(shown):,} of {total:,} events" if total > len(shown) else ""
    return helper.stream("keyreel.video.clips:recap", shots, note, timeout_s=_TIMEOUT_S)
