"""What a stage's tasks know of their recording."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from keyreel.core.arrays import Array
from keyreel.core.captions import Caption
from keyreel.core.errors import VideoError
from keyreel.core.records import Footage, Interval, Recording
from keyreel.stages.request import Request
from keyreel.store import reuse
from keyreel.store.matrix import Matrix
from keyreel.store.table import Table
from keyreel.video import helper, index

type FrameGroup = tuple[range, list[int]]
"""Packets, and the frames that are wanted of them."""


@dataclass(frozen=True)
class Video:
    """A probed video, ready to have any of its frames decoded."""

    path: str
    footage: Footage
    packets: Table
    timeout_s: float

    @classmethod
    def stored(cls, recording: Recording, out: str, timeout_s: float) -> "Video | None":
        """A recording's video by its stored index, if there is one."""
        if (packets := reuse.latest(recording.groups_under(out), "index")) is None:
            return None
        return cls(recording.path, msgspec.convert(packets.notes, Footage), packets, timeout_s)

    def run(self, places: range) -> index.PacketRun:
        rows = self.packets.read("packets", places.start, places.stop)
        return index.PacketRun(self.path, rows, places.start, self.footage.counted)

    def in_helper(self, job: str, *arguments: object) -> Iterator[Any]:
        return helper.stream(f"keyreel.video.{job}", *arguments, timeout_s=self.timeout_s)

    def frames_in(self, span: Interval) -> tuple[index.PacketRun, range]:
        """The frames in a span of time, one at least, and the packets that they need."""
        places, frames = index.packets_for(self.packets.read("packets"), span)
        return self.run(places), frames

    def frame_times(self) -> Array:
        return index.frame_times(self.packets.read("packets"))

    def groups_of(self, numbers: Iterable[int]) -> list[FrameGroup]:
        """These frames, grouped by the I-frame from which they are decoded."""
        entries = index.Entries(self.packets.read("packets"))
        groups = [
            (start, list(each))
            for start, each in itertools.groupby(sorted(set(numbers)), entries.before)
        ]
        return [(range(start, entries.after(frames[-1])), frames) for start, frames in groups]

    def read_frames(
        self, numbers: Iterable[int], size: tuple[int, int] | None = None
    ) -> Iterator[tuple[int, Array]]:
        """A sparse decode: each of these frames with its upright RGB pixels, at a (width, height) if given."""
        for places, frames in self.groups_of(numbers):
            yield from self.in_helper("stills:pixels", self.run(places), frames, size)


@dataclass(frozen=True)
class Context:
    request: Request
    name: str
    path: str
    folder: str
    """The recording's name under stills/ and the like."""
    footage: Video | Matrix
    duration_s: float
    rows: dict[str, int]
    """How many rows each frame stage has, or will have."""
    caption: Caption

    @property
    def video(self) -> Video:
        assert isinstance(self.footage, Video), "this stage takes no matrices"
        return self.footage

    @property
    def covered(self) -> Interval:
        start, end = self.request.camera.window
        return start, min(end, self.duration_s)


def outside_range(duration_s: float) -> VideoError:
    return VideoError(
        f"No frame lies between start_s and end_s: it is {duration_s:.1f} s long. Correct them; they are in seconds."
    )
