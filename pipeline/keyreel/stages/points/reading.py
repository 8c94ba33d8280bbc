"""Reading a video's stored interest points for a span of time."""

from dataclasses import dataclass

import numpy as np

from keyreel.core import grid
from keyreel.core.arrays import Array, joined
from keyreel.core.columns import State
from keyreel.core.grid import TEXT_BAND
from keyreel.core.picture import Size, fit
from keyreel.core.records import Footage, Interval
from keyreel.core.settings import CameraSettings
from keyreel.stages.actions import points
from keyreel.stages.actions.points import PointSet
from keyreel.stages.events import overlay
from keyreel.stages.points.layout import PIXELS
from keyreel.store.table import Table

_CLOCK_SAMPLE_S = 120.0


@dataclass(frozen=True)
class StoredPoints:
    table: Table
    size: Size
    """Of the picture that points were found in."""
    duration_s: float
    camera: CameraSettings

    @classmethod
    def of(cls, footage: Footage, table: Table, camera: CameraSettings) -> "StoredPoints":
        return cls(table, fit(footage.size, PIXELS), footage.duration_s, camera)

    @property
    def covered(self) -> Interval:
        return self.camera.start_s, min(self.camera.window[1], self.duration_s)

    def read(self, span: Interval) -> PointSet:
        """The watched points in a span, with their context from beyond it."""
        times, margin = self.table.read("time"), points.CONTEXT_S + 1
        start, stop = np.searchsorted(times, (span[0] - margin, span[1] + margin)).tolist()
        clock, step, parts = self._clock(times), self.table.array("places").chunk_rows, []
        for first in range(start - start % step, max(stop, start + 1), step):
            low, high = max(first, start), min(first + step, stop)
            rows = self.table.rows("places", "state", start=low, stop=high)
            # Damage looks like sudden motion for as long as the filters remember it.
            damaged = (
                np.convolve(np.r_[rows["state"] >= State.DAMAGED, False], np.ones(25))[
                    12 : 12 + len(rows["state"])
                ]
                > 0
            )
            row, slot = np.nonzero((rows["places"][:, :, 2] > 0) & ~damaged[:, None])
            # They are most of the table, and an idle stretch has none.
            descriptors = self.table.read("descriptors", low, high if len(row) else low)
            parts.append(
                {
                    "time": times[low + row],
                    "places": rows["places"][row, slot],
                    "descriptors": descriptors[row, slot],
                }
            )
        found = joined(parts)
        x, y = found["places"][:, :2].T
        kept = (
            grid.inside(x, y, self.camera.include, self.camera.ignore)
            & ~clock[_cells(found["places"])]
        )
        time, places, descriptors = (
            found[name][kept] for name in ("time", "places", "descriptors")
        )
        return points.with_context(
            time, places[:, :2] * self.size, places[:, 2:], descriptors, self.covered
        ).within(span)

    def _clock(self, times: Array) -> Array:
        """The cells of a clock that changes in every frame, judged by the video's first minutes."""
        places = self.table.read(
            "places", 0, int(np.searchsorted(times, times[0] + _CLOCK_SAMPLE_S))
        )
        row, slot = np.nonzero(
            (places[:, :, 2] > 0) & (np.abs(places[:, :, 1] - 0.5) > 0.5 - TEXT_BAND)
        )
        moving = np.zeros((len(places), *grid.GRID), bool)
        down, across = _cells(places[row, slot])
        for shift in (-1, 0, 1):  # a digit's corners fall in different cells
            moving[row, down, (across + shift).clip(0, grid.GRID[1] - 1)] = True
        return overlay.overlay_cells(moving, times[: len(places)])


def _cells(places: Array) -> tuple[Array, Array]:
    down, across = (
        (places[:, axis] * side).astype(int).clip(0, side - 1)
        for axis, side in zip((1, 0), grid.GRID, strict=True)
    )
    return down, across
