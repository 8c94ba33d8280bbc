"""Finding where, in a run of snapshots, a region changed and stayed changed.

Pictures are compared by their detail in log luminance, and their colour against its surroundings,
so light cancels. A pixel counts only if it differs between all the pictures just before and all
those just after, so passers-by and leaves do not.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.quantiles import median
from keyreel.core.records import Box
from keyreel.stages.foreground import stacks
from keyreel.stages.foreground.stacks import SIZE
from keyreel.stages.snapshots.snapshot import SLOT_S, Snapshot

HOLD_S = 24.0
"""How long a region must stay as it is, before and after."""
LINGERING_S = 300.0
"""What never quite rests, and goes within this, was someone standing there."""
_FEWEST_SLOTS = 2  # on each side, even where a pause in the footage fills the time
_MOST_COMPARED = 4  # pictures on each side
_BLACK_OFFSET, _BLUR_PIXELS, _COLOUR_WEIGHT = 16, 4.0, 0.008
_DIFFERS, _OVER_USUAL = 0.07, 5.0  # log luminance; times the whole picture's usual difference
_CHANGED_SHARE, _CHANGED_PIXELS = 0.06, (4, 30)  # of the region, within these bounds
_GAINS = (1 / 3, 3)  # of contrast, as between day and infrared
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + _BLACK_OFFSET)


@dataclass(frozen=True)
class View:
    """A snapshot on its camera's clock."""

    recording: str
    offset_s: float
    snapshot: Snapshot

    @property
    def start(self) -> float:
        return self.offset_s + self.snapshot.first_s

    @property
    def end(self) -> float:
        return self.offset_s + self.snapshot.last_s

    def slots(self, is_backwards: bool) -> Iterator[tuple[float, int]]:
        """The time and frame of each slot that it stands for."""
        shot = self.snapshot
        ends = (shot.first_s, shot.first_frame), (shot.last_s, shot.last_frame)
        found = np.linspace(*ends, 1 + round((shot.last_s - shot.first_s) / SLOT_S))
        return ((float(at), round(frame)) for at, frame in found[:: -1 if is_backwards else 1])

    @cached_property
    def detail(self) -> Array:
        """(3, height, width): luminance and two colours, less their surroundings."""
        luma, *colours = cv2.split(cv2.cvtColor(self.snapshot.decoded(), cv2.COLOR_BGR2YCrCb))
        values = np.array([cv2.LUT(luma, _LOGARITHMS), *colours], np.float32)
        values[1:] *= _COLOUR_WEIGHT
        side = 2 * round(1.5 * _BLUR_PIXELS) + 1
        values -= stacks.each(cv2.blur, values, (side, side))
        return values

    @cached_property
    def contrast(self) -> Array:
        return np.asarray(np.abs(self.detail[:, ::3, ::3]).mean(axis=(1, 2), keepdims=True) + 0.004)


@dataclass(frozen=True)
class Change:
    before: Sequence[View]
    after: Sequence[View]
    """On each side, the nearest first."""
    score: float
    """The share of the region that changed."""


class Region:
    def __init__(self, box: Box) -> None:
        left, top, right, bottom = np.multiply(box, SIZE * 2)
        self._place = slice(int(top), int(np.ceil(bottom))), slice(int(left), int(np.ceil(right)))
        self._area = np.zeros(SIZE[::-1])[self._place].size
        self._needed = min(self._area, np.clip(_CHANGED_SHARE * self._area, *_CHANGED_PIXELS))

    def changed_share(self, before: Iterable[View], after: Sequence[View]) -> float:
        """0 if too little of it differs between all of the one and all of the other."""
        differs = np.ones((1, 1), bool)
        for first in before:
            for second in after:
                if (differs := differs & self._differing(first, second)).sum() < self._needed:
                    return 0.0
        return float(differs.sum() / self._area)

    def _differing(self, first: View, second: View) -> Array:
        own = np.abs(first.detail[:, *self._place] - second.detail[:, *self._place])
        if own.max() < _DIFFERS:
            return np.zeros(own.shape[1:], bool)
        gain = np.sqrt((first.contrast / second.contrast).clip(*_GAINS))
        # Colour says nothing where one picture has lost it.
        kept = [0, *(plane for plane in (1, 2) if abs(np.log(gain[plane].item())) < 0.25)]
        differences = np.abs(first.detail / gain - second.detail * gain)[kept]
        apart = cv2.blur(differences.max(axis=0), (2, 2))
        usual = median(apart[::3, ::3].ravel())
        return np.asarray(apart[self._place] > max(_DIFFERS, _OVER_USUAL * usual))


def steps(views: Iterable[View], region: Region) -> list[tuple[float, float]]:
    """For views that lie far apart: the times between which there may be a change."""
    found, last = [], list[View]()
    may_differ = False
    for number, view in enumerate(_with_ends_doubled(views)):
        last = [*last[-3:], view]
        # Every other view is enough to rule out a change, so the rest are seldom decoded.
        if number % 2 == 0 and len(last) > 2:
            may_differ = bool(region.changed_share([last[-3]], [view]))
        if may_differ and len(last) == 4 and region.changed_share(last[1::-1], last[2:]):
            found.append((last[1].end, last[2].start))
    return found


def _with_ends_doubled(views: Iterable[View]) -> Iterator[View]:
    view = None
    for number, view in enumerate(views):
        yield from [view] * (1 if number else 2)
    yield from filter(None, [view])


def changes(views: Sequence[View], region: Region) -> list[Change]:
    """For all the views of a stretch of time."""
    places = [
        place
        for place in range(1, len(views))
        if region.changed_share([views[place - 1]], [views[place]])
        and (before := _held(views[place - 1 :: -1]))
        and (after := _held(views[place:]))
        and region.changed_share(before, after)
    ]
    groups: list[list[int]] = []
    for place in places:
        if groups and _is_passing(views[groups[-1][-1] : place], region):
            groups[-1].append(place)
        else:
            groups.append([place])
    found = (
        Change(
            views[group[0] - 1 :: -1][:_MOST_COMPARED],
            views[group[-1] :][:_MOST_COMPARED],
            region.changed_share(_held(views[group[0] - 1 :: -1]), _held(views[group[-1] :])),
        )
        for group in groups
    )
    return [each for each in found if each.score]


def _held(views: Sequence[View]) -> list[View]:
    """Some of the first views, in either direction, that cover the time for which a state must hold."""
    slots = 0.0
    for last, view in enumerate(views):
        slots += 1 + (view.end - view.start) / SLOT_S
        reach_s = max(view.end - views[0].start, views[0].end - view.start) + SLOT_S
        if reach_s >= HOLD_S and slots > _FEWEST_SLOTS:
            chosen = np.unique(np.linspace(0, last, _MOST_COMPARED).round().astype(int))
            return [views[each] for each in chosen]
    return []


def _is_passing(between: Sequence[View], region: Region) -> bool:
    length_s = between[-1].end - between[0].start + SLOT_S
    if not HOLD_S <= length_s <= LINGERING_S:
        return length_s < HOLD_S
    stirs = sum(bool(region.changed_share([a], [b])) for a, b in pairwise(between))
    return stirs > 0.4 * length_s / SLOT_S
