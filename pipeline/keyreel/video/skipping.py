"""A decoder that leaves out what cannot change the result: idle stretches, and frames that nothing needs."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Generator, Iterator

import av
import numpy as np
from av.video.stream import VideoStream

from keyreel.core.arrays import Array
from keyreel.video import bitstream
from keyreel.video.difference import looks_the_same
from keyreel.video.frames import Decoded, Decoder, read_packets
from keyreel.video.index import NUMBER, Flag, PacketRun, flagged
from keyreel.video.spot_check import SpotCheck, SpotChecker

_WORTH_SKIPPING = 8  # frames; looking ahead costs an I-frame
_LEADING = 16  # the most frames that an open group stores after the next I-frame


class SkippingDecoder(Decoder):
    """Yields a `Decoded` with `idle_until` set for each skipped stretch. `unneeded` gathers the frames left out."""

    def __init__(self, run: PacketRun, deblock: bool, wanted: Array) -> None:
        super().__init__(run, deblock)
        numbers = run.packets[:, NUMBER]
        self._entries: list[int] = np.flatnonzero(flagged(run.packets, Flag.ENTRY)).tolist()
        self._quiet = set(numbers[flagged(run.packets, Flag.QUIET)].tolist())
        self._wanted = np.isin(numbers, wanted) | flagged(run.packets, Flag.KEY) | (numbers < 0)
        # Past a closed group's last wanted frame, nothing is even a reference.
        self._referenced = np.ones(len(numbers), bool)
        for start, stop in zip(self._entries, self._entries[1:], strict=False):
            if flagged(run.packets[stop : stop + 1], Flag.CLOSED)[0]:
                self._referenced[
                    start + np.flatnonzero(self._wanted[start:stop]).max(initial=0) + 1 : stop
                ] = False
        self._source: Iterator[tuple[int, tuple[VideoStream, av.Packet[VideoStream]]]] = iter(())
        self._ahead: deque[tuple[int, av.Packet[VideoStream]]] = deque()
        self._track: VideoStream | None = None
        self._spots = flagged(run.packets, Flag.SPOT)
        self._passed: dict[int, av.Packet[VideoStream]] = {}
        """The I-frame and the spots of the group that is being decoded."""
        self._checker = SpotChecker(self.options)
        self._checked: tuple[int, SpotCheck] | None = None
        self._tried, self._read = -1, 0

    def __iter__(self) -> Iterator[Decoded]:
        with contextlib.closing(read_packets(self.run)) as packets:
            self._source = enumerate(packets)
            yield from self._frames()

    def _frames(self) -> Iterator[Decoded]:
        while self._read_to(-1):
            assert self._track is not None
            place, packet = self._ahead.popleft()
            if self._keys[place]:
                self._passed.clear()
            if self._keys[place] or self._spots[place]:
                self._passed[place] = packet
            spare = not self._wanted[place] and self._is_sound(packet)
            if spare:
                self.unneeded.append(self._numbers[place])
            if spare and not self._referenced[place]:
                continue
            context = self._track.codec_context
            may_drop = spare and bitstream.is_top_layer(
                context.name, context.extradata, memoryview(packet)
            )
            context.skip_frame = "NONREF" if may_drop else "DEFAULT"
            for decoded in self.decode(self._track, packet, place):
                yield decoded
                if (yield from self._skip_from(decoded)):
                    break
        if self._track is not None:
            yield from self.decode(self._track, None, len(self._numbers) - 1)

    def _read_to(self, place: int) -> bool:
        """Have this packet, or for -1 any, among those read ahead."""
        while not self._ahead or self._ahead[-1][0] < place:
            # Reading past the last packet would close the file under the decoder.
            if self._read == len(self._numbers) or (found := next(self._source, None)) is None:
                return False
            self._track, self._read = found[1][0], self._read + 1
            self._ahead.append((found[0], found[1][1]))
        return True

    def _is_sound(self, packet: av.Packet[VideoStream]) -> bool:
        assert self._track is not None
        context = self._track.codec_context
        return bitstream.is_sound(
            memoryview(packet), bitstream.length_prefix(context.name, context.extradata)
        )

    def _skip_from(self, shown: Decoded) -> Generator[Decoded, None, bool]:
        """Skip from I-frame to I-frame while the sizes vouch for it and the pictures agree."""
        entry = None
        while (
            shown.number + 1 in self._quiet
            and not shown.damaged
            and (arrival := self._next_entry(shown)) is not None
        ):
            entry, following = arrival
            yield shown.repeated_until(following.number)
            while self._ahead[0][0] < entry:
                self._ahead.popleft()
            yield (shown := following)
        if entry is not None:
            assert self._track is not None
            self._track.codec_context.flush_buffers()
            self.resume_after(shown.number)
        return entry is not None

    def _next_entry(self, shown: Decoded) -> tuple[int, Decoded] | None:
        """The next I-frame and its place, if everything up to it may be skipped."""
        entry = next(
            (place for place in self._entries if self._numbers[place] > shown.number), None
        )
        if (
            entry is None
            or entry == self._tried
            or self._numbers[entry] - shown.number < _WORTH_SKIPPING
        ):
            return None
        self._tried = entry
        self._read_to(entry + _LEADING)
        packets = dict(self._ahead)
        between = (
            packet
            for place, packet in packets.items()
            if shown.number < self._numbers[place] < self._numbers[entry]
        )
        if entry not in packets or not all(map(self._is_sound, between)):
            return None
        current = self._entries[self._entries.index(entry) - 1]
        if self._spots[current:entry].any() and not self._check(current, shown).clear:
            return None
        following = self._check(entry, shown).i_frame
        if following is None or not looks_the_same(shown.picture, following.picture):
            return None
        return entry, following

    def _check(self, entry: int, like: Decoded) -> SpotCheck:
        if self._checked is None or self._checked[0] != entry:
            assert self._track is not None
            end = next((place for place in self._entries if place > entry), len(self._spots))
            places = [entry, *(entry + np.flatnonzero(self._spots[entry:end])).tolist()]
            self._read_to(places[-1])
            packets = self._passed | dict(self._ahead)
            check = self._checker.check(
                self._track, [packets.get(place) for place in places], self._numbers[entry], like
            )
            self._checked = entry, check
        return self._checked[1]
