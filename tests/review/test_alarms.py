"""A simulated month of a site, night by night: no alarm when healthy, and one for each fault."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec.structs import replace

import keyreel
from footage import copy_to
from helpers import cli, write_workflow
from keyreel.core.naming import Naming
from keyreel.core.records import Blackout, Problem, Recording, Summary
from keyreel.engine.clocks import with_start
from keyreel.review.alarms import alarms
from keyreel.review.cards import card_of
from keyreel.review.days import Day
from keyreel.store.catalog import Catalog
from layouts import LAYOUTS, laid_out

OSLO, HOUR, DAY = ZoneInfo("Europe/Oslo"), 3600, 86_400
SPRING, AUTUMN = (datetime(2026, month, 10, 2, tzinfo=UTC).timestamp() for month in (3, 10))
FAULT_AT = SPRING + 8.3 * DAY


def footage(first, days):
    """Camera, true start and length: three that never stop, one for the night only, and two on motion."""
    random, end = np.random.default_rng(0), first + days * DAY
    for camera, length in (("a", 1700), ("b", 1700), ("c", 2300)):
        yield from ((camera, at, length) for at in np.arange(first, end, length))
    for at in np.arange(first + 3 * DAY, end, 1700):
        if at % DAY < 8 * HOUR:
            yield "night", at, 1700
    for camera, pause in (("busy", HOUR / 2), ("rare", 3 * HOUR)):
        for at in first + np.cumsum(60 + random.exponential(pause, 50 * days).round()):
            if at < end and 5 * HOUR < at % DAY < 21 * HOUR:
                yield camera, at, 30


def nights(monkeypatch, first, days, layout=LAYOUTS[0], timezone=None, fault=None):
    """The alarms after each night's run, as cameras and kinds."""
    catalog, cards, waiting = (
        Catalog.create(),
        {},
        sorted(footage(first, days), key=lambda f: f[1] + f[2]),
    )
    for run in range(1, days + 1):
        monkeypatch.setattr(time, "time", lambda now=first + run * DAY: now)
        while waiting and sum(waiting[0][1:]) <= time.time():
            camera, at, length = waiting.pop(0)
            recording = Recording(
                id=f"{camera}{at}", video="", camera=camera, path="", source="site", run=run, timezone=timezone,
                duration_s=float(length), modified=float(at + length), first_seen=time.time(), summary=Summary(),
            )  # fmt: skip
            if fault and at >= FAULT_AT and not (recording := fault(recording, at - FAULT_AT)):
                continue
            zone = UTC if "unix" in layout else OSLO
            local = datetime.fromtimestamp(at + recording.notes.get("fast_s", 0), zone).replace(
                tzinfo=None
            )
            ((name, _, _),) = laid_out(layout, [local], [camera])
            catalog.put(with_start(recording, Naming([name]).of(name, at).start))
        for key in catalog.changed_days():
            cards[key] = card_of(Day(*key, catalog.of_day(*key), catalog.beside(*key)))
            catalog.put_card(*key, "")
        yield [(each.camera, each.kind) for each in alarms(cards.values(), time.time(), {})]


@pytest.mark.parametrize(
    ("first", "layout", "timezone"),
    [
        (SPRING, LAYOUTS[7], None),
        (AUTUMN, LAYOUTS[2], None),
        (SPRING, LAYOUTS[3], "Europe/Oslo"),
        (AUTUMN, LAYOUTS[5], "Europe/Oslo"),
        (AUTUMN, LAYOUTS[6], None),
    ],
)
def test_a_healthy_month_across_a_clock_change_raises_no_alarm(
    monkeypatch, first, layout, timezone
):
    # Until it has been seen three times, a night off cannot be told from an outage.
    found = list(nights(monkeypatch, first, 30, layout, timezone))
    found[3:7] = [[each for each in night if each[0] != "night"] for night in found[3:7]]
    assert {night: each for night, each in enumerate(found) if each} == {}


def on(camera, change, lasting=float("inf")):
    return lambda r, since: change(r) if r.camera == camera and since < lasting else r


def dead(kind):
    return lambda r: replace(r, summary=Summary(blackouts=(Blackout(kind, 0, r.duration_s),)))


def unreadable(r):
    return replace(r, status="failed", duration_s=0.0, summary=None, problem=Problem(message="No."))


@pytest.mark.parametrize("timezone", [None, "Europe/Oslo"])
@pytest.mark.parametrize(
    ("fault", "alarm", "lasts"),
    [
        (on("a", lambda r: None), ("a", "silent"), True),
        (on("a", lambda r: None, 2 * HOUR), ("a", "gap"), False),
        (on("b", unreadable), ("b", "broken"), True),
        (on("b", dead("covered")), ("b", "covered"), True),
        (on("c", dead("frozen"), HOUR), ("c", "frozen"), False),
        (on("c", lambda r: replace(r, notes={"fast_s": 3 * HOUR})), ("c", "clock"), True),
        (on("c", lambda r: replace(r, notes={"fast_s": 400 * DAY})), ("c", "clock"), True),
    ],
)
def test_each_fault_raises_one_alarm_by_the_next_run_until_its_cause_has_gone(
    monkeypatch, fault, alarm, lasts, timezone
):
    found = list(nights(monkeypatch, SPRING, 12, timezone=timezone, fault=fault))
    assert found[7:9] == [[], [alarm]]
    assert found[-1] == [alarm] * lasts


def test_a_motion_triggered_camera_is_missed_after_twice_its_longest_pause(monkeypatch):
    found = list(nights(monkeypatch, SPRING, 11, fault=on("busy", lambda r: None)))
    assert found[7] == [] and found[9:] == [[("busy", "silent")]] * 2


def test_a_whole_site_that_stops_is_missed_by_the_next_run(monkeypatch):
    found = list(nights(monkeypatch, SPRING, 9, fault=lambda r, since: None))
    assert {(camera, "silent") for camera in "abc"} <= set(found[8])


def put(clip, folder, *offsets):
    moments = (datetime(2026, 5, 5) + timedelta(seconds=each) for each in offsets)
    copy_to(clip, *(folder / f"{each:%Y%m%d_%H%M%S}.mp4" for each in moments))


def test_an_outage_over_midnight_shows_on_both_days(clip, tmp_path):
    put(clip, tmp_path / "footage/a", -330, -320, -310)
    keyreel.run(workflow := write_workflow(tmp_path))
    put(clip, tmp_path / "footage/a", 120, 130, 140)
    keyreel.run(workflow)
    first, second = (page.read_text() for page in sorted(tmp_path.glob("review/days/site*")))
    assert "No recording 23:55:00–00:00:00" in first and "No recording 00:00:00–00:02:00" in second
    (alarm,) = keyreel.status(tmp_path / "review")["cameras"]
    assert (
        alarm["since"] == "2026-05-04T23:55:00" and (tmp_path / "review" / alarm["page"]).exists()
    )


def test_a_retired_camera_and_a_removed_broken_file_are_put_away(clip, tmp_path):
    put(clip, tmp_path / "footage/old", -9020, -9010, -9000)
    put(clip, tmp_path / "footage/new", 0, 10)
    (broken := tmp_path / "footage/new/20260505_000020.mp4").write_bytes(b"nothing")
    keyreel.run(workflow := write_workflow(tmp_path))
    status = keyreel.status(tmp_path / "review")
    assert len(status["cameras"]) == len(status["problems"]) == 1
    cli("dismiss", tmp_path / "review", "--camera", "site/old")
    for path in (broken, *(tmp_path / "footage/old").iterdir()):
        path.unlink()
    cli("run", workflow)
    assert "Needs attention" not in (tmp_path / "review/index.html").read_text()
    assert len(keyreel.open(tmp_path / "review").videos) == 6
