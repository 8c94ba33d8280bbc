"""Writing contact sheets and recap videos."""

from collections.abc import Sequence

from keyreel.core import files
from keyreel.core.captions import Caption
from keyreel.core.records import KeyFrame, merged, thumbnail_of
from keyreel.stages.context import Context, Video
from keyreel.stages.exports import RECAP_HALF_S
from keyreel.stages.keyframes.stage import still_of
from keyreel.video.shots import Shot

_SHEET_MOST = 120  # pictures


def write_sheet(context: Context, keyframes: Sequence[KeyFrame], path: str) -> None:
    best = sorted(keyframes, key=lambda each: -each.score)[:_SHEET_MOST]
    tiles = [
        (
            context.caption.time(each.time_s),
            files.read(
                f"{context.request.out}/{thumbnail_of(still_of(context.folder, each.frame))}"
            ),
        )
        for each in sorted(best, key=lambda each: each.frame)
    ]
    cut = f": the best {len(best)} of {len(keyframes):,} key-frames" * (len(best) < len(keyframes))
    (sheet,) = context.video.in_helper("clips:contact_sheet", tiles, context.name + cut)
    files.write(path, sheet, durable=True)


def write_recap(clips: Sequence[tuple[Video, Caption, Sequence[float]]], path: str) -> None:
    """One short video of the seconds around these moments."""
    pieces = [
        Shot(caption, video.footage.size, video.frames_in(window))
        for video, caption, moments in clips
        for window in merged((moment - RECAP_HALF_S, moment + RECAP_HALF_S) for moment in moments)
    ]
    with files.replacing(path, durable=True) as file:
        file.writelines(clips[0][0].in_helper("clips:recap", pieces, ""))
