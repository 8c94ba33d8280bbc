"""A helper job that copies the packets of several recordings into one file, without decoding them."""

import tempfile
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import av
import numpy as np

from keyreel.core.errors import KeyreelError
from keyreel.video import index
from keyreel.video.container import open_video
from keyreel.video.index import MICROSECONDS, NUMBER, PacketRun

_TICK = Fraction(1, 90_000)
_AUDIO_AHEAD_S = 2.0  # by which a file's audio may be stored before or after its video
_HELD_PACKETS = 4000


def joined(
    parts: Sequence[tuple[PacketRun, range]], kind: str, with_audio: bool
) -> Iterator[tuple[float, float] | bytes | None]:
    """Its start in the first recording and its length, and then the file in blocks."""
    with tempfile.TemporaryFile() as file:
        with av.open(file, "w", format=kind) as target:
            copier, starts = _Copier(target, with_audio), []
            for run, frames in parts:
                starts.append((yield from copier.add(run, frames)))
        yield starts[0], copier.length_s
        file.seek(0)
        yield from iter(lambda: file.read(4 << 20), b"")


class _Copier:
    def __init__(self, target: Any, with_audio: bool) -> None:
        self._target, self._with_audio, self.length_s = target, with_audio, 0.0
        self._tracks: dict[str, Any] = {}
        self._coding: tuple[object, ...] = ()
        self._last_stamps: dict[str, int] = {}

    def add(self, run: PacketRun, frames: range) -> Any:
        """Copy from the I-frame before these frames to their end. Returns that I-frame's time."""
        numbers = run.packets[:, NUMBER]
        stop = int(np.flatnonzero((numbers >= 0) & (numbers < frames.stop)).max()) + 1
        times = run.packets[:stop, MICROSECONDS] / 1e6
        kept = times >= times[0]  # the others of an open group need the group before
        start_s, end_s = float(times[0]), float(times.max() + index.typical_step(times, 0.04))
        # Decoding times are the same in order, early enough for every frame.
        decoding = np.sort(times[kept])
        decoding = iter(decoding - (decoding - times[kept]).max())
        with open_video(run.path) as (source, track):
            sound = source.streams.audio[:1] if self._with_audio else ()
            self._prepare(run.path, track, sound)
            place, origin_s, waiting = -run.first - 1, None, list[Any]()
            for count, packet in enumerate(
                each for each in source.demux([track, *sound]) if each.size
            ):
                if count % 512 == 0:
                    yield None
                own_s = None if packet.pts is None else float(packet.pts * (packet.time_base or 0))
                if packet.stream_index != track.index:
                    waiting = (
                        [*waiting[-_HELD_PACKETS:], (own_s, packet)]
                        if own_s is not None
                        else waiting
                    )
                elif 0 <= (place := place + 1) < stop and kept[place]:
                    origin_s = origin_s if own_s is None else own_s - times[place]
                    self._write("video", packet, times[place] - start_s, next(decoding) - start_s)
                elif place >= stop and (
                    not sound
                    or origin_s is None
                    or (own_s or 0) > origin_s + end_s + _AUDIO_AHEAD_S
                ):
                    break
                while origin_s is not None and waiting:
                    at_s, held = waiting.pop(0)
                    if start_s <= at_s - origin_s < end_s and "audio" in self._tracks:
                        self._write("audio", held, *[at_s - origin_s - start_s] * 2)
        self.length_s += end_s - start_s
        return start_s

    def _prepare(self, path: str, track: Any, sound: Sequence[Any]) -> None:
        context = track.codec_context
        coding = context.name, context.width, context.height, context.extradata
        if self._tracks and coding != self._coding:
            raise KeyreelError(
                f"{path} is coded otherwise than the footage before it, so they cannot be joined. "
                "Ask for a clip of each."
            )
        for each in () if self._tracks else (track, *sound):
            try:
                self._tracks[each.type] = self._target.add_stream_from_template(each, opaque=True)
            except ValueError, AttributeError:
                raise KeyreelError(
                    f"This kind of file cannot hold the {each.type} of {path}. End the clip's name in .mkv."
                ) from None
        self._coding = coding

    def _write(self, kind: str, packet: Any, shown_s: float, decoded_s: float) -> None:
        shown, decoded = (round((self.length_s + each) / _TICK) for each in (shown_s, decoded_s))
        decoded = self._last_stamps[kind] = max(
            decoded, self._last_stamps.get(kind, decoded - 1) + 1
        )
        length = round((packet.duration or 0) * (packet.time_base or 0) / _TICK)
        packet.stream, packet.time_base = self._tracks[kind], _TICK
        packet.pts, packet.dts, packet.duration = max(shown, decoded), decoded, length
        self._target.mux(packet)
