"""Three cameras on one evening, and a model of waving, from the demo's drawn figures."""

from datetime import datetime, timedelta

from helpers import cli
from keyreel.api import demo
from keyreel.video.script import Script

CAMERAS = {
    "entrance": ("wn", "np", "wp"),
    "courtyard": ("pw", "", "nw"),
    "storeroom": ("", "", ""),
}
WORKFLOW = """\
out = "."
models = ["waving.model"]
settle_s = 0

[sources.site]
path = "archive"

[camera]
name_time = "%Y%m%d_%H%M%S"
"""


def build(folder):
    scripts = {}
    for place, (camera, files) in enumerate(CAMERAS.items()):
        for number, kinds in enumerate(files):
            began, seed = (
                datetime(2026, 5, 4, 21, 30) + timedelta(seconds=24 * number),
                len(scripts),
            )
            scripts[f"archive/{camera}/{began:%Y%m%d_%H%M%S}.mp4"] = Script(
                place, seed, 24.0, demo.visits(kinds, seed)
            )
    demo.write_site(str(folder), scripts, WORKFLOW)
    cli("actions", "train", folder / "labels.csv", "-o", folder / "waving.model")
    cli("run", folder / "workflow.toml")
