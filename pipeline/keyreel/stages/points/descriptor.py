"""Space-time interest points with HOG and HOF descriptors.

A row is one frame with room for a fixed number of points, so that points are stored, chunked and
cut into spans exactly as frame features are.
"""

import itertools
from collections import deque
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.grid import TEXT_BAND
from keyreel.core.picture import AS_BEFORE, Picture, Row, Size, fit
from keyreel.stages.points import harris, histograms
from keyreel.stages.points.layout import (
    BLOCKS,
    CELLS,
    DESCRIPTOR,
    ORIGINAL_SCALES,
    PIXELS,
    SLOTS,
)
from keyreel.stages.points.stillness import LONE_FRAMES, Stillness

_REACH = 7  # frames on either side that a descriptor covers at the larger τ
_MARGIN = 3  # frames at a video's ends, where repeating the last one looks like a sudden stop
_SETTLED = 2 * harris.DELAY + 1  # repeats of one picture that fill every filter
_STILL = 0.1  # pixels a frame, at a scale's own resolution


@dataclass(frozen=True)
class InterestPoints:
    sigma_squared: tuple[float, ...] = ORIGINAL_SCALES[:4]
    rate: float = 25.0
    name: ClassVar[str] = "points"
    context: ClassVar[tuple[int, int]] = (harris.DELAY, harris.DELAY)
    columns: ClassVar[tuple[Column, ...]] = (
        Column(
            "places",
            "float32",
            "x and y as shares of the picture, then σ² and τ²; σ² is 0 in an unused slot",
            {"slot": SLOTS, "coordinate": 4},
        ),
        Column(
            "descriptors",
            "uint8",
            "HOG (72) and HOF (90): 255 times the root of each share",
            {"slot": SLOTS, "value": DESCRIPTOR},
        ),
    )

    def start(self, size: Size) -> "_PointDescriber":
        return _PointDescriber(fit(size, PIXELS), self.sigma_squared)


_NO_POINTS: Row = {
    "places": np.zeros((SLOTS, 4), np.float32),
    "descriptors": np.zeros((SLOTS, DESCRIPTOR), np.uint8),
}


class _PointDescriber:
    def __init__(self, size: Size, sigma_squared: tuple[float, ...]) -> None:
        self._size, self._harris = size, harris.Harris(size, sigma_squared)
        scales = self._harris.scales
        self._bases = list({scale.level: scale for scale in reversed(scales)}.values())[::-1]
        starts = np.cumsum([0, *((s.size[0] + 1) * (s.size[1] + 1) for s in self._bases)])
        offsets = {base.level: start for base, start in zip(self._bases, starts, strict=False)}
        self._geometry = np.array(
            [(s.place.start, *s.size, s.step, offsets[s.level]) for s in scales]
        )
        self._sigma_squared = np.array(sigma_squared)
        self._integrals = np.zeros((2 * _REACH + 1, starts[-1], sum(BLOCKS) // CELLS), np.float32)
        self._recent = harris.History(harris.DELAY + _REACH + 1)
        self._last: Picture | None = None
        self._grays = deque[Array](maxlen=LONE_FRAMES)
        self._stillness = Stillness(np.zeros(0))
        self._pushed = self._worked = 0
        self._unchanged = _SETTLED

    def push(self, picture: Picture) -> list[Row]:
        self._pushed, self._unchanged = self._pushed + 1, self._unchanged + 1
        gray = self._grays[-1] if picture is self._last else picture.gray(self._size)
        if self._last is None or AS_BEFORE in picture.derived:
            self._stillness = Stillness(gray)
            self._grays.clear()  # the light may have drifted since those
        elif picture is not self._last and self._stillness.is_broken_by(gray, self._pushed):
            if self._unchanged > _SETTLED + 1 or not self._worked:
                self._catch_up()
            self._unchanged = 0
        self._last = picture
        self._grays.append(gray)
        row = _NO_POINTS if self._unchanged > _SETTLED else self._advance(gray)
        if self._pushed <= harris.DELAY:
            return []
        return [row if self._pushed > harris.DELAY + _MARGIN else _NO_POINTS]

    def finish(self) -> list[Row]:
        if self._last is None:
            return []
        waiting = min(self._pushed, harris.DELAY)
        rows = [row for _ in range(harris.DELAY - _MARGIN) for row in self.push(self._last)]
        return [*rows, *[_NO_POINTS] * waiting][:waiting]

    def _catch_up(self) -> None:
        """After a rest, start from the last few pictures: what seemed a tick may have begun this motion."""
        self._harris.forget()
        self._recent.forget()
        first, *others = self._grays
        self._advance(first)
        self._integrals[:] = self._integrals[self._worked % len(self._integrals)]
        for gray in others:
            self._advance(gray)

    def _advance(self, gray: Array) -> Row:
        tau, place, strength = self._harris.push(gray)
        self._worked += 1
        self._integrate(self._integrals[self._worked % len(self._integrals)])
        recent = self._recent.push(gray)
        real = [not self._is_digit(recent, each) for each in place.tolist()]
        if not any(real):
            return _NO_POINTS
        tau, place, strength = tau[real], place[real], strength[real]
        strongest = np.argsort(-strength, kind="stable")[:SLOTS]
        return self._describe(tau[strongest], place[strongest])

    def _is_digit(self, recent: Array, place: int) -> bool:
        """Whether a point near the top or bottom comes from a change in one frame alone, as in a clock."""
        scale = next(scale for scale in self._harris.scales if place < scale.place.stop)
        y, x = (scale.step * each for each in divmod(place - scale.place.start, scale.size[0]))
        if abs(y / self._size[1] - 0.5) < 0.5 - TEXT_BAND:
            return False
        reach = 2 * scale.step
        patch = recent[
            : 2 * _REACH + 1, max(0, y - reach) : y + reach + 1, max(0, x - reach) : x + reach + 1
        ]
        changes = np.sort(np.abs(np.diff(patch.astype(np.int16), axis=0)).max(axis=(1, 2)))
        return bool(changes[-2] < 0.25 * changes[-1])

    def _integrate(self, target: Array) -> None:
        """Flow is Lucas-Kanade's, from the moments that the detector has already summed."""
        start = 0
        for scale in self._bases:
            xx, xy, xt, yy, yt, _ = scale.view(self._harris.products[0])
            xx, yy = xx + 2e-5, yy + 2e-5
            inverse = 1 / ((xx * yy - xy * xy) * harris.TAU_SQUARED[0] ** 0.5)
            u, v = (xy * yt - yy * xt) * inverse, (xy * xt - xx * yt) * inverse
            dx, dy, _ = scale.view(self._harris.gradients[0])
            maps = [histograms.integral(dx, dy, 4), histograms.integral(u, v, 4, _STILL)]
            count = maps[0].shape[0] * maps[0].shape[1]
            np.concatenate(
                [each.reshape(count, -1) for each in maps],
                axis=1,
                out=target[start : start + count],
            )
            start += count

    def _describe(self, tau: Array, place: Array) -> Row:
        scale = np.searchsorted(self._geometry[:, 0], place, "right") - 1
        first, width, height, step, offset = self._geometry[scale].T
        y, x = np.divmod(place - first, width)
        sigma_squared = self._sigma_squared[scale]
        # Three cells of 6σ each way, and two of about 4τ.
        edges = (6 * np.sqrt(sigma_squared) / step)[:, None] * np.arange(-1.5, 2) + 1
        xs, ys = (
            (at[:, None] + edges).astype(int).clip(0, side[:, None])
            for at, side in ((x, width), (y, height))
        )
        corners = (
            offset[:, None, None] + ys[:, :, None] * (width[:, None, None] + 1) + xs[:, None, :]
        )
        frames = (self._worked + 1 + np.arange(len(self._integrals))) % len(self._integrals)
        cells = histograms.cell_sums(self._integrals.take(corners, axis=1)[frames])
        halves = np.einsum(
            "pht,tpc->phc", _HALVES[tau], cells.reshape(*cells.shape[:2], -1)
        ).reshape(len(place), CELLS, -1)
        bins = np.cumsum([0, *BLOCKS]) // CELLS
        halves[:, :, bins[2] - 1] *= _STILL  # a still pixel weighs as the slowest moving one does
        blocks = [halves[:, :, a:b].reshape(len(place), -1) for a, b in itertools.pairwise(bins)]
        row = {name: np.zeros_like(empty) for name, empty in _NO_POINTS.items()}
        row["descriptors"][: len(place)] = (
            255 * np.sqrt(np.hstack([b / (b.sum(axis=1, keepdims=True) + 1e-6) for b in blocks]))
            + 0.5
        )
        row["places"][: len(place)] = np.c_[
            (x * step + 0.5) / self._size[0],
            (y * step + 0.5) / self._size[1],
            sigma_squared,
            np.take(harris.TAU_SQUARED, tau),
        ]
        return dict(row)


def _halves(tau_squared: float) -> Array:
    """The weight of each frame in the cell before a point and in the cell after it."""
    offsets = np.arange(-_REACH, _REACH + 1)
    within = (4 * tau_squared**0.5 + 0.5 - np.abs(offsets)).clip(0, 1)
    return np.stack([within * (0.5 + side * offsets).clip(0, 1) for side in (-1, 1)]).astype(
        np.float32
    )


_HALVES = np.stack([_halves(tau) for tau in harris.TAU_SQUARED])
