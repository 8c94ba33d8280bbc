"""A decoder that leaves out what cannot change the result: idle stretches, and frames that nothing needs."""

from __future__ import annotations

import bisect
import contextlib
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace

import av
import numpy as np
from av.video.stream import VideoStream

from keyreel.core.arrays import Array
from keyreel.core.picture import AS_BEFORE
from keyreel.video import bitstream
from keyreel.video.frames import Decoded, Decoder, read_packets
from keyreel.video.index import NUMBER, Entries, Flag, PacketRun, flagged
from keyreel.video.spot_check import SpotChecker

_WORTH_SKIPPING = 8  # frames; looking ahead costs an I-frame
_LEADING = 16  # the most frames that an open group stores after the next I-frame


class SkippingDecoder(Decoder):
    """Yields a `Decoded` with `idle_until` set for each skipped stretch. `unneeded` gathers the frames left out."""

    def __init__(self, run: PacketRun, deblock: bool, wanted: Array, quick: bool = False) -> None:
        """With `quick`, sizes do not count: all between two I-frames that look the same is skipped."""
        super().__init__(run, deblock)
        numbers = run.packets[:, NUMBER]
        self._entries: list[int] = np.flatnonzero(flagged(run.packets, Flag.ENTRY)).tolist()
        self._entry_numbers: list[int] = Entries(run.packets).numbers.tolist()
        self._quiet = set(numbers[flagged(run.packets, Flag.QUIET) | quick].tolist())
        self._is_quick = quick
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
        self._spots = flagged(run.packets, Flag.SPOT) & (not quick)
        self._passed: dict[int, av.Packet[VideoStream]] = {}
        """The I-frame and the spots of the group that is being decoded."""
        self._checker = SpotChecker(
            self.options, quick or bool(flagged(run.packets, Flag.TICK).any())
        )
        self._checked: dict[int, tuple[Decoded | None, int]] = {}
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
        has_skipped = False
        while shown.number + 1 in self._quiet and not shown.damaged:
            group = max(0, bisect.bisect_right(self._entry_numbers, shown.number) - 1)
            if not self._is_idle_after(shown, group):
                break
            if group + 1 == len(self._entries):  # no I-frame follows, so the spots must do
                if self._is_quick and not has_skipped:
                    break
                yield shown.repeated_until(max(self._numbers) + 1)
                self._ahead.clear()
                shown, has_skipped = replace(shown, number=max(self._numbers)), True
                break
            following, _ = self._check(group + 1, shown)
            if following is None or not self._checker.looks_the_same(
                shown.picture, following.picture
            ):
                break
            yield shown.repeated_until(following.number)
            while self._ahead[0][0] < self._entries[group + 1]:
                self._ahead.popleft()
            following.picture.derived[AS_BEFORE] = True
            yield (shown := following)
            has_skipped = True
        if has_skipped:
            assert self._track is not None
            self._track.codec_context.flush_buffers()
            self.resume_after(shown.number)
        return has_skipped

    def _is_idle_after(self, shown: Decoded, group: int) -> bool:
        """Whether the rest of its group is sound, and no spot in that changes the picture."""
        is_last = group + 1 == len(self._entries)
        end = max(self._numbers) + 1 if is_last else self._entry_numbers[group + 1]
        if shown.number <= self._tried or end - shown.number < _WORTH_SKIPPING:
            return False
        self._tried, places = end - 1, self._places_of(group)
        if not self._read_to(min(places.stop + _LEADING, len(self._numbers) - 1)):
            return False
        ahead = (each for at, each in self._ahead if shown.number < self._numbers[at] < end)
        if not all(map(self._is_sound, ahead)):
            return False
        has_spots = self._spots[places.start : places.stop].any()
        if has_spots and (doubt := self._check(group, shown)[1]) > shown.number:
            self._tried = doubt + 1  # once it has been seen, what follows may still be idle
            return False
        return True

    def _places_of(self, group: int) -> range:
        return range(*[*self._entries[group : group + 2], len(self._numbers)][:2])

    def _check(self, group: int, like: Decoded) -> tuple[Decoded | None, int]:
        """Its I-frame, and the last frame that a spot puts in doubt."""
        if group not in self._checked:
            assert self._track is not None
            places = self._places_of(group)
            spots = (
                places.start + np.flatnonzero(self._spots[places.start : places.stop])
            ).tolist()
            self._read_to(max([places.start, *spots]))
            packets = self._passed | dict(self._ahead)
            found: tuple[Decoded | None, int] = None, max(self._numbers[places.start : places.stop])
            if all(each in packets for each in (places.start, *spots)):
                found = self._checker.check(
                    self._track,
                    packets[places.start],
                    {self._numbers[each]: packets[each] for each in spots},
                    replace(like, number=self._numbers[places.start], idle_until=0),
                )
            self._checked = {group: found}
        return self._checked[group]
