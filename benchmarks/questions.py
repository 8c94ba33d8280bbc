"""Answers from a large output: commands, pages and playback."""

import random
import shutil
import subprocess
import time
from datetime import datetime, timedelta
from functools import partial

import numpy as np
from playwright.sync_api import Page, sync_playwright

import keyreel
import material
import sites
from measuring import KEYREEL, called, fresh, in_turn, main, show, timed
from sites import nights

_REGION = (0.4, 0.6, 0.5, 0.8)


def odd_events(repeats: int) -> None:
    """Records, not footage: 30 nights of 10 routine events, and one odd event of each kind."""
    ranks = {kind: [] for kind in nights.KINDS}
    for seed in range(100, 110):
        chance, out = random.Random(seed), fresh("odd")
        planted = dict(zip(chance.sample(range(30), len(ranks)), ranks, strict=True))
        found = [nights.night_of(night, chance, planted.get(night)) for night in range(30)]
        sites.record(out, (each for night in found for each in night))
        order = [row["event"] for row in keyreel.events(out, unusual=True)]
        for night, kind in planted.items():
            ranks[kind].append(1 + order.index(found[night][-1].events[0].id))
    rows = [[kind, np.mean(np.less_equal(each, 6)), max(each)] for kind, each in ranks.items()]
    show("Ten sites of 305 events", ["odd in", "share in the top 2%", "worst rank"], rows)


def events(repeats: int) -> None:
    out, rows = sites.with_history(3_000_000) / "review", []
    some = keyreel.events(out, camera="site/camera07", from_="2026-03-01", limit=1)[0]["event"]
    for question in (
        {"camera": "site/camera07", "from_": "2026-03-01", "to": "2026-03-02"},
        {"unusual": True, "limit": 20},
        {"region": (0.0, 0.0, 0.1, 0.1)},
        {"region": _REGION, "limit": 100},
        {"like": some, "limit": 20},
    ):
        options = [
            f"--{name.strip('_')}"
            + ("" if value is True else f"={value}".translate({40: "", 41: "", 32: ""}))
            for name, value in question.items()
        ]
        runs = {
            "command": partial(timed, [*KEYREEL, "events", out, *options]),
            "call": partial(called, partial(keyreel.events, out, **question)),
        }
        rows.append(
            [" ".join(options), *(each.seconds for each in in_turn(runs, repeats).values())]
        )
    show("A million events on 50 cameras", ["", "command line, s", "Python, s"], rows)


def changes(repeats: int) -> None:
    """A month of the same ten minutes, with 17,280 events, asked about the middle of the picture."""
    (real,) = keyreel.summarize(material.night("vbr", 600), out := fresh("month")).results
    starts = (datetime(2026, 5, 1) + timedelta(minutes=10 * number) for number in range(144 * 30))
    sites.record(out, (sites.copy_of(real, "door", each) for each in starts))
    command = [*KEYREEL, "changes", out, "--camera", "door", "--region", "0.4,0.5,0.6,0.7"]
    show(
        "A camera's month",
        ["seconds"],
        [[in_turn({"": partial(timed, command)}, repeats)[""].seconds]],
    )


def _in_browser(steps: dict[str, object], repeats: int) -> list[list[object]]:
    """The median seconds of each step, in a new tab of headless Chromium each time."""
    seconds = {name: [] for name in steps}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for _ in range(repeats):
            tab = browser.new_page()
            for name, step in steps.items():
                started = time.perf_counter()
                step(tab)
                seconds[name].append(time.perf_counter() - started)
            tab.close()
    return [[name, np.median(each)] for name, each in seconds.items()]


def pages(repeats: int) -> None:
    index = sites.with_history(3_000_000) / "review/index.html"

    def opened(tab: Page) -> None:
        tab.goto(index.as_uri(), wait_until="commit")
        tab.wait_for_function(
            "() => document.querySelector('#news a.picture') && document.readyState != 'loading'"
        )

    def filtered(tab: Page, query: str) -> None:
        tab.evaluate(
            f"document.querySelector('#found').replaceChildren(); location.hash = '{query}'"
        )
        tab.wait_for_function("() => document.querySelector('#found figure')")

    queries = ("camera=/site/camera07", "from=2026-03-01T18:00&to=2026-03-02T06:00")
    steps = {
        "first screen": opened,
        "the rest of the page": lambda tab: tab.wait_for_selector("#found figure"),
        **{each: partial(filtered, query=each) for each in queries},
    }
    show("The overview of a million events", ["", "seconds"], _in_browser(steps, repeats))


def playback(repeats: int) -> None:
    video = material.night("vbr", 60, 100, "libx265", clock=True)
    keyreel.summarize(video, out := fresh("playback"))

    def opened(tab: Page) -> None:
        tab.goto(address)
        tab.locator("#news a.picture").last.click()

    def played(tab: Page) -> None:
        tab.locator("[data-play]").click()
        tab.wait_for_function("() => document.querySelector('video').currentTime > 0")

    with subprocess.Popen([*KEYREEL, "serve", out], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            rows = _in_browser({"open an event": opened, "until it plays": played}, repeats)
        finally:
            server.terminate()
    show("H.265 at 1080p through `keyreel serve`", ["", "seconds"], rows)


if __name__ == "__main__":
    main([odd_events, events, changes, pages, playback])
