"""Getting at a recording's footage after its run, if that is still what was recorded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keyreel.core.errors import VideoError
from keyreel.core.records import Recording
from keyreel.engine.joining import follows
from keyreel.sources.listing import list_input
from keyreel.stages.context import Video
from keyreel.store import table
from keyreel.store.catalog import Catalog
from keyreel.store.medium import Memory
from keyreel.video import helper, index

_TIMEOUT_S = 60.0


def video_of(recording: Recording, out: str) -> Video:
    """A file that was touched, or whose index is gone, is probed again and known by its content."""
    if not recording.codec:
        raise VideoError(f"{recording.video} has no footage: it is a matrix, or was never read.")
    listing = list_input(recording.path)
    if listing.problems or not listing.sources:
        raise VideoError(f"The footage is no longer at {recording.path}. Restore it there.")
    stored = Video.stored(recording, out, _TIMEOUT_S)
    if stored and recording.file == "present" and listing.sources[0].stamp == recording.stamp:
        return stored
    known = recording.content
    ((found, packets, prefixes),) = helper.stream(
        "keyreel.video.probe:probe",
        recording.path,
        None,
        [known.packets - 1] if known else [],
        timeout_s=_TIMEOUT_S,
    )
    if known is None:  # an earlier release kept no hash
        is_same = recording.playable_path and listing.sources[0].modified == recording.modified
    else:
        is_same = prefixes.get(known.packets - 1) == known.prefix
    if not is_same:
        raise VideoError(f"{recording.path} now holds other footage. Restore it from a copy.")
    rows = table.save("index", "", (index.PACKETS,), {"packets": packets}, medium=Memory())
    return Video(recording.path, found, rows, _TIMEOUT_S)


@dataclass(frozen=True)
class Piece:
    recording: Recording
    video: Video
    start_s: float
    end_s: float

    def frames(self) -> tuple[index.PacketRun, range]:
        """The frame that is on show at its start, too."""
        times = self.video.frame_times()
        first = times[max(0, int(np.searchsorted(times, self.start_s + 1e-6)) - 1)]
        return self.video.frames_in((first, self.end_s))


def pieces_from(
    catalog: Catalog, out: str, recording: Recording, start_s: float, end_s: float
) -> list[Piece]:
    """A span of a recording, and of those that follow it with no pause, as far as their footage is there."""
    pieces = [Piece(recording, video_of(recording, out), start_s, min(end_s, recording.duration_s))]
    for later in following(catalog, recording, end_s):
        end_s -= pieces[-1].recording.duration_s
        try:
            pieces.append(Piece(later, video_of(later, out), 0.0, min(end_s, later.duration_s)))
        except VideoError:
            break
    return pieces


def following(catalog: Catalog, recording: Recording, end_s: float) -> Iterator[Recording]:
    """The recordings into which a time past this one's end reaches."""
    while (end_s := end_s - recording.duration_s) > 0:
        last_day = recording.moment_at(recording.duration_s + 1).date().isoformat()
        near = catalog.where(
            "camera = ? AND day BETWEEN ? AND ? AND video > ? AND duration_s ORDER BY day, video LIMIT 4",
            recording.camera,
            recording.day,
            last_day,
            recording.video,
        )
        if (found := next((each for each in near if follows(recording, each)), None)) is None:
            return
        yield (recording := found)
