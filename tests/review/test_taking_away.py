"""Clips, digests and notifications."""

import email
import email.policy
import hashlib
import json
import os
import re
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from aiosmtpd.controller import Controller

import keyreel
import servers
from footage import copy_to, crossing, number_in, numbered, write_video
from helpers import cli, write_workflow


def with_tone(path, images, pitch, **options):
    silent = write_video(path.with_name("silent.mp4"), images, **options)
    with av.open(str(silent)) as source, av.open(str(path), "w") as target:
        video, audio = (
            target.add_stream_from_template(source.streams.video[0]),
            target.add_stream("aac", 8000, layout="mono"),
        )
        wave = np.sin(2 * np.pi * pitch * np.arange(8000 * source.duration // 10**6) / 8000)
        frame = av.AudioFrame.from_ndarray(wave[None].astype("f4") / 2, "fltp", "mono")
        frame.sample_rate, frame.pts, frame.time_base = 8000, 0, Fraction(1, 8000)
        for packet in (each for each in source.demux(video=0) if each.size):
            packet.stream = video
            target.mux(packet)
        target.mux([*audio.encode(frame), *audio.encode()])
    silent.unlink()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two files of 6 s that follow each other, and a third after a pause of 8 s."""
    folder, images = tmp_path_factory.mktemp("site"), list(numbered(450))
    for place, second in enumerate((0, 6, 20)):
        with_tone(
            folder / f"in/door/20260504_2100{second:02d}.mp4",
            images[150 * place :][:150],
            500 * (place + 1),
        )
    keyreel.summarize(folder / "in", folder / "out")
    return folder


def packets(path):
    with av.open(str(path)) as video:
        return [bytes(each) for each in video.demux(video=0) if each.size]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_clip_has_the_original_packets_and_audio_across_files_and_its_true_start(
    site, tmp_path, suffix
):
    path, when = (
        tmp_path / f"c.{suffix}",
        ["--from", "2026-05-04 21:00:03.5", "--to", "2026-05-04 21:00:08"],
    )
    said = cli("clip", site / "out", "--camera", "door", *when, "-o", path).stdout
    record = json.loads((tmp_path / f"c.{suffix}.json").read_text())
    assert (
        record["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
        and record["sha256"] in said
    )
    assert (record["started"], record["gaps"]) == ("2026-05-04T21:00:03.000", [])
    original = [each for file in sorted(site.glob("in/door/*"))[:2] for each in packets(file)]
    assert packets(path) == original[75:][: len(packets(path))]
    with av.open(str(path)) as video:
        frames = [(f.time, number_in(f.to_ndarray(format="bgr24"))) for f in video.decode(video=0)]
    assert [number for _, number in frames][:125] == list(range(75, 200))
    assert frames[100][0] - frames[0][0] == pytest.approx(4, abs=0.01)
    with av.open(str(path)) as video:
        sound = np.hstack([each.to_ndarray()[0] for each in video.decode(audio=0)])
    assert [np.abs(np.fft.rfft(sound[at : at + 8000])).argmax() for at in (8000, 28000)] == [
        500,
        1000,
    ]


def test_a_clip_is_not_replaced_once_it_is_all_that_is_left(site, tmp_path):
    shutil.copytree(site / "in", tmp_path / "in")
    keyreel.summarize(tmp_path / "in", out := tmp_path / "out")

    def take(second):
        times = {"from_": f"2026-05-04 21:00:{second}1", "to": f"2026-05-04 21:00:{second}3"}
        return keyreel.clip(out, tmp_path / "c.mp4", camera="door", **times)["sha256"]

    assert take(2) != (kept := take(0))
    (tmp_path / "in/door/20260504_210000.mp4").unlink()
    with pytest.raises(keyreel.KeyreelError, match="all that is left"):
        take(2)
    assert hashlib.sha256((tmp_path / "c.mp4").read_bytes()).hexdigest() == kept


def test_a_clip_reports_gaps_and_replaces_no_other_file(site, tmp_path):
    when = ["--camera", "door", "--from", "2026-05-04 21:00:10", "--to", "2026-05-04 21:00:30"]
    said = cli("clip", site / "out", *when, "-o", tmp_path / "c.mp4", status=1).stderr
    assert re.findall(r"21:00:(\d\d)", said) == ["12", "20", "26", "30"]
    (tmp_path / "mine.mp4").write_text("mine")
    assert (
        "not an earlier clip"
        in cli("clip", site / "out", *when, "-o", tmp_path / "mine.mp4", status=2).stderr
    )
    with pytest.raises(keyreel.KeyreelError, match="no footage in those times"):
        keyreel.clip(
            site / "out", tmp_path / "d.mp4", camera="door", from_="2026-05-05", to="2026-05-06"
        )


def test_the_clip_of_an_event_covers_it_in_both_its_files_and_never_other_footage(tmp_path):
    images = list(crossing([(4, 8)], 12))
    for second in (0, 6):
        write_video(tmp_path / f"in/20260504_2100{second:02d}.mp4", images[25 * second :][:150])
    (event,) = keyreel.summarize(tmp_path / "in", tmp_path / "out").events.event
    found = keyreel.clip(tmp_path / "out", tmp_path / "c.mp4", event=event)
    assert (
        len(found["videos"]) == 2
        and found["start_s"] <= 4
        and found["start_s"] + found["duration_s"] >= 8
    )
    write_video(tmp_path / "in/20260504_210000.mp4", images[150:])
    with pytest.raises(keyreel.KeyreelError, match="now holds other footage"):
        keyreel.clip(tmp_path / "out", tmp_path / "c.mp4", event=event)


def test_a_digest_is_one_page_or_one_video_in_which_no_picture_is_squeezed(page, clip, tmp_path):
    copy_to(clip, wide := tmp_path / "in/door/20260504_210100.mp4")
    write_video(tmp_path / "in/gate/20260504_210000.mp4", crossing([(2, 3.5)], 6, (180, 320)))
    keyreel.summarize(tmp_path / "in", out := tmp_path / "out")
    assert "2 of 3 events" in cli("digest", out, "-k", 2, "-o", tmp_path / "d.html").stdout
    page.set_content((tmp_path / "d.html").read_text())
    assert [each[:21] for each in page.locator("figcaption b").all_inner_texts()] == [
        "gate 2026-05-04 21:00",
        "door 2026-05-04 21:01",
    ]
    assert "2 of 3 events" in page.inner_text("main")
    assert all(page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)"))
    wide.unlink()  # its stills stand in
    keyreel.digest(out, tmp_path / "d.mp4")
    with av.open(str(tmp_path / "d.mp4")) as video:
        frames = [each.to_ndarray(format="gray") for each in video.decode(video=0)]
    shapes = [(each[:600].max(axis=0) > 30).sum() / 720 for each in (frames[0], frames[-1])]
    assert shapes == pytest.approx([180 / 320, 320 / 240], abs=0.02)
    assert frames[0][-30:, :200].max() > 200, "the caption"
    with pytest.raises(keyreel.KeyreelError, match="not an earlier digest"):
        keyreel.digest(out, tmp_path / "in/gate/20260504_210000.mp4")


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def test_a_failed_send_is_reported_and_goes_with_the_next_and_no_secret_is_kept(clip, tmp_path):
    port, inbox = servers.free_port(), Inbox()
    url = f"mailto://127.0.0.1:{port}?from=keyreel@site.test&to=${{WHO}}@site.test"
    workflow, environment = (
        write_workflow(tmp_path, f'\n[notify]\nurls = ["{url}"]'),
        os.environ | {"WHO": servers.SECRET},
    )
    copy_to(clip, tmp_path / "footage/door/20260504_210000.mp4")
    said = cli("run", workflow, status=1, env=environment)
    assert (
        "Sending failed" in said.stderr
        and "Sending failed" in cli("status", tmp_path / "review").stdout
    )
    assert "WHO is not set" in cli("run", workflow, status=1).stderr
    copy_to(clip, tmp_path / "footage/door/20260504_210010.mp4")
    (server := Controller(inbox, "127.0.0.1", port)).start()
    try:
        for _ in range(2):
            cli("run", workflow, env=environment)
    finally:
        server.stop()
    (message,) = inbox
    assert message["Subject"] == "Keyreel: 4 new, 0 alarms" and message["To"].startswith(
        servers.SECRET
    )
    assert message.get_body(("plain", "html")).get_content().count("2026-05-04 21:00:") == 4
    assert next(message.iter_attachments()).get_payload(decode=True).count(b"<figure") == 4
    kept = b"".join(
        each.read_bytes() for each in (tmp_path / "review").rglob("*") if each.is_file()
    )
    assert (
        servers.SECRET not in said.stderr
        and servers.SECRET.encode() not in kept
        and b"mailto" not in kept
    )
