"""Questions that are answered from the store: what is unusual, where, what is alike, what changed."""

import json
import random
import shutil
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest

import keyreel
from footage import scene, write_video
from helpers import cli, table
from keyreel.core import regions
from keyreel.engine.ranking import rank_changed_days
from keyreel.stages.corpus import descriptor, history, selection
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import EventIndex, When
from nights import KINDS, night_of, recording_of

SIZE = (256, 192)


def ranked(nights, at_once):
    catalog = Catalog.create()
    for recordings in nights:
        for each in recordings:
            catalog.put(each)
        if not at_once or recordings is nights[-1]:
            rank_changed_days(catalog)
            for key in catalog.changed_days():
                catalog.put_card(*key, "{}")
    return catalog, EventIndex(catalog).find(When(), by_unusual=True)


@pytest.mark.parametrize("at_once", [True, False])
def test_odd_events_of_each_kind_rank_first_with_their_reason(at_once):
    chance, odd = random.Random(1), dict(zip((7, 12, 18, 23, 29), KINDS, strict=True))
    nights = [night_of(night, chance, odd.get(night)) for night in range(30)]
    planted = {nights[night][-1].events[0].id: kind for night, kind in odd.items()}
    _, found = ranked(nights, at_once)
    assert {each.id: each.reason for each in found[:5]} == planted
    assert all(each.unusual is not None for each in found)
    assert np.median([each.unusual for each in found]) < 0.1 < 0.5 < found[4].unusual


def test_too_little_history_gives_no_score_and_neighbours_do_not_excuse_each_other():
    chance = random.Random(2)
    nights = [night_of(night, chance) for night in range(12)]
    assert {each.unusual for each in ranked(nights[:1], True)[1]} == {None}
    began = datetime(2026, 5, 13, 19, 14)  # they straddle two slots
    prowler = [recording_of(began + timedelta(minutes=n), chance, "place") for n in range(12)]
    _, found = ranked([*nights, prowler], True)
    assert {each.recording for each in found[:12]} == {each.id for each in prowler}
    assert found[11].unusual > 0.8


@pytest.mark.parametrize(("days", "reason"), [(3, ""), (6, "hour")])
def test_the_hour_counts_only_after_some_days(days, reason):
    chance = random.Random(4)
    nights = [night_of(n, chance, "hour" * (n == days - 1), count=20) for n in range(days)]
    reasons = {each.id: each.reason for each in ranked(nights, True)[1]}
    assert reasons[nights[-1][-1].events[0].id] == reason


def test_leverage_is_that_of_a_direct_solve_and_forgetting_takes_events_out_of_the_history():
    chance = random.Random(3)
    nights = [night_of(night, chance) for night in range(5)]
    catalog, _ = ranked(nights, False)
    for each in nights[2]:
        catalog.remove(each)
    rank_changed_days(catalog)
    left = [r for night in (0, 1, 3, 4) for r in nights[night]]
    hours = np.array([at.hour + at.minute / 60 for at in (r.moment_at(2) for r in left)])
    rows = descriptor.describe([r.events[0] for r in left], hours).astype(float)
    stored = np.frombuffer(EventIndex(catalog).histories("site/yard")[""]).reshape(
        descriptor.WIDTH, -1
    )
    assert np.array_equal(stored, rows.T @ rows)
    place = rows[:, descriptor.PARTS["place"]] / descriptor.UNIT
    others, own = place[1:], place[0]
    dual = np.linalg.inv(others @ others.T + np.eye(len(others)))
    leverage = own @ own - own @ others.T @ dual @ others @ own
    usual = (len(others) - np.trace(dual)) / np.square(others).sum()
    (found,) = history._novelty(
        place[:1] * descriptor.UNIT, place.T @ place * descriptor.UNIT**2, np.zeros(1)
    )
    assert found == pytest.approx(0.99 * max(0, leverage - usual) / (1 - usual) + 0.009 * leverage)


def test_a_digest_has_every_unusual_event_and_no_two_alike():
    kinds = np.repeat(np.eye(6), [50, 30, 1, 1, 2, 1], axis=0)
    rows = kinds + np.random.default_rng(0).normal(0, 0.02, kinds.shape)
    unusual = np.r_[np.zeros(81), 0.9, 0.8, 0.8, 0.6]
    chosen = selection.digest(rows, unusual, np.zeros(85), 6)
    shown = kinds[chosen].argmax(axis=1).tolist()
    assert shown[:3] == [3, 4, 5] and sorted(shown) == list(range(6))
    assert {
        each % 2 for each in selection.digest(rows[:50], unusual[:50], np.arange(50) % 2, 2)
    } == {0, 1}


@pytest.mark.parametrize("seed", range(20))
def test_cells_never_rule_out_a_track_that_passes_through_a_region(seed):
    draw = np.random.default_rng(seed)
    corners = draw.random((40, 4, 2)) * 0.9
    boxes = np.concatenate([corners, corners + draw.random((40, 4, 2)) * 0.1 + 0.01], axis=2).clip(
        max=1
    )
    for region, *path in boxes.tolist():
        track = [(time, *box) for time, box in enumerate(path)]
        dense = np.array(
            [np.interp(np.linspace(0, 2, 999), range(3), side) for side in np.transpose(path)]
        )
        overlap = np.minimum(dense[2:].T, region[2:]) - np.maximum(dense[:2].T, region[:2])
        depth = overlap.min(axis=1).max()
        passes = regions.passes_through(track, region)
        assert passes == (depth > 0) or abs(depth) < 0.02
        assert not passes or regions.cells_along(track) & regions.cells_of(region)


def yard(seconds, walkers=(), parcel=(0, 0), light=lambda now: 1.0, seed=0):
    """Walkers are (start, row, colour, seconds for which they stand in the middle)."""
    still, draw = scene(SIZE), np.random.default_rng(seed)
    for now in np.arange(0, seconds, 0.2):
        image = still.copy()
        if parcel[0] <= now < parcel[1]:
            image[140:156, 120:140] = (30, 60, 110)
        for start, row, colour, stay_s in walkers:
            x = int(np.interp(now - start, [0, 2, 2 + stay_s, 4 + stay_s], [-30, 115, 115, 260]))
            image[row : row + 50, max(0, x) : max(0, x + 26)] = colour
        yield (image * light(now) + draw.normal(0, 1.5, (*SIZE[::-1], 1))).clip(0, 255).astype("u1")


RED, BLUE = (30, 30, 200), (200, 60, 20)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The parcel comes at 18:00:50, is passed and stood before, and has gone by the last file."""
    folder = tmp_path_factory.mktemp("site")
    films = {
        "180000": yard(100, [(5, 20, RED, 0), (20, 120, BLUE, 0), (48, 120, RED, 1)], (50, 999)),
        "180140": yard(80, [(30, 120, BLUE, 10)], (0, 999), lambda now: 1 - 0.4 * (now > 60)),
        "190000": yard(40, [(20, 20, BLUE, 0)], light=lambda now: 0.8),
    }
    for name, images in films.items():
        write_video(folder / f"footage/door/20260524_{name}.mp4", images, fps=5)
    keyreel.summarize(folder / "footage", folder / "out")
    return folder


def test_events_by_time_region_and_likeness(site):
    def ids(**question):
        return [every.index(each) for each in keyreel.events(site / "out", **question)]

    every = json.loads(cli("events", site / "out", "--json").stdout)
    assert [e["event"] for e in every] == [e["event"] for e in table(site / "out/events.csv")]
    assert [e["started"][11:18] for e in every] == [
        "18:00:0",
        "18:00:2",
        "18:00:4",
        "18:02:1",
        "19:00:2",
    ]
    assert ids(camera="door", from_="2026-05-24 18:00:22", to="2026-05-24 19:00") == [1, 2, 3]
    assert ids(region=(0.3, 0.1, 0.32, 0.2)) == [0, 4]
    assert ids(region=(0.3, 0.1, 0.32, 0.2), limit=1) == [0]
    assert ids(like=every[0]["event"])[:2] == [0, 2]
    assert ids(like=every[1]["event"], region=(0, 0, 1, 0.3)) == [4, 0]
    assert ids(like=site / "out" / every[4]["image"])[0] == 4
    cv2.imwrite(str(site / "seen.png"), list(yard(2, [(0, 70, RED, 0)]))[-1])
    assert set(ids(like=site / "seen.png")[:2]) == {0, 2}
    assert "too little history" in cli("events", site / "out", "--unusual").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--camera", "dor"], "did you mean 'door'"),
        (["--label", "person"], "--vision"),
        (["--label", "persn"], "did you mean 'person'"),
        (["--region", "10,10,200,200"], "shares of the picture"),
        (["--like", "nothing"], "no event's id"),
        (["--from", "yesterday"], "Write 2026-05-24 18:00"),
    ],
)
def test_a_bad_question_gets_its_remedy(site, arguments, message):
    assert message in cli("events", site / "out", *arguments, status=2).stderr


def test_changes_are_found_across_light_passers_by_and_files_and_without_the_footage(
    site, tmp_path
):
    region = "0.42,0.68,0.6,0.86"
    out = shutil.copytree(site / "out", tmp_path / "out")
    came, went = json.loads(
        cli("changes", out, "--camera", "door", "--region", region, "--json").stdout
    )
    assert came["before"]["video"] == came["after"]["video"] == "door/20260524_180000.mp4"
    assert 42 < came["before"]["time_s"] < 50 <= came["after"]["time_s"] < 58
    assert (went["before"]["video"][-10:], went["after"]["video"][-10:]) == (
        "180140.mp4",
        "190000.mp4",
    )
    assert keyreel.changes(out, camera="door", region=(0.1, 0.1, 0.4, 0.9)) == []
    # 12 s are too few to tell that the parcel stayed.
    keyreel.summarize(site / "footage/door/20260524_180000.mp4", tmp_path / "short", end_s=62)
    assert keyreel.changes(tmp_path / "short", camera="", region=(0.42, 0.68, 0.6, 0.86)) == []
    assert (
        keyreel.changes(out, camera="door", region=(0, 0, 1, 1), from_="2026-05-24 18:01")[0][
            "after"
        ]
        == went["after"]
    )

    def has_parcel(side):
        image = cv2.resize(cv2.imread(str(out / side["image"])), SIZE)
        return image[144:152, 124:136, 0].mean() < 45

    sides = [change[side] for change in (came, went) for side in ("before", "after")]
    assert list(map(has_parcel, sides)) == [False, True, True, False]
    for side in sides:
        (out / side["image"]).unlink()
    (site / "footage").rename(site / "away")
    try:
        assert keyreel.changes(out, camera="door", region=(0.42, 0.68, 0.6, 0.86)) == [came, went]
    finally:
        (site / "away").rename(site / "footage")
    assert list(map(has_parcel, sides)) == [False, True, True, False]
