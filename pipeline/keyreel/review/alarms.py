"""What is wrong with each camera, judged against its own habit."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby
from statistics import median
from typing import Literal

from msgspec import Struct

from keyreel.core.clock import unix_time
from keyreel.review import words
from keyreel.review.cards import Card
from keyreel.review.days import Fault, is_continuous

Kind = Literal["silent", "broken", "covered", "black", "frozen", "turned", "clock", "gap"]
_WORST_FIRST: tuple[Kind, ...] = Kind.__args__  # type: ignore[attr-defined]
_HOUR_S, _DAY_S = 3600, 86_400
_HABIT_DAYS, _ALARM_DAYS, _LEARNING_DAYS = 30, 7, 3
_SAME_TIME_S = 5400  # of day, for faults to be a schedule or nightfall; it spans a clock change
_NO_FILE_S = 26 * _HOUR_S  # one nightly run may be a little late
_LEAST_PAUSE_S = 6 * _HOUR_S  # after which a motion-triggered camera may be dead
_WRONG_CLOCK_S = 300
_GAPS_NAMED, _LATEST_FAULTS = 3, 200


class Alarm(Struct, frozen=True, kw_only=True):
    camera: str
    kind: Kind
    since: datetime
    message: str
    page: str
    """Relative to OUT."""


class _Camera:
    def __init__(self, cards: Sequence[Card]) -> None:
        self.name, self.days = cards[0].camera, cards[-_HABIT_DAYS:]
        self.run = max(card.run for card in self.days)
        # A clock that was once far ahead must not leave its day as the latest for ever.
        self.latest = max(self.days, key=lambda card: (card.run, card.date))
        if unix_time(self.days[-1].last) < time.time() + _DAY_S:
            self.latest = self.days[-1]
        self.is_continuous = is_continuous(
            sum(card.joins for card in self.days), sum(card.pauses for card in self.days)
        )
        self.leads = [card.lead_s for card in self.days if card.lead_s is not None]

    @cached_property
    def faults(self) -> list[Fault]:
        """Those of all its days, with any that goes on over midnight as one."""
        merged: list[Fault] = []
        every = (fault for card in self.days for fault in card.faults)
        for fault in sorted(every, key=lambda each: (each.kind, unix_time(each.start))):
            if merged and (longer := merged[-1].extended(fault)):
                merged[-1] = longer
            else:
                merged.append(fault)
        return merged

    def is_habit(self, fault: Fault) -> bool:
        """Whether it comes and goes at about the same time on most days."""

        def is_alike(other: Fault) -> bool:
            earlier_s = unix_time(fault.start) - unix_time(other.start)
            return (
                other.kind == fault.kind != "broken"
                and abs(earlier_s) < _ALARM_DAYS * _DAY_S
                and abs((earlier_s + _DAY_S / 2) % _DAY_S - _DAY_S / 2) < _SAME_TIME_S
                and fault.length_s - other.length_s < min(_SAME_TIME_S, other.length_s)
            )

        days = {each.start.date() for each in self.faults if is_alike(each)}
        return len(days) >= max(_LEARNING_DAYS, min(len(self.days), _ALARM_DAYS) / 2)

    @cached_property
    def patience_s(self) -> float:
        """How long it may go without a file."""
        if self.is_continuous:
            gaps = [each for each in self.faults if each.kind == "gap"][-_LATEST_FAULTS:]
            usual = [each.length_s for each in gaps if self.is_habit(each)]
            return max(_HOUR_S, 3 * self.latest.longest_s, max(usual, default=0) + _HOUR_S)
        longest_s = max(card.longest_pause_s for card in self.days)
        if not any(card.pauses for card in self.days):  # one file so far, or no clock
            return max(_DAY_S, 3 * self.latest.longest_s)
        return max(2 * longest_s, _LEAST_PAUSE_S if len(self.days) > _LEARNING_DAYS else 2 * _DAY_S)

    def alarm(self, kind: Kind, since: datetime, message: str, page: str = "") -> Alarm:
        page = page or self.latest.last_page
        return Alarm(camera=self.name, kind=kind, since=since, message=message, page=page)


def alarms(cards: Iterable[Card], last_run: float, dismissed: Mapping[str, int]) -> list[Alarm]:
    """Worst first. `last_run` is a Unix time; `dismissed` has the run in which a camera was."""
    ordered = sorted(
        (card for card in cards if card.counts.videos), key=lambda c: (c.camera, c.date)
    )
    every = (_Camera(list(days)) for _, days in groupby(ordered, lambda card: card.camera))
    cameras = [each for each in every if each.run > dismissed.get(each.name, -1)]
    nightly = [each for each in cameras if each.latest.is_nightly]
    ahead = _wrong_clocks(nightly)
    found = [alarm for each in cameras for alarm in _faults(each, ahead.get(each, 0))]
    found += _silences(nightly, ahead, last_run)
    for camera, ahead_s in ahead.items():
        message = (
            f"Its clock is {words.length(abs(ahead_s))} {'fast' if ahead_s > 0 else 'slow'}. "
            "Set it, or give this camera a clock_offset_s or a name_timezone."
        )
        found.append(camera.alarm("clock", camera.latest.last, message))
    return sorted(found, key=lambda each: (_WORST_FIRST.index(each.kind), each.camera))


def _wrong_clocks(cameras: Sequence[_Camera]) -> dict[_Camera, float]:
    """Seconds by which each is ahead."""
    found = {}
    clocked = [each for each in cameras if each.latest.first]
    leads = {
        each: each.latest.lead_s if each.latest.lead_s is not None else each.leads[-1]
        for each in clocked
        if each.leads
    }
    for is_zoned in (False, True):
        group = {
            each: lead for each, lead in leads.items() if bool(each.latest.last.tzinfo) == is_zoned
        }
        # Names with no zone lead by the zone's offset, so the site's usual lead is the measure.
        usual = sorted(group.values())[(len(group) - 1) // 2] if group else 0
        if is_zoned or len(group) == 2:
            usual = min([0.0] * is_zoned + list(group.values()), key=abs, default=0)
        for each, lead in group.items():
            # A file may be written late, as by an upload, but never before it was recorded.
            if lead - usual > _WRONG_CLOCK_S or (len(group) > 2 and usual - lead > _DAY_S):
                found[each] = lead - usual
    for each in (each for each in clocked if each not in leads):
        end, others = unix_time(each.latest.last), [other for other in clocked if other is not each]
        ends = [unix_time(other.latest.last) for other in others]
        if end > time.time() + (_WRONG_CLOCK_S if each.latest.last.tzinfo else 15 * _HOUR_S):
            found[each] = end - max(
                [at for at in ends if at < time.time() + _DAY_S], default=time.time()
            )
        elif len(ends) > 1 and max(ends) - min(ends) < _HOUR_S < (ahead_s := end - max(ends)):
            # Had the others all stopped together, this one would have that much more footage.
            more_s = _recorded_s(each) - median(map(_recorded_s, others))
            if each.is_continuous and more_s <= 0:
                found[each] = ahead_s
    return found


def _recorded_s(camera: _Camera) -> float:
    return sum(card.counts.hours for card in camera.days) * _HOUR_S


def _silences(
    cameras: Sequence[_Camera], ahead: Mapping[_Camera, float], last_run: float
) -> Iterator[Alarm]:
    """Each camera is set against the others, and against the time of day if files arrive as they end."""
    ends = {each: unix_time(each.latest.last) - ahead.get(each, 0) for each in cameras}
    newest = {
        # Times with and without a zone cannot be compared to within an hour.
        is_zoned: max(
            (end for each, end in ends.items() if bool(each.latest.last.tzinfo) == is_zoned),
            default=0,
        )
        for is_zoned in (False, True)
    }
    is_live = any(len([card for card in each.days if card.is_live]) > 1 for each in cameras)
    for camera in (each for each in cameras if not each.latest.counts.pending):
        latest, seen = camera.latest, max(card.last_seen for card in camera.days)
        if (
            newest[bool(latest.last.tzinfo)] - ends[camera] > camera.patience_s
            or (is_live and camera.leads and last_run - latest.last_written > camera.patience_s)
            or time.time() - seen > max(_NO_FILE_S, camera.patience_s)
        ):
            message = (
                f"No recording since {words.moment(latest.last)}. Check the camera and its recorder; "
                "if it is retired, use keyreel dismiss."
            )
            yield camera.alarm("silent", latest.last, message)


def _faults(camera: _Camera, ahead_s: float) -> Iterator[Alarm]:
    """Those that its latest run brought to light, or that lasted into its latest 24 hours."""
    end = unix_time(camera.latest.last)
    current = [
        each
        for each in camera.faults
        if end - unix_time(each.end) < (_ALARM_DAYS if each.run == camera.run else 1) * _DAY_S
        and (each.kind != "gap" or (camera.is_continuous and camera.latest.is_nightly))
        and (each.kind != "gap" or not ahead_s or abs(each.length_s - ahead_s) > _WRONG_CLOCK_S)
        and (each.kind != "broken" or unix_time(each.end) >= end)
    ]
    for kind, found in groupby(current, lambda each: each.kind):
        if faults := [each for each in list(found)[-_LATEST_FAULTS:] if not camera.is_habit(each)]:
            yield camera.alarm(kind, faults[0].start, _message(faults), faults[-1].page)


def _message(faults: Sequence[Fault]) -> str:
    first = faults[0]
    if first.kind == "broken":
        return f"No file since {words.moment(first.start)} could be read. Check the recorder and its disk."
    named = ", ".join(
        f"{'at' if each.kind == 'turned' else f'{words.length(each.length_s)} from'} "
        + (each.place or f"{each.start:%Y-%m-%d %H:%M:%S}")
        for each in faults[-_GAPS_NAMED:]
    )
    opening = {
        "gap": f"{words.counted(len(faults), 'gap')} in the recording",
        "turned": "The camera was turned",
    }.get(first.kind, f"The picture was {first.kind}")
    opening += ", the latest" * (len(faults) > _GAPS_NAMED)
    return f"{opening}: {named}. Check the camera and its recorder."
