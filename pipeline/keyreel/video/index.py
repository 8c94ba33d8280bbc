"""A video's packets as a table, and the frame numbers and times that follow from it."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from keyreel.core.arrays import Array
from keyreel.core.columns import Column
from keyreel.core.quantiles import median

FIELDS = NUMBER, MICROSECONDS, STAMP, POSITION, SIZE, FLAGS = range(6)
MISSING = np.iinfo(np.int64).min
PACKETS = Column(
    "packets",
    "int64",
    "per packet in file order: frame number (-1 if not shown), presentation time in microseconds, "
    "the container's time stamp, byte position, size, "
    "flags (1 key, 2 entry, 4 closed, 8 suspect, 16 quiet, 32 to spot-check, 64 a tick)",
    {"field": len(FIELDS)},
)


class Flag(IntFlag):
    KEY = 1
    ENTRY = 2
    """Decoding can begin here."""
    CLOSED = 4
    SUSPECT = 8
    """The container reported damage here."""
    QUIET = 16
    """By the sizes of the packets, nothing happens from this frame to the next entry."""
    SPOT = 32
    """Quiet only if, decoded straight after its I-frame, it changes nothing."""
    TICK = 64
    """A large packet that comes once a second, as from a clock in the picture."""


@dataclass(frozen=True)
class PacketRun:
    """Consecutive rows of a video's packet table; `first` is the place of the first in the file."""

    path: str
    packets: Array
    first: int
    counted: bool

    @property
    def reorder_depth(self) -> int | None:
        """The most frames that a decoder must hold back to show them in order, if the numbers tell."""
        numbers = self.packets[:, NUMBER]
        if self.counted or numbers.min() < 0:
            return None
        return int((np.argsort(numbers) - np.arange(len(numbers))).max())

    def times(self) -> dict[int, float]:
        """Seconds by frame number."""
        numbers, seconds = self.packets[:, NUMBER], self.packets[:, MICROSECONDS] / 1e6
        return dict(zip(numbers.tolist(), seconds.tolist(), strict=True))


def flagged(packets: Array, flag: Flag) -> Array:
    return np.asarray(packets[:, FLAGS] & int(flag) != 0)


def frame_times(packets: Array) -> Array:
    """Seconds for each frame that these packets show, in presentation order."""
    return np.asarray(np.sort(packets[packets[:, NUMBER] >= 0, MICROSECONDS]) / 1e6)


def typical_step(seconds: Array, fallback: float) -> float:
    steps = np.diff(np.sort(seconds))
    steps = steps[steps > 0]
    return float(median(steps)) if len(steps) else fallback


def fill_missing(seconds: Array, step: float) -> Array:
    """Times for packets that carry none (NaN), at the nominal rate from the last that does."""
    place = np.arange(len(seconds))
    known = ~np.isnan(seconds)
    if not known.any():
        return place * step
    anchor = np.maximum.accumulate(np.where(known, place, known.argmax()))
    return np.asarray(seconds[anchor] + (place - anchor) * step)


def one_clock(seconds: Array, keys: Array, step: float) -> Array:
    """Packet times on one clock: strays are put back, and each restart follows what came before."""
    tolerance = max(2.0, 32 * step)  # more than any codec reorders
    jumps = np.diff(seconds)
    for stray in 1 + np.flatnonzero(
        (np.abs(jumps[:-1]) > tolerance) & (jumps[:-1] * jumps[1:] < 0)
    ):
        # Frames reordered across a pause also leap and return, but have company on the far side.
        alone = (
            np.count_nonzero(
                np.abs(seconds[max(0, stray - 32) : stray + 32] - seconds[stray]) < tolerance
            )
            == 1
        )
        if alone and abs(seconds[stray + 1] - seconds[stray - 1]) < tolerance and not keys[stray]:
            seconds[stray] = seconds[stray - 1] + step / 2
    jumps = np.diff(seconds)
    restarts = np.flatnonzero((jumps < -tolerance) | (keys[1:] & (jumps < 0))) + 1
    # A frame that is merely reordered still comes after the key frame that it depends on.
    last_key = np.maximum.accumulate(np.where(keys, np.arange(len(keys)), 0))
    restarts = restarts[
        keys[restarts]
        | (seconds[restarts] <= seconds[last_key[(last_key[restarts] - 1).clip(min=0)]])
    ]
    end = None
    for run in np.split(seconds, restarts):
        if end is not None:
            run += end + step - run.min()
        end = run.max()
    return seconds


def first_shown(packets: Array) -> Array:
    """For each packet, its frame; if an edit list hides it, the earliest of those stored after it."""
    numbers = packets[:, NUMBER]
    shown = np.where(numbers < 0, numbers.max(initial=0), numbers)
    return np.where(numbers < 0, np.minimum.accumulate(shown[::-1])[::-1], numbers)


class Entries:
    """Finds the packets to decode for given frames."""

    def __init__(self, packets: Array) -> None:
        self.places = np.flatnonzero(flagged(packets, Flag.ENTRY))
        self.numbers = np.maximum.accumulate(first_shown(packets)[self.places])
        self._count = len(packets)

    def before(self, number: int) -> int:
        """The last packet from which this frame can be decoded."""
        return int(self.places[max(0, int(np.searchsorted(self.numbers, number, "right")) - 1)])

    def after(self, number: int) -> int:
        """A place past every packet that this frame needs, even in an open group of pictures."""
        later = int(np.searchsorted(self.numbers, number, "right")) + 1
        return int(self.places[later]) if later < len(self.places) else self._count


def frame_at(times: Array, seconds: float) -> int:
    """The first frame from this time on, or else the last."""
    return min(int(np.searchsorted(times, seconds)), len(times) - 1)


def packets_for(packets: Array, span: tuple[float, float]) -> tuple[range, range]:
    """The packets that the frames in a span of time need, and those frames: one at least."""
    times, entries = frame_times(packets), Entries(packets)
    first = frame_at(times, span[0])
    frames = range(first, max(int(np.searchsorted(times, span[1])), first + 1))
    return range(entries.before(frames[0]), entries.after(frames[-1])), frames
