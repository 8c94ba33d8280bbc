"""Feeding one span's frames, decoded once, to every descriptor that wants them."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from keyreel.core.arrays import Array, Rows, runs
from keyreel.core.columns import TIMELINE, State
from keyreel.core.picture import BLANK, Descriptor, Picture, Row, Size
from keyreel.core.shortcuts import Shortcuts, SpanReport
from keyreel.video.frames import Decoded, Decoder
from keyreel.video.index import PacketRun, typical_step
from keyreel.video.skipping import SkippingDecoder
from keyreel.video.spans import Feed, Span

_BATCH_ROWS = 256
_HEARTBEAT_S = 1.0


class _Feeder:
    """Gives one descriptor its samples, and a stand-in for each that could not be decoded."""

    def __init__(
        self, descriptor: Descriptor, feed: Feed, size: Size, times: dict[int, float]
    ) -> None:
        self._columns = (*TIMELINE, *descriptor.columns)
        self._describer = descriptor.start(size)
        self._frames: list[int] = feed.frames.tolist()
        self._kept = range(feed.lead, feed.lead + len(feed.rows))
        self._times = times
        self._timeline: list[Row] = []
        self._described = 0
        self._last: Picture | None = None
        self.ready: list[Row] = []

    def give(self, numbers: Sequence[int], decoded: Decoded, state: State) -> None:
        """Its picture stands for these consecutive frames."""
        frames = self._frames
        while (place := len(self._timeline)) < len(frames) and frames[place] <= numbers[-1]:
            if place + 1 < len(frames) and numbers[0] >= frames[place + 1]:
                self._push(frames[place], self._last or decoded.picture, State.UNREAD)
            else:
                self._push(max(numbers[0], frames[place]), decoded.picture, state)
            self._last = decoded.picture

    def finish(self) -> None:
        for number in self._frames[len(self._timeline) :]:
            self._push(number, self._last or BLANK, State.UNREAD)
        self._keep(self._describer.finish())

    def take(self) -> Rows:
        rows, self.ready = self.ready, []
        return {
            column.name: np.array([row[column.name] for row in rows], column.dtype).reshape(
                -1, *column.row_shape
            )
            for column in self._columns
        }

    def _push(self, number: int, picture: Picture, state: State) -> None:
        self._timeline.append({"frame": number, "time": self._times[number], "state": state})
        self._keep(self._describer.push(picture))

    def _keep(self, rows: list[Row]) -> None:
        for row in rows:
            if self._described in self._kept:
                self.ready.append(self._timeline[self._described] | row)
            self._described += 1


def extract(
    run: PacketRun, span: Span, descriptors: Sequence[Descriptor], size: Size, shortcuts: Shortcuts
) -> Iterator[list[Rows] | SpanReport]:
    """Yield batches of rows, one `Rows` per descriptor, and last a report on the span."""
    times = run.times()
    feeders = [
        _Feeder(each, feed, size, times) for each, feed in zip(descriptors, span.feeds, strict=True)
    ]
    last = max(
        [span.frames[-1], *(int(feed.frames[-1]) for feed in span.feeds if len(feed.frames))]
    )
    states = np.full(len(span.frames), State.UNREAD, np.uint8)
    wanted = np.concatenate([[last], *(feed.frames for feed in span.feeds)])
    deblock, reported = not shortcuts.deblocking, time.monotonic()
    decoder = (
        SkippingDecoder(run, deblock, wanted, shortcuts.quick)
        if shortcuts.idle_frames
        else Decoder(run, deblock)
    )
    for decoded in decoder:
        numbers = (
            range(decoded.number + 1, decoded.idle_until)
            if decoded.idle_until
            else [decoded.number]
        )
        state = (
            State.SKIPPED
            if decoded.idle_until
            else State.DAMAGED
            if decoded.damaged
            else State.READ
        )
        states[
            max(0, numbers[0] - span.frames.start) : max(0, numbers[-1] + 1 - span.frames.start)
        ] = state
        for feeder in feeders:
            feeder.give(numbers, decoded, state)
        if numbers[-1] >= last:
            break
        if time.monotonic() - reported > _HEARTBEAT_S or any(
            len(f.ready) >= _BATCH_ROWS for f in feeders
        ):
            yield [feeder.take() for feeder in feeders]
            reported = time.monotonic()
    for feeder in feeders:
        feeder.finish()
    yield [feeder.take() for feeder in feeders]
    # A frame that was left out is as sound as the one before it.
    for place in sorted(
        number - span.frames.start for number in decoder.unneeded if number in span.frames
    ):
        if states[place] == State.UNREAD:
            states[place] = states[place - 1] if place else State.READ
    states[[number - span.frames.start for number in decoder.failed if number in span.frames]] = (
        State.DAMAGED
    )
    yield _report(states, np.array([times[number] for number in span.frames]), shortcuts.quick)


def _report(states: Array, times: Array, is_quick: bool) -> SpanReport:
    edges = np.append(times, times[-1] + typical_step(times, 0.04))
    # Second fields and repeated frames have packets of their own but give no picture.
    unread = [
        (float(edges[start]), float(edges[stop]))
        for start, stop in runs(states >= State.DAMAGED)
        if stop - start > 2 or (states[start:stop] == State.DAMAGED).any()
    ]
    skipped = [float(edges[stop] - edges[start]) for start, stop in runs(states == State.SKIPPED)]
    return SpanReport(tuple(unread), sum(skipped), max(skipped, default=0.0) * is_quick)
