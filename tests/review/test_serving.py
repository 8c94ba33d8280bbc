"""`keyreel serve`, with real browsers."""

import contextlib
import http.client
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode

import av
import pytest
from playwright.sync_api import expect

import keyreel
import servers
from browsing import frame_on_show, hold_first_frame, served
from footage import copy_to, crossing, number_in, numbered, write_video
from helpers import BIN, KILLS, ROOT, cli, need, table, wait_until, write_workflow

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(address, path, body=None, **headers):
    headers = ({"Origin": address.rstrip("/")} if body else {}) | headers
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value}
    request = urllib.request.Request(address + path, body and json.dumps(body).encode(), headers)
    try:
        with _DIRECT.open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


@pytest.fixture(scope="module")
def formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    write_video(
        folder / "in/hevc.ts",
        numbered(200),
        codec="libx265",
        preset="ultrafast",
        times=[50 + n / 25 for n in range(200)],
    )
    write_video(folder / "in/old.avi", numbered(200), codec="mpeg4", b="2M", b_frames=0)
    results = keyreel.summarize(folder / "in", folder / "out", method="uniform", k=2)
    with served(folder / "out") as address:
        yield address, results


@pytest.mark.parametrize("name", ["hevc.ts", "old.avi"])
def test_any_format_plays_from_the_right_frame(page, formats, name):
    address, results = formats
    page.goto(address + results[name].page)
    page.locator("a.picture").last.click()
    hold_first_frame(page)
    page.keyboard.press("Enter")
    expect(page.locator("video")).to_be_visible()
    assert abs(frame_on_show(page) - results[name].keyframes[1].frame) <= 2


def test_firefox_plays_too(formats, tmp_path, monkeypatch):
    from selenium import webdriver
    from selenium.webdriver.common.by import By

    places = f"{os.environ['PATH']}:{ROOT}/.tools/bin"
    driver, firefox = (shutil.which(name, path=places) for name in ("geckodriver", "firefox"))
    need(driver and firefox, "Firefox and geckodriver (conda-forge)")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = os.path.realpath(firefox)
    # All but loopback goes to a proxy that is not there.
    for name, value in {
        "type": 1,
        "socks": "127.0.0.1",
        "socks_port": servers.free_port(),
        "socks5_remote_dns": True,
        "failover_direct": False,
        "allow_bypass": False,
    }.items():
        options.set_preference(f"network.proxy.{name}", value)
    monkeypatch.setenv("no_proxy", "*")
    with webdriver.Firefox(
        options, webdriver.FirefoxService(driver, log_output=str(tmp_path / "log"))
    ) as browser:
        browser.get(formats[0] + formats[1]["hevc.ts"].page)
        browser.find_element(By.CSS_SELECTOR, "a.picture").click()
        browser.find_element(By.CSS_SELECTOR, "[data-play]").click()
        playing = "const v = document.querySelector('video'); return v.videoWidth == 320 && v.currentTime > 0.5"
        wait_until(lambda: browser.execute_script(playing), 30)


def test_pieces_come_in_both_codings_and_in_ranges_and_only_a_few_at_once(formats, tmp_path):
    address, results = formats
    path = f"play/{results['old.avi'].id}?start_s=2&end_s=4"
    for kind in ("mp4", "webm"):
        (tmp_path / kind).write_bytes(ask(address, f"{path}&kind={kind}")[1])
        with av.open(str(tmp_path / kind)) as video:
            assert [number_in(f.to_ndarray(format="bgr24")) for f in video.decode(video=0)] == list(
                range(50, 100)
            )
    assert ask(address, path, Range="bytes=0-1") == (206, b"\0\0")
    from keyreel.review.server import app

    client = app.create(results.out, None).test_client()
    held = [client.get(f"/{path}") for _ in range(app.CODERS)]
    assert client.get(f"/{path}").status_code == 503
    held[0].close()
    with client.get(f"/{path}") as response:
        assert response.status_code == 200
    held[1].close()


def test_only_its_own_pages_may_ask_and_only_what_the_catalog_names_is_served(formats):
    address, results = formats
    assert address.startswith("http://127.0.0.1:")
    still = results["old.avi"].keyframes[0].image
    assert [ask(address, each)[0] for each in ("", still, "events.csv")] == [200] * 3
    for name in ("notes.txt", f"stills/{results['old.avi'].folder}/private.jpg"):
        with open(f"{results.out}/{name}", "w") as file:
            file.write("private")
        assert ask(address, name)[0] == 404
    os.symlink(f"{results.out}/notes.txt", f"{results.out}/hits.csv")
    for name in (
        "hits.csv",
        "catalog/catalog.sqlite",
        "summary.json",
        "../in/old.avi",
        "assets/%2e%2e/notes.txt",
        "play/x?start_s=0&end_s=1",
    ):
        assert ask(address, name)[0] == 404
    mark = {
        "event": results["old.avi"].key_of(results["old.avi"].keyframes[0]),
        "name": "starred",
        "value": True,
    }
    assert ask(address, still, Host="elsewhere.example")[0] == 403
    assert ask(address, "data/index.js", Sec_Fetch_Site="cross-site")[0] == 403
    assert [
        ask(address, "api/mark", mark, Origin=each)[0] for each in ("http://elsewhere.example", "")
    ] == [403] * 2
    assert ask(address, "api/mark", mark | {"name": "other"})[0] == 400


def test_another_address_needs_a_secret_and_a_secret_is_asked_for(formats):
    out = formats[1].out
    assert "KEYREEL_SECRET" in cli("serve", out, "--host", "0.0.0.0", status=2).stderr
    with served(out, env=os.environ | {"KEYREEL_SECRET": servers.SECRET}) as address:
        given = (
            f"Basic {b64encode(f'me:{each}'.encode()).decode()}"
            for each in ("wrong", servers.SECRET)
        )
        assert [ask(address, "", Authorization=each)[0] for each in ("", *given)] == [401, 401, 200]


def test_regions_similar_events_and_stars_work_by_keyboard_during_a_run_and_stars_are_not_pruned(
    page, tmp_path
):
    for name, row in (("210000", 0.6), ("211000", 0.15), ("212000", 0.6)):
        write_video(
            tmp_path / f"footage/door/20260504_{name}.mp4",
            crossing([(1, 2.5)], 4, row=row, noise=int(name[2]) / 3 + 1),
        )
    workflow = write_workflow(tmp_path, "prune_after_days = 0")
    first, high, last = keyreel.run(workflow).events.event
    with served(tmp_path / "review") as address:
        page.goto(address)
        page.locator("#news a.picture").first.click()
        page.keyboard.press("s")
        expect(page.get_by_role("button", name="★ Star")).to_have_attribute("aria-pressed", "true")
        place = page.locator("dialog .stage img").bounding_box()
        page.mouse.move(place["x"] + 0.4 * place["width"], place["y"] + 0.1 * place["height"])
        page.mouse.down()
        page.mouse.move(place["x"] + 0.6 * place["width"], place["y"] + 0.3 * place["height"])
        page.mouse.up()
        page.locator("[data-play]").focus()
        page.keyboard.press("i")
        expect(page.locator(".fallback")).to_have_text("ignore = [[0.4, 0.1, 0.6, 0.3]]")
        page.keyboard.press("c")
        expect(page.locator(".fallback")).to_contain_text("Nothing changed")
        page.keyboard.press("q")
        expect(page.locator("output")).to_have_text("1 found in 0.4,0.1,0.6,0.3")
        expect(page.locator("#found figure")).to_have_attribute("data-id", high)
        page.locator("#news a.picture").first.click()
        page.keyboard.press("l")
        expect(page.locator("#found figure").nth(1)).to_have_attribute("data-id", last)
        for name in ("210000", "211000"):
            (tmp_path / f"footage/door/20260504_{name}.mp4").unlink()
        copy_to(
            tmp_path / "footage/door/20260504_212000.mp4",
            tmp_path / "footage/door/20260504_213000.mp4",
        )
        run = subprocess.Popen([BIN / "keyreel", "run", workflow], stdout=subprocess.DEVNULL)
        while run.poll() is None:
            assert ask(address, "api/events", {"camera": "site/door"})[0] == 200
            time.sleep(0.05)
        assert run.returncode == 0
        page.goto(f"{address}#starred=1")
        page.reload()
        expect(page.locator("#found figure")).to_have_attribute("data-said", "★ starred")
        page.locator("#found a.picture").click()
        assert (
            b"no longer at"
            in ask(
                address, f"play/{keyreel.open(tmp_path / 'review').results[0].id}?start_s=0&end_s=1"
            )[1]
        )
    left = list(keyreel.open(tmp_path / "review").events.event)
    assert first in left and high not in left


def test_verdicts_take_one_key_outlast_runs_and_footage_and_train_a_model(page, taught, tmp_path):
    footage, out = (
        shutil.copytree(taught / "archive/entrance", tmp_path / "footage"),
        tmp_path / "out",
    )
    hits = keyreel.actions.search(taught / "waving.model", footage, out).hits
    with served(out) as address:
        page.goto(address)
        page.get_by_role("link", name="waving 2 hits").click()
        page.locator("a.picture").first.click()
        page.keyboard.press("e")
        assert page.locator("dialog .stage img").get_attribute("src").endswith(".plain.jpg")
        for key in "yn":
            page.keyboard.press(key)
        expect(page.locator("figure.hit").last).to_have_attribute("data-said", "judged no")
        page.get_by_label("Action to teach").fill("walking")
        page.get_by_role("button", name="Play").click()
        expect(page.locator("video")).to_be_visible()
        page.keyboard.press("m")
        page.wait_for_function("() => document.querySelector('video').currentTime > 1.2")
        page.keyboard.press("m")
        expect(page.locator(".fallback")).to_contain_text("as an example of walking")
    keyreel.summarize(footage, out)
    shutil.rmtree(footage)
    rows = table(out / "marks/verdicts.csv")
    assert sorted((row["verdict"], row["label"]) for row in rows) == [
        ("no", ""),
        ("yes", "walking"),
        ("yes", "waving"),
    ]
    assert sorted(float(row["from_s"]) for row in rows if row["judged"] == "waving") == sorted(
        hits.start_s
    )
    quality = keyreel.actions.train(out, tmp_path / "taught.model").quality
    assert {name: (each.positives, each.negatives) for name, each in quality.items()} == {
        "walking": (1, 2),
        "waving": (1, 2),
    }


def test_footage_and_an_output_on_s3_are_served(bucket, clip):
    import s3fs

    s3fs.S3FileSystem().put(str(clip), f"{bucket}/in/v.mp4")
    (result,) = keyreel.summarize(f"{bucket}/in", f"{bucket}/out").results
    with served(f"{bucket}/out") as address:
        assert ask(address, result.keyframes[0].image)[1][:2] == b"\xff\xd8"
        assert ask(address, f"play/{result.id}?start_s=2&end_s=3")[1][4:8] == b"ftyp"
        assert (
            ask(
                address,
                "api/mark",
                {"event": result.events[0].id, "name": "reviewed", "value": True},
            )[0]
            == 200
        )
        assert json.loads(ask(address, "api/marks")[1])["marks"][result.events[0].id]["reviewed"]


def test_what_a_server_has_accepted_outlasts_a_kill_at_any_moment(clip, tmp_path):
    chance, out = random.Random(KILLS), tmp_path / "out"
    (result,) = keyreel.summarize(clip, out).results
    accepted, starred, event = set(), {False}, result.events[0].id
    for kill in range(KILLS // 2):
        server = subprocess.Popen(
            [BIN / "keyreel", "serve", out], stdout=subprocess.PIPE, text=True
        )
        with server, contextlib.ExitStack() as stack:
            stack.callback(server.kill)
            stack.enter_context(contextlib.suppress(OSError, http.client.HTTPException))
            address = server.stdout.readline().strip()
            marks = json.loads(ask(address, "api/marks")[1])["marks"]
            assert marks.get(event, {}).get("starred", False) in starred
            verdict = {"recording": result.id, "start_s": 1, "end_s": 2, "verdict": "yes"}
            for number in itertools.count():
                action, value = f"a{kill}-{number}", number % 2 == 0
                assert ask(address, "api/verdict", verdict | {"action": action})[0] == 200
                accepted.add(action)
                if not number:
                    threading.Timer(chance.uniform(0, 0.15), server.kill).start()
                starred.add(value)
                mark = {"event": event, "name": "starred", "value": value}
                assert ask(address, "api/mark", mark)[0] == 200
                starred = {value}
        assert server.returncode == -signal.SIGKILL
        rows = table(out / "marks/verdicts.csv")
        assert accepted <= {row["label"] for row in rows}
    for row in rows:
        with av.open(out / "marks" / row["video"]) as footage:
            assert sum(1 for _ in footage.demux(video=0)) > 25 * float(row["end_s"])
    assert keyreel.open(out).results == [result] and len(accepted) >= KILLS // 2
