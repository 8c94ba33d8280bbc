"""Sets of interest points, and what surrounds each point in time."""

import itertools
from dataclasses import dataclass, fields

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.records import Interval
from keyreel.stages.points.layout import DESCRIPTOR

FRAME_RATE = 25.0
"""The paper measures time in frames; these are the frames meant."""
_LAGS_S = (0.5, 1.5, 3.0, 6.0)
CONTEXT_S = _LAGS_S[-1]
SCALE = slice(DESCRIPTOR, DESCRIPTOR + 2)
CONTEXT = slice(SCALE.stop, SCALE.stop + 2 + 8 * (len(_LAGS_S) - 1))
"""Where these lie in `PointSet.values`, after HOG and HOF."""


@dataclass(frozen=True)
class PointSet:
    """Points in order of time."""

    time: Array
    pixels: Array
    """x and y in the picture that points are found in."""
    scales: Array
    """σ² and τ²."""
    descriptors: Array
    context: Array
    reach: Array
    """How many of the context's lags lie mostly within the video, on one side or the other."""

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, part: slice | Array) -> "PointSet":
        return PointSet(*(getattr(self, field.name)[part] for field in fields(self)))

    def within(self, span: Interval) -> "PointSet":
        return self[slice(*np.searchsorted(self.time, span))]

    def values(self) -> Array:
        return np.hstack([self.descriptors, self.scales, self.context], dtype=np.float32)


def with_context(
    time: Array, pixels: Array, scales: Array, descriptors: Array, covered: Interval
) -> PointSet:
    """Describe, for each point, how busy the seconds before and after it are, and where.

    A point's own patch lasts half a second, in which sitting down and standing up look alike.
    What tells them apart is whether the subject was travelling before, and is still after.
    """
    where = pixels.astype(np.float64) / 160
    sums = np.vstack(
        [
            np.zeros(4),
            np.cumsum(np.c_[np.ones(len(time)), where, np.square(where).sum(axis=1)], axis=0),
        ]
    )

    def between(early: float, late: float) -> tuple[Array, Array, Array, Array]:
        total = (
            sums[np.searchsorted(time, time + late + 1e-6)]
            - sums[np.searchsorted(time, time + early + 1e-6)]
        )
        seconds = (time + late).clip(*covered) - (time + early).clip(*covered)
        centre = total[:, 1:3] / total[:, :1].clip(min=1)
        spread = np.sqrt(
            (total[:, 3] / total[:, 0].clip(min=1) - np.square(centre).sum(axis=1)).clip(min=0)
        )
        return total[:, 0] / seconds.clip(min=0.04), centre, spread, seconds >= (late - early) / 2

    rate, centre, spread, _ = between(-_LAGS_S[0], _LAGS_S[0])
    columns, reach = [np.sqrt(rate), spread], np.zeros(len(time), np.uint8)
    for near, far in itertools.pairwise(_LAGS_S):
        sides = between(-far, -near), between(near, far)
        reach += sides[0][3] | sides[1][3]
        for other_rate, other_centre, other_spread, known in sides:
            # Beyond the video's ends, things are taken to go on as they are.
            other_rate = np.where(known, other_rate, rate)
            shift = np.hypot(*(other_centre - centre).T) * (known & (other_rate > 0))
            columns += [
                np.sqrt(other_rate),
                other_rate / (other_rate + rate),
                shift,
                np.where(known, other_spread, spread),
            ]
    # Rounding hides the last bits of the running sums, which depend on where reading began.
    return PointSet(
        time,
        pixels,
        scales,
        descriptors,
        np.stack(columns, axis=1).round(3).astype(np.float16),
        reach,
    )


def usable_context(reach: Array) -> Array:
    """The context columns that most of these points have, so that short clips teach nothing false."""
    lags = int(np.median(reach)) if len(reach) else 0
    return np.arange(CONTEXT.start, CONTEXT.start + 2 + 8 * lags)
