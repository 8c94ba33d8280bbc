"""Cutting a video at its entries into spans that decode independently."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.picture import Descriptor
from keyreel.core.quantiles import percentile
from keyreel.core.records import Footage, Interval
from keyreel.core.shortcuts import Shortcuts
from keyreel.video import index

_FULL_HD = 1920 * 1080
_FRAME_OVERHEAD = 150_000  # pixels that take as long as handling a frame does
_SHORTEST, _LONGEST = 90, 3000  # frames of full HD
_IDLE_EFFORT = 0.15
_BURST_SIZE, _CALM_FRAMES = (
    3.0,
    5,
)  # times the usual large packet; with none so many frames either side


@dataclass(frozen=True)
class Feed:
    """The frames that one descriptor sees in one span. It keeps `rows` of them, after `lead`."""

    frames: Array
    lead: int
    rows: range


@dataclass(frozen=True)
class Span:
    packets: range
    frames: range
    feeds: tuple[Feed, ...]


def sample(times: Array, rate: float, window: Interval, entries: Array) -> Array:
    """About `rate` frames a second within the window; two at least, if it has two.

    Counting starts anew at each of the `entries` whose group holds a whole number of steps. The
    frames after a group's last sample are never decoded, and this makes them as many as can be.
    """
    inside = np.arange(*np.searchsorted(times, window))
    # A whole number of frames to each tick keeps samples evenly spaced at any frame rate.
    step = index.typical_step(times[:10_000], 1 / rate)
    stride = max(1, math.ceil(1 / (rate * step) - 0.25))
    if stride == 1:
        chosen = inside[np.diff(np.floor(times[inside] * rate * 1.5), prepend=-math.inf) > 0]
    else:
        starts = np.r_[0, entries[:-1][np.diff(entries) % stride == 0]]
        start = starts[np.searchsorted(starts, inside, "right") - 1]
        ticks = np.floor((times[inside] - times[start] + step / 2) / (stride * step))
        chosen = inside[(np.diff(ticks, prepend=-math.inf) > 0) | (inside == start)]
        is_crowded = np.isin(chosen[2:], starts) & (np.diff(times[chosen[1:]]) < stride * step / 2)
        chosen = np.delete(chosen, 1 + np.flatnonzero(is_crowded))
    return np.union1d(chosen, inside[-1:]) if len(chosen) == 1 else chosen


def with_bursts(frames: Array, sizes: Array) -> Array:
    """The sampled frames, and one more wherever something came and went between two of them.

    In time-lapse a visit may last four frames. Its arrival and its leaving each cost a large packet.
    """
    is_large = sizes > _BURST_SIZE * percentile(sizes, 85)
    before, after = frames[:-1], frames[1:]
    counts = np.r_[0, np.cumsum(is_large)]
    around = (
        counts[(after + _CALM_FRAMES).clip(max=len(sizes))]
        - counts[(before - _CALM_FRAMES).clip(min=0)]
    )
    inside = counts[after + 1] - counts[before + 1]
    # With B-frames, a reference frame just beyond also pays for the change.
    found = np.flatnonzero((inside >= 2) & (2 * around <= 3 * inside) & (before > 0))
    return np.union1d(
        frames, np.array([before[n] + 1 + is_large[before[n] + 1 :].argmax() for n in found], int)
    )


def plan(
    packets: Array,
    footage: Footage,
    descriptors: Sequence[Descriptor],
    window: Interval,
    shortcuts: Shortcuts,
) -> list[Span]:
    """Spans that cover the window. They follow from the file and the settings alone."""
    times, entries = index.frame_times(packets), index.Entries(packets)
    samples = [sample(times, each.rate, window, entries.numbers) for each in descriptors]
    if not len(samples[0]):
        return []
    shown = packets[packets[:, index.NUMBER] >= 0]
    shown = shown[np.argsort(shown[:, index.NUMBER])]
    sizes = shown[:, index.SIZE] * ~index.flagged(shown, index.Flag.KEY | index.Flag.TICK)
    samples = [with_bursts(each, sizes) for each in samples]
    first, end = (int(bound) for bound in np.searchsorted(times, window))
    # A cut lies just far enough past an entry for every descriptor to see its lead from there.
    places = [
        np.append(frames + 1, end)[
            (np.searchsorted(frames, entries.numbers) + lead - 1).clip(max=len(frames))
        ]
        if lead
        else entries.numbers.clip(first, end)
        for frames, (lead, _) in zip(samples, (each.context for each in descriptors), strict=True)
    ]
    overlap = max(sum(descriptor.context) for descriptor in descriptors)
    effort = np.ones(len(times))
    if shortcuts.idle_frames:
        effort[index.flagged(shown, index.Flag.QUIET) | shortcuts.quick] = _IDLE_EFFORT
    cuts = _cuts(np.max(places, axis=0), first, end, np.r_[0, np.cumsum(effort)], footage, overlap)
    return [_span(range(a, b), samples, descriptors, entries) for a, b in itertools.pairwise(cuts)]


def _cuts(
    places: Array, first: int, end: int, effort: Array, footage: Footage, overlap: int
) -> list[int]:
    """Spans shorten towards the end, so that workers finish together. `effort` is cumulative, by frame."""
    scale = _FULL_HD / (footage.width * footage.height + _FRAME_OVERHEAD)
    shortest = max(_SHORTEST * scale, 12 * overlap)
    cuts, reached = [first], effort[places]
    while True:
        length = min(max((effort[end] - effort[cuts[-1]]) / 7, shortest), _LONGEST * scale)
        place = np.searchsorted(reached, effort[cuts[-1]] + length)
        if place == len(places) or reached[place] > effort[end] - shortest / 2:
            return [*cuts, end]
        cuts.append(int(places[place]))


def _span(
    owned: range, samples: list[Array], descriptors: Sequence[Descriptor], entries: index.Entries
) -> Span:
    feeds = []
    for frames, descriptor in zip(samples, descriptors, strict=True):
        start, stop = (int(row) for row in np.searchsorted(frames, (owned.start, owned.stop)))
        lead, lag = (
            (min(descriptor.context[0], start), descriptor.context[1]) if stop > start else (0, 0)
        )
        feeds.append(Feed(frames[start - lead : stop + lag], lead, range(start, stop)))
    needed = np.concatenate([[owned.start, owned.stop - 1], *(feed.frames for feed in feeds)])
    packets = range(entries.before(needed.min()), entries.after(needed.max()))
    return Span(packets, owned, tuple(feeds))
