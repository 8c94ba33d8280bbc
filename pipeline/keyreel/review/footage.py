"""Getting at a recording's footage after its run, if that is still what was recorded."""

from keyreel.core.errors import VideoError
from keyreel.core.records import Recording
from keyreel.sources.listing import list_input
from keyreel.stages.context import Video
from keyreel.store import table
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
