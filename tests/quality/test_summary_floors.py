"""Summaries of real footage."""

import shutil

import pytest

import keyreel
from helpers import assert_events, table, times_of


def test_lobby_shows_each_visitor_and_never_the_empty_room(shared, tmp_path):
    (result,) = keyreel.summarize(shared / "lobby", tmp_path).results
    assert_events(
        times_of(result),
        [
            (float(row["start_s"]), float(row["end_s"]))
            for row in table(shared / "lobby/segments.csv")
        ],
    )
    assert len(result.events) == 6 and len(result.keyframes) <= 12


@pytest.mark.parametrize(("name", "floor", "even"), [("room", 83, 65), ("matrices", 94, 79)])
def test_independence_ratio(shared, tmp_path, name, floor, even, room):
    store = shutil.copytree(room / "store", tmp_path / "store")
    found = keyreel.evaluate(shared / name / "segments.csv", store=store)["methods"]
    assert found["events"]["ir"] >= floor
    assert found["uniform"]["ir"] == pytest.approx(even, abs=1)
    assert found["random"]["ir"] < found["uniform"]["ir"]


def test_real_outdoor_scenes_show_every_subject_and_no_weather(shared, tmp_path):
    segments = table(shared / "scenes/segments.csv")
    for result in keyreel.summarize(shared / "scenes", tmp_path).results:
        rows = (row for row in segments if row["video"] == result.video)
        assert_events(times_of(result), [(float(r["start_s"]), float(r["end_s"])) for r in rows])


def test_a_fall_is_shown_by_a_frame_from_after_it_began(shared, tmp_path):
    results = keyreel.summarize(shared / "falls", tmp_path)
    falls = [row for row in table(shared / "falls/labels.csv") if row["label"]]
    shown = [times_of(results[row["video"]])[-1] > float(row["start_s"]) + 0.5 for row in falls]
    assert len(falls) == 14 and sum(shown) >= 12
    assert {row["video"] for row in falls} <= set(results.events.video)
