"""Decoding the key-frames again, at full size, and writing them under OUT."""

import posixpath
from collections.abc import Iterable
from typing import Any

from dask.delayed import Delayed

from keyreel.core import files
from keyreel.core.records import thumbnail_of
from keyreel.core.steps import Steps, fetch, task, tasks
from keyreel.core.timing import timed
from keyreel.stages.context import Context, FrameGroup
from keyreel.stages.keyframes.stage import still_of
from keyreel.store.table import Table

_PIXELS_PER_TASK = 25 * 1920 * 1080
_ENCODING_COST = 4  # frames that take as long to decode as one still takes to write


def writers(context: Context, summary: Any) -> Steps[list[Delayed]]:
    batches = yield from fetch(task(_missing_stills, context, summary))
    return tasks(_write_stills, [(context, tuple(batch)) for batch in batches])


def _missing_stills(context: Context, summary: Table) -> list[list[FrameGroup]]:
    """The frames that have no still yet, in batches of even work."""
    images = {still_of(context.folder, k["frame"]): k["frame"] for k in summary.notes["keyframes"]}
    missing = [images[each] for each in missing_pictures(context, images)]
    batches: list[list[FrameGroup]] = []
    work, (width, height) = _PIXELS_PER_TASK, context.video.footage.size
    for places, numbers in context.video.groups_of(missing) if missing else ():
        if work >= _PIXELS_PER_TASK:
            batches.append([])
            work = 0
        batches[-1].append((places, numbers))
        work += (
            (max(0, numbers[-1] - places.start) + _ENCODING_COST * len(numbers)) * width * height
        )
    return batches


@timed("stills")
def _write_stills(context: Context, batch: Iterable[FrameGroup]) -> None:
    video = context.video
    for places, numbers in batch:
        for number, still, thumbnail in video.in_helper(
            "stills:render", video.run(places), numbers
        ):
            save_picture(context, still_of(context.folder, number), still, thumbnail)


def missing_pictures(context: Context, images: Iterable[str]) -> list[str]:
    present = set(files.names_in(f"{context.request.out}/stills/{context.folder}"))
    return [
        image
        for image in images
        if not {posixpath.basename(each) for each in (image, thumbnail_of(image))} <= present
    ]


def save_picture(context: Context, image: str, still: bytes, thumbnail: bytes) -> None:
    """A picture may outlast its footage, so it is on the disk before it goes on record."""
    files.write(f"{context.request.out}/{thumbnail_of(image)}", thumbnail, durable=True)
    files.write(f"{context.request.out}/{image}", still, durable=True)
