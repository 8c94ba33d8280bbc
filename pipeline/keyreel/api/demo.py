"""`keyreel.demo`: draw a small archive, teach it an action, and run the real nightly job on it."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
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
from keyreel.video.script import Script, Visit

_FIRST_EVENING = datetime(2026, 5, 1, 18)
_PASSERS = 6  # on each evening
_ODD_HOURS, _ODD_COAT = 9.2, (235, 235, 235)  # after the evening begins
_YARD = ("p", "w", "", "n", "w")
"""A file's visitors are letters: one who waves, one who stops and does not, one who passes."""
_VISIT_S = 12.0
_EXAMPLES = ("wn", "pw", "nw", "wp", "ww", "np", "nn", "nn")
_FIRST_EXAMPLE_SEED = 9
_WORKFLOW = """\
# The demo's nightly job. Run it again with: keyreel run workflow.toml
out = "."
models = ["waving.model"]
settle_s = 0

[sources.site]
path = "archive"
"""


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
    with plain_errors():
        write_site(folder, _archive(), _WORKFLOW)
    training.train(f"{folder}/labels.csv", f"{folder}/waving.model", progress=progress, **options)
    return nightly.run(f"{folder}/workflow.toml", progress=progress, **options)


def _archive() -> dict[str, Script]:
    """Two cameras that record on motion, in folders by day. People pass the gate in the evening."""
    chance, scripts = random.Random(0), dict[str, Script]()

    def record(camera: str, night: int, hours: float, script: Script) -> None:
        started = _FIRST_EVENING + timedelta(night, seconds=round(3600 * hours))
        name = f"archive/{started:%Y/%m/%d}/{camera}_{started:%Y%m%d%H%M%S}.mp4"
        scripts[name] = replace(script, seed=len(scripts), started=started)

    passing = Script(0, 0, 7.0, [(1.2, 2.3, 0.0, False)], heading=1)
    for night, kinds in enumerate(_YARD):
        for passer in range(_PASSERS):
            record("gate", night, 0.8 * passer + chance.uniform(0, 0.4), passing)
        yard = Script(1, 0, _VISIT_S, visits(kinds, night), has_tree=True, has_rain=night in (2, 3))
        record("yard", night, chance.uniform(1, 4), yard)
    record("gate", len(_YARD) - 1, _ODD_HOURS, replace(passing, heading=-1, coat=_ODD_COAT))
    return scripts


def write_site(folder: str, archive: dict[str, Script], workflow: str) -> None:
    """Draw the archive and the labelled examples of waving, and write the workflow."""
    examples = {
        f"lessons/{number}.mp4": Script(number % 2, seed, 2 * _VISIT_S, visits(kinds, seed))
        for number, (seed, kinds) in enumerate(enumerate(_EXAMPLES, _FIRST_EXAMPLE_SEED))
    }
    labels = "video,start_s,end_s,label\n" + "".join(
        row for name, script in examples.items() for row in _label_rows(name, script.visits)
    )
    refuse_foreign(folder)
    texts = {f"{folder}/workflow.toml": workflow.encode(), f"{folder}/labels.csv": labels.encode()}
    for path, text in texts.items():
        if files.read(path) not in (None, text):
            raise KeyreelError(
                f"{path} is not the demo's, or was edited. Choose another output folder."
            )
    for path, text in texts.items():
        files.write(path, text)
    scripts = archive | examples
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: _draw(f"{folder}/{name}", scripts[name]), scripts))


def visits(kinds: str, seed: int) -> list[Visit]:
    chance = random.Random(seed)
    return [
        (
            _VISIT_S * number + round(chance.uniform(0.8, 1.8), 1),
            round(chance.uniform(2.4, 3), 1),
            0.0 if kind == "p" else 3.0,
            kind == "w",
        )
        for number, kind in enumerate(kinds)
    ]


def _label_rows(name: str, labelled: list[Visit]) -> list[str]:
    rows = []
    for enters, walk_s, stay_s, waves in labelled:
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


def _draw(path: str, script: Script) -> None:
    if not files.exists(path):
        with files.replacing(path) as file:
            file.writelines(helper.stream("keyreel.video.drawing:footage", script, timeout_s=60))
