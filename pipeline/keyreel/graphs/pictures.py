"""Stills and exports for one video, made on workers and written under OUT."""

import itertools
import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from keyreel import files
from keyreel.graphs.decoding import Video
from keyreel.graphs.job import Job
from keyreel.graphs.plans import Plan, Task, fetch, fetch_all
from keyreel.graphs.timing import timed
from keyreel.records import Summary, merged, thumbnail_of
from keyreel.video import index

_PIXELS_PER_TASK = 40 * 1920 * 1080
_RECAP_HALF_S = 2.0
_SHEET_MOST = 120


def with_stills(job: Job, video: Video, summary: Summary) -> Plan[Summary]:
    folder = f"stills/{job.slug}"
    keyframes = tuple(
        replace(each, image=f"{folder}/{each.frame:07d}.jpg") for each in summary.keyframes
    )
    images = {each.frame: f"{job.order.out}/{each.image}" for each in keyframes}
    if images:
        batches = yield from fetch(Task(_missing_stills, video, images))
        yield from fetch_all([Task(_write_stills, video, batch, images) for batch in batches], 0.05)
    return replace(summary, keyframes=keyframes)


def _missing_stills(video: Video, images: dict[int, str]) -> list[list[tuple[range, list[int]]]]:
    """The frames that have no still yet, with the packets that they need, in batches of even work."""
    folder = posixpath.dirname(next(iter(images.values())))
    present, origin = set(files.names_in(folder)), video.packets.fingerprint.encode()
    if files.read(f"{folder}/.source") != origin:  # those stills are of what the file held before
        for name in filter(lambda name: name[:7].isdigit(), present):
            files.remove(f"{folder}/{name}")
        files.write(f"{folder}/.source", origin)
        present = set()
    missing = [
        n
        for n, path in sorted(images.items())
        if not {posixpath.basename(p) for p in (path, thumbnail_of(path))} <= present
    ]
    if not missing:
        return []
    entries = index.Entries(video.packets.read("packets"))
    batches: list[list[tuple[range, list[int]]]] = []
    work = _PIXELS_PER_TASK
    for start, group in itertools.groupby(missing, entries.before):
        numbers = list(group)
        if work >= _PIXELS_PER_TASK:
            batches.append([])
            work = 0
        batches[-1].append((range(start, entries.after(numbers[-1])), numbers))
        work += (
            (max(0, numbers[-1] - start) + 10 * len(numbers))
            * video.footage.width
            * video.footage.height
        )
    return batches


@timed("stills")
def _write_stills(
    video: Video, batch: list[tuple[range, list[int]]], images: dict[int, str]
) -> None:
    for places, numbers in batch:
        for number, still, thumbnail in video.in_helper(
            "stills:render", video.run(places), numbers
        ):
            save_picture(images[number], still, thumbnail)


def save_picture(path: str, still: bytes, thumbnail: bytes) -> None:
    files.write(thumbnail_of(path), thumbnail)
    files.write(path, still)


def with_exports(job: Job, video: Video, summary: Summary) -> Plan[Summary]:
    """Chapters are only named here: they are text, and are written with the pages."""
    exports, tasks, out = job.order.exports, [], job.order.out
    paths = [f"chapters/{job.slug}.vtt"] if exports.chapters and summary.keyframes else []
    if exports.sheet and summary.keyframes:
        paths.append(f"sheets/{job.slug}.jpg")
        tasks.append(Task(_write_sheet, video, summary, out, paths[-1]))
    if exports.recap == "video" and summary.keyframes:
        paths.append(f"recaps/{job.slug}.mp4")
        moments = [each.time_s for each in summary.keyframes]
        tasks.append(Task(write_recap, [(video, moments)], f"{out}/{paths[-1]}"))
    yield from fetch_all(tasks)
    return replace(summary, exports=tuple(paths))


@timed("exports")
def _write_sheet(video: Video, summary: Summary, out: str, path: str) -> None:
    best = sorted(summary.keyframes, key=lambda each: -each.score)[:_SHEET_MOST]
    tiles = [
        (each.time_s, files.read(f"{out}/{thumbnail_of(each.image)}"))
        for each in sorted(best, key=lambda each: each.frame)
    ]
    (sheet,) = video.in_helper("clips:contact_sheet", tiles)
    files.write(f"{out}/{path}", sheet)


@timed("exports")
def write_recap(clips: Sequence[tuple[Video, Sequence[float]]], path: str) -> None:
    """One short video of the seconds around these moments."""
    pieces = [
        video.frames_in(window)
        for video, moments in clips
        for window in merged((moment - _RECAP_HALF_S, moment + _RECAP_HALF_S) for moment in moments)
    ]
    first_video = clips[0][0]
    with files.replacing(path) as file:
        for block in first_video.in_helper("clips:recap", pieces, first_video.footage.size):
            file.write(block)
