"""Improved dense trajectories (Wang and Schmid 2013), with the original's sizes and tests.

Two departures save most of its time: flow is found once and scaled to
each level; and the camera's motion is subtracted from it, where the original warps the frame and
finds the flow again. The homography comes from flow alone, with no SURF and no person detector.
"""

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.picture import Size
from keyreel.stages.fisher.flow import without_camera
from keyreel.stages.points import histograms

LENGTH = 15
DESCRIPTOR = 2 * LENGTH + 96 + 108 + 192
_PATCH, _SPACING, _TIME_CELLS = 32, 5, 3
_QUALITY = 0.001
_STILL = 0.4
_BINS = (8, 9, 8, 8)  # HOG, HOF, MBHx, MBHy
_LEAST_SPREAD, _MOST_SPREAD, _LONGEST_STEP = 3**0.5, 50.0, 20.0


class _Level:
    """The tracks at one scale."""

    def __init__(self, size: Size, scale: float) -> None:
        self.size, self.scale = (round(size[0] / scale), round(size[1] / scale)), scale
        self._age = np.zeros(0, int)
        self._path = np.zeros((0, LENGTH + 1, 2), np.float32)
        self._steps = np.zeros((0, LENGTH, 2), np.float32)
        self._gray = np.zeros(self.size[::-1], np.uint8)
        self._cells = np.zeros((0, _TIME_CELLS, 4 * sum(_BINS)), np.float32)
        self.corners = np.zeros((0, 2), int)

    def _here(self) -> Array:
        return self._path[np.arange(len(self._age)), self._age]

    def seed(self, gray: Array) -> None:
        """Start a track in every textured grid cell that has none."""
        self._gray = cv2.resize(gray, self.size)
        strength = cv2.cornerMinEigenVal(self._gray, 3)
        columns, rows = (side // _SPACING for side in self.size)
        on_grid = strength[_SPACING // 2 :: _SPACING, _SPACING // 2 :: _SPACING][:rows, :columns]
        free = on_grid > _QUALITY * strength.max()
        self.corners = (
            np.argwhere(on_grid > 3 * _QUALITY * strength.max())[:, ::-1] * _SPACING + _SPACING // 2
        )
        x, y = (self._here() // _SPACING).astype(int).T
        free[y[(x < columns) & (y < rows)], x[(x < columns) & (y < rows)]] = False
        born = np.zeros((free.sum(), LENGTH + 1, 2), np.float32)
        born[:, 0] = np.argwhere(free)[:, ::-1] * _SPACING + _SPACING // 2
        self._age = np.r_[self._age, np.zeros(len(born), int)]
        self._path = np.concatenate([self._path, born])
        self._steps = np.concatenate([self._steps, np.zeros_like(born[:, 1:])])
        self._cells = np.concatenate(
            [self._cells, np.zeros((len(born), *self._cells.shape[1:]), np.float32)]
        )

    def advance(self, flow: Array, own_flow: Array) -> Array:
        """Move every track one frame on. Gives the descriptors of those that end well."""
        flow, own_flow = (
            cv2.medianBlur(cv2.resize(each, self.size) / np.float32(self.scale), 5)
            for each in (flow, own_flow)
        )
        here, tracks = self._here(), np.arange(len(self._age))
        x, y = np.rint(here).astype(int).clip(0, np.subtract(self.size, 1)).T
        moved = here + flow[y, x]
        self._steps[tracks, self._age] = own_flow[y, x]
        self._cells[tracks, self._age * _TIME_CELLS // LENGTH] += self._histograms(own_flow, x, y)
        self._age += 1
        self._path[tracks, self._age] = moved
        inside = ((moved > 0) & (moved < self.size)).all(axis=1)
        ended = np.flatnonzero(inside & (self._age == LENGTH))
        ended = ended[
            _is_plausible(self._path[ended] * self.scale, self._steps[ended] * self.scale)
        ]
        descriptors = _descriptors(self._steps[ended], self._cells[ended])
        alive = inside & (self._age < LENGTH)
        self._age, self._path, self._steps = self._age[alive], self._path[alive], self._steps[alive]
        self._cells = self._cells[alive]
        return descriptors

    def _histograms(self, own_flow: Array, x: Array, y: Array) -> Array:
        """For each track, the four rooted histograms of 2 x 2 cells around it in this frame."""
        u, v = cv2.split(own_flow)
        fields = (
            histograms.gradient(self._gray),
            (u, v),
            histograms.gradient(u),
            histograms.gradient(v),
        )
        edges = np.arange(3) * _PATCH // 2
        xs, ys = (
            (at - _PATCH // 2).clip(0, side - _PATCH)[:, None] + edges
            for at, side in zip((x, y), self.size, strict=True)
        )
        corners = ys[:, :, None] * (self.size[0] + 1) + xs[:, None, :]
        blocks = []
        for (dx, dy), bins in zip(fields, _BINS, strict=True):
            integral = histograms.integral(dx, dy, 8, _STILL if bins == 9 else None).reshape(
                -1, bins
            )
            # The original orders cells by column first, and pads each sum a little.
            cells = histograms.cell_sums(integral.take(corners, axis=0)).swapaxes(1, 2).reshape(
                len(x), 4 * bins
            ) + np.float32(0.05)
            blocks.append(np.sqrt(cells / cells.sum(axis=1, keepdims=True)))
        return np.hstack(blocks)


def _is_plausible(paths: Array, own_steps: Array) -> Array:
    """Not static, not erratic, with no sudden leap, and not merely following the camera."""
    spread, steps = paths.std(axis=1), np.linalg.norm(np.diff(paths, axis=1), axis=2)
    leaps = (steps.max(axis=1) > _LONGEST_STEP) & (steps.max(axis=1) > 0.7 * steps.sum(axis=1))
    moves = (spread >= _LEAST_SPREAD).any(axis=1) & (spread <= _MOST_SPREAD).all(axis=1)
    return np.asarray(moves & ~leaps & (np.linalg.norm(own_steps, axis=2).max(axis=1) > 1))


def _descriptors(steps: Array, cells: Array) -> Array:
    shape = steps / np.linalg.norm(steps, axis=2).sum(axis=1)[:, None, None]
    parts = [shape, *np.split(cells * _TIME_CELLS / LENGTH, 4 * np.cumsum(_BINS)[:-1], axis=2)]
    return np.hstack([part.reshape(len(part), part.shape[1] * part.shape[2]) for part in parts])


class Tracker:
    def __init__(self, size: Size) -> None:
        scales = [2 ** (level / 2) for level in range(8)]
        self._levels = [_Level(size, scale) for scale in scales if min(size) / scale >= _PATCH]

    def push(self, gray: Array, flow: Array | None) -> Array:
        """The descriptors of the trajectories that end in this frame; `flow` leads to it."""
        found = [np.zeros((0, DESCRIPTOR), np.float32)]
        if flow is not None and self._levels:
            own_flow = without_camera(flow, self._levels[0].corners[::3])
            found += [level.advance(flow, own_flow) for level in self._levels]
        for level in self._levels:
            level.seed(gray)
        return np.concatenate(found)
