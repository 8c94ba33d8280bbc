"""From a video to stored tables: probe it, decode its spans once, and write whole chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from keyreel import files
from keyreel.columns import TIMELINE, Array, Rows, joined, row_count, sliced
from keyreel.errors import VideoError
from keyreel.features.picture import Descriptor
from keyreel.graphs.job import Job, Order
from keyreel.graphs.plans import Plan, Task, fetch
from keyreel.graphs.timing import timed
from keyreel.records import Footage, Interval, Shortcuts, SpanReport, merged
from keyreel.store import table
from keyreel.store.table import Checksums, Layout, Table
from keyreel.video import bitstream, helper, index, spans


@dataclass(frozen=True)
class Video:
    """A probed video, ready to have any of its frames decoded."""

    path: str
    footage: Footage
    packets: Table
    timeout_s: float

    def shortcuts(self, order: Order) -> Shortcuts:
        """A full decode deblocks as the default does, so that they differ in skipped frames alone."""
        footage = self.footage
        allowed = (
            order.allows_shortcuts and footage.codec in bitstream.NAL_CODECS and not footage.counted
        )
        return Shortcuts(
            idle_frames=allowed and not order.camera.full_decode,
            deblocking=allowed and not footage.deblocking_matters,
        )

    def run(self, places: range) -> index.PacketRun:
        rows = self.packets.read("packets", places.start, places.stop)
        return index.PacketRun(self.path, rows, places.start, self.footage.counted)

    def in_helper(self, job: str, *arguments: object) -> Iterator[Any]:
        return helper.stream(f"keyreel.video.{job}", *arguments, timeout_s=self.timeout_s)

    def frames_in(self, span: Interval) -> tuple[index.PacketRun, range]:
        """The frames in a span of time, one at least, and the packets that they need."""
        packets = self.packets.read("packets")
        times, entries = index.frame_times(packets), index.Entries(packets)
        first, stop = np.searchsorted(times, span).tolist()
        frames = range(min(first, len(times) - 1), min(len(times), max(stop, first + 1)))
        return self.run(range(entries.before(frames[0]), entries.after(frames[-1]))), frames

    def frame_times(self) -> Array:
        return index.frame_times(self.packets.read("packets"))


@dataclass(frozen=True)
class Described:
    video: Video
    tables: dict[str, Table]
    """By the name of their descriptor."""

    @property
    def report(self) -> SpanReport:
        reports = [msgspec.convert(each.notes, SpanReport) for each in self.tables.values()]
        unread = [*self.video.footage.unread, *(span for each in reports for span in each.unread)]
        return SpanReport(merged(unread), min((each.skipped_s for each in reports), default=0.0))


@dataclass(frozen=True)
class _Wanted:
    descriptor: Descriptor
    fingerprint: str
    layout: Layout


@dataclass(frozen=True)
class _Written:
    """What a span wrote for one table, and its rows in chunks that it shares with neighbours."""

    checksums: Checksums
    fragments: dict[int, Rows]


def described(job: Job, descriptors: Sequence[Descriptor]) -> Plan[Described]:
    """The video's table for each descriptor. Those not yet stored share one decode."""
    video, found, wanted, cut = yield from fetch(Task(_prepare, job, tuple(descriptors)))
    if not wanted:
        return Described(video, found)
    decodes = [Task(_decode_span, video, span, wanted, video.shortcuts(job.order)) for span in cut]
    completions = []
    for place, each in enumerate(wanted):
        sharers: dict[int, list[Task]] = {}
        for span, decode in zip(cut, decodes, strict=True):
            for chunk in each.layout.chunks_of(span.feeds[place].rows):
                sharers.setdefault(chunk, []).append(decode)
        seams = [
            Task(_write_seam, each.layout, place, chunk, tasks)
            for chunk, tasks in sharers.items()
            if len(tasks) > 1
        ]
        receipts = [Task(_receipt, decode, place) for decode in decodes]
        completions.append(Task(_complete, each, receipts, seams))
    tables = yield from fetch(Task(dict, completions), decodes, 0.9)
    return Described(video, found | tables)


@timed("probe")
def probed(job: Job) -> Video:
    source, order = job.source, job.order
    (ends,) = helper.stream(
        "keyreel.files:sample_digest", source.path, source.size, timeout_s=order.timeout_s
    )
    fingerprint = files.digest(source.size, source.modified, ends, order.camera.fps)
    packets = stored_index(job.group, fingerprint)
    if packets is None:
        ((footage, rows),) = helper.stream(
            "keyreel.video.probe:probe", source.path, order.camera.fps, timeout_s=order.timeout_s
        )
        table.ensure_group(job.group)
        layout = Layout(f"{job.group}/index", (index.PACKETS,), len(rows), "packet")
        packets = layout.save(fingerprint, {"packets": rows}, footage)
    return Video(source.path, msgspec.convert(packets.notes, Footage), packets, order.timeout_s)


def stored_index(group: str, fingerprint: str | None) -> Table | None:
    return table.find(f"{group}/index", (index.PACKETS,), fingerprint, "packet")


def _prepare(
    job: Job, descriptors: Sequence[Descriptor]
) -> tuple[Video, dict[str, Table], tuple[_Wanted, ...], list[spans.Span]]:
    video, window = probed(job), job.order.camera.window
    shortcuts = video.shortcuts(job.order)
    found, missing = {}, []
    for descriptor in descriptors:
        path = job.group if descriptor.name == "activity" else f"{job.group}/{descriptor.name}"
        fingerprint = files.digest(video.packets.fingerprint, descriptor, window, shortcuts)
        if (stored := table.find(path, (*TIMELINE, *descriptor.columns), fingerprint)) is not None:
            found[descriptor.name] = stored
        else:
            missing.append((descriptor, fingerprint, path))
    if not missing:
        return video, found, (), []
    # Cuts follow from all that was asked for, whatever happens to be stored already.
    cut = spans.plan(
        video.packets.read("packets"), video.footage, descriptors, window, shortcuts.idle_frames
    )
    needed = [descriptor.name not in found for descriptor in descriptors]
    cut = [replace(span, feeds=tuple(compress(span.feeds, needed))) for span in cut]
    if not cut:
        raise outside_range(video.footage.duration_s)
    wanted = tuple(
        _Wanted(
            descriptor, fingerprint, Layout(path, (*TIMELINE, *descriptor.columns), feed.rows.stop)
        )
        for (descriptor, fingerprint, path), feed in zip(missing, cut[-1].feeds, strict=True)
    )
    for each in wanted:
        each.layout.create()
    return video, found, wanted, cut


def outside_range(duration_s: float) -> VideoError:
    return VideoError(
        f"No frame lies between start_s and end_s: it is {duration_s:.1f} s long. Correct them; they are in seconds."
    )


class _ChunkWriter:
    """Writes the chunks that a span covers alone as their rows arrive, and holds back the rest."""

    def __init__(self, layout: Layout, rows: range) -> None:
        self._layout, self._rows, self._next = layout, rows, rows.start
        self._held: list[Rows] = []
        self.written = _Written({}, {})

    def add(self, rows: Rows) -> None:
        while row_count(rows):
            chunk = self._next // self._layout.chunk_rows
            place = self._layout.rows_of(chunk)
            room = min(place.stop, self._rows.stop) - self._next
            self._held.append(sliced(rows, slice(room)))
            self._next += row_count(self._held[-1])
            rows = sliced(rows, slice(room, None))
            if self._next == min(place.stop, self._rows.stop):
                whole, self._held = joined(self._held), []
                if row_count(whole) == len(place):
                    self.written.checksums.update(self._layout.write(chunk, whole))
                else:
                    self.written.fragments[chunk] = whole


_SpanResult = tuple[list[_Written], SpanReport]


@timed("decode")
def _decode_span(
    video: Video, span: spans.Span, wanted: Sequence[_Wanted], shortcuts: Shortcuts
) -> _SpanResult:
    writers = [
        _ChunkWriter(each.layout, feed.rows) for each, feed in zip(wanted, span.feeds, strict=True)
    ]
    descriptors = [each.descriptor for each in wanted]
    report = SpanReport()
    for message in video.in_helper(
        "extract:extract", video.run(span.packets), span, descriptors, video.footage.size, shortcuts
    ):
        if isinstance(message, SpanReport):
            report = message
        else:
            for writer, rows in zip(writers, message, strict=True):
                writer.add(rows)
    return [writer.written for writer in writers], report


def _receipt(result: _SpanResult, place: int) -> tuple[Checksums, SpanReport]:
    """A span's result without its rows, which can be released before the last span is done."""
    return result[0][place].checksums, result[1]


def _write_seam(layout: Layout, place: int, chunk: int, results: list[_SpanResult]) -> Checksums:
    return layout.write(chunk, joined([written[place].fragments[chunk] for written, _ in results]))


def _complete(
    wanted: _Wanted, receipts: list[tuple[Checksums, SpanReport]], seams: list[Checksums]
) -> tuple[str, Table]:
    checksums = {
        chunk: sums
        for part in (*(sums for sums, _ in receipts), *seams)
        for chunk, sums in part.items()
    }
    unread = merged(span for _, report in receipts for span in report.unread)
    report = SpanReport(
        unread, round(float(np.sum([report.skipped_s for _, report in receipts])), 3)
    )
    return wanted.descriptor.name, wanted.layout.complete(wanted.fingerprint, checksums, report)
