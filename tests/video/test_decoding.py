import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyreel
from footage import EVENTS, copy_to, crossing, number_in, numbered, scene, write_video
from helpers import assert_events, table, times_of
from keyreel.video import bitstream, container, index, spans

STREAMS = {
    "b-frames.mp4": {},
    "open-groups.mkv": {"x264-params": "open-gop=1"},
    "open-groups.ts": {"codec": "libx265"},
    "raw.h264": {},
    "raw.hevc": {"codec": "libx265"},
    "rolling-refresh.ts": {"b_frames": 0, "x264-params": "intra-refresh=1"},
    "h264.avi": {},
    "mpeg4.avi": {"codec": "mpeg4", "b": "2M"},
    "mpeg2.mpg": {"codec": "mpeg2video", "b": "2M"},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "ten-bit.MKV": {"pixels": "yuv420p10le"},
    "intra.avi": {"codec": "mjpeg", "pixels": "yuvj422p", "b_frames": 0},
    "vp9.webm": {"codec": "libvpx-vp9", "b_frames": 0, "deadline": "realtime", "cpu-used": "8"},
    "offset.ts": {"muxer": {"output_ts_offset": "5000"}},
    "flash.flv": {},
}


@pytest.fixture
def short_spans(monkeypatch):
    monkeypatch.setattr(spans, "_SHORTEST", 3)


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    for name, options in STREAMS.items():
        write_video(folder / name, numbered(130), **options)
    return folder


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_trimmed_mp4_is_whole_wherever_among_its_b_frames_it_begins(tmp_path, short_spans, codec):
    whole = write_video(tmp_path / "whole.mp4", numbered(70), codec, b_frames=4)
    (tmp_path / "in").mkdir()
    for hidden in (2, 3, 5, 23):
        with av.open(whole) as source, av.open(tmp_path / f"in/{hidden}.mp4", "w") as target:
            track = target.add_stream_from_template(source.streams.video[0])
            for packet in (each for each in source.demux() if each.size):
                shift = round(hidden / 25 / packet.time_base)  # an edit list hides what is before 0
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    track,
                )
                target.mux(packet)
    for result in keyreel.summarize(tmp_path / "in", out := tmp_path / "out", k=30).results:
        hidden = int(result.video.removesuffix(".mp4"))
        assert (result.status, result.keyframes[0].frame) == ("ok", 0), result.message
        for frame in result.keyframes:
            assert number_in(cv2.imread(str(out / frame.image))) == hidden + frame.frame


@pytest.mark.parametrize("full_decode", [False, True])
def test_stills_and_times_are_those_of_exactly_the_chosen_frames(
    streams, tmp_path, short_spans, full_decode
):
    results = keyreel.summarize(streams, tmp_path, k=40, full_decode=full_decode)
    assert len(results.results) == len(STREAMS)
    for result in results.results:
        assert (result.status, result.duration_s, len(result.keyframes)) == (
            "ok",
            pytest.approx(5.2, abs=0.05),
            40,
        ), result.video
        for frame in result.keyframes:
            assert number_in(cv2.imread(str(tmp_path / frame.image))) == frame.frame, result.video
            assert frame.time_s == pytest.approx(frame.frame / 25, abs=1e-3), result.video
        stored = results.features(result.video)
        assert [
            number_in(row[:768].reshape(24, 32)) for row in stored.features.values
        ] == stored.frame.values.tolist(), result.video


def test_cuts_between_spans_change_no_feature(streams, tmp_path, monkeypatch):
    whole = keyreel.summarize(streams, tmp_path / "whole", full_decode=True)
    monkeypatch.setattr(spans, "_SHORTEST", 3)
    monkeypatch.setattr("keyreel.store.table._CHUNK_BYTES", 8 * 1536)
    cut = keyreel.summarize(streams, tmp_path / "cut", full_decode=True)
    monkeypatch.undo()  # readers take the chunks' shape from the arrays
    for video in STREAMS:
        assert whole.features(video).equals(cut.features(video)), video


def test_the_awkward_files_give_what_is_expected_of_them(shared, tmp_path):
    results = keyreel.summarize(shared / "awkward", tmp_path)
    for row in table(shared / "awkward/expected.csv"):
        result = results[row["video"]]
        assert result.status == row["status"]
        assert_events(
            times_of(result),
            [tuple(map(float, span.split("-"))) for span in row["events"].split(";") if span],
        )
    assert cv2.imread(str(tmp_path / results["rotated.mp4"].keyframes[0].image)).shape[:2] == (
        320,
        240,
    )
    assert cv2.imread(str(tmp_path / results["anamorphic.mp4"].keyframes[0].image)).shape[:2] == (
        240,
        320,
    )
    assert "-10.00 s" in results["truncated.mp4"].message


def test_every_format_is_read_whole(shared, tmp_path):
    results = keyreel.summarize(shared / "formats", tmp_path, k=3)
    assert [(each.status, len(each.keyframes)) for each in results.results] == [("ok", 3)] * 15


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotated_video_is_set_upright_before_regions_apply(tmp_path, turns):
    stored = (np.rot90(image, -turns) for image in crossing(row=0.7, box=(0.1, 0.2)))
    video = write_video(
        tmp_path / "turned.mp4",
        stored,
        prepare=lambda _, track: track.set_display_rotation(90 * turns),
    )
    (result,) = keyreel.summarize(video, tmp_path / "out", include=[(0, 0.6, 1, 1)]).results
    assert_events(times_of(result), EVENTS)
    assert (
        np.abs(
            cv2.imread(str(tmp_path / "out" / result.keyframes[0].image))[:150].astype(int)
            - scene()[:150]
        ).mean()
        < 6
    )


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "h264"])
@pytest.mark.parametrize("b_frames", [0, 2])
def test_a_pixel_aspect_that_only_the_codec_states_is_applied(tmp_path, suffix, b_frames):
    options = {"x264-params": "sar=2/1", "b_frames": b_frames}
    video = write_video(tmp_path / f"v.{suffix}", crossing([], 2, (160, 240)), **options)
    (result,) = keyreel.summarize(video, tmp_path / "out", k=1).results
    assert result.size == (320, 240)
    assert cv2.imread(str(tmp_path / "out" / result.keyframes[0].image)).shape[:2] == (240, 320)


def test_interlaced_stills_have_no_combing(tmp_path):
    fields = list(crossing(fps=50, seconds=4, events=[(1, 2.5)]))
    woven = (
        np.where(np.arange(240)[:, None, None] % 2, odd, even)
        for even, odd in zip(fields[::2], fields[1::2], strict=True)
    )
    video = write_video(tmp_path / "woven.ts", woven, flags="+ildct+ilme", crf="12")
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert_events(times_of(result), [(1, 2.5)])
    box_rows = cv2.imread(str(tmp_path / "out" / result.keyframes[0].image), 0)[125:175].astype(int)
    assert np.abs(np.diff(box_rows, 2, axis=0)).mean(axis=0).max() < 40


def test_times_follow_a_variable_rate_and_a_long_pause(tmp_path):
    times = [n / 5 if n < 20 else 100 + (n - 20) / 25 for n in range(70)]
    video = write_video(tmp_path / "paused.mp4", numbered(70), times=times)
    (result,) = keyreel.summarize(video, tmp_path / "out", k=70).results
    assert result.status == "ok"
    assert times_of(result) == pytest.approx(times, abs=1e-3)


def test_sound_that_outlasts_the_picture_and_a_smaller_track_are_no_damage(tmp_path):
    def add_tracks(output, _):
        small = output.add_stream("mpeg4", rate=25)
        small.codec_context.width = small.codec_context.height = 32
        sound = output.add_stream("pcm_s16le", rate=8000, layout="mono")
        for second in range(15):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
            samples.sample_rate = 8000
            samples.pts = 8000 * second
            samples.time_base = Fraction(1, 8000)
            output.mux(sound.encode(samples))

    video = write_video(tmp_path / "tracks.mkv", crossing(), prepare=add_tracks)
    (result,) = keyreel.summarize(video, tmp_path / "out").results
    assert (result.status, result.duration_s) == ("ok", 10)
    assert_events(times_of(result), EVENTS)


def test_a_recording_that_begins_in_mid_group_is_whole(tmp_path):
    video = write_video(tmp_path / "late.ts", numbered(100), b_frames=0)
    with av.open(str(video)) as source:
        video.write_bytes(
            video.read_bytes()[: 188 * 3] + video.read_bytes()[list(source.demux())[10].pos :]
        )
    (result,) = keyreel.summarize(video, tmp_path / "out", k=5).results
    assert result.status == "ok"
    assert [
        number_in(cv2.imread(str(tmp_path / "out" / each.image))) - each.frame
        for each in result.keyframes
    ] == [25] * 5


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv"])
def test_damage_is_named_and_decoding_carries_on_past_it(tmp_path, suffix):
    muxer = {"movflags": "faststart"} if suffix == "mp4" else None
    video = write_video(tmp_path / f"whole.{suffix}", crossing(noise=5), b_frames=0, muxer=muxer)
    content = bytearray(video.read_bytes())
    with av.open(str(video)) as source:
        packets = [(packet.pos, packet.size) for packet in source.demux(video=0)]
    (tmp_path / f"cut.{suffix}").write_bytes(content[: packets[125][0] + packets[125][1] // 2])
    content[packets[105][0] : packets[115][0]] = bytes(packets[115][0] - packets[105][0])
    (tmp_path / f"hole.{suffix}").write_bytes(content)
    results = keyreel.summarize(tmp_path, tmp_path / "out")
    hole, cut = results[f"hole.{suffix}"], results[f"cut.{suffix}"]
    assert (hole.status, cut.status) == ("partial", "partial")
    assert (
        any(start <= 4.4 <= end for start, end in hole.unread) or suffix == "avi"
    )  # AVI has no clock to show where
    assert len(hole.keyframes) == 2
    assert_events(times_of(cut), EVENTS[:1])


def test_a_loss_that_leaves_no_wide_gap_in_time_is_named_and_padding_is_not(tmp_path):
    def packets_of(suffix):
        video = write_video(tmp_path / f"whole.{suffix}", crossing(noise=0), b_frames=0)
        with av.open(str(video)) as source:
            return video.read_bytes(), [packet.pos for packet in source.demux(video=0)]

    content, starts = packets_of("ts")
    (tmp_path / "one-frame.ts").write_bytes(content[: starts[100]] + content[starts[101] :])
    content, starts = packets_of("h264")
    start, stop = starts[105] + 7, starts[120] + 7
    (tmp_path / "hole.h264").write_bytes(content[:start] + bytes(stop - start) + content[stop:])
    (tmp_path / "padded.h264").write_bytes(
        content[: starts[105]] + bytes(900) + content[starts[105] :]
    )
    videos = keyreel.summarize(tmp_path, tmp_path / "out").videos
    assert set(videos.video[videos.status != "ok"]) == {"one-frame.ts", "hole.h264"}
    assert set(videos.status) == {"ok", "partial"}


def test_scripts_and_playlists_under_a_video_name_open_no_other_file(clip, tmp_path):
    copy_to(clip, tmp_path / "private.mp4")
    (tmp_path / "concat.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    (tmp_path / "list.mkv").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{tmp_path}/private.mp4\n#EXT-X-ENDLIST\n"
    )
    (tmp_path / "notes.txt").write_text("not a video\n" * 500)
    results = keyreel.summarize(
        [tmp_path / name for name in ("concat.mp4", "list.mkv", "notes.txt")], tmp_path / "out"
    )
    assert [(each.status, each.message[:11]) for each in results.results] == [
        ("failed", "Not a video")
    ] * 3


def test_any_file_name_is_read(clip, tmp_path):
    names = [
        "cam:1.mp4",
        "-k.MP4",
        "a[1]*.mp4",
        "new\nline.mp4",
        "x" * 240 + ".mp4",
        os.fsdecode(b"caf\xe9.mp4"),
        "A.mp4",
        "a.mp4",
    ]
    copy_to(clip, *(tmp_path / "in" / name for name in names))
    results = keyreel.summarize(tmp_path / "in", tmp_path / "o[u]t::#%")
    assert [len(each.keyframes) for each in results.results] == [2] * len(names)


def test_a_frame_past_the_limit_is_refused(tmp_path):
    side = int(container.MAX_PIXELS**0.5) + 16
    (tmp_path / "huge.y4m").write_bytes(f"YUV4MPEG2 W{side} H{side} F25:1 C420\nFRAME\n".encode())
    (result,) = keyreel.summarize(tmp_path / "huge.y4m", tmp_path / "out").results
    assert (result.status, "exceed the limit of 8192 x 8192" in result.message) == ("failed", True)


@given(st.lists(st.tuples(st.integers(3, 40), st.floats(-500, 0)), min_size=1, max_size=5))
def test_restarting_clocks_are_joined_end_to_end(parts):
    starts = np.cumsum([shift for _, shift in parts])
    seconds = np.concatenate(
        [start + np.arange(count) / 25 for (count, _), start in zip(parts, starts, strict=True)]
    )
    keys = np.concatenate([np.arange(count) == 0 for count, _ in parts])
    np.testing.assert_allclose(np.diff(index.one_clock(seconds, keys, 0.04)), 0.04, atol=1e-6)


@given(
    st.lists(
        st.binary(min_size=3, max_size=30).map(lambda unit: b"\x41" + unit.replace(b"\0", b"\1")),
        min_size=1,
        max_size=4,
    ),
    st.data(),
)
def test_a_packet_is_sound_until_it_is_cut_or_zeroed(units, data):
    packet = b"".join(len(unit).to_bytes(4) + unit for unit in units)
    assert bitstream.is_sound(memoryview(packet), 4)
    assert bitstream.is_sound(memoryview(b"".join(b"\0\0\0\1" + unit for unit in units)), 0)
    assert not bitstream.is_sound(memoryview(packet[:-1]), 4)
    place = data.draw(st.integers(4, len(units[0]) + 1))
    assert not bitstream.is_sound(memoryview(packet[:place] + bytes(3) + packet[place + 3 :]), 4)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    video = write_video(
        tmp_path / "v.mp4",
        crossing(),
        prepare=lambda output, _: output.metadata.update(title="cafe door"),
    )
    video.write_bytes(video.read_bytes().replace(b"cafe door", b"caf\xe9 door"))
    assert_events(times_of(keyreel.summarize(video, tmp_path / "out").results[0]), EVENTS)
