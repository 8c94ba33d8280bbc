"""The static overview and the larger view, in real headless Chromium."""

import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import keyreel
from browsing import frame_on_show, hold_first_frame, moments, plainly_served
from footage import copy_to, crossing, numbered, write_video
from helpers import write_workflow
from keyreel.api.output import bring_up_to_date, write_to
from nights import night_of


def put_on_record(out, recordings):
    """With a picture each, which all share."""
    from msgspec.structs import replace

    def fill(output):
        for each in recordings:
            events = [
                replace(event, image="assets/one.jpg", closeup="assets/one.jpg")
                for event in each.events
            ]
            output.catalog.put(
                replace(
                    each.with_events(events), run=output.run, found_in={events[0].id: output.run}
                )
            )
        output.publish(output.new(), [], None)

    write_to(str(out), None, "run", fill)
    import cv2
    import numpy as np

    cv2.imwrite(str(out / "assets/one.jpg"), np.zeros((9, 16, 3), np.uint8))
    return (out / "index.html").as_uri()


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """Three cameras' routine nights, and then one more with 96 events, of which one is odd."""
    out, chance, cameras = (
        tmp_path_factory.mktemp("month"),
        random.Random(0),
        ("cam1", "cam10", "cam2"),
    )
    put_on_record(
        out,
        [r for name in cameras for night in range(8) for r in night_of(night, chance, None, name)],
    )
    last = night_of(8, chance, "place", "cam10", 35) + night_of(8, chance, None, "cam1", 60)
    return put_on_record(out, last), last


def test_the_first_screen_has_the_unusual_first_says_that_it_is_cut_and_warns_when_it_is_old(
    page, month
):
    page.goto(month[0])
    expect(page.locator("h1")).to_contain_text("24 of 96")
    expect(page.locator("#news figcaption").first).to_contain_text(
        "cam10 2026-05-09 20:00:04 6.0 s, unusual place"
    )
    expect(page.locator("#stale")).to_be_hidden()
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=5))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("5 days ago")


def test_filters_live_in_the_address_and_cameras_are_in_natural_order(page, month):
    page.goto(month[0])
    assert page.locator("[name=camera] option").all_inner_texts() == [
        "All",
        "cam1",
        "cam2",
        "cam10",
    ]
    assert page.locator("#timeline .rows > span").all_inner_texts() == ["", "cam1", "cam2", "cam10"]
    expect(page.locator("output")).to_have_text("The first 60 found")
    page.get_by_label("Camera").select_option("/cam2")
    page.locator("[name=from]").fill("2026-05-03T00:00")
    page.locator("[name=to]").fill("2026-05-05T00:00")
    expect(page.locator("output")).to_have_text("20 found")
    shown = page.locator("#found figcaption b").all_inner_texts()
    assert shown == sorted(shown, reverse=True) and {each[:10] for each in shown} == {
        "2026-05-03",
        "2026-05-04",
    }
    page.reload()
    expect(page.locator("#found figcaption b")).to_have_text(shown)
    expect(page.get_by_label("Camera")).to_have_value("/cam2")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Order").select_option("unusual")
    expect(page.locator("#found figure").first).to_have_attribute(
        "data-id", month[1][35].events[0].id
    )


def test_a_script_of_another_release_is_replaced_without_writing_every_page(tmp_path):
    write_video(tmp_path / "a.mp4", crossing())
    keyreel.summarize(tmp_path / "a.mp4", out := tmp_path / "out")
    script, page = out / "assets/overview.js", next(out.glob("videos/*.html"))
    current, written = script.read_text(), page.stat().st_mtime_ns
    script.write_text("earlier")
    bring_up_to_date(str(out))
    assert script.read_text() == current and page.stat().st_mtime_ns == written


def test_a_click_or_a_key_on_the_timeline_goes_to_that_time(page, month):
    page.goto(month[0])
    assert "20:00" in page.locator("#timeline .hours span").all_inner_texts()
    mark = page.locator(".row .unusual").last
    mark.scroll_into_view_if_needed()
    place = mark.bounding_box()
    page.mouse.click(place["x"] + 1, place["y"] + 5)
    expect(page.locator("#found a.picture").first).to_be_focused()
    assert (
        "2026-05-09 19:45"
        < page.locator("#found figcaption b").first.inner_text()
        < "2026-05-09 20:01"
    )
    page.get_by_role("slider", name="Time on cam1", exact=True).focus()
    for key in ["ArrowRight"] * 22 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_label("Camera")).to_have_value("/cam1")
    expect(page.locator("#found figcaption b").first).to_contain_text("2026-05-09 2")


def test_arrows_go_past_the_digest_to_every_new_event_once_and_back_closes_the_view(page, month):
    page.goto(f"{month[0]}#camera=%2Fcam1")
    page.locator("#news a.picture").nth(22).click()
    for place in range(24, 97):
        page.keyboard.press("ArrowRight")
        expect(page.locator(".caption")).to_contain_text(f"({place})")
    assert sorted(each["recording"] for each in moments(page, "#news")) == sorted(
        r.id for r in month[1]
    )
    is_swallowed = """() => !document.activeElement.dispatchEvent(
        new KeyboardEvent("keydown", {key: "ArrowLeft", altKey: true, bubbles: true, cancelable: true}))"""
    assert not page.evaluate(is_swallowed)
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert page.url.endswith("index.html#camera=%2Fcam1")


def test_only_what_a_run_found_is_new_and_stays_so_until_another_finds_more(page, clip, tmp_path):
    def new_after_a_run(settings=""):
        page.goto(f"file://{keyreel.run(write_workflow(tmp_path, settings)).page}#new=1")
        page.reload()
        expect(page.locator("output")).to_contain_text("found")
        shown = [
            [each["path"][-10:-4] for each in moments(page, grid)] for grid in ("#news", "#found")
        ]
        assert shown[0] == shown[1]
        return shown[0]

    copy_to(clip, *(tmp_path / f"footage/door/20260504_21{n}000.mp4" for n in range(2)))
    keyreel.run(write_workflow(tmp_path))
    copy_to(clip, tmp_path / "footage/door/20260504_220000.mp4")
    assert new_after_a_run() == ["220000"] * 2
    assert new_after_a_run() == ["220000"] * 2
    expect(page.locator("h1")).to_contain_text("from an earlier run")
    assert (
        new_after_a_run('\n[camera]\nname_timezone = "UTC"\ntimezone = "Asia/Tokyo"')
        == ["220000"] * 2
    )
    expect(page.locator("#news figcaption b").first).to_contain_text("2026-05-05 07:00")


def play_last(page, address):
    page.goto(address)
    page.locator("a.picture").last.click()
    hold_first_frame(page)
    page.get_by_role("button", name="Play").click()


@pytest.mark.parametrize(("name", "origin_s"), [("v.mp4", 0), ("v.mp4", 100), ("v.mkv", 100)])
def test_play_starts_at_the_right_frame_from_a_disk_and_from_a_server_that_cannot_seek(
    page, tmp_path, name, origin_s
):
    times = [origin_s + number / 25 for number in range(200)]
    video = write_video(tmp_path / "in" / name, numbered(200), times=times, b_frames=0)
    result = keyreel.summarize(video, tmp_path / "out", method="uniform", k=2)[name]
    with plainly_served(tmp_path) as server:
        for address in (f"{server}/out/{result.page}", (tmp_path / "out" / result.page).as_uri()):
            play_last(page, address)
            expect(page.locator("video")).to_be_visible()
            assert abs(frame_on_show(page) - result.keyframes[1].frame) <= 2
    page.locator("dialog [data-play]").focus()
    at = page.locator("video").evaluate("video => video.currentTime = video.currentTime + 0.5")
    page.keyboard.press(" ")
    assert page.locator("video").evaluate("video => [video.paused, video.currentTime]") >= [
        False,
        at - 0.01,
    ]


def test_each_reason_for_not_playing_has_its_own_words(browser, clip, tmp_path):
    copy_to(clip, video := tmp_path / "in/v.mp4")
    out, page = tmp_path / "out", browser.new_page()
    keyreel.summarize(video, out)

    def says(address, words):
        play_last(page, address)
        expect(page.locator(".fallback")).to_contain_text(words)

    with plainly_served(out) as server:
        says(f"{server}/index.html", "This server does not have the footage")
    says((shutil.copytree(out, tmp_path / "copy") / "index.html").as_uri(), "was copied or moved")
    write_video(video, crossing([], 3))
    says((out / "index.html").as_uri(), "now holds other footage")
    video.unlink()
    says((out / "index.html").as_uri(), f"no longer at {video}")
    old = write_video(tmp_path / "old.avi", crossing(), codec="mpeg4", b="1M")
    says(
        f"file://{keyreel.summarize(old, tmp_path / 'avi').page}",
        f"cannot play this mpeg4 file, if it is still there. Use keyreel serve, or open {old} at 0:05",
    )


def test_a_deleted_still_sheet_or_recap_is_made_again_or_unlinked(clip, tmp_path):
    copy_to(clip, video := tmp_path / "footage/door/20260504_210000.mp4")
    workflow, out = (
        write_workflow(tmp_path, '\n[exports]\nrecap = "day"\nsheet = true'),
        tmp_path / "review",
    )
    keyreel.run(workflow)
    made = [
        next(out.glob(pattern)) for pattern in ("stills/*/0*.small.jpg", "sheets/*", "recaps/*")
    ]
    for path in made:
        path.unlink()
        keyreel.run(workflow)
        assert path.exists()
    assert not keyreel.run(workflow).new
    video.rename(video.with_name("20260505_210000.mp4"))
    made[2].unlink()
    keyreel.run(workflow)
    assert not any(made[2].name in each.read_text() for each in out.rglob("*.html"))
