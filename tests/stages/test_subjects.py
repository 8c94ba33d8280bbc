"""Each subject is one event, in long files, short files, time-lapse and matrices."""

import re
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyreel
from footage import SIZE, crossing, scene, write_video
from helpers import assert_events, need, times_of
from keyreel.stages.events import pieces, tracks
from keyreel.stages.foreground.leverage import ridge_leverage

CROWD = Path("/usr/share/doc/opencv-doc/examples/data/vtest.avi")
FPS = 10


def walking(paths, seconds, post=None, fps=FPS):
    """Each path is a top edge and (time, left edge) points, as shares of the picture."""
    still, coat = scene(), scene((32, 60), seed=5) // 3
    for number, image in enumerate(crossing([], seconds, fps=fps)):
        for top, points in paths:
            times, lefts = zip(*points, strict=True)
            if times[0] <= number / fps <= times[-1]:
                x, y = int(np.interp(number / fps, times, lefts) * SIZE[0]), int(top * SIZE[1])
                part = image[y : y + 60, max(0, x) : max(0, x + 32)]
                part[:] = coat[:, : part.shape[1]]
        if post:
            image[:, post] = still[:, post]
        yield image


def across(start, end):
    return [(start, -0.1), (end, 1)]


def cut(images, folder, frames, name="{:03d}.mp4".format):
    images = list(images)
    for number, start in enumerate(range(0, len(images), frames)):
        write_video(folder / name(number), images[start : start + frames], fps=FPS)
    return folder


@given(st.integers(0, 10**6))
def test_ridge_leverage_equals_the_formula_on_singular_vectors(seed):
    random = np.random.default_rng(seed)
    rows, inliers = random.normal(size=(2, 30, 6)) * np.arange(1, 7), random.random((2, 30)) < 0.7
    found = ridge_leverage(rows, inliers, 0.3 * np.eye(6))
    for tile in range(2):
        _, values, axes = np.linalg.svd(rows[tile, inliers[tile]])
        expected = ((rows[tile] @ axes.T) ** 2 / (values**2 / inliers[tile].sum() + 0.3)).sum(
            axis=1
        )
        np.testing.assert_allclose(found[tile], expected)


def test_subjects_that_overlap_in_time_are_separate_events_with_their_own_paths(tmp_path):
    paths = [(0.05, across(2, 8)), (0.7, [(4, 1), (10, -0.1)])]
    video = write_video(tmp_path / "v.mp4", walking(paths, 14), fps=FPS)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    upper, lower = result.events
    spans = [upper.start_s, upper.end_s, lower.start_s, lower.end_s]
    assert spans == pytest.approx([2, 8, 4, 10], abs=0.7)
    assert upper.track[0][1] < 0.1 and upper.track[-1][3] > 0.9 and upper.box[3] < 0.45
    assert lower.track[0][3] > 0.9 and lower.track[-1][1] < 0.1 and lower.box[1] > 0.55
    assert all(each.box[0] > 0 and each.box[2] < 1 for each in result.events), "shown whole"


def test_a_subject_that_stops_or_is_hidden_stays_one_event(tmp_path):
    stops = [(0.4, [(3, -0.1), (6, 0.45), (26, 0.45), (29, 1)])]
    write_video(tmp_path / "stops.mp4", walking(stops, 60), fps=FPS)
    hidden = walking([(0.4, across(3, 11))], 15, post=slice(120, 200))
    write_video(tmp_path / "hidden.mp4", hidden, fps=FPS)
    results = keyreel.summarize(tmp_path, tmp_path / "out")
    for name, span in {"stops.mp4": (3, 29), "hidden.mp4": (3, 11)}.items():
        (event,) = results[name].events
        assert (event.start_s, event.end_s) == pytest.approx(span, abs=0.7)
    assert any(5.2 < time < 26 for time in times_of(results["stops.mp4"])), "shown where it stops"


@pytest.mark.parametrize("name_time", [None, "%Y%m%d_%H%M%S"])
def test_a_subject_that_crosses_into_the_next_file_stays_one_event(tmp_path, name_time):
    paths = [(0.4, across(7, 13)), (0.4, across(22, 27))]
    name = "20260504_1200{}0.mp4".format if name_time else "{:03d}.mp4".format
    folder = cut(walking(paths, 30), tmp_path / "gate", 100, name)
    events = keyreel.summarize(folder, tmp_path / "out", name_time=name_time).events
    assert list(events.start_s) == pytest.approx([7, 2], abs=0.7)
    assert list(events.end_s - events.start_s) == pytest.approx([6, 5], abs=1)


def test_a_subject_that_is_there_from_the_first_frame_is_shown_and_not_its_empty_place(tmp_path):
    video = write_video(tmp_path / "v.mp4", walking([(0.4, [(0, 0.4), (3, 1)])], 8), fps=FPS)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert len(result.events) == 1
    assert_events(times_of(result), [(0, 3)])


@pytest.mark.parametrize("fps", [25, 1])
def test_a_visit_of_four_frames_in_a_time_lapse_is_found(tmp_path, fps):
    visits = [(101, 104), (222, 225)]
    images = walking([(0.4, [(a, 0.1), (b, 0.8)]) for a, b in visits], 300, fps=1)
    video = write_video(tmp_path / "v.mp4", images, fps=fps)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert_events([frame.frame for frame in result.keyframes], visits)


def test_a_turned_camera_is_reported(tmp_path):
    images = [*crossing([], 20, fps=FPS), *crossing([], 20, fps=FPS, seed=3)]
    video = write_video(tmp_path / "v.mp4", images, fps=FPS)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    (turn,) = result.summary.blackouts
    assert turn.kind == "turned" and turn.start_s == pytest.approx(20, abs=2)
    assert "turned" in result.message
    (alarm,) = keyreel.status(tmp_path / "out")["cameras"]
    assert re.search(r"at 0:[12]\d\S* in v.mp4", alarm["message"]), "it has no clock"


def test_pixel_rows_give_their_events_with_or_without_a_column_of_unix_times(tmp_path):
    events = [(12, 15), (42, 45)]
    grey = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in crossing(events, 60))
    rows = np.array(
        [cv2.resize(each, (32, 24), interpolation=cv2.INTER_AREA).ravel() for each in grey]
    )
    np.save(tmp_path / "pixels.npy", rows)
    np.save(tmp_path / "timed.npy", np.c_[1.7e9 + np.arange(len(rows)) / 25, rows])
    for result in keyreel.summarize(tmp_path, tmp_path / "out", fps=25).results:
        assert_events(times_of(result), events)


def test_k_frames_cover_k_planted_classes_of_very_different_sizes(tmp_path):
    random = np.random.default_rng(0)
    owner = np.repeat(np.r_[np.c_[np.zeros(20, int), np.arange(1, 21)].ravel()], [150, 6] * 20)
    rows = random.normal(size=(21, 60))[owner] + random.normal(0, 0.1, (len(owner), 60))
    np.save(tmp_path / "m.npy", rows)
    (result,) = keyreel.summarize(tmp_path / "m.npy", tmp_path / "out", k=21).results
    assert {owner[frame.frame] for frame in result.keyframes} == set(range(21))


def test_a_crowd_gets_a_bounded_summary_from_start_to_end(tmp_path):
    need(CROWD.exists(), "the Debian package opencv-doc")
    (result,) = keyreel.summarize(CROWD, tmp_path).results
    assert 6 <= len(result.keyframes) <= 15 and len(result.events) > 5
    assert np.diff([0, *times_of(result), result.duration_s]).max() < 20


def scored(folder, tmp_path):
    found = keyreel.evaluate(folder / "segments.csv", store=tmp_path / "store")["automatic"]
    return found["found"], found["segments"], found["frames_of_nothing"]


def test_evaluate_counts_events_found_and_frames_of_nothing(clip, tmp_path):
    (tmp_path / "segments.csv").write_text(
        f"video,start_s,end_s,label\n{clip},1.9,3.6,box\n{clip},8.5,9.5,none is here\n"
    )
    (result,) = keyreel.summarize(clip, tmp_path / "out").results
    assert scored(tmp_path, tmp_path) == (1, 2, sum(time > 5 for time in times_of(result)))


@pytest.mark.slow
def test_the_lobby_in_ten_second_files_has_the_same_events(shared, tmp_path):
    with av.open(shared / "lobby/lobby.mp4") as video:
        rate = video.streams.video[0].average_rate
        frames = video.decode(video=0)
        step = round(rate / FPS)
        images = [each.to_ndarray(format="bgr24") for n, each in enumerate(frames) if n % step == 0]
    folder = cut(images, tmp_path / "lobby", round(10 * rate / step))
    assert len(keyreel.summarize(folder, tmp_path / "out").events) == 6


def with_dots(dots, seconds=40, fps=FPS):
    """Each dot is dark, and has a start, an end, a side in pixels, and its first and last place."""
    for number, image in enumerate(crossing([], seconds, (640, 360), fps=fps, noise=1)):
        for start, end, side, *places in dots:
            if start <= number / fps < end:
                x, y = (
                    int(np.interp(number / fps, (start, end), each))
                    for each in zip(*places, strict=True)
                )
                image[y : y + side, x : x + side] //= 2
        yield image


@pytest.mark.parametrize(
    "dot",
    [(20, 20.8, 10, (300, 180), (308, 180)), (20, 24, 7, (100, 182), (420, 182))],
    ids=["stirs in one place", "moves its own width in each row"],
)
def test_a_small_subject_is_found_in_a_calm_scene(tmp_path, dot):
    video = write_video(tmp_path / "v.mp4", with_dots([dot]), fps=FPS)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert len(result.events) == 1
    assert_events(times_of(result), [dot[:2]])


@pytest.mark.parametrize("kind", ["weather", "a blinking lamp"])
def test_the_same_specks_in_numbers_or_in_one_place_are_no_subjects(tmp_path, kind):
    places = np.random.default_rng(0).integers((40, 70), (600, 290), (38, 2))
    dots = [(1 + n, 1.6 + n, 10, place, place) for n, place in enumerate(places)]
    if kind != "weather":
        dots = [(n, n + 0.8, 10, (300, 180), (308, 180)) for n in range(2, 40, 9)]
    video = write_video(tmp_path / "v.mp4", with_dots(dots), fps=FPS)
    assert not keyreel.summarize(video, tmp_path / "out").results[0].events


@pytest.mark.parametrize(("shade", "events"), [(0, 1), (255, 0)], ids=["a bird", "a lit moth"])
def test_in_a_short_file_a_lone_dart_counts_unless_it_is_lit(tmp_path, shade, events):
    images = [each // 2 for each in crossing([], 10, (640, 360), fps=FPS, noise=1)]
    for step in range(4):
        images[50 + step][170:182, 150 + 70 * step :][:, :14] = shade
    video = write_video(tmp_path / "v.mp4", images, fps=FPS)
    assert len(keyreel.summarize(video, tmp_path / "out").events) == events


def test_light_on_the_place_where_one_subject_vanished_does_not_hide_the_next(tmp_path):
    images = list(walking([(0.4, [(2, 0.1), (5, 0.45)]), (0.4, [(25, 0.45), (28, 0.9)])], 32))
    beam = 1 + 0.6 * np.exp(-np.square((np.indices(SIZE[::-1]).T - (125, 160)).T / 30).sum(axis=0))
    for number in range(50, 90):
        images[number] = (images[number] * beam[..., None]).clip(max=255).astype(np.uint8)
    video = write_video(tmp_path / "v.mp4", images, fps=FPS)
    events = keyreel.summarize(video, tmp_path / "out").events
    assert list(events.start_s) == pytest.approx([2, 25], abs=0.7)


def test_a_subject_that_comes_to_rest_is_shown_there_and_another_take_is_another_event(tmp_path):
    falls = [(0.4, [(1, -0.1), (4, 0.45), (9, 0.45)])]
    write_video(tmp_path / "in/a.mp4", walking(falls, 8), fps=FPS)
    write_video(tmp_path / "in/b.mp4", walking([(0.4, [(0, 0.6), (3, 1)])], 8), fps=FPS)
    results = keyreel.summarize(tmp_path / "in", tmp_path / "out")
    assert times_of(results["a.mp4"])[-1] == pytest.approx(4, abs=0.8)
    assert list(results.events.video) == ["a.mp4", "b.mp4"]


def test_a_small_subject_that_takes_the_same_path_again_is_no_lamp(tmp_path):
    dots = [(start, start + 2, 10, (200, 180), (320, 180)) for start in (5, 13, 21)]
    video = write_video(tmp_path / "v.mp4", with_dots(dots), fps=FPS)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert_events(times_of(result), [each[:2] for each in dots])


def test_someone_who_stirs_for_hours_keeps_every_sighting_and_no_piece_meets_them_all(monkeypatch):
    times, united, sizes = np.arange(36_000) / 5, pieces._united, []
    table = np.array(
        [(n, 14, 10, 18, 14, 16, 45 + n % 7, 16, 12) for n in range(36_000) if n % 17 < 10], float
    )
    monkeypatch.setattr(pieces, "_united", lambda a, b: sizes.append(len(a)) or united(a, b))
    (subject,) = pieces.subjects(
        tracks.follow(table, times), times, lambda row: np.zeros((24, 32)), 1
    )
    np.testing.assert_array_equal(subject.blobs, table)
    assert len(sizes) > 2000 and max(sizes) < 300


@pytest.mark.parametrize(("score", "gain", "count"), [(1.5, 1, 1), (1.0, 1.6, 0), (1.2, 1.6, 1)])
def test_a_calm_row_needs_a_lower_score_but_sensitivity_does_not_take_that_into_the_noise(
    score, gain, count
):
    scores = np.zeros((1, 24, 32), np.float32)
    scores[0, 12, 16] = score
    assert len(tracks.blobs(scores, gain)[0]) == count
