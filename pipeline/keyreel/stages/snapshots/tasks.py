"""Taking a video's snapshots from its small pictures."""

from dataclasses import astuple, replace
from typing import Any

import cv2
import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Array
from keyreel.core.columns import State
from keyreel.core.grid import TEXT_BAND
from keyreel.core.steps import tasks
from keyreel.core.timing import timed
from keyreel.stages.base import Stored
from keyreel.stages.context import Context
from keyreel.stages.foreground.pictures import planes_of
from keyreel.stages.foreground.stacks import median_of
from keyreel.stages.snapshots.snapshot import COLUMNS, SLOT_S, Snapshot, encoded
from keyreel.store.table import Table

_BLOCK_ROWS = 1024
_SAME_LEVELS = 6  # of grey, within which a picture is not kept again
_KEPT_EVERY_S = 60.0  # at least, since the bands in which a clock may tick are not compared


def blocks(context: Context, pictures: Any) -> list[Delayed]:
    return tasks(_take, [(pictures, at) for at in range(0, context.rows["pictures"], _BLOCK_ROWS)])


@timed("snapshots")
def _take(pictures: Table, start: int) -> tuple[Snapshot, ...]:
    block = pictures.rows("pixels", "time", "frame", "state", start=start, stop=start + _BLOCK_ROWS)
    sound, found, kept = (
        np.flatnonzero(block["state"] <= State.SKIPPED),
        list[Snapshot](),
        np.zeros(0),
    )
    for rows in np.split(sound, np.flatnonzero(np.diff(block["time"][sound] // SLOT_S)) + 1):
        if not len(rows):
            continue
        three = rows[[len(rows) // 8, len(rows) // 2, -1 - len(rows) // 8]]
        pixels = median_of(*block["pixels"][three])
        seconds, frame = float(block["time"][three[1]]), int(block["frame"][three[1]])
        if found and seconds - found[-1].first_s < _KEPT_EVERY_S and _is_same(kept, pixels):
            found[-1] = replace(found[-1], last_s=seconds, last_frame=frame)
        else:
            found.append(Snapshot(seconds, frame, seconds, frame, encoded(kept := pixels)))
    return tuple(found)


def _is_same(first: Array, second: Array) -> bool:
    (luma,), (chroma,) = planes_of(cv2.absdiff(first, second).reshape(1, -1))
    band = round(TEXT_BAND * len(luma))
    middle = cv2.blur(luma, (2, 2))
    # A clock's digits are thinner than this, and a parcel is not.
    edges = cv2.erode(np.vstack([luma[:band], luma[-band:]]), np.ones((5, 3), np.uint8))
    return bool(max(middle[band:-band].max(), edges.max(), chroma.max()) <= _SAME_LEVELS)


def stored(found: list[Snapshot]) -> Stored:
    rows = {
        "span": np.reshape([astuple(each)[:4] for each in found], (-1, 4)),
        "jpeg": [np.frombuffer(each.jpeg, np.uint8) for each in found],
    }
    return Stored(COLUMNS, rows, dimension="snapshot")
