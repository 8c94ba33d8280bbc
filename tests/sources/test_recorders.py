"""Cameras, clocks and streams as real recorders write them."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyreel
from footage import copy_to, crossing, write_video
from helpers import assert_events, cli, table, times_of, write_workflow
from keyreel.core.naming import Naming
from layouts import LAYOUTS, laid_out


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.integers(0, 8 * 365 * 86400))
def test_every_layout_gives_each_file_its_camera_and_start(layout, offset):
    first = datetime(2019, 1, 1) + timedelta(seconds=offset)
    files = list(laid_out(layout, [first + timedelta(seconds=40_001 * n) for n in range(5)]))
    naming, cameras = Naming([name for name, _, _ in files]), set()
    for name, number, start in files:
        named = naming.of(name, 0)
        assert named.start.replace(tzinfo=None) == start, name
        cameras.add((number, named.camera))
    assert len(cameras) == len({camera for _, camera in cameras}) == 2, cameras


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_camera_has_its_name_from_its_first_file_on(layout):
    starts = [datetime(2026, 5, 24, 23, 59, 35) + timedelta(seconds=10 * n) for n in range(9)]
    names = [name for name, _, _ in laid_out(layout, starts)]
    assert Naming(names[:1]).of(names[0], 0) == Naming(names).of(names[0], 0)


@pytest.mark.parametrize(
    "name",
    [
        "hiv00007.mp4",
        "IMG_0231.MOV",
        "cam/2026/00000012.mp4",
        "20260524_walk_03.mp4",
        "a_1080p_123456.mp4",
    ],
)
def test_a_number_is_no_time(name):
    named = Naming([name]).of(name, 0)
    assert named.start is None and not named.is_undecided


def test_a_count_in_front_of_the_time_names_no_camera():
    names = [f"gate/{n:02d}-20260524{n:02d}0000.mkv" for n in range(1, 20)]
    assert {Naming(names).of(name, 0).camera for name in names} == {"gate"}


def test_four_digits_below_a_date_are_a_time_unless_they_count():
    for numbers, is_time in (([1, 2], False), ([1, 75, 101], False), ([1, 130], True)):
        names = [f"gate/20260524/{each:04d}.mp4" for each in numbers]
        assert {bool(Naming(names).of(name, 0).start) for name in names} == {is_time}


@pytest.mark.parametrize("camera", ["Facade1", "Main", "Main gate", "Camera 101"])
def test_a_camera_may_have_a_name_that_looks_like_something_else(camera):
    assert Naming([]).of(f"{camera}_20260524_235935.mp4", 0).camera == camera


def started(results):
    return {each.video: each.started for each in results.results}


def test_a_run_shows_and_uses_what_it_understood(clip, tmp_path):
    starts = [datetime(2026, 5, 24, 23, 59, 35) + timedelta(seconds=10 * n) for n in range(4)]
    files = list(laid_out(LAYOUTS[2], starts))
    copy_to(clip, *(tmp_path / "footage" / name for name, _, _ in files))
    workflow = write_workflow(
        tmp_path,
        '\n[camera]\ntimezone = "Europe/Oslo"\nname_timezone = "UTC"\n[cameras."site/Door"]\nclock_offset_s = -5',
    )
    assert (
        "(camera site/Back yard, start 2026-05-24 23:59:35)"
        in cli("run", workflow, "--dry-run").stdout
    )
    cli("run", workflow)
    rows = {row["video"]: row for row in table(tmp_path / "review/videos.csv")}
    for name, number, start in files:
        row, shift = rows[f"site/{name}"], timedelta(hours=2, seconds=-5 * (number == 1))
        assert row["started"] == f"{start + shift:%Y-%m-%dT%H:%M:%S}+02:00"
        assert (row["camera"], row["started_from"]) == (
            ("site/Door", "site/Back yard")[number - 1],
            "name",
        )
    assert keyreel.status(tmp_path / "review")["cameras"] == []
    assert keyreel.run(workflow).new == []


def test_a_pattern_overrides_camera_and_start(clip, tmp_path):
    copy_to(clip, tmp_path / "in/x17-north-k9-2405261_05pm.mp4")
    pattern = "*-{camera}-*-%d%m%y%-I_%M%p"
    (result,) = keyreel.summarize(tmp_path / "in", tmp_path / "out", name_time=pattern).results
    assert (result.camera, result.started) == ("north", datetime(2026, 5, 24, 13, 5))


def test_day_and_month_stay_open_until_a_neighbour_decides(clip, tmp_path):
    copy_to(clip, tmp_path / "footage/a/05-06-2026 10.00.00.mp4")
    (result,) = keyreel.run(workflow := write_workflow(tmp_path)).results
    assert result.started is None and "name_time" in result.message
    assert keyreel.run(workflow).new == []
    copy_to(clip, tmp_path / "footage/a/06-06-2026 10.00.00.mp4")
    keyreel.run(workflow)
    results = keyreel.open(tmp_path / "review").results
    assert [(each.started.day, each.message) for each in results] == [(5, ""), (6, "")]


def stamped(path, seconds, created, written=None):
    def stamp(container, track):
        container.metadata["creation_time"] = f"{created:%Y-%m-%dT%H:%M:%S}Z"

    write_video(path, crossing([], seconds, size=(64, 48), fps=2), fps=2, prepare=stamp)
    if written:
        os.utime(path, (written.timestamp(),) * 2)


def test_a_containers_time_is_checked_against_the_file_and_its_neighbours(tmp_path):
    noon, s = datetime(2026, 5, 24, 12, tzinfo=UTC), timedelta(seconds=1)
    stamped(tmp_path / "start/v.mp4", 20, noon, noon + 20 * s)
    stamped(tmp_path / "end/v.mp4", 20, noon + 20 * s, noon + 20 * s)
    stamped(tmp_path / "local/v.mp4", 20, noon + 7200 * s, noon + 20 * s)
    stamped(tmp_path / "named/20260524_120000Z.mp4", 20, noon + 999 * s)
    for name, (length, end) in enumerate([(20, 20), (50, 70), (30, 100)]):
        stamped(tmp_path / f"copied/{name}.mp4", length, noon + end * s)
        stamped(tmp_path / f"export/{name}.mp4", length, noon + name * s)
    results = keyreel.summarize(tmp_path, tmp_path / "out")
    assert started(results) == {
        **dict.fromkeys(
            ["start/v.mp4", "end/v.mp4", "local/v.mp4", "named/20260524_120000Z.mp4"], noon
        ),
        **{f"copied/{name}.mp4": noon + at * s for name, at in enumerate([0, 20, 70])},
        **{f"export/{name}.mp4": None for name in range(3)},
    }
    assert "has local time" in (tmp_path / "out" / results["local/v.mp4"].page).read_text()


@pytest.mark.parametrize("has_file_times", [True, False])
def test_the_repeated_autumn_hour_gives_no_gap_and_no_interleaving(tmp_path, has_file_times):
    video = write_video(
        tmp_path / "v.mp4", crossing([], 1400, (64, 48), fps=0.02), times=range(0, 1400, 50)
    )
    starts = [
        datetime(2026, 10, 24, 23, 30, tzinfo=UTC) + timedelta(seconds=1400 * n) for n in range(9)
    ]
    for start in starts:
        copy_to(
            video,
            path := tmp_path
            / f"footage/{start.astimezone(ZoneInfo('Europe/Oslo')):%Y%m%d_%H%M%S}.mp4",
        )
        if has_file_times:
            os.utime(path, (start.timestamp() + 1400,) * 2)
    results = keyreel.run(write_workflow(tmp_path, '\n[camera]\ntimezone = "Europe/Oslo"'))
    assert sorted(each.timestamp() for each in started(results).values()) == [
        each.timestamp() for each in starts
    ]
    assert not [
        each for each in keyreel.status(tmp_path / "review")["cameras"] if each["kind"] == "gap"
    ]


def test_an_event_is_shown_on_the_day_on_which_it_happens(clip, tmp_path):
    copy_to(clip, tmp_path / "in/20260530_235955.mp4", tmp_path / "in/no clock.mp4")
    os.utime(tmp_path / "in/no clock.mp4", (datetime(2026, 5, 30, 12, tzinfo=UTC).timestamp(),) * 2)
    result = keyreel.summarize(tmp_path / "in", tmp_path / "out")["20260530_235955.mp4"]
    cards = (tmp_path / "out/index.html").read_text().split('data-date="')[1:]
    digests = {
        day: next(tmp_path.glob(f"out/days/{day.replace('-', '_')}*")).read_text()
        for day in (card[:10] for card in cards)
    }
    for frame in result.keyframes:
        days = [day for day, digest in digests.items() if frame.image in digest]
        assert days == ["2026-05-30" if frame.time_s < 5 else "2026-05-31"]
    assert "files saved" not in "".join(cards)
    keyreel.forget(tmp_path / "out")
    assert not list((tmp_path / "out/days").glob("*"))


def test_native_streams(shared, tmp_path):
    results = keyreel.summarize(shared / "native", tmp_path, fps=10)
    for row in table(shared / "native/expected.csv"):
        result = results[row["video"]]
        assert (result.status, result.message) == (row["status"], ""), row
        if row["events"] != "*":
            spans = [tuple(map(float, each.split("-"))) for each in row["events"].split(";")]
            assert_events(times_of(result), spans)
    assert results["14.19.38-14.19.50[M][0@0][0].dav"].started == datetime(2026, 7, 1, 14, 19, 38)
    assert results["A231130_171422_171436.265"].started == datetime(2023, 11, 30, 17, 14, 22)
    frame = results["mirrored.mp4"].keyframes[0]
    with av.open(shared / "native/mirrored.mp4") as video:
        stored = list(video.decode(video=0))[frame.frame].to_ndarray(format="bgr24")
    assert np.abs(cv2.imread(tmp_path / frame.image) - stored[:, ::-1].astype(int)).mean() < 3


@pytest.mark.parametrize("name", ["multipart.mjpg", "A231130_171422_171436.265"])
def test_a_native_stream_that_is_cut_off_is_still_partial(shared, tmp_path, name):
    (tmp_path / name).write_bytes((shared / "native" / name).read_bytes()[:200_000])
    assert keyreel.summarize(tmp_path / name, tmp_path / "out").results[0].status == "partial"


def test_a_lens_under_unevenly_lit_cloth_is_covered(tmp_path):
    light = cv2.resize(
        np.array([[20, 60, 170], [30, 110, 90]], np.uint8),
        (320, 240),
        interpolation=cv2.INTER_CUBIC,
    )
    weave = np.random.default_rng(0).integers(12, size=(240, 320, 1), dtype=np.uint8)
    images = [*crossing([], 5), *[cv2.merge([light] * 3) + weave] * 400]
    (result,) = keyreel.summarize(write_video(tmp_path / "v.mp4", images), tmp_path / "out").results
    assert [each.kind for each in result.summary.blackouts] == ["covered"]


def test_every_output_says_which_part_was_examined(clip, tmp_path):
    done = cli("summarize", clip, "-o", tmp_path, "--start-s", "0:04", "--end-s", "0:05.5")
    said = "Only 0:04.0 to 0:05.5 of 0:10.0 was examined."
    page = (tmp_path / keyreel.open(tmp_path).results[0].page).read_text()
    assert said in done.stderr and "1.5 s read" in done.stdout
    assert said in page and "Nothing happened" not in page
    assert said in (tmp_path / "index.html").read_text()
    assert table(tmp_path / "videos.csv")[0]["message"] == said
    assert "1:02.5" in cli("summarize", clip, "-o", tmp_path, "--end-s", "soon", status=2).stderr


def test_folders_that_are_added_one_at_a_time_keep_their_cameras_apart(tmp_path):
    def cameras_after(folder, *days):
        for day in days:
            name = f"{folder}/202605{day:02d}_120000.mp4"
            write_video(tmp_path / name, crossing([(1, 2)], 3, seed=len(name) + day))
        results = keyreel.summarize(tmp_path / folder, tmp_path / "out").results
        return {each.camera for each in results}

    assert cameras_after("yard/2026-05-04", 4) == cameras_after("yard/2026-05-05", 5) == {""}
    assert cameras_after("door", 4) == cameras_after("door", 5) == {"door"}
    shutil.copytree(tmp_path / "yard/2026-05-04", tmp_path / "copy")
    assert cameras_after("copy", 6) == {""}
    before = keyreel.status(tmp_path / "out")["last_run"]
    keyreel.forget(tmp_path / "out", camera="door")
    assert keyreel.status(tmp_path / "out")["last_run"] == before
