import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from footage import crossing, write_video
from keyreel.core.picture import AS_BEFORE, Picture
from keyreel.core.settings import CameraSettings
from keyreel.core.steps import run_locally
from keyreel.engine.graph import for_video
from keyreel.engine.jobs import Job
from keyreel.engine.opening import open_input
from keyreel.sources.listing import gather
from keyreel.stages.points import harris, histograms
from keyreel.stages.points.descriptor import InterestPoints
from keyreel.stages.points.layout import ORIGINAL_SCALES
from keyreel.stages.points.reading import StoredPoints
from keyreel.stages.points.stage import Points
from keyreel.stages.points.stillness import Stillness
from keyreel.stages.registry import Plan
from keyreel.stages.request import Request
from keyreel.video import spans


def points_in(frames, descriptor):
    describer = descriptor.start(frames[0].shape[::-1])
    rows = [
        row for frame in frames for row in describer.push(Picture((frame,) * 3))
    ] + describer.finish()
    assert len(rows) == len(frames)
    places = np.array([row["places"] for row in rows])
    frame, slot = np.nonzero(places[:, :, 2])
    return frame, places[frame, slot], np.array([row["descriptors"] for row in rows])[frame, slot]


@pytest.mark.parametrize("name", ["walk-simple", "walk-complex"])
def test_we_find_the_original_detectors_points(shared, name):
    with av.open(str(shared / f"reference/stip/{name}.avi")) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    frame, places, _ = points_in(frames, InterestPoints(ORIGINAL_SCALES))
    _, x, y, t, sigma_squared, tau_squared = np.loadtxt(shared / f"reference/stip/{name}.txt")[
        :, :6, None
    ].swapaxes(0, 1)
    near = np.hypot(x - 160 * places[:, 0], y - 120 * places[:, 1]) <= 2 * sigma_squared**0.5
    assert (near & (np.abs(t - frame) <= 2 * tau_squared**0.5)).any(axis=1).mean() >= 0.6
    assert len(frame) <= 2 * len(x)


def test_idle_i_frames_give_no_points_and_leave_those_of_later_motion_as_they_are():
    ground = np.random.default_rng(0).integers(60, 120, (120, 160), np.uint8)
    idle = [ground + np.uint8(light) for light in range(20) for _ in range(25)]
    moving = [idle[-1].copy() for _ in range(40)]
    for number, frame in enumerate(moving):
        frame[50:66, 100 - 3 * abs(number - 20) :][:, :16] = 250
    describer, rows = InterestPoints().start((160, 120)), []
    for frame in idle[::25]:
        picture = Picture((frame,) * 3, derived={AS_BEFORE: True})
        rows += [row for _ in range(25) for row in describer.push(picture)]
    rows += [row for frame in moving for row in describer.push(Picture((frame,) * 3))]
    places = np.array([row["places"] for row in rows + describer.finish()])
    frame, wanted, _ = points_in([idle[-1]] * 60 + moving, InterestPoints())
    found = np.nonzero(places[:, :, 2])
    assert len(frame) and np.array_equal(found[0] - 500, frame - 60)
    assert np.array_equal(places[found], wanted)


@pytest.mark.parametrize(
    ("top", "speed", "contrast", "every"),
    [(50, 3, 150, 1), (2, 3, 150, 1), (50, 0.7, 50, 1), (2, 1.5, 150, 6)],
)
def test_resting_on_still_pictures_loses_no_point(monkeypatch, top, speed, contrast, every):
    random = np.random.default_rng(0)
    frames = np.tile(random.integers(60, 100, (120, 160), np.uint8), (200, 1, 1))
    for number, frame in enumerate(frames):
        left = 100 - round(speed * min(20, abs(number // every * every - 110)))
        frame[top : top + 14, left : left + 16] = 80 + contrast
        frame[110:116, 140:144] = 250 * (number // 25 % 2)  # a clock
    worked, push = [], harris.Harris.push
    monkeypatch.setattr(harris.Harris, "push", lambda *given: worked.append(1) or push(*given))
    found = points_in(frames, InterestPoints())
    assert len(found[0]) and len(worked) < len(frames) / 2
    monkeypatch.setattr(Stillness, "is_broken_by", lambda *given: True)
    for ours, all_worked in zip(found, points_in(frames, InterestPoints()), strict=True):
        np.testing.assert_array_equal(ours, all_worked)


def test_a_point_marks_where_and_when_motion_reverses_and_its_flow_says_which_way():
    y, x = np.mgrid[:120, :160]
    frames = [
        (40 + 180 * np.exp(-((x - 100 + 1.5 * abs(t - 30)) ** 2 + (y - 50) ** 2) / 18)).astype(
            np.uint8
        )
        for t in range(60)
    ]
    frame, places, descriptors = points_in(frames, InterestPoints())
    strongest = np.abs(frame - 30).argmin()
    assert abs(frame[strongest] - 30) <= 1
    assert places[strongest, :2] * (160, 120) == pytest.approx((98, 50), abs=4)
    before, after = (descriptors[strongest, 72:].reshape(2, 9, 5).astype(float) ** 2).sum(axis=1)[
        :, :4
    ]
    assert (before.argmax(), after.argmax()) == (0, 2)


def test_the_response_is_harris_of_the_smoothed_second_moments():
    volume = gaussian_filter(np.random.default_rng(0).random((50, 64, 64)), 2.5)
    frames = (255 * (volume - volume.min()) / np.ptp(volume)).astype(np.uint8)
    detector = harris.Harris((64, 64), [4])
    found = [detector.push(frame) for frame in frames]
    smooth = gaussian_filter(frames / 255, (2**0.5, 2, 2))[:, ::2, ::2]
    gradient = np.stack(np.gradient(smooth)) * np.array([2**0.5, 1, 1])[:, None, None, None]
    moments = np.moveaxis(
        gaussian_filter(gradient[:, None] * gradient, (0, 0, 2, 2**0.5, 2**0.5)), (0, 1), (-2, -1)
    )
    response = np.linalg.det(moments) - 0.0005 * np.trace(moments, axis1=-2, axis2=-1) ** 3
    ratios = [
        value / response[pushed - harris.DELAY, place // 32, place % 32]
        for pushed in range(24, 50)
        for tau, place, value in zip(*found[pushed], strict=True)
        if tau == 0 and 5 < place // 32 < 26 and 5 < place % 32 < 26
    ]
    assert len(ratios) > 3 and ratios == pytest.approx(np.ones(len(ratios)), rel=0.2)


@given(st.integers(0, 10**6))
def test_box_histograms_equal_a_pixel_by_pixel_sum(seed):
    dx, dy = np.random.default_rng(seed).normal(size=(2, 12, 14)).astype(np.float32)
    expected = np.zeros(9)
    for u, v in zip(dx[2:9, 3:11].ravel(), dy[2:9, 3:11].ravel(), strict=True):
        low, share = divmod(np.arctan2(v, u) % (2 * np.pi) * 4 / np.pi, 1)
        if np.hypot(u, v) <= 0.4:
            expected[8] += 1
        else:
            expected[[int(low) % 8, int(low + 1) % 8]] += np.hypot(u, v) * np.array(
                [1 - share, share]
            )
    corners = histograms.integral(dx, dy, 8, 0.4)[np.ix_([2, 9], [3, 11])]
    np.testing.assert_allclose(
        histograms.cell_sums(corners)[0, 0], expected, atol=0.3
    )  # angles are in steps of 1.5°


@pytest.mark.parametrize("count", [1, 3, 12, 13, 40])
def test_a_still_or_tiny_video_has_a_row_for_each_frame_and_no_points(count):
    assert not len(
        points_in(
            [np.random.default_rng(0).integers(256, size=(60, 80), dtype=np.uint8)] * count,
            InterestPoints(),
        )[0]
    )


def stored(video, store, **camera):
    request = Request(str(store), camera=CameraSettings(**camera))
    opened = open_input(Job(gather([video]).sources[0], Plan(request, (Points(exact=False),))))
    table = run_locally(for_video(opened, 0))["points"]
    return StoredPoints.of(opened.identity.footage, table, request.camera)


def test_a_cut_between_spans_changes_no_point(tmp_path, monkeypatch):
    video = write_video(
        tmp_path / "v.mp4", crossing([(n, n + 1.7) for n in range(0, 36, 2)], 36, size=(160, 120))
    )
    whole = stored(video, tmp_path / "whole")
    monkeypatch.setattr(spans, "_SHORTEST", 1)
    cuts = []
    monkeypatch.setattr(
        spans,
        "_span",
        lambda owned, *rest, make=spans._span: cuts.append(owned) or make(owned, *rest),
    )
    assert stored(video, tmp_path / "cut").table.checksums == whole.table.checksums
    assert len(cuts) > 2 and len(whole.read((0, 36))) > 100
    assert np.array_equal(
        whole.read((14, 20)).values(), whole.read((0, 36)).within((14, 20)).values()
    )


def test_a_clock_and_ignored_regions_give_no_points(tmp_path):
    import cv2

    images = (
        cv2.putText(image, f"12:00:{n // 25:02d}", (10, 22), 0, 0.6, (255,) * 3, 2)
        for n, image in enumerate(crossing())
    )
    video = write_video(tmp_path / "v.mp4", images)
    assert stored(video, tmp_path).read((0, 10)).pixels[:, 1].min() > 40
    assert not len(stored(video, tmp_path, ignore=((0, 0.3, 1, 1),)).read((0, 10)))
