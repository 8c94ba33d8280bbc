"""`keyreel.demo`: draw a small archive, teach it an action, and run the real nightly job on it."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Unpack

from keyreel.api import nightly, training
from keyreel.api.options import ClusterOptions, shows_settings
from keyreel.api.output import refuse_foreign
from keyreel.api.results import Results
from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.settings import ClusterSettings
from keyreel.video import helper

_FILE_S = 24.0
_EVENING = datetime(2026, 5, 4, 21, 30)
_CAMERAS = {
    "entrance": ("wn", "np", "wp"),
    "courtyard": ("pw", "", "nw"),
    "storeroom": ("", "", ""),
}
"""Each file's visitors: one who waves, one who stops, one who passes."""
_EXAMPLES = ("wn", "pw", "nw", "wp", "ww", "np", "nn", "nn")
_WORKFLOW = """\
# The demo's nightly job. Run it again with: keyreel run workflow.toml
out = "."
models = ["waving.model"]
settle_s = 0

[sources.site]
path = "archive"

[camera]
name_time = "%Y%m%d_%H%M%S"
"""

_Visit = tuple[float, float, float, bool]


@shows_settings(ClusterOptions)
def demo(
    out: files.PathLike = "keyreel-demo",
    *,
    progress: bool = False,
    **options: Unpack[ClusterOptions],
) -> Results:
    """Write the archive, its labels, a model, a workflow and the results under `out`."""
    settings.build(ClusterSettings, options)
    folder = files.absolute(out)
    if files.is_remote(folder):
        raise KeyreelError("The demo writes to a local folder. Give a path.")
    archive = {
        f"archive/{camera}/{_EVENING + timedelta(seconds=_FILE_S * number):%Y%m%d_%H%M%S}.mp4": (
            place,
            script,
        )
        for place, (camera, scripts) in enumerate(_CAMERAS.items())
        for number, script in enumerate(scripts)
    }
    examples = {
        f"lessons/{number}.mp4": (number % 2, script) for number, script in enumerate(_EXAMPLES)
    }
    clips = {
        name: (place, seed, _visits(script, seed))
        for seed, (name, (place, script)) in enumerate((archive | examples).items())
    }
    labels = "video,start_s,end_s,label\n" + "".join(
        row for name in examples for row in _label_rows(name, clips[name][2])
    )
    with plain_errors():
        refuse_foreign(folder)
        texts = {
            f"{folder}/workflow.toml": _WORKFLOW.encode(),
            f"{folder}/labels.csv": labels.encode(),
        }
        for path, text in texts.items():
            if files.read(path) not in (None, text):
                raise KeyreelError(
                    f"{path} is not the demo's, or was edited. Choose another output folder."
                )
        for path, text in texts.items():
            files.write(path, text)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda name: _draw(f"{folder}/{name}", *clips[name]), clips))
    training.train(f"{folder}/labels.csv", f"{folder}/waving.model", progress=progress, **options)
    return nightly.run(f"{folder}/workflow.toml", progress=progress, **options)


def _visits(script: str, seed: int) -> list[_Visit]:
    chance = random.Random(seed)
    return [
        (
            12 * number + round(chance.uniform(0.8, 1.8), 1),
            round(chance.uniform(2.4, 3), 1),
            0.0 if kind == "p" else 3.0,
            kind == "w",
        )
        for number, kind in enumerate(script)
    ]


def _label_rows(name: str, visits: list[_Visit]) -> list[str]:
    rows = []
    for enters, walk_s, stay_s, waves in visits:
        stops, leaves = enters + walk_s, enters + walk_s + stay_s
        spans = [
            (enters, stops, ""),
            (stops, leaves, "waving" * waves),
            (leaves, leaves + walk_s, ""),
        ]
        rows += [
            f"{name},{start:.1f},{end:.1f},{label}\n" for start, end, label in spans if end > start
        ]
    return rows


def _draw(path: str, place: int, seed: int, visits: list[_Visit]) -> None:
    if not files.exists(path):
        with files.replacing(path) as file:
            file.writelines(
                helper.stream(
                    "keyreel.video.drawing:footage", place, seed, _FILE_S, visits, timeout_s=60
                )
            )
