"""Writing contact sheets and recap videos."""

from collections.abc import Sequence

from keyreel.core import files
from keyreel.core.records import KeyFrame, merged, thumbnail_of
from keyreel.stages.context import Context, Video
from keyreel.stages.keyframes.stage import still_of

_RECAP_HALF_S = 2.0
_SHEET_MOST = 120  # pictures


def write_sheet(context: Context, keyframes: Sequence[KeyFrame], path: str) -> None:
    best = sorted(keyframes, key=lambda each: -each.score)[:_SHEET_MOST]
    tiles = [
        (
            each.time_s,
            files.read(
                f"{context.request.out}/{thumbnail_of(still_of(context.folder, each.frame))}"
            ),
        )
        for each in sorted(best, key=lambda each: each.frame)
    ]
    (sheet,) = context.video.in_helper("clips:contact_sheet", tiles)
    files.write(path, sheet, durable=True)


def write_recap(clips: Sequence[tuple[Video, Sequence[float]]], path: str) -> None:
    """One short video of the seconds around these moments."""
    pieces = [
        video.frames_in(window)
        for video, moments in clips
        for window in merged((moment - _RECAP_HALF_S, moment + _RECAP_HALF_S) for moment in moments)
    ]
    first_video = clips[0][0]
    with files.replacing(path, durable=True) as file:
        for block in first_video.in_helper("clips:recap", pieces, first_video.footage.size):
            file.write(block)
