"""An event that a full decode finds, the default must find."""

import av
import cv2
import numpy as np
import pytest
import xarray as xr
import zarr

import keyreel
from footage import crossing, write_video
from helpers import assert_events, cli, times_of
from keyreel.core.columns import State
from keyreel.core.picture import Picture
from keyreel.stages.motion.activity import Activity
from keyreel.video.idle import MOST_SPOTS
from keyreel.video.index import FLAGS, NUMBER, Flag, PacketRun, flagged
from keyreel.video.probe import probe
from keyreel.video.skipping import SkippingDecoder

SIZE = (640, 360)


def with_clock(images):
    for number, image in enumerate(images):
        text = f"2026-05-04 21:30:{(number + 7) // 25:02d}"
        for colour, thickness in (((0, 0, 0), 3), ((255, 255, 255), 1)):
            cv2.putText(image, text, (14, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, thickness)
        yield image


def night(path, gop, event, **options):
    look = {name: options.pop(name) for name in ("box", "travel", "row") if name in options}
    images = crossing(
        [event],
        options.pop("seconds", max(24, 11 * gop / 25)),
        SIZE,
        noise=1,
        seed=gop,
        **({"box": (0.03, 0.04)} | look),
    )
    images = with_clock(images) if options.pop("clock", False) else images
    return write_video(path, images, gop=gop, **({"crf": "27"} | options))


HEVC = {"codec": "libx265", "b_frames": 0, "preset": "ultrafast"}
CLOCK = {"clock": True, "b_frames": 0}
NIGHTS = {
    "clock.mp4": (50, (10.6, 11.4), CLOCK),
    "clock-hevc.mp4": (50, (10.6, 11.4), CLOCK | HEVC),
    "beside-the-clock.mp4": (50, (10.3, 11.9), CLOCK | {"row": 0.09, "box": (0.03, 0.1)}),
    "from-tick-to-tick.mp4": (
        100,
        (8.72, 10.72),
        CLOCK | {"travel": 0, "box": (0.06, 0.12), "seconds": 24},
    ),
    "30-s-groups.mp4": (750, (2.6, 3.4), CLOCK | {"seconds": 36}),
    "10-s-file.mp4": (50, (4.6, 5.4), CLOCK | {"seconds": 10}),
    "one-group-hevc.mp4": (250, (2.6, 3.4), CLOCK | HEVC | {"seconds": 10}),
    "dart.mp4": (50, (10.6, 11.4), {"b_frames": 0}),
    "small.mkv": (25, (10.2, 10.8), {"b_frames": 3, "box": (0.015, 0.03), "travel": 0.3}),
    "slow.ts": (100, (12.5, 15.5), {"b_frames": 0, "travel": 0.04}),
    "hevc.mp4": (50, (10.6, 11.4), HEVC),
    "hevc-open.mp4": (
        50,
        (11.5, 11.95),
        {"codec": "libx265", "b_frames": 3, "preset": "ultrafast"},
    ),
}


@pytest.mark.parametrize("name", NIGHTS)
def test_idle_footage_is_skipped_and_the_event_between_i_frames_is_found(tmp_path, name):
    gop, event, options = NIGHTS[name]
    video = night(tmp_path / name, gop, event, **options)
    quick, full = (
        keyreel.summarize(video, tmp_path / f"{mode}", full_decode=mode) for mode in (False, True)
    )
    for results in (quick, full):
        assert results[name].status == "ok"
        assert_events(times_of(results[name]), [event])
    assert quick[name].skipped_s > 0.25 * quick[name].duration_s
    assert full[name].skipped_s == 0
    rows = quick.features(name)
    skipped = np.flatnonzero(rows.state == State.SKIPPED)
    assert not rows.features.values[skipped[np.diff(skipped, prepend=-9) == 1], 768:].any()
    assert rows.frame.equals(full.features(name).frame)


@pytest.mark.parametrize(
    "options",
    [
        {
            "crf": "-1",
            "b": "600k",
            "maxrate": "600k",
            "bufsize": "300k",
            "x264-params": "nal-hrd=cbr",
        },
        {"crf": "-1", "b": "60k", "maxrate": "60k", "bufsize": "60k", "x264-params": "nal-hrd=cbr"},
        {"codec": "mpeg4", "b_frames": 0},
        {"x264-params": "keyint=1"},
    ],
    ids=[
        "constant rate",
        "padded to a low rate",
        "another codec",
        "all intra",
    ],
)
def test_nothing_is_skipped_where_sizes_cannot_vouch(tmp_path, options):
    (result,) = keyreel.summarize(
        night(tmp_path / "v.mkv", 50, (10.6, 11.4), **options), tmp_path / "out"
    ).results
    assert result.skipped_s == 0
    assert_events(times_of(result), [(10.6, 11.4)])


def test_the_papers_method_sees_every_frame_and_the_mode_is_in_the_fingerprint(tmp_path):
    video = night(tmp_path / "v.mp4", 50, (10.6, 11.4))
    options = [{}, {"method": "salient-svd"}, {}, {"full_decode": True}, {"sensitivity": 2}]
    assert [
        keyreel.summarize(video, tmp_path / "out", **each).results[0].skipped_s > 0
        for each in options
    ] == [True, False, True, False, False]


def test_a_full_decode_sees_exact_pixels(tmp_path):
    video = write_video(
        tmp_path / "v.mp4", crossing([(0.5, 1.5)], 2, (1280, 720), noise=4), crf="22"
    )
    with av.open(str(video)) as source:
        describer = Activity().start((1280, 720))
        frames = [frame.to_ndarray() for frame in source.decode(video=0)][::5]
    planes = ((each[:720], *each[720:].reshape(2, 360, 640)) for each in frames)
    exact = [describer.push(Picture(each))[0]["features"] for each in planes]
    quick, full = (
        keyreel.summarize(video, tmp_path / "out", full_decode=mode).features("v.mp4").features
        for mode in (False, True)
    )
    assert np.array_equal(full, exact) and not np.array_equal(quick, exact)


@pytest.mark.parametrize("b_frames", [0, 3])
def test_a_spot_check_sees_what_sizes_do_not_whatever_packets_it_leaps(tmp_path, b_frames):
    """Sizes are overruled: all is called quiet, although a box stands there from frame 80 to 89."""
    images = crossing([(3.2, 3.6)], 8, box=(0.05, 0.05), travel=0, noise=0)
    video = write_video(tmp_path / "v.mp4", images, gop=50, b_frames=b_frames)
    *_, (_, packets, _) = probe(str(video), None)
    packets[~flagged(packets, Flag.KEY), FLAGS] = Flag.QUIET
    arrival = int(np.flatnonzero((packets[:, NUMBER] >= 80) & (packets[:, NUMBER] < 90))[0])

    def decoded_in_second_group(spots):
        marked = packets.copy()
        marked[spots, FLAGS] |= Flag.SPOT
        decoder = SkippingDecoder(PacketRun(str(video), marked, 0, False), True, np.arange(200))
        return sum(50 < each.number < 100 and not each.idle_until for each in decoder)

    assert decoded_in_second_group([]) == 0
    for seed in range(20):
        idle = np.random.default_rng(seed).choice(np.r_[51:72], seed % MOST_SPOTS, replace=False)
        assert decoded_in_second_group([*idle, 70]) == 0
        assert decoded_in_second_group([*idle, arrival]) >= 39  # at least until the box has gone


def test_a_hole_in_idle_footage_is_still_partial(tmp_path):
    video = night(tmp_path / "v.mp4", 50, (2.6, 3.4), b_frames=0)
    content = bytearray(video.read_bytes())
    with av.open(str(video)) as source:
        packet = list(source.demux())[330]
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    video.write_bytes(content)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert result.status == "partial" and result.skipped_s > 0
    assert result.unread[0][0] == pytest.approx(13.2, abs=0.1)


@pytest.mark.parametrize("name", [pytest.param("room", marks=pytest.mark.slow), "lobby", "awkward"])
def test_real_footage_gives_the_same_frames_either_way(shared, tmp_path, request, name):
    quick = (
        keyreel.open(request.getfixturevalue(name))
        if name == "room"
        else keyreel.summarize(shared / name, tmp_path / "default")
    )
    full = keyreel.summarize(shared / name, tmp_path / "full", full_decode=True)
    assert quick.videos.status.equals(full.videos.status)
    assert quick.keyframes[["video", "frame"]].equals(full.keyframes[["video", "frame"]])


def test_quick_finds_long_events_at_any_rate_says_what_it_may_miss_and_is_completed_later(tmp_path):
    long, brief = (5.5, 8), (14.6, 15.4)
    rate = {
        "crf": "-1",
        "b": "600k",
        "maxrate": "600k",
        "bufsize": "300k",
        "x264-params": "nal-hrd=cbr",
    }
    images = with_clock(crossing([long, brief], 24, SIZE))
    video, out = (
        write_video(tmp_path / "v.mkv", images, gop=50, b_frames=0, **rate),
        tmp_path / "out",
    )
    said = cli("summarize", video, "-o", out, "--quick")
    (result,) = keyreel.open(out).results
    assert_events(times_of(result), [long])
    assert (result.events[0].start_s, result.events[0].end_s) == pytest.approx(long, abs=0.5)
    assert 15 < result.skipped_s < 21
    for text in (
        said.stderr,
        *((out / name).read_text() for name in ("videos.csv", "summary.json", result.page)),
    ):
        assert "events under 2 s may be missing" in text
    assert "read quickly" in (out / "index.html").read_text()
    (result,) = keyreel.summarize(video, out).results
    assert_events(times_of(result), [long, brief])
    assert not result.message
    assert keyreel.summarize(video, out, quick=True).results == [result]


def test_a_covered_lens_is_noticed_behind_a_clock_although_its_footage_is_skipped(tmp_path):
    images = with_clock(np.full((*SIZE[::-1], 3), 70, np.uint8) for _ in range(600))
    video = write_video(tmp_path / "v.mp4", images, gop=50, b_frames=0)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert result.skipped_s > 15 and "The picture is covered" in result.message


def test_quiet_clips_are_one_file_each_in_the_store_and_can_still_be_read_and_added_to(tmp_path):
    for number in range(5):
        events = [(1, 2)] * (number == 2)
        write_video(tmp_path / f"in/{number}.mp4", crossing(events, 3, (160, 120), seed=number))
    results = keyreel.summarize(tmp_path / "in", out := tmp_path / "out", workers=2)
    packs = sorted((out / "store").glob("*.zip"))
    assert [each.stem for each in packs] == [r.store for r in results.results if not r.keyframes]
    assert len(packs) == 4
    plain = xr.open_zarr(zarr.storage.ZipStore(packs[0], mode="r"), consolidated=False)
    assert plain.features.equals(results.features("0.mp4").features)
    packs[1].write_bytes(packs[1].read_bytes()[:-300])
    again = keyreel.summarize(tmp_path / "in", out, sensitivity=1.1, workers=2)
    assert again.keyframes.frame.equals(results.keyframes.frame)
    assert again.features("1.mp4").features.shape == plain.features.shape
    keyreel.forget(out)
    assert [
        each.name for each in (out / "store").rglob("*") if each.is_file() and each.name[0] != "."
    ] == ["zarr.json"]


def test_a_nightly_run_also_packs_the_clips_that_show_something(tmp_path):
    for number in range(5):
        write_video(tmp_path / f"in/{number}.mp4", crossing([(1, 2)], 3, (160, 120), seed=number))
    workflow = tmp_path / "nightly.toml"
    workflow.write_text('out = "out"\nsettle_s = 0\n[sources.site]\npath = "in"\n')
    results = keyreel.run(workflow)
    assert len(results.events) == 5
    stored = {each.name for each in (tmp_path / "out/store").glob("*mp4*")}
    assert stored == {f"{each}.zip" for each in results.videos.store}
    apart = keyreel.summarize(tmp_path / "in", tmp_path / "apart")
    assert results.features(results.videos.video[0]).features.equals(
        apart.features("0.mp4").features
    )
    assert (tmp_path / "apart/store" / apart.videos.store[0]).is_dir()
