"""The `decode` task: a video's spans, decoded once and in parallel, for all its frame stages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from dask.delayed import Delayed

from keyreel.core.arrays import Rows, joined, row_count, sliced
from keyreel.core.columns import TIMELINE
from keyreel.core.picture import Descriptor
from keyreel.core.records import Footage, merged
from keyreel.core.shortcuts import Shortcuts, SpanReport
from keyreel.core.steps import Steps, keep, task, tasks
from keyreel.core.timing import timed
from keyreel.stages.base import FrameStage, Inputs, Stage
from keyreel.stages.context import Context, Video, outside_range
from keyreel.stages.registry import Plan
from keyreel.store import reuse
from keyreel.store.medium import medium_for
from keyreel.store.table import Checksums, Layout, Table
from keyreel.video import bitstream, spans

DECODING_SHARE = 0.9
"""Of a video's part of the progress bar."""


@dataclass(frozen=True)
class _Target:
    stage: str
    descriptor: Descriptor
    fingerprint: str
    layout: Layout


@dataclass(frozen=True)
class _Pass:
    """One decode of the whole video, and the tables that it fills."""

    shortcuts: Shortcuts
    targets: tuple[_Target, ...]
    spans: tuple[spans.Span, ...]


@dataclass(frozen=True)
class _Written:
    """What a span wrote for one table, and its rows in chunks that it shares with neighbours."""

    checksums: Checksums
    fragments: dict[int, Rows]


type _SpanResult = tuple[list[_Written], SpanReport]


@dataclass(frozen=True)
class Decode(Stage):
    """The engine puts it before the frame stages that are due. Its result is their tables."""

    name = "decode"
    version = 1
    is_intermediate = True
    passes: tuple[_Pass, ...]
    """A second is needed only if one stage wants exact pixels and another does not."""

    @classmethod
    def lay_out(
        cls,
        plan: Plan,
        due: Collection[str],
        video: Video,
        group: str,
        fingerprints: Mapping[str, str],
        is_held: bool,
    ) -> "Decode":
        """Cut the video into spans, and create the empty tables."""
        by_shortcuts: dict[Shortcuts, list[FrameStage]] = {}
        for stage in plan.stages:
            if isinstance(stage, FrameStage):
                by_shortcuts.setdefault(_shortcuts(video.footage, stage), []).append(stage)
        packets, window, passes = video.packets.read("packets"), plan.request.camera.window, []
        for shortcuts, stages in by_shortcuts.items():
            if not any(is_due := [stage.name in due for stage in stages]):
                continue
            # Cuts follow from all that was asked for, whatever happens to be stored already.
            descriptors = [stage.descriptor() for stage in stages]
            cut = spans.plan(packets, video.footage, descriptors, window, shortcuts)
            if not cut:
                raise outside_range(video.footage.duration_s)
            targets = []
            for stage, each, feed in compress(
                zip(stages, descriptors, cut[-1].feeds, strict=True), is_due
            ):
                path = reuse.path_of(group, stage.table or "")
                layout = Layout(
                    path, (*TIMELINE, *each.columns), feed.rows.stop, medium=medium_for(is_held)
                )
                layout.create()
                targets.append(_Target(stage.name, each, fingerprints[stage.name], layout))
            cut = [replace(span, feeds=tuple(compress(span.feeds, is_due))) for span in cut]
            passes.append(_Pass(shortcuts, tuple(targets), tuple(cut)))
        return cls(tuple(passes))

    @property
    def rows(self) -> dict[str, int]:
        return {target.stage: target.layout.rows for each in self.passes for target in each.targets}

    def split(self, context: Context, inputs: Inputs) -> Steps[Inputs]:
        graphs = [_graph_of(each, context.video) for each in self.passes]
        completions = [node for _, nodes in graphs for node in nodes]
        watched = [node for nodes, _ in graphs for node in nodes]
        return {"tables": (yield from keep(completions, watched, DECODING_SHARE))}

    def compute(self, context: Context, inputs: Inputs) -> dict[str, Table]:
        return dict(inputs["tables"])


def _shortcuts(footage: Footage, stage: FrameStage) -> Shortcuts:
    allowed = not stage.exact and footage.codec in bitstream.NAL_CODECS and not footage.counted
    return Shortcuts(allowed, allowed and not footage.deblocking_matters, allowed and stage.quick)


def _graph_of(work: _Pass, video: Video) -> tuple[list[Delayed], list[Delayed]]:
    """A task that ends with each span, and one that completes each table."""
    decodes = tasks(
        _decode_span, [(video, span, work.targets, work.shortcuts) for span in work.spans]
    )
    receipts, completions = [task(_receipt, decode) for decode in decodes], []
    for place, target in enumerate(work.targets):
        sharers: dict[int, list[Delayed]] = {}
        for span, decode in zip(work.spans, decodes, strict=True):
            for chunk in target.layout.chunking.chunks_of(span.feeds[place].rows):
                sharers.setdefault(chunk, []).append(decode)
        seams = [
            task(_write_seam, target.layout, place, chunk, shared)
            for chunk, shared in sharers.items()
            if len(shared) > 1
        ]
        completions.append(task(_complete, target, place, receipts, seams))
    return receipts, completions


class _ChunkWriter:
    """Writes the chunks that a span covers alone as their rows arrive, and holds back the rest."""

    def __init__(self, layout: Layout, rows: range) -> None:
        self._layout, self._rows, self._next = layout, rows, rows.start
        self._held: list[Rows] = []
        self.written = _Written({}, {})

    def add(self, rows: Rows) -> None:
        while row_count(rows):
            chunk = self._next // self._layout.chunking.chunk_rows
            place = self._layout.chunking.rows_of(chunk)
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


@timed("decode")
def _decode_span(
    video: Video, span: spans.Span, targets: Sequence[_Target], shortcuts: Shortcuts
) -> _SpanResult:
    writers = [
        _ChunkWriter(each.layout, feed.rows) for each, feed in zip(targets, span.feeds, strict=True)
    ]
    descriptors = [each.descriptor for each in targets]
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


def _receipt(result: _SpanResult) -> tuple[list[Checksums], SpanReport]:
    """A span's result without its rows, which can be released before the last span is done."""
    return [written.checksums for written in result[0]], result[1]


def _write_seam(layout: Layout, place: int, chunk: int, results: list[_SpanResult]) -> Checksums:
    return layout.write(chunk, joined([written[place].fragments[chunk] for written, _ in results]))


def _complete(
    target: _Target,
    place: int,
    receipts: list[tuple[list[Checksums], SpanReport]],
    seams: list[Checksums],
) -> tuple[str, Table]:
    parts = (*(sums[place] for sums, _ in receipts), *seams)
    checksums = {chunk: sums for part in parts for chunk, sums in part.items()}
    unread = merged(span for _, report in receipts for span in report.unread)
    skipped_s = round(float(np.sum([report.skipped_s for _, report in receipts])), 3)
    unseen_s = round(max(report.unseen_s for _, report in receipts), 3)
    return target.stage, target.layout.complete(
        target.fingerprint, checksums, SpanReport(unread, skipped_s, unseen_s)
    )
