"""Cutting each event's subject out of its still."""

from typing import Any

import cv2
import msgspec
import numpy as np

from keyreel.core import files
from keyreel.core.arrays import Array
from keyreel.core.fingerprint import fingerprint
from keyreel.core.picture import shrink
from keyreel.core.records import Box, Event, Summary
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.context import Context
from keyreel.stages.corpus.look import look_of
from keyreel.stages.keyframes.stage import still_of
from keyreel.store.table import Table

_PART_S, _MOST_PARTS = 45.0, 8  # of footage, for each task
_SIZE = (320, 240)
_MARGIN, _NARROWEST = 1.7, 0.2  # times the subject's size; share of the picture's width
_HALVED_FROM = 1600  # pixels of width, at which half the still has detail enough


def writers(context: Context, summary: Any, stills: Any) -> list[Any]:
    """Tasks that wait for the stills, and share the events evenly."""
    parts = min(_MOST_PARTS, 1 + int(context.duration_s // _PART_S))
    return tasks(_write_closeups, [(context, summary, n, parts, stills) for n in range(parts)])


@timed("closeups")
def _write_closeups(
    context: Context, summary: Table, part: int, parts: int, stills: object
) -> list[tuple[str, bytes]]:
    """For each of its events, the close-up's path and the look; both empty if no still shows it."""
    found = msgspec.convert(summary.notes, Summary)
    shown = {each.frame for each in found.keyframes}
    first, stop = (len(found.events) * each // parts for each in (part, part + 1))
    return [
        _write(context, each, each.box) if each.box and each.frame in shown else ("", b"")
        for each in found.events[first:stop]
    ]


def _write(context: Context, event: Event, box: Box) -> tuple[str, bytes]:
    out, is_large = context.request.out, context.video.footage.width >= _HALVED_FROM
    still = files.read(f"{out}/{still_of(context.folder, event.frame)}") or b"?"
    mode = cv2.IMREAD_REDUCED_COLOR_2 if is_large else cv2.IMREAD_COLOR
    if (image := cv2.imdecode(np.frombuffer(still, np.uint8), mode)) is None:
        return "", b""
    path = f"stills/{context.folder}/close-{fingerprint(event.frame, box)[:12]}.jpg"
    if not files.exists(f"{out}/{path}"):
        content = cv2.imencode(".jpg", _around(image, box), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        files.write(f"{out}/{path}", content.tobytes(), durable=True)
    return path, look_of(image, box)


def _around(image: Array, box: Box) -> Array:
    whole = np.array(image.shape[1::-1])
    corners = np.reshape(box, (2, 2)) * whole
    scale = max(*(_MARGIN * (corners[1] - corners[0]) / _SIZE), _NARROWEST * whole[0] / _SIZE[0])
    size = np.minimum(whole, np.multiply(_SIZE, scale)).astype(int).clip(min=1)
    left, top = (corners.mean(axis=0) - size / 2).clip(0, whole - size).astype(int)
    crop, shrunk = image[top : top + size[1], left : left + size[0]], max(size / _SIZE)
    return (
        shrink(crop, tuple((size / shrunk).astype(int).clip(min=1).tolist()))
        if shrunk > 1
        else crop
    )
