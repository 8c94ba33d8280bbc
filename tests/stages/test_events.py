"""The default method: each thing that happened, and nothing else."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyreel
from footage import EVENTS, SIZE, crossing, scene, write_video
from helpers import assert_events, times_of
from keyreel.stages.keyframes import by_events, stretches


def clock(text, place=(8, 22)):
    return lambda image, t: cv2.putText(
        image, text(t), place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 2
    )


def lit(gain):
    return lambda image, t: (image * gain(t)).clip(0, 255).astype(np.uint8)


def infrared(image, t):
    return (
        image
        if t < 4.6
        else cv2.merge([cv2.convertScaleAbs(image[:, :, 2], alpha=0.7, beta=30)] * 3)
    )


ACROSS = np.linspace(0, 1, SIZE[0])[:, None]
NUISANCES = {
    "seconds": clock(
        lambda t: (
            f"2026-05-04 23:59:{55 + int(t):02d}" if t < 5 else f"2026-05-05 00:00:{int(t) - 5:02d}"
        )
    ),
    "milliseconds": clock(lambda t: f"12:00:{t + 5:06.3f}", (190, 232)),
    "minutes": clock(lambda t: "09:59" if t < 4.7 else "10:00"),
    "cloud": lit(lambda t: 1 - 0.5 * np.exp(-((t - 5) ** 2))),
    "shadow": lit(lambda t: 1 - 0.35 * np.exp(-(((ACROSS - (t - 2) / 6) / 0.3) ** 2))),
    "switch": lit(lambda t: 1 if t < 4.6 else 0.55),
    "lamp": lit(lambda t: 1 + 0.5 * (t > 4.6) * np.exp(-(((ACROSS - 0.8) / 0.15) ** 2))),
    "flicker": lit(lambda t: 1 + 0.05 * np.sin(17 * t)),
    "infrared": infrared,
    "noise": lambda image, t: (
        (image + np.random.default_rng(int(t * 25)).normal(0, 12, (*SIZE[::-1], 1)))
        .clip(0, 255)
        .astype(np.uint8)
    ),
    "pulses": lambda image, t: image,
}


@pytest.mark.parametrize("happenings", [[], EVENTS])
def test_nuisances_neither_make_events_nor_hide_them(tmp_path, happenings):
    for seed, (name, disturb) in enumerate(NUISANCES.items()):
        images = (
            disturb(image, number / 25)
            for number, image in enumerate(crossing(happenings, seed=seed))
        )
        write_video(tmp_path / f"{name}.mp4", images, crf="36" if name == "pulses" else "23")
    for result in keyreel.summarize(tmp_path, tmp_path / "out").results:
        print(result.video)
        assert_events(times_of(result), happenings)


def test_small_slow_brief_sudden_and_colour_only_events_are_found(tmp_path):
    def only_colour(image, t):
        planes = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)
        if 2 <= t < 4:
            planes[100:140, int(100 * (t - 2)) : int(100 * (t - 2)) + 30, 1] = 200
        return cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR)

    cases = {
        "small": ((2, 5), {"box": (0.02, 0.03), "travel": 0.3}),
        "slow": ((2, 18), {"box": (0.06, 0.1), "travel": 0.04}),
        "brief": ((2.1, 2.5), {}),
        "sudden": ((2, 6), {"travel": 0}),
        "small and sudden": ((2, 5), {"box": (0.03, 0.05), "travel": 0}),
        "one frame a second": ((4, 9), {"fps": 1}),
    }
    for name, (event, options) in cases.items():
        write_video(
            tmp_path / f"{name}.mp4", crossing([event], 20, **options), fps=options.get("fps", 25)
        )
    write_video(
        tmp_path / "colour.mp4",
        (only_colour(image, n / 25) for n, image in enumerate(crossing([]))),
    )
    for result in keyreel.summarize(tmp_path, tmp_path / "out").results:
        print(result.video)
        assert_events(times_of(result), [cases.get(result.video[:-4], [(2, 4)])[0]])


def test_edited_and_hand_held_video_is_never_empty(tmp_path):
    wide, random = scene((400, 300)), np.random.default_rng(0)
    grass = cv2.GaussianBlur(random.integers(256, size=(300, 400, 3), dtype=np.uint8), (0, 0), 2)

    def held(picture, shake):
        for x, y in 30 + shake * np.c_[np.sin(np.arange(150) / 5), np.cos(np.arange(150) / 7)]:
            yield cv2.warpAffine(picture, np.array([[1, 0, -x], [0, 1, -y]]), SIZE)

    write_video(tmp_path / "slides.mp4", (scene(seed=number // 50) for number in range(200)))
    for name, images in {
        "shaky": held(wide, 12),
        "steady": held(wide, 1.5),
        "grass": held(grass, 10),
    }.items():
        write_video(tmp_path / f"{name}.mp4", images)
    results = keyreel.summarize(tmp_path, tmp_path / "out")
    assert {each.video: 1 <= len(each.keyframes) <= 6 for each in results.results} == dict.fromkeys(
        results.videos.video, True
    ) | {"steady.mp4": False}, "a mount that trembles is a fixed camera"
    assert [int(time // 2) for time in times_of(results["slides.mp4"])] == [0, 1, 2, 3]


def test_among_equals_the_sharp_frame_is_chosen(tmp_path):
    images = crossing([(0, 6)], 6, travel=0.5)
    video = write_video(
        tmp_path / "v.mp4",
        (
            each if 50 <= n < 65 else cv2.GaussianBlur(each, (0, 0), 2)
            for n, each in enumerate(images)
        ),
    )
    assert 50 <= keyreel.summarize(video, tmp_path / "out", k=1).results[0].keyframes[0].frame < 65


@pytest.mark.parametrize(
    ("seconds", "count", "expected"),
    [(10, 7, 7), (0.32, 5, 5), (0.32, 20, 8), (0.04, 3, 1), (10, 120, 120)],
)
def test_k_is_exact_even_for_idle_and_tiny_videos(tmp_path, seconds, count, expected):
    video = write_video(tmp_path / "idle.mp4", crossing([], seconds))
    (result,) = keyreel.summarize(video, tmp_path / "out", k=count).results
    assert len({frame.frame for frame in result.keyframes}) == len(result.keyframes) == expected
    assert all(frame.start_s <= frame.time_s <= frame.end_s for frame in result.keyframes)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ignore": [(0, 0.45, 1, 0.8)]}, []),
        ({"include": [(0, 0, 1, 0.4)]}, []),
        ({"include": [(0.3, 0.4, 0.7, 1)]}, EVENTS),
        ({"start_s": 4.5}, EVENTS[1:]),
        ({"end_s": 5}, EVENTS[:1]),
    ],
)
def test_regions_and_ranges(clip, tmp_path, options, expected):
    (result,) = keyreel.summarize(clip, tmp_path, **options).results
    assert result.status == "ok"
    assert_events(times_of(result), expected)


def test_a_range_that_holds_no_frame_is_no_quiet_night(clip, tmp_path):
    (result,) = keyreel.summarize(clip, tmp_path, start_s=5000).problems
    assert result.status == "failed" and "start_s" in result.message and "10.0 s" in result.message


def test_sensitivity_decides_on_a_faint_event(tmp_path):
    pairs = zip(crossing([]), crossing([(3, 5)]), strict=True)
    video = write_video(
        tmp_path / "faint.mp4", (cv2.addWeighted(idle, 0.85, busy, 0.15, 0) for idle, busy in pairs)
    )
    counts = [
        len(keyreel.summarize(video, tmp_path / "out", sensitivity=each).keyframes)
        for each in (0.1, 2)
    ]
    assert counts[0] == 0 < counts[1]


def test_the_cap_never_drops_an_event(tmp_path):
    events = [(1 + 2.5 * n, 1.6 + 2.5 * n) for n in range(20)]
    video = write_video(tmp_path / "v.mp4", crossing(events, 52, size=(160, 120), box=(0.2, 0.4)))
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert by_events.cap(52, 1) < len(result.events) == len(result.keyframes) == 20
    assert_events(times_of(result), events)


def test_a_matrix_gives_a_frame_for_each_planted_stretch_and_none_for_noise(tmp_path):
    random = np.random.default_rng(0)
    owner = np.repeat(np.arange(5), [40, 300, 25, 120, 60])
    np.save(
        tmp_path / "planted.npy",
        random.normal(size=(5, 50))[owner] + random.normal(0, 0.2, (len(owner), 50)),
    )
    np.save(tmp_path / "noise.npy", random.normal(5, 1, (500, 50)))
    for options in ({}, {"k": 5}):
        results = keyreel.summarize(tmp_path, tmp_path / "out", **options)
        assert [owner[frame.frame] for frame in results["planted.npy"].keyframes] == list(range(5))
        assert len(results["noise.npy"].keyframes) == options.get("k", 0)


@given(st.integers(0, 10**6), st.integers(2, 3))
def test_the_chance_of_sharing_a_stretch_equals_a_sum_over_all_segmentations(seed, count):
    from itertools import combinations, pairwise

    weights = np.where(
        np.triu(np.ones((8, 8)), 1), np.random.default_rng(seed).normal(0, 2, (8, 8)), -np.inf
    )
    together, total = np.zeros((7, 7)), 0
    for cuts in combinations(range(1, 7), count - 1):
        spans = list(pairwise([0, *cuts, 7]))
        total += (weight := np.exp(sum(weights[span] for span in spans)))
        for start, stop in spans:
            together[start:stop, start:stop] += weight
    np.testing.assert_allclose(
        np.triu(stretches._chance_together(weights, count)), np.triu(together / total), atol=1e-4
    )


def test_dead_cameras_are_told_from_a_quiet_one(tmp_path):
    random = np.random.default_rng(0)
    ticking = clock(lambda t: f"12:00:{int(t):02d}")

    def flat(level):
        return (
            ticking(
                np.full((240, 320, 3), level, np.uint8)
                + random.integers(3, size=(240, 320, 1), dtype=np.uint8),
                n / 25,
            )
            for n in range(400)
        )

    write_video(tmp_path / "black.mp4", flat(2))
    write_video(tmp_path / "covered.mp4", flat(110))
    write_video(tmp_path / "frozen.mp4", crossing([], 16, noise=0))
    write_video(tmp_path / "quiet.mp4", crossing([], 16))
    for result in keyreel.summarize(tmp_path, tmp_path / "out").results:
        kinds = {each.kind for each in result.summary.blackouts}
        assert kinds == {result.video[:-4]} - {"quiet"}
        assert all(f"picture is {kind}" in result.message for kind in kinds)
