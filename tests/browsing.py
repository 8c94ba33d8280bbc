"""Real browsers and servers for the tests of pages."""

import contextlib
import functools
import http.server
import json
import shutil
import subprocess
import threading

import servers
from helpers import BIN, need

OFFLINE = [
    "--disable-background-networking",
    "--disable-quic",
    "--disable-component-update",
    "--disable-sync",
]


def chromium():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    need(program, "Chromium on PATH")
    return program


@contextlib.contextmanager
def plainly_served(folder):
    """As by `python -m http.server`, which cannot seek."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextlib.contextmanager
def served(out, *options, **popen):
    process = subprocess.Popen(
        [BIN / "keyreel", "serve", out, *options],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **popen,
    )
    try:
        yield process.stdout.readline().strip()
    finally:
        servers.stop(process)
        process.stdout.close()


def moments(page, grid):
    """What the larger view knows of each picture in a grid."""
    texts = page.eval_on_selector_all(
        f"{grid} a.picture", "all => all.map(each => each.dataset.moment)"
    )
    return list(map(json.loads, texts))


def hold_first_frame(page):
    """The next Play goes to its moment and stays there, however busy the machine is."""
    page.locator("video").evaluate("video => { video.play = async () => delete video.play }")


def frame_on_show(page):
    """The number that `footage.numbered` drew on the frame that the video shows."""
    import cv2
    import numpy as np

    from footage import number_in

    video = page.locator("video")
    ready = (
        "() => (video => video.readyState >= 2 && !video.seeking)(document.querySelector('video'))"
    )
    page.wait_for_function(ready)
    page.wait_for_timeout(200)
    video.evaluate("video => { video.pause(); video.controls = false }")
    image = cv2.imdecode(np.frombuffer(video.screenshot(), np.uint8), cv2.IMREAD_COLOR)
    height, width = image.shape[:2]
    shown = round(height * 4 / 3)
    return number_in(image[:, max(0, (width - shown) // 2) :][:, :shown])
