"""The pages, in real headless Chromium, and the exports."""

import json
import shutil

import av
import cv2
import pytest
from playwright.sync_api import expect

import keyreel
from browsing import moments, plainly_served
from footage import copy_to, crossing, write_video
from helpers import table, write_workflow


def cameras(page):
    return [
        each.get_attribute("data-camera").rpartition("/")[2]
        for each in page.locator("section.card:visible").all()
    ]


def test_filters(page, taught):
    page.goto((taught / "index.html").as_uri())
    assert cameras(page) == ["courtyard", "entrance", "storeroom"]
    page.get_by_label("Action").select_option("waving")
    expect(page.locator("#found figure")).to_have_count(4)
    expect(page.locator("#found figure.hit")).to_have_count(4)
    for shown in page.locator("#found a.picture").all():  # captioned with the moment in the picture
        result = keyreel.open(taught)[json.loads(shown.get_attribute("data-moment"))["recording"]]
        assert (
            f"{result.moment_at(result.hits[0][1].peak_s):%Y-%m-%d %H:%M:%S}"
            in shown.locator("..").inner_text()
        )
    page.get_by_label("Action").select_option("")
    page.get_by_label("Status").select_option("quiet")
    assert cameras(page) == ["courtyard", "storeroom"]
    page.get_by_label("Camera").select_option(label="site/storeroom")
    assert cameras(page) == ["storeroom"]
    expect(page.locator("output")).to_have_text("0 found")


def test_the_keyboard_opens_the_larger_view_steps_through_it_and_plays(page, taught):
    result = keyreel.open(taught)["site/entrance/20260504_213000.mp4"]
    page.goto((taught / result.page).as_uri())
    while "picture" not in page.evaluate("document.activeElement.className"):
        page.keyboard.press("Tab")
    for key in ("Enter", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert page.locator("dialog img").get_attribute("src").endswith(result.keyframes[1].image)
    expect(page.locator("dialog .box")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("video")).to_be_visible()
    assert (
        0
        <= page.locator("video").evaluate("video => video.currentTime") - result.keyframes[1].time_s
        < 3
    )
    assert not page.locator("video").evaluate("video => video.paused")
    page.keyboard.press("Escape")
    expect(page.locator("a.picture").nth(1)).to_be_focused()
    assert page.locator("video").evaluate("video => video.paused")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_page_works_from_a_server_at_phone_width_with_text_for_each_picture(
    page, taught, theme
):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": 360, "height": 4000})
    with plainly_served(taught) as address:
        for path in taught.rglob("*.html"):
            page.goto(f"{address}/{path.relative_to(taught)}")
            assert (
                page.evaluate("getComputedStyle(document.body).color")
                == {"light": "rgb(27, 32, 40)", "dark": "rgb(230, 233, 238)"}[theme]
            )
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            assert (
                page.locator("main img:not([alt][loading=lazy]), svg:not([aria-label])").count()
                == 0
            )
            for link in page.eval_on_selector_all("a", "links => links.map(link => link.href)"):
                assert (taught / link.removeprefix(f"{address}/")).is_file()
        page.goto(f"{address}/index.html")
        page.get_by_role("link", name="waving 4 hits").click()
        scores = [
            float(text.split("score ")[1].split()[0])
            for text in page.locator(".hit figcaption").all_inner_texts()
        ]
        assert len(scores) == 4 and scores == sorted(scores, reverse=True)


NAMES = [
    "<script>alert(1)<.mp4",
    "=1+1.mp4",
    "100% #1.mp4",
    "门口 \"&'.mp4",
    "<img src=x onerror=alert(1)>/v.mp4",
]


def test_names_stay_text_and_the_output_can_be_moved(page, clip, tmp_path):
    copy_to(clip, *(tmp_path / "in" / name for name in NAMES))
    (tmp_path / "in/<b>.mp4").write_text("not a video")
    write_video(tmp_path / "in/unplayable.avi", crossing(), codec="mpeg4", b="1M")
    keyreel.summarize(tmp_path / "in", tmp_path / "out")
    (tmp_path / "deep").mkdir()
    out = (tmp_path / "out").rename(tmp_path / "deep/moved")
    assert {row["video"] for row in table(out / "keyframes.csv")} == {
        *NAMES,
        "unplayable.avi",
        "'=1+1.mp4",
    } - {"=1+1.mp4"}
    assert set(NAMES) < {
        each["video"] for each in json.loads((out / "summary.json").read_text())["videos"]
    }
    for name in NAMES:
        page.goto((out / "index.html").as_uri())
        expect(page.locator("section.attention")).to_contain_text("failed <b>.mp4 Not a video")
        page.locator(".videos").get_by_role(
            "link", name=name.rpartition("/")[2], exact=True
        ).click()
        expect(page.locator("h1")).to_have_text(name)
        page.locator("a.picture").first.click()
        page.locator("dialog img").click()
        expect(page.locator(".fallback")).to_contain_text("copied or moved")
        page.locator("dialog img").click()
        expect(page.locator("video")).to_be_visible()
    assert keyreel.summarize(tmp_path / "in", out).new == []


def test_a_label_stays_text_in_pages_chapters_and_tables(page, taught, tmp_path):
    label = "=<b>wave</b> --> &"
    for name in ("lessons", "waving.model-store"):
        shutil.copytree(taught / name, tmp_path / name)
    (tmp_path / "labels.csv").write_text(
        (taught / "labels.csv").read_text().replace("waving", label)
    )
    keyreel.actions.train(tmp_path / "labels.csv", tmp_path / "waving.model")
    out = tmp_path / "review"
    keyreel.run(
        write_workflow(
            tmp_path,
            'models = ["waving.model"]\n[exports]\nchapters = true',
            taught / "archive/entrance/*000.mp4",
        )
    )
    assert table(out / "hits.csv")[0]["action"] == f"'{label}"
    assert "=&lt;b&gt;wave&lt;/b&gt; --&gt; &amp;" in next(out.glob("chapters/*.vtt")).read_text()
    page.goto((out / "index.html").as_uri())
    page.get_by_label("Action").select_option(label=label)
    expect(page.locator("#found figcaption")).to_contain_text(label)
    page.get_by_role("link", name=label).click()
    expect(page.locator("h1")).to_have_text(label)


def test_the_digest_shows_an_event_across_two_files_once_and_marks_what_is_new(page, tmp_path):
    images = list(crossing([(8.5, 11.5), (15, 16.5)], 20))
    write_video(tmp_path / "footage/door/20260504_210000.mp4", images[:250])
    workflow = write_workflow(tmp_path, '\n[camera]\nname_time = "%Y%m%d_%H%M%S"')
    write_video(tmp_path / "footage/yard/20260504_210000.mp4", crossing([], 3))
    keyreel.run(workflow)
    write_video(tmp_path / "footage/door/20260504_210010.mp4", images[250:])
    results = keyreel.run(workflow)
    page.goto(f"file://{results.page}")
    assert len(results.keyframes) == 3
    expect(page.locator("#found figure")).to_have_count(2)
    (new,) = moments(page, "#news")
    assert new["path"].endswith("210010.mp4") and new["start"] > 4


def test_exports(clip, tmp_path):
    copy_to(clip, tmp_path / "in/a.mp4", tmp_path / "in/b.mp4")
    out = tmp_path / "out"

    def seconds(path):
        with av.open(str(path)) as video:
            return sum(1 for _ in video.decode(video=0)) / 25

    result = keyreel.summarize(tmp_path / "in", out, sheet=True, chapters=True, recap="video")[
        "a.mp4"
    ]
    chapters, sheet, recap = (out / path for path in result.summary.exports)
    with av.open(str(chapters)) as cues:  # FFmpeg's own WebVTT parser
        assert [float(cue.pts * cue.time_base) for cue in cues.demux() if cue.size] == [
            frame.start_s for frame in result.keyframes
        ]
    assert cv2.imread(str(sheet)).shape[1] > 2 * 320
    assert seconds(recap) == pytest.approx(8, abs=0.7)
    keyreel.summarize(tmp_path / "in", out, recap="day")
    (day,) = out.glob("recaps/*.day.mp4")
    assert (
        seconds(day) == pytest.approx(16, abs=1.4) and day.name in (out / "index.html").read_text()
    )
    assert sheet.exists() and recap.exists()
    keyreel.summarize(tmp_path / "in", out, k=1)  # they would show frames that are no longer chosen
    assert not sheet.exists() and not recap.exists()


def test_a_notebook_shows_key_frames_and_saliency(page, clip, tmp_path):
    results = keyreel.summarize(clip, tmp_path, method="salient-svd", k=3)
    page.set_content(results._repr_html_())
    assert (
        page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        == [320] * 3
    )
    expect(page.get_by_role("img", name="Saliency over time")).to_be_visible()
    assert results.saliency("clip.mp4").max() == 1
    page.goto((tmp_path / results["clip.mp4"].page).as_uri())
    expect(page.locator(".spectrum")).to_be_hidden()
    page.get_by_text("Singular values and their Jenks band").click()
    expect(page.locator(".spectrum")).to_be_visible()
